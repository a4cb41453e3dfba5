"""Carries moves out, a few at a time, and holds each landing against the forecast."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from scheduler.commands.moving.evictions import Refusal
from scheduler.commands.moving.loop import MAX_IDLE_ROUNDS, PENDING_SECONDS, Loop, Stopped
from scheduler.commands.moving.readiness import WorkloadState, read_workload, wait_for_ready
from scheduler.commands.rebalance.movable import Scope
from scheduler.commands.rebalance.moves import Move, RebalancePlan, plan_moves
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey, workload_of

AT_A_TIME = 5  # Each of another workload.
# A budget's status follows its pods within this time.
CATCH_UP_SECONDS = 2.0


@dataclass
class _OneMove:
    """It is dropped if its workload is short, or if a new plan for that pod alone no longer has it."""

    loop: Loop
    move: Move
    scope: Scope
    why: str
    before: WorkloadState | None = None
    is_due: bool = True

    def look(self) -> bool:
        pod = self.move.pod
        state = self.loop.call(partial(read_workload, key=workload_of(pod)))
        self.is_due = any(it.uid == pod.uid for it in state.pods) and state.ready >= (state.wanted or len(state.pods))
        self.before = state if self.is_due else self.before
        return self.is_due

    def choose(self, forecaster: Forecaster) -> Sequence[Pod]:
        moves = plan_moves(forecaster, self.scope._replace(only=self.move.pod.uid), 1).moves
        self.is_due, self.move = bool(moves), next(iter(moves), self.move)
        return [move.pod for move in moves]

    def waiting(self, refusals: Mapping[str, Refusal]) -> str:
        pod = self.move.pod
        if not self.is_due or pod.uid in self.loop.evictions.evicted:
            return ""
        why, is_final = refusals.get(pod.uid, Refusal("it is next"))
        if is_final:
            raise Stopped(f"cannot evict {pod.key}: {why}")
        return f"the eviction of {pod.key}: {why}"


@dataclass
class Rebalance:
    """One run. After each few moves it waits until the replacements are Ready, and plans again."""

    scope: Scope
    max_moves: int
    plan: RebalancePlan  # The latest.
    moves: list[Move] = field(default_factory=list)  # Made so far, each with the node that its replacement got.
    starts: list[tuple[Pod, str]] = field(default_factory=list)

    def run(self, loop: Loop, show: Callable[[RebalancePlan], None]) -> None:
        agreed, idle = {move.pod.uid for move in self.plan.moves}, 0
        while self.plan.moves:
            if loop.has_asked and not agreed.issuperset(move.pod.uid for move in self.plan.moves):
                loop.say("", "The plan has changed.")
                show(self.plan)
                if not loop.asks_again():
                    raise Stopped("the plan has changed, and the new one was declined")
                agreed.update(move.pod.uid for move in self.plan.moves)
            planned, made = len(self.plan.moves), self._move_some(loop)
            if (idle := 0 if made else idle + 1) == MAX_IDLE_ROUNDS:
                raise Stopped("the plan has changed each time before its first move")
            self._plan_again(loop)
            if planned > made and not self.plan.moves:
                loop.interrupts.sleep(CATCH_UP_SECONDS)
                self._plan_again(loop)

    def _plan_again(self, loop: Loop) -> None:
        loop.forget()
        self.plan = loop.persist(lambda: self._new_plan(loop.forecaster()))

    def _new_plan(self, forecaster: Forecaster) -> RebalancePlan:
        return plan_moves(forecaster, self.scope, self.max_moves - len(self.moves))

    def _move_some(self, loop: Loop) -> int:
        """Each waits for the landing of the one before, as in the forecast."""
        ready: dict[WorkloadKey, int] = {}
        for planned in self.plan.moves:
            if len(ready) == AT_A_TIME or (key := workload_of(planned.pod)) in ready:
                continue
            loop.move(one := _OneMove(loop, planned, self.scope, planned.why))
            if not (one.before and loop.evictions.was_sent(planned.pod)):
                break
            ready[key] = one.before.ready
            self.moves.append(one.move._replace(to=""))
            self._wait_for_landing(loop, one.move, one.before)
            if self.moves[-1].to != one.move.to:  # A tie fell otherwise, and the later moves rest on this one.
                break
            loop.note(Change(evictions=[one.move.pod]))
        wait_for_ready(loop, ready, {})
        return len(ready)

    def _wait_for_landing(self, loop: Loop, move: Move, before: WorkloadState) -> None:
        """If the replacement lands no better, or nowhere, the run is stopped."""
        old, known = move.pod, {pod.uid for pod in before.pods}
        deadline: float | None = None
        is_needed = True

        def lacking() -> str:
            nonlocal deadline, is_needed
            state = loop.call(partial(read_workload, key=workload_of(old)))
            found = max((it for it in state.pods if it.uid not in known), key=lambda it: it.node_name, default=None)
            if found and not found.node_name and found.not_scheduled and old.uid not in state.terminating:
                deadline = deadline or time.monotonic() + PENDING_SECONDS
            self.moves[-1] = move._replace(to=found.node_name if found else "")
            is_needed = bool(found) or len(state.pods) < (state.wanted or 0)  # It may have been scaled down.
            is_settled = not is_needed or self.moves[-1].to or (deadline and time.monotonic() > deadline)
            return "" if is_settled else f"the replacement of {old.key}"

        loop.until(lacking)
        node = self.moves[-1].to
        if is_needed and (node in ("", old.node_name) or (move.better and node not in move.better)):
            outcome = f"landed on {node}" if node else "stays Pending"
            raise Stopped(
                f"the forecast was wrong: the replacement of {old.key} {outcome}, and was to land on {move.to}"
            )
        loop.say(f"Moved {old.key} from {old.node_name} to {node}" if node else f"{old.key} needs no replacement")
