"""`podberth capacity lose`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.capacity.answer import print_answer
from scheduler.cli.flags import with_flags
from scheduler.cli.forecasting import ForecastFlags, planning
from scheduler.commands.capacity.lose import DomainLoss, WorkloadLoss, lose_each
from scheduler.forecast.harms import HarmKind, describe
from scheduler.model.errors import UserError

_NUMBERS = ["NODES", "PODS LOST", "PENDING"]
_AS_OUTAGE = "This is an outage: the Nodes stay, not Ready. --deleted shows the cluster once they are deleted."


@with_flags(ForecastFlags)
def lose(
    flags: ForecastFlags,
    by: Annotated[str | None, typer.Option(metavar="LABEL", help="Lose the nodes with each value in turn.")] = None,
    selector: options.NodeSelector = None,
    deleted: Annotated[bool, typer.Option("--deleted", help="The Nodes are deleted, and not only down.")] = False,
) -> None:
    """What an outage of each zone, or of some nodes, would do. Exits 1 if a pod would not run again."""
    if not (by or selector):
        raise UserError("say what is lost: --by LABEL for each of its values in turn, or -l SELECTOR for those nodes")
    wanted, snapshot = parse_selector(selector), flags.snapshot()
    with planning(snapshot.forecaster):
        losses = lose_each(snapshot.forecaster, by, snapshot.sources.warnings, wanted, deleted=deleted)
    domains = sorted(losses.domains, key=lambda domain: (-domain.pending, domain.is_survived))
    hit = [(domain, loss) for domain in domains for loss in domain.workloads]
    hit.sort(key=lambda pair: (pair[1].back_after_seconds is not None, bool(pair[1].survivors)))
    if not flags.wide and len(domains) > 1:
        hit = [(domain, loss) for domain, loss in hit if loss.back_after_seconds is None or not loss.survivors]
    headers = ["WITHOUT", *_NUMBERS, "ALL BACK", "OTHER HARM"]
    lines = render.short_table(headers, domains, _summary, flags.wide, right=_NUMBERS)
    if hit:
        headers = ["WITHOUT", "NAMESPACE", "WORKLOAD", "SURVIVORS", "PENDING", "BACK", "WHY"]
        lines += ["", *render.short_table(headers, hit, _detail, flags.wide, right=_NUMBERS)]
    print_answer(flags, losses, *lines, "", *_verdict(domains), *[_AS_OUTAGE] * (not deleted))
    raise typer.Exit(0 if all(domain.is_survived for domain in domains) else 1)


def _summary(domain: DomainLoss) -> Sequence[object]:
    lost = sum(loss.pods - loss.survivors for loss in domain.workloads)
    harms = [describe({kind: count}) for kind, count in domain.harms.items() if kind is not HarmKind.PENDING]
    harms += [f"{describe({kind: count})} (accepted)" for kind, count in domain.accepted.items()]
    harms += ["chance decides some of it"] if any(chance.harm for chance in domain.chance) else []
    return [domain.value, len(domain.nodes), lost, domain.pending, _back(domain.workloads), ", ".join(harms) or "-"]


def _detail(pair: tuple[DomainLoss, WorkloadLoss]) -> Sequence[object]:
    domain, loss = pair
    survivors = f"{loss.survivors} of {loss.pods}"
    return [domain.value, loss.namespace, loss.workload, survivors, loss.pending, _back([loss]), loss.why or "-"]


def _back(losses: Sequence[WorkloadLoss]) -> object:
    times = [loss.back_after_seconds for loss in losses if loss.back_after_seconds is not None]
    if len(times) < len(losses):
        return render.cell("never", "bold red")
    return f"in {render.duration(max(times))}" if times else "-"


def _verdict(domains: Sequence[DomainLoss]) -> Iterator[str]:
    short = [domain.value for domain in domains if domain.pending]
    harmed = [domain.value for domain in domains if not (domain.is_survived or domain.pending)]
    if short:
        yield f"Pods stay Pending without {render.few(short)}."
    if harmed:
        yield f"{'Other harm' if short else 'Harm'} follows without {render.few(harmed)}."
    if not (short or harmed):
        yield "No loss leaves a pod Pending."
