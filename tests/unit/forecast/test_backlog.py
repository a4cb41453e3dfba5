from random import Random

import pytest

from scheduler.advice.node_edits import NodeEdit
from scheduler.commands.moving.emptying import draining
from scheduler.commands.plan import editing
from scheduler.forecast import backlog
from scheduler.forecast.change import Change
from scheduler.model.kinds import NODE
from scheduler.workloads.owners import WorkloadKey
from tests.e2e.support import build
from tests.unit.forecast.objects import running, workload


def outcomes(load, seed):
    """Where the waiting pods are after each of some changes in a row."""
    rng = Random(seed)
    state = [build.node(f"n{n}", taints=["t:NoSchedule"] * (n == 3)) for n in range(4)]
    state += running(workload("ReplicaSet", "filler", 6, cpu="2", priority=1), *["n0", "n1", "n2"] * 2)
    for number in range(5):
        options = rng.choice([{}, {"nodeSelector": {"pool": "x"}}, {"tolerations": [{"operator": "Exists"}]}])
        options |= {"cpu": rng.choice("1235"), "priority": rng.choice([0, 1, 1, 2])}
        state += running(workload("ReplicaSet", f"waits{number}", 1, **options), "")
    forecaster = load(state)
    cluster = forecaster.cluster
    for step in range(5):
        node = rng.choice(forecaster.nodes())
        change = rng.choice(
            [
                editing([node], NodeEdit.parse(["t-"] * bool(node.taints and node.taints[0].key == "t"), ["pool=x"])),
                draining(cluster, [node]),
                Change(nodes=[NODE.convert(build.node(f"added{step}"))]),
                Change(scales={WorkloadKey("default", "ReplicaSet", "filler"): rng.randint(2, 6)}),
            ]
        )
        forecaster.ask(change, replay=False)
        forecaster.apply(change)
        yield sorted(pod.name for pod in cluster.unbound.values())


@pytest.mark.parametrize("seed", range(40))
def test_leaving_stuck_pods_asleep_changes_no_outcome(load, seed, monkeypatch):
    asleep = list(outcomes(load, seed))
    monkeypatch.setattr(backlog._Stuck, "may_fit", lambda self, rows=None: True)
    assert asleep == list(outcomes(load, seed))


def test_a_drain_does_not_try_the_pods_that_fit_nowhere(load):
    def work(waiting):
        state = [build.node("n1"), build.node("n2"), *running(workload("ReplicaSet", "web", 1), "n1")]
        for number in range(waiting):
            state += running(workload("ReplicaSet", f"big{number}", 1, cpu=str(5 + number)), "")
        forecaster = load(state)
        before = forecaster.cluster.work
        forecaster.ask(draining(forecaster.cluster, forecaster.nodes()[:1]), replay=False)
        return forecaster.cluster.work - before

    assert work(20) == work(0) > 0
