"""`podberth drain`: empty nodes for maintenance, at once or in waves around a command."""

import sys
import time
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NoReturn

import typer

from scheduler.advice.notation import parse_selector
from scheduler.cli import completion, options, render
from scheduler.cli.flags import with_flags
from scheduler.cli.forecast_view import show_forecast
from scheduler.cli.forecasting import DeleteEmptyDirData, Force, ForecastFlags, planning
from scheduler.cli.kubectl_style import SERVER_DRY_RUN, parse_duration
from scheduler.cli.moving import GO_ON, moving, nodes_to_clear, refuse_losses, show_plan, some_nodes
from scheduler.cli.spare_view import AtMax, Survive, spare_lines
from scheduler.cli.waves_view import show_waves
from scheduler.cli.writing import DryRun, Terminal, Timeout, Yes
from scheduler.commands.capacity.spare import SpareQuestion, plan_spare
from scheduler.commands.capacity.spare_search import Conditions
from scheduler.commands.drain.document import drain_document, spare_document
from scheduler.commands.drain.maintenance import Maintenance
from scheduler.commands.drain.server_dry_run import server_refusals
from scheduler.commands.drain.spare import SpareDrain
from scheduler.commands.drain.user_command import UserCommand
from scheduler.commands.moving.at_once import AtOnce, Outcome
from scheduler.commands.moving.cordons import cordoned_for_good
from scheduler.commands.moving.emptying import DrainPolicy, draining
from scheduler.commands.moving.evictions import Evictions, Removal
from scheduler.commands.moving.marks import Marks, digest_of
from scheduler.commands.plan import chosen_nodes
from scheduler.forecast.change import Change
from scheduler.forecast.harms import HarmKind
from scheduler.model.errors import UserError
from scheduler.model.labels import Selector
from scheduler.model.node import Node
from scheduler.snapshot.forecasting import Snapshot
from scheduler.snapshot.sources import on_cluster

_GO_ON = f"Cordoned nodes stay so. {GO_ON}"
_STDERR = 2


@with_flags(ForecastFlags)
def drain(
    flags: ForecastFlags,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NODE...", autocompletion=completion.nodes, help="The nodes to drain.")
    ] = None,
    selector: options.NodeSelector = None,
    spare: Annotated[
        bool, typer.Option("--spare", help="Drain those of the nodes, or of all, that `capacity spare` finds.")
    ] = False,
    survive: Survive = None,
    at_max: AtMax = False,
    command: Annotated[
        str | None,
        typer.Option("--exec", metavar="COMMAND", help="Go in waves: run this shell command for $NODE, then uncordon."),
    ] = None,
    max_nodes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Drain so many at a time. Default: 1 with --exec, else all.")
    ] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    force: Force = False,
    delete_emptydir_data: DeleteEmptyDirData = False,
    ignore_daemonsets: Annotated[
        bool, typer.Option("--ignore-daemonsets", help="Accepted as in kubectl. Their pods always stay.")
    ] = False,
    pod_selector: Annotated[str | None, typer.Option(metavar="SELECTOR", help="Evict only these pods.")] = None,
    grace_period: Annotated[int, typer.Option(metavar="SECONDS", help="For each pod. Below 0, its own.")] = -1,
    timeout: Timeout = "0",
    disable_eviction: Annotated[
        bool, typer.Option("--disable-eviction", help="Delete the pods, and accept that this breaks budgets.")
    ] = False,
    skip_wait_for_delete_timeout: Annotated[
        int, typer.Option(metavar="SECONDS", help="Go on without a pod that is this long past its grace period.")
    ] = 0,
    chunk_size: Annotated[int, typer.Option(hidden=True)] = 0,  # Accepted as in kubectl.
    asks_server: Annotated[bool, typer.Option(SERVER_DRY_RUN, hidden=True)] = False,
) -> None:
    """Cordon nodes and evict their pods, after showing where those would go. Honours budgets."""
    wanted, pods = parse_selector(selector), parse_selector(pod_selector)
    if not (names or wanted.requirements or spare):
        raise UserError("name the nodes, select them with -l, or give --spare")
    if (survive or at_max) and not spare:
        raise UserError("--survive and --at-max are conditions for --spare")
    if spare and (command is not None or max_nodes or pod_selector or disable_eviction):
        raise UserError("--spare goes without --exec, --max-nodes, --pod-selector and --disable-eviction")
    if command is not None and not command.strip():
        raise UserError("--exec is empty: give the command to run for each node")
    if command and sys.platform == "win32" and not dry_run:
        raise UserError("--exec needs sh, which Windows lacks: use WSL")
    if asks_server and flags.inputs:
        raise UserError("--dry-run=server is for the cluster as it is: leave out the files")
    seconds = parse_duration("--timeout", timeout) or None
    terminal = Terminal(flags.as_json, yes=yes, dry_run=dry_run or asks_server, has_files=bool(flags.inputs))
    implied = [HarmKind.BROKEN_BUDGET] * disable_eviction
    implied += [HarmKind.STUCK_TERMINATING] * (skip_wait_for_delete_timeout > 0 or grace_period == 0)
    flags.accept = [*(flags.accept or ()), *implied]
    flags.fit_requests_into(seconds)
    snapshot = flags.snapshot(force=force, delete_emptydir_data=delete_emptydir_data)
    policy = DrainPolicy(snapshot.forecaster.accepted, None, pods, disable_eviction, skip_wait_for_delete_timeout)
    evictions = Evictions("drain", Removal(grace_period, disable_eviction))
    run = _Drain(snapshot, terminal, names or [], wanted, policy, evictions, seconds, asks_server, flags.wide)
    if spare:
        run.spare(Conditions(survive or (), at_max))
    if command:
        run.in_waves(command, max_nodes or 1)
    run.at_once(max_nodes)


@dataclass
class _Drain:
    """The three ways to drain, from the plan to the exit status."""

    snapshot: Snapshot
    terminal: Terminal
    names: list[str]
    selector: Selector
    policy: DrainPolicy
    evictions: Evictions
    timeout: float | None
    asks_server: bool
    wide: bool

    def at_once(self, max_nodes: int | None) -> NoReturn:
        snapshot, terminal = self.snapshot, self.terminal
        nodes = nodes_to_clear(snapshot.forecaster, self.names, self.selector, lambda node: node.unschedulable)
        self._introduce(nodes)
        with planning(snapshot.forecaster):
            plan = AtOnce(snapshot.forecaster, nodes, cordoned_for_good, self.policy, may_order=not max_nodes)
        show_plan(terminal, plan, self.wide)
        document = partial(drain_document, snapshot.sources.context, plan, max_nodes)
        if terminal.is_dry_run:
            refused = self._ask_server(plan.forecast.change)
            terminal.finish(document(Outcome(stopped=refused)), has_failed=bool(plan.forecast.harms or refused))
        refuse_losses(plan.forecast.change, self.policy)
        with moving(terminal, snapshot, self.evictions, self.timeout, _GO_ON) as loop:
            plan.carry_out(loop, "its node is drained", max_nodes)
            evicted = render.counted(len(self.evictions.evicted), "pod")
            terminal.say("", f"Done: {evicted} evicted. The nodes stay cordoned.")
        terminal.finish(document(plan.outcome(loop)), has_failed=bool(loop.stopped))

    def spare(self, conditions: Conditions) -> NoReturn:
        snapshot, terminal = self.snapshot, self.terminal
        question = SpareQuestion(self.selector, conditions, self.names)
        with planning(snapshot.forecaster):
            plan = plan_spare(snapshot.forecaster, question, self.policy, snapshot.sources.warnings)
        terminal.say(f"Cluster: {snapshot.sources.origin}")
        if not terminal.as_json:
            render.show(*spare_lines(plan.answer, len(snapshot.forecaster.cluster.nodes), self.wide))
            if plan.answer.nodes:
                show_forecast(plan.forecast, self.wide)
        if stale := sorted(set(plan.cordoned) - set(plan.answer.nodes)):
            terminal.say(f"To uncordon, after an earlier run: {some_nodes(stale)}")
        run = SpareDrain(question, self.policy, plan)
        document = partial(spare_document, snapshot.sources.context, plan, run.given_back)
        if terminal.is_dry_run or not (plan.answer.nodes or stale):
            refused = self._ask_server(plan.forecast.change)
            terminal.finish(document(Outcome(not terminal.is_dry_run, refused)), has_failed=bool(refused))
        with moving(terminal, snapshot, self.evictions, self.timeout, _GO_ON) as loop:
            run.run(loop)
            evicted, drained = len(self.evictions.evicted), len(run.plan.answer.nodes)
            terminal.say(
                "", f"Done: {render.counted(evicted, 'pod')} evicted, {render.counted(drained, 'node')} cordoned."
            )
        terminal.finish(document(run.outcome(loop)), has_failed=bool(loop.stopped))

    def in_waves(self, text: str, max_nodes: int) -> NoReturn:
        snapshot, terminal, context = self.snapshot, self.terminal, self.snapshot.sources.context
        marks = Marks(digest_of(text), digest_of(f"{sorted(set(self.names))} {self.selector}"))
        self._introduce(nodes := self._nodes_of(marks))
        command = UserCommand(text, marks, max_nodes, _STDERR if terminal.as_json else None)
        maintenance = Maintenance([node.name for node in nodes], command, self.policy)
        with planning(snapshot.forecaster):
            plan = maintenance.plan(snapshot.forecaster)
        if not terminal.as_json:
            show_waves(plan, self.wide)
        change = draining(snapshot.forecaster.cluster, filter(marks.is_to_do, nodes), self.policy)
        if terminal.is_dry_run:
            refused = self._ask_server(change)
            terminal.finish(plan.document(context, None, refused), has_failed=bool(plan.harms or refused))
        refuse_losses(change, self.policy)
        with moving(terminal, snapshot, self.evictions, self.timeout, _GO_ON) as loop:
            maintenance.run(loop, plan)
            terminal.say("", f"Done: {render.counted(len(maintenance.waves), 'wave')}.")
        plan.blocked = maintenance.left_out
        terminal.finish(plan.document(context, maintenance.waves, loop.stopped), has_failed=bool(loop.stopped))

    def _nodes_of(self, marks: Marks) -> list[Node]:
        """With those that the command has renamed or relabelled, which an earlier run may have left cordoned."""
        forecaster, now = self.snapshot.forecaster, time.monotonic() - self.snapshot.sources.moment.server_offset
        earlier = [node for node in forecaster.nodes() if marks.has_run_for(node)]
        try:
            chosen = nodes_to_clear(forecaster, self.names, self.selector, lambda it: bool(earlier or it.drain_mark))
        except UserError:
            if not earlier:
                raise
            chosen = []
        marks.judge_ages({node.name: node for node in earlier + chosen}.values(), now)
        nodes = {node.name: node for node in [it for it in earlier if it.name not in marks.outdated] + chosen}
        return [nodes[name] for name in sorted(nodes)] or chosen_nodes(forecaster, self.names, self.selector)

    def _introduce(self, nodes: list[Node]) -> None:
        self.terminal.say(f"Cluster: {self.snapshot.sources.origin}", f"Drain {some_nodes([it.name for it in nodes])}")

    def _ask_server(self, change: Change) -> str:
        """Returns the first of its refusals."""
        if not (self.asks_server and (credentials := self.snapshot.sources.credentials)):
            return ""
        refused = on_cluster(credentials, partial(server_refusals, change, self.evictions.removal))
        self.terminal.say(*refused[: render.MOST_ROWS] or ["The API server would allow each cordon and eviction."])
        return next(iter(refused), "")
