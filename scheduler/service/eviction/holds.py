"""The running process's side of `podberth pause` and of --evict-brake."""

import asyncio
import math
from collections.abc import Callable, Mapping
from datetime import datetime

from msgspec.structs import replace

from scheduler.eviction.clocks import Moment
from scheduler.eviction.deadline import Deadline
from scheduler.eviction.holds import (
    BRAKE,
    BRAKE_WINDOW_SECONDS,
    LEADER,
    PAUSED,
    RESUMED,
    Brake,
    HoldState,
    Leader,
    Pause,
    api_time,
    encode,
)
from scheduler.kube.api import Api, KubeError
from scheduler.model.lease import LEASE, Lease
from scheduler.placement.profile import DEFAULT_PROFILE
from scheduler.placement.schedulers import RESERVE_AFTER_SECONDS, show_reserve_after
from scheduler.service.context import Context
from scheduler.service.fresh_reads import FreshReads


class Paused(KubeError):
    """podberth is paused, so nothing was sent."""

    is_definite = True


class Holds:
    """The state of pause and the brake, kept in step with the Lease. Without a Lease, nothing is ever held.

    A node is written into the brake's annotation before its first pod is evicted, so a new leader counts on.
    """

    def __init__(self, context: Context, lease_api: Api) -> None:
        self.state = HoldState()
        self.unsaved = asyncio.Event()
        self.lost: Mapping[str, str] = {}
        self.webhook_called = False if context.settings.webhook else None
        self.on_change: Callable[[], None] = lambda: None
        self._context = context
        self._api = lease_api
        lease = context.settings.lease
        self._lease_name = lease.name if lease else ""
        self._reads = lease and FreshReads(lease_api, context.clock, "the Lease", lease.collection, self._observe_reply)
        self._uid, self._version = "", 0
        self._annotations: dict[str, str] = {}
        self._begun: dict[datetime, float] = {}  # The dates of the brake's nodes, on our clock.
        self._requested: dict[str, None] = {}  # Nodes that wait to be counted by the brake.
        self._unpaused = asyncio.Event()
        self._unpaused.set()

    @property
    def pause(self) -> Pause | None:
        return self.state.pause

    @property
    def is_empty(self) -> bool:
        return not self._annotations

    @property
    def brake_limit(self) -> int:
        """In nodes. Zero if the brake is off."""
        limit = self._context.settings.evict_brake
        return limit.nodes(len(self._context.cluster.nodes)) if limit else 0

    async def resumed(self) -> None:
        await self._unpaused.wait()

    def read_ahead(self) -> None:
        """Spare `confirm_unpaused` its wait."""
        if self._reads:
            self._reads.start(self._lease_name)

    async def confirm_unpaused(self) -> float | None:
        """Call right before a delete, and pass the result as `send_within`. Raises `Paused`, or if it cannot tell."""
        within = None
        if self._reads and not self.pause:
            _, valid_until = await self._reads.get(self._lease_name)
            within = None if self.pause else self._reads.seconds_left(self._lease_name, valid_until)
        if self.pause:
            raise Paused(f"podberth was {self.pause}")
        return within

    def brake_admits(self, node_name: str, deadline: Deadline) -> bool:
        if not (self._context.settings.evict_brake or self.state.brake.engaged):
            return True
        return self.state.brake_admits(node_name, deadline, self._context.clock.now(), self._begun.__getitem__)

    def request(self, node_name: str) -> None:
        """Have the node counted, or the brake engaged. `on_change` hears when either is stored."""
        if node_name not in self._requested:
            self._requested[node_name] = None
            self.unsaved.set()

    def withdraw_requests(self) -> None:
        self._requested.clear()

    def counted_nodes(self) -> dict[str, datetime]:
        since = self._context.clock.now() - BRAKE_WINDOW_SECONDS
        brake = self.state.brake
        return {name: date for name, date in brake.nodes.items() if brake.engaged or self._begun[date] >= since}

    def observe(self, lease: Lease) -> None:
        if lease.version.isdecimal():  # Our direct reads and the renewals can overtake each other.
            if int(lease.version) < self._version:
                return
            self._version = int(lease.version)
        stored = {key: lease.annotations[key] for key in (PAUSED, BRAKE, RESUMED) if key in lease.annotations}
        self.lost = _still_lost(self.lost if lease.uid == self._uid else self._annotations, stored)
        self._uid, ours = lease.uid, stored | self.lost
        if ours == self._annotations:
            return
        before, self._annotations, self.state = self.state, ours, HoldState.read(ours)
        moment = Moment(self._context.clock.now(), self._api.greatest_server_offset())
        dates = self.state.brake.nodes.values()
        self._begun = {date: self._begun.get(date, moment.no_later_than(date.timestamp())) for date in dates}
        self._requested.clear()  # Whoever still needs to asks again.
        (self._unpaused.clear if self.pause else self._unpaused.set)()
        self._log_change(before)
        self.on_change()

    def to_save(self) -> Mapping[str, str]:
        """All of the state, so that it also outlives a deletion of the Lease."""
        settings = self._context.settings
        leader = Leader(
            settings.identity,
            settings.evict,
            tuple(settings.profiles),
            settings.namespace,
            self.webhook_called,
            settings.respect_pdb,
            self.brake_limit,
            None if settings.evict_rate == math.inf else settings.evict_rate,
            settings.preempt.value,
            any(profile is not DEFAULT_PROFILE for profile in settings.profiles.values()),
            "" if settings.reserve_after == RESERVE_AFTER_SECONDS else show_reserve_after(settings.reserve_after),
        )
        annotations = self._annotations | {LEADER: encode(leader)}
        if not self.state.brake.engaged and (brake := self._next_brake()) != self.state.brake:
            annotations[BRAKE] = encode(brake)
        return annotations

    def _next_brake(self) -> Brake:
        context, nodes = self._context, self.counted_nodes()
        now = api_time(context.clock.now() - self._api.server_offset())
        for name in self._requested:
            if name not in nodes and len(nodes) >= self.brake_limit:
                return Brake(context.settings.identity, now, nodes, engaged=True)
            nodes[name] = now
        return Brake(nodes=nodes)

    def _observe_reply(self, body: bytes) -> None:
        self.observe(LEASE.decode(body))

    def _log_change(self, before: HoldState) -> None:
        log, (pause, brake, resume, _) = self._context.log, self.state
        if pause and pause != before.pause:
            log.warning("paused", by=pause.by, reason=pause.reason)
        if brake.engaged and not before.brake.engaged:
            log.warning("brake engaged", by=brake.by, nodes=sorted(brake.nodes))
        if before.describe() and not self.state.describe():
            log.info("resumed", by=resume.by if resume and resume != before.resume else "")


def _still_lost(lost: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
    """Of what a deleted Lease had, that which the new one lacks. Only a later `resume` makes up for it."""
    if not lost or stored.get(RESUMED) not in (None, lost.get(RESUMED)):
        return {}
    missing = {key: value for key, value in lost.items() if key not in stored}
    old, new = HoldState.read(lost).brake, HoldState.read(stored).brake
    if BRAKE in stored and not new.engaged and (old.engaged or old.nodes.keys() - new.nodes.keys()):
        missing[BRAKE] = encode(replace(old, nodes=old.nodes | new.nodes))
    return missing
