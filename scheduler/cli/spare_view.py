"""The conditions and the answer that `capacity spare` and `drain --spare` share."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer
from rich.console import RenderableType

from scheduler.cli import render
from scheduler.commands.capacity.remainder import Verdict
from scheduler.commands.capacity.spare import SpareNodes
from scheduler.commands.documents import NodeReason
from scheduler.forecast.harms import describe
from scheduler.model.labels import HOSTNAME, ZONE
from scheduler.model.quantity import readable

Survive = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL", help="What is left must survive the loss of any one value. Repeatable."),
]
AtMax = Annotated[bool, typer.Option("--at-max", help="What is left must hold every autoscaler's maxReplicas.")]

_DOMAINS = {HOSTNAME: "node", ZONE: "zone"}


def spare_lines(found: SpareNodes, node_count: int, wide: bool) -> Iterator[RenderableType]:
    def kept(alike: list[NodeReason]) -> Sequence[object]:
        return [render.few((it.node for it in alike), len(alike) if wide else 3), alike[0].why]

    if names := found.nodes:
        listed = render.few(names, len(names) if wide else render.MOST_ROWS)
        moved = render.counted(found.evictions, "pod")
        yield f"{len(names):,} of {node_count:,} nodes can go together, and {moved} would move: {listed}"
        freed = ", ".join(f"{readable(name, amount)[0]} {name}" for name, amount in found.freed.items())
        yield f"That frees {freed}. By room alone, at most {found.at_most:,} could go."
    else:
        yield "No node is spare."
    checks = {f"the loss of a {_DOMAINS.get(key, f'value of {key}')}": it for key, it in found.left.survives.items()}
    checks |= {"autoscalers at maxReplicas": found.left.at_max} if found.left.at_max else {}
    if checks:
        rows = ([name, *_outcome(verdict)] for name, verdict in checks.items())
        yield from ("", render.table(["WHAT IS LEFT HAS ROOM FOR", "", "WHY"], rows))
    if found.kept:
        groups = render.grouped(found.kept, lambda it: it.why)
        yield from ("", *render.short_table(["MUST STAY", "WHY"], groups, kept, wide))


def _outcome(verdict: Verdict) -> Sequence[object]:
    if verdict.holds is None:
        return [render.cell("not checked", "yellow"), verdict.why]
    if not verdict.holds:
        return [render.cell("no", "bold red"), verdict.why]
    return ["yes", f"but with any room, up to {describe(verdict.regardless)}" if verdict.regardless else "-"]
