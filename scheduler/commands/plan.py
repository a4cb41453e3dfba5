"""`plan`: what a change to nodes, or some manifests, would do."""

from collections.abc import Iterable, Sequence

from scheduler.advice.node_edits import NodeEdit, choose_nodes
from scheduler.commands.documents import (
    Document,
    HeldPod,
    PodName,
    WorkloadName,
    held_pods,
    pod_names,
)
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Harm, Tally, describe, tally
from scheduler.forecast.result import (
    BudgetVerdict,
    Chance,
    Forecast,
    Origin,
    Placement,
    PlacementOutcome,
    PodImpact,
    Unchecked,
)
from scheduler.model.errors import UserError
from scheduler.model.labels import EVERYTHING, Selector
from scheduler.model.node import Node
from scheduler.workloads.owners import workload_of

_MAX_NAMED = 3


class _Pod(PodName):
    workload: str
    node: str
    leaves: str
    seconds: float | None
    taint: str | None
    preempted: bool
    why: str


class _Budget(Document):
    namespace: str
    name: str
    healthy: int
    needed: int
    allowed: int
    leaving: int
    verdict: BudgetVerdict


class _Placement(PodName):
    workload: str
    origin: Origin
    outcome: PlacementOutcome
    node: str | None
    message: str
    evicted_after: float | None


class _Finding(WorkloadName):
    kind: str
    harm: bool
    count: int
    message: str


class PlanDocument(Document):
    verdict: str
    harms: Tally
    accepted: Tally
    nodes: list[str]
    pods: list[_Pod]
    budgets: list[_Budget]
    blocked: list[HeldPod]
    superseded: list[PodName]
    may_return: int
    unmade_claims: int
    lost: list[PodName]
    placements: list[_Placement]
    findings: list[_Finding]
    unchecked: list[Unchecked]
    chance: list[Chance]
    warnings: Sequence[str]


def chosen_nodes(forecaster: Forecaster, names: Sequence[str], selector: Selector = EVERYTHING) -> list[Node]:
    """As the manifests leave them."""
    if not (nodes := choose_nodes(forecaster.nodes(), names, selector)):
        raise UserError(f"no node matches {selector}" if len(forecaster.cluster.nodes) else "there are no nodes")
    return nodes


def editing(nodes: Iterable[Node], edit: NodeEdit) -> Change:
    return Change(nodes=list(map(edit.applied_to, nodes)))


def verdict(forecast: Forecast) -> str:
    """The answer in one line, with what it leaves open."""
    harms, ranges = tally(forecast.harms), [chance for chance in forecast.chance if chance.harm]
    names = list(dict.fromkeys(item.name for item in forecast.unchecked))
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    rest = f" Accepted: {describe(tally(forecast.accepted))}." if forecast.accepted else ""
    rest += f" Not checked: {', '.join(names[:_MAX_NAMED])}{more}." if names else ""
    if harms:
        is_certain = harms.keys() - {chance.harm for chance in ranges if not chance.least}
        return f"{'Harm' if is_certain else 'Harm, by chance'}: {describe(harms)}.{rest}"
    scope = " in what was checked" if names else ""
    race = ", unless a waiting pod beats a DaemonSet's to the node" if ranges else ""
    warnings = ", but see the warnings" if forecast.has_cautions else ""
    return f"No {'other ' * bool(forecast.accepted)}harm foreseen{scope}{race}{warnings}.{rest}"


def plan_document(forecast: Forecast, warnings: Sequence[str] = ()) -> PlanDocument:
    return PlanDocument(
        verdict(forecast),
        tally(forecast.harms),
        tally(forecast.accepted),
        [*(node.name for node in forecast.change.nodes), *forecast.change.lost_nodes],
        list(map(_pod, forecast.impacts)),
        [
            _Budget(it.budget.namespace, it.budget.name, it.healthy, it.needed, it.allowed, it.leaving, it.verdict)
            for it in forecast.budgets
        ],
        held_pods(forecast.blocked),
        pod_names(forecast.superseded),
        forecast.may_return,
        forecast.unmade_claims,
        pod_names(forecast.lost),
        list(map(_placement, forecast.placements)),
        [
            _Finding(it.workload.namespace, str(it.workload), it.kind, isinstance(it, Harm), it.count, it.message)
            for it in forecast.findings
        ],
        forecast.unchecked,
        forecast.chance,
        warnings,
    )


def _pod(it: PodImpact) -> _Pod:
    pod, taint = it.pod, str(it.taint) if it.taint else None
    return _Pod(
        pod.namespace, pod.name, str(workload_of(pod)), pod.node_name, it.when, it.seconds, taint, it.preempted, it.why
    )


def _placement(it: Placement) -> _Placement:
    name = it.pod.namespace, it.pod.name, str(it.workload)
    return _Placement(*name, it.origin, it.outcome, it.node, it.message, it.evicted_after)
