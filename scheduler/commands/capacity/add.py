"""How many nodes like a given one the waiting pods, or a release, need."""

import math
from collections.abc import Callable
from functools import cache
from itertools import count, islice
from typing import NamedTuple

import msgspec

from scheduler.advice.edits import is_lifecycle
from scheduler.commands.documents import (
    Document,
    RoomOffer,
    WorkloadName,
)
from scheduler.commands.rebalance.offer import offer_room
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Harm, HarmKind, Tally, tally
from scheduler.forecast.result import Origin, Unchecked
from scheduler.model.labels import HOSTNAME
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.model.storage import CsiNode
from scheduler.placement.rules.devices.controllers import slices_like
from scheduler.placement.scheduling_state import is_placeable
from scheduler.placement.state.cluster import Cluster
from scheduler.workloads.owners import WorkloadKey, by_name, is_daemon, workload_of

MAX_NODES = 5000  # The most that Kubernetes supports in one cluster.
_ESTIMATES = 2  # Each from what the one before left Pending. After that, the search starts from the upper bound.
# Each pod that these are about is Pending too.
_ALSO_PENDING = (HarmKind.UNSERVED_SCHEDULER, HarmKind.INCOMPLETE_GANG)


class Shortfall(WorkloadName):
    """Pods of one workload that do not run, or its stalled rollout."""

    pods: int
    why: str


class Addition(Document):
    like: str
    count: int | None  # None if such nodes would not help.
    lacking: list[Shortfall]  # With no node added.
    remaining: list[Shortfall]  # However many are added.
    make_room: RoomOffer | None  # With no node added.
    harms: Tally  # Of what remains.
    accepted: Tally
    unchecked: list[Unchecked]
    warnings: list[str]


class _Trial(NamedTuple):
    harms: list[Harm]  # Accepted or not.
    of_daemons: list[Harm]  # No other node can help these, and each new one may add to them.
    landed: int

    @property
    def rank(self) -> tuple[int, int]:
        """Lower is better. A rollout can get further while as many pods are Pending."""
        return sum(harm.count for harm in self.harms), -self.landed if self.harms else 0


def nodes_to_add(forecaster: Forecaster, like: Node, warnings: list[str]) -> Addition:
    """The fewest that do all that such nodes can: for the manifests' workloads if there are any, else for all."""
    manifests, cluster = forecaster.manifests, forecaster.cluster
    targets = {*(it.key for it in manifests.workloads), *manifests.unchanged, *map(workload_of, manifests.pods)}

    @cache
    def trial(added: int) -> _Trial:
        with forecaster.what_if():
            forecast = forecaster.apply(Change(nodes=_copies(cluster, like, added)), preempts=False)
            harms = [it for it in forecast.harms + forecast.accepted if it.kind not in _ALSO_PENDING]
            placements = {it.pod.uid: it for it in forecast.placements}
            for pod in by_name(cluster.unbound.values()):  # Here a pod that waited already counts too.
                key, told = forecaster.index.key_of(pod), placements.get(pod.uid)
                is_meant = key in targets if targets else not is_daemon(pod)
                if is_meant and is_placeable(pod) and (told is None or told.origin is Origin.WAITING):
                    harms.append(Harm(HarmKind.PENDING, key, told.message if told else _said(pod), pod=pod))
        wanted = (it for it in forecast.placements if not targets or it.workload in targets)
        return _Trial(
            [it for it in harms if it.workload.kind != "DaemonSet"],
            [it for it in harms if it.workload.kind == "DaemonSet"],
            sum(it.lasts and not is_daemon(it.pod) for it in wanted),
        )

    now, enough = trial(0), 0
    # No answer exceeds a node for each pod of the workloads that lack some.
    short = _by_workload(now.harms)
    most = sum(max(forecaster.replicas(key) or 0, it.pods) for key, it in short.items()) + now.landed
    most = min(most, MAX_NODES)
    for _ in range(_ESTIMATES):
        if harms := trial(enough).harms:
            enough = min(enough + _estimate(cluster, like, [harm.pod for harm in harms if harm.pod]), most)
    guess, enough = enough, most if trial(enough).harms else enough
    best, needed = trial(enough), None if now.harms or now.of_daemons else 0
    if best.rank < now.rank:
        needed = _least(lambda added: trial(added).rank <= best.rank, guess, enough)
    left, accepted = best.harms + now.of_daemons, forecaster.accepted
    return Addition(
        like.name,
        needed,
        list(_by_workload(now.harms + now.of_daemons).values()),
        list(_by_workload(left).values()),
        offer_room(forecaster, short.__contains__) if short else None,
        tally(harm for harm in left if harm.kind not in accepted),
        tally(harm for harm in left if harm.kind in accepted),
        forecaster.unchecked,
        warnings,
    )


def _by_workload(harms: list[Harm]) -> dict[WorkloadKey, Shortfall]:
    found: dict[WorkloadKey, Shortfall] = {}
    for harm in harms:
        key = harm.workload
        found.setdefault(key, Shortfall(key.namespace, str(key), 0, harm.message)).pods += harm.count
    return found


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
    """Each pod takes a share of a node: one over how many like it fit beside its DaemonSets' and static pods."""
    daemons = [pod for pod in cluster.pods_on(like.name) if is_daemon(pod) or pod.mirror]
    room = {name: amount - sum(pod.demand.of(name) for pod in daemons) for name, amount in like.allocatable.items()}

    def fitting(pod: Pod) -> int:
        is_solitary = pod.shape.ports or any(it.pods.selector.matches(pod.labels) for it in pod.shape.anti_affinity)
        slots = 1 if is_solitary else room.get(PODS, 0) - len(daemons)
        return min([slots, *(room.get(name, 0) // amount for name, amount in pod.demand.requests)])

    return max(math.ceil(math.fsum(1 / number for number in map(fitting, pods) if number > 0) - 1e-9), 1)


def _copies(cluster: Cluster, like: Node, number: int) -> list[Node]:
    """Fresh nodes, with no cordon and no images. Their static pods, attach limits and devices are put in the table."""
    names = (name for index in count(1) if (name := f"{like.name}-new-{index}") not in cluster.nodes.rows)
    taints = tuple(taint for taint in like.taints if not is_lifecycle(taint.key))
    limits = [record for record in cluster.records(CsiNode) if record.name == like.name]
    static, nodes = [pod for pod in cluster.pods_on(like.name) if pod.mirror], []
    for name in islice(names, number):
        # Storage drivers label a node with its name under keys of their own.
        own = {key: name for key, value in like.labels.items() if key == HOSTNAME or value == like.name}
        nodes.append(Node(name, name, labels=like.labels | own, taints=taints, allocatable=like.allocatable))
        for pod in static:
            cluster.put(
                msgspec.structs.replace(pod, uid=f"{pod.uid} {name}", name=f"{pod.name}-{name}", node_name=name)
            )
        for limit in limits:
            cluster.put(msgspec.structs.replace(limit, uid=name, name=name))
        for devices in slices_like(cluster, like.name, name):
            cluster.put(devices)
    return nodes


def _said(pod: Pod) -> str:
    return pod.not_scheduled.message if pod.not_scheduled else "no scheduler has placed it"
