"""`podberth doctor`."""

from typing import Annotated

import typer
from rich.text import Text

from scheduler.cli import render
from scheduler.cli.flags import ClusterFlags, with_flags
from scheduler.cli.forecasting import ForecastFlags
from scheduler.cli.options import Format, Output
from scheduler.cli.run import read_flags
from scheduler.commands.doctor.examination import examine
from scheduler.commands.doctor.findings import Check, DoctorDocument, Status
from scheduler.commands.doctor.installation import DEFAULT_NAME, ServiceAccount
from scheduler.model.errors import UserError
from scheduler.snapshot.sources import on_cluster

STYLES = {Status.OK: "green", Status.WARNING: "yellow", Status.PROBLEM: "bold red"}
MAX_ITEMS = 50


@with_flags(ClusterFlags)
def doctor(
    flags: ClusterFlags,
    scheduler_name: Annotated[str, typer.Option(help="The name that podberth runs under.")] = DEFAULT_NAME,
    service_account: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/NAME", help="Whose permissions to check. Default: its Deployment's, else your own."
        ),
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Check how podberth is set up, and whether nodes are down. Exits 1 if there is a problem."""
    account = None if service_account is None else _parse_account(service_account)
    credentials, schedulers = flags.credentials, ForecastFlags().schedulers()
    findings = on_cluster(
        credentials, lambda api: examine(api, credentials, scheduler_name, account, read_flags, schedulers)
    )
    if output == Format.JSON:
        render.print_json(DoctorDocument(findings))
    else:
        rows = [(one.check, render.cell(one.status, STYLES[one.status]), _describe(one)) for one in findings]
        render.show(render.table(["CHECK", "STATUS", "FINDING"], rows))
    if any(finding.status == Status.PROBLEM for finding in findings):
        raise typer.Exit(1)


def _parse_account(text: str) -> ServiceAccount:
    parts = text.split("/")
    if len(parts) != 2 or not all(parts):
        raise UserError(f"--service-account {text!r} is not of the form NAMESPACE/NAME")
    return ServiceAccount(*parts)


def _describe(finding: Check) -> Text:
    lines = [finding.summary, *(f"- {item}" for item in finding.items[:MAX_ITEMS])]
    if len(finding.items) > MAX_ITEMS:
        lines.append(f"- and {len(finding.items) - MAX_ITEMS:,} more, which -o json lists")
    return Text("\n").join(render.cell(line) for line in [*lines, finding.advice] if line)
