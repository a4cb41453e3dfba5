"""The pods that went, as text."""

from collections import Counter
from collections.abc import Sequence

from rich.console import RenderableType

from scheduler.cli import render
from scheduler.commands.evictions.departures import Departure
from scheduler.commands.evictions.pod_history import Cause

_COUNTED_AS = {
    Cause.TAINT: "for a taint",
    Cause.PREEMPTION: "preempted",
    Cause.KUBELET: "by a kubelet",
    Cause.COMMAND: "by a podberth command",
    Cause.CORDON: "from a cordoned node",
    Cause.OTHER: "by others",
}


def history_table(history: Sequence[Departure], *, wide: bool, with_namespaces: bool) -> list[RenderableType]:
    groups = [[it] for it in history]
    if len(history) > render.MOST_ROWS and not wide:
        groups = render.grouped(history, lambda it: (it.namespace, it.workload or it.name, it.reported_by, it.why))
    first = 0 if with_namespaces else 1
    headers = ["NAMESPACE", "POD", "NODE", "TIME", "REPORTED BY", "WHY"]
    return render.short_table(headers[first:], groups, lambda group: _row(group)[first:], wide)


def by_cause(history: Sequence[Departure]) -> str:
    counts = Counter(it.cause for it in history)
    return ", ".join(f"{count:,} {_COUNTED_AS[cause]}" for cause, count in counts.most_common())


def show_history(history: Sequence[Departure], *, wide: bool) -> None:
    """Below an answer of `explain`."""
    if history:
        heading = render.cell(f"{render.counted(len(history), 'pod')} went recently: {by_cause(history)}.", "bold")
        render.show("", heading, *history_table(history, wide=wide, with_namespaces=False))


def _row(group: list[Departure]) -> list[object]:
    latest, stuck = group[0], sum(it.terminating for it in group)
    name = latest.name if len(group) == 1 else f"{latest.workload or latest.name} ({len(group):,} pods)"
    nodes = render.few(sorted({it.node for it in group if it.node}), 1) or "-"
    left = "" if not stuck else " (still Terminating)" if len(group) == 1 else f" ({stuck:,} still Terminating)"
    return [latest.namespace, name, nodes, latest.at, latest.reported_by or "-", latest.why + left]
