"""Time, handed in so that a simulation can bring its own."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple


class Clock(NamedTuple):
    now: Callable[[], float] = time.monotonic  # Everything is counted on this one.
    wall: Callable[[], float] = time.time  # Only for dates that people read.

    def stamp(self) -> str:
        """The present as the API's MicroTime, which needs exactly six decimals."""
        return datetime.fromtimestamp(self.wall(), UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    """Sleep until the event is set or the time is up, and clear it."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None if seconds == math.inf else max(seconds, 0.001)):
            await event.wait()
    event.clear()
