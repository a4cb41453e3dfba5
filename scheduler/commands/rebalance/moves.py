"""Which pods to evict: only those whose replacements the forecast places somewhere better."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import field as named
from numpy.typing import NDArray

from scheduler.advice.message import unschedulable_message
from scheduler.commands.documents import Document, PodName
from scheduler.commands.nodes import fullness
from scheduler.commands.rebalance.violations import Violations, lifted
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Accepted, Harm, HarmKind, Tally, tally
from scheduler.forecast.result import Forecast, Unchecked
from scheduler.model.gang import gang_of
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY
from scheduler.model.shape import Shape
from scheduler.placement.decision import Decision
from scheduler.placement.rules.node_affinity import NodeAffinity
from scheduler.placement.rules.node_unschedulable import NodeUnschedulable
from scheduler.placement.rules.taint_toleration import TaintToleration
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.usage import NO_LOAD
from scheduler.workloads.owners import is_bare, is_daemon, is_ready, workload_of
from scheduler.workloads.workload import WORKLOAD_KINDS

# `--even` leaves two nodes alone if their fullness differs by no more than this.
TOLERATED_GAP = 0.1
_CRITICAL = 2_000_000_000  # The priority of system-cluster-critical.


class Move(NamedTuple):
    pod: Pod
    to: str
    why: str
    better: frozenset[str] | None = None  # For load: the nodes that would do. Otherwise any other node would.
    accepted: Sequence[Harm] = ()
    downtime: bool = False  # It is its workload's only pod.


@dataclass
class RebalancePlan:
    moves: list[Move] = field(default_factory=list)
    stuck: list[tuple[Pod, str]] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)

    @property
    def accepted(self) -> Tally:
        return tally(harm for move in self.moves for harm in move.accepted)


class Scope(NamedTuple):
    """Which pods may move, and what for."""

    even: bool = False
    namespace: str | None = None
    allow_downtime: bool = False  # Whether a workload's only pod may move, if it breaks a rule.
    only: str = ""  # One pod's UID.


def plan_moves(forecaster: Forecaster, scope: Scope, max_moves: int) -> RebalancePlan:
    """Each move is forecast on the table as those before it leave it."""
    planner = _Planner(forecaster, scope, max_moves)
    with forecaster.after_manifests():
        return planner.run()


def why_left_alone(pod: Pod, accepted: Accepted) -> str:
    kind = workload_of(pod).kind
    reasons = {
        "podberth cannot read it": pod.unreadable,
        "it is a mirror pod": pod.mirror,
        "it has no controller": is_bare(pod),
        "it is a DaemonSet's": is_daemon(pod),
        "it is critical to the cluster": pod.shape.priority >= _CRITICAL,
        "it is a gang member": gang_of(pod) and HarmKind.BROKEN_GANG not in accepted,
        "it is a Job's, and would lose its work": kind == "Job",
        f"its {kind} may not run it again": kind not in WORKLOAD_KINDS,
        "it has local data": pod.host_path or (pod.empty_dir and HarmKind.EMPTY_DIR_LOST not in accepted),
        f"it has the annotation {pod.do_not_evict}": pod.do_not_evict,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _has_state(pod: Pod) -> bool:
    return bool(pod.claims) or (pod.owner is not None and pod.owner.kind == "StatefulSet")


def fullness_of(cluster: Cluster, name: str, *added: Pod) -> float:
    requested = cluster.usage.loads.get(name, NO_LOAD).requested
    amounts = {it: requested.get(it, 0) + sum(pod.demand.of(it) for pod in added) for it in (CPU, MEMORY)}
    return fullness(cluster.nodes[cluster.nodes.rows[name]], amounts)


class _Stuck(PodName):
    workload: str
    from_: str = named(name="from")
    why: str


class _Move(_Stuck):
    to: str
    downtime: bool


class RebalanceDocument(Document):
    cluster: str | None
    moves: list[_Move]
    stuck: list[_Stuck]
    done: bool
    stopped: str
    accepted: Tally
    unchecked: list[Unchecked]
    warnings: list[str]


def rebalance_document(
    cluster: str | None, warnings: list[str], plan: RebalancePlan, *, done: bool, stopped: str
) -> RebalanceDocument:
    def whence(pod: Pod) -> tuple[str, str, str, str]:
        return pod.namespace, pod.name, str(workload_of(pod)), pod.node_name

    moves = [_Move(*whence(it.pod), it.why, it.to, it.downtime) for it in plan.moves]
    stuck = [_Stuck(*whence(pod), why) for pod, why in plan.stuck]
    return RebalanceDocument(cluster, moves, stuck, done, stopped, plan.accepted, plan.unchecked, warnings)


class _Planner:
    def __init__(self, forecaster: Forecaster, scope: Scope, max_moves: int) -> None:
        """The table must be as it was read: in a forecast, a waiting pod that fits is Ready at once."""
        self._forecaster, self._cluster = forecaster, forecaster.cluster
        self._scope, self._max_moves = scope, max_moves
        self._moves: list[Move] = []
        placed = self._cluster.placed
        # By UID. Replacements are not among them: a pod is moved once.
        self._running = {
            pod.uid: pod
            for pod in (filter(None, [placed.get(scope.only)]) if scope.only else placed.values())
            if scope.namespace in (None, pod.namespace) and not pod.terminating and pod.uid not in self._cluster.unbound
        }
        keys = set(map(forecaster.index.key_of, self._running.values()))
        self._ready = {key: sum(map(is_ready, forecaster.pods_of(key))) for key in keys}
        self._violations: Violations

    def run(self) -> RebalancePlan:
        """Pods without state move first, and of those the least important."""
        self._running = {uid: pod for uid, pod in self._running.items() if uid in self._cluster.placed}
        self._violations = Violations(self._cluster, self._forecaster.schedulers)
        suspects = filter(self._violations.of, self._running.values())
        stuck = [(pod, "") for pod in sorted(suspects, key=lambda pod: (_has_state(pod), pod.shape.priority, pod.key))]
        while True:  # One move can make room for another.
            count = len(self._moves)
            stuck = [(pod, why) for pod, _ in stuck if (why := self._correct(pod))]
            while self._scope.even and self._has_moves_left and (self._level(False) or self._level(True)):
                pass
            if len(self._moves) == count:
                return RebalancePlan(self._moves, stuck, self._forecaster.unchecked)

    @property
    def _has_moves_left(self) -> bool:
        return len(self._moves) < self._max_moves

    def _is_only_pod(self, pod: Pod) -> bool:
        return self._ready[self._forecaster.index.key_of(pod)] == 1

    def _why_not(self, pod: Pod) -> str:
        if why := why_left_alone(pod, self._forecaster.accepted):
            return why
        key = self._forecaster.index.key_of(pod)
        ready, wanted = self._ready[key], self._forecaster.index.replicas(key)
        return f"only {ready} of {key}'s {wanted} pods are Ready" if ready < wanted else ""

    def _correct(self, pod: Pod) -> str:
        """Returns why the pod is stuck, if it still breaks a rule and cannot be moved."""
        if pod.uid not in self._cluster.placed or not (broken := self._violations.of(pod)):
            return ""
        obstacle = self._why_not(pod) or ("" if self._has_moves_left else "--max-moves is used up")
        if not obstacle:
            with lifted(self._cluster, pod) as unplaced:
                decision = self._decide(unplaced)
                obstacle = "" if len(decision.best) else f"it has nowhere to go: {unschedulable_message(decision)}"
        if not obstacle and self._is_only_pod(pod) and not self._scope.allow_downtime:
            obstacle = "it is its workload's only pod, which --yes moves only with --allow-downtime"
        obstacle = obstacle or self._try(pod, broken)
        return obstacle and f"{broken}, but {obstacle}"

    def _level(self, with_state: bool) -> bool:
        """One pass over the nodes, the fullest first, with at most one move from each."""
        cluster, count = self._cluster, len(self._moves)
        levels = np.zeros(len(cluster.nodes.present))
        for name, row in cluster.nodes.rows.items():
            levels[row] = fullness_of(cluster, name)
        floors: dict[Hashable, float] = {}  # How full a node must be for such a pod to leave it.
        targets: dict[Shape, float] = {}  # How full the node is that a pod of this shape would get.
        lowest = levels[cluster.nodes.present].min(initial=1) + TOLERATED_GAP
        for _, name in sorted((-levels[row], name) for name, row in cluster.nodes.rows.items() if levels[row] > lowest):
            level = fullness_of(cluster, name)
            for pod in self._movable_on(name, with_state):
                if (pool := (pod.shape.nodes, pod.shape.tolerations)) not in floors:
                    usable = levels[self._usable_nodes(pod)]
                    floors[pool] = max(usable.mean(), usable.min() + TOLERATED_GAP) if len(usable) else math.inf
                if level <= floors[pool] or targets.get(pod.shape, 0) + TOLERATED_GAP >= level:
                    continue
                if self._is_only_pod(pod) or self._why_not(pod):
                    continue
                better, targets[pod.shape] = self._emptier_nodes(pod, level)
                if better and not self._try(pod, f"{name} is {level:.0%} full", better):
                    break
            if not self._has_moves_left:
                break
        return len(self._moves) > count

    def _usable_nodes(self, pod: Pod) -> NDArray[np.bool_]:
        """By their labels, taints and cordons."""
        usable = self._cluster.nodes.present.copy()
        for rule in (NodeAffinity(), NodeUnschedulable(), TaintToleration()):
            for block in rule.filter(self._cluster, pod):
                usable &= False if block.nodes is None else ~block.nodes
        return usable

    def _movable_on(self, name: str, with_state: bool) -> list[Pod]:
        """The least important first, and then the largest."""
        node = self._cluster.nodes[self._cluster.nodes.rows[name]]
        pods = (it for it in self._cluster.pods_on(name) if it.uid in self._running and _has_state(it) == with_state)
        shares = [(pod, share) for pod in pods if (share := fullness(node, dict(pod.demand.requests)))]
        return [pod for pod, _ in sorted(shares, key=lambda it: (it[0].shape.priority, -it[1], it[0].key))]

    def _emptier_nodes(self, pod: Pod, level: float) -> tuple[frozenset[str], float]:
        """The nodes that tie for the pod, if each would stay emptier than the pod's own is; and the fullest's level."""
        cluster = self._cluster
        with lifted(cluster, pod) as unplaced:
            names = [cluster.nodes[row].name for row in self._decide(unplaced).best.tolist()]
        if not names or pod.node_name in names:
            return frozenset(), 0 if pod.claims else level
        fullest = max(fullness_of(cluster, name) for name in names)
        is_better = fullest + TOLERATED_GAP < level and all(
            fullness_of(cluster, name, pod) < level - 1e-9 for name in names
        )
        return frozenset(names if is_better else ()), fullest

    def _try(self, pod: Pod, why: str, better: frozenset[str] | None = None) -> str:
        """Makes the move in the table, or returns what is against it."""
        change, relying = Change(evictions=[pod]), self._violations.relying_on(pod)
        with self._forecaster.what_if():
            forecast = self._forecaster.apply(change)
            if obstacle := next(self._obstacles(forecast, pod, better, relying), ""):
                return obstacle
        [to] = (
            it.node
            for it in self._forecaster.apply(change).placements
            if it.workload == workload_of(pod) and it.replaces
        )
        self._moves.append(Move(pod, str(to), why, better, forecast.accepted, self._is_only_pod(pod)))
        return ""

    def _obstacles(
        self, forecast: Forecast, pod: Pod, better: frozenset[str] | None, relying: list[Pod]
    ) -> Iterator[str]:
        yield from (it.message if it.pod == pod else str(it) for it in forecast.harms)
        replacements = [it for it in forecast.placements if it.workload == workload_of(pod) and it.replaces]
        if len(replacements) != 1:
            yield "its controller would not replace it"
        for it in replacements:
            if it.node is None or it.node == pod.node_name or (better and it.node not in better):
                yield "its replacement would land no better"
        yield from (f"{other.key} relies on it" for other in relying if self._violations.of(other))

    def _decide(self, pod: Pod) -> Decision:
        return Decision(self._cluster, pod, self._forecaster.schedulers.profile_of(pod))
