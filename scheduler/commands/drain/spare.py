"""Drains the spare nodes, step by step. If the plan stops holding, it gives nodes back, and never takes others."""

from dataclasses import dataclass, field

from scheduler.commands.capacity.spare import SparePlan, SpareQuestion, plan_spare
from scheduler.commands.documents import held_pods, pod_names
from scheduler.commands.moving.at_once import Outcome
from scheduler.commands.moving.ceiling import Ceiling
from scheduler.commands.moving.clearing import Clearing, close_nodes
from scheduler.commands.moving.cordons import OF_SPARE
from scheduler.commands.moving.emptying import DrainPolicy
from scheduler.commands.moving.loop import MAX_IDLE_ROUNDS, Loop, PlanOutdated


@dataclass
class SpareDrain:
    question: SpareQuestion
    policy: DrainPolicy
    plan: SparePlan  # The latest.
    given_back: list[str] = field(default_factory=list)  # Of the confirmed nodes.
    _clearing: Clearing | None = None

    def run(self, loop: Loop) -> None:
        idle = 0
        self._lift_others(loop)
        if loop.has_asked:
            self._plan_again(loop)
        while True:
            names, evicted = self.plan.answer.nodes, len(loop.evictions.evicted)
            try:
                return self._drain(loop, names)
            except PlanOutdated as change:
                if (idle := 0 if len(loop.evictions.evicted) > evicted else idle + 1) == MAX_IDLE_ROUNDS:
                    raise
                loop.say(f"Planning again, since {change}")
            self._plan_again(loop)

    def outcome(self, loop: Loop) -> Outcome:
        remaining = self._clearing.remaining if self._clearing else ()
        return Outcome(not loop.stopped, loop.stopped, pod_names(loop.evictions.evicted.values()), held_pods(remaining))

    def _drain(self, loop: Loop, names: list[str]) -> None:
        steps = self.plan.forecast.change.steps
        self._clearing = Clearing(
            loop, names, self.policy, Ceiling(), "its node is spare", steps=steps, may_replan=True
        )
        close_nodes(loop, names, OF_SPARE.close)
        self._clearing.run()
        OF_SPARE.leave(loop, names)

    def _lift_others(self, loop: Loop) -> None:
        """After each plan, since the next knows only of this one's spare nodes."""
        if lifted := sorted(set(self.plan.cordoned) - set(self.plan.answer.nodes)):
            OF_SPARE.lift(loop, lifted)
            loop.say(f"Uncordoned, since no longer spare: {', '.join(lifted)}")

    def _plan_again(self, loop: Loop) -> None:
        def plan() -> SparePlan:
            return plan_spare(loop.forecaster(), self.question._replace(among=frozenset(before)), self.policy, [])

        before = self.plan.answer.nodes
        loop.forget()
        self.plan = loop.persist(plan)
        for it in self.plan.answer.kept:
            if it.node in before:
                self.given_back.append(it.node)
                loop.say(f"{it.node} stays after all: {it.why}")
        self._lift_others(loop)
