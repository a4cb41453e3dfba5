"""`podberth dedicate`: reserve nodes for a workload and clear them, within every budget."""

from typing import Annotated

import typer

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.flags import with_flags
from scheduler.cli.forecast_view import show_forecast
from scheduler.cli.forecasting import Force, ForecastFlags, planning
from scheduler.cli.writing import DryRun, Terminal, Yes, interruptible, refuse, some_nodes
from scheduler.commands.dedicate import DedicateDocument, Dedication
from scheduler.commands.moving.emptying import edit_nodes, emptying, refusals
from scheduler.commands.moving.evicting import Drain, DrainProgress
from scheduler.commands.plan import chosen_nodes, plan_document
from scheduler.forecast.change import Change
from scheduler.forecast.harms import HarmKind
from scheduler.kube.api import Api
from scheduler.manifests.yaml_text import as_yaml
from scheduler.model.errors import UserError
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.snapshot.sources import on_cluster

_GO_ON = "Run the same command again to go on, or add --undo to release the nodes."


@with_flags(ForecastFlags)
def dedicate(
    flags: ForecastFlags,
    taint: Annotated[str, typer.Option("--taint", metavar="K=V", help="The taint. Its effect is NoSchedule.")],
    names: Annotated[list[str] | None, typer.Argument(metavar="NODE...", help="The nodes to reserve.")] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="K=V", help="A label for the workload to select.")
    ] = None,
    selector: options.NodeSelector = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take this taint and these labels off again.")] = False,
    force: Force = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other values of these keys.")] = False,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Stop waiting for pods after this long.")
    ] = None,
) -> None:
    """Reserve nodes with a NoSchedule taint, then evict the pods that do not tolerate it. Honours budgets."""
    dedication, wanted = Dedication.parse(taint, labels or [], overwrite), parse_selector(selector)
    if not (names or wanted.requirements):
        raise UserError("name the nodes, or select them with -l")
    terminal = Terminal(flags.as_json, yes=yes, dry_run=dry_run, has_files=bool(flags.inputs))
    snapshot = flags.snapshot(force=force)
    forecaster, credentials = snapshot.forecaster, snapshot.sources.credentials
    cluster, policy = forecaster.cluster, dedication.policy(force=HarmKind.LOST in forecaster.accepted)
    nodes = chosen_nodes(forecaster, names or (), wanted)
    names, edit = [node.name for node in nodes], dedication.release if undo else dedication.reserve
    edited, subject = list(map(edit, nodes)), some_nodes(names)
    terminal.say(f"Cluster: {snapshot.sources.origin}")
    terminal.say(f"Release {subject}: remove {dedication}" if undo else f"Dedicate {subject}: {dedication}")

    with planning(forecaster):
        forecast = forecaster.ask(Change(nodes=edited) if undo else emptying(cluster, edited, policy))
    others = list(dedication.left_by_release(nodes)) if undo else []
    document = DedicateDocument(snapshot.sources.context, plan_document(forecast), others)
    for group in render.grouped(others, lambda it: it.taint):
        bearers, other = render.few(it.node for it in group), group[0].taint
        terminal.say(f"The taint {other} stays on {bearers}. To remove it: kubectl taint node NODE {other}-")
    if not (undo or terminal.as_json):
        show_forecast(forecast, flags.wide)
    if dry_run or credentials is None:
        terminal.finish(document, has_failed=bool(forecast.harms) and not undo)
    refuse(refusals(forecast.change, policy))
    terminal.confirm(credentials.context)

    async def carry_out(api: Api) -> DrainProgress:
        await edit_nodes(api, names, edit)
        if undo:
            return DrainProgress()
        terminal.say("", f"The taint is on {render.counted(len(names), 'node')}.")
        with terminal.evicting() as report:
            return await Drain(api, names, policy, BudgetIndex(cluster.budgets.values())).run(report, timeout)

    with interruptible("Run the same command again to go on." if undo else _GO_ON):
        result = on_cluster(credentials, carry_out)

    spec = {} if undo else dedication.pod_spec(nodes)
    if terminal.as_json:
        render.print_json(document.after(result, spec))
    elif undo:
        terminal.say(
            "", f"Released {subject}." if edited != nodes else "Nothing to release: the nodes had none of these."
        )
    elif result.is_done:
        evicted = render.counted(len(result.evicted), "pod")
        terminal.say("", f"Done: {evicted} evicted. Put this in the workload's pod spec:", "")
        print(as_yaml(spec), end="")
    else:
        terminal.say_unfinished(result, _GO_ON)
    raise typer.Exit(0 if result.is_done else 1)
