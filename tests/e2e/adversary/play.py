"""Plays a user who runs one command until it succeeds, while the adversary interferes."""

import asyncio
import os
import pty
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field

from scheduler.sandbox.podberth_process import COMMAND
from tests.e2e.adversary.adversary import Adversary, Link
from tests.e2e.adversary.scenario import SLOTS
from tests.e2e.adversary.world import NODES

USERS = "podberth-users"
HOSTILE_RUNS = 2
# It logs its own start and end, and waits for the adversary to play its effect and give its exit status.
_EXEC = (
    'cd {folder}; echo "start $NODE $$ $(date +%s.%N)" >> commands; mkfifo $$; echo "@ $NODE $$ @"; read status < $$; '
    'echo "end $NODE $$ $(date +%s.%N) $status" >> commands; exit $status'
)


@dataclass
class Run:
    """One start of the command, as its user saw it."""

    timeout: float
    began: float = field(default_factory=time.time)
    ended: float = 0
    status: int | None = None
    signal: int | None = None
    output: str = ""
    answers: list = field(default_factory=list)  # When each yes was typed, and the output until then.


class Play:
    def __init__(self, plane, world, folder, bug=None):
        self.runs = []
        self._plane, self._world, self._scenario, self._folder = plane, world, world.scenario, folder
        self._program = [sys.executable, "-m", "tests.e2e.adversary.bugs", bug] if bug else COMMAND
        self._hostile_only = bug is not None
        self._link = Link(plane.port)
        self.adversary = Adversary(world, self._link, self._send_signal)
        self._process, self._readers = None, []

    async def run(self):
        world, adversary = self._world, self.adversary
        await world.build()
        self._chosen = sorted(name for name, node in world.nodes.items() if "chosen" in node["metadata"]["labels"])
        if self._scenario.command == "rebalance":
            await self._unbalance()
        elif self._scenario.command == "make-room":
            await world.add_pod("large", "bare", cpu=str(SLOTS))
        world.on_cordon, world.on_eviction = lambda: adversary.notice("cordon"), lambda: adversary.notice("eviction")
        async with await asyncio.start_server(self._link.serve, "127.0.0.1", 0) as server:
            user = self._plane.certificate_user(world.name, ["system:masters", USERS])
            address = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            self._kubeconfig = self._plane.write_kubeconfig(world.name, user, server=address)
            try:
                for _ in range(HOSTILE_RUNS):
                    if await self._start(self._scenario.timeout, self._scenario.asks):
                        break
                else:
                    if not self._hostile_only:
                        await adversary.heal()
                        await self._start(60, asks=False)
                        if self._names_a_deleted_node():
                            await self._start(60, asks=False)
                await adversary.stop()
                await asyncio.gather(*self._readers)
            finally:
                self._send_signal(signal.SIGKILL)

    async def _unbalance(self):
        await self._world.add_node()
        for name in self._chosen:
            patch = {"spec": {"taints": [{"key": "old", "effect": "NoSchedule"}]}}
            await self._world.call("PATCH", f"{NODES}/{name}", patch)

    def _names_a_deleted_node(self):
        """podberth cannot tell that from a typing mistake, so the user leaves the name out."""
        return bool(self.runs) and "there is no node named" in self.runs[-1].output

    def _arguments(self):
        """None once all the nodes are gone."""
        scenario, world = self._scenario, self._world
        if scenario.verb == "rebalance":
            make_room = ["--make-room"] * (scenario.command == "make-room")
            return ["rebalance", *make_room, "-n", world.namespace, *scenario.flags]
        if self._names_a_deleted_node():
            self._chosen = [name for name in self._chosen if name in world.nodes]
        nodes = ["-l", f"chosen={world.name}"] if scenario.by_selector else self._chosen
        if scenario.command == "dedicate":
            return ["dedicate", *nodes, "--taint=team=ml"]
        if scenario.command == "spare":
            return ["drain", "--spare", *nodes]
        command = [f"--exec={_EXEC.format(folder=self._folder)}"] if scenario.command == "exec" else []
        return ["drain", *nodes, f"--max-nodes={scenario.max_nodes}", *command, *scenario.flags]

    async def _start(self, timeout, asks):
        """Returns whether there is nothing more to do."""
        await self._world.until(lambda: not (self._link.refusals or self._link.losses), "the connection")
        if self._scenario.verb != "rebalance" and self._world.nodes.keys().isdisjoint(self._chosen):
            return True
        flags = [f"--timeout={timeout}", "--wide", f"--kubeconfig={self._kubeconfig}", *([] if asks else ["--yes"])]
        arguments, (keyboard, terminal) = self._arguments(), pty.openpty()
        self.runs.append(run := Run(timeout))
        self._process = process = subprocess.Popen(  # noqa: ASYNC220 - asyncio's would wait for its orphans too.
            [*self._program, *arguments, *flags],
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"TMPDIR": str(self._folder)},
        )
        os.close(terminal)
        self._readers.append(asyncio.create_task(self._read(run, process.stdout, keyboard)))
        await self._world.until(lambda: process.poll() is not None, "the command to end")
        run.ended, run.status = time.time(), process.returncode
        await asyncio.sleep(0.1)
        return run.status == 0

    def _send_signal(self, number):
        if self._process and self._process.poll() is None and self.runs[-1].signal is None:
            self.runs[-1].signal = number
            self._process.send_signal(number)

    async def _read(self, run, pipe, keyboard):
        reader, commands, questions = asyncio.StreamReader(), {}, 0
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
        while chunk := await reader.read(1 << 16):
            run.output += chunk.decode(errors="replace")
            for node, pid in re.findall(r"@ (\S+) (\d+) @", run.output):
                commands[pid] = commands.get(pid) or asyncio.create_task(self._finish_command(node, pid))
            if run.output.count("Go ahead on") > questions:
                questions += 1
                await asyncio.gather(*self.adversary.notice("prompt"))
                await asyncio.sleep(0.3)
                is_yes = questions == 1 or self._scenario.answers_again
                run.answers += [(time.time(), run.output)] * is_yes
                os.write(keyboard, b"y\n" if is_yes else b"n\n")
        await asyncio.gather(*commands.values())
        os.close(keyboard)

    async def _finish_command(self, node, pid):
        status = await self.adversary.run_command(node)
        await asyncio.to_thread((self._folder / pid).write_text, f"{status}\n")
