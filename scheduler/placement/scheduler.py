"""The scheduler without its I/O: objects and the time go in, bookings and rejections come out."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from scheduler.model.gang import PodGroup
from scheduler.model.kinds import Record
from scheduler.model.pod import Pod
from scheduler.placement.bookings import Bookings
from scheduler.placement.cycle import EXPENDABLE_NOTE, Cycle
from scheduler.placement.decision import DECISION_WORK, SCHEDULER_ERROR, Decision
from scheduler.placement.nominator import Nominator
from scheduler.placement.outcomes import Booking, CycleResult, GangBooking, Rejection
from scheduler.placement.preemption.pending import PATIENCE_SECONDS, PendingPreemption, Preemptions
from scheduler.placement.queue import UNSCHEDULABLE, Diagnosis, Queue, QueuedPod, QueueEntry
from scheduler.placement.schedulers import Schedulers
from scheduler.placement.scheduling_state import Assignment, SchedulingState, is_placeable
from scheduler.placement.sharing.foreign_bindings import ForeignBindings
from scheduler.placement.sharing.turns import Turns
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.pod_groups import Gang
from scheduler.placement.state.trial import Trial
from scheduler.placement.steps import Steps
from scheduler.placement.waiters.planner import is_unschedulable
from scheduler.placement.waiters.reviews import Reviews
from scheduler.placement.wakeups import Wakeups

# After costly work that placed nothing, the like is put off for several times as long as it took.
_DELAY_FOR_EACH_WORK = 10e-6
_CHEAP_WORK = 32 * DECISION_WORK
_MEMBER_WORK = 10  # What a failed attempt costs for each member, beyond its decisions.
_BOOKINGS_A_STEP = 20

Outcome = Booking | GangBooking | Rejection


class _Attempt(NamedTuple):
    entry: QueueEntry
    pod: Pod
    steps: Steps[Outcome | None]


class Scheduler:
    """The queue and the scheduling cycle: it takes the first pod or gang, and books it, preempts for it or parks it."""

    def __init__(
        self,
        cluster: Cluster,
        schedulers: Schedulers,
        rng: Random,
        describe: Callable[[Decision], str],
        patience: float = PATIENCE_SECONDS,
        places: Callable[[Pod], bool] | None = None,
        server_offset: Callable[[], float] = lambda: 0.0,
    ) -> None:
        """`places` says whose pods are queued: by default, those that name one of podberth's profiles.

        `server_offset` turns the API server's time into that of `now`.
        """
        self.cluster = cluster
        self.profiles = schedulers.profiles
        self.state = state = SchedulingState(cluster, schedulers)
        self.queue = Queue(
            lambda pod: schedulers.profile_of(pod).equivalence_key(pod), state.pod_groups.of, state.nominations.node_of
        )
        self.preemptions = Preemptions(state.victims, self.queue.wake_pod, patience)
        self.bookings = Bookings(state, self.queue)
        self.foreign = ForeignBindings(state, self.bookings)
        self.turns: Turns | None = None  # A forecast has none: it places every scheduler's pods itself.
        self.preempts = True  # A forecast can turn preemption off for every scheduler.
        self._places = places or schedulers.serves
        self._cycle = Cycle(state, describe, rng)
        self._nominator = Nominator(state, self.queue, self.preemptions, self.bookings)
        self.wakeups = Wakeups(state, self.queue)
        self.reviews = Reviews(state, self.queue, server_offset)
        self._paused: _Attempt | None = None
        self._idle_search_at = 0.0  # A search that no change has called for waits until then.
        self._now = 0.0
        for gang in state.pod_groups.gangs.values():
            self.bookings.requeue(gang)

    @property
    def busy(self) -> bool:
        if self.queue.head() is not None or self.wakeups.busy or self._holds_trial:
            return True
        return self.reviews.is_under_way or self.reviews.next_at <= self._now

    @property
    def next_wakeup(self) -> float:
        return min(
            self.queue.next_retry(), self.wakeups.next_refresh, self.preemptions.next_deadline, self.reviews.next_at
        )

    def index_ahead(self) -> None:
        """Keep the index of victims up to date from now on. Building it on first use would hold up a large cluster."""
        self.state.victims.usage(self.state.schedulers.own_scope)

    def take_turns(self) -> Turns:
        """From now on, leave other schedulers their share of the room. The table must still be empty."""
        self.turns = Turns(self.state, self.queue)
        return self.turns

    def is_ours_to_place(self, pod: Pod) -> bool:
        return is_placeable(pod) and self._places(pod)

    def put(self, record: Record, now: float) -> Diagnosis | None:
        """Returns the diagnosis of a new pod that is like pods which fit nowhere."""
        if isinstance(record, Pod) and record.shape.pod_group:
            record = self.state.as_member(record)
        if self.turns:
            self.turns.before_put(record, now)
        gangs = self.state.put(record)
        waiting = record if isinstance(record, Pod) and self.is_ours_to_place(record) else None
        if isinstance(record, Pod) and not waiting:
            self._no_longer_waits(record, now)
        for gang in gangs:
            self.bookings.requeue(gang)
            if isinstance(record, PodGroup):
                self._pass_on_to_members(gang, now)
        if waiting is None:
            return None
        if (booking := self.bookings.get(waiting.uid)) is None:
            is_new, was_tried = self.queue.get(waiting.uid) is None, is_unschedulable(waiting)
            diagnosis = self.queue.put(waiting, now)
            if was_tried or (diagnosis and diagnosis.reason == UNSCHEDULABLE):
                self._note_failures([waiting], before_we_came=is_new and was_tried)
            return diagnosis
        booking.queued.pod = waiting
        if gangs:
            self.bookings.roll_back_gang_of(waiting.uid)  # It may have left its gang.
        return None

    def remove(self, record: Record, now: float) -> None:
        if self.turns:
            self.turns.before_remove(record, now)
        gangs = self.state.remove(record)
        if isinstance(record, Pod):
            self._no_longer_waits(record, now)
        for gang in gangs:
            self.bookings.requeue(gang)

    def book_foreign(self, pod: Pod, node_name: str, now: float) -> None:
        """Another scheduler's Binding has been admitted."""
        if self.turns:
            self.turns.stop_waiting(pod.uid, node_name, now)
        self.foreign.book(pod, node_name, now)

    def release_foreign(self, uid: str, now: float) -> None:
        """That Binding was not stored."""
        if pod := self.foreign.release(uid):
            self.put(pod, now)

    def step(self, now: float) -> Outcome | None:
        """A bounded piece of work, for at most one pod or one gang. Call it again while `busy`."""
        self._now = now
        if not self._holds_trial and self.reviews.step(now):
            return None
        attempt = self._paused if self._holds_trial else self._next_attempt(now)
        if attempt is None:
            return None
        try:
            next(attempt.steps)
        except StopIteration as end:
            if attempt is self._paused:
                self._paused = None
            outcome: Outcome | None = end.value
            if isinstance(outcome, Rejection) and outcome.diagnosis.reason == UNSCHEDULABLE:
                self._note_failures(outcome.to_tell)
            return outcome
        self._paused = attempt
        return None

    def abandon_attempt(self) -> None:
        self.reviews.abandon()
        if self._paused:
            self._paused.steps.close()
            self._paused = None

    def begin_term(self) -> None:
        """What we had under way when we last led has been cut short, and another replica may have led since."""
        self.abandon_attempt()
        self.bookings.roll_back_gangs()
        self.preemptions.end_all()
        for uid in self.state.nominations.trust_statuses():
            self.queue.wake_pod(uid)

    def victim_refused(self, victim: Pod, now: float) -> None:
        """The server will not delete it. Those who waited for it look for others, after a pause."""
        nominees = [pod for pending in self.preemptions.awaiting.get(victim.uid, ()) for pod in pending.nominees]
        self.preemptions.give_up_on(victim, now)
        for pod in nominees:
            if queued := self.queue.take(pod.uid):
                self.queue.back_off(queued, now)

    @property
    def _holds_trial(self) -> bool:
        return self._paused is not None and isinstance(self._paused.entry.key, Gang)

    def _pass_on_to_members(self, gang: Gang, now: float) -> None:
        for pod in [*gang.waiting.values(), *gang.bound.values()]:
            if self.state.as_member(pod) is not pod:
                self.put(pod, now)

    def _note_failures(self, pods: Sequence[Pod], *, before_we_came: bool = False) -> None:
        for pod in pods if self.reviews.follows_table else ():
            if queued := self.queue.get(pod.uid):
                self.reviews.note_failure(pod, queued.since, before_we_came=before_we_came)

    def _no_longer_waits(self, pod: Pod, now: float) -> None:
        uid = pod.uid
        self.reviews.forget(uid)
        if uid in self.foreign.booked:
            self.foreign.observe(pod)
        if not self.bookings.forget(uid):
            self.queue.take(uid)
        self.preemptions.forget_nominee(uid)
        if uid not in self.cluster.placed:
            self.preemptions.forget_victim(uid, now)
        elif uid in self.preemptions.awaiting:
            self.preemptions.observe_victim(pod, now)

    def _next_attempt(self, now: float) -> _Attempt | None:
        self.queue.end_back_offs(now)
        if now >= self.preemptions.next_deadline:
            self.preemptions.expire(now)
        if not self.wakeups.step(now) or (entry := self.queue.head()) is None:
            return None
        queued, paused = entry.first, self._paused
        pod = queued.pod
        if paused and paused.entry is entry and self.queue.holds(entry, paused.pod):
            return paused
        if isinstance(entry.key, Gang):
            return _Attempt(entry, pod, self._schedule_gang(entry, entry.key))
        return _Attempt(entry, pod, self._schedule_pod(entry, queued))

    def _schedule_pod(self, entry: QueueEntry, queued: QueuedPod) -> Steps[Outcome | None]:
        pod, cluster, node_of = queued.pod, self.cluster, self.state.nominations.node_of
        queued.attempts += 1
        generation, work = cluster.generation, cluster.work
        has_victims = pod.uid in self.preemptions.of and (yield from self._nominator.still_waits([pod]))
        is_put_off = entry.only_to_refresh and self._now < self._idle_search_at and pod.uid not in node_of
        result = yield from self._cycle.for_pod(pod, preempt=self.preempts and not (has_victims or is_put_off))
        pod = queued.pod
        if (diagnosis := result.diagnosis) is None:
            if self.turns and self.turns.give_way(entry, [pod], result.assignments[0].node.name, self._now):
                queued.attempts -= 1
                return None
            booking = self.bookings.book(queued, result.assignments[0], self._now)
            self._nominator.withdraw(pod)
            return booking
        if diagnosis.reason == SCHEDULER_ERROR:
            self._nominator.withdraw(pod)
            self.queue.take(pod.uid)
            self.queue.back_off(queued, self._now)
            return Rejection(pod, diagnosis, [pod], failure=result.failure)
        if result.searched:
            self._idle_search_at = self._now + (cluster.work - work) * _DELAY_FOR_EACH_WORK
        if not is_put_off:
            entry.needs_expendable = result.needs_expendable
        elif self.state.may_preempt(pod):
            generation = -1
        if entry.needs_expendable:
            diagnosis = diagnosis._replace(message=f"{diagnosis.message} {EXPENDABLE_NOTE}")
        pending = None
        if result.preemptions:
            entry = self.queue.set_apart(queued)
            pending = yield from self._nominator.begin(result, self._now)
        elif not has_victims:
            self._nominator.withdraw(pod)
            self.bookings.wake_when_bound(pod)
        diagnosis = diagnosis._replace(nominated_node=node_of.get(pod.uid, ""))
        is_news = entry.diagnosis is not None and entry.diagnosis.nominated_node != diagnosis.nominated_node
        to_tell = self.queue.park(entry, diagnosis, generation, self._now, is_news=is_news)
        if (result.preemptions or has_victims) and pod.uid not in self.preemptions.of:  # Its victims have gone.
            self.queue.wake(entry)
        return Rejection(pod, entry.diagnosis or diagnosis, to_tell, result.searched, pending)

    def _schedule_gang(self, entry: QueueEntry, gang: Gang) -> Steps[Outcome | None]:
        if self.bookings.is_open(gang):  # Members beyond the minimum wait to see whether that is bound.
            self.queue.park_as_is(entry)
            return None
        if self._now < entry.put_off_until:
            self.queue.park_as_is(entry, entry.put_off_until)
            return None
        members = [queued.pod for queued in entry.members.values()]
        generation, work, changes = self.cluster.generation, self.cluster.work, gang.changes
        has_victims = yield from self._nominator.still_waits(members)
        result = yield from self._cycle.for_gang(gang, members, preempt=self.preempts and not has_victims)
        if work := self.cluster.work - work:
            for queued in entry.members.values():
                queued.attempts += 1
        if result.diagnosis is None:
            if (yield from self._gang_gives_way(entry, result.assignments)):
                return None
            return (yield from self._book_gang(entry, gang, result.assignments))
        if not entry.members or (result.assignments and not self._completes(entry, gang, result.assignments)):
            return None
        if (cost := work + _MEMBER_WORK * len(members)) > _CHEAP_WORK:
            entry.put_off_until = self._now + cost * _DELAY_FOR_EACH_WORK * (1 + self.queue.put_off)
        pending = None if has_victims else (yield from self._renominate(entry, gang, result))
        if not entry.members:
            return None
        rejection = self._park_gang(entry, result.diagnosis, generation, pending, searched=result.searched)
        if (result.preemptions or has_victims) and not any(uid in self.preemptions.of for uid in entry.members):
            self.queue.wake_pod(entry.first.pod.uid)  # Its victims have gone.
        elif changes != gang.changes:
            self.queue.wake(entry)
        return rejection

    def _completes(self, entry: QueueEntry, gang: Gang, assignments: Sequence[Assignment]) -> bool:
        """Whether the assignments are still all that the gang lacks. It can change during a pause."""
        quorum = self.state.pod_groups.quorum(gang)
        is_enough = not quorum.problem and gang.placed + len(assignments) >= quorum.minimum
        return is_enough and all(self.queue.holds(entry, assignment.pod) for assignment in assignments)

    def _gang_gives_way(self, entry: QueueEntry, assignments: Sequence[Assignment]) -> Steps[bool]:
        by_node: dict[str, list[Pod]] = {}
        for assignment in assignments:
            by_node.setdefault(assignment.node.name, []).append(assignment.pod)
        for node_name, pods in by_node.items():
            work = self.cluster.work
            if self.turns and self.turns.give_way(entry, pods, node_name, self._now):
                return True
            if self.cluster.work > work:
                yield
        return False

    def _book_gang(self, entry: QueueEntry, gang: Gang, assignments: Sequence[Assignment]) -> Steps[GangBooking | None]:
        with Trial(self.cluster) as trial:
            for number, assignment in enumerate(assignments, start=1):
                self.state.book_in(trial, assignment)
                if number % _BOOKINGS_A_STEP == 0:
                    yield
            if not self._completes(entry, gang, assignments):
                yield from trial.undo_in_steps()
                return None
            trial.keep()
        booked = self.bookings.adopt_gang(gang, [(entry.members[it.pod.uid], it) for it in assignments], self._now)
        for booking in booked.bookings:
            self._nominator.withdraw(booking.pod)
        return booked

    def _renominate(self, entry: QueueEntry, gang: Gang, result: CycleResult) -> Steps[PendingPreemption | None]:
        # Room that victims have paid for is kept while a member backs off, or it would be paid for again.
        if not result.preemptions and any(uid in self.queue.backing_off for uid in gang.waiting):
            return None
        for queued in entry.members.values():
            self._nominator.withdraw(queued.pod)
        if result.preemptions:
            return (yield from self._nominator.begin(result, self._now))
        if result.diagnosis and not result.diagnosis.lacks_members:
            self.bookings.wake_when_bound(entry.first.pod)
        return None

    def _park_gang(
        self,
        entry: QueueEntry,
        diagnosis: Diagnosis,
        generation: int,
        pending: PendingPreemption | None,
        *,
        searched: bool,
    ) -> Rejection:
        members, node_of = [queued.pod for queued in entry.members.values()], self.state.nominations.node_of
        nominated = {pod.uid: node_of[pod.uid] for pod in members if pod.uid in node_of}
        is_news = (
            pending is not None
            or nominated != (entry.nominated or {})
            or any(pod.nominated_node and pod.uid not in nominated for pod in members)
        )
        entry.nominated = nominated
        to_tell = self.queue.park(entry, diagnosis, generation, self._now, is_news=is_news)
        return Rejection(members[0], entry.diagnosis or diagnosis, to_tell, searched, pending, nominated, members)
