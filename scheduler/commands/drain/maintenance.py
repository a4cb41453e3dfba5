"""A rolling maintenance: which wave goes next, within the plan that the user has confirmed."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from scheduler.commands.drain import lock
from scheduler.commands.drain.user_command import UserCommand
from scheduler.commands.drain.wave_run import WaveRun
from scheduler.commands.drain.waves import RollingPlan, Wave, WavePlanner
from scheduler.commands.moving.emptying import DrainPolicy
from scheduler.commands.moving.loop import Loop, Stopped, TimedOut
from scheduler.commands.moving.marks import DrainMark, Step, marked
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import HarmKind
from scheduler.workloads.owners import workload_of


@dataclass
class Maintenance:
    """One command, to be run for each of some nodes while that node is drained."""

    names: Collection[str]
    command: UserCommand
    policy: DrainPolicy
    waves: list[Wave] = field(default_factory=list)  # Those that this run has finished.
    left_out: dict[str, str] = field(default_factory=dict)  # And why.
    _to_do: set[str] = field(default_factory=set)
    _known: set[str] = field(default_factory=set)  # The cluster's nodes before the wave.
    _finished: set[str] = field(default_factory=set)

    def plan(self, forecaster: Forecaster) -> RollingPlan:
        return WavePlanner(forecaster, self.names, self.policy, self.command.max_nodes, self.command.marks).plan()

    def run(self, loop: Loop, plan: RollingPlan) -> None:
        self.left_out, self._finished = dict(plan.blocked), set(plan.finished)
        self._to_do = set(self.names) - self._finished - plan.blocked.keys()
        earlier = "the command that an earlier run started to end"
        loop.until(lambda: earlier if lock.is_any_held(self.command.lock_name(loop)) else "")
        if (marks := self.command.marks).outdated:
            loop.edit_nodes(marks.outdated, lambda node: node if marks.step_of(node) else marked(node, None))
        self._take_waves(loop, plan)
        if plan.tried_last:
            loop.say("", f"Next, what the plan tries last: {', '.join(plan.tried_last)}.")
            if loop.asks_again():
                self._to_do.update(plan.tried_last)
                self._take_waves(loop, plan)
        if self.left_out and HarmKind.BLOCKED_NODE not in self.policy.accepted:
            raise Stopped(_describe(self.left_out))
        self._remove_marks(loop)

    def _take_waves(self, loop: Loop, plan: RollingPlan) -> None:
        while self._to_do and (wave := self._next_wave(loop, plan)):
            self._to_do.difference_update(wave.nodes)
            loop.say("", f"Wave {len(self.waves) + 1}: {', '.join(wave.nodes)}")
            run = WaveRun(loop, wave, self.command, self.policy, self._known)
            if run.carry_out(may_give_up=bool(wave.obstacle) and wave.nodes[0] in plan.tried_last):
                self._finished.update(run.names)
                self.left_out = {name: why for name, why in self.left_out.items() if name not in wave.nodes}
                wave.nodes = [name for name in wave.nodes if name not in run.deleted]
                self.waves += [wave] * bool(wave.nodes)

    def _next_wave(self, loop: Loop, confirmed: RollingPlan) -> Wave | None:
        """If none is free to go, a node that only a budget holds. None if no node can go in time."""
        plans: list[RollingPlan] = []
        may_wait = {workload_of(pod) for wave in (*confirmed.waves, *confirmed.held) for pod in wave.pinned}
        unplanned = set(confirmed.unplanned)

        def lacking() -> str:
            plans.clear()
            forecaster = loop.forecaster()
            self._known = set(forecaster.cluster.nodes.rows)
            planner = WavePlanner(forecaster, self._to_do, self.policy, self.command.max_nodes, self.command.marks)
            planner.may_wait = lambda pod: pod.node_name in unplanned or workload_of(pod) in may_wait
            plans.append(plan := planner.plan(lookahead=0))
            return "" if plan.waves or plan.held or not plan.blocked else f"a change: {_describe(plan.blocked)}"

        try:
            loop.until(lacking, loop.patience)
        except TimedOut:
            if not plans:
                raise
        [plan] = plans
        self._finished.update(plan.finished)
        if wave := next(iter(plan.waves + plan.held), None):
            return wave
        self.left_out = {name: why for name, why in self.left_out.items() if name not in self._to_do} | plan.blocked
        return None

    def _remove_marks(self, loop: Loop) -> None:
        """One mark says that all are done until it is the only one, so that an interruption here repeats nothing."""
        done = DrainMark(self.command.marks.command, Step.DONE, last=True)
        write = partial(self.command.marks.write, mark=done, now=loop.now)
        last = next((name for name in sorted(self._finished) if loop.edit_nodes([name], write)), "")
        for names in (self._finished - {last}, self._finished & {last}):
            loop.edit_nodes(names, lambda node: marked(node, None))
        lock.remove_released(self.command.lock_name(loop))


def _describe(blocked: dict[str, str]) -> str:
    name, why = min(blocked.items())
    others = f" (nor {len(blocked) - 1:,} more)" if len(blocked) > 1 else ""
    return f"{name} cannot be drained{others}: {why}"
