"""`podberth plan`: what a taint or a new workload would do, before it is applied."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Annotated

import typer

from scheduler.advice.node_edits import NodeEdit
from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.forecast_view import show_forecast
from scheduler.cli.schedulers import PreemptMode, read_schedulers
from scheduler.cli.sources import gather, progress
from scheduler.commands.plan import edited_nodes, forecast_plan, plan_document
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.manifests.files import Inputs
from scheduler.model.errors import UserError
from scheduler.placement.preemption.victims import Preempt
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import uncollected


def plan(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NODE]...", help="The nodes to change.")] = None,
    taints: Annotated[
        list[str] | None,
        typer.Option("--taint", metavar="K=V:EFFECT", help="A taint to add. With - at its end, one to remove."),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="K=V", help="A label to set. K- removes one.")
    ] = None,
    selector: options.NodeSelector = None,
    files: options.Files = None,
    recursive: options.Recursive = False,
    kustomize: options.Kustomize = None,
    live: options.Live = False,
    config: options.SchedulerConfig = None,
    preempt: PreemptMode = Preempt.OWN,
    kube_version: options.KubeVersion = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 also if anything was not checked.")] = False,
    wide: options.Wide = False,
    output: options.Output = options.Format.TABLE,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespacesAnyway = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Show what a taint or new manifests would do. Changes nothing, and exits 1 on harm."""
    edit, wanted = NodeEdit.parse(taints or (), labels or ()), parse_selector(selector)
    if bool(edit) != bool(names or wanted.requirements):
        raise UserError("name the nodes, or select them with -l" if edit else "give --taint or --label for those nodes")
    inputs = Inputs(files, recursive, kustomize)
    if not (edit or inputs):
        raise UserError("nothing to plan: give NODE --taint K=V:EFFECT, or -f MANIFEST --live")
    schedulers = read_schedulers(config, preempt)
    sources = gather(
        inputs,
        live=live,
        kubeconfig=kubeconfig,
        context=context,
        namespace=namespace,
        kinds=FORECAST_KINDS,
        kube_version=kube_version,
    )
    forecaster, change = load_forecaster(sources, schedulers)
    if not (len(forecaster.cluster.nodes) or sources.credentials):
        raise UserError("the files hold no nodes: add --live to plan against the cluster")
    if not (edit or live or change.workloads or change.pods or forecaster.unchecked):
        raise UserError("nothing to plan: the files hold no new pod or workload. Add --taint, a manifest or --live")
    edited = edited_nodes(forecaster, change, edit, names or (), wanted) if edit else []
    with planning(forecaster):
        forecast = forecast_plan(forecaster, change, edited)

    if output is options.Format.JSON:
        render.print_json(plan_document(forecast) | {"warnings": sources.warnings})
    else:
        render.show(f"Cluster: {sources.origin}")
        if edit:
            render.show(f"On {render.counted(len(edited), 'node')} ({render.few(it.name for it in edited)}): {edit}")
        if applied := _names_of(change):
            render.show(f"Apply {render.few(applied)}")
        if not (edit or forecast.impacts or forecast.placements or forecast.superseded):
            render.show("The manifests add, move and remove no pod.")
        show_forecast(forecast, wide)
    raise typer.Exit(1 if forecast.harms or (strict and forecast.unchecked) else 0)


def _names_of(change: Change) -> list[str]:
    workloads = dict.fromkeys(f"{workload.kind.lower()}/{workload.name}" for workload in change.workloads)
    return [*(f"node/{node.name}" for node in change.nodes), *workloads, *(f"pod/{pod.name}" for pod in change.pods)]


@contextmanager
def planning(forecaster: Forecaster) -> Iterator[None]:
    """Shows the forecaster's progress."""
    with progress("Planning") as say, uncollected():
        placed = count(1)

        def on_bound() -> None:
            if (done := next(placed)) % 250 == 0:
                say(f"Planning: {done:,} placements tried")

        forecaster.on_bound = on_bound
        yield
