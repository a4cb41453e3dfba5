"""The pods that may be preempted, and those that are on their way out already."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple

from scheduler.model.pod import Pod
from scheduler.placement.state.cluster import Cluster, RuleState
from scheduler.placement.state.usage_by_priority import UsageByPriority

PREEMPTION_REASON = "PreemptionByScheduler"


class Preempt(StrEnum):
    OWN = "own"
    EXPENDABLE = "expendable"  # Our own pods, and any pod of negative priority.
    ALL = "all"
    OFF = "off"


class VictimScope(NamedTuple):
    """Whose pods may be victims."""

    mode: Preempt = Preempt.OWN
    names: frozenset[str] = frozenset()  # Our scheduler names.
    namespace: str | None = None  # podberth's own. Where that is not known, its label protects a pod in any.

    def covers(self, pod: Pod) -> bool:
        mode, shape = self.mode, pod.shape
        if mode is Preempt.OFF or pod.mirror or pod.unreadable or pod.is_podberth(self.namespace):
            return False
        is_expendable = mode is Preempt.EXPENDABLE and shape.priority < 0
        return mode is Preempt.ALL or shape.scheduler_name in self.names or is_expendable

    @property
    def with_expendable(self) -> "VictimScope":
        return self._replace(mode=Preempt.EXPENDABLE) if self.mode is Preempt.OWN else self


class _UsageInScope(RuleState):
    def __init__(self, cluster: Cluster, scope: VictimScope) -> None:
        super().__init__(cluster)
        self.usage = UsageByPriority(cluster.nodes)
        self._covers = scope.covers

    def count(self, pod: Pod, row: int, change: int) -> None:
        if self._covers(pod):
            self.usage.add(pod, pod.node_name, change)


class VictimIndex:
    """What the table does not know of possible victims: who is leaving, who must stay, whose booking can be undone."""

    def __init__(self, cluster: Cluster) -> None:
        self.leaving: dict[str, Pod] = {}  # Chosen by us, or terminating after any scheduler's preemption.
        self.freeing = UsageByPriority(cluster.nodes)  # What the leaving pods hold.
        # Booked pods for which no Binding can have been sent, each with the priority that it had in the queue.
        self.cancellable: dict[str, int] = {}
        # Orders the names of pods, and of nodes, that are otherwise equal. kube-scheduler leaves that to chance.
        self.tie_break: Callable[[str], str] = str
        self._cluster = cluster
        self._excluded: set[str] = set()
        for uid in sorted(cluster.terminating):
            self.observe(cluster.placed[uid])

    def usage(self, scope: VictimScope) -> UsageByPriority:
        """At least what the possible victims hold, so it can only rule a node out."""
        return self._cluster.state_of(_UsageInScope, scope.with_expendable).usage

    def may_go(self, pod: Pod, scope: VictimScope, for_priority: int) -> bool:
        uid = pod.uid
        if uid in self._cluster.unbound and self.cancellable.get(uid, for_priority) >= for_priority:
            return False
        return self.may_go_once_bound(pod, scope)

    def may_go_once_bound(self, pod: Pod, scope: VictimScope) -> bool:
        return pod.uid not in self._excluded and scope.covers(pod)

    def undeleted(self) -> Iterator[Pod]:
        """Victims that no disruption budget's status can know of yet."""
        return (pod for pod in self.leaving.values() if not pod.terminating)

    def observe(self, pod: Pod) -> None:
        if not pod.node_name or pod.finished:
            self.forget(pod.uid)
        elif pod.uid in self.leaving or (pod.terminating and is_preempted(pod) and pod.uid not in self._excluded):
            self.mark(pod)

    def forget(self, uid: str) -> None:
        self.unmark(uid)
        self._excluded.discard(uid)

    def mark(self, pod: Pod) -> None:
        self.unmark(pod.uid)
        self.leaving[pod.uid] = pod
        self.freeing.add(pod, pod.node_name, 1)

    def unmark(self, uid: str) -> None:
        if (pod := self.leaving.pop(uid, None)) is not None:
            self.freeing.add(pod, pod.node_name, -1)

    def exclude(self, uid: str) -> None:
        """It will not go: count on its room no longer."""
        if uid in self._cluster.placed:
            self.unmark(uid)
            self._excluded.add(uid)

    def stop_excluding(self, uid: str) -> None:
        if uid in self._excluded:
            self._excluded.remove(uid)
            self._cluster.announce(self._cluster.placed[uid].node_name)


def is_preempted(pod: Pod) -> bool:
    return pod.disruption is not None and pod.disruption.reason == PREEMPTION_REASON
