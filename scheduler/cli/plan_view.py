"""A plan as tables, grouped by workload, and as JSON."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from scheduler.advice.budgets import Strain, Verdict
from scheduler.advice.departures import Fate, is_bare, is_daemon, workload_of
from scheduler.advice.landings import Landing, Outcome
from scheduler.advice.plan import Plan
from scheduler.cli.render import bar, cell, counted, duration, few, grouped, short_table, show

_WHEN_STYLES = {"now": "red", "later": "yellow", "never": "green"}
_VERDICTS = {
    Verdict.BROKEN: ("BROKEN", "bold red"),
    Verdict.BLOCKS: ("BLOCKS the evictions", "bold red"),
    Verdict.PACES: ("holds: they leave in turns", "green"),
    Verdict.HOLDS: ("holds", "green"),
}
_OUTCOMES = {
    Outcome.PENDING: ("Pending", "bold red"),
    Outcome.UNKNOWN: ("Unknown", "bold red"),
    Outcome.GATED: ("Gated", "yellow"),
}
_HARMS = {
    "brokenBudgets": ("budget", "broken"),
    "blockingBudgets": ("budget", "in the way"),
    "lost": ("bare pod", "lost for good"),
    "preempted": ("pod", "preempted"),
    "pending": ("pod", "left Pending"),
    "unknown": ("pod", "that podberth cannot judge"),
    "evictedAgain": ("pod", "placed only to be evicted"),
}


def show_plan(plan: Plan, wide: bool = False) -> None:
    for section in (_fates(plan, wide), _budgets(plan, wide), _landings(plan, wide), _verdict(plan)):
        if lines := list(section):
            show("", *lines)


def plan_document(plan: Plan) -> dict[str, object]:
    return {
        "harms": plan.harms,
        "nodes": [node.name for node in plan.change.nodes],
        "pods": [
            {
                "namespace": fate.pod.namespace,
                "name": fate.pod.name,
                "workload": workload_of(fate.pod),
                "node": fate.pod.node_name,
                "leaves": fate.when,
                "seconds": fate.seconds,
                "taint": str(fate.taint) if fate.taint else None,
                "preempted": fate.preempted,
                "why": fate.why,
            }
            for fate in plan.fates
        ],
        "budgets": [
            {
                "namespace": strain.budget.namespace,
                "name": strain.budget.name,
                "healthy": strain.healthy,
                "needed": strain.needed,
                "allowed": strain.allowed,
                "leaving": strain.leaving,
                "verdict": strain.verdict,
            }
            for strain in plan.budgets
        ],
        "superseded": [
            {"namespace": pod.namespace, "name": pod.name} for rollout in plan.change.rollouts for pod in rollout.old
        ],
        "mayReturn": plan.may_return,
        "unmadeClaims": plan.unmade_claims,
        "lost": [{"namespace": pod.namespace, "name": pod.name} for pod in plan.lost],
        "placements": [
            {
                "namespace": landing.pod.namespace,
                "name": landing.pod.name,
                "workload": landing.workload,
                "origin": landing.origin,
                "outcome": landing.outcome,
                "node": landing.node,
                "message": landing.message,
                "evictedAfter": landing.evicted_after,
            }
            for landing in plan.landings
        ],
    }


def _fates(plan: Plan, wide: bool) -> Iterator[RenderableType]:
    if not plan.fates:
        yield from ["No pods are on these nodes."] if plan.change.nodes else []
        return
    counts = Counter(fate.when for fate in plan.fates)
    yield cell(f"Leaving: {counts['now']:,} now, {counts['later']:,} later, {counts['never']:,} never", "bold")
    if not plan.leaving and not wide:
        yield f"All stay: {few(sorted({fate.why for fate in plan.fates}))}."
        return
    groups = grouped(plan.fates, lambda fate: (fate.pod.namespace, workload_of(fate.pod), fate.when, fate.why))
    groups.sort(key=lambda group: (list(_WHEN_STYLES).index(group[0].when), not is_bare(group[0].pod), -len(group)))
    lost = {pod.uid for pod in plan.lost}

    def row(group: list[Fate]) -> list[object]:
        fate, why = group[0], cell(group[0].why)
        when = f"in {duration(min(item.seconds or 0 for item in group))}" if fate.seconds else fate.when
        if fate.pod.uid in lost:
            why.append("; lost for good", "bold red")
        elif fate.seconds is not None and is_daemon(fate.pod):
            why.append("; not replaced")
        nodes = few(sorted({item.pod.node_name for item in group}), 2)
        return [cell(when, _WHEN_STYLES[fate.when]), fate.pod.namespace, workload_of(fate.pod), len(group), nodes, why]

    yield from short_table(["LEAVES", "NAMESPACE", "WORKLOAD", "PODS", "ON", "WHY"], groups, row, wide, right=["PODS"])


def _budgets(plan: Plan, wide: bool) -> Iterator[RenderableType]:
    def row(strain: Strain) -> list[object]:
        words, style = _VERDICTS[strain.verdict]
        numbers = [strain.healthy, strain.needed, strain.allowed, strain.leaving]
        return [strain.budget.namespace, strain.budget.name, *numbers, cell(words, style)]

    if plan.budgets:
        numbers = ["HEALTHY", "NEEDS", "ALLOWS", "LEAVING"]
        ordered = sorted(plan.budgets, key=lambda strain: list(_VERDICTS).index(strain.verdict))
        yield from short_table(["NAMESPACE", "BUDGET", *numbers, "VERDICT"], ordered, row, wide, right=numbers)


def _landings(plan: Plan, wide: bool) -> Iterator[RenderableType]:
    if not plan.landings:
        return
    placed, count = sum(landing.outcome is Outcome.LANDS for landing in plan.landings), len(plan.landings)
    yield Text.assemble(
        (f"Finding a node: {placed:,} of {counted(count, 'pod')} ", "bold"), bar(placed, count, 20, "cyan")
    )
    groups = grouped(
        plan.landings, lambda item: (item.pod.namespace, item.workload, item.origin, item.outcome, item.evicted_after)
    )
    groups.sort(key=lambda group: (group[0].lasts, -len(group)))

    def row(group: list[Landing]) -> list[object]:
        return [group[0].pod.namespace, group[0].workload, len(group), group[0].origin, _whereabouts(group, wide)]

    yield from short_table(["NAMESPACE", "WORKLOAD", "PODS", "ORIGIN", "LANDS ON"], groups, row, wide, right=["PODS"])


def _whereabouts(group: list[Landing], wide: bool) -> Text:
    first = group[0]
    if first.outcome is not Outcome.LANDS:
        return Text.assemble(cell(*_OUTCOMES[first.outcome]), ": ", cell(first.message))
    counts = sorted(Counter(landing.node for landing in group).items(), key=lambda item: (-item[1], item[0]))
    text = cell(few([f"{name} ({n})" if n > 1 else str(name) for name, n in counts], len(counts) if wide else 3))
    if first.evicted_after is not None:
        text.append(f"; evicted from there after {duration(first.evicted_after)}", "bold red")
    return text


def _verdict(plan: Plan) -> Iterator[RenderableType]:
    if rolled := [rollout for rollout in plan.change.rollouts if rollout.old]:
        count = sum(len(rollout.old) for rollout in rolled)
        yield f"The manifests remove {counted(count, 'present pod')} of {few(item.workload for item in rolled)}."
    if plan.unmade_claims:
        yield f"This assumes a volume on any node for {counted(plan.unmade_claims, 'new claim')}."
    if plan.may_return:
        pods = counted(plan.may_return, "pod")
        yield cell(
            f"kube-scheduler may put {pods} back where the taint evicts them: add it as NoSchedule too.", "yellow"
        )
    harms = [f"{counted(count, _HARMS[kind][0])} {_HARMS[kind][1]}" for kind, count in plan.harms.items()]
    yield cell(f"Harm: {', '.join(harms)}.", "bold red") if harms else cell("No harm foreseen.", "bold green")
