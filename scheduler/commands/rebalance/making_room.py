"""Carries out `--make-room`. The nodes are cordoned meanwhile, so that no replacement takes the room."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from scheduler.commands.moving.ceiling import Ceiling
from scheduler.commands.moving.clearing import Clearing, close_nodes
from scheduler.commands.moving.cordons import of_make_room
from scheduler.commands.moving.emptying import DrainPolicy
from scheduler.commands.moving.loop import PENDING_SECONDS, Loop, PlanOutdated, Stopped, TimedOut
from scheduler.commands.moving.readiness import read_workload
from scheduler.commands.rebalance.movable import Movable
from scheduler.commands.rebalance.moves import RebalancePlan
from scheduler.commands.rebalance.moving import Rebalance
from scheduler.commands.rebalance.room_plan import RoomPlan, plan_room
from scheduler.commands.rebalance.rounds import Round, open_rooms
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.snapshot.listing import pods_on
from scheduler.workloads.owners import workload_of

# A scheduler may let a pod back off for 10 s before it tries it again.
_START_SECONDS = 2 * PENDING_SECONDS


@dataclass
class MakingRoom(Rebalance):
    """One run. It makes the plan's first round, and plans again."""

    plan: RoomPlan
    _cordoned: set[str] = field(default_factory=set)
    _known: set[str] = field(default_factory=set)  # The UIDs of the moving workloads' pods, before each move.

    def run(self, loop: Loop, show: Callable[[RebalancePlan], None]) -> None:
        self._cordoned.update(self.plan.cordoned)
        try:
            super().run(loop, show)
        finally:
            self._lift(loop, self._cordoned)

    def _new_plan(self, forecaster: Forecaster) -> RoomPlan:
        return plan_room(forecaster, self.scope, self.max_moves - len(self.moves))

    def _move_some(self, loop: Loop) -> int:
        first, made = self.plan.rounds[0], len(self.moves)
        names = first.change.node_names
        self._lift(loop, self._cordoned.difference(names))
        self._cordoned.update(names)
        policy = DrainPolicy(loop.accepted, only=frozenset(first.change.steps))
        select, why = partial(self._check, first), "to make room for Pending pods"
        clearing = Clearing(loop, names, policy, Ceiling(), why, select, first.change.steps, may_replan=True)
        close_nodes(loop, names, of_make_room(self.scope.namespace).close)
        try:
            try:
                clearing.run(partial(self._note_landings, loop, first))
            finally:
                self._note_moves(loop, first)
        except PlanOutdated as change:
            loop.say(f"Planning again, since {change}")
        else:
            self._open(loop, first)
        return len(self.moves) - made

    def _check(self, planned: Round, forecaster: Forecaster, pods: Sequence[Pod]) -> Sequence[Pod]:
        """That these pods may still go, and that it is still worth while."""
        cluster, movable = forecaster.cluster, Movable(forecaster, self.scope)
        for pod in pods:
            if why := movable.why_not(pod, may_lose_work=pod.safe_to_evict):
                raise PlanOutdated(f"{pod.key} must stay: {why}")
            self._known.update(it.uid for it in forecaster.pods_of(workload_of(pod)))
        left = [it for uid in planned.change.steps if (it := cluster.placed.get(uid)) and not it.terminating]
        with forecaster.what_if():
            forecaster.apply(Change(evictions=left, ignores_budgets=True, steps=planned.change.steps), preempts=False)
            taken = {node for _, node in open_rooms(forecaster, planned.openings)}
        if idle := ({pod.node_name for pod in left} & {node for _, node in planned.starts}) - taken:
            raise PlanOutdated(f"no Pending pod would take the room on {min(idle)} any more")
        return pods

    def _note_moves(self, loop: Loop, planned: Round) -> None:
        noted = {move.pod.uid for move in self.moves}
        made = (it for it in planned.moves if loop.evictions.was_sent(it.pod) and it.pod.uid not in noted)
        self.moves += [move._replace(to="") for move in made]

    def _note_landings(self, loop: Loop, planned: Round) -> None:
        """A step moves one pod of a workload, so its replacement is the one new pod."""
        before = len(self.moves)
        self._note_moves(loop, planned)
        for number, move in enumerate(self.moves[before:], before):
            state = loop.persist(partial(loop.call, partial(read_workload, key=workload_of(move.pod))))
            to = max((pod.node_name for pod in state.pods if pod.uid not in self._known), default="")
            self.moves[number] = move._replace(to=to)
            loop.say(f"Moved {move.pod.key} from {move.pod.node_name}{to and f' to {to}'}")

    def _open(self, loop: Loop, planned: Round) -> None:
        waiting = loop.persist(lambda: dict(loop.forecaster().cluster.unbound))
        before, opened = len(self.starts), list[str]()
        for names in planned.openings:
            self._lift(loop, set(names))
            # The earlier rooms still count: a gang that has lost one of them takes the others with a later one.
            opened += names
            self._wait_for_starts(loop, opened, waiting, sum(node in opened for _, node in planned.starts))
        if len(self.starts) == before and any(pod.uid in waiting for pod, _ in planned.starts):
            raise Stopped(f"the forecast was wrong: {planned.starts[0][0].key} has not started in the room made for it")

    def _wait_for_starts(self, loop: Loop, names: list[str], waiting: dict[str, Pod], expected: int) -> None:
        started: list[Pod] = []

        def lacking() -> str:
            started[:] = [pod for pod in loop.call(partial(pods_on, node_names=names)) if pod.uid in waiting]
            return f"the Pending pods to start on {', '.join(names)}" if len(started) < expected else ""

        with suppress(TimedOut):
            loop.until(lacking, _START_SECONDS)
        noted = {pod.uid for pod, _ in self.starts}
        for pod in (it for it in started if it.uid not in noted):
            self.starts.append((pod, pod.node_name))
            loop.say(f"Started {pod.key} on {pod.node_name}")

    def _lift(self, loop: Loop, names: set[str]) -> None:
        if names:
            of_make_room(self.scope.namespace).lift(loop, sorted(names))
            self._cordoned = self._cordoned - names
