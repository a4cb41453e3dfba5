"""Carries out a rolling maintenance: wave after wave is drained, has a command run for it, and is put back."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from scheduler.commands.drain.marks import DrainMark, Step, digest_of, mark_of, marked, step_of
from scheduler.commands.drain.waves import RollingPlan, Wave, WavePlanner
from scheduler.commands.moving.emptying import by_reason, edit_nodes
from scheduler.commands.moving.evicting import Drain, DrainPolicy, DrainProgress
from scheduler.commands.moving.node_writes import edit_node
from scheduler.commands.moving.polling import CATCH_UP_SECONDS, wait_until
from scheduler.commands.moving.readiness import lacking_ready
from scheduler.forecast.forecaster import Forecaster
from scheduler.kube.api import Api, Refused
from scheduler.kube.credentials import Credentials
from scheduler.model.kinds import NODE
from scheduler.model.node import Node
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.snapshot.forecasting import Snapshot
from scheduler.snapshot.listing import in_parallel
from scheduler.snapshot.sources import on_cluster
from scheduler.workloads.owners import WorkloadKey, workload_of

_NOT_READY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Listener(Protocol):
    def say(self, *lines: str) -> None: ...

    def evicting(self) -> AbstractContextManager[Callable[[DrainProgress], None]]: ...


class _Stopped(Exception):
    """The wave cannot go on, and stays as it is."""


@dataclass
class Maintenance:
    """One command, to be run for each of some nodes while that node is drained."""

    names: Sequence[str]
    command: str
    policy: DrainPolicy
    max_nodes: int
    timeout: float | None  # For each wait. The command is never cut short.
    listener: Listener
    command_output: int | None = None  # The file descriptor for its standard output, if not ours.
    waves: list[Wave] = field(default_factory=list)  # Those that this run has finished.

    def planner(self, forecaster: Forecaster) -> WavePlanner:
        return WavePlanner(forecaster, self.names, self.policy, self.max_nodes, digest_of(self.command))

    def run(self, credentials: Credentials, snapshot: Snapshot) -> str:
        """Returns why it stopped short, if it did."""
        while True:
            plan = self._plan(snapshot)
            if not plan.waves and plan.blocked:
                time.sleep(CATCH_UP_SECONDS)
                plan = self._plan(snapshot)
            if not plan.waves:
                break
            [wave], budgets = plan.waves, BudgetIndex(snapshot.forecaster.cluster.budgets.values())
            self.listener.say("", f"Wave {len(self.waves) + 1}: {', '.join(wave.nodes)}")
            try:
                on_cluster(credentials, partial(self._carry_out, wave, budgets))
            except _Stopped as stop:
                return str(stop)
            self.waves.append(wave)
        if plan.blocked and plan.harms:
            name, why = next(iter(plan.blocked.items()))
            others = f" (nor {len(plan.blocked) - 1:,} more)" if len(plan.blocked) > 1 else ""
            return f"{name} cannot be drained{others}: {why}"
        on_cluster(credentials, lambda api: edit_nodes(api, plan.finished, lambda node: marked(node, None)))
        return ""

    def _plan(self, snapshot: Snapshot) -> RollingPlan:
        snapshot.read_again()
        return self.planner(snapshot.forecaster).plan(lookahead=0)

    async def _carry_out(self, wave: Wave, budgets: BudgetIndex, api: Api) -> None:
        digest = digest_of(self.command)
        ready = {WorkloadKey(it.namespace, it.kind, it.name): it.ready for it in wave.workloads}
        pinned = {WorkloadKey(it.namespace, it.kind, it.name): it.pinned for it in wave.workloads}
        await edit_nodes(api, wave.nodes, partial(self._begun, wave))
        nodes = await in_parallel(partial(_read_node, api), wave.nodes)
        if to_run := [node.name for node in nodes if step_of(node, digest) is not Step.RAN]:
            with self.listener.evicting() as report:
                progress = await Drain(api, to_run, self.policy, budgets).run(report, self.timeout)
            if not progress.is_done:
                raise _Stopped("; ".join(by_reason(progress.remaining)[:3]) or progress.outage)
            await self._wait(lambda: lacking_ready(api, ready, pinned))
            await self._run_commands(api, to_run)
        await self._wait(lambda: _unready_node(api, wave.nodes))
        await edit_nodes(api, wave.nodes, _reopened)
        if any(pinned.values()):
            await self._wait(lambda: lacking_ready(api, ready, {}))
        await edit_nodes(api, wave.nodes, lambda node: marked(node, DrainMark(digest, Step.DONE)))

    def _begun(self, wave: Wave, node: Node) -> Node:
        """The cordon and its mark are one write, so that it is always known whose the cordon is."""
        digest, old = digest_of(self.command), mark_of(node)
        step = step_of(node, digest)
        if step is Step.RAN:
            return node
        if old and step is Step.DRAINING:
            return marked(node, replace(old, command=digest, step=step))
        own = {workload_of(pod) for pod in wave.evictions if pod.node_name == node.name}
        workloads = tuple(it for it in wave.workloads if (it.namespace, it.kind, it.name) in own)
        mark = DrainMark(digest, Step.DRAINING, not node.unschedulable, workloads)
        return marked(replace(node, unschedulable=True), mark)

    async def _run_commands(self, api: Api, names: Sequence[str]) -> None:
        slots, is_interrupted = asyncio.Semaphore(self.max_nodes), False

        async def run(name: str) -> str:
            async with slots:
                return "" if is_interrupted else await self._run_command(api, name)

        running = asyncio.gather(*map(run, names), return_exceptions=True)
        try:
            results = await asyncio.shield(running)
        except asyncio.CancelledError:  # A command that still succeeds is noted, and so is not run again.
            is_interrupted = True
            self.listener.say("Waiting for the command to end. Ctrl-C again to leave now.")
            await running
            raise
        for result in filter(None, results):
            raise result if isinstance(result, BaseException) else _Stopped(result)

    async def _run_command(self, api: Api, name: str) -> str:
        self.listener.say(f"Running the command for {name}")
        process = await asyncio.create_subprocess_shell(
            self.command, stdin=asyncio.subprocess.DEVNULL, stdout=self.command_output, env=os.environ | {"NODE": name}
        )
        if status := await process.wait():
            ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            return f"the command for {name} {ending}"
        await self._wait(lambda: _missing_node(api, name))  # It may have replaced the node, or restarted the server.

        def ran(node: Node) -> Node:
            return marked(node, replace(mark_of(node) or DrainMark(digest_of(self.command), Step.RAN), step=Step.RAN))

        await edit_node(api, name, ran)
        return ""

    async def _wait(self, lacking: Callable[[], Awaitable[str]]) -> None:
        said = set[str]()

        def say_once(line: str) -> None:
            if line not in said:
                said.add(line)
                self.listener.say(line[0].upper() + line[1:])

        if what := await wait_until(lacking, self.timeout, say_once):
            raise _Stopped(f"timed out waiting for {what}")


def _reopened(node: Node) -> Node:
    mark = mark_of(node)
    return marked(replace(node, unschedulable=False), replace(mark, uncordon=False)) if mark and mark.uncordon else node


async def _read_node(api: Api, name: str) -> Node:
    return NODE.decode(await api.request("GET", f"{NODE.path}/{name}"))


async def _missing_node(api: Api, name: str) -> str:
    try:
        await _read_node(api, name)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return f"node {name} to register again"
    return ""


async def _unready_node(api: Api, names: Sequence[str]) -> str:
    for node in await in_parallel(partial(_read_node, api), names):
        if not node.ready or any(taint.key in _NOT_READY_TAINTS for taint in node.taints):
            return f"node {node.name} to be Ready"
    return ""
