"""`podberth rebalance`: move pods that break a rule of their own, or that make the load lopsided."""

from collections.abc import Sequence
from typing import Annotated

import typer

from scheduler.cli import render
from scheduler.cli.flags import with_flags
from scheduler.cli.forecast_view import not_checked
from scheduler.cli.forecasting import ForecastFlags, planning
from scheduler.cli.writing import Terminal, Timeout, Yes, interruptible, parse_timeout
from scheduler.commands.rebalance.moves import Move, RebalancePlan, plan_moves, rebalance_document
from scheduler.commands.rebalance.moving import Rebalance
from scheduler.forecast.harms import describe
from scheduler.model.pod import Pod
from scheduler.workloads.owners import workload_of


@with_flags(ForecastFlags)
def rebalance(
    flags: ForecastFlags,
    even: Annotated[bool, typer.Option("--even", help="Also level lopsided load.")] = False,
    max_moves: Annotated[int, typer.Option(min=0, metavar="N", help="Evict no more pods than this.")] = 50,
    namespace: Annotated[
        str | None, typer.Option("-n", "--namespace", help="Move only this namespace's pods. Default: any.")
    ] = None,
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    timeout: Timeout = "5m",
) -> None:
    """Evict pods that break their own placement rules, if their replacements will land somewhere better."""
    seconds = parse_timeout(timeout)
    terminal = Terminal(flags.as_json, yes=yes, dry_run=dry_run, has_files=bool(flags.inputs))
    snapshot = flags.snapshot()

    def make_plan(moves_left: int) -> RebalancePlan:
        with planning(snapshot.forecaster):
            return plan_moves(snapshot.forecaster, even=even, max_moves=moves_left, namespace=namespace)

    plan, credentials = make_plan(max_moves), snapshot.sources.credentials
    terminal.say(f"Cluster: {snapshot.sources.origin}")
    if not terminal.as_json:
        _show(plan, flags.wide)
    run = Rebalance(max_moves, seconds, terminal.say)
    if credentials and plan.moves and not dry_run:
        terminal.confirm(credentials.context)
        agreed = {move.pod.uid for move in plan.moves}

        def replan(moves_left: int) -> RebalancePlan:
            snapshot.read_again()
            newer = make_plan(moves_left)
            if not (yes or agreed.issuperset(move.pod.uid for move in newer.moves)):
                terminal.say("", "The plan has changed.")
                _show(newer, flags.wide)
                terminal.confirm(credentials.context, declined="No more pods were moved.")
                agreed.update(move.pod.uid for move in newer.moves)
            return newer

        terminal.say("")
        with interruptible("Run the same command again to go on."):
            plan = run.run(credentials, plan, replan)
        plan.moves = run.moves
        terminal.say(
            "", f"Stopped: {run.stopped}" if run.stopped else f"Done: {render.counted(len(run.moves), 'pod')} moved."
        )
    document = rebalance_document(snapshot.sources, plan, done=not (dry_run or run.stopped), stopped=run.stopped)
    terminal.finish(document, has_failed=bool(run.stopped))


def _show(plan: RebalancePlan, wide: bool) -> None:
    def moved(move: Move) -> Sequence[object]:
        return [move.pod.key, move.pod.node_name, move.to, move.why]

    def stuck(group: list[tuple[Pod, str]]) -> Sequence[object]:
        pod, why = group[0]
        return [
            pod.namespace,
            workload_of(pod),
            len(group),
            render.few(sorted({it.node_name for it, _ in group}), 2),
            why,
        ]

    if plan.moves:
        render.show("", *render.short_table(["MOVE", "FROM", "TO", "WHY"], plan.moves, moved, wide))
    if groups := render.grouped(plan.stuck, lambda item: (workload_of(item[0]), item[1])):
        render.show(
            "", *render.short_table(["NAMESPACE", "STUCK", "PODS", "ON", "WHY"], groups, stuck, wide, right=["PODS"])
        )
    render.show("", *not_checked(plan.unchecked, wide))
    if plan.accepted:
        render.show(f"Accepted: {describe(plan.accepted)}.")
    render.show(f"{render.counted(len(plan.moves), 'pod')} to move, {len(plan.stuck):,} stuck.")
