"""The scheduler without its I/O: objects and the time go in, bookings and rejections come out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.placement.cluster import Cluster
from scheduler.placement.decision import Decision
from scheduler.placement.profile import Profile
from scheduler.placement.queue import Cohort, Queue, Verdict, Waiting
from scheduler.placement.wakeups import Wakeups

SCHEDULER_ERROR = "SchedulerError"


@dataclass(slots=True, eq=False)
class Booking:
    """It lasts until the pod is seen bound or gone, or the server has definitely refused it."""

    waiting: Waiting
    node: Node  # As it was when it was chosen.
    decided_at: float
    feasible: int
    scores: dict[str, int]

    @property
    def pod(self) -> Pod:
        return self.waiting.pod


class Rejection(NamedTuple):
    tried: Pod
    verdict: Verdict
    to_tell: list[Pod]  # Pods to which the verdict is news.


class Placer:
    def __init__(
        self, cluster: Cluster, profiles: Mapping[str, Profile], dice: Random, describe: Callable[[Decision], str]
    ) -> None:
        self.cluster = cluster
        self.profiles = profiles
        self.queue = Queue()
        self.bookings: dict[str, Booking] = {}
        self._wakeups = Wakeups(cluster, self.queue, profiles)
        self._dice = dice
        self._describe = describe

    @property
    def busy(self) -> bool:
        return self.queue.head() is not None or self._wakeups.busy

    @property
    def next_wakeup(self) -> float:
        return min(self.queue.next_retry(), self._wakeups.next_refresh)

    def is_ours_to_place(self, pod: Pod) -> bool:
        shape = pod.shape
        return not (pod.node_name or shape.gates or pod.terminating or pod.finished) and (
            shape.scheduler_name in self.profiles
        )

    def put(self, record: Record, now: float) -> Verdict | None:
        """Returns the verdict on a new pod that is like pods which fit nowhere."""
        self.cluster.put(record)
        if not isinstance(record, Pod):
            return None
        if not self.is_ours_to_place(record):
            self._forget(record.uid)
        elif booking := self.bookings.get(record.uid):
            booking.waiting.pod = record
        else:
            return self.queue.put(record, now)
        return None

    def remove(self, record: Record) -> None:
        self.cluster.remove(record)
        if isinstance(record, Pod):
            self._forget(record.uid)

    def step(self, now: float) -> Booking | Rejection | None:
        """A bounded piece of work, with at most one decision. Call it again while `busy`."""
        self.queue.end_back_offs(now)
        if not self._wakeups.step(now) or (cohort := self.queue.head()) is None:
            return None
        waiting = cohort.first
        waiting.attempts += 1
        decision = Decision(self.cluster, waiting.pod, self.profiles[waiting.pod.shape.scheduler_name])
        if (name := decision.choose(self._dice)) is None:
            return self._reject(cohort, decision, now)
        row = self.cluster.nodes.rows[name]
        booking = Booking(waiting, self.cluster.nodes[row], now, len(decision.feasible.rows), decision.scores(row))
        self.queue.take(waiting.pod.uid)
        self.bookings[waiting.pod.uid] = booking
        self.cluster.book(waiting.pod, name)
        return booking

    def holds(self, booking: Booking) -> bool:
        return self.bookings.get(booking.pod.uid) is booking

    def is_outdated(self, booking: Booking) -> bool:
        """Whether the node has changed under a booking, or another scheduler has taken its room."""
        then, now = booking.node, self.cluster.nodes.get(booking.node.name)
        if now is None or (now is not then and _terms_of(now) != _terms_of(then)):
            return True
        return self.overfills(booking.pod, now.name)

    def overfills(self, pod: Pod, node_name: str) -> bool:
        """Whether the node, with this pod counted on it, lacks something that the pod needs."""
        row = self.cluster.nodes.rows.get(node_name)
        needs = (PODS, *(resource for resource, _ in pod.demand.requests))
        return row is not None and any(self.cluster.usage.free(row, resource) < 0 for resource in needs)

    def release(self, booking: Booking, now: float, *, failed: bool) -> None:
        """Give the room back and queue the pod again. Only for a pod that is known not to be bound."""
        if not self.holds(booking):
            return
        del self.bookings[booking.pod.uid]
        self.cluster.release(booking.pod.uid)
        if failed:
            self.queue.back_off(booking.waiting, now)
        else:
            self.queue.readmit(booking.waiting)

    def _reject(self, cohort: Cohort, decision: Decision, now: float) -> Rejection:
        pod = decision.pod
        if decision.error:
            waiting = cohort.first
            self.queue.take(pod.uid)
            self.queue.back_off(waiting, now)
            return Rejection(pod, Verdict(decision.error, reason=SCHEDULER_ERROR), [pod])
        verdict = Verdict(self._describe(decision), decision.blocking_rules())
        to_tell = self.queue.park(cohort, verdict, self.cluster.generation, now)
        return Rejection(pod, cohort.verdict or verdict, to_tell)

    def _forget(self, uid: str) -> None:
        if self.bookings.pop(uid, None):
            self.cluster.release(uid)
        else:
            self.queue.take(uid)


def _terms_of(node: Node) -> tuple[object, ...]:
    return node.uid, node.labels, node.taints, node.unschedulable
