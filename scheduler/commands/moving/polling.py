"""Asks the API server again and again, and less often while nothing changes."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from scheduler.kube.api import KubeError

SHORTEST_PAUSE = 0.25
# What controllers derive, such as a budget's status, follows a change within this time.
CATCH_UP_SECONDS = 2.0
LONGEST_PAUSE = 5.0  # As `kubectl drain` waits after a refused eviction.


class Poller:
    """The pauses of one wait. Each is twice the last, until there is news."""

    def __init__(self, timeout: float | None) -> None:
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self._seconds = SHORTEST_PAUSE
        self._state: object = None

    async def pause(self, state: object) -> bool:
        """`state` is what the last look found. Returns False, at once, if the time is up."""
        self._seconds = min(2 * self._seconds, LONGEST_PAUSE) if state == self._state else SHORTEST_PAUSE
        self._state = state
        if (left := self._deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(self._seconds, left))
        return left > 0


async def wait_until(
    lacking: Callable[[], Awaitable[str]], timeout: float | None, on_wait: Callable[[str], None] = lambda line: None
) -> str:
    """Waits, through outages, until nothing is `lacking`. Returns what still is when the time is up."""
    poller = Poller(timeout)
    while True:
        try:
            what = await lacking()
        except KubeError as fault:
            if not fault.is_retriable:
                raise
            what = f"the API server: {fault}"
        if not what:
            return ""
        on_wait(f"waiting for {what}")
        if not await poller.pause(what):
            return what
