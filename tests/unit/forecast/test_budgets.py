import pytest

from scheduler.forecast.harms import tally
from tests.e2e.support.budgets import budget
from tests.unit.forecast.objects import nodes, running, stored, workload


def web(*node_names, cpu="10m", unready=(), kind="Deployment"):
    replicas = None if kind == "Job" else len(node_names)
    spec = {"parallelism": len(node_names)} if kind == "Job" else {}
    return running(workload(kind, "web", replicas, cpu=cpu, spec=spec), *node_names, unready=unready)


def verdicts(found):
    return [impact.verdict for impact in found.budgets]


@pytest.mark.parametrize(
    ("allowed", "cpu", "verdict", "blocked"),
    [
        (4, "1", "holds", 0),
        (1, "500m", "paces", 0),
        (1, "1", "paces", 0),
        (1, "1100m", "blocks", 1),
        (0, "10m", "blocks", 4),
    ],
)
def test_evictions_finish_only_if_enough_replacements_start(forecast, allowed, cpu, verdict, blocked):
    state = [nodes(1, cpu="8")[0], nodes(2, cpu="3")[1], *web(*["n1"] * 4, cpu=cpu)]
    found = forecast([*state, budget("web", maxUnavailable=allowed)], evict=True)
    assert (verdicts(found), len(found.blocked), len(found.leaving)) == ([verdict], blocked, 4 - blocked)


def test_a_budget_can_both_block_an_eviction_and_be_broken_by_a_preemption(forecast):
    urgent = running(workload("Deployment", "urgent", 1, cpu="3", priority=9), "n1")
    state = [*nodes(2, cpu="5"), *web("n1", "n2", cpu="2500m"), *urgent, budget("web", maxUnavailable=0)]
    assert tally(forecast(state, evict=True).harms).keys() >= {"blockingBudgets", "brokenBudgets"}


def test_two_budgets_on_one_pod_block_its_eviction(forecast):
    budgets = [budget("web", minAvailable=0) | {"metadata": {"name": name}} for name in "ab"]
    assert verdicts(forecast(nodes(2) + web("n1") + budgets, evict=True)) == ["blocks", "blocks"]


@pytest.mark.parametrize(
    ("others", "spec", "is_blocked"),
    [
        ([], {"minAvailable": 1}, True),
        ([], {"minAvailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, False),
        (["n2"], {"minAvailable": 1}, False),
        (["n2"], {"minAvailable": 2}, True),
        ([], {"maxUnavailable": 1}, True),  # It needs none, and yet allows none.
    ],
)
def test_a_running_pod_that_is_not_ready_goes_only_if_its_budget_is_met(forecast, others, spec, is_blocked):
    found = forecast([*nodes(2), *web("n1", *others, unready=[0]), budget("web", **spec)], evict=True)
    assert tally(found.harms) == ({"blockingBudgets": 1} if is_blocked else {})


def test_a_pod_that_has_not_started_goes_whatever_its_budget(forecast):
    state = web("n1", unready=[0])
    state[-1]["status"]["phase"] = "Pending"
    assert tally(forecast([*nodes(2), *state, budget("web", minAvailable=1)], evict=True).harms) == {}


def test_the_servers_status_outranks_a_count_of_the_pods(forecast):
    spent = stored(
        budget("web", minAvailable=1), expectedPods=2, currentHealthy=2, desiredHealthy=1, disruptionsAllowed=0
    )
    assert verdicts(forecast([*nodes(2), *web("n1", "n2"), spent], evict=True)) == ["blocks"]


def test_max_unavailable_allows_nothing_for_a_controller_that_has_no_scale(forecast):
    state = nodes(2) + web("n1", "n2", kind="Job")
    assert verdicts(forecast([*state, budget("web", maxUnavailable=1)], evict=True)) == ["blocks"]
    assert verdicts(forecast([*state, budget("web", minAvailable=1)], evict=True)) == ["holds"]


def test_what_a_rollout_deletes_does_not_break_a_budget(forecast):
    state = [*nodes(1), *web("n1", "n1"), budget("web", maxUnavailable=0)]
    assert forecast(state, workload("Deployment", "web", 2, cpu="1")).budgets == []
