"""A real Prometheus scrapes two replicas, and answers the dashboard's and the alerts' queries."""

import http.client
import json
import math
import re
from urllib.parse import urlencode

import pytest
import yaml

from deploy.render import CHART
from deploy.tools import tool
from scheduler.sandbox.control_plane import free_port
from scheduler.sandbox.processes import ProcessGroup
from tests.e2e.support import build
from tests.e2e.support.podberth import doctor, run_command
from tests.e2e.support.waiting import eventually

DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
ALERTS = CHART / "files/alerts.yaml"
VARIABLES = {"$job": "podberth", "$namespace": ".*", "$__rate_interval": "5m"}
PANELS = {
    (panel["title"], target["legendFormat"]): re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"])
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", ())
}


class Prometheus:
    def __init__(self, processes, targets):
        self._port = free_port()
        job = {"job_name": "podberth", "static_configs": [{"targets": targets, "labels": {"namespace": "default"}}]}
        config = {"global": {"scrape_interval": "1s"}, "rule_files": ["alerts.yaml"], "scrape_configs": [job]}
        (processes.folder / "alerts.yaml").write_text(ALERTS.read_text().replace("interval: 15s", "interval: 1s"))
        (processes.folder / "prometheus.yml").write_text(json.dumps(config))
        self._child = processes.spawn(
            "prometheus", [tool("prometheus"), f"--web.listen-address=127.0.0.1:{self._port}"]
        )
        eventually(lambda: "Server is ready" in self._child.log.read_text(), "Prometheus to start")

    def values(self, query):
        """The numbers in the answer. NaN draws nothing, so it is left out."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=10)
        connection.request("GET", f"/api/v1/query?{urlencode({'query': query})}")
        answer = json.load(connection.getresponse())
        connection.close()
        assert answer["status"] == "success", answer
        return [value for series in answer["data"]["result"] if not math.isnan(value := float(series["value"][1]))]


@pytest.fixture
def processes():
    with ProcessGroup() as group:
        yield group


def test_every_query_returns_the_right_figures_and_a_mass_eviction_fires_its_alerts(cluster, start_podberth, processes):
    first, *others = cluster.workers(3)
    replicas = [start_podberth("--evict-brake=2", wait=state) for state in ("leading", "ready")]
    prometheus = Prometheus(processes, [replica.address for replica in replicas])
    eventually(lambda: prometheus.values("up") == [1, 1], "both replicas to be scraped")

    cluster.create(build.pod("huge", cpu="1000"))
    cluster.create(build.pod("doomed", nodeName=first))
    cluster.create(build.pod("patient", nodeName=first, tolerations=[build.toleration("drain", seconds=3600)]))
    cluster.taint(first, "drain:NoExecute")
    cluster.create(build.deployment("web", 3))

    expected = {
        PANELS["Leaders", "Leaders"]: [1],
        PANELS["Replicas", "Replicas"]: [2],
        PANELS["Pending pods", "Pending pods"]: [1],
        PANELS["Pods to be evicted", "counting down"]: [1],
        'sum(podberth_pending_pods{rule="NodeResourcesFit"})': [1],
        'sum(scheduler_schedule_attempts_total{result="scheduled",profile="podberth"})': [3],
        "sum(podberth_evictions_total)": [1],
        "sum(taint_eviction_controller_pod_deletions_total)": [1],
    }
    for query, values in expected.items():
        eventually(lambda query=query, values=values: prometheus.values(query) == values, f"{query} to be {values}")
    for panel, query in PANELS.items():
        eventually(lambda query=query: prometheus.values(query), f"data for {panel}", 10)

    for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]:
        selectors = re.findall(r"\w+\{.*?\}", rule["expr"])
        assert selectors and all(map(prometheus.values, selectors)), (
            f"{rule['alert']} watches a metric that is not there"
        )
        assert not prometheus.values(rule["expr"]), f"{rule['alert']} would fire on a healthy podberth"
    assert not prometheus.values('{pod!=""} or {node!=""}')

    def fires(alert):
        return prometheus.values(f'ALERTS{{alertname="{alert}",alertstate="firing",namespace="default"}}')

    for node in others:
        cluster.create(build.pod(f"on-{node}", nodeName=node))
        cluster.taint(node, "oops:NoExecute")
    eventually(lambda: fires("PodberthMassEviction") and fires("PodberthBrakeEngaged"), "both alerts to fire")
    assert (prometheus.values(PANELS["Brake", "Brake"]), fires("PodberthPaused")) == ([1], [])
    assert run_command("pause", kubeconfig=cluster.kubeconfig).returncode == 0
    eventually(lambda: fires("PodberthPaused"), "the pause's alert to fire")
    holds = doctor(cluster.kubeconfig)["holds"]
    assert (holds["status"], [item.split(" by ")[0] for item in holds["items"]]) == (
        "problem",
        ["paused", "the brake was engaged"],
    )

    served = set(re.findall(r"^# TYPE (?!process_)(\w+)", replicas[0].get("/metrics")[1], re.MULTILINE))
    manual = (CHART.parents[1] / "docs/monitoring.md").read_text()
    assert set(re.findall(r"^\| `([a-z]+_\w+)` \|", manual, re.MULTILINE)) == served
