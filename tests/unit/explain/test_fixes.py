"""Each offered change is pasted into the manifest, as a user would, and the pod must then fit."""

from copy import deepcopy
from textwrap import dedent

import pytest

from scheduler.manifests.yaml_values import yaml_documents
from tests.e2e.support import build
from tests.unit.manifests.pod_cases import LIMIT_RANGE, apart, container, pod, port, spread

SSD = build.node("n1", labels={"disk": "ssd", "zone": "a"})
PLAIN = build.node("n2")
RESIDENT = build.pod("resident", labels={"app": "web", "rev": "2"}, nodeName="n1")
HOLDER = pod(port(hostPort=80), nodeName="n1") | {"metadata": {"name": "holder"}}
WEB = {"matchLabels": {"app": "web"}}

CASES = {
    "a selector without the toleration": (
        [build.node("n1", labels={"pool": "y"}, taints=["pool=y:NoSchedule"]), PLAIN],
        pod(nodeSelector={"pool": "y"}),
        ["tolerate pool=y:NoSchedule"],
    ),
    "a mistyped value": (
        [build.node("n0", labels={"disk": "nvme"}), SSD, PLAIN],
        pod(nodeSelector={"disk": "sssd"}),
        ["select disk=ssd in place of disk=sssd"],
    ),
    "a mistyped key": ([SSD, PLAIN], pod(nodeSelector={"disks": "ssd"}), ["select disk=ssd in place of disks=ssd"]),
    "a label that nothing has": ([PLAIN], pod(nodeSelector={"a": "b"}), ["drop a=b from nodeSelector"]),
    "node affinity": (
        [SSD],
        pod(affinity=build.required_node_affinity("disk", "SSD")),
        ["let the node affinity accept disk=ssd"],
    ),
    "a word after Gt": (
        [SSD],
        pod(affinity=build.required_node_affinity("gen", "new", operator="Gt")),
        ["drop gen Gt [new] from the node affinity"],
    ),
    "two containers and a sidecar": (
        [build.node("n0", cpu="2"), SSD],
        pod(
            container("a", None, {"cpu": 3}),
            container("b", {"cpu": 1}),
            initContainers=[container("s", {"cpu": 1}, restartPolicy="Always")],
        ),
        ["request at most 4 cpu in place of 5"],
    ),
    "pod-level memory": (
        [SSD, RESIDENT],
        pod(resources={"limits": {"memory": "16Gi"}}),
        ["request at most 15.98Gi memory in place of 16Gi"],
    ),
    "a host port": ([SSD, HOLDER], pod(port(hostPort=80)), ["give up host port 80"]),
    "anti-affinity": (
        [SSD, RESIDENT],
        pod(affinity=apart(labelSelector=WEB, matchLabelKeys=["rev"]), topologySpreadConstraints=[spread()]),
        ["make the pod anti-affinity by zone a preference"],
    ),
    "spread": (
        [SSD, RESIDENT],
        pod(topologySpreadConstraints=[spread(labelSelector=WEB, minDomains=2)]),
        ["make the spread over zone a preference"],
    ),
    "no seconds to stay": (
        [build.node("n1", taints=["spot:NoExecute"])],
        pod(tolerations=[build.toleration("spot", seconds=0)]),
        ["tolerate spot:NoExecute with no time limit"],
    ),
}


def pasted(manifest, text):
    [(_, fields)] = yaml_documents(dedent(text.partition("Set these fields")[2].partition("\n")[2]).encode(), print)
    spec = deepcopy(manifest["spec"])
    for group in ("containers", "initContainers"):
        for changed in fields.pop(group, ()):
            next(item for item in spec[group] if item["name"] == changed["name"]).update(changed)
    return manifest | {"spec": spec | fields}


@pytest.mark.parametrize(("cluster", "manifest", "steps"), CASES.values(), ids=list(CASES))
def test_the_change_is_the_smallest_and_works(command, answers, monkeypatch, cluster, manifest, steps):
    [before] = answers([*cluster, manifest])
    assert (before["node"], before["fix"]["steps"], before["fix"]["node"]) == (None, steps, cluster_node(cluster))
    monkeypatch.setenv("COLUMNS", "40")
    [after] = answers([*cluster, pasted(manifest, command("explain", files=[[*cluster, manifest]]).stdout)])
    assert after["node"] == before["fix"]["node"]


def cluster_node(cluster):
    names = [item["metadata"]["name"] for item in cluster]
    return "n1" if "n1" in names else names[0]


def test_a_cordon_is_lifted_and_not_tolerated(command, answers):
    node = build.node("n1", taints=["node.kubernetes.io/unschedulable:NoSchedule"])
    node["spec"]["unschedulable"] = True
    first, second = answers([node, pod(), build.pod("next")])
    assert first["fix"] == {"node": "n1", "steps": ["uncordon n1"], "spec": {}, "uncordon": True}
    assert second["node"] is None
    assert "  kubectl uncordon n1\n" in command("explain", files=[[node, pod()]]).stdout


@pytest.mark.parametrize(
    "manifests",
    [
        [build.node("n1", taints=["node.kubernetes.io/not-ready:NoSchedule"]), pod()],
        [build.node("n1", pods="0"), pod()],
        [SSD, pod(container("a", None, {"a.io/gpu": 1}))],
        [build.node("n1", cpu="10m", resources={"ephemeral-storage": "1Gi"}), LIMIT_RANGE, pod()],
    ],
    ids=["a sick node", "a full node", "no such device", "below the LimitRange"],
)
def test_no_change_is_better_than_a_bad_one(command, manifests):
    assert "No small change to the pod makes it fit" in command("explain", files=[manifests]).stdout
