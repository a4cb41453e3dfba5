"""`podberth lint`: mistakes in manifests that the API server accepts."""

from collections import Counter
from dataclasses import asdict
from typing import Annotated

import typer

from scheduler.advice.lint import Severity
from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.lint_view import finding_lines
from scheduler.cli.sources import gather
from scheduler.model.errors import UserError
from scheduler.operations.linting import Linted, lint_manifests

Paths = Annotated[
    list[str] | None, typer.Argument(metavar="FILE...", help="Files or directories; - is standard input.")
]
Schedulers = Annotated[
    list[str] | None, typer.Option("--scheduler-name", help="A further scheduler that runs. May be repeated.")
]


def lint(
    paths: Paths = None,
    files: options.Files = None,
    live: Annotated[bool, typer.Option("--live", help="Check against the cluster's nodes too.")] = False,
    schedulers: Schedulers = None,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespacesAnyway = False,
    selector: options.PodSelector = None,
    output: options.Output = options.Format.TABLE,
    wide: options.Wide = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Find mistakes in tolerations, selectors and affinity, each with its fix. Exits 1 on an error or a warning."""
    if not (given := [*(paths or ()), *(files or ())]):
        raise UserError("name the files to check, or - for standard input")
    wanted = parse_selector(selector)
    sources = gather(given, live=live, kubeconfig=kubeconfig, context=context, namespace=namespace)
    cluster = sources.cluster()
    assert sources.manifests is not None
    checked = list(lint_manifests(sources.manifests, cluster, schedulers or (), wanted))
    counts = Counter(finding.severity for linted in checked for finding in linted.findings)
    if output is options.Format.JSON:
        findings = [_where(linted) | asdict(finding) for linted in checked for finding in linted.findings]
        render.print_json({"findings": findings, "checked": len(checked), "nodes": len(cluster.nodes)})
    else:
        _show([linted for linted in checked if linted.findings], wide)
        tally = ", ".join(render.counted(counts[level], level) for level in Severity if counts[level])
        render.show(f"{tally or 'No mistakes'} in {render.counted(len(checked), 'object')}.")
        if not len(cluster.nodes):
            render.show(
                render.cell("Add the nodes as a file, or --live, to check labels, taints and sizes too.", "dim")
            )
    if counts[Severity.ERROR] or counts[Severity.WARNING]:
        raise typer.Exit(1)


def _where(linted: Linted) -> dict[str, str]:
    item = linted.item
    return {"file": item.source, "kind": item.kind, "namespace": item.namespace, "name": item.name}


def _show(faulty: list[Linted], wide: bool) -> None:
    """Objects with the same findings are listed once, and the gravest come first."""
    faulty = sorted(faulty, key=lambda it: min(list(Severity).index(one.severity) for one in it.findings))
    shown = render.grouped(faulty, lambda it: (it.item.source, *it.findings))[: None if wide else render.MOST_ROWS]
    for first, *others in shown:
        title = f"{first.item}{f' (and {len(others):,} more)' if others else ''}"
        lines = [line for finding in first.findings for line in finding_lines(finding, "  ")]
        render.show(render.cell(title, "bold"), *lines, "")
    if rest := len(faulty) - sum(map(len, shown)):
        render.show(render.cell(f"... and {render.counted(rest, 'more object')}: see --wide or -o json", "dim"))
