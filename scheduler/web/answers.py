"""The JSON that the page asks for."""

import asyncio
import gc
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import msgspec

from scheduler.commands.page.cluster import StillCluster
from scheduler.commands.page.pending import PendingWorkloads
from scheduler.commands.page.what_if import NodeAction, what_if_document
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import Sources

Document = dict[str, Any]
_Table = TypeVar("_Table")

_MAX_AGE_SECONDS = 10  # Some answers depend on the time, such as whether a scheduler's Lease has expired.
_PENDING_REST = 3  # After judging the waiting pods, it rests this many times as long before it does so again.


class WhatIfRequest(msgspec.Struct):
    action: NodeAction
    nodes: list[str]
    taint: str = ""


class _Kept(Generic[_Table]):
    """Something that is costly to build from the cluster, kept until that changes."""

    def __init__(
        self, cluster: StillCluster, build: Callable[[Sources], _Table], worker: ThreadPoolExecutor, rest: float
    ) -> None:
        self._cluster, self._build, self._worker, self._rest = cluster, build, worker, rest
        self._table: _Table | None = None
        self._revision, self._built_at, self._cost = 0, -math.inf, 0.0
        self._lock = asyncio.Lock()

    async def ask(self, question: Callable[[_Table], Document]) -> Document:
        loop = asyncio.get_running_loop()
        async with self._lock:
            if self._table is None or self._is_stale():
                began, self._revision, self._table = time.monotonic(), self._cluster.revision, None
                self._table = await loop.run_in_executor(self._worker, self._build, self._cluster.sources())
                gc.unfreeze()  # Loading freezes what it makes, which suits only a command that soon ends.
                self._built_at = time.monotonic()
                self._cost = self._built_at - began
            return await loop.run_in_executor(self._worker, question, self._table)

    def _is_stale(self) -> bool:
        age = time.monotonic() - self._built_at
        may_differ = self._revision != self._cluster.revision or (self._cluster.is_live and age > _MAX_AGE_SECONDS)
        return may_differ and age >= self._rest * self._cost


class Answers:
    """Placement runs on a thread of its own, so that the map keeps up with the cluster meanwhile."""

    def __init__(self, cluster: StillCluster, schedulers: Schedulers, flags: Sequence[str]) -> None:
        """`flags` make kubectl reach this cluster."""
        self._cluster, self._flags = cluster, flags
        worker = ThreadPoolExecutor(1)
        self._pending = _Kept(cluster, lambda sources: PendingWorkloads(sources, schedulers), worker, _PENDING_REST)
        self._forecaster = _Kept(cluster, lambda sources: load_forecaster(sources, schedulers), worker, 0)

    def state(self, since: int) -> Document:
        """It has `nodes` once the cluster has been read."""
        cluster, node_map = self._cluster, self._cluster.node_map
        state = {
            "origin": cluster.given.origin,
            "live": cluster.is_live,
            "doubt": cluster.doubt(),
            "pods": node_map.pod_count,
        }
        if not cluster.is_synced():
            return state
        counts = {"waiting": node_map.waiting_count, "evictions": len(cluster.board.entries())}
        news = {"revision": cluster.revision, "warnings": cluster.warnings()}
        return state | counts | news | node_map.changes(since, cluster.revision)

    def search(self, text: str) -> Document:
        return self._cluster.node_map.search(text)

    def node(self, name: str) -> Document:
        return {"pods": self._cluster.node_map.pods_on(name)}

    def evictions(self) -> Document:
        return self._cluster.countdowns()

    async def pending(self) -> Document:
        return await self._pending.ask(PendingWorkloads.document)

    async def explain(self, name: str) -> Document:
        return await self._pending.ask(lambda pending: pending.answer(name))

    async def what_if(self, asked: WhatIfRequest) -> Document:
        return await self._forecaster.ask(
            lambda loaded: what_if_document(*loaded, asked.action, asked.nodes, asked.taint, self._flags)
        )
