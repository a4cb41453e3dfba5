"""What keeps a workload short, other than the scheduler. tests/e2e/test_cures.py follows the cures."""

import json

import pytest

from scheduler.advice.outages import outages
from scheduler.model.node import Node
from tests.e2e.support import build
from tests.unit.commands.snapshots import ZONE, nodes, spread
from tests.unit.commands.test_outages import RECREATE, app, down, stuck, with_disk
from tests.unit.forecast.objects import quota, running, stored, with_image


@pytest.fixture
def explain(command):
    def ask(state, *arguments):
        result = command("explain", *arguments, files=[state])
        return json.loads(result.stdout) if "json" in arguments else result.stdout

    return ask


@pytest.fixture
def found(explain):
    return lambda state: explain(state, "-o", "json")["stuck"]


def verbs(it):
    return [cure["commands"][0][1] for cure in it["cures"]]


@pytest.mark.parametrize(
    ("states", "messages"),
    [
        ("a1+ b1+", []),
        ("a1+ c1- c2-", ["zone c: 2 of 2 nodes not Ready"]),
        ("a1+ a2- b1+ b3- b4-", ["zone b: 2 of 3 nodes not Ready", "zone a: 1 of 2 nodes not Ready"]),
        ("a1+ a2- b1+ b2-", ["rack=2: 2 of 2 nodes not Ready"]),
        ("a1- b2- c3- d4- e5- f6+", ["5 of 6 nodes not Ready"]),
    ],
)
def test_nodes_that_are_down_are_told_by_what_they_share(states, messages):
    listed = [Node(it, it, labels={ZONE: it[0], "rack": it[1]}, ready=it[2] == "+") for it in states.split()]
    assert [it.message for it in outages(listed)] == messages


def test_it_leads_with_the_outage_whatever_the_namespace_and_only_for_workloads_that_it_hits(explain):
    web = app("Deployment", "web", 3, topologySpreadConstraints=spread("web"))
    state = [*nodes(3, "abc"), *running(web, "n1", "n2", ""), *running(app("Deployment", "big", 1, cpu="9"), "")]
    down(state[2])
    assert explain(state, "-n", "other").splitlines() == [
        "zone c: 1 of 1 node not Ready: n3.",
        "Because of that, 1 pod waits for a node: deployment/web in default (1).",
        "",
        "No pod is waiting for a node in namespace other.",
        "2 pods wait in other namespaces: default (2). Add -A to see why.",
    ]
    assert explain(state, "deploy/web").startswith("zone c") and "zone c" not in explain(state, "deploy/big")


def test_a_stateful_pod_that_stays_terminating_is_the_answer_however_it_is_asked_for(explain):
    state = [*nodes(2), *running(app("StatefulSet", "db", 1), "n1")]
    down(state[0]), stuck(state[-1])
    for given, name in ((state, "-A"), (state, "sts/db"), (state, "db-0"), (state[:2] + state[3:], "sts/db")):
        text = explain(given, name, "--context=far")
        assert "db-0 stays Terminating, since n1 is not Ready" in text and "one more" not in text
        assert "kubectl delete pod db-0 -n default --force --grace-period=0 --context=far" in text
    assert "--grace-period=0 --context=CONTEXT" in explain(state)


def test_a_finalizer_that_holds_a_stateful_pod_is_named_once_it_is_overdue(found):
    state = [*nodes(1), *running(app("StatefulSet", "db", 1), "n1")]
    state[-1]["metadata"] |= {"deletionTimestamp": "2020-01-01T00:00:00Z", "deletionGracePeriodSeconds": 0}
    assert "a finalizer holds it" in found(state)[0]["message"]
    state[-1]["metadata"]["deletionTimestamp"] = "2999-01-01T00:00:00Z"
    assert not found(state)


def test_no_cure_is_offered_where_the_replacement_could_run_nowhere_else(found):
    state = [*nodes(2, "ab"), *running(app("StatefulSet", "db", 1, nodeSelector={ZONE: "a"}), "n1")]
    down(state[0]), stuck(state[-1])
    [it] = found(state)
    assert not it["cures"] and "would stay Pending" in it["message"]


@pytest.mark.parametrize(("key", "is_stuck"), [(build.HOSTNAME, False), (ZONE, True)])
def test_a_deployments_terminating_pod_counts_only_if_it_keeps_its_replacement_out(found, key, is_stuck):
    state = [*nodes(2), *running(app("Deployment", "web", 1, affinity=build.away_from("web", key)), "", "n1")]
    down(state[0]), stuck(state[-1])
    assert list(map(verbs, found(state))) == [["taint", "delete"]] * is_stuck


def mid_rollout(manifest, old_node, new_node):
    """One Ready pod of the old template and, unless `new_node` is None, one of the new that has not started."""
    _, old_set, old_pod = running(manifest, old_node)
    deployment, new_set, new_pod = running(with_image(manifest, "new"), new_node or "")
    new_set["metadata"] |= {"name": "web-new", "uid": "new set"}
    new_pod["metadata"] |= {"name": "web-new-0", "uid": "new pod"}
    new_pod["metadata"]["ownerReferences"][0]["name"] = "web-new"
    for labels in (new_pod["metadata"]["labels"], new_set["spec"]["template"]["metadata"]["labels"]):
        labels["pod-template-hash"] = "new"
    if new_node:
        new_pod["status"] = {"phase": "Pending", "conditions": [{"type": "Ready", "status": "False"}]}
    return [deployment, old_set, old_pod, new_set, *[new_pod] * (new_node is not None)]


def test_a_rollout_needs_recreate_only_if_that_would_finish_it(found):
    def need(state):
        return [it["message"].split("needs ")[1].split(" that")[0] for it in found(state)]

    web = app("Deployment", "web", 1, cpu="3")
    assert need([*nodes(1), *mid_rollout(web, "n1", "")]) == ["a place"]
    assert need([*nodes(2), *mid_rollout(web, "n1", "")]) == []  # It is about to be placed.
    assert need([*nodes(2), *mid_rollout(web, "n1", "n2")]) == []  # It is starting, or crashing.
    assert need([*nodes(2), stored(quota("q", {"pods": "1"})), *mid_rollout(web, "n1", None)]) == [
        "the share of a quota"
    ]
    assert need([*nodes(1), *mid_rollout(app("Deployment", "web", 1, nodeSelector={"no": "node"}), "n1", "")]) == []
    assert need([*nodes(2), *with_disk(web), *mid_rollout(web, "n1", "n2")]) == ["the volume"]


def test_a_recreate_rollout_waits_for_a_pod_on_a_dead_node(found):
    deployment, old_set, old_pod, *_ = mid_rollout(app("Deployment", "web", 1, spec=RECREATE), "n1", None)
    state, old_set["spec"]["replicas"] = [*nodes(2), deployment, old_set, old_pod], 0
    down(state[0]), stuck(old_pod)
    [it] = found(state)
    assert "A Recreate rollout starts no new pod" in it["message"] and verbs(it) == ["taint", "delete"]


@pytest.mark.parametrize("labels", [{}, {"node-role.kubernetes.io/control-plane": ""}])
def test_it_never_advises_to_tolerate_the_control_plane(explain, labels):
    taint = "CriticalAddonsOnly:NoSchedule" if labels else "node-role.kubernetes.io/control-plane:NoSchedule"
    [answer] = explain([build.node("cp", labels=labels, taints=[taint]), build.pod("web")], "-o", "json")["pods"]
    assert answer["fix"] is None
