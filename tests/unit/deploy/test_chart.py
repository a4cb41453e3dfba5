"""What the chart renders, and that the files which repeat it agree."""

import itertools
import json
import subprocess
import tomllib
from pathlib import Path

import pytest
import typer
import yaml

from deploy.render import CHART, PLAIN_MANIFEST, ChartError, plain_manifest, render
from deploy.tools import tool
from scheduler.cli.main import build_app
from scheduler.cli.run import read_flags
from scheduler.commands.doctor.installation import Installation
from scheduler.commands.doctor.permissions import Permission, needed_permissions
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.manifests.config import read_config
from scheduler.service.settings import webhook_configuration

ROOT = Path(__file__).parents[3]
EVERYTHING = {
    "evict": "all",
    "respectPdb": True,
    "pdbMaxWait": 600,
    "evictRate": 0.5,
    "evictBrake": "10%",
    "preemptPatience": 90,
    "hideNames": True,
    "config": {"profiles": [{"schedulerName": "podberth"}]},
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "prometheusRule": {"enabled": True, "massEvictionNodes": 20},
    "dashboard": {"enabled": True},
    "taintGuard": {"enabled": True},
    "rebalance": {"enabled": True, "even": True},
}


def objects(values, *flags, **release):
    return [item for item in yaml.safe_load_all(render(values, *flags, **release)) if item]


def only(rendered, kind, name="podberth"):
    [found] = [item for item in rendered if (item["kind"], item["metadata"]["name"]) == (kind, name)]
    return found


def pod_spec(rendered):
    return only(rendered, "Deployment")["spec"]["template"]["spec"]


def granted(rendered):
    return {
        Permission(verb, group, resource, role["metadata"].get("namespace", ""), name)
        for role in rendered
        for rule in role.get("rules", ())
        for verb, group, resource, name in itertools.product(
            rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
        )
    }


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"evict": "all", "respectPdb": True},
        {"evict": "off", "preempt": "expendable", "schedulerName": "true"},
        {"evict": "dry-run", "preempt": "off", "respectPdb": True},
        {"webhook": {"enabled": False}},
    ],
)
def test_the_rbac_is_exactly_what_the_flags_need(values):
    rendered = objects(values, namespace="ops")
    flags = read_flags(pod_spec(rendered)["containers"][0]["args"])
    passed = {"evict": flags.evict, "preempt": flags.preempt, "respectPdb": flags.respect_pdb}
    assert (
        values.items()
        <= (passed | {"schedulerName": flags.scheduler_name, "webhook": {"enabled": flags.webhook}}).items()
    )
    assert granted(rendered) == set(needed_permissions(Installation(flags.scheduler_name, "ops", flags)))


def parse_arguments(spec):
    name, *arguments = spec["containers"][0]["args"]
    return typer.main.get_command(build_app(name)).commands[name].make_context(name, arguments).params


def test_rebalance_gets_its_arguments_and_may_only_read_and_evict():
    rendered = objects(EVERYTHING)
    template = only(rendered, "CronJob", "podberth-rebalance")["spec"]["jobTemplate"]["spec"]["template"]
    assert {"even": True, "max_moves": 10, "yes": True}.items() <= parse_arguments(template["spec"]).items()
    assert not only(rendered, "Service")["spec"]["selector"].items() <= template["metadata"]["labels"].items()
    role = granted([only(rendered, "ClusterRole", "podberth-rebalance")])
    lists = {Permission("list", kind.group, kind.resource) for kind in FORECAST_KINDS}
    writes = Permission("create", "", "pods/eviction"), Permission("create", "events.k8s.io", "events")
    assert {one for one in role if one.verb != "get"} == {*lists, *writes}


def test_the_cron_job_can_make_room_first():
    rendered = objects({"rebalance": {"enabled": True, "even": True, "makeRoom": True}})
    spec = only(rendered, "CronJob", "podberth-rebalance")["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    first = parse_arguments({"containers": spec["initContainers"]})
    assert {"make_room": True, "even": False, "max_moves": 10, "yes": True}.items() <= first.items()
    assert not parse_arguments(spec)["make_room"]
    assert Permission("patch", "", "nodes") in granted([only(rendered, "ClusterRole", "podberth-rebalance")])


def test_the_reader_may_read_what_a_forecast_reads_and_nothing_else():
    rendered = objects({"reader": {"enabled": True, "subjects": [{"kind": "Group", "name": "ci"}]}})
    reads = {Permission(verb, kind.group, kind.resource) for kind in FORECAST_KINDS for verb in ("get", "list")}
    own_config = Permission("get", "", "configmaps", "", "podberth")
    assert granted([only(rendered, "ClusterRole", "podberth-reader")]) == {*reads, own_config}
    assert only(rendered, "ClusterRoleBinding", "podberth-reader")["subjects"] == [{"kind": "Group", "name": "ci"}]


def test_podberth_run_accepts_every_argument():
    parsed = parse_arguments(pod_spec(objects(EVERYTHING)))
    assert (parsed["evict_rate"], parsed["pdb_max_wait"], parsed["respect_pdb"]) == (0.5, 600, True)
    assert parsed["evict_brake"] == "10%"


@pytest.mark.parametrize("values", [{}, {"webhook": None}], ids=["by default", "with the values of an earlier release"])
def test_the_webhook_is_on_and_podberth_finds_its_objects(values):
    rendered = objects(values, namespace="ops")
    parsed, [container] = parse_arguments(pod_spec(rendered)), pod_spec(rendered)["containers"]
    assert "webhooks" not in only(rendered, "ValidatingWebhookConfiguration", webhook_configuration("podberth", "ops"))
    [port] = only(rendered, "Service", parsed["webhook_service"])["spec"]["ports"]
    assert {"name": port["targetPort"], "containerPort": 10250} in container["ports"]
    assert parsed["webhook_url"] == f"https://$({container['env'][0]['name']}):10250"
    assert "webhook" not in render({"webhook": {"enabled": False}}).lower()


def test_the_values_recommended_for_the_only_evictor_turn_the_brake_on():
    arguments = pod_spec(objects({}, f"--values={CHART}/values-only-evictor.yaml"))["containers"][0]["args"]
    assert {"--evict=all", "--evict-brake=3"} <= set(arguments)


def test_a_dry_run_without_preemption_cannot_delete_pods():
    assert Permission("delete", "", "pods") not in granted(objects({"evict": "dry-run", "preempt": "off"}))


def test_the_plain_manifests_have_not_drifted():
    assert PLAIN_MANIFEST.read_text() == plain_manifest(), "run `make manifests`"


def test_the_chart_and_the_image_have_the_package_s_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert f"IMAGE ?= podberth:{version}\n" in (ROOT / "deploy/deploy.mk").read_text()


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"evict": "everything"}, "evict"),
        ({"evict": False}, "evict"),  # YAML's reading of a bare `off`.
        ({"replica": 3}, "replica"),
        ({"evictRate": 0}, "evictRate"),
        ({"evictBrake": 0}, "evictBrake"),
        ({"evictBrake": "101%"}, "evictBrake"),
        ({"evictBrake": 501}, "evictBrake"),
        ({"pdbMaxWait": 60}, "respectPdb"),
        ({"schedulerName": "kube-scheduler"}, "a name of its own"),
        ({"schedulerName": "Two Words"}, "schedulerName"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "leaderElection"),
        ({"config": {"leaderElection": {"resourceName": "other"}}}, "leaderElection"),
        ({"config": {"profiles": [{"schedulerName": "a"}, {"schedulerName": "podberth"}]}}, "first of several"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    with pytest.raises(ChartError, match=named):
        render(values)


def test_only_the_sole_evictor_tolerates_every_no_execute_taint():
    assert "tolerations" not in pod_spec(objects({}))
    own = {"key": "system", "operator": "Exists"}
    tolerations = pod_spec(objects({"evict": "all", "tolerations": [own]}))["tolerations"]
    assert [one for one in tolerations if "key" not in one] == [{"operator": "Exists", "effect": "NoExecute"}]
    assert own in tolerations


def test_namespaces_are_adopted_through_the_stable_api_from_1_36():
    rendered = objects({"adoptNamespaces": {"enabled": True}}, "--kube-version=v1.36.2-eks-3025e55")
    versions = [item["apiVersion"] for item in rendered if item["kind"].startswith("MutatingAdmissionPolicy")]
    assert versions == ["admissionregistration.k8s.io/v1"] * 2


@pytest.mark.parametrize(
    ("option", "version", "needed"), [("adoptNamespaces", "1.35", "1.36"), ("taintGuard", "1.29", "1.30")]
)
def test_a_policy_that_the_cluster_cannot_serve_is_refused(option, version, needed):
    with pytest.raises(ChartError, match=f"{option} needs .*{needed}"):
        render({option: {"enabled": True}}, f"--kube-version={version}")


def test_two_releases_share_no_object():
    def names(**release):
        rendered = objects(EVERYTHING | {"schedulerName": release.get("release", "podberth")}, **release)
        return {(item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]) for item in rendered}

    assert not names(namespace="a") & (names(namespace="b") | names(release="batch", namespace="a"))


def test_the_optional_objects_fit_the_release(promtool, tmp_path):
    rendered = objects(EVERYTHING, namespace="ops")
    monitor, service = only(rendered, "ServiceMonitor"), only(rendered, "Service")
    assert monitor["metadata"]["labels"]["release"] == "monitoring"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "podberth"
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]

    rules = only(rendered, "PrometheusRule")["spec"]
    assert all('namespace="ops",service="podberth"' in rule["expr"] for rule in rules["groups"][0]["rules"])
    by_name = {rule["alert"]: rule for rule in rules["groups"][0]["rules"]}
    assert by_name["PodberthAbsent"]["labels"]["namespace"] == "ops"
    assert by_name["PodberthMassEviction"]["expr"].endswith(">= 20")
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    subprocess.run([promtool, "check", "rules", tmp_path / "rules.yaml"], check=True)

    dashboard = only(rendered, "ConfigMap", "podberth-dashboard")["data"]["podberth.json"]
    assert json.loads(dashboard) == json.loads((CHART / "files/dashboard.json").read_text())


def test_a_changed_config_is_mounted_and_rolls_the_pods():
    first, second = (objects({"config": {"profiles": [{"schedulerName": name}]}}) for name in ("podberth", "other"))
    assert yaml.safe_load(only(first, "ConfigMap")["data"]["config.yaml"]) == {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": "podberth"}],
    }
    [container] = pod_spec(first)["containers"]
    assert f"--config={container['volumeMounts'][0]['mountPath']}/config.yaml" in container["args"]
    assert only(first, "Deployment")["spec"]["template"] != only(second, "Deployment")["spec"]["template"]


def test_several_profiles_are_all_served_under_the_lease_that_the_role_names(tmp_path):
    profiles = [{"schedulerName": "podberth"}, {"schedulerName": "packer"}]
    rendered = objects({"config": {"profiles": profiles, "leaderElection": {"leaseDuration": "30s"}}})
    (tmp_path / "config.yaml").write_text(only(rendered, "ConfigMap")["data"]["config.yaml"])
    assert not [word for word in pod_spec(rendered)["containers"][0]["args"] if word.startswith("--scheduler-name")]
    config = read_config(tmp_path / "config.yaml")
    assert list(config.profiles) == ["podberth", "packer"]
    assert {permission.name for permission in granted(rendered)} == {
        "",
        config.lease_name,
        "podberth.podberth.podberth",
    }


def test_helm_lint_passes():
    subprocess.run([tool("helm"), "lint", "--strict", CHART], check=True)


def test_actionlint_passes():
    subprocess.run([tool("actionlint"), *(ROOT / ".github/workflows").iterdir()], check=True)
