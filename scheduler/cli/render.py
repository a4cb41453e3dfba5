"""Tables, bars and JSON. Users' text is never read as markup, and cannot act on the terminal."""

import json
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from scheduler.cli.text import printable
from scheduler.commands.documents import Document

MOST_ROWS = 25
_UNWRAPPED = 10_000

_Item = TypeVar("_Item")


def console(*, stderr: bool = False) -> Console:
    """Into a pipe, lines are not wrapped."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if is_terminal else _UNWRAPPED)


def live(*, stderr: bool = False, passing: bool = False) -> Live:
    """A display that is redrawn in place. It leaves `sys.stdout` and `sys.stderr` alone: others ask what they are."""
    return Live(
        console=console(stderr=stderr),
        auto_refresh=passing,
        transient=passing,
        redirect_stdout=False,
        redirect_stderr=False,
    )


def cell(value: object, style: str = "") -> Text:
    """Any value as safe text on one line. A `Text` is taken to be made of cells already."""
    return value if isinstance(value, Text) else Text(printable(str(value)), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()) -> Table:
    """Laid out as kubectl does. The columns named in `right` hold numbers."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        grid.add_column(cell(header), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(cell, row))
    return grid


def short_table(
    headers: Sequence[str],
    items: Sequence[_Item],
    row: Callable[[_Item], Sequence[object]],
    wide: bool = False,
    *,
    right: Sequence[str] = (),
) -> list[RenderableType]:
    """A table of the first items, unless `wide`, and a line that says how many are left out."""
    shown = items if wide else items[:MOST_ROWS]
    rest = len(items) - len(shown)
    more = [cell(f"... and {counted(rest, 'more row')}: see --wide or -o json", "dim")] if rest else []
    return [table(headers, map(row, shown), right=right), *more]


def grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups: defaultdict[Hashable, list[_Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def show(*items: RenderableType, stderr: bool = False) -> None:
    """Print each item on lines of its own, with no blanks at their ends. A string is made safe first."""
    out = console(stderr=stderr)
    for item in items:
        for segments in out.render_lines(cell(item) if isinstance(item, str) else item, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            out.print(line, soft_wrap=True)


def warn(text: str) -> None:
    show(cell(f"warning: {text}", "yellow"), stderr=True)


def as_json(document: Document) -> str:
    """Indented for a terminal. Pure ASCII, so that no name can act on one."""
    return json.dumps(msgspec.to_builtins(document), indent=2 if sys.stdout.isatty() else None)


def print_json(document: Document) -> None:
    print(as_json(document), flush=True)


def bar(part: float, whole: float, width: int = 10, style: str = "") -> Text:
    """Only nothing looks empty, and only everything looks full. Without a style, it reddens as it fills."""
    share = min(max(part / whole, 0), 1) if whole > 0 else float(part > 0)
    filled = width * int(share) if share in (0, 1) else min(max(round(share * width), 1), width - 1)
    full, empty = "█░" if "utf" in sys.stdout.encoding.lower() else "#."
    style = style or ("red" if share >= 0.9 else "yellow" if share >= 0.75 else "green")
    return Text.assemble((full * filled, style), (empty * (width - filled), "dim"))


def few(names: Iterable[str], most: int = 3) -> str:
    """`a, b, c and 12 more`."""
    listed = list(names)
    rest = len(listed) - most
    return ", ".join(listed) if rest <= 0 else f"{', '.join(listed[:most])} and {rest:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """In its two largest units: `45s`, `4m05s`, `3h20m`, `2d04h`."""
    whole = math.ceil(seconds)
    for large, large_unit, small, small_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= large:
            return f"{whole // large}{large_unit}{whole % large // small:02}{small_unit}"
    return f"{whole}s"


@contextmanager
def progress(first: str) -> Iterator[Callable[[str], None]]:
    """A passing line on standard error, if that is a terminal. Yields the function that changes it."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    spinner = Spinner("dots", cell(first))
    with live(stderr=True, passing=True) as display:
        display.update(spinner)
        yield lambda text: spinner.update(text=cell(text))
