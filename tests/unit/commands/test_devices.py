"""`explain`, `plan` and `nodes` on clusters with devices."""

import json
from pathlib import Path

from tests.e2e.support import build
from tests.unit.commands.test_plan import running
from tests.unit.devices import objects as devices

EXAMPLE = Path(__file__).parents[3] / "examples" / "devices.yaml"
FROM_TEMPLATE = [{"name": "gpu", "resourceClaimTemplateName": "one"}]


def holder(name, node, device):
    """A running pod, and the claim that was made for it."""
    pod = running(name, node, resourceClaims=FROM_TEMPLATE)
    pod["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": f"{name}-x"}]
    claim = devices.claim(f"{name}-x")
    claim["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": True}
    ]
    claim["status"] = {"allocation": devices.allocation(node, device), "reservedFor": [devices.consumer(name, name)]}
    return [pod, claim]


STATE = [
    build.node("n1", labels={"zone": "a"}),
    build.node("n2", labels={"zone": "a"}),
    devices.device_class(),
    devices.template("one"),
    devices.resource_slice("n1", 2),
    devices.resource_slice("n2", 1),
    *holder("train-1", "n1", "gpu-0"),
    *holder("train-2", "n1", "gpu-1"),
]


def test_explain_says_what_a_node_lacks(command):
    result = command("explain", "-f", EXAMPLE)
    assert "needs 2 of class gpu with memory of at least 40Gi; n1 has 1 free" in result.stdout


def test_what_podberth_leaves_out_is_no_verdict_on_a_pod_of_kube_scheduler(command):
    claim = devices.claim("watch", devices.request(allocationMode="Some"))
    entries = [{"name": "gpu", "resourceClaimName": "watch"}]
    pod = build.pod("monitor", resourceClaims=entries, schedulerName="default-scheduler")
    result = command("explain", "monitor", files=[[*STATE, claim, pod]])
    assert "the allocation mode Some" in result.stdout
    assert "fits no node" not in result.stdout


def test_nodes_shows_allocated_and_total_devices(command):
    rows = {line.split()[0]: line for line in command("nodes", files=[STATE]).stdout.splitlines() if line}
    assert f"{devices.DRIVER} 2/2" in rows["n1"]
    assert f"{devices.DRIVER} 0/1" in rows["n2"]


def test_nodes_counts_a_shared_device_once(command):
    state = [*STATE, devices.resource_slice("fabric", 4, allNodes=True)]
    document = json.loads(command("nodes", "--by", "zone", "-o", "json", files=[state]).stdout)
    [domain] = document["domains"]
    assert [(item["shared"], item["allocated"], item["total"]) for item in domain["devices"]] == [
        (False, 2, 3),
        (True, 0, 4),
    ]


def outcomes(result):
    return sorted(
        (item["node"] or "", item["message"].rpartition("; ")[2]) for item in json.loads(result.stdout)["placements"]
    )


def test_plan_finds_a_device_for_only_one_replacement(command):
    result = command("plan", "n1", "--taint", "drain:NoExecute", "-o", "json", files=[STATE])
    assert outcomes(result) == [("", "n2 has 0 free (1 in use)."), ("n2", "")]


def test_plan_makes_a_claim_for_each_new_pod(command):
    new = build.deployment("new", 2, resourceClaims=FROM_TEMPLATE)
    assert [node for node, _ in outcomes(command("plan", "-o", "json", files=[STATE, [new]]))] == ["", "n2"]
