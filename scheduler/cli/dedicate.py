"""`podberth dedicate`: reserve nodes for a workload and clear them, within every budget."""

from typing import Annotated

import typer

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.forecast_view import show_forecast
from scheduler.cli.plan import planning
from scheduler.cli.schedulers import PreemptMode, read_schedulers
from scheduler.cli.sources import gather
from scheduler.cli.writing import Dialogue, DryRun, Force, Yes, interruptible, refuse, some_nodes
from scheduler.commands.dedicate import Dedication
from scheduler.commands.moving.emptying import chosen_nodes, edit_nodes, emptying, progress_document, refusals
from scheduler.commands.moving.evicting import Drain, DrainProgress
from scheduler.commands.plan import plan_document
from scheduler.forecast.change import Change
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.kube.api import Api
from scheduler.manifests.yaml_text import as_yaml
from scheduler.model.errors import UserError
from scheduler.placement.preemption.victims import Preempt
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import on_cluster

_GO_ON = "Run the same command again to go on, or add --undo to release the nodes."


def dedicate(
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
    config: options.SchedulerConfig = None,
    preempt: PreemptMode = Preempt.OWN,
    wide: options.Wide = False,
    output: options.Output = options.Format.TABLE,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Reserve nodes with a NoSchedule taint, then evict the pods that do not tolerate it. Honours budgets."""
    dedication, wanted = Dedication.parse(taint, labels or [], overwrite), parse_selector(selector)
    if not (names or wanted.requirements):
        raise UserError("name the nodes, or select them with -l")
    dialogue, schedulers = Dialogue(output, yes=yes, dry_run=dry_run), read_schedulers(config, preempt)
    sources = gather(None, kubeconfig=kubeconfig, context=context, kinds=FORECAST_KINDS)
    credentials = sources.credentials
    assert credentials is not None
    forecaster, _ = load_forecaster(sources, schedulers)
    cluster, policy = forecaster.cluster, dedication.policy(force=force)
    nodes = chosen_nodes(cluster, names or (), wanted)
    names, edit = [node.name for node in nodes], dedication.release if undo else dedication.reserve
    edited, subject = list(map(edit, nodes)), some_nodes(names)
    dialogue.say(f"Cluster: {sources.origin}")
    dialogue.say(f"Release {subject}: remove {dedication}" if undo else f"Dedicate {subject}: {dedication}")

    with planning(forecaster):
        forecast = forecaster.ask(Change(nodes=edited) if undo else emptying(cluster, edited, policy))
    document: dict[str, object] = {"cluster": credentials.context, "plan": plan_document(forecast)}
    if undo:
        others = list(dedication.left_by_release(nodes))
        document["otherTaints"] = [{"node": name, "taint": str(other)} for name, other in others]
        for group in render.grouped(others, lambda pair: pair[1]):
            bearers, other = render.few(name for name, _ in group), group[0][1]
            dialogue.say(f"The taint {other} stays on {bearers}. To remove it: kubectl taint node NODE {other}-")
    elif not dialogue.as_json:
        show_forecast(forecast, wide)
    if dry_run:
        if dialogue.as_json:
            render.print_json(document)
        raise typer.Exit(1 if forecast.harms and not undo else 0)
    refuse(refusals(forecast.change, policy))
    dialogue.confirm(credentials.context)

    async def carry_out(api: Api) -> DrainProgress:
        await edit_nodes(api, names, edit)
        if undo:
            return DrainProgress()
        dialogue.say("", f"The taint is on {render.counted(len(names), 'node')}.")
        with dialogue.evicting() as report:
            return await Drain(api, names, policy, BudgetIndex(cluster.budgets.values())).run(report, timeout)

    with interruptible("Run the same command again to go on." if undo else _GO_ON):
        result = on_cluster(credentials, carry_out)

    spec = {} if undo else dedication.pod_spec(nodes)
    if dialogue.as_json:
        render.print_json(document | progress_document(result) | {"podSpec": spec})
    elif undo:
        dialogue.say(
            "", f"Released {subject}." if edited != nodes else "Nothing to release: the nodes had none of these."
        )
    elif result.is_done:
        evicted = render.counted(len(result.evicted), "pod")
        dialogue.say("", f"Done: {evicted} evicted. Put this in the workload's pod spec:", "")
        print(as_yaml(spec), end="")
    else:
        dialogue.say_unfinished(result, _GO_ON)
    raise typer.Exit(0 if result.is_done else 1)
