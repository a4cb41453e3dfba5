"""Gives back what was booked for an admitted write that never came."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable

from scheduler.kube.api import KubeError
from scheduler.kube.clock import Clock

BOOKED_SECONDS = 10.0  # By then an admitted write has been stored, or a later step has refused it.

# Reads the object, and says whether its booking has ended. One that the watch is merely late with stays.
Check = Callable[[], Awaitable[bool]]


class Expiry:
    def __init__(self, clock: Clock, on_change: Callable[[], None]) -> None:
        self._clock = clock
        self._on_change = on_change
        self._checks: deque[tuple[float, Check]] = deque()

    def add(self, check: Check) -> None:
        self._checks.append((self._clock.now() + BOOKED_SECONDS, check))

    async def run(self) -> None:
        clock, checks = self._clock, self._checks
        while True:
            await asyncio.sleep(max(checks[0][0] - clock.now(), 0.1) if checks else BOOKED_SECONDS)
            while checks and checks[0][0] <= clock.now():
                _, check = checks.popleft()
                with contextlib.suppress(KubeError):
                    if await check():
                        self._on_change()
                        continue
                self.add(check)
