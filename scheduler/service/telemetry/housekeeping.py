"""A timer on the event loop that measures how late it fires, and collects garbage in short steps."""

import asyncio
import ctypes
import gc
import itertools
import sys

from prometheus_client import CollectorRegistry, Histogram

TICK_SECONDS = 0.1
FULL_COLLECTION_SECONDS = 30.0
FULL_COLLECTION_OBJECTS = 60_000  # The collector walks this many in about 20 ms.
# Python counts only the growth, which is none while new records replace old ones.
_TICKS_BETWEEN_COLLECTIONS, _GROWTH_BETWEEN_COLLECTIONS = 5, 20_000
_LAG_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class GarbageCollector:
    """Stands in for Python's automatic collection, which would walk the whole cluster table in one pause.

    Whenever many objects have survived, they are frozen, and never walked again. Reference counts still free them,
    since the table has no cycles. Failed requests do leave cycles, and the few in use at such a moment are never freed.
    """

    def __init__(self) -> None:
        gc.disable()
        gc.freeze()  # Modules and classes are never garbage.
        self._unfrozen = 0  # At most.

    def step(self, *, full: bool = False) -> None:
        self._unfrozen += len(gc.get_objects(generation=0))
        if not full and self._unfrozen < FULL_COLLECTION_OBJECTS:
            gc.collect(0)
            return
        gc.collect()
        self._unfrozen = len(gc.get_objects())
        if self._unfrozen > FULL_COLLECTION_OBJECTS // 2:
            gc.freeze()
            self._unfrozen = 0


async def keep_house(registry: CollectorRegistry) -> None:
    meaning = f"How late a timer of {TICK_SECONDS} s fired."
    lag = Histogram("podberth_event_loop_lag_seconds", meaning, buckets=_LAG_BUCKETS, registry=registry)
    loop, collector = asyncio.get_running_loop(), GarbageCollector()
    now = collected_at = loop.time()
    for ticks in itertools.count():
        due = now + TICK_SECONDS  # Counted from before the last collection, so that a slow one shows as lag.
        await asyncio.sleep(due - loop.time())
        now = loop.time()
        lag.observe(max(now - due, 0))
        full = now > collected_at + FULL_COLLECTION_SECONDS
        if full or ticks % _TICKS_BETWEEN_COLLECTIONS == 0 or gc.get_count()[0] > _GROWTH_BETWEEN_COLLECTIONS:
            collector.step(full=full)
        if full:
            collected_at = now
            loop.run_in_executor(None, _give_back_memory)


def _give_back_memory() -> None:
    """glibc keeps what is freed: without this, resident memory creeps up."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
