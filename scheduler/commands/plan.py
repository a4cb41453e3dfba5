"""`plan`: what a change to nodes, or some manifests, would do."""

from collections.abc import Iterable, Iterator, Sequence

from scheduler.advice.node_edits import NodeEdit, choose_nodes
from scheduler.commands.documents import (
    Document,
    HeldPod,
    PodName,
    WorkloadName,
    held_pods,
    pod_names,
)
from scheduler.commands.plan_review import Locator, other_harms
from scheduler.forecast.autoscalers import Autoscaler
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import BELOW_BUDGET, LOSES_ALL_PODS, Caution, Harm, HarmKind, Tally, describe, tally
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
from scheduler.snapshot.release import Release
from scheduler.workloads.owners import SCALABLE, workload_of

_MAX_NAMED = 3
_MAX_TRIED = 5000  # Replicas, beyond the present ones.
_NO_ROOM = (HarmKind.PENDING, HarmKind.NEVER_CREATED)
_IN_VERDICT = {
    (LOSES_ALL_PODS,): "Loses all its pods",
    (BELOW_BUDGET, HarmKind.BROKEN_BUDGET): "Falls below its budget",
}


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
    file: str | None
    line: int | None
    source: str | None


class _Edit(Document):
    action: str
    kind: str
    namespace: str
    name: str
    fields: Sequence[str]
    file: str | None
    line: int | None
    source: str | None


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
    changes: list[_Edit]
    other_harms: list[_Finding]


def chosen_nodes(forecaster: Forecaster, names: Sequence[str], selector: Selector = EVERYTHING) -> list[Node]:
    """As the manifests leave them."""
    if not (nodes := choose_nodes(forecaster.nodes(), names, selector)):
        raise UserError(f"no node matches {selector}" if len(forecaster.cluster.nodes) else "there are no nodes")
    return nodes


def editing(nodes: Iterable[Node], edit: NodeEdit) -> Change:
    return Change(nodes=list(map(edit.applied_to, nodes)))


def check_autoscalers(forecaster: Forecaster, forecast: Forecast) -> None:
    """Adds a warning for each autoscaler that the manifests bear on, and whose maxReplicas has no room."""
    change, troubled = forecast.change, {harm.workload for harm in forecast.harms}
    targets = {it.key for it in change.workloads} | {it.target for it in change.objects if isinstance(it, Autoscaler)}
    autoscalers = [it for it in forecaster.cluster.records(Autoscaler) if it.target in targets - troubled]
    if not autoscalers:
        return
    with forecaster.what_if():
        forecaster.apply(Change(nodes=change.nodes))
        for it in autoscalers:
            replicas = forecaster.replicas(it.target) if it.target in forecaster.index.objects else None
            if replicas and replicas < it.most and it.target.kind in SCALABLE:
                tried = min(it.most, replicas + _MAX_TRIED)
                with forecaster.what_if():
                    scaled = forecaster.apply(Change(scales={it.target: tried}))
                    placed = sum(bool(pod.node_name) for pod in forecaster.pods_of(it.target))
                if placed < tried and (why := next((h for h in scaled.harms if h.kind in _NO_ROOM), None)):
                    message = f"its autoscaler may ask for {it.most:,} pods, and there is room for {placed:,}"
                    forecast.findings.append(
                        Caution("maxReplicas", it.target, f"{message}. Of the next: {why.message}")
                    )


def verdict(forecast: Forecast) -> str:
    """The answer in one line, with what it leaves open."""
    harms, ranges = tally(forecast.harms), [chance for chance in forecast.chance if chance.harm]
    names = list(dict.fromkeys(item.name for item in forecast.unchecked))
    rest = "".join(f" {sentence}." for sentence in _named_workloads(forecast))
    rest += f" Accepted: {describe(tally(forecast.accepted))}." if forecast.accepted else ""
    rest += f" Not checked: {_some(names)}." if names else ""
    if harms:
        is_certain = harms.keys() - {chance.harm for chance in ranges if not chance.least}
        return f"{'Harm' if is_certain else 'Harm, by chance'}: {describe(harms)}.{rest}"
    scope = " in what was checked" if names else ""
    race = ", unless a waiting pod beats a DaemonSet's to the node" if ranges else ""
    warnings = ", but see the warnings" if forecast.has_cautions else ""
    return f"No {'other ' * bool(forecast.accepted)}harm foreseen{scope}{race}{warnings}.{rest}"


def _named_workloads(forecast: Forecast) -> Iterator[str]:
    for kinds, words in _IN_VERDICT.items():
        if names := list(dict.fromkeys(str(it.workload) for it in forecast.findings if it.kind in kinds)):
            yield f"{words}: {_some(names)}"


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return f"{', '.join(names[:_MAX_NAMED])}{more}"


def plan_document(forecast: Forecast, warnings: Sequence[str] = (), release: Release | None = None) -> PlanDocument:
    release = release or Release()
    locate = Locator(forecast, release)

    def finding(it: Harm | Caution) -> _Finding:
        key = it.workload
        return _Finding(key.namespace, str(key), it.kind, isinstance(it, Harm), it.count, it.message, *locate(key))

    return PlanDocument(
        verdict(forecast),
        tally(forecast.harms),
        tally(forecast.accepted),
        forecast.change.node_names,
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
        list(map(finding, forecast.findings)),
        forecast.unchecked,
        forecast.chance,
        warnings,
        [_Edit(action, it.kind, it.namespace, it.name, fields, *it.location) for action, it, fields in release.edits],
        list(map(finding, other_harms(forecast))),
    )


def _pod(it: PodImpact) -> _Pod:
    pod, taint = it.pod, str(it.taint) if it.taint else None
    return _Pod(
        pod.namespace, pod.name, str(workload_of(pod)), pod.node_name, it.when, it.seconds, taint, it.preempted, it.why
    )


def _placement(it: Placement) -> _Placement:
    name = it.pod.namespace, it.pod.name, str(it.workload)
    return _Placement(*name, it.origin, it.outcome, it.node, it.message, it.evicted_after)
