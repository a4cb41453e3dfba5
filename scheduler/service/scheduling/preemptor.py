"""Deletes the victims of preemption, for as long as somebody waits for their room."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection

from scheduler.kube.api import STRATEGIC_PATCH, KubeError, Refused
from scheduler.model.pod import Pod
from scheduler.placement.preemption.pending import PendingPreemption
from scheduler.placement.preemption.victims import PREEMPTION_REASON
from scheduler.placement.scheduler import Scheduler
from scheduler.service.context import Context
from scheduler.service.eviction.holds import Holds, Paused
from scheduler.service.scheduling.conditions import condition_patch
from scheduler.service.telemetry.events import Events
from scheduler.service.write_priorities import WritePriority

_IN_FLIGHT = 32
_LOGGED_AT_A_TIME = 200
_AT_A_TIME = 8  # Preemptions. The others wait their turn, so that the first are not slowed by the last.
_PAUSED_LOOK_SECONDS = 10.0

_Owed = dict[str, tuple[Pod, Pod]]  # By UID: each victim that is still to be deleted, and its preemptor.


class _Stale(KubeError):
    """The server knows better than our table: wait for the watch."""


class Preemptor:
    """Carries out pending preemptions, in the order in which they were decided."""

    def __init__(
        self, context: Context, scheduler: Scheduler, holds: Holds, events: Events, wake: asyncio.Event
    ) -> None:
        self._context = context
        self._scheduler = scheduler
        self._holds = holds
        self._events = events
        self._wake = wake
        self._requests = WritePriority(_IN_FLIGHT, _IN_FLIGHT)
        self._turns = asyncio.Semaphore(_AT_A_TIME)
        self._in_hand: set[str] = set()  # Victims: several pods can wait for one.

    async def clear(self, pending: PendingPreemption) -> None:
        context = self._context
        for number, preemption in enumerate(pending.preemptions, start=1):
            if number % _LOGGED_AT_A_TIME == 0:
                await asyncio.sleep(0)
            victims = [victim.key for victim in preemption.victims]
            context.metrics.preemption_victims.observe(len(victims))
            gangs = {"breaks_gangs": [gang.name for gang in preemption.broken_gangs]} if preemption.broken_gangs else {}
            context.log.info("preempting", pod=preemption.pod.key, node=preemption.node, victims=victims, **gangs)
        owed = {victim.uid: (victim, it.pod) for it in pending.preemptions for victim in it.victims + it.leaving}
        marked: dict[str, Pod] = {}
        try:
            await self._persist(pending, owed, marked)
        except Paused as pause:
            await self._unmark_all(owed, marked)
            await self._wait_for_resume(pending, str(pause))
        else:
            await self._unmark_all(owed, marked)

    async def _persist(self, pending: PendingPreemption, owed: _Owed, marked: dict[str, Pod]) -> None:
        context, failures = self._context, 0
        while owed and not pending.is_over:
            try:
                async with self._turns:
                    if not failures:
                        with contextlib.suppress(_Stale):
                            await self._attempt(pending, owed, marked, read=False)
                    if owed and not pending.is_over:
                        await self._attempt(pending, owed, marked, read=True)
            except Paused:
                raise
            except KubeError as fault:
                if not (failures or isinstance(fault, _Stale)):
                    context.log.warning("preemption delayed", pod=pending.nominees[0].key, error=str(fault))
                failures += 1
                self._scheduler.preemptions.note_trouble(pending, context.clock.now())
                self._wake.set()
                await context.pause_after(failures, fault)

    async def _wait_for_resume(self, pending: PendingPreemption, why: str) -> None:
        """The room stays kept meanwhile. The victims are then chosen afresh, since much may have changed."""
        self._context.log.info("preemption held", pod=pending.nominees[0].key, why=why)
        self._events.emit(pending.nominees[0], "PreemptionHeld", "Preempting", f"Preemption waits: {why}", warning=True)
        while self._holds.pause and not pending.is_over:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._holds.resumed(), _PAUSED_LOOK_SECONDS)
        self._scheduler.preemptions.end(pending)
        self._wake.set()

    async def _attempt(self, pending: PendingPreemption, owed: _Owed, marked: dict[str, Pod], *, read: bool) -> None:
        """Nobody is touched until all are known to be deletable: one that stayed would waste the others.

        Without `read`, the victims are taken as the watch last showed them. If one has changed, its mark conflicts.
        """
        current: dict[str, Pod] = {}

        async def vet(victim: Pod) -> None:
            known = pending.awaited.get(victim.uid)
            fresh = await self._context.read_pod(victim) if read and known and not known.terminating else known
            if fresh is None or fresh.terminating or fresh.finished:
                del owed[victim.uid]
            elif not pending.is_over and await self._delete(fresh, dry_run=True):
                current[victim.uid] = fresh

        async def confirm(nominee: Pod) -> None:
            fresh = await self._context.read_pod(nominee)
            if fresh is None or not self._scheduler.is_ours_to_place(fresh):
                raise _Stale(f"{nominee.key} no longer waits")

        async def remove(victim: Pod) -> None:
            if victim.uid in self._in_hand:
                raise _Stale(f"{victim.key} is being deleted for another pod")
            self._in_hand.add(victim.uid)
            try:
                if await self._remove(pending, victim, owed[victim.uid][1], marked):
                    del owed[victim.uid]
            finally:
                self._in_hand.discard(victim.uid)

        if self._holds.pause:
            await self._holds.confirm_unpaused()  # It raises, and so not even a dry run is sent.
        self._holds.read_ahead()
        await self._each(vet, [victim for victim, _ in owed.values()])
        if current and not pending.is_over:
            await self._each(confirm, pending.nominees)
            await self._each(remove, current.values())

    async def _remove(self, pending: PendingPreemption, victim: Pod, preemptor: Pod, marked: dict[str, Pod]) -> bool:
        await self._holds.confirm_unpaused()
        if pending.is_over:
            return False
        marked[victim.uid] = victim
        await self._mark(victim, preemptor, "True", "preempting to accommodate a higher priority pod")
        within = await self._holds.confirm_unpaused()
        # No await between this check and the request.
        if pending.is_over or victim.uid not in pending.awaited:
            return False
        self._scheduler.preemptions.note_deleting(victim, self._context.clock.now())
        if not await self._delete(victim, dry_run=False, send_within=within):
            return False
        self._context.log.info("preempted", pod=victim.key, node=victim.node_name, by=preemptor.key)
        note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}"
        self._events.emit(victim, "Preempted", "Preempting", note, related=preemptor)
        return True

    async def _delete(self, victim: Pod, *, dry_run: bool, send_within: float | None = None) -> bool:
        options = {"preconditions": {"uid": victim.uid}} | ({"dryRun": ["All"]} if dry_run else {})
        return await self._write(victim, self._context.write("DELETE", victim.path, options, send_within=send_within))

    async def _mark(self, victim: Pod, preemptor: Pod, status: str, words: str) -> None:
        condition: dict[str, object] = {
            "type": "DisruptionTarget",
            "status": status,
            "reason": PREEMPTION_REASON,
            "message": f"{preemptor.shape.scheduler_name}: {words}",
            "lastTransitionTime": self._context.clock.stamp(),
        }
        patch = condition_patch(victim, condition)
        await self._write(victim, self._context.write("PATCH", f"{victim.path}/status", patch, STRATEGIC_PATCH))

    async def _write(self, victim: Pod, request: Awaitable[bytes]) -> bool:
        """False if the server will not have it, which ends the preemption."""
        try:
            await request
        except Refused as fault:
            if fault.status in (404, 409):
                raise _Stale(f"{victim.key} has changed") from fault
            if fault.is_retriable:
                raise
            self._context.log.warning("preemption refused", pod=victim.key, error=fault.message)
            self._scheduler.victim_refused(victim, self._context.clock.now())
            self._wake.set()
            return False
        return True

    async def _unmark_all(self, owed: _Owed, marked: dict[str, Pod]) -> None:
        await asyncio.gather(*(self._unmark(victim, owed[uid][1]) for uid, victim in marked.items() if uid in owed))

    async def _unmark(self, victim: Pod, preemptor: Pod) -> None:
        """A few tries. The disruption controller resets a mark that stays, after two minutes."""
        for failures in range(4):
            try:
                async with self._requests:
                    fresh = await self._context.read_pod(victim)
                    is_needed = victim.uid in self._scheduler.preemptions.awaiting and not self._holds.pause
                    mark = fresh.disruption if fresh and not (fresh.terminating or is_needed) else None
                    if fresh and mark and mark.reason == PREEMPTION_REASON:
                        await self._mark(fresh, preemptor, "False", "the preemption was cancelled")
                return
            except KubeError as fault:
                await self._context.pause_after(failures + 1, fault)

    async def _each(self, handle: Callable[[Pod], Awaitable[None]], pods: Collection[Pod]) -> None:
        """Lets all finish, then raises a pause, or else the first fault."""

        async def work() -> None:
            for pod in left:
                try:
                    async with self._requests:
                        await handle(pod)
                except KubeError as fault:
                    faults.append(fault)

        left = iter(pods)
        faults: list[KubeError] = []
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(len(pods), _IN_FLIGHT * 3 // 4)):  # So that a large gang leaves room for others.
                workers.create_task(work())
        if faults:
            raise next((fault for fault in faults if isinstance(fault, Paused)), faults[0])
