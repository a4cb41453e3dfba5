"""Divides a rolling maintenance into waves, each of which the forecast finds safe."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from scheduler.commands.drain.marks import Expectation, Step, mark_of, step_of
from scheduler.commands.moving.emptying import draining, lacks_only_room, refusals, uncordoned
from scheduler.commands.moving.evicting import DrainPolicy
from scheduler.commands.plan import pod_document
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.result import FindingKind, Forecast, Origin, Placement, PlacementOutcome, Unchecked
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey, is_bare, is_ready, workload_of

# A plan looks this many evictions ahead. Every wave is forecast again before it begins.
LOOKAHEAD_PODS = 10_000
# A wave that has this many nodes turned down goes ahead smaller than it might be.
_MAX_MISSES = 20


@dataclass
class Wave:
    """Nodes that are out of service together."""

    nodes: list[str]
    evictions: Sequence[Pod] = ()
    pinned: list[Pod] = field(default_factory=list)  # No other node can hold them: they wait for theirs.
    returning: list[Pod] = field(default_factory=list)  # Their replacements come back past the cordon.
    workloads: list[Expectation] = field(default_factory=list)
    harms: Counter[str] = field(default_factory=Counter)
    obstacle: str = ""  # Why it must not go ahead.


@dataclass
class RollingPlan:
    waves: list[Wave]
    finished: list[str]  # By an earlier run.
    blocked: dict[str, str]  # The nodes that no wave can take, and why.
    unplanned: list[str]  # Beyond the lookahead.
    unchecked: list[Unchecked]

    @property
    def harms(self) -> dict[str, int]:
        return dict(+sum((wave.harms for wave in self.waves), Counter(blockedNodes=len(self.blocked))))


class WavePlanner:
    """Plans the maintenance of some nodes by one command, from where the nodes' marks say that it stands."""

    def __init__(
        self, forecaster: Forecaster, names: Collection[str], policy: DrainPolicy, max_nodes: int, digest: str
    ) -> None:
        self._forecaster, self._cluster = forecaster, forecaster.cluster
        self._policy, self._max_nodes = policy, max_nodes
        self._nodes = {name: node for name in names if (node := self._cluster.nodes.get(name))}
        steps = {name: step_of(node, digest) for name, node in self._nodes.items()}
        self._finished = [name for name, step in steps.items() if step is Step.DONE]
        self._begun = [name for name, step in steps.items() if step in (Step.DRAINING, Step.RAN)]
        self._to_do = {name: self._pods_to_move(name) for name, step in steps.items() if step is None}
        self._blocked: dict[str, str] = {}
        self._unchecked = dict.fromkeys(forecaster.unchecked)

    def plan(self, lookahead: int = LOOKAHEAD_PODS) -> RollingPlan:
        """With a `lookahead` of 0, only the next wave. That one is also tried with other ties and races."""
        waves, evictions = list[Wave](), 0
        with self._forecaster.what_if():
            while wave := self._resumed_wave() or self._next_wave(replay=not waves):
                waves.append(wave)
                evictions += max(len(wave.evictions), len(wave.nodes))
                if evictions >= lookahead:
                    self._blocked.clear()
                    break
                self._play(wave)
        if unplanned := sorted(self._to_do.keys() - self._blocked.keys()):
            message = f"the waves of the last {len(unplanned):,} nodes, which are forecast when their turn comes"
            self._unchecked[Unchecked("laterWaves", "later waves", message)] = None
        return RollingPlan(waves, self._finished, dict(sorted(self._blocked.items())), unplanned, list(self._unchecked))

    def _resumed_wave(self) -> Wave | None:
        """Its pods may have left already, so its marks say what to wait for."""
        names, self._begun = self._begun, []
        if not names:
            return None
        marks = filter(None, (mark_of(self._nodes[name]) for name in names))
        wave = self._judge(names)
        wave.workloads = list({it: None for mark in marks for it in mark.workloads})
        return wave

    def _next_wave(self, *, replay: bool) -> Wave | None:
        """The emptiest first: until a node is done, every pod that moves lands where it will have to move again."""
        queue = sorted(self._to_do, key=lambda name: (name in self._blocked, self._to_do[name], name))
        wave, size, misses = Wave([]), self._max_nodes, 0
        while queue and len(wave.nodes) < self._max_nodes and misses < _MAX_MISSES:
            batch = queue[: min(size, self._max_nodes - len(wave.nodes))]
            larger = self._judge(wave.nodes + batch, replay=replay)
            if larger.obstacle and len(batch) > 1:
                size = len(batch) // 2
                continue
            del queue[: len(batch)]
            if not larger.obstacle:
                wave, size = larger, 2 * size
            elif wave.nodes:
                misses += 1
            else:
                self._blocked[batch[0]] = larger.obstacle
        for name in wave.nodes:
            del self._to_do[name]
            self._blocked.pop(name, None)
        return wave if wave.nodes else None

    def _play(self, wave: Wave) -> None:
        forecast = self._forecaster.apply(draining(self._cluster, wave.nodes, self._policy))
        self._forecaster.apply(self._restoring(wave.nodes))
        for name in self._to_do.keys() & {placement.node for placement in forecast.placements}:
            self._to_do[name] = self._pods_to_move(name)

    def _judge(self, names: list[str], *, replay: bool = False) -> Wave:
        forecaster, change = self._forecaster, draining(self._cluster, names, self._policy)
        keys = dict.fromkeys(workload_of(pod) for pod in change.evictions if not is_bare(pod))
        ready = {key: sum(map(is_ready, forecaster.pods_of(key))) for key in keys}
        forecast = forecaster.ask(change, replay=replay)
        self._unchecked |= dict.fromkeys(forecast.unchecked)

        waiting = _waiting(forecast)
        short = {placement.workload for placement in waiting}
        sources = sorted({pod.node_name for pod in change.evictions if workload_of(pod) in short})
        pinned = [pod for name in sources for pod in self._pinned_on(name)]
        excused = Counter(map(workload_of, pinned))
        for finding in forecast.findings:  # A StatefulSet makes no later pod while an earlier one waits.
            if finding.kind is FindingKind.NEVER_CREATED and finding.workload in excused:
                excused[finding.workload] += finding.count
        obstacles = self._obstacles(forecast, waiting, Counter(map(workload_of, pinned)))
        return Wave(
            names,
            change.evictions,
            pinned,
            [it.replaces for it in forecast.placements if it.replaces and it.node in names],
            [Expectation(*key, count, excused[key]) for key, count in ready.items()],
            Counter({kind: count for kind, count in forecast.harms.items() if kind not in ("pending", "neverCreated")}),
            next(obstacles, "") or (self._why_no_way_back(names, change, excused) if pinned else ""),
        )

    def _obstacles(self, forecast: Forecast, waiting: list[Placement], pinned: Counter[WorkloadKey]) -> Iterator[str]:
        for pod, why in (*refusals(forecast.change, self._policy), *forecast.blocked):
            yield f"{pod.key}: {why}"
        homeless = Counter(placement.workload for placement in waiting) - pinned
        for placement in waiting:
            if placement.workload in homeless:
                yield f"a pod of {placement.workload} would stay Pending: {placement.message}"
        for impact in forecast.impacts:
            if impact.preempted:
                yield f"{impact.pod.key} would be {impact.why}"
        for finding in forecast.findings:
            is_missing = finding.kind is FindingKind.NEVER_CREATED and finding.workload not in pinned
            if is_missing or finding.kind is FindingKind.CANNOT_START:
                yield f"{finding.workload}: {finding.message}"

    def _pinned_on(self, name: str) -> list[Pod]:
        """The pods that would find no other node even if this one alone were drained and all others had room."""
        with self._forecaster.what_if():
            forecast = self._forecaster.apply(draining(self._cluster, [name], self._policy), preempts=False)
            return [
                it.replaces
                for it in _waiting(forecast)
                if it.replaces and not lacks_only_room(self._forecaster, it.pod)
            ]

    def _why_no_way_back(self, names: list[str], change: Change, keys: Collection[WorkloadKey]) -> str:
        """Once its node is back, a pinned pod can still lose its room to a pod that has waited longer."""

        def bound(key: WorkloadKey) -> int:
            return sum(pod.uid in self._cluster.placed for pod in self._forecaster.pods_of(key))

        before = {key: bound(key) for key in keys}
        with self._forecaster.what_if():
            self._forecaster.apply(change)
            self._forecaster.apply(self._restoring(names))
            short = next((key for key in keys if bound(key) < before[key]), None)
        return f"a pod of {short} has no other node, and would not get this one back" if short else ""

    def _restoring(self, names: Sequence[str]) -> Change:
        def restored(node: Node) -> Node:
            mark = mark_of(node)
            return uncordoned(node) if mark and mark.uncordon else node

        return Change(nodes=[restored(self._nodes[name]) for name in names])

    def _pods_to_move(self, name: str) -> int:
        return sum(not self._policy.why_spared(pod) for pod in self._cluster.pods_on(name))


def _waiting(forecast: Forecast) -> list[Placement]:
    new = (placement for placement in forecast.placements if placement.origin is not Origin.WAITING)
    return [placement for placement in new if placement.outcome is not PlacementOutcome.LANDS]


def rolling_plan_document(plan: RollingPlan) -> dict[str, object]:
    return {
        "harms": plan.harms,
        "waves": list(map(wave_document, plan.waves)),
        "finished": plan.finished,
        "blocked": [{"node": name, "why": why} for name, why in plan.blocked.items()],
        "unplanned": plan.unplanned,
        "unchecked": [item._asdict() for item in plan.unchecked],
    }


def wave_document(wave: Wave) -> dict[str, object]:
    return {
        "nodes": wave.nodes,
        "evictions": len(wave.evictions),
        "pinned": list(map(pod_document, wave.pinned)),
        "returning": list(map(pod_document, wave.returning)),
    }
