"""What the loss of each zone, or other domain, would do."""

from collections import Counter

from scheduler.commands.documents import (
    Document,
    WorkloadName,
)
from scheduler.commands.nodes import domains_of
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Harm, HarmKind, Tally, tally
from scheduler.forecast.result import Chance, Forecast, Origin, Unchecked
from scheduler.workloads.owners import WorkloadKey, is_daemon

# With more domains than this, each is forecast once, and not again with other ties and races.
_MAX_REPLAYED = 10
# What a failure does however much room is left. It is shown, and does not count against the cluster.
_INEVITABLE = {HarmKind.LOST, HarmKind.EMPTY_DIR_LOST, HarmKind.FAILED_JOB, HarmKind.BROKEN_GANG}


class WorkloadLoss(WorkloadName):
    pods: int  # Those that had a node.
    survivors: int  # Of those, the ones that keep running.
    replaced: int
    pending: int
    why: str  # For the Pending ones.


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
    domains: list[DomainLoss]
    unchecked: list[Unchecked]
    warnings: list[str]


def lose_each(forecaster: Forecaster, label: str, warnings: list[str]) -> Losses:
    """Nodes without the label are in no domain."""
    losses, key_of = [], forecaster.index.key_of
    with forecaster.after_manifests():
        domains = domains_of(forecaster.nodes(), label)
        domains.pop(None, None)
        before = Counter(key_of(pod) for pod in forecaster.cluster.placed.values() if not pod.terminating)
        for value, nodes in domains.items():
            names = sorted(node.name for node in nodes)
            forecast = forecaster.ask(Change(lost_nodes=names), replay=len(domains) <= _MAX_REPLAYED, counts=True)
            counted = Counter(map(key_of, forecast.counted))
            gone = counted + Counter(key_of(it.pod) for it in forecast.leaving if not is_daemon(it.pod))
            workloads = _by_workload(forecast, before, gone, counted)
            pending, harms, accepted = (
                sum(it.pending for it in workloads),
                _tally(forecast.harms),
                _tally(forecast.accepted),
            )
            losses.append(DomainLoss(str(value), names, pending, workloads, harms, accepted, forecast.chance))
    return Losses(losses, forecaster.unchecked, warnings)


def _tally(harms: list[Harm]) -> Tally:
    """A budget has no say in a failure, and the survivors tell the same."""
    return tally(harm for harm in harms if harm.kind is not HarmKind.BROKEN_BUDGET)


def _by_workload(
    forecast: Forecast, before: Counter[WorkloadKey], gone: Counter[WorkloadKey], counted: Counter[WorkloadKey]
) -> list[WorkloadLoss]:
    new = [it for it in forecast.placements if it.origin is not Origin.WAITING]
    replaced = counted + Counter(it.workload for it in new if it.node)
    pending = Counter(it.workload for it in new if not it.node)
    why = {it.workload: it.message for it in new if not it.node}
    return [
        WorkloadLoss(
            key.namespace, str(key), before[key], before[key] - gone[key], replaced[key], pending[key], why.get(key, "")
        )
        for key in sorted(gone.keys() | pending.keys())
    ]
