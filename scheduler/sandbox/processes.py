"""Child processes, and a private folder for them, that never outlive their parent."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from scheduler.sandbox import janitor
from scheduler.sandbox.errors import SandboxError


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def stop(self, number: signal.Signals = signal.SIGKILL, timeout: float = 30) -> int:
        """Send the signal and return the exit status."""
        self.process.send_signal(number)
        return self.process.wait(timeout)

    def log_tail(self, lines: int = 15) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    def ensure_running(self) -> None:
        if (status := self.process.poll()) is not None:
            raise SandboxError(f"{self.name} exited with status {status}. Its log ends:\n{self.log_tail()}")


class ProcessGroup:
    """The children share a process group with a janitor, out of reach of the terminal's Ctrl-C."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="podberth-"))  # Mode 0700: it will hold credentials.
        self._children: list[Child] = []
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", janitor.__file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def spawn(
        self, name: str, argv: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> Child:
        """Start `argv`, by default in the folder. `env` adds to our environment; output is added to `<name>.log`."""
        log = self.folder / f"{name}.log"
        with log.open("ab") as output:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=cwd or self.folder,
                env={**os.environ, **(env or {})},
                process_group=self._janitor.pid,
            )
        self._children.append(Child(name, process, log))
        return self._children[-1]

    def close(self) -> None:
        self._janitor.communicate()  # Its output closes when it has cleaned up.
        for child in self._children:
            child.process.wait()
