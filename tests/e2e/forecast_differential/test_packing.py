"""`drain --spare` and `rebalance --make-room` end as forecast, with kube-scheduler placing the replacements."""

import os

import pytest

from benchmarks.packing.clusters import EQUAL_NODE, HalfEmpty
from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.outcomes import preempted
from tests.e2e.forecast_differential.test_drain import states

# With 9, the first seed's answer is the optimum, so chance can leave nothing for a second run.
NODES = int(os.environ.get("PODBERTH_PACKING_NODES", 9))
MIXED_NODES = [EQUAL_NODE, EQUAL_NODE, (104_000, 524_288, 2), (64_000, 262_144, 4), (32_000, 262_144, 0)]
POD_SIZES = [
    *[(11_300, 49_152, 1), (3_200, 5_600, 1), (18_700, 64_512, 1), (12_000, 24_576, 1), (9_800, 41_560, 1)] * 2,
    *[(12_500, 57_344, 0), (32_000, 49_152, 0), (16_200, 66_560, 2), (30_200, 160_768, 2)],
    *[(32_200, 132_096, 4), (60_200, 320_512, 4), (64_200, 263_168, 8), (88_000, 327_680, 8)],
]


@pytest.fixture
def half_empty(seed):
    return HalfEmpty(seed, MIXED_NODES if seed % 4 > 1 else [EQUAL_NODE], POD_SIZES, NODES, has_rules=seed % 2)


@pytest.fixture
def run_twice(live, half_empty):
    """Installs the cluster, and returns the dry run's answer and the run's."""

    def run(*command):
        install(live, half_empty)
        start, budgets = live.all("Pod"), live.all("PodDisruptionBudget")
        _, planned = live.command(*command, "--dry-run")
        live.pod_history.clear()

        status, done = live.command(*command, "--yes", "--timeout=120")
        live.settle()

        print(planned, done, live.picture(), sep="\n")
        assert status == 0
        assert not preempted(live)
        assert {o.uid(pod) for pod in live.all("Pod") if not o.node_of(pod)} <= set(map(o.uid, start))
        assert len(live.all("Pod")) == len(start)
        for budget in budgets:
            counts = (
                sum(o.is_ready(it) and o.covers(budget, it) for it in pods)
                for _, pods in states(start, live.pod_history)
            )
            assert min(counts) >= budget["status"]["desiredHealthy"]
        assert not any("podberth/drain" in node["metadata"].get("annotations", {}) for node in live.all("Node"))
        pods = set(map(o.uid, live.all("Pod")))
        assert live.command(*command, "--yes", "--timeout=120")[0] == 0
        assert set(map(o.uid, live.all("Pod"))) == pods, "the second run moved pods"
        return planned, done

    return run


def install(live, cluster):
    """The running pods come first, and their ReplicaSets adopt them."""
    items = cluster.objects(o.NAMESPACES[0])
    for item in items:
        item["metadata"] = {key: it for key, it in item["metadata"].items() if key in ("name", "namespace", "labels")}
    live.apply(*(it for it in items if it["kind"] == "Node"))
    live.apply(*(it for it in items if it["kind"] == "Pod" and "nodeName" in it["spec"]))
    live.settle()
    live.apply(*(it for it in items if it["kind"] not in ("Node", "Pod")))
    live.settle()


def cordoned(live):
    return sorted(o.name(node) for node in live.all("Node") if node["spec"].get("unschedulable"))


def test_the_spare_nodes_are_emptied(live, run_twice, tally):
    planned, done = run_twice("drain", "--spare")

    assert cordoned(live) == planned["spare"]["nodes"]
    if not cordoned(live):
        pytest.skip("this seed's cluster has no node to spare")
    assert not any(o.node_of(pod) in planned["spare"]["nodes"] for pod in live.all("Pod"))
    assert len(done["evicted"]) == planned["spare"]["evictions"]
    tally(*["nodes freed"] * len(cordoned(live)), *["evictions"] * len(done["evicted"]))


def test_the_room_goes_to_the_pending_pods(live, half_empty, run_twice, seed, tally):
    half_empty.add_waiting(1 + seed % (NODES // 4))

    planned, done = run_twice("rebalance", "--make-room", "--allow-downtime")

    waiting = sum(it.waiting for it in half_empty.workloads) - sum(not o.node_of(pod) for pod in live.all("Pod"))
    assert waiting == len(done["starts"]) >= len(planned["starts"])
    assert not cordoned(live)
    is_exact = [len(done[key]) == len(planned[key]) for key in ("starts", "moves")]
    tally(
        *["pods started"] * waiting, *["moves"] * len(done["moves"]), f"with the starts and moves planned: {is_exact}"
    )
