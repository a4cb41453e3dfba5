"""The whole scheduler and taint manager, given an API and a clock: reflectors feed it, and while it leads it writes."""

import asyncio
import contextlib
import math
from collections.abc import Coroutine
from random import Random
from typing import Any

from structlog.typing import FilteringBoundLogger

from scheduler.kube.api import Api
from scheduler.kube.clock import Clock
from scheduler.kube.discovery import VersionPoller
from scheduler.kube.lease import LOOK_EVERY, Elector, LeaseTerm
from scheduler.kube.watch import Reflector
from scheduler.model.gang import PodGroup, gang_of
from scheduler.model.kinds import KINDS, POD, VOLCANO_JOB, Kind, Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.volcano import VolcanoJob
from scheduler.service.context import Context
from scheduler.service.eviction.evictor import Evictor
from scheduler.service.eviction.finished_pods import FinishedPods
from scheduler.service.eviction.holds import Holds
from scheduler.service.eviction.notices import Notices
from scheduler.service.scheduling import take_over
from scheduler.service.scheduling.loop import Scheduling
from scheduler.service.scheduling.volcano import VolcanoGroups
from scheduler.service.settings import Settings
from scheduler.service.telemetry.events import Events
from scheduler.service.webhook.probe import Probe
from scheduler.service.webhook.reviewer import Reviewer

UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
FINISHED = {"fieldSelector": "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"}
STUCK_SECONDS = 20.0
SILENCE_SECONDS = 30.0  # A watch that works is answered more often than this.
DRAIN_SECONDS = 5.0
FLUSH_SECONDS = 0.7


class Service:
    def __init__(
        self, api: Api, lease_api: Api, clock: Clock, settings: Settings, log: FilteringBoundLogger, rng: Random
    ) -> None:
        self.why_unregistered = ""  # Until its certificate is trusted, no review must come to this replica.
        self.began_to_lead = asyncio.Event()
        self._in_term = False
        self._others_led = False  # Since our loops last ran.
        self._stuck = ""  # What kept us from renewing the Lease, the last time that it was due.
        self._drained = True
        self._stopping = asyncio.Event()
        self.context = Context(api, clock, settings, log, rng, self._leads)
        self.holds = Holds(self.context, lease_api)
        lease = settings.lease
        self._elector = Elector(lease_api, clock, log, lease, settings.identity, self.holds) if lease else None
        self._events = Events(self.context)
        notices = Notices(self.context, self._events)
        self.scheduling = Scheduling(self.context, self._events, self.holds)
        self._volcano_groups = VolcanoGroups(self.context)
        self.evictor = Evictor(self.context, self.holds, notices)
        self._finished_pods = FinishedPods(self.context, self.holds, notices)
        self.probe = Probe(self.context, self._on_probe)
        self.reviewer = Reviewer(self.context, lease_api, self.scheduling, notices, self.probe, self._is_unfit)
        self.scheduling.on_unreviewed_binding = self.probe.note_unreviewed_binding
        # Only a Lease tells of an earlier leader, whose Bindings a stale list could lack.
        self._pods = Reflector(api, clock, log, POD, self, UNFINISHED, may_start_stale=self._elector is not None)
        wanted = [kind for profile in settings.profiles.values() for rule in profile.rules for kind in rule.kinds]
        kinds = {(kind.group, kind.resource): kind for kind in (*wanted, *KINDS, VOLCANO_JOB)}.values()
        self.reflectors = [self._pods if kind is POD else Reflector(api, clock, log, kind, self) for kind in kinds]
        # Nothing waits for this one.
        self._finished = Reflector(api, clock, log, POD, self, FINISHED, may_start_stale=True)
        self._server_version = VersionPoller(api, log, self.context.cluster.set_kube_version)
        self.context.is_relisting = lambda: any(reflector.is_replacing for reflector in self.reflectors)
        for name in settings.profiles:
            self.context.metrics.declare_profile(name)

    def put(self, record: Record, *, watched: bool) -> None:
        if isinstance(record, Pod) and record.finished:
            if record.uid not in self._pods.records:  # Or else once the slower watch has let go of it.
                self._put_finished(record)
            return
        self.scheduling.put(record)
        if isinstance(record, Pod):
            self.evictor.put_pod(record, watched=watched)
        elif isinstance(record, Node):
            self.evictor.countdowns.put_node(record, watched=watched)
        elif isinstance(record, PodGroup | VolcanoJob):
            self._volcano_groups.put(record)

    def remove(self, record: Record) -> None:
        if isinstance(record, Pod) and record.finished:
            self._finished_pods.remove(record)
            if record.uid not in self._pods.records and _counts_for_gang(record):
                self.scheduling.remove(record)
            return
        self.scheduling.remove(record)
        if isinstance(record, Pod):
            self.evictor.remove_pod(record)
            if finished := self._finished.records.get(record.uid):
                self._put_finished(finished)
        elif isinstance(record, Node):
            self.evictor.remove_node(record.name)
        else:
            self._volcano_groups.remove(record)

    def set_readable(self, kind: Kind[Any], readable: bool) -> None:
        self.scheduling.set_readable(kind, readable)

    def stop(self) -> None:
        """Have `run` finish the Bindings in flight, release the Lease and return."""
        self._stopping.set()

    def why_unhealthy(self) -> str:
        now = self.context.clock.now()
        stuck = [loop for loop, beat in self.context.beats.items() if now - beat > STUCK_SECONDS]
        return f"stuck: {', '.join(stuck)}" if stuck else ""

    def why_unready(self) -> str:
        sources = (*self.reflectors, self._elector)
        refusal = next((source.forbidden for source in sources if source and source.forbidden), "")
        waiting = [reflector.kind.resource for reflector in self.reflectors if not reflector.synced.is_set()]
        unsynced = f"not synced: {', '.join(waiting)}" if waiting else ""
        return refusal or self.context.forbidden or self._why_silent() or unsynced or self.why_unregistered

    async def synced(self) -> None:
        for reflector in self.reflectors:
            await reflector.synced.wait()

    async def run(self) -> None:
        """A loop that dies ends all the others with it, so that the Lease is not renewed."""
        await _first_of(self._serve(), self._wind_down())
        if self._elector and self._drained:  # Otherwise a Binding may still land: let the Lease run out.
            await self._elector.release()

    def _put_finished(self, pod: Pod) -> None:
        self.evictor.lost.finished(pod)
        self._finished_pods.put(pod)
        if _counts_for_gang(pod):
            self.scheduling.put(pod)

    def _why_silent(self) -> str:
        return self._pods.trouble if self.context.clock.now() > self._pods.heard_at + SILENCE_SECONDS else ""

    def _is_unfit(self) -> bool:
        """Whether this replica cannot be relied on to place or evict. One that is only starting soon can."""
        is_refused = self._pods.forbidden or self.context.forbidden or (self._elector and self._elector.forbidden)
        return bool(is_refused or self._why_silent() or self.why_unhealthy())

    def _on_probe(self, is_called: bool) -> None:
        self.scheduling.turns.bindings_are_reviewed = self.holds.webhook_called = is_called
        self.holds.unsaved.set()

    def _leads(self) -> bool:
        return self._in_term and (self._elector is None or self._elector.holds())

    def _may_renew(self) -> bool:
        self._stuck = self.why_unhealthy()
        return not self._stuck

    async def _serve(self) -> None:
        log, elector = self.context.log, self._elector
        if elector:
            await elector.look()  # A Lease seen free before the lists spares us a second list.
        async with asyncio.TaskGroup() as tasks:
            for reflector in self.reflectors:
                tasks.create_task(reflector.run())
            tasks.create_task(self._server_version.run())
            if self.context.settings.webhook:
                tasks.create_task(self.reviewer.expiry.run())
            await self.synced()
            await self._server_version.asked.wait()
            self.evictor.countdowns.synced = True
            tasks.create_task(self._finished.run())
            log.info("synced", nodes=len(self.context.cluster.nodes), pods=len(self.context.cluster.placed))
            if elector is None:
                await self._lead(LeaseTerm(False, -math.inf))
            while elector:
                term = await elector.acquire()
                await _first_of(self._lead(term), elector.keep(self._may_renew))
                if self._stuck:  # We would only win the Lease back, ahead of a standby that works.
                    raise RuntimeError(f"let the Lease run out: {self._stuck}")
                log.warning("lost the lease")

    async def _lead(self, term: LeaseTerm) -> None:
        await self._wait_for_lost_holds(term)
        self._others_led |= not term.resumed  # Remembered, since this term may end before we have caught up.
        self._in_term = True
        self.context.log.info("leading", identity=self.context.settings.identity)
        self.began_to_lead.set()
        loops = [self._schedule(term), self.evictor.run(), self._finished_pods.run(), self._events.run()]
        loops.append(self._volcano_groups.run())
        try:
            await _first_of(*loops, *([self.probe.run()] if self.context.settings.webhook else []))
        finally:
            self._in_term = False
            self.context.beats.clear()

    async def _wait_for_lost_holds(self, term: LeaseTerm) -> None:
        """Pods that are due, or that wait for victims, may have been held by a Lease that has just been deleted.

        A replica that saw it puts its annotations back when it next looks at ours.
        """
        context, lease, elector = self.context, self.context.settings.lease, self._elector
        if term.is_first and lease and elector:
            soon, waiting = context.clock.now() + lease.retry_period, context.cluster.unbound.values()
            is_due = any(deadline.at <= soon for _, deadline in self.evictor.countdowns.running.values())
            if is_due or any(pod.nominated_node for pod in filter(self.scheduling.scheduler.is_ours_to_place, waiting)):
                await asyncio.sleep(lease.retry_period + LOOK_EVERY)
                await elector.look()

    async def _schedule(self, term: LeaseTerm) -> None:
        """Evictions do not wait for this: each rests on a fresh read."""
        is_ours_to_place = self.scheduling.scheduler.is_ours_to_place
        await take_over.catch_up(self.context, self.reflectors, is_ours_to_place, term.others_stopped_at)
        resumed, self._others_led = not self._others_led, False
        await self.scheduling.run(resumed=resumed)

    async def _wind_down(self) -> None:
        await self._stopping.wait()
        self.context.log.info("stopping")
        self._drained = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS if self._in_term else 0.01):
                await self.scheduling.binder.drain()
            self._drained = True
            async with asyncio.timeout(FLUSH_SECONDS if self._in_term else 0):
                await self._events.flush()


def _counts_for_gang(finished: Pod) -> bool:
    return finished.phase == "Succeeded" and gang_of(finished) is not None


async def _first_of(*work: Coroutine[Any, Any, None]) -> None:
    """Run all until one returns or fails, then cancel the rest and wait for them."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in work]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
