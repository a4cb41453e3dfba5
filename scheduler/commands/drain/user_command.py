"""Runs the command of `drain --exec` for some nodes, and never leaves it running unless told to twice."""

import os
import subprocess
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from scheduler.commands.drain import lock
from scheduler.commands.moving.loop import Loop
from scheduler.commands.moving.marks import Marks, digest_of

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class UserCommand:
    text: str
    marks: Marks
    max_nodes: int
    output: int | None = None  # The file descriptor for its standard output, if not ours.

    def lock_name(self, loop: Loop) -> str:
        return digest_of(f"{loop.credentials.server} {self.marks.selection}")

    def run(
        self,
        loop: Loop,
        names: Collection[str],
        lock_descriptor: int,
        on_news: Callable[[dict[str, int]], None],
    ) -> dict[str, int]:
        """Returns the exit statuses. `on_news` gets those so far as each ends, and regularly in between."""
        loop.interrupts.check()
        loop.say(*(f"Running the command for {name}" for name in names))
        processes = {
            name: subprocess.Popen(
                self.text,
                shell=True,
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                env=os.environ | {"NODE": name},
                pass_fds=[lock_descriptor],
            )
            for name in names
        }
        told, told_at, has_said = 0, time.monotonic(), False
        while len(ended := {it: status for it in names if (status := processes[it].poll()) is not None}) < len(names):
            if loop.interrupts.received and not has_said:
                loop.say("Waiting for the command to end. Ctrl-C again to leave now.")
                has_said = True
            if len(ended) > told or time.monotonic() > told_at + lock.RENEW_SECONDS:
                told, told_at = len(ended), time.monotonic()
                on_news(ended)
            time.sleep(_POLL_SECONDS)
        lock.release(lock_descriptor)
        return ended
