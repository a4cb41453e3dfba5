"""`podberth drain`: empty nodes for maintenance, at once or in waves around a command."""

from collections.abc import Sequence
from typing import Annotated

import typer

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.forecast_view import show_forecast
from scheduler.cli.plan import planning
from scheduler.cli.schedulers import PreemptMode, read_schedulers
from scheduler.cli.sources import gather
from scheduler.cli.writing import (
    DeleteEmptyDirData,
    Dialogue,
    DryRun,
    Force,
    Timeout,
    Yes,
    interruptible,
    parse_timeout,
    refuse,
    some_nodes,
)
from scheduler.commands.drain.maintenance import Maintenance
from scheduler.commands.drain.waves import RollingPlan, Wave, rolling_plan_document, wave_document
from scheduler.commands.moving.emptying import (
    chosen_nodes,
    drain_in_turns,
    draining,
    forecast_drain,
    progress_document,
    refusals,
)
from scheduler.commands.moving.evicting import DrainPolicy, DrainProgress
from scheduler.commands.plan import plan_document
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.forecast.result import describe_harm
from scheduler.kube.api import Api
from scheduler.manifests.files import Inputs
from scheduler.model.errors import UserError
from scheduler.placement.preemption.victims import Preempt
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import Sources, on_cluster

_GO_ON = "Cordoned nodes stay so. Run the same command again to go on."
_STDERR = 2


def drain(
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
    files: options.Files = None,
    recursive: options.Recursive = False,
    kustomize: options.Kustomize = None,
    kube_version: options.KubeVersion = None,
    config: options.SchedulerConfig = None,
    preempt: PreemptMode = Preempt.OWN,
    wide: options.Wide = False,
    output: options.Output = options.Format.TABLE,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Cordon nodes and evict their pods, after showing where those would go. Honours budgets."""
    wanted, inputs, seconds = parse_selector(selector), Inputs(files, recursive, kustomize), parse_timeout(timeout)
    if not (names or wanted.requirements):
        raise UserError("name the nodes, or select them with -l")
    if command is not None and not command.strip():
        raise UserError("--exec is empty: give the command to run for each node")
    policy = DrainPolicy(None, force, delete_emptydir_data, parse_selector(pod_selector), grace_period)
    dialogue = Dialogue(output, yes=yes, dry_run=dry_run, has_files=bool(inputs))
    schedulers = read_schedulers(config, preempt)

    def read() -> tuple[Sources, Forecaster]:
        sources = gather(
            inputs, kubeconfig=kubeconfig, context=context, kinds=FORECAST_KINDS, kube_version=kube_version
        )
        return sources, load_forecaster(sources, schedulers)[0]

    sources, forecaster = read()
    credentials = sources.credentials
    names = [node.name for node in chosen_nodes(forecaster.cluster, names or (), wanted)]
    dialogue.say(f"Cluster: {sources.origin}", f"Drain {some_nodes(names)}")
    document: dict[str, object] = {"cluster": credentials and credentials.context, "done": False}
    refused = refusals(draining(forecaster.cluster, names, policy), policy)
    if command:
        output_to = _STDERR if dialogue.as_json else None
        maintenance = Maintenance(names, command, policy, max_nodes or 1, seconds, dialogue, output_to)
        with planning(forecaster):
            plan = maintenance.planner(forecaster).plan()
        document |= rolling_plan_document(plan)
        harms = plan.harms
        refused = [(pod, why) for pod, why in refused if pod.node_name not in plan.finished]
        if not dialogue.as_json:
            _show_waves(plan, wide)
    else:
        size = max_nodes or len(names)
        turns = [names[start : start + size] for start in range(0, len(names), size)]
        with planning(forecaster):
            forecast = forecast_drain(forecaster, names, policy)
        document |= {"plan": plan_document(forecast), "waves": [{"nodes": turn} for turn in turns]}
        harms = forecast.harms
        if not dialogue.as_json:
            show_forecast(forecast, wide)
    if dry_run or credentials is None:
        if dialogue.as_json:
            render.print_json(document)
        raise typer.Exit(1 if harms else 0)
    refuse(refused)
    dialogue.confirm(credentials.context)

    async def at_once(api: Api) -> DrainProgress:
        with dialogue.evicting() as report:
            return await drain_in_turns(api, forecaster.cluster, turns, policy, report, seconds)

    with interruptible(_GO_ON):
        if command:
            stopped = maintenance.run(credentials, lambda: read()[1])
            document |= {"done": not stopped, "stopped": stopped, "waves": list(map(wave_document, maintenance.waves))}
            ending = f"Stopped: {stopped}" if stopped else f"Done: {render.counted(len(maintenance.waves), 'wave')}."
            dialogue.say("", ending, *([_GO_ON] if stopped else []))
        else:
            progress = on_cluster(credentials, at_once)
            document |= progress_document(progress)
            if progress.is_done:
                dialogue.say(
                    "", f"Done: {render.counted(len(progress.evicted), 'pod')} evicted. The nodes stay cordoned."
                )
            else:
                dialogue.say_unfinished(progress, _GO_ON)
    if dialogue.as_json:
        render.print_json(document)
    raise typer.Exit(0 if document["done"] else 1)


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
    render.show(*(render.cell(f"Not checked: {item.message}.", "yellow") for item in plan.unchecked))
    harms = plan.harms
    parts = [f"{render.counted(count, 'node')} left out"] if (count := harms.pop("blockedNodes", 0)) else []
    if parts := parts + [describe_harm(*harm) for harm in harms.items()]:
        render.show(render.cell(f"Harm: {', '.join(parts)}.", "bold red"))
    else:
        render.show(render.cell(f"No harm foreseen{' in what was checked' if plan.unchecked else ''}.", "bold green"))
