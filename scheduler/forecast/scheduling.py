"""The scheduler's part of a forecast: `run`'s own scheduler, with Bindings and deletions that take no time."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache, partial
from hashlib import sha256
from itertools import filterfalse
from operator import neg
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.advice.message import unschedulable_message
from scheduler.forecast.baseline import Baseline
from scheduler.model.gang import GangKey
from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.placement.cycle import EXPENDABLE_NOTE, Cycle
from scheduler.placement.outcomes import Booking, GangBooking, Rejection
from scheduler.placement.preemption.gang_losses import BrokenGang
from scheduler.placement.queue import Diagnosis, QueuedPod
from scheduler.placement.rules.volumes.state import VolumeState
from scheduler.placement.scheduler import Scheduler
from scheduler.placement.schedulers import Schedulers
from scheduler.workloads.owners import by_name

_BEFORE_THE_RUN = 2**40  # Taken off a pod's time of creation, to queue it ahead of the run's own pods.


class Bound(NamedTuple):
    pod: Pod  # As the table now has it.
    node: str
    tied: bool = False  # Another node scored as well, so chance chose.


class Preempted(NamedTuple):
    victim: Pod  # It is gone from the table.
    by: Pod
    broken_gangs: tuple[BrokenGang, ...] = ()  # By all the victims on that node.


class InstantScheduler:
    """Places the pods of every scheduler, each by its own rules. Meanwhile, change the table only through it."""

    def __init__(self, baseline: Baseline, schedulers: Schedulers, rng: Random | None, *, preempts: bool) -> None:
        self.cluster, self._backlog = baseline.cluster, baseline.backlog
        # Messages are costly and mostly outdated by the end, so `why_pending` words them on demand.
        self._scheduler = Scheduler(
            self.cluster,
            schedulers,
            rng or Random(0),
            lambda decision: "",
            places=baseline.is_served,
            server_offset=partial(neg, baseline.now.timestamp()),
        )
        self._scheduler.reviews.go_on_from(baseline.standings if baseline.reservations else {})
        self._scheduler.preempts = preempts
        self._scheduler.wakeups.pause = 100  # Nobody waits for a forecast's pod, so only the total work counts.
        if rng:
            salt = rng.random()  # Drawn once: the order in which names are asked about changes with each rollback.
            self._scheduler.state.victims.tie_break = cache(lambda name: sha256(f"{salt} {name}".encode()).hexdigest())
        self._rng = rng
        self.woken = 0  # How many pods from before the run it has looked at.
        self.least_choice = len(self.cluster.nodes)  # The fewest nodes that any pod which it placed would have fitted.
        self._on_woken: Callable[[Pod], None] = lambda pod: None
        self._opened: set[str] = set()  # The nodes that have gained, since the backlog was last asked.
        self._now = 0.0
        self._diagnoses: dict[Hashable, tuple[int, Diagnosis | None]] = {}

    def queue_waiting(self, on_woken: Callable[[Pod], None]) -> None:
        """The table's unbound pods: at once, or when a node opens to them. `on_woken` is told of each."""
        self._on_woken = on_woken
        self._wake(filterfalse(self._backlog.asleep.__contains__, self.cluster.unbound))

    def awake(self) -> list[Pod]:
        """The unbound pods that may find a node."""
        self._wake_backlog()
        return self._unbound(filterfalse(self._backlog.asleep.__contains__, self.cluster.unbound))

    def tell_of_sleepers(self) -> None:
        """Once the run is over: tells of the pods that it never looked at."""
        for pod in self._unbound(self._backlog.asleep):
            self._on_woken(pod)

    def whole_gangs(self) -> dict[GangKey, int]:
        """The running gangs that have their minimum, and that minimum."""
        groups = self._scheduler.state.pod_groups
        minimums = ((gang, groups.quorum(gang).minimum) for gang in groups.gangs.values() if gang.bound)
        return {gang.key: minimum for gang, minimum in minimums if 1 < minimum <= gang.placed}

    def is_short(self, key: GangKey) -> bool:
        groups = self._scheduler.state.pod_groups
        return key not in groups.gangs or groups.is_short(groups.gangs[key])

    def put(self, record: Record) -> None:
        if isinstance(record, Node):
            self._opened.add(record.name)
            self._scheduler.reviews.note_node(record.name)
        elif isinstance(record, Pod) and not record.node_name:
            self._wake_backlog()  # They are older.
        self._scheduler.put(record, self._now)

    def remove(self, record: Record) -> None:
        if isinstance(record, Pod) and record.node_name:
            self._opened.add(record.node_name)
            if record.claims:
                self.detach(self.cluster.state_of(VolumeState).catalog.claims_of(record), record.node_name)
        elif isinstance(record, Node):
            self._scheduler.reviews.note_node(record.name)
        self._scheduler.remove(record, self._now)

    def detach(self, claims: Iterable[VolumeClaim], node_name: str) -> None:
        """As the attach/detach controller does. If another pod there mounts one, it still counts against the limit."""
        volumes = {claim.volume_name for claim in claims}
        for attachment in self.cluster.state_of(VolumeState).catalog.attachments(node_name):
            if attachment.volume_name in volumes:
                self.remove(attachment)

    def shuffle_waiting(self) -> None:
        """Time passes, in which kube-scheduler tries its waiting pods again."""
        if self._rng:
            for queued in self._scheduler.queue.waiting():
                if not self._scheduler.state.schedulers.serves(queued.pod):
                    queued.order = False, _last_try(self._rng)

    def run(self) -> Iterator[Bound | Preempted]:
        """Until nothing more can be placed. The caller may `put` and `remove` between two results, or stop."""
        scheduler = self._scheduler
        while self._wake_backlog() or scheduler.busy or scheduler.queue.put_off:
            if not scheduler.busy:
                self._now = scheduler.queue.next_retry()
            outcome = scheduler.step(self._now)
            if isinstance(outcome, Booking):
                yield from self._bind([outcome])
            elif isinstance(outcome, GangBooking):
                yield from self._bind(outcome.bookings)
            elif outcome is not None:
                yield from self._delete_victims(outcome)

    def why_pending(self, pod: Pod) -> Diagnosis | None:
        """For an unbound pod, by the table as it is now. None if it would fit."""
        state = self._scheduler.state
        gang, is_nominated = state.short_gang(pod), pod.uid in state.nominations.node_of
        key = (gang, gang.changes) if gang else (state.schedulers.profile_of(pod).equivalence_key(pod), is_nominated)
        if (known := self._diagnoses.get(key)) is None or known[0] != self.cluster.generation or is_nominated:
            result = Cycle(state, unschedulable_message).predict(pod, preempt=self._scheduler.preempts and not gang)
            diagnosis = result.diagnosis
            if diagnosis and result.needs_expendable:
                diagnosis = diagnosis._replace(message=f"{diagnosis.message} {EXPENDABLE_NOTE}")
            known = self._diagnoses[key] = self.cluster.generation, diagnosis
        return known[1]

    def _wake_backlog(self) -> bool:
        if not self._opened:
            return False
        names, self._opened = self._opened, set()
        return self._wake(self._backlog.opened(names))

    def _wake(self, uids: Iterable[str]) -> bool:
        """They go ahead of the run's own pods, the oldest first."""
        pods, queue = self._unbound(uids), self._scheduler.queue
        queued = [pod for pod in pods if self._scheduler.is_ours_to_place(pod) and pod.uid not in queue]
        ages = {pod.uid: int(pod.created.timestamp()) - _BEFORE_THE_RUN if pod.created else -1 for pod in queued}
        if self._rng:
            serves = self._scheduler.state.schedulers.serves
            ages |= {pod.uid: _last_try(self._rng) for pod in queued if not serves(pod)}
        if self._rng and len(names := sorted({pod.shape.scheduler_name for pod in queued})) > 1:
            first = self._rng.choice(names)  # Each scheduler has a queue of its own, and either may be quicker.
            ages |= {pod.uid: ages[pod.uid] - _BEFORE_THE_RUN for pod in queued if pod.shape.scheduler_name == first}
        for pod in sorted(queued, key=lambda pod: ages[pod.uid]):
            queue.readmit(QueuedPod(pod, (False, ages[pod.uid]), 0))
        self.woken += len(pods)
        for pod in pods:
            self._on_woken(pod)
        return bool(queued)

    def _unbound(self, uids: Iterable[str]) -> list[Pod]:
        return by_name(pod for uid in uids if (pod := self.cluster.unbound.get(uid)) and not pod.terminating)

    def _bind(self, bookings: list[Booking]) -> list[Bound]:
        cluster, bound = self.cluster, []
        self._scheduler.bookings.commit(bookings[0])
        for booking in bookings:
            pod, node, runner_up = booking.pod, booking.node.name, booking.assignment.runner_up
            self.least_choice = min(self.least_choice, booking.assignment.feasible)
            if pod.uid in cluster.reservations:
                rules = self._scheduler.state.reservers(pod)
                for record in [record for rule in rules for record in rule.after_pre_bind(cluster, pod, node)]:
                    self.put(record)
            self.put(pod := replace(pod, node_name=node, nominated_node="", not_scheduled=None))
            bound.append(Bound(pod, node, runner_up is not None and runner_up[1] == 0))
        return bound

    def _delete_victims(self, rejection: Rejection) -> list[Preempted]:
        preempted = []
        for preemption in rejection.pending.preemptions if rejection.pending else ():
            for victim in preemption.victims + preemption.leaving:
                self.remove(victim)
                if not victim.terminating:
                    preempted.append(Preempted(victim, preemption.pod, preemption.broken_gangs))
        return preempted


def _last_try(rng: Random) -> int:
    """kube-scheduler queues failed pods by their last tries, which nobody can foresee."""
    return -rng.randrange(1, _BEFORE_THE_RUN)
