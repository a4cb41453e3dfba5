"""The scheduling cycle: one pod or one gang goes in, and its nodes, its victims or its diagnosis come out."""

from collections.abc import Callable, Sequence
from random import Random

from scheduler.model.pod import Pod
from scheduler.placement.decision import SCHEDULER_ERROR, Decision
from scheduler.placement.gangs.search import GangSearch
from scheduler.placement.outcomes import CycleResult
from scheduler.placement.queue import SCHEDULING_GATED, UNSCHEDULABLE, Diagnosis
from scheduler.placement.scheduling_state import Assignment, SchedulingState
from scheduler.placement.state.pod_groups import Gang
from scheduler.placement.steps import Steps, finish

EXPENDABLE_NOTE = (
    "It would fit in place of another scheduler's pods of negative priority, which only --preempt expendable preempts."
)


class Cycle:
    """The one way in which `run`, `plan` and `explain` find a place for a pod.

    It leaves the table as it found it. The table may change whenever it pauses, so the caller checks the result.
    """

    def __init__(self, state: SchedulingState, describe: Callable[[Decision], str], rng: Random | None = None) -> None:
        """`describe` words the message of a pod that fits nowhere. Without `rng`, ties are settled by name."""
        self._state = state
        self._describe = describe
        self._rng = rng

    def predict(self, pod: Pod, *, preempt: bool = True) -> CycleResult:
        """What would become of an unbound pod, with its gang if that lacks its minimum. It does not pause."""
        pod = self._state.as_member(pod)
        if gang := self._state.short_gang(pod):
            members = [member for uid, member in gang.waiting.items() if not self._state.cluster.is_booked(uid)]
            return finish(self.for_gang(gang, members, preempt=preempt))
        return finish(self.for_pod(pod, preempt=preempt))

    def for_gang(self, gang: Gang, members: Sequence[Pod], *, preempt: bool) -> Steps[CycleResult]:
        """While it is paused, the table holds a trial: nothing else may be decided."""
        return GangSearch(self._state, gang, members, self._describe, self._rng).run(preempt=preempt)

    def for_pod(self, pod: Pod, *, preempt: bool) -> Steps[CycleResult]:
        state = self._state
        decision = yield from state.decide_in_steps(pod)
        result = self._without_victims(decision)
        is_unschedulable = result.diagnosis is not None and result.diagnosis.reason == UNSCHEDULABLE
        if not (is_unschedulable and preempt and state.may_preempt(pod)):
            return result
        generation, scope = state.cluster.generation, state.schedulers.scope_of(pod)
        found, needs_expendable = (yield from state.find_victims(decision, state.disruptions())), False
        if found is None and scope != scope.with_expendable and min(state.cluster.priorities, default=0) < 0:
            decision = yield from state.decide_in_steps(pod, rank=False)
            needs_expendable = bool(
                (yield from state.find_victims(decision, state.disruptions(), scope.with_expendable))
            )
        if generation != state.cluster.generation:  # Room may have opened during a pause.
            result = self._without_victims((yield from state.decide_in_steps(pod)))
        node = state.cluster.nodes.get(found.node) if found else None
        if found and node and result.diagnosis:
            return CycleResult([Assignment(pod, node)], result.diagnosis, [found], searched=True)
        return result._replace(searched=True, needs_expendable=needs_expendable)

    def _without_victims(self, decision: Decision) -> CycleResult:
        if assignment := self._state.choose(decision, self._rng):
            return CycleResult([assignment])
        if decision.failure:
            return CycleResult(
                diagnosis=Diagnosis(self._describe(decision), reason=SCHEDULER_ERROR), failure=decision.failure
            )
        reason = SCHEDULING_GATED if any(block.gates for block in decision.blocks) else UNSCHEDULABLE
        return CycleResult(diagnosis=Diagnosis(self._describe(decision), decision.blocking_rules(), reason))
