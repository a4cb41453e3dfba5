"""Which pods to evict: only those whose replacements the forecast places somewhere better."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from msgspec import field as named

from scheduler.advice.message import unschedulable_message
from scheduler.commands.documents import (
    Document,
    PodName,
)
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
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.usage import NO_LOAD
from scheduler.snapshot.sources import Sources
from scheduler.workloads.owners import is_bare, is_daemon, workload_of

# `--even` leaves two nodes alone if their fullness differs by no more than this.
TOLERATED_GAP = 0.1


class Move(NamedTuple):
    pod: Pod
    to: str
    why: str
    better: frozenset[str] | None = None  # For load: the nodes that would do. Otherwise any other node would.
    accepted: Sequence[Harm] = ()


@dataclass
class RebalancePlan:
    moves: list[Move] = field(default_factory=list)
    stuck: list[tuple[Pod, str]] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)

    @property
    def accepted(self) -> Tally:
        return tally(harm for move in self.moves for harm in move.accepted)


def plan_moves(forecaster: Forecaster, *, even: bool, max_moves: int, namespace: str | None = None) -> RebalancePlan:
    """Each move is forecast on the table as those before it leave it. `namespace` limits whose pods may move."""
    with forecaster.after_manifests():
        return _Planner(forecaster, max_moves, namespace).run(even=even)


def why_left_alone(pod: Pod, accepted: Accepted) -> str:
    reasons = {
        "podberth cannot read it": pod.unreadable,
        "it is a mirror pod": pod.mirror,
        "it has no controller": is_bare(pod),
        "it is a DaemonSet's": is_daemon(pod),
        "it is a gang member": gang_of(pod) and HarmKind.BROKEN_GANG not in accepted,
        "it has local data": pod.host_path or (pod.empty_dir and HarmKind.EMPTY_DIR_LOST not in accepted),
        f"it has the annotation {pod.do_not_evict}": pod.do_not_evict,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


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


class RebalanceDocument(Document):
    cluster: str | None
    moves: list[_Move]
    stuck: list[_Stuck]
    done: bool
    stopped: str
    accepted: Tally
    unchecked: list[Unchecked]
    warnings: list[str]


def rebalance_document(sources: Sources, plan: RebalancePlan, *, done: bool, stopped: str) -> RebalanceDocument:
    def whence(pod: Pod) -> tuple[str, str, str, str]:
        return pod.namespace, pod.name, str(workload_of(pod)), pod.node_name

    moves = [_Move(*whence(it.pod), it.why, it.to) for it in plan.moves]
    stuck = [_Stuck(*whence(pod), why) for pod, why in plan.stuck]
    return RebalanceDocument(
        sources.context, moves, stuck, done, stopped, plan.accepted, plan.unchecked, sources.warnings
    )


class _Planner:
    def __init__(self, forecaster: Forecaster, max_moves: int, namespace: str | None) -> None:
        self._forecaster, self._cluster = forecaster, forecaster.cluster
        self._max_moves = max_moves
        self._violations = Violations(self._cluster, forecaster.schedulers)
        self._moves: list[Move] = []
        # By UID. Replacements are not among them: a pod is moved once.
        self._running = {
            uid: pod
            for uid, pod in self._cluster.placed.items()
            if namespace in (None, pod.namespace) and not pod.terminating and uid not in self._cluster.unbound
        }

    def run(self, *, even: bool) -> RebalancePlan:
        suspects = sorted(filter(self._violations.of, self._running.values()), key=lambda pod: pod.key)
        while True:  # One move can make room for another.
            count = len(self._moves)
            stuck = [(pod, why) for pod in suspects if (why := self._correct(pod))]
            while even and self._has_moves_left and self._level():
                pass
            suspects = [pod for pod, _ in stuck]
            if len(self._moves) == count:
                return RebalancePlan(self._moves, stuck, self._forecaster.unchecked)

    @property
    def _has_moves_left(self) -> bool:
        return len(self._moves) < self._max_moves

    def _correct(self, pod: Pod) -> str:
        """Returns why the pod is stuck, if it still breaks a rule and cannot be moved."""
        if not (broken := self._violations.of(pod)):
            return ""
        obstacle = why_left_alone(pod, self._forecaster.accepted) or (
            "" if self._has_moves_left else "--max-moves is used up"
        )
        if not obstacle:
            with lifted(self._cluster, pod) as unplaced:
                decision = self._decide(unplaced)
                obstacle = "" if len(decision.best) else f"it has nowhere to go: {unschedulable_message(decision)}"
        obstacle = obstacle or self._try(pod, broken)
        return obstacle and f"{broken}, but {obstacle}"

    def _level(self) -> bool:
        """One pass over the nodes that are fuller than the mean, with at most one move from each."""
        cluster, count = self._cluster, len(self._moves)
        levels = {name: fullness_of(cluster, name) for name in cluster.nodes.rows}
        open_levels = [
            level for name, level in levels.items() if not cluster.nodes[cluster.nodes.rows[name]].unschedulable
        ]
        if not open_levels:
            return False
        floor = max(fmean(open_levels), min(open_levels) + TOLERATED_GAP)
        targets: dict[Shape, float] = {}  # How full the node is that a pod of this shape would get.
        for name in sorted((name for name in levels if levels[name] > floor), key=lambda name: (-levels[name], name)):
            for pod in self._movable_on(name):
                level = fullness_of(cluster, name)
                if targets.get(pod.shape, 0) + TOLERATED_GAP >= level:
                    continue
                better, targets[pod.shape] = self._emptier_nodes(pod, level)
                if better and not self._try(pod, f"{name} is {level:.0%} full", better):
                    break
            if not self._has_moves_left:
                break
        return len(self._moves) > count

    def _movable_on(self, name: str) -> Iterator[Pod]:
        """One of each workload, the largest first. A Job's pod would lose its work."""
        pods = (
            pod
            for pod in self._cluster.pods_on(name)
            if pod.uid in self._running and not why_left_alone(pod, self._forecaster.accepted)
        )
        distinct = {workload_of(pod): pod for pod in sorted(pods, key=lambda pod: pod.name)}
        node = self._cluster.nodes[self._cluster.nodes.rows[name]]
        shares = {key: fullness(node, dict(pod.demand.requests)) for key, pod in distinct.items() if key.kind != "Job"}
        return (distinct[key] for key in sorted(shares, key=lambda key: (-shares[key], key)) if shares[key])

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
        self._moves.append(Move(pod, str(to), why, better, forecast.accepted))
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
