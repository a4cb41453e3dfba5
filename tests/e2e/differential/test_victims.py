"""Preemption against the real kube-scheduler: the node and the victims."""

import time

from scheduler.model.kinds import POD
from scheduler.placement.cycle import Cycle
from scheduler.placement.decision import Decision
from scheduler.placement.preemption.victims import Preempt
from scheduler.placement.schedulers import Schedulers
from scheduler.placement.scheduling_state import SchedulingState
from scheduler.placement.state.cluster import Cluster
from tests.e2e.differential.random_pods import NAMESPACES, POD_LABELS, Dice, cluster_objects
from tests.e2e.differential.referee import NO_GRACE, PATIENCE
from tests.e2e.support.versions import only_on_the_followed_release

pytestmark = only_on_the_followed_release

PROBES = 25
PRIORITIES = {"below": -5, "low": 1, "middle": 10, "upper": 20, "high": 100}


def test_victims(referee, seed):
    rng = Dice(seed + 3_000_000)
    names = [f"node-{i}" for i in range(rng.randint(3, 8))]
    preemptions = 0
    with referee.session(crowded_cluster(rng, names), [{"schedulerName": "podberth"}]) as session:
        state = SchedulingState(Cluster(session.records), Schedulers(session.profiles, Preempt.ALL))
        for number in range(PROBES):
            manifest = probe(rng, f"probe-{number}", names)
            verdict = session.judge(manifest)
            result = Cycle(state, Decision.summary).predict(verdict.pod)
            ours = next(iter(result.preemptions), None)
            assert (result.diagnosis is None, ours and ours.node) == (
                bool(verdict.node),
                verdict.nominated_node or None,
            ), f"{manifest}\nours: {ours}\nstock: {verdict.message}"
            if ours:
                preemptions += 1
                assert stocks_victims(session, ours) == {victim.key for victim in ours.victims}, manifest
            session.remove(verdict.pod)
            for victim in ours.victims if ours else ():
                session.call("DELETE", victim.path, NO_GRACE)
                state.remove(victim)
    print(f"{preemptions} preemptions compared")


def stocks_victims(session, ours):
    """Stock deletes them in the background, and logs nothing once it has done."""
    deadline = time.monotonic() + PATIENCE
    while True:
        pods = map(POD.convert, session.call("GET", POD.path)["items"])
        deleted = {pod.key for pod in pods if pod.terminating}
        if len(deleted) >= len(ours.victims) or time.monotonic() > deadline:
            return deleted
        time.sleep(0.01)


def crowded_cluster(rng, names):
    """No two pods started in the same second, so that nothing is left to chance."""
    objects = [item for item in cluster_objects(rng, names) if item["kind"] != "Pod"]
    for item in objects:
        if item["kind"] == "Node":
            item["status"]["allocatable"] = item["status"]["capacity"] = item["status"]["capacity"] | {"cpu": "4"}
    for name, value in PRIORITIES.items():
        objects.append(
            {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}
        )
    has_port = set()
    for number, second in enumerate(rng.sample(range(3600), 7 * len(names))):
        pod = rng.pod(f"resident-{number}", names, 0.3)
        ask_for_cpu(pod, rng.choice(["100m", "300m", "500m", "1"]))
        pod["spec"] |= {"nodeName": names[number % len(names)], "priorityClassName": rng.choice(list(PRIORITIES)[:-1])}
        pod["status"] = {"phase": "Running", "startTime": f"2025-01-01T00:{second // 60:02}:{second % 60:02}Z"}
        # No kubelet runs two pods on one port, and stock takes such a port to be free once either has gone.
        if pod["spec"]["nodeName"] in has_port:
            pod["spec"]["containers"][0].pop("ports", None)
        elif "ports" in pod["spec"]["containers"][0]:
            has_port.add(pod["spec"]["nodeName"])
        objects.append(pod)
    for number in range(rng.randint(0, 4)):
        selector = rng.selector() if rng.odds(0.5) else {"matchLabels": {"rev": rng.choice(POD_LABELS["rev"])}}
        budget = {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": f"budget-{number}", "namespace": rng.choice(["default", *NAMESPACES])},
            "spec": {"selector": selector, "minAvailable": 1},
            "status": {"disruptionsAllowed": rng.choice([0, 0, 1, 2])},
        }
        objects.append(budget)
    return objects


def probe(rng, name, names):
    pod = rng.pod(name, names, rng.choice([0, 0.5, 1]))
    ask_for_cpu(pod, rng.choice(["500m", "1500m", "2500m", "3500m"]))
    pod["spec"] |= {"schedulerName": "podberth", "priorityClassName": rng.choice(["middle", "upper", "high", "high"])}
    return pod


def ask_for_cpu(pod, amount):
    resources = pod["spec"]["containers"][0]["resources"]
    resources.get("limits", {}).pop("cpu", None)
    resources["requests"] = resources.get("requests", {}) | {"cpu": amount}
