"""Disruption budgets, as their controller counts them and as the Eviction API judges them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.forecast.result import BudgetImpact, BudgetVerdict
from scheduler.manifests.documents import blaming
from scheduler.model.groups import Budget
from scheduler.model.pod import Pod
from scheduler.model.wire import BudgetSpec, BudgetStatus
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.workloads.fields import scaled
from scheduler.workloads.owners import SCALABLE, WorkloadKey, is_ready, workload_of

_UNSCALABLE = ("DaemonSet", "Job")


class Health(NamedTuple):
    """How many of a budget's pods are Ready."""

    before: BudgetStatus
    now: int
    least: int
    is_broken: bool  # By pods that were not their controller's to delete.


class Budgets:
    """Follows the budgets through one run of a forecast. Each starts from its status, which it must have."""

    def __init__(self, index: BudgetIndex, current: Callable[[str], Budget]) -> None:
        self._index, self._current = index, current
        self._before: dict[str, Budget] = {}  # By UID, as are the rest.
        self._gained: Counter[str] = Counter()  # Ready pods, less those that went.
        self._least: Counter[str] = Counter()  # The lowest that that has been.
        self._evicted: Counter[str] = Counter()
        self._deleted: Counter[str] = Counter()  # Ready pods that went without the Eviction API's consent.
        self._broken: set[str] = set()
        self._unwritten: dict[str, None] = {}

    def count(self, pod: Pod, change: int) -> None:
        """A pod has turned Ready (+1), or a Ready one has gone (-1)."""
        for uid in self._covering(pod):
            self._gained[uid] += change
            self._least[uid] = min(self._least[uid], self._gained[uid])
            self._unwritten[uid] = None

    def health(self, uid: str) -> Health:
        before = _status_of(self._before.get(uid) or self._current(uid))
        now, least = (before.current_healthy + change[uid] for change in (self._gained, self._least))
        return Health(before, now, least, uid in self._broken)

    def why_refused(self, pod: Pod) -> str:
        """Why the Eviction API would refuse to evict the pod now. Empty if it would evict it."""
        if (pod.phase == "Pending" and not is_ready(pod)) or not (covering := self._covering(pod)):
            return ""
        budget, status = self._before[covering[0]], self._status(covering[0])
        if len(covering) > 1:
            names = ", ".join(sorted(self._before[uid].name for uid in covering))
            return f"it has more than one budget ({names}), which the Eviction API refuses"
        is_met = status.current_healthy >= status.desired_healthy > 0
        may_go_unready = is_met or budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        if status.disruptions_allowed > 0 or (may_go_unready and not is_ready(pod)):
            return ""
        return f"held by the budget {budget.namespace}/{budget.name}"

    def note_disruption(self, pod: Pod, *, evicted: bool) -> None:
        """Call this before the pod is counted out. What its own controller deletes is no disruption."""
        for uid in self._covering(pod) if is_ready(pod) else ():
            (self._evicted if evicted else self._deleted)[uid] += 1
            # Pods that leave at different times count together: nobody knows how long a replacement takes to start.
            allowed = _status_of(self._before[uid]).disruptions_allowed
            if not evicted and (self._deleted[uid] > allowed or not self._status(uid).disruptions_allowed):
                self._broken.add(uid)

    def take_updates(self) -> list[Budget]:
        """The budgets whose status has changed since the last call."""
        changed, self._unwritten = self._unwritten, {}
        return [replace(self._before[uid], status=self._status(uid)) for uid in changed]

    def impacts(self, blocked: Sequence[tuple[Pod, str]]) -> Iterator[BudgetImpact]:
        held = Counter(uid for pod, _ in blocked for uid in self._covering(pod))
        first = {uid: (pod, why) for pod, why in reversed(blocked) for uid in self._covering(pod)}
        leaving = self._evicted + self._deleted + held
        for budget in sorted(map(self._before.__getitem__, leaving), key=lambda item: (item.namespace, item.name)):
            status, count, is_broken = _status_of(budget), leaving[budget.uid], budget.uid in self._broken
            if budget.uid in held:
                verdict = BudgetVerdict.BLOCKS
            elif is_broken:
                verdict = BudgetVerdict.BROKEN
            else:
                verdict = BudgetVerdict.HOLDS if count <= status.disruptions_allowed else BudgetVerdict.PACES
            healthy, needed = status.current_healthy, status.desired_healthy
            pod, why = first.get(budget.uid, (None, ""))
            yield BudgetImpact(budget, healthy, needed, status.disruptions_allowed, count, verdict, is_broken, pod, why)

    def _covering(self, pod: Pod) -> list[str]:
        uids = [budget.uid for budget in self._index.covering(pod)]
        for uid in uids:
            if uid not in self._before:
                self._before[uid] = self._current(uid)
        return uids

    def _status(self, uid: str) -> BudgetStatus:
        before, gained = _status_of(self._before[uid]), self._gained[uid]
        # A budget that its controller cannot work out allows nothing, however many pods are healthy.
        spare = before.disruptions_allowed or min(before.current_healthy - before.desired_healthy, 0)
        allowed = max(spare + gained, 0) if before.expected_pods else 0
        return replace(before, current_healthy=before.current_healthy + gained, disruptions_allowed=allowed)


def with_status(
    budgets: Iterable[Budget], pods: Iterable[Pod], replicas_of: Callable[[WorkloadKey], int]
) -> Iterator[Budget]:
    """The budgets that their controller has not counted, as it would count them."""
    uncounted = [budget for budget in budgets if not _status_of(budget).expected_pods]
    index, selected = BudgetIndex(uncounted), defaultdict[str, list[Pod]](list)
    for pod in pods if uncounted else ():
        for budget in index.covering(pod):
            selected[budget.uid].append(pod)
    for budget in uncounted:
        with blaming(f"budget {budget.namespace}/{budget.name}"):
            status = _count(budget, selected[budget.uid], replicas_of)
        yield replace(budget, status=status)


def pods_needed(spec: BudgetSpec, expected: int) -> int:
    if spec.max_unavailable is not None:
        return max(expected - scaled(spec.max_unavailable, expected), 0)
    return scaled(spec.min_available or 0, expected)


def why_never_evicts(spec: BudgetSpec, expected: int) -> str:
    """Empty if the budget lets a pod go while all of this many are Ready."""
    if (spec.min_available, spec.max_unavailable) == (None, None):
        return "it has neither minAvailable nor maxUnavailable, so it never allows an eviction"
    if pods_needed(spec, expected) < expected:
        return ""
    if spec.max_unavailable is not None:
        return f"maxUnavailable is {spec.max_unavailable}, so it never allows an eviction"
    of = "" if spec.min_available == "100%" else f" of {expected:,} pod{'s' * (expected != 1)}"
    return f"minAvailable is {spec.min_available}{of}, so it never allows an eviction"


def _count(budget: Budget, pods: Collection[Pod], replicas_of: Callable[[WorkloadKey], int]) -> BudgetStatus:
    spec, healthy = budget.spec, sum(map(is_ready, pods))
    if isinstance(spec.min_available, int):
        expected = len(pods)
    else:
        workloads = {workload_of(pod) for pod in pods if pod.owner}
        # A custom controller may offer its scale. If it did, a budget with a status would have been counted.
        if any(key.kind in _UNSCALABLE or (budget.status and key.kind not in SCALABLE) for key in workloads):
            return BudgetStatus(current_healthy=healthy)
        expected = sum(map(replicas_of, workloads)) if (spec.min_available, spec.max_unavailable) != (None, None) else 0
    needed = pods_needed(spec, expected)
    return BudgetStatus(max(healthy - needed, 0) if expected else 0, healthy, needed, expected)


def _status_of(budget: Budget) -> BudgetStatus:
    return budget.status or BudgetStatus()
