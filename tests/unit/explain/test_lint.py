"""Each mistake that operators make, and the manifest that puts it right."""

import json
import re

import pytest

from scheduler.manifests.yaml_values import yaml_documents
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
    assert f"{path}:1: Pod default/a (and 2 more)\n  warning: " in text and "3 warnings in 3 objects." in text


GPU_NODE = build.node("g1", taints=["nvidia.com/gpu=present:NoSchedule"], resources={"example.com/fpga": "1"})
GPU_NODE["metadata"]["uid"] = "g1"
SPREAD = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {}}
ANY_OS = [
    {"matchExpressions": [{"key": key, "operator": "Exists"}]} for key in (build.HOSTNAME, "beta.kubernetes.io/os")
]
CORRECT = {
    "a device request draws it": {"tolerations": [build.toleration("pool")], "requests": {"example.com/fpga": "1"}},
    "a device claim draws it": {
        "tolerations": [build.toleration("pool")],
        "resourceClaims": [{"name": "g", "resourceClaimTemplateName": "gpu"}],
    },
    "it may use GPU nodes": {"tolerations": [build.toleration("nvidia.com/gpu")]},
    "it may use the control plane": {
        "tolerations": [{"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}]
    },
    "it is a critical add-on": {"tolerations": [{"key": "CriticalAddonsOnly"}]},
    "it may use a cloud's spot nodes": {
        "tolerations": [build.toleration("kubernetes.azure.com/scalesetpriority", "spot")]
    },
    "it tolerates everything": {"tolerations": [build.toleration("pool"), {"operator": "Exists"}]},
    "a time limit, then any effect": SPOT | {"tolerations": [build.toleration("spot", seconds=30), EVER]},
    "a well-known scheduler": {"schedulerName": "volcano"},
    "a scheduler that says it is one": {"schedulerName": "kai-scheduler"},
    "a preference for another cloud": {
        "affinity": build.preferred_node_affinity("karpenter.sh/capacity-type", {"spot": 1})
    },
    "alternative terms": {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": ANY_OS}}}
    },
    "a soft spread over zones": {
        "topologySpreadConstraints": [SPREAD | {"topologyKey": "topology.kubernetes.io/zone"}]
    },
    "a soft spread over racks": {
        "topologySpreadConstraints": [SPREAD | {"topologyKey": "topology.kubernetes.io/rack"}]
    },
}


@pytest.mark.parametrize("spec", CORRECT.values(), ids=list(CORRECT))
def test_a_correct_manifest_passes_with_and_without_nodes(lint, spec):
    manifest = build.deployment("web", 2, **spec)
    gpu_node = GPU_NODE | {"spec": {}} if "requests" in spec else GPU_NODE
    assert (lint([manifest])[0], lint([*NODES, gpu_node, manifest])[0]) == (0, 0)


def test_a_scheduler_that_the_files_install_is_served(lint):
    config = "kind: KubeSchedulerConfiguration\nprofiles:\n- schedulerName: peaks\n"
    holder = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"config.yaml": config}}
    pod = build.pod("web", schedulerName="peaks")
    assert (lint([pod])[0], lint([holder, pod])[0]) == (1, 0)
    assert lint([build.pod("web", schedulerName="defualt-scheduler")])[0] == 1


def test_a_daemon_set_that_tolerates_no_node_is_an_error(lint):
    status, [finding] = lint([GPU_NODE, build.deployment("agent", 1) | {"kind": "DaemonSet"}])
    assert (status, finding["check"]) == (1, "selector-without-toleration")


@pytest.mark.parametrize("word", ["true", "y", "off", "010", "1e3", "null"])
def test_the_yaml_of_a_fix_can_be_pasted(lint, word):
    node = build.node(word, labels={word: word}, taints=[f"{word}={word}:NoSchedule"])
    node["metadata"]["uid"] = word
    specs = [{"tolerations": [{"key": word}]}, {"nodeSelector": {word: word}}, {"nodeName": word}]
    specs.append({"tolerations": [build.toleration(word)]})
    _, findings = lint([node, NODES[2], *(build.pod(f"p{n}", **spec) for n, spec in enumerate(specs))])
    pieces = [piece for finding in findings for piece in re.findall("`(.*?)`", finding["fix"]) if word in piece]
    assert [next(yaml_documents(piece.encode(), print))[1] for piece in pieces] == [
        {"value": word},
        {"key": word, "value": word},
        {"nodeSelector": {build.HOSTNAME: word}},
        {"nodeSelector": {word: word}},
    ]
