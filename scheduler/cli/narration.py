"""Shows the demo and the sandbox's start-up on a terminal."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from scheduler.cli.text import printable
from scheduler.sandbox.demo.narrator import Row


class TerminalNarrator:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._scenarios = 0
        self._passed, self._failed, self._pod = (
            ("✓", "✗", "●") if console.encoding.startswith("utf") else ("+", "x", "*")
        )

    @contextmanager
    def progress(self, activity: str) -> Iterator[None]:
        started = time.monotonic()
        with self._console.status(plain(activity)):
            yield
        took = plain(f"({time.monotonic() - started:.1f} s)", "dim")
        self._console.print(plain(self._passed, "green"), plain(activity), took)

    def scenario(self, title: str) -> None:
        self._scenarios += 1
        self._console.print()
        self._console.rule(plain(f"{self._scenarios}. {title}", "bold"), align="left")

    def step(self, action: str) -> None:
        self._console.print()
        self._console.print(plain(action, "bold cyan"))

    def placement(self, rows: Sequence[Row]) -> None:
        table = Table(box=None, show_header=False, pad_edge=False)
        for _ in range(3):
            table.add_column(overflow="fold")
        for row in rows:
            pods = "\n".join(f"{self._pod * count} {app}" for app, count in sorted(row.pods_by_app.items()))
            marks = [plain(label, "dim") for label in row.labels] + [plain(taint, "magenta") for taint in row.taints]
            table.add_row(
                plain(row.node, "bold") if row.node else plain("Pending", "yellow"),
                plain(pods, "green" if row.node else "yellow") if pods else plain("-", "dim"),
                Text("\n").join(marks),
            )
        self._console.print(Padding.indent(table, 2))

    def reason(self, text: str) -> None:
        self._hang(plain("why:", "dim"), plain(text, "dim"))

    def verdict(self, claim: str, holds: bool) -> None:
        mark = plain(self._passed, "bold green") if holds else plain(f"{self._failed} expected:", "bold red")
        self._hang(mark, plain(claim))

    def _hang(self, mark: Text, text: Text) -> None:
        line = Table.grid(padding=(0, 1, 0, 0))
        line.add_row(mark, text)
        self._console.print(Padding.indent(line, 2))


def plain(text: str, style: str = "") -> Text:
    """Text that the terminal shows and does not obey: no markup, no escape codes."""
    return Text("\n".join(map(printable, text.split("\n"))), style)
