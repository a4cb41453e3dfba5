"""Tells whether a user's command is still running, also after the podberth that started it has been killed.

The command inherits a locked file. A run on another machine cannot see that, and goes by the date of the node's mark.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scheduler.commands.moving.marks import DrainMark

if sys.platform != "win32":  # There is no `sh` there either.
    import fcntl

RENEW_SECONDS = 15.0
EXPIRY_SECONDS = 60.0
_PREFIX = "podberth-drain-"


@contextmanager
def locked(maintenance: str) -> Iterator[tuple[str, int]]:
    """Yields the name of a new lock, and its descriptor. Its file stays, as proof that the commands have ended."""
    descriptor, path = tempfile.mkstemp(prefix=f"{_PREFIX}{maintenance}-")
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield Path(path).name.removeprefix(_PREFIX), descriptor
    finally:
        os.close(descriptor)


def release(descriptor: int) -> None:
    """Or it would stay locked by whatever the commands have left in the background."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def is_running(mark: DrainMark, now: float) -> bool:
    if not re.fullmatch(r"[\w-]{1,64}", mark.running):
        return False
    try:
        return _is_held(Path(tempfile.gettempdir(), _PREFIX + mark.running))
    except OSError:
        return mark.at is not None and now - mark.at.timestamp() < EXPIRY_SECONDS


def is_any_held(maintenance: str) -> bool:
    """For a command that has deleted its node, and the mark with it."""
    for path in _files(maintenance):
        with suppress(OSError):
            if _is_held(path):
                return True
    return False


def remove_released(maintenance: str) -> None:
    """Once no mark names them."""
    for path in _files(maintenance):
        with suppress(OSError):
            if not _is_held(path):
                path.unlink()


def _files(maintenance: str) -> Iterator[Path]:
    return Path(tempfile.gettempdir()).glob(f"{_PREFIX}{maintenance}-*")


def _is_held(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
