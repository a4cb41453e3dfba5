"""`rebalance` corrects what it can, names the rest, and leaves nothing for a second run."""

from collections import Counter

from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.outcomes import preempted
from tests.e2e.forecast_differential.random_cluster import TAINT_KEY


def misplaced(live):
    """The pods that break their node selector, or do not tolerate a taint."""
    nodes = {o.name(node): node for node in live.all("Node")}
    return {
        o.name(pod)
        for pod in live.all("Pod")
        if (node := nodes.get(o.node_of(pod)))
        and not (
            pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
            and all(o.tolerations(pod, taint) for taint in node["spec"].get("taints", []))
        )
    }


def skewed(live):
    """The workloads whose hard spread over the zones is off by more than one."""
    for workload in live.all("Deployment", "StatefulSet", "Job"):
        spec = workload["spec"]["template"]["spec"]
        labels = {o.name(node): node["metadata"]["labels"] for node in live.all("Node")}
        zones = {name: it[o.ZONE] for name, it in labels.items() if spec.get("nodeSelector", {}).items() <= it.items()}
        counts = Counter(zones.get(o.node_of(pod)) for pod in live.all("Pod") if o.app(pod) == o.name(workload))
        amounts = [counts[zone] for zone in zones.values()]
        if "topologySpreadConstraints" in spec and amounts and max(amounts) - min(amounts) > 1:
            yield o.name(workload)


def test_a_second_rebalance_moves_nothing(live, healthy, tally):
    rng = healthy.rng
    relabelled, tainted = rng.sample(healthy.nodes, 2)
    live.patch(relabelled, {"metadata": {"labels": {"pool": rng.choice("xy"), o.ZONE: rng.choice("ab")}}})
    if healthy.chance(0.6):
        live.add_taints(o.name(tainted), f"{TAINT_KEY}=a:NoSchedule")
    live.apply(*(healthy.node(f"added-{number}") for number in range(rng.randint(0, 2))))
    live.settle()
    print(live.picture())
    flags, ready = ["--yes", *(["--even"] if healthy.chance(0.6) else [])], sum(map(o.is_ready, live.all("Pod")))
    live.pod_history.clear()

    status, first = live.command("rebalance", *flags)
    live.settle()

    print(flags, first, live.picture(), sep="\n")
    assert status == 0
    assert sum(map(o.is_ready, live.all("Pod"))) >= ready
    assert not preempted(live)
    assert {o.name(pod) for pod, is_gone, _ in live.pod_history if is_gone} == {move["name"] for move in first["moves"]}
    _, second = live.command("rebalance", *flags)
    assert second["moves"] == []
    assert misplaced(live) <= {pod["name"] for pod in second["stuck"]}
    assert set(skewed(live)) <= {pod["workload"].partition("/")[2] for pod in second["stuck"]}
    tally("moved some" if first["moves"] else "moved none", *(["some stuck"] if first["stuck"] else []))
