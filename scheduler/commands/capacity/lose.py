"""What the loss of each zone, or other domain, would do."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from scheduler.commands.documents import Document, WorkloadName
from scheduler.commands.nodes import domains_of
from scheduler.commands.plan import chosen_nodes
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Harm, HarmKind, Tally, tally
from scheduler.forecast.result import Chance, Forecast, Origin, Unchecked
from scheduler.model.labels import EVERYTHING, Selector
from scheduler.model.node import Node, is_control_plane
from scheduler.workloads.owners import WorkloadKey, is_daemon

# With more domains than this, each is forecast once, and not again with other ties and races.
MAX_REPLAYED = 10
# What a failure does however much room is left. It is shown, and does not count against the cluster.
_INEVITABLE = {HarmKind.LOST, HarmKind.EMPTY_DIR_LOST, HarmKind.FAILED_JOB, HarmKind.BROKEN_GANG}
_MINOR = frozenset({*_INEVITABLE, HarmKind.BROKEN_BUDGET})
# Each of these keeps a workload short.
_LASTING = {
    *(HarmKind.LOST, HarmKind.FAILED_JOB, HarmKind.NOT_REPLACED, HarmKind.NEVER_CREATED),
    *(HarmKind.CANNOT_START, HarmKind.EVICTED_AGAIN, HarmKind.UNKNOWN),
}


class WorkloadLoss(WorkloadName):
    pods: int  # Those that had a node.
    survivors: int  # Of those, the ones that keep running.
    replaced: int
    pending: int
    why: str  # It is not back.
    back_after_seconds: float | None  # Until it has as many pods running as before. None if it never has.


class DomainLoss(Document):
    value: str
    nodes: list[str]
    pending: int
    workloads: list[WorkloadLoss]
    harms: Tally
    accepted: Tally
    chance: list[Chance]

    @property
    def is_survived(self) -> bool:
        return self.harms.keys() <= _INEVITABLE


class Losses(Document):
    deleted: bool
    domains: list[DomainLoss]
    unchecked: list[Unchecked]
    warnings: list[str]


def losing(names: Sequence[str], deleted: bool = False) -> Change:
    return Change(lost_nodes=names) if deleted else Change(down_nodes=names)


def avoidable(harms: Iterable[Harm]) -> list[Harm]:
    """Of a loss's harms, those that count against the cluster."""
    return [harm for harm in harms if harm.kind not in _MINOR]


def lose_each(
    forecaster: Forecaster, label: str | None, warnings: list[str], selector: Selector = EVERYTHING, *, deleted: bool
) -> Losses:
    """Of the selected nodes, those with each value of the label in turn. With no label, all of them at once."""
    losses, key_of = [], forecaster.index.key_of
    with forecaster.after_manifests():
        selected = chosen_nodes(forecaster, (), selector)
        by_value = domains_of(selected, label) if label else {str(selector): selected}
        domains = {value: nodes for value, nodes in by_value.items() if value is not None}
        before = Counter(key_of(pod) for pod in forecaster.cluster.placed.values() if not pod.terminating)
        for value, nodes in domains.items():
            names = sorted(node.name for node in nodes)
            replay = len(domains) <= MAX_REPLAYED
            forecast = forecaster.ask(losing(names, deleted), replay=replay, counts=True, minor=_MINOR)
            workloads = _by_workload(forecaster, forecast, before)
            pending, harms, accepted = (
                sum(it.pending for it in workloads),
                _tally(forecast.harms),
                _tally(forecast.accepted),
            )
            losses.append(DomainLoss(value, names, pending, workloads, harms, accepted, forecast.chance))
    return Losses(deleted, losses, [*forecaster.unchecked, *_control_plane(forecaster.nodes(), domains)], warnings)


def _tally(harms: list[Harm]) -> Tally:
    """A budget has no say in a failure, and the survivors tell the same."""
    return tally(harm for harm in harms if harm.kind is not HarmKind.BROKEN_BUDGET)


def _by_workload(forecaster: Forecaster, forecast: Forecast, before: Counter[WorkloadKey]) -> list[WorkloadLoss]:
    key_of, new = forecaster.index.key_of, [it for it in forecast.placements if it.origin is not Origin.WAITING]
    counted = [(key_of(it.pod), it.seconds or 0) for it in forecast.counted]
    pods = {pod.uid: pod for pod in (*(it.pod for it in forecast.impacts), *forecast.superseded)}
    hit = (pod for pod in pods.values() if pod.node_name and not (is_daemon(pod) or pod.mirror))
    gone = Counter([*(key for key, _ in counted), *map(key_of, hit)])
    started = [*counted, *((it.workload, it.seconds) for it in new if it.lasts and not it.message)]
    replaced, back = Counter(key for key, _ in started), dict(sorted(started, key=lambda pair: pair[1]))
    pending = Counter(it.workload for it in new if not it.node)
    why = {it.workload: it.message for it in forecast.harms + forecast.accepted if it.kind in _LASTING}
    why |= {it.workload: it.message for it in new if not it.node}
    return [
        WorkloadLoss(
            *(key.namespace, str(key), before[key], before[key] - gone[key], replaced[key], pending[key]),
            why.get(key, ""),
            None if key in why or replaced[key] < gone[key] else back[key],
        )
        for key in sorted(gone.keys() | pending.keys())
    ]


def _control_plane(nodes: Sequence[Node], domains: Mapping[str, Sequence[Node]]) -> Iterable[Unchecked]:
    ready = {node.name for node in nodes if is_control_plane(node) and node.ready}
    total = sum(map(is_control_plane, nodes))
    for value, lost in domains.items() if ready else ():
        if 2 * (left := len(ready - {node.name for node in lost})) <= total and left < len(ready):
            message = (
                f"whether the control plane works without {value}, which leaves it {left} of {total} nodes. "
                "If it does not, no pod is replaced"
            )
            yield Unchecked("controlPlane", value, message)
