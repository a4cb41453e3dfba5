"""promtool fires each alert on series that call for it, and not on healthy ones."""

import re
import subprocess

import pytest
import yaml

from deploy.render import CHART

ALERTS = CHART / "files/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}

# The alert's metric, its values while healthy, its values in trouble, and the minutes of trouble that it waits for.
CASES = {
    "PodberthAbsent": ("up", "1+0x59", "0+0x59", 2),
    "PodberthNoLeader": ("podberth_leader", "1+0x59", "0+0x59", 1),
    "PodberthSeveralLeaders": ("podberth_leader", "1+0x59", "2+0x59", 2),
    "PodberthWatchStale": ("podberth_watch_staleness_seconds", "25+0x59", "70+60x59", 2),
    "PodberthApiErrors": ("podberth_api_errors_total", "0+1x59", "120+60x59", 10),
    "PodberthWebhookNotCalled": ("podberth_webhook_called", "1+0x29 0 1+0x28", "0+0x59", 2),
    "PodberthMassEviction": ("podberth_evicting_nodes", "2+0x59", "3+0x59", 0),
    "PodberthBrakeEngaged": ("podberth_brake_engaged", "0+0x59", "1+0x59", 0),
    "PodberthPaused": ("podberth_paused", "0+0x59", "1+0x59", 0),
    "PodberthEvictionsOverdue": ("podberth_evictions_overdue", "0+0x29 5 0+0x28", "1+0x59", 2),
    "PodberthEvictionsHeld": ("podberth_evictions_held", "0+0x9 3+0x19 0+0x29", "3+0x59", 30),
    "PodberthHeldPodsLost": ("podberth_held_pods_lost_total", "4+0x59", "5+0x59", 0),
    "PodberthPodsPendingLong": ("podberth_oldest_pending_pod_age_seconds", "0+15x59", "960+60x59", 1),
    "PodberthNodesOverfull": ("podberth_overfull_nodes_total", "4+0x59", "5+0x59", 0),
}
LABELS = {
    "PodberthAbsent": {},
    "PodberthWatchStale": {"namespace": "ops", "instance": "a", "resource": "pods"},
}


@pytest.mark.parametrize("alert", RULES)
def test_it_fires_in_trouble_and_not_before(alert, promtool, tmp_path):
    metric, healthy, troubled, wait = CASES[alert]
    rule = RULES[alert]
    firing = {
        "exp_labels": rule["labels"] | LABELS.get(alert, {"namespace": "ops"}),
        "exp_annotations": {
            key: text.replace("{{ $labels.resource }}", "pods") for key, text in rule["annotations"].items()
        },
    }
    series = f'{metric}{{job="podberth",namespace="ops",instance="a",resource="pods"}}'
    checks = [{"alertname": alert, "eval_time": f"{minute}m", "exp_alerts": []} for minute in range(60 + wait)]
    checks.append({"alertname": alert, "eval_time": f"{60 + wait}m", "exp_alerts": [firing]})
    test = {
        "interval": "1m",
        "input_series": [
            {"series": series, "values": f"{healthy} {troubled}"},
            {"series": series.replace('"podberth"', '"another"'), "values": f"{troubled} {healthy}"},
            {"series": 'podberth_webhook_enabled{job="podberth",namespace="ops"}', "values": "1+0x119"},
        ],
        "alert_rule_test": checks,
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [test]}))
    subprocess.run([promtool, "test", "rules", tmp_path / "test.yaml"], check=True)


def test_each_alert_has_its_runbook():
    headings = re.findall(r"^### (Podberth\w+)$", (CHART.parents[1] / "docs/monitoring.md").read_text(), re.MULTILINE)
    assert {f"docs/monitoring.md#{name.lower()}" for name in headings} == {
        rule["annotations"]["runbook"] for rule in RULES.values()
    }
