"""Divides a rolling maintenance into waves, each of which the forecast finds safe."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from scheduler.commands.documents import Document, NodeReason, PodName, node_reasons, pod_names
from scheduler.commands.drain.marks import Expectation, Step, mark_of, step_of
from scheduler.commands.moving.emptying import draining, lacks_only_room, refusals, uncordoned
from scheduler.commands.moving.evicting import DrainPolicy
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Harm, HarmKind, Tally, tally
from scheduler.forecast.result import Forecast, Origin, Placement, PlacementOutcome, Unchecked
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey, is_bare, is_ready, workload_of

# A plan looks this many evictions ahead. Every wave is forecast again before it begins.
LOOKAHEAD_PODS = 10_000
# A wave that has this many nodes turned down goes ahead smaller than it might be.
_MAX_MISSES = 20
_WAITS = (HarmKind.PENDING, HarmKind.NEVER_CREATED)


@dataclass
class Wave:
    """Nodes that are out of service together."""

    nodes: list[str]
    evictions: Sequence[Pod] = ()
    pinned: list[Pod] = field(default_factory=list)  # No other node can hold them: they wait for theirs.
    returning: list[Pod] = field(default_factory=list)  # Their replacements come back past the cordon.
    workloads: list[Expectation] = field(default_factory=list)
    accepted: list[Harm] = field(default_factory=list)
    obstacle: str = ""  # Why it must not go ahead.


class _WaveDocument(Document):
    nodes: list[str]
    evictions: int
    pinned: list[PodName]
    returning: list[PodName]


class WavesDocument(Document):
    cluster: str | None
    done: bool
    stopped: str
    harms: Tally
    accepted: Tally
    waves: list[_WaveDocument]
    finished: list[str]
    blocked: list[NodeReason]
    unplanned: list[str]
    unchecked: list[Unchecked]


@dataclass
class RollingPlan:
    waves: list[Wave]
    finished: list[str]  # By an earlier run.
    blocked: dict[str, str]  # The nodes that no wave can take, and why.
    unplanned: list[str]  # Beyond the lookahead.
    harms: list[Harm]  # Those nodes, and what the manifests do. A wave does none that is not accepted.
    accepted: list[Harm]
    unchecked: list[Unchecked]

    def document(self, cluster: str | None, made: list[Wave] | None = None, stopped: str = "") -> WavesDocument:
        """Without the waves that were `made`, of a dry run."""
        waves = [
            _WaveDocument(it.nodes, len(it.evictions), pod_names(it.pinned), pod_names(it.returning))
            for it in (self.waves if made is None else made)
        ]
        outcome = cluster, made is not None and not stopped, stopped, tally(self.harms), tally(self.accepted)
        return WavesDocument(*outcome, waves, self.finished, node_reasons(self.blocked), self.unplanned, self.unchecked)


class WavePlanner:
    """Plans the maintenance of some nodes by one command, from where the nodes' marks say that it stands."""

    def __init__(
        self, forecaster: Forecaster, names: Collection[str], policy: DrainPolicy, max_nodes: int, digest: str
    ) -> None:
        self._forecaster, self._cluster = forecaster, forecaster.cluster
        self._policy, self._max_nodes = policy, max_nodes
        wanted = set(names)
        self._nodes = {node.name: node for node in forecaster.nodes() if node.name in wanted}
        self._steps = {name: step_of(node, digest) for name, node in sorted(self._nodes.items())}
        self._to_do: dict[str, int] = {}  # How many pods each has to move.
        self._blocked: dict[str, str] = {}

    def plan(self, lookahead: int = LOOKAHEAD_PODS) -> RollingPlan:
        """With a `lookahead` of 0, only the next wave. That one is also tried with other ties and races."""
        forecaster, waves, evictions = self._forecaster, list[Wave](), 0
        with forecaster.what_if():
            applied = forecaster.apply()
            self._to_do = {name: self._pods_to_move(name) for name in self._at(None)}
            wave = self._resumed_wave() if self._at(Step.DRAINING, Step.RAN) else self._next_wave(replay=True)
            while wave:
                waves.append(wave)
                evictions += max(len(wave.evictions), len(wave.nodes))
                if evictions >= lookahead:
                    self._blocked.clear()
                    break
                self._play(wave)
                wave = self._next_wave(replay=False)
        unchecked, blocked = forecaster.unchecked, dict(sorted(self._blocked.items()))
        if unplanned := sorted(self._to_do.keys() - blocked.keys()):
            message = f"the waves of the last {len(unplanned):,} nodes, which are forecast when their turn comes"
            unchecked.append(Unchecked("laterWaves", "later waves", message))
        harms, accepted = applied.harms, applied.accepted + [harm for wave in waves for harm in wave.accepted]
        (accepted if HarmKind.BLOCKED_NODE in forecaster.accepted else harms).extend(
            Harm(HarmKind.BLOCKED_NODE, WorkloadKey("", "Node", name), why) for name, why in blocked.items()
        )
        return RollingPlan(waves, self._at(Step.DONE), blocked, unplanned, harms, accepted, unchecked)

    def _at(self, *steps: Step | None) -> list[str]:
        return [name for name, step in self._steps.items() if step in steps]

    def _resumed_wave(self) -> Wave | None:
        """Its pods may have left already, so its marks say what to wait for. No other wave goes before it."""
        names = self._at(Step.DRAINING, Step.RAN)
        wave = self._judge(self._at(Step.DRAINING), replay=True)
        if wave.obstacle:
            self._blocked = dict.fromkeys(self._to_do, f"it waits for {names[0]}, which an earlier run left cordoned")
            self._blocked |= dict.fromkeys(names, wave.obstacle)
            return None
        marks = filter(None, (mark_of(self._nodes[name]) for name in names))
        wave.nodes, wave.workloads = names, list({it: None for mark in marks for it in mark.workloads})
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
        forecast = self._forecaster.apply(self._draining(wave.nodes))
        self._forecaster.apply(self._restoring(wave.nodes))
        for name in self._to_do.keys() & {placement.node for placement in forecast.placements}:
            self._to_do[name] = self._pods_to_move(name)

    def _judge(self, names: list[str], *, replay: bool = False) -> Wave:
        forecaster, change = self._forecaster, self._draining(names)
        if refused := refusals(change, self._policy):
            return Wave(names, obstacle=f"{refused[0][0].key}: {refused[0][1]}")
        keys = dict.fromkeys(workload_of(pod) for pod in change.evictions if not is_bare(pod))
        ready = {key: sum(map(is_ready, forecaster.pods_of(key))) for key in keys}
        forecast = forecaster.ask(change, replay=replay)

        short = Counter(placement.workload for placement in _waiting(forecast))
        sources = sorted({pod.node_name for pod in change.evictions if workload_of(pod) in short})
        pinned = [pod for name in sources for pod in self._pinned_on(name)]
        excused = Counter(map(workload_of, pinned))
        homeless = short - excused

        def is_excused(harm: Harm) -> bool:
            """A pinned pod waits for its node, and a StatefulSet makes no later pod meanwhile."""
            return harm.kind in _WAITS and harm.workload in excused and harm.workload not in homeless

        obstacle = next((str(harm) for harm in forecast.harms if not is_excused(harm)), "")
        accepted = [harm for harm in forecast.accepted if not is_excused(harm)]
        if pinned and not obstacle and HarmKind.PENDING not in forecaster.accepted:
            obstacle = self._why_no_way_back(names, change, excused)
        down = Counter[WorkloadKey]()
        for harm in (harm for harm in forecast.harms + forecast.accepted if harm.kind in _WAITS):
            down[harm.workload] += harm.count
        returning = [it.replaces for it in forecast.placements if it.replaces and it.node in names]
        workloads = [Expectation(*key, count, down[key]) for key, count in ready.items()]
        return Wave(names, change.evictions, pinned, returning, workloads, accepted, obstacle)

    def _draining(self, names: Sequence[str]) -> Change:
        return draining(self._cluster, map(self._nodes.__getitem__, names), self._policy)

    def _pinned_on(self, name: str) -> list[Pod]:
        """The pods that would find no other node even if this one alone were drained and all others had room."""
        with self._forecaster.what_if():
            forecast = self._forecaster.apply(self._draining([name]), preempts=False)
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
