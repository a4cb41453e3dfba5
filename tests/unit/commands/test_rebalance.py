import pytest

from tests.e2e.support import build
from tests.unit.commands.snapshots import ZONE, answer, budget, daemons, nodes, running, spread

IN_B = {"nodeSelector": {ZONE: "b"}}


@pytest.fixture
def plan(command):
    def run(objects, *flags, cluster=None):
        state = [*(cluster or nodes(2, "ab")), *objects]
        document = answer(command("rebalance", "--dry-run", "-o", "json", *flags, files=[state]))
        return [(move["from"], move["to"]) for move in document["moves"]], [pod["why"] for pod in document["stuck"]]

    return run


BROKEN = {
    "a selector": running("web", "n1 n2", **IN_B),
    "node affinity": running("web", "n1", affinity=build.required_node_affinity(ZONE, "b")),
    "pod affinity": [*running("web", "n1", affinity=build.near("db")), *running("db", "n2")],
    "anti-affinity, by one of the pair": running("web", "n1 n1", affinity=build.away_from("web")),
    "a hard spread, by as few as needed": running("web", "n1 n1 n1", topologySpreadConstraints=spread("web")),
}


@pytest.mark.parametrize("objects", BROKEN.values(), ids=list(BROKEN))
def test_it_corrects(plan, objects):
    assert plan(objects) == ([("n1", "n2")], [])


@pytest.mark.parametrize(
    ("taint", "moves"), [("team=a:NoSchedule", 1), ("node.kubernetes.io/disk-pressure:NoSchedule", 0)]
)
def test_only_a_lasting_taint_moves_pods(plan, taint, moves):
    assert len(plan(running("web", "n1"), cluster=[build.node("n1", taints=[taint]), build.node("n2")])[0]) == moves


def owned_by(kind, items):
    items[0]["kind"] = items[1]["metadata"]["ownerReferences"][0]["kind"] = kind
    return items if kind == "StatefulSet" else items[1:]


STUCK = {
    "critical": running("dns", "n1 n2", priority=2_000_000_000, **IN_B),
    "only 1 of replicaset/web's 2 pods are Ready": running("web", "n1 -", **IN_B),
    "lose its work": owned_by("Job", running("batch", "n1 n2", **IN_B)),
    "Workflow may not run it again": owned_by("Workflow", running("step", "n1 n2", **IN_B)),
    "nowhere to go": [*running("web", "n1", **IN_B), *running("full", "n2", cpu="4")],
    "budget": [*running("web", "n1", **IN_B), budget("web", minAvailable=1)],
    "no controller": [build.pod("debug", nodeName="n1", **IN_B)],
    "DaemonSet": daemons("agent", "n1 n2", **IN_B),
    "gang": running("web", "n1", labels={"pod-group.scheduling.sigs.k8s.io/name": "g"}, **IN_B),
    "local data": running("web", "n1", volumes=[{"name": "d", "hostPath": {"path": "/d"}}], **IN_B),
    "karpenter.sh/do-not-disrupt": running("web", "n1", annotations={"karpenter.sh/do-not-disrupt": "true"}, **IN_B),
    "relies on it": [*running("db", "n1", **IN_B), *running("web", "n1", affinity=build.near("db"))],
}


@pytest.mark.parametrize(("why", "objects"), STUCK.items(), ids=list(STUCK))
def test_a_pod_is_stuck(plan, why, objects):
    moves, [stuck] = plan(objects)
    assert (moves, why in stuck) == ([], True), stuck


def test_max_moves_limits_the_plan(plan):
    moves, stuck = plan(running("web", "n1 n1 n1", **IN_B), "--max-moves=1")
    assert (len(moves), ["--max-moves is used up" in why for why in stuck]) == (1, [True, True])


EVEN = {
    "a lopsided load is levelled": ("n1 n1 n1 n1", "1", 2),
    "a move that only swaps the fuller node is not made": ("n1 n1 n2", "1", 0),
    "a small difference is tolerated": ("n1 n1 n1", "100m", 0),
}


@pytest.mark.parametrize(("placement", "cpu", "count"), EVEN.values(), ids=list(EVEN))
def test_even(plan, placement, cpu, count):
    assert plan(running("web", placement, cpu=cpu), "--even") == ([("n1", "n2")] * count, [])
    assert plan(running("web", placement, cpu=cpu)) == ([], [])


def test_an_only_pod_moves_for_a_rule_and_only_if_someone_agrees(plan, command):
    state = running("web", "n1", **IN_B)
    [move] = answer(command("rebalance", "--dry-run", "-o", "json", files=[[*nodes(2, "ab"), *state]]))["moves"]
    assert move["downtime"]
    assert "--allow-downtime" in plan(state, "--yes")[1][0]
    assert plan(state, "--yes", "--allow-downtime") == ([("n1", "n2")], [])
    assert plan([*running("a", "n1"), *running("b", "n1"), *running("c", "n1")], "--even") == ([], [])


def test_even_moves_pods_without_state_first(command):
    state = [*nodes(2), *owned_by("StatefulSet", running("db", "n1 n1")), *running("web", "n1 n1", cpu="900m")]
    document = answer(command("rebalance", "--even", "--dry-run", "-o", "json", files=[state]))
    assert [move["workload"] for move in document["moves"]] == ["replicaset/web"] * 2


def test_even_compares_only_the_nodes_that_a_pod_could_use(plan):
    pool = [build.node(name, taints=["pool=batch:NoSchedule"]) for name in ("g1", "g2", "g3")]
    batch = running("batch", "g1 g2 g3", cpu="4", tolerations=[build.toleration("pool")])
    moves, _ = plan([*batch, *running("web", "n1 " * 6, cpu="450m")], "--even", cluster=[*nodes(2), *pool])
    assert moves == [("n1", "n2")] * 3
