"""`podberth capacity lose`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from scheduler.cli import render
from scheduler.cli.capacity.answer import print_answer
from scheduler.cli.flags import with_flags
from scheduler.cli.forecasting import ForecastFlags, planning
from scheduler.commands.capacity.lose import DomainLoss, WorkloadLoss, lose_each
from scheduler.forecast.harms import HarmKind, describe


@with_flags(ForecastFlags)
def lose(
    flags: ForecastFlags,
    by: Annotated[str, typer.Option(metavar="LABEL", help="The nodes' label that names a domain.")],
) -> None:
    """What the loss of each zone or other domain would do. Exits 1 if a pod would not run again."""
    snapshot = flags.snapshot()
    with planning(snapshot.forecaster):
        losses = lose_each(snapshot.forecaster, by, snapshot.sources.warnings)
    domains = sorted(losses.domains, key=lambda domain: -domain.pending)
    hit = [(domain, loss) for domain in domains for loss in domain.workloads]
    worst = hit if flags.wide else [(domain, loss) for domain, loss in hit if loss.pending or not loss.survivors]

    def summary(domain: DomainLoss) -> Sequence[object]:
        lost = sum(loss.pods - loss.survivors for loss in domain.workloads)
        harms = [describe({kind: count}) for kind, count in domain.harms.items() if kind is not HarmKind.PENDING]
        harms += [f"{describe({kind: count})} (accepted)" for kind, count in domain.accepted.items()]
        harms += ["chance decides some of it"] if any(chance.harm for chance in domain.chance) else []
        return [domain.value, len(domain.nodes), lost, domain.pending, ", ".join(harms) or "-"]

    def detail(pair: tuple[DomainLoss, WorkloadLoss]) -> Sequence[object]:
        domain, loss = pair
        survivors = f"{loss.survivors} of {loss.pods}"
        return [domain.value, loss.namespace, loss.workload, survivors, loss.pending, loss.why or "-"]

    numbers = ["NODES", "PODS LOST", "PENDING"]
    lines = render.short_table(["WITHOUT", *numbers, "OTHER HARM"], domains, summary, flags.wide, right=numbers)
    if worst:
        headers = ["WITHOUT", "NAMESPACE", "WORKLOAD", "SURVIVORS", "PENDING", "WHY"]
        lines += ["", *render.short_table(headers, worst, detail, flags.wide, right=numbers)]
    short = [domain.value for domain in domains if domain.pending]
    lines += ["", f"Pods stay Pending without {render.few(short)}." if short else "No loss leaves a pod Pending."]
    if harmed := [domain.value for domain in domains if not (domain.is_survived or domain.pending)]:
        lines.append(f"Other harm follows without {render.few(harmed)}.")
    print_answer(flags, losses, *lines)
    raise typer.Exit(0 if all(domain.is_survived for domain in domains) else 1)
