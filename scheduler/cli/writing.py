"""What the commands that write have in common: their flags, their question and their exit."""

import sys
from typing import Annotated, NoReturn

import typer

from scheduler.cli import render
from scheduler.commands.documents import Document
from scheduler.model.errors import UserError

Yes = Annotated[bool, typer.Option("-y", "--yes", help="Do not ask, even if the plan shows harm.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show the plan. Exit 1 on harm.")]
Timeout = Annotated[str, typer.Option("--timeout", metavar="DURATION", help="For each wait, as 90 or 5m. 0 is none.")]


class Terminal:
    """One command's words to its user. With `-o json` they go to standard error."""

    def __init__(self, as_json: bool, *, yes: bool, dry_run: bool, has_files: bool = False) -> None:
        self.as_json, self.yes, self.is_dry_run = as_json, yes, dry_run
        if has_files and not dry_run:
            raise UserError("files can only be planned on: add --dry-run")
        if self.as_json and not (yes or dry_run):
            raise UserError("-o json cannot ask: add --yes or --dry-run")

    def say(self, *lines: str) -> None:
        render.show(*lines, stderr=self.as_json)

    def confirm(self, cluster_name: str) -> None:
        if not (self.yes or sys.stdin.isatty()):
            raise UserError("nothing was changed: there is no terminal to ask on. Add --yes to go ahead")
        if not (self.yes or self.ask(cluster_name)):
            render.show("Nothing was changed.")
            raise typer.Exit(1)

    def ask(self, cluster_name: str) -> bool:
        render.show("")
        return typer.confirm(f"Go ahead on {render.cell(cluster_name)}?")

    def finish(self, document: Document, *, has_failed: bool) -> NoReturn:
        if self.as_json:
            render.print_json(document)
        raise typer.Exit(1 if has_failed else 0)
