"""The judge of `make chaos` must be able to fail."""

from tests.chaos.promises import Tainting, broken_rules, work_left, wrong_evictions
from tests.e2e.support import build
from tests.e2e.support.stage import Span, tolerating
from tests.e2e.support.witness import Version

NODES = {"n": {"zone": "a"}}


def stay(since, until=None, **options):
    pod = build.pod("web", nodeName="n", **options)
    return [Version(since, pod, False)] + ([Version(until, pod, True)] if until else [])


def test_it_finds_an_overfull_node_and_a_broken_rule():
    def faults(*histories):
        return list(broken_rules(dict(enumerate(histories)), NODES, 1000))

    assert faults(stay(1, 2, cpu="600m"), stay(3, cpu="600m")) == []
    assert faults(stay(1, 4, cpu="600m"), stay(3, cpu="600m")) == ["web took n to 1200m of 1000m"]
    assert faults(*[stay(1, affinity=build.away_from("web"))] * 2) == ["web joined a pod that it repels on n"]
    assert faults(stay(1, nodeSelector={"zone": "b"})) == ["web does not select n"]


def test_it_finds_an_eviction_that_is_early_or_whose_taint_has_gone():
    def is_wrong(at, created=0):
        histories, taintings = (
            {"u": stay(0, tolerations=tolerating(drain=5))},
            [Tainting("n", Span(10, 11), Span(19, 20))],
        )
        return bool(list(wrong_evictions([("u", at)], histories, {"u": created}, taintings)))

    assert [is_wrong(at) for at in (14.9, 15, 21, 21.1)] == [True, False, False, True]
    assert is_wrong(16, created=12)


def test_it_finds_work_that_was_left_undone():
    waiting, bound = build.pod("web", cpu="600m"), build.pod("db", nodeName="n", cpu="600m")
    assert list(work_left([waiting], NODES, 1000, set())) == ["web waits, and fits on n"]
    assert list(work_left([waiting, bound], NODES, 1000, set())) == []
    assert list(work_left([bound], NODES, 1000, {"n"})) == ["db is still on n"]
