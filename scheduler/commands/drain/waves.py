"""Divides a rolling maintenance into waves, each of which the forecast finds safe."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from scheduler.commands.documents import Document, NodeReason, PodName, node_reasons, pod_names
from scheduler.commands.drain.machines import is_up
from scheduler.commands.drain.pacing import why_not_together
from scheduler.commands.moving.ceiling import Ceiling, if_budgets_open, is_to_placeholder
from scheduler.commands.moving.emptying import DrainPolicy, draining, lacks_only_room, refusals, uncordoned
from scheduler.commands.moving.marks import Expectation, Marks, Step, mark_of
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Harm, HarmKind, Tally, tally
from scheduler.forecast.result import Forecast, Origin, Placement, PlacementOutcome, Unchecked
from scheduler.model.node import Node, is_control_plane
from scheduler.model.pod import Pod
from scheduler.model.taints import CORDON, tolerates
from scheduler.workloads.owners import WorkloadKey, is_bare, is_daemon, is_ready, workload_of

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
    held: list[Pod] = field(default_factory=list)  # If they are the only obstacle: the pods of budgets that are closed.
    ceiling: Ceiling = field(default_factory=Ceiling)
    daemons: dict[str, tuple[WorkloadKey, ...]] = field(default_factory=dict)  # By node, as in its mark.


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
    tried_last: list[str]
    unplanned: list[str]
    unchecked: list[Unchecked]


@dataclass
class RollingPlan:
    waves: list[Wave]
    finished: list[str]  # By an earlier run.
    blocked: dict[str, str]  # The nodes that no wave can take, and why.
    held: list[Wave]  # Those of them that only a budget holds, each as a wave.
    tried_last: list[str]  # Those, or the nodes behind an earlier run's wave that cannot go on yet.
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
        nodes = self.finished, node_reasons(self.blocked), self.tried_last, self.unplanned
        return WavesDocument(*outcome, waves, *nodes, self.unchecked)


class WavePlanner:
    """Plans the maintenance of some nodes by one command, from where the nodes' marks say that it stands."""

    def __init__(
        self, forecaster: Forecaster, names: Collection[str], policy: DrainPolicy, max_nodes: int, marks: Marks
    ) -> None:
        self.may_wait: Callable[[Pod], bool] = lambda pod: True  # Whether a pinned pod may be down for its wave.
        self._forecaster, self._cluster = forecaster, forecaster.cluster
        self._policy, self._max_nodes = policy, max_nodes
        wanted = set(names)
        self._nodes = {node.name: node for node in forecaster.nodes() if node.name in wanted}
        self._steps = {name: marks.step_of(node) for name, node in sorted(self._nodes.items())}
        self._to_do: dict[str, int] = {}  # How many pods each has to move.
        self._blocked: dict[str, Wave] = {}
        self._down = [it.name for it in forecaster.nodes() if is_control_plane(it) and not is_up(it)]

    def plan(self, lookahead: int = LOOKAHEAD_PODS) -> RollingPlan:
        """With a `lookahead` of 0, only the next wave. That one is also tried with other ties and races."""
        forecaster, waves, evictions = self._forecaster, list[Wave](), 0
        with forecaster.what_if():
            applied = forecaster.apply()
            self._to_do = {name: self._pods_to_move(name) for name in self._at(None)}
            begun = self._at(Step.DRAINING, Step.RAN)
            wave = self._resumed_wave(begun) if begun else self._next_wave(replay=True)
            while wave:
                waves.append(wave)
                evictions += max(len(wave.evictions), len(wave.nodes))
                if evictions >= lookahead:
                    self._blocked.clear()
                    break
                self._play(wave)
                wave = self._next_wave(replay=False)
        unchecked, blocked = forecaster.unchecked, {name: it.obstacle for name, it in sorted(self._blocked.items())}
        held = [wave for name, wave in sorted(self._blocked.items()) if wave.held]
        tried_last = list(blocked) if begun and not waves else [wave.nodes[0] for wave in held]
        if unplanned := sorted(self._to_do.keys() - blocked.keys()):
            message = f"the waves of the last {len(unplanned):,} nodes, which are forecast when their turn comes"
            unchecked.append(Unchecked("laterWaves", "later waves", message))
        harms, accepted = applied.harms, applied.accepted + [harm for wave in waves for harm in wave.accepted]
        (accepted if HarmKind.BLOCKED_NODE in forecaster.accepted else harms).extend(
            Harm(HarmKind.BLOCKED_NODE, WorkloadKey("", "Node", name), why) for name, why in blocked.items()
        )
        return RollingPlan(waves, self._at(Step.DONE), blocked, held, tried_last, unplanned, harms, accepted, unchecked)

    def _at(self, *steps: Step | None) -> list[str]:
        return [name for name, step in self._steps.items() if step in steps]

    def _resumed_wave(self, names: list[str]) -> Wave | None:
        """No other wave goes before it. It waits for a budget, as it would have if it had not been interrupted."""
        marks = filter(None, (mark_of(self._nodes[name]) for name in names))
        down = {it.key for mark in marks for it in mark.workloads if it.pinned}
        wave = self._judge(self._at(Step.DRAINING), True, down)
        if wave.obstacle and not wave.held:
            behind = Wave([], obstacle=f"it waits for {names[0]}, which an earlier run left cordoned")
            self._blocked = dict.fromkeys(self._to_do, behind) | dict.fromkeys(names, wave)
            return None
        return replace(wave, nodes=names, obstacle="")

    def _next_wave(self, *, replay: bool) -> Wave | None:
        """The emptiest first: until a node is done, every pod that moves lands where it will have to move again."""
        queue = sorted(self._to_do, key=lambda name: (name in self._blocked, self._to_do[name], name))
        wave, size, misses = Wave([]), self._max_nodes, 0
        while queue and len(wave.nodes) < self._max_nodes and misses < _MAX_MISSES:
            batch = queue[: min(size, self._max_nodes - len(wave.nodes))]
            names = wave.nodes + batch
            larger = Wave(names, obstacle=why) if (why := self._why_not_begin(names)) else self._judge(names, replay)
            if larger.obstacle and len(batch) > 1:
                size = len(batch) // 2
                continue
            del queue[: len(batch)]
            if not larger.obstacle:
                wave, size = larger, 2 * size
            elif wave.nodes:
                misses += 1
            else:
                self._blocked[batch[0]] = larger
        for name in wave.nodes:
            del self._to_do[name]
            self._blocked.pop(name, None)
        return wave if wave.nodes else None

    def _play(self, wave: Wave) -> None:
        forecast = self._forecaster.apply(self._draining(wave.nodes, past_budgets=bool(wave.held)))
        self._forecaster.apply(self._restoring(wave.nodes))
        for name in self._to_do.keys() & {placement.node for placement in forecast.placements}:
            self._to_do[name] = self._pods_to_move(name)

    def _why_not_begin(self, names: list[str]) -> str:
        """What no forecast shows: a machine that is down, and etcd's quorum."""
        nodes = [self._nodes[name] for name in names]
        if HarmKind.STUCK_TERMINATING not in self._policy.accepted and not all(map(is_up, nodes)):
            return "it is not Ready, and no pod finishes terminating on such a node"
        control_plane = [node.name for node in nodes if is_control_plane(node)]
        if control_plane and (others := [it for it in self._down + control_plane if it != control_plane[0]]):
            return f"it is a control plane node, and so is {others[0]}, which is not Ready"
        return ""

    def _judge(self, names: list[str], replay: bool, already_down: Collection[WorkloadKey] = ()) -> Wave:
        """A budget is the obstacle only if there would be none once it opened."""
        forecaster, change = self._forecaster, self._draining(names)
        if refused := refusals(change, self._policy):
            return Wave(names, obstacle=f"{refused[0][0].key}: {refused[0][1]}")
        forecast = forecaster.ask(change, replay=replay)
        opened = if_budgets_open(forecaster, change, forecast) if replay or forecast.blocked else forecast
        outcome = opened if forecast.blocked else forecast

        short = Counter(placement.workload for placement in _waiting(outcome))
        sources = sorted({pod.node_name for pod in change.evictions if workload_of(pod) in short})
        pinned = [pod for name in sources for pod in self._pinned_on(name)]
        excused = Counter(workload_of(pod) for pod in pinned if self.may_wait(pod))
        may_be_down = (excused.keys() - (short - excused).keys()).union(already_down)

        def is_excused(harm: Harm) -> bool:
            """A pinned pod waits for its node, and a StatefulSet makes no later pod meanwhile."""
            return harm.kind in _WAITS and harm.workload in may_be_down

        harms = [it for it in opened.harms + forecast.harms if not (is_excused(it) or is_to_placeholder(it))]
        obstacle = next((str(harm) for harm in harms if harm.kind is not HarmKind.BLOCKING_BUDGET), "")
        obstacle = obstacle or ("" if already_down else why_not_together(forecaster, pinned))
        if excused and not obstacle and HarmKind.PENDING not in forecaster.accepted:
            obstacle = self._why_no_way_back(names, excused)
        is_held = not obstacle and not any(it.allowed for it in forecast.budgets if it.held)
        returning = {it.replaces.uid for it in outcome.placements if it.replaces and it.node in names}
        return Wave(
            names,
            change.evictions,
            pinned,
            [pod for pod in change.evictions if pod.uid in returning or tolerates(pod.shape.tolerations, CORDON)],
            expectations(forecaster, change.evictions, outcome.harms + outcome.accepted),
            [it for it in (*outcome.accepted, *filter(is_to_placeholder, outcome.harms)) if not is_excused(it)],
            obstacle or next(map(str, harms), ""),
            [pod for pod, _ in forecast.blocked if is_held],
            Ceiling(forecast.harms, opened.harms),
            {name: self._daemons_on(name) for name in names},
        )

    def _daemons_on(self, name: str) -> tuple[WorkloadKey, ...]:
        pods = self._cluster.pods_on(name)
        return tuple(sorted({workload_of(it) for it in pods if (it.mirror or is_daemon(it)) and is_ready(it)}))

    def _draining(self, names: Sequence[str], *, past_budgets: bool = False) -> Change:
        change = draining(self._cluster, map(self._nodes.__getitem__, names), self._policy)
        return replace(change, ignores_budgets=True) if past_budgets else change

    def _pinned_on(self, name: str) -> list[Pod]:
        """The pods that would find no other node even if this one alone were drained and all others had room."""
        with self._forecaster.what_if():
            forecast = self._forecaster.apply(self._draining([name], past_budgets=True), preempts=False)
            return [
                it.replaces
                for it in _waiting(forecast)
                if it.replaces and not lacks_only_room(self._forecaster, it.pod)
            ]

    def _why_no_way_back(self, names: list[str], keys: Collection[WorkloadKey]) -> str:
        """Once its node is back, a pinned pod can still lose its room to a pod that has waited longer."""

        def bound(key: WorkloadKey) -> int:
            return sum(pod.uid in self._cluster.placed for pod in self._forecaster.pods_of(key))

        before = {key: bound(key) for key in keys}
        with self._forecaster.what_if():
            self._forecaster.apply(self._draining(names, past_budgets=True))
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


def expectations(forecaster: Forecaster, pods: Iterable[Pod], down: Iterable[Harm] = ()) -> list[Expectation]:
    """For these pods' workloads. Nothing brings a bare pod back, and nobody waits for a placeholder."""
    counts = Counter(harm.workload for harm in down if harm.kind in _WAITS for _ in range(harm.count))
    keys = dict.fromkeys(workload_of(pod) for pod in pods if not is_bare(pod) and pod.shape.priority >= 0)
    return [Expectation(*key, sum(map(is_ready, forecaster.pods_of(key))), counts[key]) for key in keys]


def _waiting(forecast: Forecast) -> list[Placement]:
    new = (placement for placement in forecast.placements if placement.origin is not Origin.WAITING)
    return [placement for placement in new if placement.outcome is not PlacementOutcome.LANDS]
