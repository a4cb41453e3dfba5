"""`podberth capacity spare`."""

from rich.console import RenderableType

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.capacity.answer import print_answer
from scheduler.cli.flags import with_flags
from scheduler.cli.forecasting import DeleteEmptyDirData, ForecastFlags, planning
from scheduler.commands.capacity.spare import spare_nodes
from scheduler.forecast.harms import describe


@with_flags(ForecastFlags)
def spare(
    flags: ForecastFlags, selector: options.NodeSelector = None, delete_emptydir_data: DeleteEmptyDirData = False
) -> None:
    """Nodes that can all be drained together with no harm."""
    wanted, snapshot = parse_selector(selector), flags.snapshot(delete_emptydir_data=delete_emptydir_data)
    with planning(snapshot.forecaster):
        found = spare_nodes(snapshot.forecaster, wanted, snapshot.sources.warnings)
    names = found.nodes
    lines: list[RenderableType] = ["No node is spare."]
    if names:
        listed = render.few(names, len(names) if flags.wide else render.MOST_ROWS)
        share = f"{len(names):,} of {len(snapshot.forecaster.cluster.nodes):,} nodes"
        moved = render.counted(found.evictions, "pod")
        lines = [f"{share} can go together, and {moved} would move: {listed}"]
    if found.accepted:
        lines.append(f"Accepted: {describe(found.accepted)}.")
    if found.kept:
        lines += ["", *render.short_table(["MUST STAY", "WHY"], found.kept, lambda it: [it.node, it.why], flags.wide)]
    print_answer(flags, found, *lines)
