"""`podberth drain`: empty nodes for maintenance, at once or in waves around a command."""

from collections.abc import Sequence
from typing import Annotated

import typer

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.flags import with_flags
from scheduler.cli.forecast_view import not_checked, show_forecast
from scheduler.cli.forecasting import DeleteEmptyDirData, Force, ForecastFlags, planning
from scheduler.cli.writing import DryRun, Terminal, Timeout, Yes, interruptible, parse_timeout, refuse, some_nodes
from scheduler.commands.drain.at_once import DrainPlan, plan_drain
from scheduler.commands.drain.maintenance import Maintenance
from scheduler.commands.drain.waves import RollingPlan, Wave
from scheduler.commands.moving.emptying import draining, refusals
from scheduler.commands.moving.evicting import DrainPolicy
from scheduler.commands.plan import chosen_nodes
from scheduler.forecast.harms import describe, tally
from scheduler.model.errors import UserError
from scheduler.snapshot.forecasting import Snapshot
from scheduler.snapshot.sources import on_cluster

_GO_ON = "Cordoned nodes stay so. Run the same command again to go on."
_STDERR = 2


@with_flags(ForecastFlags)
def drain(
    flags: ForecastFlags,
    names: Annotated[list[str] | None, typer.Argument(metavar="NODE...", help="The nodes to drain.")] = None,
    selector: options.NodeSelector = None,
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
) -> None:
    """Cordon nodes and evict their pods, after showing where those would go. Honours budgets."""
    wanted, pods, seconds = parse_selector(selector), parse_selector(pod_selector), parse_timeout(timeout)
    if not (names or wanted.requirements):
        raise UserError("name the nodes, or select them with -l")
    if command is not None and not command.strip():
        raise UserError("--exec is empty: give the command to run for each node")
    terminal = Terminal(flags.as_json, yes=yes, dry_run=dry_run, has_files=bool(flags.inputs))
    snapshot = flags.snapshot(force=force, delete_emptydir_data=delete_emptydir_data)
    policy = DrainPolicy.accepting(snapshot.forecaster.accepted, pods, grace_period)
    nodes = chosen_nodes(snapshot.forecaster, names or (), wanted)
    names = [node.name for node in nodes]
    terminal.say(f"Cluster: {snapshot.sources.origin}", f"Drain {some_nodes(names)}")
    if command:
        maintenance = Maintenance(
            names, command, policy, max_nodes or 1, seconds, terminal, _STDERR if flags.as_json else None
        )
        _in_waves(snapshot, maintenance, terminal, dry_run=dry_run, wide=flags.wide)
    else:
        with planning(snapshot.forecaster):
            plan = plan_drain(snapshot.forecaster, nodes, policy, max_nodes)
        if not flags.as_json:
            show_forecast(plan.forecast, flags.wide)
        _at_once(snapshot, plan, terminal, seconds, dry_run=dry_run)


def _at_once(snapshot: Snapshot, plan: DrainPlan, terminal: Terminal, timeout: float | None, *, dry_run: bool) -> None:
    if dry_run or not (credentials := snapshot.sources.credentials):
        terminal.finish(plan.document(snapshot.sources.context), has_failed=bool(plan.forecast.harms))
    refuse(refusals(plan.forecast.change, plan.policy))
    terminal.confirm(credentials.context)
    with interruptible(_GO_ON), terminal.evicting() as report:
        progress = on_cluster(credentials, lambda api: plan.carry_out(api, report, timeout))
    if progress.is_done:
        terminal.say("", f"Done: {render.counted(len(progress.evicted), 'pod')} evicted. The nodes stay cordoned.")
    else:
        terminal.say_unfinished(progress, _GO_ON)
    terminal.finish(plan.document(credentials.context, progress), has_failed=not progress.is_done)


def _in_waves(snapshot: Snapshot, maintenance: Maintenance, terminal: Terminal, *, dry_run: bool, wide: bool) -> None:
    with planning(snapshot.forecaster):
        plan = maintenance.planner(snapshot.forecaster).plan()
    if not terminal.as_json:
        _show_waves(plan, wide)
    if dry_run or not (credentials := snapshot.sources.credentials):
        terminal.finish(plan.document(snapshot.sources.context), has_failed=bool(plan.harms))
    to_do = [it for it in chosen_nodes(snapshot.forecaster, maintenance.names) if it.name not in plan.finished]
    refuse(refusals(draining(snapshot.forecaster.cluster, to_do, maintenance.policy), maintenance.policy))
    terminal.confirm(credentials.context)
    with interruptible(_GO_ON):
        stopped = maintenance.run(credentials, snapshot)
    ending = f"Stopped: {stopped}" if stopped else f"Done: {render.counted(len(maintenance.waves), 'wave')}."
    terminal.say("", ending, *([_GO_ON] if stopped else []))
    terminal.finish(plan.document(credentials.context, maintenance.waves, stopped), has_failed=bool(stopped))


def _show_waves(plan: RollingPlan, wide: bool) -> None:
    def row(numbered: tuple[int, Wave]) -> Sequence[object]:
        number, wave = numbered
        nodes = render.few(wave.nodes, len(wave.nodes) if wide else 3)
        pinned = render.few((pod.key for pod in wave.pinned), len(wave.pinned) if wide else 3)
        return [number, nodes, len(wave.evictions), pinned or "-"]

    if plan.finished:
        render.show(f"Done by an earlier run: {some_nodes(plan.finished)}")
    if plan.waves:
        headers = ["WAVE", "NODES", "EVICTIONS", "DOWN UNTIL THEIR NODE IS BACK"]
        render.show("", *render.short_table(headers, list(enumerate(plan.waves, 1)), row, wide, right=["EVICTIONS"]))
    if plan.blocked:
        render.show("", *render.short_table(["CANNOT BE DRAINED", "WHY"], list(plan.blocked.items()), list, wide))
    render.show("")
    if returning := [pod.key for wave in plan.waves for pod in wave.returning]:
        render.show(render.cell(f"Replaced on the same node, past the cordon: {render.few(returning)}.", "yellow"))
    render.show(*not_checked(plan.unchecked, wide))
    accepted = f" Accepted: {describe(tally(plan.accepted))}." if plan.accepted else ""
    if plan.harms:
        render.show(render.cell(f"Harm: {describe(tally(plan.harms))}.{accepted}", "bold red"))
    else:
        scope = " in what was checked" if plan.unchecked else ""
        render.show(render.cell(f"No {'other ' * bool(accepted)}harm foreseen{scope}.{accepted}", "bold green"))
