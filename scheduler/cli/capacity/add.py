"""`podberth capacity add`."""

from collections.abc import Sequence
from typing import Annotated

import typer
from rich.console import RenderableType

from scheduler.cli import completion, render
from scheduler.cli.capacity.answer import print_answer
from scheduler.cli.flags import with_flags
from scheduler.cli.forecasting import ForecastFlags, planning
from scheduler.cli.room_view import offer_lines
from scheduler.commands.capacity.add import Shortfall, nodes_to_add
from scheduler.commands.plan import chosen_nodes


@with_flags(ForecastFlags)
def add(
    flags: ForecastFlags,
    like: Annotated[str, typer.Option(metavar="NODE", autocompletion=completion.nodes, help="The node to copy.")],
) -> None:
    """How many more such nodes the files' workloads, or else the waiting pods, need. Exits 1 if no number will do."""
    snapshot = flags.snapshot()
    [model] = chosen_nodes(snapshot.forecaster, [like])
    with planning(snapshot.forecaster):
        found = nodes_to_add(snapshot.forecaster, model, snapshot.sources.warnings)

    def row(short: Shortfall) -> Sequence[object]:
        return [short.namespace, short.workload, short.pods, short.why]

    lines: list[RenderableType] = [f"More nodes like {model.name} would not help."]
    if found.count == 0:
        lines = ["No node needs to be added."]
    elif found.count:
        left = {(it.namespace, it.workload, it.pods) for it in found.remaining}
        helped = render.few(it.workload for it in found.lacking if (it.namespace, it.workload, it.pods) not in left)
        lines = [f"Add {render.counted(found.count, 'node')} like {model.name}, for {helped}."]
    if found.remaining:
        headers = ["NAMESPACE", "STILL SHORT", "PODS", "WHY"]
        lines += ["", *render.short_table(headers, found.remaining, row, flags.wide, right=["PODS"])]
    print_answer(flags, found, *lines, *offer_lines(found.make_room))
    raise typer.Exit(1 if found.harms else 0)
