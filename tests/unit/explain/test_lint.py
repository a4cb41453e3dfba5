"""Each mistake that operators make, and the manifest that puts it right."""

import json

import pytest

from tests.e2e.support import build

NODES = [
    build.node("n1", labels={"pool": "db", "disk": "ssd", "gen": "3"}, taints=["pool=db:NoSchedule"]),
    build.node("n2", labels={"pool": "spot"}, taints=["spot=yes:NoExecute"]),
    build.node("n3", labels={"disk": "hdd"}),
]
for node in NODES:
    node["metadata"]["uid"] = node["metadata"]["name"]
DB = {"nodeSelector": {"pool": "db"}, "tolerations": [build.toleration("pool")]}
SPOT = {"nodeSelector": {"pool": "spot"}, "tolerations": [build.toleration("spot")]}
SOON, EVER = build.toleration("spot", "yes", seconds=30), build.toleration("spot")

# The mistaken spec, the check, a part of its fix, and the spec as it was meant.
MISTAKES = {
    "Equal with no value": (
        DB | {"tolerations": [{"key": "pool", "operator": "Equal"}]},
        "empty-value",
        "value: db",
        DB,
    ),
    "a key with no operator": (DB | {"tolerations": [{"key": "pool"}]}, "empty-value", "operator: Exists", DB),
    "the wrong effect": (
        SPOT | {"tolerations": [build.toleration("spot", effect="NoSchedule")]},
        "wrong-effect",
        "effect: NoExecute",
        SPOT,
    ),
    "a toleration to attract": ({"tolerations": [EVER]}, "toleration-without-selector", '{pool: "spot"}', SPOT),
    "a selector alone": ({"nodeSelector": {"pool": "db"}}, "selector-without-toleration", 'key: pool, value: "db"', DB),
    "an early toleration hides a later": (
        SPOT | {"tolerations": [EVER, SOON]},
        "hidden-toleration",
        "narrower toleration first",
        SPOT | {"tolerations": [SOON, EVER]},
    ),
    "a mistyped value": (
        {"nodeSelector": {"disk": "hhd"}},
        "unknown-label",
        "disk=hdd",
        {"nodeSelector": {"disk": "hdd"}},
    ),
    "a mistyped key": ({"nodeSelector": {"disks": "hdd"}}, "unknown-label", "the label disk", {}),
    "a topology that no node has": (
        {"affinity": build.away_from("web", "kubernetes.io/host")},
        "unknown-topology",
        "kubernetes.io/hostname",
        {"affinity": build.away_from("web")},
    ),
    "Gt with a word": (
        DB | {"affinity": build.required_node_affinity("gen", "two", operator="Gt")},
        "not-a-number",
        "whole number",
        DB | {"affinity": build.required_node_affinity("gen", "2", operator="Gt")},
    ),
    "larger than any node": ({"memory": "17Gi"}, "oversized-request", "request less", {"memory": "16Gi"}),
    "a scheduler that nothing serves": ({"schedulerName": "podbirth"}, "unserved-scheduler", "podberth?", {}),
    "nodeName past NoSchedule": ({"nodeName": "n1"}, "node-name", "kubernetes.io/hostname: n1", {}),
    "nodeName into NoExecute": ({"nodeName": "n2"}, "node-name", "tolerate the taint", {}),
}
NEEDS_NODES = ("wrong-effect", "selector-without-toleration", "unknown-label", "oversized-request")


@pytest.fixture
def lint(command):
    def run(manifests, *arguments):
        result = command("lint", "-o", "json", *arguments, files=[manifests])
        return result.exit_code, json.loads(result.stdout)["findings"]

    return run


@pytest.mark.parametrize(("wrong", "check", "fix", "right"), MISTAKES.values(), ids=list(MISTAKES))
def test_mistake(lint, answers, wrong, check, fix, right):
    manifests = [*NODES, build.deployment("web", 2, **wrong)]
    status, findings = lint(manifests)
    [finding] = [finding for finding in findings if finding["check"] == check]
    assert (status, finding["kind"], finding["name"]) == (1, "Deployment", "web")
    assert fix in finding["fix"]
    assert check in [finding["check"] for finding in answers(manifests)[0]["findings"]]
    assert lint([*NODES, build.deployment("web", 2, **right)]) == (0, [])

    status, findings = lint([build.pod("web", **wrong)])
    assert status == (0 if check in NEEDS_NODES else 1)
    assert lint([build.pod("web", **right)]) == (0, [])


def test_noschedule_alone_is_worth_a_note_before_the_node_is_cleared(lint):
    status, [finding] = lint([build.pod("db", **DB | {"tolerations": [build.toleration("pool", effect="NoSchedule")]})])
    assert (status, finding["check"], finding["severity"]) == (0, "wrong-effect", "note")


def test_taints_written_without_a_version_can_lose_anothers(lint):
    node = build.node("n1", taints=["a:NoSchedule"])
    assert [finding["check"] for finding in lint([node])[1]] == ["taints-overwritten"]
    node["metadata"]["resourceVersion"] = "7"
    assert lint([node]) == (0, [])


def test_what_is_meant_is_left_alone(lint):
    agent = build.deployment("agent", 1, tolerations=[build.toleration("pool")]) | {"kind": "DaemonSet"}
    bare = build.pod("a", nodeSelector={"a": "b"}, tolerations=[{"key": "node-role.kubernetes.io/control-plane"}])
    assert lint([agent, bare, build.pod("b", schedulerName="volcano")], "--scheduler-name", "volcano") == (0, [])


def test_the_table_names_the_file_and_groups_like_objects(command, tmp_path):
    path = tmp_path / "pods.json"
    path.write_text("".join(json.dumps(build.pod(name, schedulerName="x")) for name in "abc"))
    text = command("lint", path).stdout
    assert f"{path}: Pod default/a (and 2 more)\n  warning: " in text and "3 warnings in 3 objects." in text
