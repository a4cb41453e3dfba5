"""The plan of `drain --exec`, as text."""

from collections.abc import Sequence

from scheduler.cli import render
from scheduler.cli.forecast_view import not_checked
from scheduler.cli.moving import some_nodes
from scheduler.commands.drain.waves import RollingPlan, Wave
from scheduler.forecast.harms import describe, tally


def show_waves(plan: RollingPlan, wide: bool) -> None:
    def row(numbered: tuple[object, Wave]) -> Sequence[object]:
        number, wave = numbered
        nodes = render.few(wave.nodes, len(wave.nodes) if wide else 3)
        pinned = render.few((pod.key for pod in wave.pinned), len(wave.pinned) if wide else 3)
        return [number, nodes, len(wave.evictions), pinned or "-"]

    if plan.finished:
        render.show(f"Done by an earlier run: {some_nodes(plan.finished)}")
    if waves := [*enumerate(plan.waves, 1), *(("last", wave) for wave in plan.held)]:
        headers = ["WAVE", "NODES", "EVICTIONS", "DOWN UNTIL THEIR NODE IS BACK"]
        render.show("", *render.short_table(headers, waves, row, wide, right=["EVICTIONS"]))
    if plan.blocked:
        render.show("", *render.short_table(["CANNOT BE DRAINED", "WHY"], list(plan.blocked.items()), list, wide))
    render.show("")
    if plan.tried_last:
        names = render.few(plan.tried_last, len(plan.tried_last) if wide else 3)
        how = "an operator may lift a budget once the node is cordoned" if plan.held else "what holds them may pass"
        render.show(render.cell(f"Tried last, since {how}: {names}.", "yellow"))
    if returning := [pod.key for wave in plan.waves for pod in wave.returning]:
        render.show(render.cell(f"Replaced on the same node, past the cordon: {render.few(returning)}.", "yellow"))
    render.show(*not_checked(plan.unchecked, wide))
    accepted = f" Accepted: {describe(tally(plan.accepted))}." if plan.accepted else ""
    if plan.harms:
        render.show(render.cell(f"Harm: {describe(tally(plan.harms))}.{accepted}", "bold red"))
    else:
        scope = " in what was checked" if plan.unchecked else ""
        render.show(render.cell(f"No {'other ' * bool(accepted)}harm foreseen{scope}.{accepted}", "bold green"))
