"""`podberth run` as a child process: its log, its HTTP endpoints and its signals."""

import http.client
import json
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from scheduler.sandbox.connection import Object
from scheduler.sandbox.processes import ProcessGroup
from scheduler.sandbox.waiting import wait_for

COMMAND = (sys.executable, "-P", "-c", "from scheduler.cli.main import main; main()")


class PodberthProcess:
    def __init__(
        self,
        processes: ProcessGroup,
        kubeconfig: Path,
        flags: Sequence[str] = (),
        *,
        name: str = "podberth",
        env: Mapping[str, str] | None = None,
    ) -> None:
        argv = [*COMMAND, "run", f"--kubeconfig={kubeconfig}", "--listen=127.0.0.1:0", *flags]
        self.child = processes.spawn(name, argv, env, cwd=Path.cwd())  # The flags may hold relative paths.

    def entries(self) -> list[Object]:
        """The log so far."""
        lines = self.child.log.read_bytes().split(b"\n")[:-1]  # The last may be half written.
        return [json.loads(line) for line in lines if line.startswith(b"{")]

    def logged(self, event: str, **fields: object) -> list[Object]:
        """The log entries so far for `event` that have the given values."""
        wanted = {"event": event, **fields}
        return [entry for entry in self.entries() if wanted.items() <= entry.items()]

    def wait_for_log(self, event: str, *, timeout: float = 60, **fields: object) -> Object:
        """The latest such entry, as soon as there is one."""

        def entries() -> list[Object]:
            found = self.logged(event, **fields)
            if not found:
                self.child.ensure_running()
            return found

        return wait_for(entries, f"podberth to log {event!r} {fields or ''}".strip(), timeout)[-1]

    def wait_until_ready(self) -> None:
        def is_ready() -> bool:
            self.child.ensure_running()
            return self.get("/readyz")[0] == http.HTTPStatus.OK

        wait_for(is_ready, "podberth to be ready")

    @cached_property
    def address(self) -> str:
        return str(self.wait_for_log("listening")["address"])

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of `/healthz`, `/readyz` or `/metrics`."""
        connection = http.client.HTTPConnection(self.address, timeout=10)
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()
