"""Spaces evictions out, first come first served."""

import asyncio
import math
from collections import OrderedDict


class Pacer:
    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next_at = -math.inf
        self._last_turn: asyncio.Event | None = None
        self._line: OrderedDict[asyncio.Event, None] = OrderedDict()

    @property
    def is_on(self) -> bool:
        return self._interval > 0

    def wait_needed(self, waiter: asyncio.Event, now: float) -> float:
        """Zero takes a turn. Otherwise the waiter is in line, and is set when it reaches the front."""
        if not self.is_on:
            return 0
        self._line[waiter] = None
        if next(iter(self._line)) is not waiter:
            return math.inf
        if now < self._next_at:
            return self._next_at - now
        self._next_at, self._last_turn = now + self._interval, waiter
        self.leave(waiter)
        return 0

    def refund(self, waiter: asyncio.Event) -> None:
        """The waiter evicted nothing. If the last turn was its own, the next need not wait."""
        if self._last_turn is waiter:
            self._next_at, self._last_turn = -math.inf, None
            self._call_next()

    def leave(self, waiter: asyncio.Event) -> None:
        if waiter in self._line:
            del self._line[waiter]
            self._call_next()

    def _call_next(self) -> None:
        if self._line:
            next(iter(self._line)).set()
