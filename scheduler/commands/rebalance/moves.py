"""Which pods to evict: only those whose replacements the forecast places somewhere better."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import field as named

from scheduler.advice.message import unschedulable_message
from scheduler.commands.documents import Document, PodName
from scheduler.commands.moving.pools import Pools
from scheduler.commands.nodes import fullness
from scheduler.commands.rebalance.movable import ONLY_POD, Movable, Scope
from scheduler.commands.rebalance.violations import Violations, lifted
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Harm, Tally, tally
from scheduler.forecast.result import Forecast, Unchecked
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY
from scheduler.model.shape import Shape
from scheduler.placement.decision import Decision
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.usage import NO_LOAD
from scheduler.workloads.owners import workload_of

# `--even` leaves two nodes alone if their fullness differs by no more than this.
TOLERATED_GAP = 0.1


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
    starts: list[tuple[Pod, str]] = field(default_factory=list)  # The Pending pods that room is made for, and where.

    @property
    def accepted(self) -> Tally:
        return tally(harm for move in self.moves for harm in move.accepted)


def plan_moves(forecaster: Forecaster, scope: Scope, max_moves: int) -> RebalancePlan:
    """Each move is forecast on the table as those before it leave it."""
    planner = _Planner(forecaster, scope, max_moves)
    with forecaster.after_manifests():
        return planner.run()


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


class _Start(PodName):
    node: str


class RebalanceDocument(Document):
    cluster: str | None
    moves: list[_Move]
    stuck: list[_Stuck]
    starts: list[_Start]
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
    starts = [_Start(pod.namespace, pod.name, node) for pod, node in plan.starts]
    return RebalanceDocument(cluster, moves, stuck, starts, done, stopped, plan.accepted, plan.unchecked, warnings)


class _Planner:
    def __init__(self, forecaster: Forecaster, scope: Scope, max_moves: int) -> None:
        self._forecaster, self._cluster = forecaster, forecaster.cluster
        self._scope, self._max_moves = scope, max_moves
        self._moves: list[Move] = []
        self._movable, self._pools = Movable(forecaster, scope), Pools(forecaster)
        self._running = self._movable.running  # Replacements are not among them: a pod is moved once.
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

    def _correct(self, pod: Pod) -> str:
        """Returns why the pod is stuck, if it still breaks a rule and cannot be moved."""
        if pod.uid not in self._cluster.placed or not (broken := self._violations.of(pod)):
            return ""
        obstacle = self._movable.why_not(pod) or ("" if self._has_moves_left else "--max-moves is used up")
        if not obstacle:
            with lifted(self._cluster, pod) as unplaced:
                decision = self._decide(unplaced)
                obstacle = "" if len(decision.best) else f"it has nowhere to go: {unschedulable_message(decision)}"
        if not obstacle and self._movable.is_only_pod(pod) and not self._scope.allow_downtime:
            obstacle = ONLY_POD
        obstacle = obstacle or self._try(pod, broken)
        return obstacle and f"{broken}, but {obstacle}"

    def _level(self, with_state: bool) -> bool:
        """One pass over the nodes, the fullest first, with at most one move from each."""
        cluster, count = self._cluster, len(self._moves)
        levels = np.zeros(len(cluster.nodes.present))
        for name, row in cluster.nodes.rows.items():
            levels[row] = fullness_of(cluster, name)
        floors: dict[int, float] = {}  # How full a node must be for such a pod to leave it.
        targets: dict[Shape, float] = {}  # How full the node is that a pod of this shape would get.
        lowest = levels[cluster.nodes.present].min(initial=1) + TOLERATED_GAP
        for _, name in sorted((-levels[row], name) for name, row in cluster.nodes.rows.items() if levels[row] > lowest):
            level = fullness_of(cluster, name)
            for pod in self._movable_on(name, with_state):
                if (pool := self._pools.of(pod)) not in floors:
                    usable = levels[self._pools.masks[pool]]
                    floors[pool] = max(usable.mean(), usable.min() + TOLERATED_GAP) if len(usable) else math.inf
                if level <= floors[pool] or targets.get(pod.shape, 0) + TOLERATED_GAP >= level:
                    continue
                if self._movable.is_only_pod(pod) or self._movable.why_not(pod):
                    continue
                better, targets[pod.shape] = self._emptier_nodes(pod, level)
                if better and not self._try(pod, f"{name} is {level:.0%} full", better):
                    break
            if not self._has_moves_left:
                break
        return len(self._moves) > count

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
        self._moves.append(Move(pod, str(to), why, better, forecast.accepted, self._movable.is_only_pod(pod)))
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
