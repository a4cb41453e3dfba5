"""Assertions about what happens in time."""

import time

POLL_SECONDS = 0.05


def eventually(check, what="the condition", timeout=30):
    """Poll until `check` returns something true, and return that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(POLL_SECONDS)
    return result


def consistently(check, what="the condition", seconds=1.0):
    """Poll for `seconds`, and fail as soon as `check` returns something false."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check(), f"{what} did not hold for {seconds} s"
        time.sleep(POLL_SECONDS)
