"""`podberth rebalance`: move pods that break a rule of their own, make the load lopsided, or keep others Pending."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from scheduler.cli import render
from scheduler.cli.flags import with_flags
from scheduler.cli.forecast_view import not_checked
from scheduler.cli.forecasting import ForecastFlags, planning
from scheduler.cli.kubectl_style import parse_duration
from scheduler.cli.moving import moving, some_nodes
from scheduler.cli.writing import Terminal, Timeout, Yes
from scheduler.commands.moving.evictions import Evictions
from scheduler.commands.rebalance.making_room import MakingRoom
from scheduler.commands.rebalance.movable import Scope
from scheduler.commands.rebalance.moves import Move, RebalancePlan, plan_moves, rebalance_document
from scheduler.commands.rebalance.moving import Rebalance
from scheduler.commands.rebalance.room_plan import plan_room
from scheduler.forecast.harms import describe
from scheduler.model.errors import UserError
from scheduler.model.pod import Pod
from scheduler.workloads.owners import workload_of


@with_flags(ForecastFlags)
def rebalance(
    flags: ForecastFlags,
    even: Annotated[bool, typer.Option("--even", help="Also level lopsided load.")] = False,
    make_room: Annotated[
        bool, typer.Option("--make-room", help="Instead, move the fewest pods after which Pending ones fit.")
    ] = False,
    max_moves: Annotated[int, typer.Option(min=0, metavar="N", help="Evict no more pods than this.")] = 50,
    namespace: Annotated[
        str | None, typer.Option("-n", "--namespace", help="Move only this namespace's pods. Default: any.")
    ] = None,
    allow_downtime: Annotated[
        bool, typer.Option("--allow-downtime", help="With --yes, also move a workload's only pod.")
    ] = False,
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    timeout: Timeout = "5m",
) -> None:
    """Evict pods that break their own placement rules, if their replacements will land somewhere better."""
    if even and make_room:
        raise UserError("--even spreads pods out, and --make-room packs them: give one of the two")
    seconds = parse_duration("--timeout", timeout) or None
    terminal = Terminal(flags.as_json, yes=yes, dry_run=dry_run, has_files=bool(flags.inputs))
    flags.fit_requests_into(seconds)
    snapshot, scope = flags.snapshot(), Scope(even, namespace, allow_downtime or not yes)
    with planning(snapshot.forecaster):
        room = plan_room(snapshot.forecaster, scope, max_moves) if make_room else None
        plan = room or plan_moves(snapshot.forecaster, scope, max_moves)
    document = partial(rebalance_document, snapshot.sources.context, snapshot.sources.warnings)
    terminal.say(f"Cluster: {snapshot.sources.origin}")
    if not terminal.as_json:
        _show(plan, flags.wide)
    if cordoned := room and room.cordoned:
        terminal.say(f"To uncordon, after an earlier run: {some_nodes(cordoned)}")
    if dry_run or not (plan.moves or cordoned):
        terminal.finish(document(plan, done=not dry_run, stopped=""), has_failed=False)
    run = MakingRoom(scope, max_moves, room) if room else Rebalance(scope, max_moves, plan)
    with moving(terminal, snapshot, Evictions("rebalance"), seconds) as loop:
        terminal.say("")
        run.run(loop, partial(_show, wide=flags.wide))
        terminal.say("", f"Done: {render.counted(len(run.moves), 'pod')} moved.")
    run.plan.moves, run.plan.starts = run.moves, run.starts
    terminal.finish(document(run.plan, done=not loop.stopped, stopped=loop.stopped), has_failed=bool(loop.stopped))


def _show(plan: RebalancePlan, wide: bool) -> None:
    def moved(move: Move) -> Sequence[object]:
        return [move.pod.key, move.pod.node_name, move.to, move.why]

    def stuck(group: list[tuple[Pod, str]]) -> Sequence[object]:
        pod, why = group[0]
        return [
            pod.namespace,
            workload_of(pod),
            len(group),
            render.few(sorted({it.node_name or "-" for it, _ in group}), 2),
            why,
        ]

    if plan.moves:
        render.show("", *render.short_table(["MOVE", "FROM", "TO", "WHY"], plan.moves, moved, wide))
    if plan.starts:
        starts = render.short_table(["THEN STARTS", "ON"], plan.starts, lambda it: [it[0].key, it[1]], wide)
        render.show("", *starts)
    if groups := render.grouped(plan.stuck, lambda item: (workload_of(item[0]), item[1])):
        render.show(
            "", *render.short_table(["NAMESPACE", "STUCK", "PODS", "ON", "WHY"], groups, stuck, wide, right=["PODS"])
        )
    render.show("", *not_checked(plan.unchecked, wide))
    if down := [str(workload_of(move.pod)) for move in plan.moves if move.downtime]:
        render.show(render.cell(f"Down while their only pod moves: {render.few(down, len(down))}.", "bold red"))
    if plan.accepted:
        render.show(f"Accepted: {describe(plan.accepted)}.")
    to_start = f"{len(plan.starts):,} to start, " * bool(plan.starts)
    render.show(f"{render.counted(len(plan.moves), 'pod')} to move, {to_start}{len(plan.stuck):,} stuck.")
