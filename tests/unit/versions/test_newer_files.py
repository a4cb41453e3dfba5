"""`explain` on manifests that are written for Kubernetes 1.35 to 1.37."""

import pytest

from scheduler.model.errors import UserError
from tests.e2e.support import build
from tests.unit.commands.conftest import command
from tests.unit.explain.conftest import answers

__all__ = ["answers", "command"]

RESTART_ALL = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [42]}}


def container(name="c", **fields):
    return {"name": name, "image": "x", **fields}


def feasible(answer):
    return sorted(node["name"] for node in answer["nodes"] if node["feasible"])


def test_a_pod_level_resize_holds_its_room(answers):
    resizing = build.pod("resizing", nodeName="a", resources={"requests": {"memory": "2Gi"}})
    resizing["metadata"] |= {"uid": "u1", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    held = {"memory": "7Gi"}
    resizing["status"] = {"phase": "Running", "allocatedResources": held, "resources": {"requests": held}}
    [answer] = answers([build.node("a", memory="8Gi"), resizing, build.pod("p", memory="5Gi")])
    assert answer["message"].startswith("0/1 nodes are available: 1 Insufficient memory.")


@pytest.mark.parametrize(("version", "node"), [("1.36", None), ("1.37", "a")])
def test_from_1_37_cpu_that_moves_between_containers_counts_once(answers, version, node):
    def cpu(name, amount):
        return container(name, resources={"requests": {"cpu": amount}})

    resizing = build.pod("resizing", nodeName="a", containers=[cpu("x", "1"), cpu("y", "2")])
    resizing["metadata"] |= {"uid": "u1", "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    resizing["status"] = {"phase": "Running", "containerStatuses": [cpu("x", "2"), cpu("y", "1")]}
    [answer] = answers([build.node("a", cpu="4"), resizing, build.pod("p", cpu="1")], "--kube-version", version)
    assert answer["node"] == node


FEATURES = {
    "RestartAllContainersOnContainerExits": {
        "initContainers": [container("init", restartPolicy="Never", restartPolicyRules=[RESTART_ALL])]
    },
    "UserNamespacesHostNetworkSupport": {"hostNetwork": True, "hostUsers": False},
    "VolumeBindMountOptions": {
        "containers": [container(volumeMounts=[{"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]}])],
        "volumes": [{"name": "v", "emptyDir": {}}],
    },
}


def declaring(name, *features):
    node = build.node(name)
    return node | {"status": node["status"] | {"declaredFeatures": features}}


@pytest.mark.parametrize("feature", FEATURES)
def test_only_a_node_that_declares_a_feature_takes_a_pod_that_needs_it(answers, feature):
    nodes = [declaring("all", *FEATURES), declaring("others", *FEATURES.keys() - {feature}), build.node("none")]
    [answer] = answers([*nodes, build.pod("p", **FEATURES[feature])])
    assert feasible(answer) == ["all"]


@pytest.mark.parametrize(
    ("version", "spec"),
    [
        ("1.35", FEATURES["UserNamespacesHostNetworkSupport"]),
        ("1.37", {"hostNetwork": True}),
        ("1.37", {"hostUsers": False}),
        ("1.37", {"containers": [container(restartPolicy="Never", restartPolicyRules=[{"action": "Restart"}])]}),
        ("1.34", {"initContainers": [container("init", restartPolicy="OnFailure")]}),
    ],
)
def test_pods_that_need_no_declared_feature(answers, version, spec):
    [answer] = answers([build.node("a"), build.pod("p", **spec)], "--kube-version", version)
    assert answer["node"] == "a"


def pod_group(version="v1beta1", policy=None, **spec):
    spec["schedulingPolicy"] = policy or {"gang": {"minCount": 2}}
    return {"apiVersion": f"scheduling.k8s.io/{version}", "kind": "PodGroup", "metadata": {"name": "g"}, "spec": spec}


def members(count):
    return [build.pod(f"p{number}", schedulingGroup={"podGroupName": "g"}) for number in range(count)]


@pytest.mark.parametrize("version", ["v1alpha2", "v1alpha3", "v1beta1"])
def test_a_native_gang_waits_for_its_minimum(answers, version):
    cluster = [build.node("a"), pod_group(version)]
    assert {answer["node"] for answer in answers([*cluster, *members(1)])} == {None}
    assert {answer["node"] for answer in answers([*cluster, *members(2)])} == {"a"}


@pytest.mark.parametrize(("spec", "victims"), [({}, []), ({"priorityClassName": "high"}, [["default/old"]])])
def test_a_native_gang_preempts_by_its_groups_priority_class(answers, spec, victims):
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}
    cluster = [build.node("a"), high, build.pod("old", cpu="4", nodeName="a"), pod_group(**spec), *members(2)]
    answer = next(answer for answer in answers(cluster) if answer["name"] == "p0")
    assert [preemption["victims"] for preemption in answer["preemptions"]] == victims


def test_a_coscheduling_pod_group_of_the_same_name_is_another_group(answers):
    other = pod_group() | {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "spec": {"minMember": 9}}
    basic = pod_group(policy={"basic": {}})
    for groups in ([basic, other], [other, basic]):
        assert answers([build.node("a"), *groups, *members(1)])[0]["node"] == "a"
    assert "has no PodGroup" in answers([build.node("a"), other, *members(1)])[0]["message"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("schedulingConstraints", {"topology": [{"key": "rack"}, {"key": "block"}]}),
        ("parentCompositePodGroupName", "parent"),
        ("resourceClaims", [{"name": "fabric", "resourceClaimName": "fabric"}]),
    ],
)
def test_what_a_pod_group_asks_and_podberth_lacks_is_named(answers, field, value):
    for answer in answers([build.node("a"), pod_group(**{field: value}), *members(2)]):
        assert (answer["node"], field in answer["message"]) == (None, True)


def test_a_pod_with_a_workload_ref_is_not_placed_alone(answers):
    [answer] = answers([build.node("a"), build.pod("p", workloadRef={"name": "w", "podGroup": "g"})])
    assert (answer["node"], "spec.workloadRef" in answer["message"]) == (None, True)


@pytest.mark.parametrize(("operator", "node"), [("Gt", "high"), ("Lt", "low")])
def test_gt_and_lt_tolerations_in_placement(answers, operator, node):
    levels = {"low": 500, "equal": 900, "high": 950}
    nodes = [build.node(name, taints=[f"sla={level}:NoSchedule"]) for name, level in levels.items()]
    [answer] = answers([*nodes, build.pod("p", tolerations=[{"key": "sla", "operator": operator, "value": "900"}])])
    assert feasible(answer) == [node]


@pytest.mark.parametrize("value", ["", "high", "0900", "9.5"])
def test_gt_needs_a_whole_number(answers, value):
    with pytest.raises(UserError, match=r"tolerations\[0\].value: must be a whole number"):
        answers([build.pod("p", tolerations=[{"key": "sla", "operator": "Gt", "value": value}])])
