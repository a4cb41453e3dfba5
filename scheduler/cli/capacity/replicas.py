"""`podberth capacity replicas`."""

from typing import Annotated

import typer

from scheduler.cli import completion, render
from scheduler.cli.capacity.answer import print_answer
from scheduler.cli.flags import with_flags
from scheduler.cli.forecasting import ForecastFlags, planning
from scheduler.commands.capacity.replicas import more_replicas, parse_workload
from scheduler.workloads.owners import WorkloadKey


@with_flags(ForecastFlags)
def replicas(
    flags: ForecastFlags,
    target: Annotated[str, typer.Argument(metavar="KIND/NAME", autocompletion=completion.workloads)],
) -> None:
    """How many more replicas fit with nobody preempted, and what then runs out."""
    kind, name = parse_workload(target)
    snapshot = flags.snapshot()
    with planning(snapshot.forecaster):
        found = more_replicas(
            snapshot.forecaster, WorkloadKey(snapshot.sources.namespace, kind, name), snapshot.sources.warnings
        )
    lines = [
        f"{found.workload} has {render.counted(found.replicas, 'replica')}, and room for {found.more:,} more.",
        f"Then {f'it runs out of {render.few(found.runs_out)}' if found.runs_out else 'it stops'}: {found.why}",
    ]
    print_answer(flags, found, *lines)
