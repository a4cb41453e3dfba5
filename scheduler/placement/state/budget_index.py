"""Finds the disruption budgets that select a pod."""

from collections.abc import Iterable

from scheduler.model.groups import Budget
from scheduler.model.labels import Labels
from scheduler.model.pod import Pod
from scheduler.placement.state.cluster import Cluster, RuleState
from scheduler.placement.state.selector_index import SelectorIndex

_ANSWERS_KEPT = 50_000


class BudgetIndex:
    """Disruption budgets, indexed by namespace and selector."""

    def __init__(self, budgets: Iterable[Budget] = ()) -> None:
        self._budgets: dict[str, Budget] = {}
        self._by_namespace: dict[str, SelectorIndex[str]] = {}
        self._known: dict[tuple[str, Labels], list[str]] = {}
        for budget in budgets:
            self.replace(None, budget)

    def replace(self, old: Budget | None, new: Budget | None) -> None:
        if old and new and (old.uid, old.selector) == (new.uid, new.selector):
            self._budgets[new.uid] = new
            return
        self._known.clear()
        if old:
            del self._budgets[old.uid]
            (index := self._by_namespace.get(old.namespace, SelectorIndex())).remove(old.selector, old.uid)
            if not index:
                self._by_namespace.pop(old.namespace, None)
        if new:
            self._budgets[new.uid] = new
            self._by_namespace.setdefault(new.namespace, SelectorIndex()).add(new.selector, new.uid)

    def covering(self, pod: Pod) -> list[Budget]:
        if (index := self._by_namespace.get(pod.namespace)) is None:
            return []
        if (uids := self._known.get((pod.namespace, pod.labels))) is None:
            if len(self._known) >= _ANSWERS_KEPT:
                self._known.clear()
            uids = [uid for uid in index.candidates(pod.labels) if self._budgets[uid].selector.matches(pod.labels)]
            self._known[pod.namespace, pod.labels] = uids
        return [self._budgets[uid] for uid in uids]


class LiveBudgets(RuleState):
    """An index that follows the table's budgets."""

    record_types = (Budget,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.index = BudgetIndex()

    def replace(self, old: Budget | None, new: Budget | None) -> None:
        self.index.replace(old, new)
