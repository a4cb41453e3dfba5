"""`podberth evictions`: pod, taint, toleration, time left, and what holds it up."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import typer
from rich.console import Group, RenderableType
from rich.text import Text

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.eviction_history import show_evictions_since
from scheduler.cli.flags import ReadFlags, with_flags
from scheduler.commands.evictions.due import DueList, Entry, State, evictions_document
from scheduler.model.errors import UserError
from scheduler.model.labels import Selector
from scheduler.model.taints import stay_seconds
from scheduler.snapshot.sources import on_cluster
from scheduler.workloads.owners import workload_of


@dataclass(frozen=True)
class _View:
    namespace: str | None  # None for all.
    selector: Selector
    wide: bool
    as_json: bool

    def chosen(self, due_list: DueList) -> tuple[list[Entry], int]:
        """The entries to show, and how many more there are in other namespaces."""
        entries = [entry for entry in due_list.entries() if self.selector.matches(entry.pod.labels)]
        here = [entry for entry in entries if self.namespace in (None, entry.pod.namespace)]
        return here, len(entries) - len(here)

    def print(self, due_list: DueList, warnings: list[str]) -> None:
        if self.as_json:
            entries, _ = self.chosen(due_list)
            render.print_json(evictions_document(due_list, entries, [*warnings, *due_list.warnings(entries)]))
        else:
            render.show(*self.lines(due_list))

    def lines(self, due_list: DueList) -> Iterator[RenderableType]:
        entries, elsewhere = self.chosen(due_list)
        yield from (render.cell(text, "yellow") for text in _holds(due_list))
        if not entries:
            yield render.cell(
                f"No pod{f' in {self.namespace}' if self.namespace else ''} is to be evicted for a taint."
            )
        else:
            yield from entry_table(entries, wide=self.wide, with_namespaces=not self.namespace)
        yield from (render.cell(f"{text[0].upper()}{text[1:]}.", "yellow") for text in due_list.warnings(entries))
        if elsewhere:
            yield render.cell(f"Other namespaces have {elsewhere:,}: see -A.", "dim")


@with_flags(ReadFlags, without=["live"])
def evictions(
    flags: ReadFlags,
    watch: Annotated[bool, typer.Option("-w", "--watch", help="Keep it up to date, until Ctrl-C.")] = False,
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="List the pods that went in this time, such as 1h, and why.")
    ] = None,
    all_namespaces: options.AllNamespaces = False,
    selector: options.PodSelector = None,
) -> None:
    """Show the pods that NoExecute taints will evict, and when. With --since, the pods that went, and why."""
    if since is not None:
        if watch or selector:
            raise UserError("--since takes neither --watch nor -l: Events do not hold a pod's labels")
        show_evictions_since(flags, since, all_namespaces=all_namespaces)
        return
    wanted = parse_selector(selector)
    if flags.inputs and watch:
        raise UserError("--watch needs a cluster, not files")
    if flags.inputs:
        sources = flags.read()
        due_list, warnings, namespace = (
            DueList(lambda: sources.moment, sources.records),
            sources.warnings,
            sources.namespace,
        )
    else:
        from scheduler.commands.evictions.live import follow, look

        credentials = flags.credentials
        namespace = flags.namespace or credentials.namespace
        with render.progress("Reading the cluster"):
            due_list, warnings = on_cluster(credentials, look)
        for text in warnings:
            render.warn(text)
    view = _View(None if all_namespaces else namespace, wanted, flags.wide, flags.as_json)
    if watch:
        with contextlib.suppress(KeyboardInterrupt), _screen(view, warnings) as on_tick:
            on_tick(due_list, "")
            on_cluster(credentials, lambda api: follow(api, on_tick))
    else:
        view.print(due_list, warnings)


@contextlib.contextmanager
def _screen(view: _View, warnings: list[str]) -> Iterator[Callable[[DueList, str], None]]:
    """A terminal is redrawn as time passes. A pipe gets the list again whenever more than the time has changed."""
    last: object = None

    def redraw(due_list: DueList, doubt: str) -> None:
        stale = [render.cell(f"This may be out of date: {doubt}", "yellow")] if doubt else []
        live.update(Group(*view.lines(due_list), *stale), refresh=True)

    def reprint(due_list: DueList, doubt: str) -> None:
        nonlocal last
        entries, _ = view.chosen(due_list)
        if last != (now := (doubt, _holds(due_list), {(entry.pod.uid, *_standing(entry)) for entry in entries})):
            if doubt:
                render.warn(doubt)
            if last and not view.as_json:
                render.show("")
            view.print(due_list, [*warnings, doubt] if doubt else warnings)
            last = now

    if view.as_json or not sys.stdout.isatty():
        yield reprint
    else:
        with render.live() as live:
            yield redraw


def entry_table(
    entries: list[Entry], *, wide: bool, with_namespaces: bool = True, with_holds: bool = True
) -> list[RenderableType]:
    groups = [[entry] for entry in entries]
    if len(entries) > render.MOST_ROWS and not wide:
        groups = render.grouped(entries, lambda entry: (workload_of(entry.pod), *_standing(entry)))
    headers = ["NAMESPACE", "POD", "NODE", "TAINT", "TOLERATION", "TIME LEFT", "HELD UP BY"]
    columns = slice(0 if with_namespaces else 1, None if with_holds else -1)
    return render.short_table(headers[columns], groups, lambda group: _row(group)[columns], wide)


def _holds(due_list: DueList) -> list[str]:
    leases = due_list.leases.values()
    return [f"{lease.key}: {text}. See `podberth resume`." for lease, state in leases for text in state.describe()]


def _standing(entry: Entry) -> tuple[object, ...]:
    return entry.deadline.taint, entry.deadline.toleration, entry.state, entry.held_by


def _row(group: list[Entry]) -> list[object]:
    entry = group[0]
    pod, deadline = entry.pod, entry.deadline
    name = pod.name if len(group) == 1 else f"{workload_of(pod)} ({len(group):,} pods)"
    nodes = render.few(sorted({item.pod.node_name for item in group}), 1)
    held_by = "it is terminating" if entry.state is State.TERMINATING else entry.held_by or "-"
    taint = f"{deadline.taint} on the device {entry.device}" if entry.device else deadline.taint
    toleration = deadline.toleration or ("-" if entry.device else "none")
    return [pod.namespace, name, nodes, taint, toleration, _time_left(entry), held_by]


def _time_left(entry: Entry) -> Text:
    left = entry.seconds_left
    if left <= 0:
        return render.cell(f"due {render.duration(-left)} ago" if left <= -1 else "due", "red")
    bar = render.bar(left, stay_seconds(entry.deadline.toleration), 8, "yellow")
    return Text.assemble(bar, " ", render.duration(left))
