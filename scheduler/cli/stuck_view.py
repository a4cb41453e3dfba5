"""What `explain` leads with: nodes that are down, and workloads that are stuck, with their cures."""

import shlex
from collections.abc import Sequence

from scheduler.cli.render import cell, counted, few, short_table, show
from scheduler.commands.explain.query import ExplainQuery

_MAX_IN_FULL = 3


def show_outages(query: ExplainQuery) -> None:
    for outage in query.outages:
        show(cell(f"{outage.message}: {few(outage.nodes)}.", "bold red"))
    if waiting := query.waiting_for_nodes:
        count = sum(it.count for it in waiting)
        names = few(f"{it.workload} in {it.namespace} ({it.count:,})" for it in waiting)
        show(f"Because of that, {counted(count, 'pod')} {'waits' if count == 1 else 'wait'} for a node: {names}.")


def show_stuck(query: ExplainQuery, reach: Sequence[str], *, wide: bool) -> None:
    """`reach` are the flags by which kubectl gets to the same cluster."""
    found = query.stuck
    if not (query.is_live or any(flag.startswith("--context=") for flag in reach)):
        reach = [*reach, "--context=CONTEXT"]  # Files do not tell their cluster, so a pasted command must not guess.
    if len(found) > _MAX_IN_FULL:
        show(cell(f"{counted(len(found), 'workload')} stay short.", "bold red"))
        headers = ["NAMESPACE", "WORKLOAD", "WHY"]
        show(*short_table(headers, found, lambda it: [it.namespace, it.workload, it.message], wide))
        show(cell("Name a workload to see what cures it.", "dim"))
        return
    for number, it in enumerate(found):
        show(*[""] * bool(number), cell(f"{it.workload} in {it.namespace} is stuck.", "bold red"), it.message)
        for place, cure in enumerate(it.cures):
            show("", cell(f"{'Or' if place else 'Cure'}: {cure.says}.", "bold"))
            show(*[cell(cure.risk, "yellow")] * bool(cure.risk))
            for command in cure.commands:  # A line that is wrapped to the terminal's width could not be pasted.
                print(f"  {cell(shlex.join([*command, *reach])).plain}", flush=True)
