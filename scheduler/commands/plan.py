"""`plan`: what a change to nodes, or some manifests, would do."""

from collections.abc import Sequence
from dataclasses import replace

from scheduler.advice.node_edits import NodeEdit, choose_nodes
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.result import Forecast, describe_harm
from scheduler.model.errors import UserError
from scheduler.model.labels import EVERYTHING, Selector
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.workloads.owners import workload_of

_MAX_NAMED = 3


def edited_nodes(
    forecaster: Forecaster, change: Change, edit: NodeEdit, names: Sequence[str], selector: Selector = EVERYTHING
) -> list[Node]:
    """The nodes that are named or selected, after `change` and then `edit`."""
    known = {node.name: node for node in (*filter(None, forecaster.cluster.nodes.nodes), *change.nodes)}
    if not (chosen := choose_nodes(known.values(), names, selector)):
        raise UserError(f"no node matches {selector}")
    return list(map(edit.applied_to, chosen))


def forecast_plan(forecaster: Forecaster, change: Change, edited: Sequence[Node] = ()) -> Forecast:
    """The forecaster is left as it was."""
    nodes = {node.name: node for node in (*change.nodes, *edited)}
    return forecaster.ask(replace(change, nodes=list(nodes.values())))


def verdict(forecast: Forecast) -> str:
    """The answer in one line, with what it leaves open."""
    harms, ranges = forecast.harms, [chance for chance in forecast.chance if chance.harm]
    names = list(dict.fromkeys(item.name for item in forecast.unchecked))
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    not_checked = f" Not checked: {', '.join(names[:_MAX_NAMED])}{more}." if names else ""
    if harms:
        is_certain = harms.keys() - {chance.harm for chance in ranges if not chance.least}
        described = ", ".join(describe_harm(kind, count) for kind, count in harms.items())
        return f"{'Harm' if is_certain else 'Harm, by chance'}: {described}.{not_checked}"
    scope = " in what was checked" if names else ""
    race = ", unless a waiting pod beats a DaemonSet's to the node" if ranges else ""
    warnings = ", but see the warnings" if forecast.findings or forecast.may_return else ""
    return f"No harm foreseen{scope}{race}{warnings}.{not_checked}"


def plan_document(forecast: Forecast) -> dict[str, object]:
    return {
        "verdict": verdict(forecast),
        "harms": forecast.harms,
        "nodes": [*(node.name for node in forecast.change.nodes), *forecast.change.lost_nodes],
        "pods": [
            {
                **pod_document(impact.pod),
                "workload": str(workload_of(impact.pod)),
                "node": impact.pod.node_name,
                "leaves": impact.when,
                "seconds": impact.seconds,
                "taint": str(impact.taint) if impact.taint else None,
                "preempted": impact.preempted,
                "why": impact.why,
            }
            for impact in forecast.impacts
        ],
        "budgets": [
            {
                "namespace": impact.budget.namespace,
                "name": impact.budget.name,
                "healthy": impact.healthy,
                "needed": impact.needed,
                "allowed": impact.allowed,
                "leaving": impact.leaving,
                "verdict": impact.verdict,
            }
            for impact in forecast.budgets
        ],
        "blocked": [{**pod_document(pod), "why": why} for pod, why in forecast.blocked],
        "superseded": list(map(pod_document, forecast.superseded)),
        "mayReturn": forecast.may_return,
        "unmadeClaims": forecast.unmade_claims,
        "lost": list(map(pod_document, forecast.lost)),
        "placements": [
            {
                **pod_document(placement.pod),
                "workload": str(placement.workload),
                "origin": placement.origin,
                "outcome": placement.outcome,
                "node": placement.node,
                "message": placement.message,
                "evictedAfter": placement.evicted_after,
            }
            for placement in forecast.placements
        ],
        "findings": [
            {
                "kind": finding.kind,
                "harm": finding.is_harm,
                "namespace": finding.workload.namespace,
                "workload": str(finding.workload),
                "count": finding.count,
                "message": finding.message,
            }
            for finding in forecast.findings
        ],
        "unchecked": [item._asdict() for item in forecast.unchecked],
        "chance": [item._asdict() for item in forecast.chance],
    }


def pod_document(pod: Pod) -> dict[str, object]:
    return {"namespace": pod.namespace, "name": pod.name}
