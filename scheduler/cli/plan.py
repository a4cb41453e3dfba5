"""`podberth plan`: what a taint or a new workload would do, before it is applied."""

from typing import Annotated

import typer

from scheduler.advice.node_edits import NodeEdit
from scheduler.advice.notation import parse_selector
from scheduler.cli import completion, options, render, review_formats
from scheduler.cli.flags import with_flags
from scheduler.cli.forecast_view import show_forecast
from scheduler.cli.forecasting import ForecastFlags, planning
from scheduler.cli.review_formats import ReviewFormat
from scheduler.commands.evictions.evictors import hold_notes
from scheduler.commands.plan import check_autoscalers, chosen_nodes, editing, plan_document, verdict
from scheduler.commands.plan_review import Locator, plan_review
from scheduler.model.errors import UserError
from scheduler.model.lease import Lease
from scheduler.snapshot.applying import key_of
from scheduler.snapshot.release import Edit


@with_flags(ForecastFlags)
def plan(
    flags: ForecastFlags,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NODE]...", autocompletion=completion.nodes, help="The nodes to change."),
    ] = None,
    taints: Annotated[
        list[str] | None,
        typer.Option("--taint", metavar="K=V:EFFECT", help="A taint to add. With - at its end, one to remove."),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="K=V", help="A label to set. K- removes one.")
    ] = None,
    selector: options.NodeSelector = None,
    base: Annotated[
        list[str] | None,
        typer.Option("--base", metavar="FILE", help="The manifests as they were. What -f no longer has is deleted."),
    ] = None,
    force_conflicts: Annotated[
        bool, typer.Option("--force-conflicts", help="A server-side apply is made with this flag.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 also if anything was not checked.")] = False,
    output: review_formats.Output = ReviewFormat.TABLE,
) -> None:
    """Show what a taint or new manifests would do. Changes nothing, and exits 1 on harm."""
    edit, wanted = NodeEdit.parse(taints or (), labels or ()), parse_selector(selector)
    if bool(edit) != bool(names or wanted.requirements):
        raise UserError("name the nodes, or select them with -l" if edit else "give --taint or --label for those nodes")
    if not flags.inputs and (base or not edit):
        raise UserError("nothing to plan: give NODE --taint K=V:EFFECT, or -f MANIFEST --live")
    flags.base, flags.forces_conflicts = base, force_conflicts
    snapshot = flags.snapshot()
    forecaster, sources, release = snapshot.forecaster, snapshot.sources, snapshot.sources.release
    if sources.manifests and (flags.live or not edit):
        sources.manifests.require_objects(is_live=flags.live)
    if not (edit or flags.live or release.given or forecaster.manifests.pods or forecaster.unchecked):
        raise UserError("nothing to plan: the files hold no new pod or workload. Add --taint, a manifest or --live")
    nodes = chosen_nodes(forecaster, names or (), wanted) if edit else []
    with planning(forecaster):
        forecast = forecaster.ask(editing(nodes, edit))
        check_autoscalers(forecaster, forecast)
    evicted = [it.pod for it in forecast.impacts if it.taint]
    notes = list(hold_notes(forecaster.cluster.records(Lease), evicted, sources.moment.api_now))

    if output.is_review:
        review_formats.print_review(plan_review(forecast, release, verdict(forecast), strict=strict), output)
    elif flags.as_json:
        render.print_json(plan_document(forecast, [*sources.warnings, *notes], release))
    else:
        render.show(f"Cluster: {sources.origin}")
        if edit:
            render.show(f"On {render.counted(len(nodes), 'node')} ({render.few(it.name for it in nodes)}): {edit}")
        if release.edits:
            headers = ["CHANGE", "NAMESPACE", "OBJECT", "WHAT", "FILE"]
            render.show("", *render.short_table(headers, release.edits, _row, flags.wide))
        if not (edit or forecast.impacts or forecast.placements or forecast.superseded):
            render.show("The manifests add, move and remove no pod.")
        render.show(*(f"{note}." for note in notes))
        show_forecast(forecast, flags.wide, Locator(forecast, release) if release.edits else None)
    raise typer.Exit(1 if forecast.harms or (strict and forecast.unchecked) else 0)


def _row(edit: Edit) -> list[object]:
    return [edit.action, edit.item.namespace, key_of(edit.item), render.few(edit.fields, 4), edit.item.location]
