"""How many of a workload's pods may be down at once."""

from collections.abc import Hashable

from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey, is_ready
from scheduler.workloads.workload import WORKLOAD_KINDS


def kept_without_budget(key: WorkloadKey, size: int) -> int:
    """One Ready pod, or of members a majority. One pod can always go. A Job serves nobody."""
    has_members = key.kind == "StatefulSet" or key.kind not in WORKLOAD_KINDS
    return 0 if key.kind == "Job" else min(size // 2 + 1 if has_members else 1, size - 1)


def most_at_once(forecaster: Forecaster, pod: Pod) -> tuple[Hashable, int]:
    """The pod's budget, or else its workload, and how many of that one's pods may go together."""
    for budget in forecaster.budget_index.covering(pod):
        status = forecaster.cluster.budgets[budget.uid].status
        return budget.uid, max(status.disruptions_allowed if status else 0, 1)
    key = forecaster.index.key_of(pod)
    size = len(forecaster.index.pods(key))
    return key, max(size - kept_without_budget(key, size), 1)


def why_budget_holds(forecaster: Forecaster, pod: Pod) -> str:
    for budget in forecaster.budget_index.covering(pod) if is_ready(pod) else ():
        if (status := forecaster.cluster.budgets[budget.uid].status) and not status.disruptions_allowed:
            return f"the budget {budget.namespace}/{budget.name} allows no eviction"
    return ""
