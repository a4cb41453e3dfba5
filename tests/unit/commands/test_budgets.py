import pytest

from scheduler.advice.budgets import strains
from scheduler.model.kinds import BUDGET, POD
from tests.e2e.support import build
from tests.e2e.support.budgets import budget

PODS = [POD.convert(build.pod(f"web-{number}", labels={"app": "web"}, nodeName="n1")) for number in range(4)]


@pytest.mark.parametrize(
    ("allowed", "unreplaced", "verdict"),
    [(4, 4, "holds"), (1, 0, "paces"), (1, 1, "paces"), (1, 2, "blocks"), (0, 0, "blocks")],
)
def test_evictions_that_wait_finish_only_if_enough_replacements_land(allowed, unreplaced, verdict):
    budgets = [BUDGET.convert(budget("web", maxUnavailable=allowed))]
    [strain] = strains(budgets, PODS, PODS, {pod.uid for pod in PODS[:unreplaced]}, waits=True)
    assert strain.verdict == verdict


def test_two_budgets_on_one_pod_block_its_eviction():
    manifests = [budget("web", minAvailable=0) | {"metadata": {"name": name}} for name in "ab"]
    found = strains(list(map(BUDGET.convert, manifests)), PODS, PODS, set(), waits=True)
    assert [strain.verdict for strain in found] == ["blocks", "blocks"]
