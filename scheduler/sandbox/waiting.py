"""Polling with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from scheduler.sandbox.errors import SandboxError

T = TypeVar("T")


def wait_for(check: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Call `check` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > deadline:
            raise SandboxError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(0.05)
    return result
