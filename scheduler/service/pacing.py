"""Spaces evictions out, first come first served."""

import asyncio
import math
from collections import OrderedDict


class Pacer:
    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next_at = -math.inf
        self._line: OrderedDict[asyncio.Event, None] = OrderedDict()

    def wait_needed(self, waiter: asyncio.Event, now: float) -> float:
        """Zero takes a turn. Otherwise the waiter is in line, and is set when it reaches the front."""
        if not self._interval:
            return 0
        self._line[waiter] = None
        if next(iter(self._line)) is not waiter:
            return math.inf
        if now < self._next_at:
            return self._next_at - now
        self._next_at = now + self._interval
        self.leave(waiter)
        return 0

    def refund(self) -> None:
        """The last turn evicted nothing."""
        self._next_at -= self._interval
        self._call_next()

    def leave(self, waiter: asyncio.Event) -> None:
        if waiter in self._line:
            del self._line[waiter]
            self._call_next()

    def _call_next(self) -> None:
        if self._line:
            next(iter(self._line)).set()
