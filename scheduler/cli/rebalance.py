"""`podberth rebalance`: move pods that break a rule of their own, or that make the load lopsided."""

from collections.abc import Sequence
from typing import Annotated

import typer

from scheduler.cli import options, render
from scheduler.cli.plan import planning
from scheduler.cli.schedulers import PreemptMode, read_schedulers
from scheduler.cli.sources import gather
from scheduler.cli.writing import Dialogue, Timeout, Yes, interruptible, parse_timeout
from scheduler.commands.rebalance.moves import Move, RebalancePlan, move_document, plan_moves, stuck_document
from scheduler.commands.rebalance.moving import Rebalance
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.manifests.files import Inputs
from scheduler.model.pod import Pod
from scheduler.placement.preemption.victims import Preempt
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import Sources
from scheduler.workloads.owners import workload_of


def rebalance(
    even: Annotated[bool, typer.Option("--even", help="Also level lopsided load.")] = False,
    max_moves: Annotated[int, typer.Option(min=0, metavar="N", help="Evict no more pods than this.")] = 50,
    namespace: Annotated[
        str | None, typer.Option("-n", "--namespace", help="Move only this namespace's pods. Default: any.")
    ] = None,
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    timeout: Timeout = "5m",
    files: options.Files = None,
    recursive: options.Recursive = False,
    kustomize: options.Kustomize = None,
    kube_version: options.KubeVersion = None,
    config: options.SchedulerConfig = None,
    preempt: PreemptMode = Preempt.OWN,
    wide: options.Wide = False,
    output: options.Output = options.Format.TABLE,
    all_namespaces: options.AllNamespacesAnyway = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Evict pods that break their own placement rules, if their replacements will land somewhere better."""
    inputs, seconds = Inputs(files, recursive, kustomize), parse_timeout(timeout)
    dialogue = Dialogue(output, yes=yes, dry_run=dry_run, has_files=bool(inputs))
    schedulers = read_schedulers(config, preempt)

    def read(moves_left: int) -> tuple[Sources, RebalancePlan]:
        sources = gather(
            inputs, kubeconfig=kubeconfig, context=context, kinds=FORECAST_KINDS, kube_version=kube_version
        )
        forecaster, _ = load_forecaster(sources, schedulers)
        with planning(forecaster):
            return sources, plan_moves(forecaster, even=even, max_moves=moves_left, namespace=namespace)

    sources, plan = read(max_moves)
    credentials, moves = sources.credentials, plan.moves
    dialogue.say(f"Cluster: {sources.origin}")
    if not dialogue.as_json:
        _show(plan, wide)
    run = Rebalance(max_moves, seconds, dialogue.say)
    if credentials and moves and not dry_run:
        dialogue.confirm(credentials.context)
        agreed = {move.pod.uid for move in moves}

        def replan(moves_left: int) -> RebalancePlan:
            _, newer = read(moves_left)
            if not (yes or agreed.issuperset(move.pod.uid for move in newer.moves)):
                dialogue.say("", "The plan has changed.")
                _show(newer, wide)
                dialogue.confirm(credentials.context, declined="No more pods were moved.")
                agreed.update(move.pod.uid for move in newer.moves)
            return newer

        dialogue.say("")
        with interruptible("Run the same command again to go on."):
            plan = run.run(credentials, plan, replan)
        moves = run.moves
        dialogue.say(
            "", f"Stopped: {run.stopped}" if run.stopped else f"Done: {render.counted(len(moves), 'pod')} moved."
        )
    if dialogue.as_json:
        render.print_json(
            {
                "cluster": credentials and credentials.context,
                "moves": list(map(move_document, moves)),
                "stuck": [stuck_document(pod, why) for pod, why in plan.stuck],
                "done": not (dry_run or run.stopped),
                "stopped": run.stopped,
                "unchecked": [item._asdict() for item in plan.unchecked],
                "warnings": sources.warnings,
            }
        )
    raise typer.Exit(1 if run.stopped else 0)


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
    render.show("", *(render.cell(f"Not checked: {item.message}.", "yellow") for item in plan.unchecked))
    render.show(f"{render.counted(len(plan.moves), 'pod')} to move, {len(plan.stuck):,} stuck.")
