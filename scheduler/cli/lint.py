"""`podberth lint`: mistakes in manifests that the API server accepts."""

from typing import Annotated

import typer

from scheduler.advice.lint import Severity
from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render, review_formats
from scheduler.cli.flags import ReadFlags, with_flags
from scheduler.cli.lint_view import finding_lines
from scheduler.cli.review_formats import ReviewFormat
from scheduler.commands.lint import LINT_KINDS, Linted, LintReport, lint_document, lint_review, lint_sources
from scheduler.model.errors import UserError

Paths = Annotated[
    list[str] | None, typer.Argument(metavar="FILE...", help="Files or directories; - is standard input.")
]
Schedulers = Annotated[
    list[str] | None, typer.Option("--scheduler-name", help="A further scheduler that runs. May be repeated.")
]


@with_flags(ReadFlags)
def lint(
    flags: ReadFlags,
    paths: Paths = None,
    live: Annotated[bool, typer.Option("--live", help="Check against the cluster's nodes too.")] = False,
    schedulers: Schedulers = None,
    selector: options.PodSelector = None,
    output: review_formats.Output = ReviewFormat.TABLE,
) -> None:
    """Find mistakes in placement and budgets, each with its fix. Exits 1 on an error or a warning."""
    flags.files, wanted = [*(paths or ()), *(flags.files or ())], parse_selector(selector)
    if not flags.inputs:
        raise UserError("name the files to check, or - for standard input")
    report = lint_sources(flags.read(LINT_KINDS), schedulers or (), wanted)
    if output.is_review:
        review_formats.print_review(lint_review(report, _verdict(report)), output)
    elif flags.as_json:
        render.print_json(lint_document(report))
    else:
        _show([linted for linted in report.checked if linted.findings], flags.wide)
        _show_tally(report)
    raise typer.Exit(0 if report.passed else 1)


def _verdict(report: LintReport) -> str:
    counts = report.counts
    tally = ", ".join(render.counted(counts[level], level) for level in Severity if counts[level])
    objects = len({id(linted.item) for linted in report.checked})
    return f"{tally or 'No mistakes'} in {render.counted(objects, 'object')}."


def _show_tally(report: LintReport) -> None:
    render.show(_verdict(report))
    if report.skipped:
        kinds = render.few((f"{count:,} {kind}" for kind, count in report.skipped.most_common()), 8)
        render.show(render.cell(f"Not checked, since no pod template was found in them: {kinds}.", "dim"))
    if not report.node_count:
        render.show(render.cell("Add the nodes as a file, or --live, to check labels, taints and sizes too.", "dim"))


def _show(faulty: list[Linted], wide: bool) -> None:
    """Objects with the same findings are listed once, and the gravest come first."""
    faulty = sorted(faulty, key=lambda it: min(list(Severity).index(one.severity) for one in it.findings))
    shown = render.grouped(faulty, lambda it: (it.item.source, *it.findings))[: None if wide else render.MOST_ROWS]
    for first, *others in shown:
        where = str(first.item).replace(first.item.source, str(first.item.location), 1)
        where += f", {first.template}" if first.template else ""
        title = f"{where}{f' (and {len(others):,} more)' if others else ''}"
        lines = [line for finding in first.findings for line in finding_lines(finding, "  ")]
        render.show(render.cell(title, "bold"), *lines, "")
    if rest := len(faulty) - sum(map(len, shown)):
        render.show(render.cell(f"... and {render.counted(rest, 'more object')}: see --wide or -o json", "dim"))
