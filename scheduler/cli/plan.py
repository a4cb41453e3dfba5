"""`podberth plan`: what a taint or a new workload would do, before it is applied."""

from typing import Annotated

import typer

from scheduler.advice.node_edits import NodeEdit
from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.flags import with_flags
from scheduler.cli.forecast_view import show_forecast
from scheduler.cli.forecasting import ForecastFlags, planning
from scheduler.commands.evictions.evictors import hold_notes
from scheduler.commands.plan import chosen_nodes, editing, plan_document
from scheduler.forecast.change import Change
from scheduler.model.errors import UserError
from scheduler.model.lease import Lease


@with_flags(ForecastFlags)
def plan(
    flags: ForecastFlags,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NODE]...", help="The nodes to change.")] = None,
    taints: Annotated[
        list[str] | None,
        typer.Option("--taint", metavar="K=V:EFFECT", help="A taint to add. With - at its end, one to remove."),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="K=V", help="A label to set. K- removes one.")
    ] = None,
    selector: options.NodeSelector = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 also if anything was not checked.")] = False,
) -> None:
    """Show what a taint or new manifests would do. Changes nothing, and exits 1 on harm."""
    edit, wanted = NodeEdit.parse(taints or (), labels or ()), parse_selector(selector)
    if bool(edit) != bool(names or wanted.requirements):
        raise UserError("name the nodes, or select them with -l" if edit else "give --taint or --label for those nodes")
    if not (edit or flags.inputs):
        raise UserError("nothing to plan: give NODE --taint K=V:EFFECT, or -f MANIFEST --live")
    snapshot = flags.snapshot()
    forecaster, manifests = snapshot.forecaster, snapshot.forecaster.manifests
    if not (edit or flags.live or manifests.workloads or manifests.pods or forecaster.unchecked):
        raise UserError("nothing to plan: the files hold no new pod or workload. Add --taint, a manifest or --live")
    nodes = chosen_nodes(forecaster, names or (), wanted) if edit else []
    with planning(forecaster):
        forecast = forecaster.ask(editing(nodes, edit))
    evicted = [it.pod for it in forecast.impacts if it.taint]
    notes = list(hold_notes(forecaster.cluster.records(Lease), evicted, snapshot.sources.moment.api_now))

    if flags.as_json:
        render.print_json(plan_document(forecast, [*snapshot.sources.warnings, *notes]))
    else:
        render.show(f"Cluster: {snapshot.sources.origin}")
        if edit:
            render.show(f"On {render.counted(len(nodes), 'node')} ({render.few(it.name for it in nodes)}): {edit}")
        if applied := _names_of(manifests):
            render.show(f"Apply {render.few(applied)}")
        if not (edit or forecast.impacts or forecast.placements or forecast.superseded):
            render.show("The manifests add, move and remove no pod.")
        render.show(*(f"{note}." for note in notes))
        show_forecast(forecast, flags.wide)
    raise typer.Exit(1 if forecast.harms or (strict and forecast.unchecked) else 0)


def _names_of(change: Change) -> list[str]:
    workloads = dict.fromkeys(str(workload.key) for workload in change.workloads)
    return [*(f"node/{node.name}" for node in change.nodes), *workloads, *(f"pod/{pod.name}" for pod in change.pods)]
