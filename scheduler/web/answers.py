"""The JSON that the page asks for."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import msgspec

from scheduler.commands.documents import Document
from scheduler.commands.page.cluster import StillCluster
from scheduler.commands.page.countdowns import countdowns_document
from scheduler.commands.page.node_map import Tile
from scheduler.commands.page.offers import Offers
from scheduler.commands.page.pending import PendingWorkloads
from scheduler.commands.page.what_if import NodeAction, what_if_document
from scheduler.forecast.harms import Accepted
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.memory import let_go
from scheduler.snapshot.sources import Sources

_Table = TypeVar("_Table")

_MAX_AGE_SECONDS = 10  # Some answers depend on the time, such as whether a scheduler's Lease has expired.
_PENDING_DELAY = 3  # After judging the waiting pods, it waits this many times as long before it does so again.


class WhatIfRequest(msgspec.Struct):
    action: NodeAction
    nodes: list[str]
    taint: str = ""


class State(Document):
    origin: str
    live: bool
    doubt: str
    pods: int


class SyncedState(State):
    waiting: int
    evictions: int
    revision: int
    warnings: list[str]
    outages: list[str]
    complete: bool
    nodes: list[Tile]
    removed: list[str]


class _Kept(Generic[_Table]):
    """Something that is costly to build from the cluster, kept until that changes."""

    def __init__(
        self, cluster: StillCluster, build: Callable[[Sources], _Table], worker: ThreadPoolExecutor, delay: float
    ) -> None:
        self._cluster, self._build, self._worker, self._delay = cluster, build, worker, delay
        self._table: _Table | None = None
        self._revision, self._built_at, self._cost = 0, -math.inf, 0.0
        self._lock = asyncio.Lock()

    async def ask(self, question: Callable[[_Table], Document]) -> Document:
        loop = asyncio.get_running_loop()
        async with self._lock:
            if self._table is None or self._is_stale():
                began, self._revision, self._table = time.monotonic(), self._cluster.revision, None
                self._table = await loop.run_in_executor(self._worker, self._rebuild, self._cluster.sources())
                self._built_at = time.monotonic()
                self._cost = self._built_at - began
            return await loop.run_in_executor(self._worker, question, self._table)

    def _rebuild(self, sources: Sources) -> _Table:
        let_go()
        return self._build(sources)

    def _is_stale(self) -> bool:
        age = time.monotonic() - self._built_at
        may_differ = self._revision != self._cluster.revision or (self._cluster.is_live and age > _MAX_AGE_SECONDS)
        return may_differ and age >= self._delay * self._cost


class Answers:
    """Placement runs on a thread of its own, so that the map keeps up with the cluster meanwhile."""

    def __init__(self, cluster: StillCluster, schedulers: Schedulers, accepted: Accepted, offers: Offers) -> None:
        self._cluster, self._offers = cluster, offers
        worker = ThreadPoolExecutor(1)
        self._pending = _Kept(cluster, lambda it: PendingWorkloads(it, schedulers, offers), worker, _PENDING_DELAY)
        self._forecaster = _Kept(cluster, lambda sources: load_forecaster(sources, schedulers, accepted), worker, 0)

    def state(self, since: int) -> State:
        cluster, node_map = self._cluster, self._cluster.node_map
        known = cluster.given.origin, cluster.is_live, cluster.doubt(), node_map.pod_count
        if not cluster.is_synced():
            return State(*known)
        counts = node_map.waiting_count, len(cluster.due_list.entries()), cluster.revision
        said = cluster.warnings(), [outage.message for outage in node_map.outages()]
        return SyncedState(*known, *counts, *said, not since, *node_map.changes(since, cluster.revision))

    def search(self, text: str) -> Document:
        return self._cluster.node_map.search(text)

    def node(self, name: str) -> Document:
        return self._cluster.node_map.pods_on(name)

    def evictions(self) -> Document:
        return countdowns_document(self._cluster.due_list, self._offers)

    async def pending(self, search: str) -> Document:
        return await self._pending.ask(lambda pending: pending.document(search))

    async def explain(self, name: str) -> Document:
        return await self._pending.ask(lambda pending: pending.answer(name))

    async def what_if(self, asked: WhatIfRequest) -> Document:
        return await self._forecaster.ask(
            lambda loaded: what_if_document(loaded, asked.action, asked.nodes, asked.taint, self._offers)
        )
