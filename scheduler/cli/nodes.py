"""`podberth nodes`: taints, and requests against room."""

from collections import Counter
from typing import Annotated

import typer
from rich.text import Text

from scheduler.advice.notation import parse_selector
from scheduler.cli import completion, options, render
from scheduler.cli.flags import ReadFlags, with_flags
from scheduler.commands.nodes import NodeLoad, alike, by_label, devices, node_loads, nodes_document, totals
from scheduler.model.kinds import NODE, POD, RESOURCE_CLAIM, RESOURCE_SLICE
from scheduler.model.quantity import CPU, MEMORY, PODS
from scheduler.model.taints import CORDON, NO_EXECUTE, NO_SCHEDULE
from scheduler.placement.rules.devices.reports import summed

_TAINT_STYLES = {NO_EXECUTE: "red", NO_SCHEDULE: "yellow"}


@with_flags(ReadFlags)
def nodes(
    flags: ReadFlags,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NODE]...", autocompletion=completion.nodes, help="Default: every node."),
    ] = None,
    selector: options.NodeSelector = None,
    by: Annotated[str | None, typer.Option(metavar="LABEL", help="Sum by this label, such as a zone's.")] = None,
) -> None:
    """Show each node's taints, and what its pods request against what it has."""
    wanted, sources = parse_selector(selector), flags.read((NODE, POD, RESOURCE_SLICE, RESOURCE_CLAIM))
    loads = node_loads(sources, names or (), wanted)
    if flags.as_json:
        render.print_json(nodes_document(loads, by, sources.warnings))
    elif not loads:
        render.show("No nodes found.")
    else:
        _show(loads, by, flags.wide)


def _show(loads: list[NodeLoad], by: str | None, wide: bool) -> None:
    usage = [
        "CPU",
        "MEMORY",
        "PODS",
        *(["DEVICES"] if any(devices(load.node) or load.published for load in loads) else []),
    ]
    if by:
        groups, columns = list(by_label(loads, by).values()), ["VALUE", "COUNT", *usage, "EMPTIEST", "FULLEST"]
    elif len(loads) > render.MOST_ROWS and not wide:
        groups, columns = alike(loads), ["NODES", *usage, "MOST FREE", "TAINTS"]
    else:
        groups, columns = [[load] for load in loads], ["NODE", *usage, "TAINTS"]
    requested, allocatable = totals(loads)
    sums = [f"{name} {_fraction(name, requested, allocatable)}" for name in (CPU, MEMORY, PODS)]
    render.show(
        *render.short_table(columns, groups, lambda group: list(map(_cells(group, by).get, columns)), wide),
        "",
        f"{render.counted(len(loads), 'node')}. Requested: {', '.join(sums)}.",
    )


def _cells(group: list[NodeLoad], by: str | None) -> dict[str, object]:
    node, (requested, allocatable) = group[0].node, totals(group)
    roomiest = max(group, key=lambda load: (load.free(CPU), load.free(MEMORY)))
    device_names = sorted({name for load in group for name in devices(load.node)})
    extended = [f"{name} {_fraction(name, requested, allocatable)}" for name in device_names]
    taints = [render.cell(taint, _TAINT_STYLES.get(taint.effect, "")) for taint in node.taints if taint != CORDON]
    if node.unschedulable or CORDON in node.taints:
        taints.insert(0, render.cell("cordoned", "yellow"))

    def gauge(resource: str) -> Text:
        bar = render.bar(requested[resource], allocatable[resource], 8)
        return Text.assemble(bar, " ", _fraction(resource, requested, allocatable))

    return {
        "NODE": node.name,
        "NODES": render.few([load.node.name for load in group], 1),
        "VALUE": node.labels.get(by or "", "<none>"),
        "COUNT": len(group),
        "CPU": gauge(CPU),
        "MEMORY": gauge(MEMORY),
        "PODS": _fraction(PODS, requested, allocatable),
        "DEVICES": ", ".join(extended + list(map(str, summed(load.published for load in group)))),
        "MOST FREE": f"{_amount(CPU, roomiest.free(CPU))} cpu, {_amount(MEMORY, roomiest.free(MEMORY))}Gi",
        "EMPTIEST": f"{node.name} {group[0].fullness:.0%}",
        "FULLEST": f"{group[-1].node.name} {group[-1].fullness:.0%}",
        "TAINTS": Text(", ").join(taints) if taints else "-",
    }


def _fraction(resource: str, requested: Counter[str], allocatable: Counter[str]) -> str:
    unit = "Gi" if resource == MEMORY else ""
    return f"{_amount(resource, requested[resource])}/{_amount(resource, allocatable[resource])}{unit}"


def _amount(resource: str, amount: int) -> str:
    """Rounded, in cores or GiB. The JSON has the exact figures."""
    unit = {CPU: 1000, MEMORY: 2**30}.get(resource, 1)
    return f"{amount // unit:,}" if amount >= 100 * unit else f"{round(amount / unit, 2):.3g}"
