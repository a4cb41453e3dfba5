"""The taint manager: acts on deadlines as they fall due, and keeps trying for as long as they are."""

import asyncio
import contextlib
import heapq
import math
from collections import deque

from scheduler.eviction.clocks import Moment
from scheduler.eviction.countdowns import Countdown, Countdowns
from scheduler.eviction.deadline import Deadline, is_evictable
from scheduler.eviction.holds import BRAKE_WINDOW_SECONDS
from scheduler.eviction.scope import Evict
from scheduler.kube.api import DISRUPTION_BUDGET, KubeError, Refused
from scheduler.kube.clock import wait_for
from scheduler.model.pod import Pod
from scheduler.service.context import Context
from scheduler.service.eviction.gates import LEAD_SECONDS, EvictionJob, Gates
from scheduler.service.eviction.holds import Holds, Paused
from scheduler.service.eviction.lost_pods import LostPods
from scheduler.service.eviction.notices import Notices
from scheduler.service.eviction.removal import Removal, RemovalResult, is_denial, is_marked_by

_BEAT_SECONDS = 2.0
_AT_A_TIME = 200  # Pods in one turn of the event loop: a taint on every node must not cost us the Lease.


class Evictor:
    """Runs a job for each pod that is due, or that bears our mark."""

    def __init__(self, context: Context, holds: Holds, notices: Notices) -> None:
        self._context = context
        self._settings = context.settings
        self._notices = notices
        self._holds = holds
        holds.on_change = self._wake_jobs
        self.lost = LostPods(notices, lambda known: self._gates.would_hold(known, self._jobs.get(known.pod.uid)))
        self.countdowns = Countdowns(context.cluster.bound_on, self._moment, self._covers, self._on_change)
        self._removal = Removal(context, holds, self.countdowns.deadline_given)
        self._gates = Gates(context, holds, notices)
        self._pacer = self._gates.pacer
        self._marked: dict[str, Pod] = {}  # Running pods that bear our DisruptionTarget.
        self._jobs: dict[str, EvictionJob] = {}
        self._to_wake: deque[EvictionJob] = deque()
        self._agenda: list[tuple[float, str]] = []  # Reminders only: what is due is derived again each time.
        self._last_due: dict[str, float] = {}  # By node, for taints other than a node failure.
        self._wake = asyncio.Event()
        self._active = False

    def put_pod(self, pod: Pod, *, watched: bool) -> None:
        if pod.disruption is not None or pod.uid in self._marked:
            self._note_mark(pod)
        if self._active and (known := self.countdowns.running.get(pod.uid)):
            self.lost.changed(pod, known, is_gentle=self._settings.respect_pdb or self._pacer.is_on)
        self.countdowns.put_pod(pod, watched=watched)

    def remove_pod(self, pod: Pod) -> None:
        self._marked.pop(pod.uid, None)
        self.lost.left(pod, self.countdowns.running.get(pod.uid) if self._active else None)
        self.countdowns.remove_pod(pod)

    def remove_node(self, name: str) -> None:
        self._last_due.pop(name, None)
        self.countdowns.remove_node(name)

    def evicting_nodes(self) -> int:
        since = self._context.clock.now() - BRAKE_WINDOW_SECONDS
        return sum(at >= since for at in self._last_due.values())

    def held(self) -> set[str]:
        return {uid for uid, job in self._jobs.items() if job.held_by}

    def dealt_with(self) -> set[str]:
        return {uid for uid, job in self._jobs.items() if job.finished}

    async def run(self) -> None:
        context = self._context
        self._active = True
        try:
            self._rebuild_agenda()
            await self._announce_countdowns()
            async with asyncio.TaskGroup() as tasks:
                while True:
                    now = context.beats["eviction"] = context.clock.now()
                    self._start_and_wake_jobs(tasks, now)
                    next_at = self._agenda[0][0] if self._agenda else math.inf
                    if self._to_wake or next_at <= now:
                        await asyncio.sleep(0)
                    else:
                        await wait_for(self._wake, min(next_at - now, _BEAT_SECONDS))
        finally:
            self._active = False
            self._jobs.clear()
            self._to_wake.clear()
            self._agenda.clear()
            self._holds.withdraw_requests()

    async def _announce_countdowns(self) -> None:
        for count, uid in enumerate(list(self.countdowns.running), 1):
            if countdown := self.countdowns.running.get(uid):
                self._notices.countdown(countdown.pod, None, countdown.deadline)
            if count % _AT_A_TIME == 0:
                await asyncio.sleep(0)

    def _start_and_wake_jobs(self, tasks: asyncio.TaskGroup, now: float) -> None:
        for _ in range(min(_AT_A_TIME, len(self._to_wake))):
            self._to_wake.popleft().wake.set()
        if not (self.countdowns.running or self._marked):
            self._agenda.clear()
        for _ in range(_AT_A_TIME):
            if not self._agenda or self._agenda[0][0] > now:
                return
            if (uid := heapq.heappop(self._agenda)[1]) not in self._jobs:
                self._jobs[uid] = EvictionJob(uid)
                tasks.create_task(self._work(self._jobs[uid]))

    def _moment(self) -> Moment:
        return Moment(self._context.clock.now(), self._context.api.greatest_server_offset())

    def _covers(self, pod: Pod) -> bool:
        settings = self._settings
        return settings.evict.covers(pod, settings.profiles, settings.namespace)

    def _on_change(self, pod: Pod, before: Deadline | None, after: Deadline | None) -> None:
        if not self._active:
            return
        if after is not None or (is_evictable(pod) and pod.uid in self._context.cluster.placed):
            self._notices.countdown(pod, before, after)
        if job := self._jobs.get(pod.uid):
            job.wake.set()
        if after is not None:
            self._remind(pod.uid, after.at - LEAD_SECONDS)

    def _wake_jobs(self) -> None:
        self._to_wake = deque(self._jobs.values())
        self._wake.set()

    def _note_mark(self, pod: Pod) -> None:
        if not (is_marked_by(self._settings.name, pod) and is_evictable(pod)):
            self._marked.pop(pod.uid, None)
            return
        self._marked[pod.uid] = pod
        if job := self._jobs.get(pod.uid):
            if job.held_by:
                job.wake.set()
        elif self._active:
            self._remind(pod.uid, -math.inf)

    def _remind(self, uid: str, at: float) -> None:
        heapq.heappush(self._agenda, (at, uid))
        if len(self._agenda) > 2 * (len(self.countdowns.running) + len(self._marked)) + 1024:
            self._rebuild_agenda()
        self._wake.set()

    def _rebuild_agenda(self) -> None:
        self._agenda = [(deadline.at - LEAD_SECONDS, uid) for uid, (_, deadline) in self.countdowns.running.items()]
        self._agenda += [(-math.inf, uid) for uid in self._marked]
        heapq.heapify(self._agenda)

    async def _work(self, job: EvictionJob) -> None:
        try:
            while (pause := await self._advance(job)) is not None:
                if pause:
                    await wait_for(job.wake, pause)
        finally:
            self._pacer.leave(job.wake)
            self._jobs.pop(job.uid, None)
        if countdown := self.countdowns.running.get(job.uid):
            self._remind(job.uid, countdown.deadline.at - LEAD_SECONDS)

    async def _advance(self, job: EvictionJob) -> float | None:
        """Returns how long to wait before looking again, or None when there is nothing to do for now."""
        context = self._context
        job.wake.clear()
        countdown = self.countdowns.running.get(job.uid)
        if countdown is None or countdown.deadline.at > context.clock.now() + LEAD_SECONDS + 0.01:
            job.held_by = ""
            self._pacer.leave(job.wake)
            return await self._unmark(job)
        if job.finished:
            return math.inf
        pod, deadline = countdown
        if not deadline.is_urgent(context.clock.now()):
            self._last_due[pod.node_name] = max(deadline.at, self._last_due.get(pod.node_name, -math.inf))
        if self._settings.evict is Evict.DRY_RUN:
            return self._only_report(job, countdown)
        if wait := self._gates.wait_for_holds(job, countdown):
            self._pacer.leave(job.wake)
            return min(wait, await self._unmark(job) or math.inf)
        if wait := self._gates.wait_for_budgets_and_pacing(job, countdown):
            return wait
        try:
            async with context.write_priorities.evictions:
                result = await self._attempt(job)
        except Paused:
            self._pacer.refund(job.wake)
            return 0
        except KubeError as fault:
            return self._after_fault(job, countdown, fault)
        job.held_by = ""
        if result is RemovalResult.NOT_DUE or (result is RemovalResult.GONE and not job.failures):
            self._pacer.refund(job.wake)
        if result is RemovalResult.NOT_DUE:
            job.failures += 1
            return context.retry_pause(job.failures)
        job.finished = True
        if result is RemovalResult.EVICTED:
            self._notices.evicted(pod, deadline)
        return 0

    def _only_report(self, job: EvictionJob, countdown: Countdown) -> float:
        if (early := countdown.deadline.at - self._context.clock.now()) > 0:
            return early
        self._notices.would_evict(*countdown)
        job.finished = True
        return math.inf

    async def _attempt(self, job: EvictionJob) -> RemovalResult:
        context, removal = self._context, self._removal
        if (countdown := self.countdowns.running.get(job.uid)) is None:
            return RemovalResult.NOT_DUE
        if 0 < countdown.deadline.at - context.clock.now() < 2 * LEAD_SECONDS:
            await removal.read_ahead(countdown.pod)
            while (early := countdown.deadline.at - context.clock.now()) > 0:
                await asyncio.sleep(early + 0.001)
        pod: Pod | None = countdown.pod
        direct = self._gates.overrides_budgets(countdown.deadline)
        # The Eviction API charges the budget before it checks our preconditions, so those must be right.
        if job.failures or not direct:
            pod = await context.read_pod(countdown.pod)
        if pod is None or pod.terminating:
            return RemovalResult.GONE

        def allows(deadline: Deadline) -> bool:
            return self._gates.is_past_brake(job, countdown.pod, deadline) and (
                not direct or self._gates.overrides_budgets(deadline)
            )

        if direct:
            return await removal.delete(pod, allows, was_denied=job.was_denied)
        return await removal.request_eviction(pod, allows)

    def _after_fault(self, job: EvictionJob, countdown: Countdown, fault: KubeError) -> float:
        job.failures += 1
        job.was_denied = is_denial(fault)
        status = fault.status if isinstance(fault, Refused) else 0
        if fault.is_definite:
            self._pacer.refund(job.wake)
        if isinstance(fault, Refused) and fault.has_cause(DISRUPTION_BUDGET):
            return self._gates.refused_by_budget(job, countdown)
        job.held_by = ""
        if status not in (404, 409) and "failed" not in job.said:  # Those two mean that the pod has changed or gone.
            job.said.add("failed")
            self._notices.failed(*countdown, str(fault))
        return self._context.retry_pause(job.failures - 1, fault)

    async def _unmark(self, job: EvictionJob) -> float | None:
        if (pod := self._marked.get(job.uid)) is None or self._settings.evict is Evict.DRY_RUN:
            return None
        with contextlib.suppress(KubeError):
            async with self._context.write_priorities.evictions:
                await self._removal.unmark(pod)
        job.failures += 1
        return self._context.retry_pause(job.failures)  # The job ends when the watch shows the mark gone.
