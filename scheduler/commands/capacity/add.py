"""How many nodes like a given one the waiting pods, or a release, need."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import count, islice
from typing import NamedTuple

import msgspec

from scheduler.advice.edits import is_lifecycle
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.result import FindingKind, Unchecked
from scheduler.model.labels import HOSTNAME
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.model.storage import CsiNode
from scheduler.placement.rules.devices.controllers import slices_like
from scheduler.placement.state.cluster import Cluster
from scheduler.workloads.index import key_of_workload
from scheduler.workloads.owners import WorkloadKey, is_daemon, workload_of

MAX_NODES = 5000  # The most that Kubernetes supports in one cluster.
_ESTIMATES = 2  # Each from what the one before left Pending. After that, the search starts from the upper bound.
_SHORTFALLS = (FindingKind.NEVER_CREATED, FindingKind.STALLED_ROLLOUT)


class Lack(NamedTuple):
    """Pods of one workload that do not run, or its stalled rollout."""

    workload: WorkloadKey
    pods: int
    why: str


@dataclass
class Addition:
    like: str
    count: int | None  # None if such nodes would not help.
    lacking: list[Lack]  # With no node added.
    remaining: list[Lack]  # However many are added.
    unchecked: list[Unchecked]


class _Trial(NamedTuple):
    lacks: list[Lack]
    pending: list[Pod]
    landed: int

    @property
    def rank(self) -> tuple[int, int]:
        """Lower is better. A rollout can get further while as many pods are Pending."""
        return sum(lack.pods for lack in self.lacks), -self.landed if self.lacks else 0


def nodes_to_add(forecaster: Forecaster, change: Change, like: Node) -> Addition:
    """The fewest that do all that such nodes can: for the workloads of `change` if it has any, else for all."""
    unchecked = dict.fromkeys(forecaster.unchecked)
    targets = {*map(key_of_workload, change.workloads), *map(workload_of, change.pods)}

    @cache
    def trial(added: int) -> _Trial:
        with forecaster.what_if():
            nodes = [*change.nodes, *_copies(forecaster.cluster, like, added)]
            forecast = forecaster.apply(replace(change, nodes=nodes), preempts=False)
            unchecked.update(dict.fromkeys(forecast.unchecked))
            cluster, why = forecaster.cluster, {it.workload: it.message for it in forecast.placements if not it.node}
            unbound = (pod for uid, pod in cluster.unbound.items() if uid not in cluster.placed and not pod.terminating)
            pending = [pod for pod in unbound if not (is_daemon(pod) or pod.shape.gates)]
        pending = [pod for pod in pending if not targets or workload_of(pod) in targets]
        by_workload: dict[WorkloadKey, list[Pod]] = {}
        for pod in pending:
            by_workload.setdefault(workload_of(pod), []).append(pod)
        lacks = [Lack(key, len(pods), why.get(key) or _said(pods[0])) for key, pods in by_workload.items()]
        findings = (it for it in forecast.findings if it.kind in _SHORTFALLS and it.workload.kind != "DaemonSet")
        lacks += [Lack(it.workload, it.count, it.message) for it in findings]
        is_wanted = (it for it in forecast.placements if not targets or it.workload in targets)
        return _Trial(lacks, pending, sum(it.lasts and not is_daemon(it.pod) for it in is_wanted))

    now = trial(0)
    if not now.lacks:
        return Addition(like.name, 0, [], [], list(unchecked))
    # No answer exceeds a node for each pod of the workloads that lack some.
    most = min(
        sum(max(forecaster.replicas(lack.workload) or 0, lack.pods) for lack in now.lacks) + now.landed, MAX_NODES
    )
    enough = 0
    for _ in range(_ESTIMATES):
        if trial(enough).lacks:
            enough = min(enough + _estimate(forecaster.cluster, like, trial(enough).pending), most)
    guess, enough = enough, most if trial(enough).lacks else enough
    best = trial(enough)
    needed = _least(lambda added: trial(added).rank <= best.rank, guess, enough) if best.rank < now.rank else None
    return Addition(like.name, needed, now.lacks, best.lacks, list(unchecked))


def addition_document(addition: Addition) -> dict[str, object]:
    def listed(lacks: list[Lack]) -> list[dict[str, object]]:
        return [it._asdict() | {"namespace": it.workload.namespace, "workload": str(it.workload)} for it in lacks]

    return {
        "like": addition.like,
        "count": addition.count,
        "lacking": listed(addition.lacking),
        "remaining": listed(addition.remaining),
    }


def _least(suffices: Callable[[int], bool], guess: int, enough: int) -> int:
    """Between 0, which does not suffice, and `enough`, which does. It steps away from `guess` in growing steps."""
    too_few, probe, step = 0, guess, 1
    while enough - too_few > 1:
        if not too_few < probe < enough:
            probe = enough - 1 if probe == enough else (too_few + enough) // 2
        if suffices(probe):
            enough, probe = probe, probe - step
        else:
            too_few, probe = probe, probe + step
        step *= 2
    return enough


def _estimate(cluster: Cluster, like: Node, pods: list[Pod]) -> int:
    """Each pod takes a share of a node: one over how many like it fit beside the DaemonSets' pods."""
    daemons = list(filter(is_daemon, cluster.pods_on(like.name)))
    room = {name: amount - sum(pod.demand.of(name) for pod in daemons) for name, amount in like.allocatable.items()}

    def fitting(pod: Pod) -> int:
        is_solitary = pod.shape.ports or any(it.pods.selector.matches(pod.labels) for it in pod.shape.anti_affinity)
        slots = 1 if is_solitary else room.get(PODS, 0) - len(daemons)
        return min([slots, *(room.get(name, 0) // amount for name, amount in pod.demand.requests)])

    return max(math.ceil(math.fsum(1 / number for number in map(fitting, pods) if number > 0) - 1e-9), 1)


def _copies(cluster: Cluster, like: Node, number: int) -> list[Node]:
    """Fresh nodes, with no cordon and no images. Their attach limits and devices are put in the table."""
    names = (name for index in count(1) if (name := f"{like.name}-new-{index}") not in cluster.nodes.rows)
    taints = tuple(taint for taint in like.taints if not is_lifecycle(taint.key))
    limits = [record for record in cluster.records(CsiNode) if record.name == like.name]
    nodes = []
    for name in islice(names, number):
        # Storage drivers label a node with its name under keys of their own.
        own = {key: name for key, value in like.labels.items() if key == HOSTNAME or value == like.name}
        nodes.append(Node(name, name, labels=like.labels | own, taints=taints, allocatable=like.allocatable))
        for limit in limits:
            cluster.put(msgspec.structs.replace(limit, uid=name, name=name))
        for devices in slices_like(cluster, like.name, name):
            cluster.put(devices)
    return nodes


def _said(pod: Pod) -> str:
    return pod.not_scheduled.message if pod.not_scheduled else "no scheduler has placed it"
