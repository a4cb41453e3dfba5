"""The deciding loop: asks the scheduler for decisions, and hands them to those who write."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from typing import Any

from scheduler.advice.message import unschedulable_message
from scheduler.kube.clock import wait_for
from scheduler.model.kinds import Kind, Record
from scheduler.model.pod import Pod
from scheduler.placement.decision import SCHEDULER_ERROR
from scheduler.placement.outcomes import Booking, GangBooking, Rejection
from scheduler.placement.queue import SCHEDULING_GATED, UNSCHEDULABLE, Diagnosis
from scheduler.placement.scheduler import Scheduler
from scheduler.placement.schedulers import Schedulers
from scheduler.service.context import Context
from scheduler.service.eviction.holds import Holds
from scheduler.service.scheduling.binder import Binder
from scheduler.service.scheduling.conditions import Conditions
from scheduler.service.scheduling.preemptor import Preemptor
from scheduler.service.scheduling.rule_writes import RuleWrites
from scheduler.service.scheduling.standings import Standings
from scheduler.service.telemetry.events import Events

# The loop lets others run after this long, this many steps or this much work, so that deadlines are never late.
SLICE_SECONDS = 0.01
SLICE_STEPS = 64
SLICE_WORK = 20_000  # As `Cluster.work` counts it.
# A review needs three turns of the event loop, and each turn also sends what the slice before it decided.
SLICE_SECONDS_WITH_WEBHOOK = 0.001
# Work that books nothing yields sooner: a pod that fits needs several turns of the event loop to be bound.
FRUITLESS_SLICE_SECONDS = 0.0005
_TOLD_AT_A_TIME = 200
_BEAT_SECONDS = 2.0


class Scheduling:
    """The scheduler's half of the service: it feeds the `Scheduler`, and passes on what that decides."""

    def __init__(self, context: Context, events: Events, holds: Holds) -> None:
        settings = context.settings
        self._context = context
        self._slice_seconds = SLICE_SECONDS_WITH_WEBHOOK if settings.webhook else SLICE_SECONDS
        self._wake = asyncio.Event()
        self.scheduler = Scheduler(
            context.cluster,
            Schedulers(settings.profiles, settings.preempt, settings.namespace, settings.reserve_after),
            context.rng,
            lambda decision: unschedulable_message(decision, hide_names=settings.hide_names),
            settings.preempt_patience,
            server_offset=context.api.server_offset,
        )
        self.scheduler.index_ahead()
        self.turns = self.scheduler.take_turns()
        self.on_unreviewed_binding: Callable[[], None] = lambda: None
        self._events = events
        self._rule_writes = RuleWrites(context)
        self._conditions = Conditions(context, events)
        self._standings = Standings(context, self.scheduler.reviews, self._conditions)
        self.binder = Binder(context, self.scheduler, self._rule_writes, self._conditions, events, self._wake)
        self._preemptor = Preemptor(context, self.scheduler, holds, events, self._wake)
        self._to_tell: OrderedDict[str, Rejection] = OrderedDict()  # By UID. One rejection can be news to thousands.
        self._tasks: asyncio.TaskGroup

    def put(self, record: Record) -> None:
        context, scheduler = self._context, self.scheduler
        was_waiting, before = record.uid in context.cluster.unbound, context.cluster.placed.get(record.uid)
        diagnosis = scheduler.put(record, context.clock.now())
        if isinstance(record, Pod):
            if diagnosis:
                self._tell(record, diagnosis)
            elif scheduler.is_ours_to_place(record):
                self._conditions.check(record)
                self._wake.set()
            else:
                self._forget(record.uid)
                if record.node_name and not (before and before.node_name == record.node_name):
                    self._note_unbooked_arrival(record, was_waiting=was_waiting)
        self._rule_writes.notify(record.name)
        self.wake_if_busy()

    def wake_if_busy(self) -> None:
        if self.scheduler.busy or self._context.cluster.warnings:
            self._wake.set()

    def remove(self, record: Record) -> None:
        self.scheduler.remove(record, self._context.clock.now())
        self._rule_writes.notify(record.name)
        self._forget(record.uid)
        self._wake.set()

    def set_readable(self, kind: Kind[Any], readable: bool) -> None:
        self._context.cluster.set_readable(kind, readable)
        self._wake.set()

    async def run(self, *, resumed: bool) -> None:
        async with asyncio.TaskGroup() as tasks:
            self._tasks = tasks
            self.scheduler.begin_term()
            self.binder.open(tasks, resumed=resumed)
            tasks.create_task(self._conditions.run())
            tasks.create_task(self._standings.run())
            try:
                while True:
                    await self._decide_or_wait()
            finally:
                self.scheduler.abandon_attempt()

    async def _decide_or_wait(self) -> None:
        context, scheduler, binder = self._context, self.scheduler, self.binder
        now = context.beats["scheduling"] = context.clock.now()
        self._report_warnings()
        if context.is_relisting():  # Nothing may be decided on half of a list.
            await asyncio.sleep(0)
        elif self._to_tell:
            self._tell_some()
            await asyncio.sleep(0)
        elif now < binder.calm_until:
            await asyncio.sleep(binder.calm_until - now + 0.001)
        elif not binder.has_room:
            await wait_for(self._wake, _BEAT_SECONDS)
        elif scheduler.busy or now >= scheduler.next_wakeup:
            self._decide_for_a_while(now)
            await asyncio.sleep(0)
        else:
            await wait_for(self._wake, min(scheduler.next_wakeup - now, _BEAT_SECONDS))

    def _decide_for_a_while(self, now: float) -> None:
        context, started, work = self._context, now, self._context.cluster.work
        for _ in range(SLICE_STEPS):
            outcome = self.scheduler.step(now)
            began, now = now, context.clock.now()
            if outcome is not None:
                context.metrics.algorithm_duration.observe(now - began)
            if isinstance(outcome, Booking):
                self._note_booked(outcome, now)
                self.binder.submit(outcome)
            elif isinstance(outcome, Rejection):
                self._reject(outcome, now - began)
            elif isinstance(outcome, GangBooking):
                for booking in outcome.bookings:
                    self._note_booked(booking, now)
                self.binder.submit_gang(outcome)
                return  # So that its members count in the binder's backlog before more is decided.
            allowed = self._slice_seconds if isinstance(outcome, Booking) else FRUITLESS_SLICE_SECONDS
            is_time_up = now > started + allowed or context.cluster.work > work + SLICE_WORK
            if is_time_up or not (self.binder.has_room and self.scheduler.busy):
                return

    def _note_booked(self, booking: Booking, now: float) -> None:
        uid, planner = booking.pod.uid, self.scheduler.reviews.planner
        self._forget(uid)
        if uid in planner.since and not booking.queued.errors:
            was_held = uid in planner.standings and planner.standings[uid].reservation is not None
            self._context.metrics.waits.labels(str(was_held).lower()).observe(now - planner.since[uid])

    def _reject(self, rejection: Rejection, seconds: float) -> None:
        metrics = self._context.metrics
        result = "error" if rejection.diagnosis.reason == SCHEDULER_ERROR else "unschedulable"
        if rejection.diagnosis.reason != SCHEDULING_GATED:
            metrics.attempted(rejection.tried, result, seconds)
        self._to_tell.update((pod.uid, rejection) for pod in rejection.to_tell)
        self._tell_some()
        if rejection.searched:
            metrics.preemption_attempts.inc()
        if rejection.pending:
            self._tasks.create_task(self._preemptor.clear(rejection.pending))
        for pod in rejection.members or (rejection.tried,):
            self._rule_writes.post_filter(pod, self._tasks)
        if rejection.failure:
            self._context.log.warning("rule failed", pod=rejection.tried.key, error=str(rejection.failure))

    def _report_warnings(self) -> None:
        context = self._context
        while context.cluster.warnings:
            reason, message, pods = context.cluster.warnings.popleft()
            context.metrics.rule_warnings.labels(reason).inc()
            context.log.warning("rule warning", reason=reason, message=message, pods=[pod.key for pod in pods])
            note = "podberth's log has the details" if context.settings.hide_names else message
            for pod in pods:
                self._events.emit(pod, reason, "Scheduling", note, warning=True)

    def _tell_some(self) -> None:
        for uid in list(islice(self._to_tell, _TOLD_AT_A_TIME)):
            pod = self._context.cluster.unbound[uid]
            self._tell(pod, self._to_tell[uid].diagnosis_for(pod))

    def _forget(self, uid: str) -> None:
        self._to_tell.pop(uid, None)
        self._conditions.forget(uid)
        self._standings.forget(uid)

    def _tell(self, pod: Pod, diagnosis: Diagnosis) -> None:
        self._to_tell.pop(pod.uid, None)
        if diagnosis.reason == SCHEDULING_GATED:
            return
        self._context.log.info("unschedulable", pod=pod.key, message=diagnosis.message)
        if diagnosis.reason == UNSCHEDULABLE and (standing := self._standings.text_for(pod.uid)):
            diagnosis = diagnosis._replace(standing=standing)
        self._conditions.tell(pod, diagnosis)

    def _note_unbooked_arrival(self, pod: Pod, *, was_waiting: bool) -> None:
        """If the pod has won a race, all that is left is to say so."""
        self.scheduler.foreign.overtake(pod, pod.node_name)
        if self._is_ours(pod) or not self._context.leads():
            return
        if was_waiting:
            self.on_unreviewed_binding()
        if self.scheduler.bookings.overfills(pod, pod.node_name) and (
            ours := [other.key for other in self._context.cluster.pods_on(pod.node_name) if self._is_ours(other)]
        ):
            self._context.metrics.overfull_nodes.inc()
            self._context.log.warning("node overfull", node=pod.node_name, newcomer=pod.key, ours=ours[-5:])

    def _is_ours(self, pod: Pod) -> bool:
        return pod.shape.scheduler_name in self._context.settings.profiles
