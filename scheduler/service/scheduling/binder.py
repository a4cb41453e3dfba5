"""Turns bookings into Bindings. A booking is given up only when the pod is known not to be bound."""

import asyncio
import math
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from scheduler.kube.api import KubeError, Refused, Unreachable
from scheduler.placement.decision import SCHEDULER_ERROR
from scheduler.placement.outcomes import Booking, GangBooking
from scheduler.placement.queue import Diagnosis
from scheduler.placement.rule import RuleFailed
from scheduler.placement.scheduler import Scheduler
from scheduler.service.context import Context, Deposed
from scheduler.service.scheduling.conditions import Conditions
from scheduler.service.scheduling.rule_writes import RuleWrites
from scheduler.service.telemetry.events import Events

BACKLOG_LIMIT = 32  # Decisions that wait for a connection. More would only grow stale.
DOUBT_SECONDS = 90.0  # The API server drops a request after 60 s, so a lost one cannot land later than this.
_CALM_SECONDS = 0.2
_BATCH = 200


class _Job(Struct, eq=False):
    booking: Booking
    doubt_until: float = -math.inf  # Until then, a Binding that we sent may yet be stored.
    in_backlog: bool = False
    has_pre_bound: bool = False  # The rules' writes have begun.
    is_ready: bool = False  # They are done, or there are none.
    overtaken: bool = False  # Another replica has led since the decision, and knew nothing of it.

    @property
    def ever_in_doubt(self) -> bool:
        return self.doubt_until > -math.inf


class Binder:
    """kube-scheduler's binding cycle: the rules' writes, then the Binding, for many pods at once."""

    def __init__(
        self,
        context: Context,
        scheduler: Scheduler,
        rule_writes: RuleWrites,
        conditions: Conditions,
        events: Events,
        wake: asyncio.Event,
    ) -> None:
        self.calm_until = -math.inf  # The server is away or overloaded: decide nothing new before this.
        self._context = context
        self._scheduler = scheduler
        self._bookings = scheduler.bookings
        self._rule_writes = rule_writes
        self._conditions = conditions
        self._events = events
        self._wake = wake
        self._jobs: dict[str, _Job] = {}
        self._backlog = 0
        self._closing = False
        self._tasks: asyncio.TaskGroup

    @property
    def has_room(self) -> bool:
        return self._backlog < BACKLOG_LIMIT and not self._closing

    def open(self, tasks: asyncio.TaskGroup, *, resumed: bool) -> None:
        """Begin a term. If another has led meanwhile, no earlier decision is sent.

        A Binding that is already out may still land, so its room stays booked.
        """
        self._tasks, self._backlog = tasks, 0
        jobs, self._jobs = self._jobs, {}
        for job in jobs.values():
            job.overtaken |= not resumed
            if job.ever_in_doubt or not job.overtaken:
                self._start(job)
            else:
                self._bookings.release(job.booking, self._context.clock.now(), failed=False)

    def submit(self, booking: Booking) -> None:
        self._start(self._new_job(booking))

    def submit_gang(self, booked: GangBooking) -> None:
        self._tasks.create_task(self._bind_together(list(map(self._new_job, booked.bookings))))

    async def drain(self) -> None:
        """Send no new Binding, and wait for the outcome of those that are out."""
        self._closing = True
        while any(job.ever_in_doubt for job in self._jobs.values()):
            await asyncio.sleep(0.01)

    def _start(self, job: _Job) -> None:
        self._jobs[job.booking.pod.uid] = job
        self._tasks.create_task(self._bind(job))
        self._backlog += 1
        job.in_backlog = True

    def _new_job(self, booking: Booking) -> _Job:
        return _Job(booking, is_ready=booking.pod.uid not in self._context.cluster.reservations)

    async def _bind_together(self, jobs: list[_Job]) -> None:
        """No member is bound until the rules' writes are done for all, since only until then can it be rolled back."""
        async with asyncio.TaskGroup() as tasks:
            await _in_batches(jobs, lambda job: job.is_ready or tasks.create_task(self._pre_bind(job)))
        await _in_batches(jobs, self._start_or_undo)

    def _start_or_undo(self, job: _Job) -> None:
        if self._bookings.holds(job.booking):
            self._start(job)
        elif job.has_pre_bound:
            self._tasks.create_task(self._undo_pre_bind(job))

    async def _bind(self, job: _Job) -> None:
        if not job.is_ready:
            await self._pre_bind(job)
        if job.is_ready:
            await self._persist(job)
        self._leave_backlog(job)
        if self._jobs.get(job.booking.pod.uid) is job:
            del self._jobs[job.booking.pod.uid]
        if job.has_pre_bound and not self._bookings.holds(job.booking):
            await self._undo_pre_bind(job)

    async def _pre_bind(self, job: _Job) -> None:
        booking = job.booking
        job.has_pre_bound |= self._bookings.holds(booking)
        try:
            # A rule can wait for minutes, and must hold up no other pod: its first turn takes it out of the backlog.
            is_booked, on_turn = partial(self._bookings.holds, booking), partial(self._leave_backlog, job)
            await self._rule_writes.pre_bind(booking.pod, booking.node.name, is_booked, on_turn)
        except RuleFailed as failure:
            self._fail(booking, failure)
        job.is_ready = self._bookings.holds(booking)

    async def _undo_pre_bind(self, job: _Job) -> None:
        cluster, pod = self._context.cluster, job.booking.pod
        if pod.uid in cluster.unbound or pod.uid not in cluster.placed:
            await self._rule_writes.undo_pre_bind(pod, job.booking.node.name)

    async def _persist(self, job: _Job) -> None:
        context, booking = self._context, job.booking
        failures = 0
        while True:
            try:
                async with context.write_priorities.bindings:
                    self._leave_backlog(job)
                    return await self._attempt(job)
            except KubeError as fault:
                if not failures:
                    context.log.warning("binding delayed", pod=booking.pod.key, error=str(fault))
                if isinstance(fault, Unreachable) or (isinstance(fault, Refused) and fault.status == 429):
                    self.calm_until = context.clock.now() + _CALM_SECONDS
                failures += 1
                await context.pause_after(failures, fault)

    def _leave_backlog(self, job: _Job) -> None:
        if not job.in_backlog:
            return
        job.in_backlog = False
        self._backlog -= 1
        if self._backlog <= BACKLOG_LIMIT // 2:
            self._wake.set()

    async def _attempt(self, job: _Job) -> None:
        """Returns when the matter is settled, and raises when it must be tried again."""
        context, booking, pod = self._context, job.booking, job.booking.pod
        if not self._bookings.holds(booking):
            seen = context.cluster.placed.get(pod.uid)
            if job.ever_in_doubt and seen and seen.node_name == booking.node.name and pod.uid not in self._bookings:
                self._report_bound(booking)
            return
        if not context.leads():  # Now, since confirming a booking commits its gang.
            raise Deposed("this replica no longer leads")
        if job.overtaken or (self._closing and not job.ever_in_doubt) or not self._bookings.confirm(booking):
            await self._settle_without_sending(job)
            return
        try:
            await self._send(job)
        except Refused as fault:
            if fault.is_retriable:
                raise
            await self._settle_refusal(job, fault)
        else:
            self._report_bound(booking)

    async def _send(self, job: _Job) -> None:
        pod, before = job.booking.pod, job.doubt_until
        body = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name, "uid": pod.uid},
            "target": {"kind": "Node", "name": job.booking.node.name},
        }
        # Set first: the term may end while we wait.
        job.doubt_until = self._context.clock.now() + DOUBT_SECONDS
        try:
            await self._context.write("POST", f"{pod.path}/binding", body)
        except KubeError as fault:
            if fault.is_definite:
                job.doubt_until = before
            raise

    async def _settle_without_sending(self, job: _Job) -> None:
        """The node is no longer right for the pod, but a Binding that we sent may still land there."""
        asked_at = self._context.clock.now()
        if not job.ever_in_doubt or await self._is_unbound(job):
            if asked_at < job.doubt_until:
                raise KubeError("an earlier Binding may still be stored")
            self._release(job.booking, failed=False)

    async def _settle_refusal(self, job: _Job, fault: Refused) -> None:
        booking, asked_at = job.booking, self._context.clock.now()
        if (job.ever_in_doubt or fault.status in (404, 409)) and not await self._is_unbound(job):
            return  # The booking lasts until the watch shows what became of the pod.
        if asked_at < job.doubt_until:
            raise fault
        message = f"binding to node {booking.node.name} was refused: {fault.message}"
        without_names = f"binding was refused with status {fault.status}. podberth's log says why"
        self._fail(booking, RuleFailed(message, without_names=without_names))

    async def _is_unbound(self, job: _Job) -> bool:
        fresh = await self._context.read_pod(job.booking.pod)
        if fresh and job.ever_in_doubt and fresh.node_name == job.booking.node.name:
            self._report_bound(job.booking)
        return fresh is not None and self._scheduler.is_ours_to_place(fresh)

    def _fail(self, booking: Booking, failure: RuleFailed) -> None:
        if self._bookings.holds(booking):
            self._context.log.warning("binding failed", pod=booking.pod.key, node=booking.node.name, error=str(failure))
            self._context.metrics.attempted(booking.pod, "error", self._context.clock.now() - booking.decided_at)
            self._release(booking, failed=True)
            message = failure.describe(hide_names=self._context.settings.hide_names)
            self._conditions.tell(booking.pod, Diagnosis(message, reason=SCHEDULER_ERROR))

    def _release(self, booking: Booking, *, failed: bool) -> None:
        self._bookings.release(booking, self._context.clock.now(), failed=failed)
        self._wake.set()

    def _report_bound(self, booking: Booking) -> None:
        context, pod, node = self._context, booking.pod, booking.node.name
        context.metrics.bound(booking, context.clock.now())
        _, _, feasible, scores, second = booking.assignment
        runner_up, margin = second or (None, None)
        context.log.info(
            "bound", pod=pod.key, node=node, feasible=feasible, scores=scores, runner_up=runner_up, margin=margin
        )
        self._events.emit(pod, "Scheduled", "Binding", f"Successfully assigned {pod.key} to {node}")


async def _in_batches(jobs: list[_Job], begin: Callable[[_Job], object]) -> None:
    """So that a large gang does not hold up the event loop."""
    for number, job in enumerate(jobs, start=1):
        begin(job)
        if number % _BATCH == 0:
            await asyncio.sleep(0)
