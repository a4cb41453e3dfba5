"""`podberth capacity`: how many more fit, what a lost zone costs, which nodes are spare, and how many to add."""

from collections.abc import Sequence
from typing import Annotated

import typer
from rich.console import RenderableType

from scheduler.advice.notation import parse_selector
from scheduler.cli import options, render
from scheduler.cli.flags import with_flags
from scheduler.cli.forecast_view import not_checked
from scheduler.cli.forecasting import DeleteEmptyDirData, ForecastFlags, planning
from scheduler.commands.capacity.add import Addition, Shortfall, nodes_to_add
from scheduler.commands.capacity.lose import DomainLoss, Losses, WorkloadLoss, lose_each
from scheduler.commands.capacity.replicas import Headroom, more_replicas, parse_workload
from scheduler.commands.capacity.spare import SpareNodes, spare_nodes
from scheduler.commands.plan import chosen_nodes
from scheduler.forecast.harms import HarmKind, describe
from scheduler.workloads.owners import WorkloadKey

capacity = typer.Typer(no_args_is_help=True, help="Ask how much room there is. Changes nothing.")


def _answer(flags: ForecastFlags, found: Headroom | Losses | SpareNodes | Addition, *lines: RenderableType) -> None:
    if flags.as_json:
        render.print_json(found)
    else:
        render.show(*lines, *not_checked(found.unchecked, flags.wide))


@capacity.command()
@with_flags(ForecastFlags)
def replicas(flags: ForecastFlags, target: Annotated[str, typer.Argument(metavar="KIND/NAME")]) -> None:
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
    _answer(flags, found, *lines)


@capacity.command()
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
    _answer(flags, losses, *lines)
    raise typer.Exit(0 if all(domain.is_survived for domain in domains) else 1)


@capacity.command()
@with_flags(ForecastFlags)
def spare(
    flags: ForecastFlags, selector: options.NodeSelector = None, delete_emptydir_data: DeleteEmptyDirData = False
) -> None:
    """Nodes that can all be drained together with no harm."""
    wanted, snapshot = parse_selector(selector), flags.snapshot(delete_emptydir_data=delete_emptydir_data)
    with planning(snapshot.forecaster):
        found = spare_nodes(snapshot.forecaster, wanted, snapshot.sources.warnings)
    names = found.nodes
    lines: list[RenderableType] = ["No node is spare."]
    if names:
        listed = render.few(names, len(names) if flags.wide else render.MOST_ROWS)
        share = f"{len(names):,} of {len(snapshot.forecaster.cluster.nodes):,} nodes"
        moved = render.counted(found.evictions, "pod")
        lines = [f"{share} can go together, and {moved} would move: {listed}"]
    if found.accepted:
        lines.append(f"Accepted: {describe(found.accepted)}.")
    if found.kept:
        lines += ["", *render.short_table(["MUST STAY", "WHY"], found.kept, lambda it: [it.node, it.why], flags.wide)]
    _answer(flags, found, *lines)


@capacity.command()
@with_flags(ForecastFlags)
def add(flags: ForecastFlags, like: Annotated[str, typer.Option(metavar="NODE", help="The node to copy.")]) -> None:
    """How many more such nodes the files' workloads, or else the waiting pods, need. Exits 1 if no number will do."""
    snapshot = flags.snapshot()
    [model] = chosen_nodes(snapshot.forecaster, [like])
    with planning(snapshot.forecaster):
        found = nodes_to_add(snapshot.forecaster, model, snapshot.sources.warnings)

    def row(short: Shortfall) -> Sequence[object]:
        return [short.namespace, short.workload, short.pods, short.why]

    lines: list[RenderableType] = [f"More nodes like {model.name} would not help."]
    if found.count == 0:
        lines = ["No node needs to be added."]
    elif found.count:
        left = {(it.namespace, it.workload, it.pods) for it in found.remaining}
        helped = render.few(it.workload for it in found.lacking if (it.namespace, it.workload, it.pods) not in left)
        lines = [f"Add {render.counted(found.count, 'node')} like {model.name}, for {helped}."]
    if found.remaining:
        headers = ["NAMESPACE", "STILL SHORT", "PODS", "WHY"]
        lines += ["", *render.short_table(headers, found.remaining, row, flags.wide, right=["PODS"])]
    _answer(flags, found, *lines)
    raise typer.Exit(1 if found.harms else 0)
