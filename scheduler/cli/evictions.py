"""`podberth evictions`: pod, taint, toleration, time left, and what holds it up."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.text import Text

from scheduler.advice.departures import workload_of
from scheduler.advice.eviction_board import Board, Entry, State
from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.sources import gather, load_credentials, on_cluster, progress
from scheduler.model.errors import UserError
from scheduler.model.labels import Selector
from scheduler.model.taints import stay_seconds


@dataclass(frozen=True)
class _View:
    namespace: str | None  # None for all.
    selector: Selector
    wide: bool
    as_json: bool

    def chosen(self, board: Board) -> tuple[list[Entry], int]:
        """The entries to show, and how many more there are in other namespaces."""
        entries = [entry for entry in board.entries() if self.selector.matches(entry.pod.labels)]
        here = [entry for entry in entries if self.namespace in (None, entry.pod.namespace)]
        return here, len(entries) - len(here)

    def print(self, entries: list[Entry], elsewhere: int, warnings: list[str]) -> None:
        if self.as_json:
            render.print_json({"evictions": list(map(_document, entries)), "warnings": warnings})
        else:
            render.show(*self.lines(entries, elsewhere))

    def lines(self, entries: list[Entry], elsewhere: int) -> Iterator[RenderableType]:
        if not entries:
            yield render.cell(
                f"No pod{f' in {self.namespace}' if self.namespace else ''} is to be evicted for a taint."
            )
        else:
            groups = [[entry] for entry in entries]
            if len(entries) > render.MOST_ROWS and not self.wide:
                groups = render.grouped(entries, lambda e: (e.pod.namespace, workload_of(e.pod), *_standing(e)))
            headers = ["NAMESPACE", "POD", "NODE", "TAINT", "TOLERATION", "TIME LEFT", "HELD UP BY"]
            first = 1 if self.namespace else 0
            yield from render.short_table(headers[first:], groups, lambda group: _row(group)[first:], self.wide)
        if elsewhere:
            yield render.cell(f"Other namespaces have {elsewhere:,}: see -A.", "dim")


def evictions(
    watch: Annotated[bool, typer.Option("-w", "--watch", help="Keep it up to date, until Ctrl-C.")] = False,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    selector: options.PodSelector = None,
    wide: options.Wide = False,
    files: options.Files = None,
    output: options.Output = options.Format.TABLE,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Show the pods that NoExecute taints will evict, when, and what holds up those that are due."""
    wanted = parse_selector(selector)
    if files and watch:
        raise UserError("--watch needs a cluster, not files")
    if files:
        sources = gather(files, namespace=namespace)
        board, warnings, namespace = Board(lambda: sources.moment), sources.warnings, sources.namespace
        for record in sources.records:
            board.put(record)
    else:
        from scheduler.operations.eviction_watch import follow, look

        credentials = load_credentials(kubeconfig, context)
        namespace = namespace or credentials.namespace
        with progress("Reading the cluster"):
            board, warnings = on_cluster(credentials, look)
        for text in warnings:
            render.warn(text)
    view = _View(None if all_namespaces else namespace, wanted, wide, output is options.Format.JSON)
    if watch:
        with contextlib.suppress(KeyboardInterrupt), _screen(view, warnings) as on_tick:
            on_tick(board, "")
            on_cluster(credentials, lambda api: follow(api, on_tick))
    else:
        view.print(*view.chosen(board), warnings)


@contextlib.contextmanager
def _screen(view: _View, warnings: list[str]) -> Iterator[Callable[[Board, str], None]]:
    """A terminal is redrawn as time passes. A pipe gets the list again whenever more than the time has changed."""
    last: object = None

    def redraw(board: Board, doubt: str) -> None:
        stale = [render.cell(f"This may be out of date: {doubt}", "yellow")] if doubt else []
        live.update(Group(*view.lines(*view.chosen(board)), *stale), refresh=True)

    def reprint(board: Board, doubt: str) -> None:
        nonlocal last
        entries, elsewhere = view.chosen(board)
        if last != (now := (doubt, {(entry.pod.uid, *_standing(entry)) for entry in entries})):
            if doubt:
                render.warn(doubt)
            if last and not view.as_json:
                render.show("")
            view.print(entries, elsewhere, [*warnings, doubt] if doubt else warnings)
            last = now

    if view.as_json or not sys.stdout.isatty():
        yield reprint
    else:
        with render.live() as live:
            yield redraw


def _standing(entry: Entry) -> tuple[object, ...]:
    return entry.deadline.taint, entry.deadline.toleration, entry.state, entry.held_by


def _row(group: list[Entry]) -> list[object]:
    entry = group[0]
    pod, deadline = entry.pod, entry.deadline
    name = pod.name if len(group) == 1 else f"{workload_of(pod)} ({len(group):,} pods)"
    nodes = render.few(sorted({item.pod.node_name for item in group}), 1)
    held_by = "it is terminating" if entry.state is State.TERMINATING else entry.held_by or "-"
    return [pod.namespace, name, nodes, deadline.taint, deadline.toleration or "none", _time_left(entry), held_by]


def _time_left(entry: Entry) -> Text:
    left = entry.seconds_left
    if left <= 0:
        return render.cell(f"due {render.duration(-left)} ago" if left <= -1 else "due", "red")
    bar = render.bar(left, stay_seconds(entry.deadline.toleration), 8, "yellow")
    return Text.assemble(bar, " ", render.duration(left))


def _document(entry: Entry) -> dict[str, object]:
    pod, deadline = entry.pod, entry.deadline
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "node": pod.node_name,
        "taint": str(deadline.taint),
        "toleration": str(deadline.toleration) if deadline.toleration else None,
        "secondsLeft": round(entry.seconds_left, 1),
        "state": entry.state,
        "heldBy": entry.held_by,
    }
