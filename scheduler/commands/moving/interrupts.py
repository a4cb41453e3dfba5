"""Ctrl-C, SIGTERM and SIGHUP end a command between two steps. A second signal ends it at once."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_NOTICED_WITHIN = 0.05


class Interrupts:
    """The first signal is only noted: an exception from a handler is lost if it comes during a callback."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self._is_idle = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Those that are ignored, as under nohup, stay so."""
        before = {it: signal.signal(it, self._note) for it in _SIGNALS if signal.getsignal(it) is not signal.SIG_IGN}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def idle(self) -> Iterator[None]:
        """For a question, which nothing else would end."""
        self._is_idle = True
        try:
            self.check()
            yield
        finally:
            self._is_idle = False

    def check(self) -> None:
        if self.received:
            raise KeyboardInterrupt

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not self.received and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, _NOTICED_WITHIN))
        self.check()

    def _note(self, number: int, _: object) -> None:
        self.received.append(number)
        if self._is_idle or len(self.received) > 1:
            raise KeyboardInterrupt
