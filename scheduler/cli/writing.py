"""What the commands that write have in common: their flags, their question, and the progress of their evictions."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, NoReturn

import typer

from scheduler.cli import render
from scheduler.commands.documents import (
    Document,
)
from scheduler.commands.moving.emptying import by_reason
from scheduler.commands.moving.evicting import DrainProgress
from scheduler.model.errors import UserError
from scheduler.model.pod import Pod

Yes = Annotated[bool, typer.Option("-y", "--yes", help="Do not ask, even if the plan shows harm.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show the plan. Exit 1 on harm.")]
Timeout = Annotated[str, typer.Option("--timeout", metavar="DURATION", help="For each wait, as 90 or 5m. 0 is none.")]

INTERRUPTED = 130
_DURATION = re.compile(r"(?:([0-9.]+)h)?(?:([0-9.]+)m)?(?:([0-9.]+)s?)?")


class Terminal:
    """One command's words to its user. With `-o json` they go to standard error."""

    def __init__(self, as_json: bool, *, yes: bool, dry_run: bool, has_files: bool = False) -> None:
        self.as_json, self._yes = as_json, yes
        if has_files and not dry_run:
            raise UserError("files can only be planned on: add --dry-run")
        if self.as_json and not (yes or dry_run):
            raise UserError("-o json cannot ask: add --yes or --dry-run")

    def say(self, *lines: str) -> None:
        render.show(*lines, stderr=self.as_json)

    def confirm(self, cluster_name: str, declined: str = "Nothing was changed.") -> None:
        if self._yes:
            return
        if not sys.stdin.isatty():
            raise UserError("nothing was changed: there is no terminal to ask on. Add --yes to go ahead")
        render.show("")
        if not typer.confirm(f"Go ahead on {render.cell(cluster_name)}?"):
            render.show(declined)
            raise typer.Exit(1)

    def finish(self, document: Document, *, has_failed: bool) -> NoReturn:
        if self.as_json:
            render.print_json(document)
        raise typer.Exit(1 if has_failed else 0)

    @contextmanager
    def evicting(self) -> Iterator[Callable[[DrainProgress], None]]:
        """A terminal gets one line that changes. A log gets a line for each change."""
        last = ""
        with render.progress("Evicting") as update:

            def report(state: DrainProgress) -> None:
                nonlocal last
                total = state.gone + len(state.remaining)
                reasons = [state.outage] if state.outage else by_reason(state.waiting)[:3]
                line = "; ".join([f"{render.bar(state.gone, total, 20)} {state.gone:,} of {total:,} gone", *reasons])
                update(line)
                if line != last and total and not sys.stderr.isatty():
                    self.say(line)
                last = line

            yield report

    def say_unfinished(self, state: DrainProgress, advice: str) -> None:
        lines = by_reason(state.remaining)[: render.MOST_ROWS] or [state.outage]
        self.say("", "Not finished:", *(f"  {line}" for line in lines), advice)


def refuse(refusals: Sequence[tuple[Pod, str]]) -> None:
    if refusals:
        raise UserError(f"nothing was changed: {'; '.join(by_reason(refusals))}")


def parse_timeout(text: str) -> float | None:
    try:
        if not (text and (parts := _DURATION.fullmatch(text))):
            raise ValueError(text)
        return sum(float(part or 0) * unit for part, unit in zip(parts.groups(), (3600, 60, 1), strict=True)) or None
    except ValueError:
        raise UserError(f"--timeout {text!r}: expected seconds, or a duration such as 90s, 5m or 1h30m") from None


def some_nodes(names: Sequence[str]) -> str:
    return f"{render.counted(len(names), 'node')} ({render.few(names)})"


@contextmanager
def interruptible(advice: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        render.show("", f"Interrupted. {advice}", stderr=True)
        raise typer.Exit(INTERRUPTED) from None
