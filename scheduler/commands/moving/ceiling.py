"""The harm that a user has confirmed. A later forecast may show less, and never more."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Harm, HarmKind
from scheduler.forecast.result import BudgetVerdict, Forecast
from scheduler.workloads.owners import WorkloadKey

# No eviction does these: the Eviction API guards the budgets, and a pod that does not go is waited for.
_WAITED_OUT = (HarmKind.BLOCKING_BUDGET, HarmKind.BROKEN_BUDGET, HarmKind.STUCK_TERMINATING)


def is_to_placeholder(harm: Harm) -> bool:
    """Pods of negative priority hold spare room, and are there to give it up."""
    return harm.kind in (HarmKind.PREEMPTED, HarmKind.PENDING) and harm.pod is not None and harm.pod.shape.priority < 0


def if_budgets_open(forecaster: Forecaster, change: Change, forecast: Forecast) -> Forecast:
    """`forecast` is the change's own, and says nothing of the pods that a budget holds back."""
    if change.ignores_budgets or all(it.verdict is BudgetVerdict.HOLDS for it in forecast.budgets):
        return forecast
    opened = forecaster.ask(replace(change, ignores_budgets=True), replay=False)
    for harms in (opened.harms, opened.accepted):
        harms[:] = [harm for harm in harms if harm.kind is not HarmKind.BROKEN_BUDGET]
    return opened


class Ceiling:
    """How much of each kind of harm may come to each workload."""

    def __init__(self, *plans: Iterable[Harm]) -> None:
        """Each plan is one way in which things may go."""
        self._most = Counter[tuple[HarmKind, WorkloadKey]]()
        for harms in plans:
            self._most |= Counter(_key(harm) for harm in harms for _ in range(harm.count))

    def beyond(self, harms: Iterable[Harm]) -> list[Harm]:
        left, found = self._most.copy(), []
        for harm in harms:
            left[_key(harm)] -= harm.count
            if left[_key(harm)] < 0 and harm.kind not in _WAITED_OUT and not is_to_placeholder(harm):
                found.append(harm)
        return found


def _key(harm: Harm) -> tuple[HarmKind, WorkloadKey]:
    """Whether a StatefulSet's pod is Pending or not yet made depends only on the order of the evictions."""
    return HarmKind.PENDING if harm.kind is HarmKind.NEVER_CREATED else harm.kind, harm.workload
