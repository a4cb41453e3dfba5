"""A forecast as tables, grouped by workload."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from scheduler.cli.render import bar, cell, counted, duration, few, grouped, short_table, show
from scheduler.commands.plan import verdict
from scheduler.commands.plan_review import Locator
from scheduler.forecast.harms import Caution, Harm, HarmKind
from scheduler.forecast.result import (
    BudgetImpact,
    BudgetVerdict,
    Forecast,
    Origin,
    Placement,
    PlacementOutcome,
    PodImpact,
    Unchecked,
)
from scheduler.workloads.owners import is_bare, is_daemon, workload_of

_MAX_UNCHECKED = 8
_WHEN_STYLES = {"now": "red", "later": "yellow", "never": "green"}
_VERDICTS = {
    BudgetVerdict.BROKEN: ("BROKEN", "bold red"),
    BudgetVerdict.BLOCKS: ("BLOCKS the evictions", "bold red"),
    BudgetVerdict.PACES: ("holds: they leave in turns", "green"),
    BudgetVerdict.HOLDS: ("holds", "green"),
}
_OUTCOMES = {
    PlacementOutcome.PENDING: ("Pending", "bold red"),
    PlacementOutcome.UNKNOWN: ("Unknown", "bold red"),
    PlacementOutcome.GATED: ("Gated", "yellow"),
}


def show_forecast(forecast: Forecast, wide: bool = False, locate: Locator | None = None) -> None:
    for section in (
        _impacts(forecast, wide),
        _budgets(forecast, wide),
        _placements(forecast, wide),
        _findings(forecast, wide, locate),
        _verdict(forecast, wide),
    ):
        if lines := list(section):
            show("", *lines)


def _impacts(forecast: Forecast, wide: bool) -> Iterator[RenderableType]:
    if not forecast.impacts:
        yield from ["No pods are on these nodes."] if forecast.change.node_names else []
        return
    counts = Counter(impact.when for impact in forecast.impacts)
    yield cell(f"Leaving: {counts['now']:,} now, {counts['later']:,} later, {counts['never']:,} never", "bold")
    if not forecast.leaving and not wide:
        yield f"All stay: {few(sorted({impact.why for impact in forecast.impacts}))}."
        return
    groups = grouped(
        forecast.impacts, lambda impact: (impact.pod.namespace, workload_of(impact.pod), impact.when, impact.why)
    )
    groups.sort(key=lambda group: (list(_WHEN_STYLES).index(group[0].when), not is_bare(group[0].pod), -len(group)))
    lost = {pod.uid for pod in forecast.lost}
    replaced = {placement.replaces.uid for placement in forecast.placements if placement.replaces}

    def row(group: list[PodImpact]) -> list[object]:
        impact, why = group[0], cell(group[0].why)
        when = f"in {duration(min(item.seconds or 0 for item in group))}" if impact.seconds else impact.when
        if impact.pod.uid in lost:
            why.append("; lost for good", "bold red")
        elif impact.seconds is not None and is_daemon(impact.pod) and impact.pod.uid not in replaced:
            why.append("; not replaced")
        nodes = few(sorted({item.pod.node_name for item in group}), 2)
        return [
            cell(when, _WHEN_STYLES[impact.when]),
            impact.pod.namespace,
            workload_of(impact.pod),
            len(group),
            nodes,
            why,
        ]

    yield from short_table(["LEAVES", "NAMESPACE", "WORKLOAD", "PODS", "ON", "WHY"], groups, row, wide, right=["PODS"])


def _budgets(forecast: Forecast, wide: bool) -> Iterator[RenderableType]:
    def row(impact: BudgetImpact) -> list[object]:
        words, style = _VERDICTS[impact.verdict]
        numbers = [impact.healthy, impact.needed, impact.allowed, impact.leaving]
        return [impact.budget.namespace, impact.budget.name, *numbers, cell(words, style)]

    if forecast.budgets:
        numbers = ["HEALTHY", "NEEDS", "ALLOWS", "LEAVING"]
        ordered = sorted(forecast.budgets, key=lambda impact: list(_VERDICTS).index(impact.verdict))
        yield from short_table(["NAMESPACE", "BUDGET", *numbers, "VERDICT"], ordered, row, wide, right=numbers)


def _placements(forecast: Forecast, wide: bool) -> Iterator[RenderableType]:
    if not forecast.placements:
        return
    placed, count = (
        sum(placement.outcome is PlacementOutcome.LANDS for placement in forecast.placements),
        len(forecast.placements),
    )
    yield Text.assemble(
        (f"Finding a node: {placed:,} of {counted(count, 'pod')} ", "bold"), bar(placed, count, 20, "cyan")
    )
    groups = grouped(
        forecast.placements,
        lambda item: (item.pod.namespace, item.workload, item.origin, item.outcome, item.evicted_after),
    )
    groups.sort(key=lambda group: (group[0].lasts, -len(group)))

    def row(group: list[Placement]) -> list[object]:
        return [group[0].pod.namespace, group[0].workload, len(group), group[0].origin, _whereabouts(group, wide)]

    yield from short_table(["NAMESPACE", "WORKLOAD", "PODS", "ORIGIN", "LANDS ON"], groups, row, wide, right=["PODS"])


def _whereabouts(group: list[Placement], wide: bool) -> Text:
    first = group[0]
    if first.outcome is not PlacementOutcome.LANDS:
        label = ("Stays Pending", "yellow") if first.origin is Origin.WAITING else _OUTCOMES[first.outcome]
        return Text.assemble(cell(*label), ": ", cell(first.message))
    counts = sorted(Counter(placement.node for placement in group).items(), key=lambda item: (-item[1], item[0]))
    text = cell(few([f"{name} ({n})" if n > 1 else str(name) for name, n in counts], len(counts) if wide else 3))
    if first.evicted_after is not None:
        text.append(f"; evicted from there after {duration(first.evicted_after)}", "bold red")
    return text


def _findings(forecast: Forecast, wide: bool, locate: Locator | None) -> Iterator[RenderableType]:
    harmful = {harm.kind for harm in forecast.harms}

    def row(finding: Harm | Caution) -> list[object]:
        level = (
            cell("harm", "bold red")
            if finding.kind in harmful
            else cell("accepted" if isinstance(finding, Harm) else "warning", "yellow")
        )
        pods = f"{counted(finding.count, 'pod')} never created: " if finding.kind is HarmKind.NEVER_CREATED else ""
        place = [locate(finding.workload)] if locate else []
        return [level, finding.workload.namespace, finding.workload, pods + finding.message, *place]

    if forecast.findings:
        ordered = sorted(forecast.findings, key=lambda finding: finding.kind not in harmful)
        yield from short_table(
            ["FINDING", "NAMESPACE", "WORKLOAD", "WHAT", *["FILE"] * bool(locate)], ordered, row, wide
        )


def _verdict(forecast: Forecast, wide: bool) -> Iterator[RenderableType]:
    if forecast.superseded:
        workloads = few(dict.fromkeys(str(workload_of(pod)) for pod in forecast.superseded))
        yield f"The controllers remove {counted(len(forecast.superseded), 'present pod')} of {workloads}."
    if forecast.unmade_claims:
        yield f"This assumes that a volume is provisioned in reach for {counted(forecast.unmade_claims, 'new claim')}."
    if forecast.may_return:
        pods = counted(forecast.may_return, "pod")
        yield cell(
            f"kube-scheduler may put {pods} back where the taint evicts them: add it as NoSchedule too.", "yellow"
        )
    for chance in forecast.chance:
        yield cell(f"Chance decides {chance.message}.", "yellow" if chance.harm else "")
    yield from not_checked(forecast.unchecked, wide)
    has_warnings = forecast.has_cautions or any(chance.harm for chance in forecast.chance)
    colour = "red" if forecast.harms else "yellow" if has_warnings or forecast.unchecked else "green"
    yield cell(verdict(forecast), f"bold {colour}")


def not_checked(unchecked: list[Unchecked], wide: bool) -> Iterator[RenderableType]:
    shown = unchecked if wide else unchecked[:_MAX_UNCHECKED]
    yield from (cell(f"Not checked: {item.message}.", "yellow") for item in shown)
    if rest := len(unchecked) - len(shown):
        yield cell(f"... and {rest:,} more: see --wide or -o json", "dim")
