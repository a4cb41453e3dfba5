"""What the loss of each zone, or other domain, would do."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from scheduler.commands.capacity.room import COUNTED, MAX_PLAYED, count_in
from scheduler.commands.nodes import domains_of
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.result import Chance, Forecast, Origin, Unchecked
from scheduler.workloads.owners import WorkloadKey, is_daemon, workload_of

# With more domains than this, each is forecast once, and not again with other ties and races.
_MAX_REPLAYED = 10


class WorkloadLoss(NamedTuple):
    workload: WorkloadKey
    pods: int  # Those that had a node.
    survivors: int  # Of those, the ones that keep running.
    replaced: int
    pending: int
    why: str  # For the Pending ones.


@dataclass
class DomainLoss:
    value: str
    nodes: list[str]
    workloads: list[WorkloadLoss]
    harms: dict[str, int]
    chance: list[Chance]

    @property
    def pending(self) -> int:
        return sum(loss.pending for loss in self.workloads)


@dataclass
class Losses:
    domains: list[DomainLoss]
    unchecked: list[Unchecked]


def lose_each(forecaster: Forecaster, change: Change, label: str) -> Losses:
    """`change` is made first. Nodes without the label are in no domain."""
    cluster, losses, unchecked = forecaster.cluster, [], dict.fromkeys(forecaster.unchecked)
    with forecaster.what_if():
        forecaster.apply(change)
        domains = domains_of(list(filter(None, cluster.nodes.nodes)), label)
        domains.pop(None, None)
        before = Counter(workload_of(pod) for pod in cluster.placed.values() if not pod.terminating)
        for value, nodes in domains.items():
            names = sorted(node.name for node in nodes)
            with forecaster.what_if():
                counted = _count_replacements(forecaster, names)
                forecast = forecaster.ask(Change(lost_nodes=names), replay=len(domains) <= _MAX_REPLAYED)
            unchecked |= dict.fromkeys([*forecast.unchecked, *([COUNTED] if counted else [])])
            # A budget has no say in a failure, and the survivors tell the same.
            harms = {kind: count for kind, count in forecast.harms.items() if kind != "brokenBudgets"}
            losses.append(
                DomainLoss(str(value), names, _by_workload(forecast, counted, before), harms, forecast.chance)
            )
    return Losses(losses, list(unchecked))


def _count_replacements(forecaster: Forecaster, names: list[str]) -> Counter[WorkloadKey]:
    pods = [pod for name in names for pod in forecaster.cluster.pods_on(name) if not pod.terminating]
    if len(pods) <= MAX_PLAYED:
        return Counter()
    stateless = (pod for pod in pods if not pod.empty_dir)
    return Counter(map(workload_of, count_in(forecaster.cluster, forecaster.schedulers, stateless, set(names))))


def _by_workload(forecast: Forecast, counted: Counter[WorkloadKey], before: Counter[WorkloadKey]) -> list[WorkloadLoss]:
    gone = counted + Counter(workload_of(impact.pod) for impact in forecast.leaving if not is_daemon(impact.pod))
    new = [it for it in forecast.placements if it.origin is not Origin.WAITING]
    replaced = counted + Counter(it.workload for it in new if it.node)
    pending = Counter(it.workload for it in new if not it.node)
    why = {it.workload: it.message for it in new if not it.node}
    return [
        WorkloadLoss(key, before[key], before[key] - gone[key], replaced[key], pending[key], why.get(key, ""))
        for key in sorted(gone.keys() | pending.keys())
    ]


def losses_document(losses: Losses) -> dict[str, object]:
    return {
        "domains": [
            {
                "value": domain.value,
                "nodes": domain.nodes,
                "pending": domain.pending,
                "workloads": [
                    loss._asdict() | {"namespace": loss.workload.namespace, "workload": str(loss.workload)}
                    for loss in domain.workloads
                ],
                "harms": domain.harms,
                "chance": [item._asdict() for item in domain.chance],
            }
            for domain in losses.domains
        ],
    }
