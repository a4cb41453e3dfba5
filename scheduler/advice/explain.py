"""Why a pod goes where it goes, or nowhere: the engine's own decision, put into words."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterator

from msgspec.structs import replace

from scheduler.advice.explanation import Explanation, NodeVerdict, Prospect, Reason, Target, sentence
from scheduler.advice.fixes import smallest_fix
from scheduler.advice.lint import Linter, Severity
from scheduler.advice.lint.conventions import is_daemon
from scheduler.advice.message import describe_miss, unschedulable_message
from scheduler.advice.nearest import Miss, nearest_first, nearest_miss
from scheduler.model.gang import GangKey
from scheduler.model.pod import Pod
from scheduler.model.taints import NO_EXECUTE, NO_SCHEDULE, governing, stay_seconds
from scheduler.placement.cycle import EXPENDABLE_NOTE, Cycle
from scheduler.placement.decision import Decision
from scheduler.placement.kubelet import kubelet_refusals
from scheduler.placement.outcomes import CycleResult
from scheduler.placement.rule import Block
from scheduler.placement.rules.supported import Supported
from scheduler.placement.rules.taint_toleration import untolerated
from scheduler.placement.schedulers import Schedulers
from scheduler.placement.scheduling_state import SchedulingState
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.trial import Trial
from scheduler.placement.waiters.planner import standings


class Explainer:
    """Puts pods to the scheduling cycle, one by one, on one table."""

    def __init__(self, cluster: Cluster, schedulers: Schedulers, now: float) -> None:
        """`now` is by the API server's clock."""
        self._cluster, self._schedulers = cluster, schedulers
        self._linter = Linter(cluster, schedulers.profiles)
        self._state = SchedulingState(cluster, schedulers)
        self._standings = standings(self._state, now)
        self._cycle = Cycle(self._state, unschedulable_message)
        self._gang_results: dict[GangKey, CycleResult] = {}

    def answer_key(self, target: Target) -> Hashable:
        """Targets with equal keys get the same answer."""
        standing = self._standings.get(target.pod.uid)
        return self.likeness(target), standing and standing.describe()

    def likeness(self, target: Target) -> Hashable:
        """Equal for targets that differ only in their place in the queue."""
        pod = target.pod
        if pod.node_name or target.workload or pod.nominated_node:
            return pod.uid
        return self._schedulers.profile_of(pod).equivalence_key(pod), pod.terminating, pod.finished, target.unjudged

    def explain(self, target: Target, *, by_node: bool = True, with_fix: bool = True) -> Explanation:
        """Judges the pod as if it were not yet placed, and alone but for its gang. The cluster is left as it was."""
        cluster, state, pod = self._cluster, self._state, self._state.as_member(target.pod)
        gang_result = self._gang_result(pod)
        result = None if gang_result or pod.node_name or not state.may_preempt(pod) else self._cycle.predict(pod)
        with Trial(cluster) as trial:
            trial.take_out(pod)
            decision, unjudged = self._decide(replace(pod, node_name=""))
            chosen = state.choose(decision)
            answer = Explanation(target, chosen and chosen.node.name, len(decision.feasible.rows), len(cluster.nodes))
            answer.notes = [*target.notes, *_notes(cluster, target)]
            miss = nearest_miss(decision)
            # What cannot be judged can only rule out more nodes.
            answer.unjudged = "" if miss else unjudged or target.unjudged
            if answer.unjudged:
                answer.node, answer.message = None, answer.unjudged
            elif target.pinned:
                answer.summary = answer.message = _refusal_by_kubelet(cluster, target)
                answer.node = None if answer.message else pod.node_name
            elif answer.node is None:
                _add_miss(answer, decision, miss)
            if by_node:
                is_blind = answer.unjudged and any(block.nodes is None for block in decision.blocks)
                answer.verdicts = _verdicts(decision) if not is_blind or decision.failure else []
                found = self._linter.findings(pod, pinned=target.pinned)
                answer.findings = [finding for finding in found if finding.severity is not Severity.NOTE]
            if gang_result and not answer.unjudged:
                _add_gang(answer, gang_result)
            elif result:
                answer.preemptions = list(result.preemptions)
                answer.notes += [EXPENDABLE_NOTE] if result.needs_expendable else []
            if answer.node is None and (standing := self._standings.get(pod.uid)):
                answer.standing = standing
                answer.notes.append(standing.describe())
            if miss and is_daemon(pod) and not (target.workload or answer.preemptions):
                answer.notes.append(_daemon_advice(cluster.nodes[miss.row].name, miss))
            if (
                with_fix
                and answer.nearest
                and answer.prospect is not Prospect.NOT_RUNNING
                and (draft := target.draft())
            ):
                answer.fix, answer.fix_sought = smallest_fix(decision, draft, state.decide), True
        return answer

    def _decide(self, pod: Pod) -> tuple[Decision, str]:
        """The decision of the rules that can judge the pod, and why the others cannot."""
        decision = self._state.decide(pod)
        if decision.failure:
            return decision, decision.error
        unjudged = ""
        while block := next(filter(self._is_no_verdict(pod), decision.blocks), None):
            unjudged = unjudged or block.reason
            if block.rule == Supported.name:  # The pod may be too complex for the other rules.
                break
            filters = tuple(rule for rule in decision.profile.filters if rule.name != block.rule)
            decision = Decision(self._cluster, pod, dataclasses.replace(decision.profile, filters=filters))
        return decision, unjudged

    def _is_no_verdict(self, pod: Pod) -> Callable[[Block], bool]:
        """podberth's own limits say nothing of what another scheduler would do."""
        return lambda block: block.unknown or (block.rule == Supported.name and not self._schedulers.serves(pod))

    def _gang_result(self, pod: Pod) -> CycleResult | None:
        if (gang := self._state.short_gang(pod)) is None:
            return None
        if gang.key not in self._gang_results:
            self._gang_results[gang.key] = self._cycle.predict(pod)
        return self._gang_results[gang.key]


def _add_miss(answer: Explanation, decision: Decision, miss: Miss | None) -> None:
    answer.message, answer.summary = unschedulable_message(decision), decision.summary()
    if miss:
        answer.nearest, answer.nearest_node = describe_miss(decision, miss), decision.cluster.nodes[miss.row].name
    whole = [block for block in decision.blocks if block.nodes is None]
    answer.miss = _reasons(miss.blocks, miss.row) if miss else _reasons(whole, 0)


def _add_gang(answer: Explanation, result: CycleResult) -> None:
    answer.preemptions = list(result.preemptions)
    if result.diagnosis is None:
        answer.notes.append(f"Its gang has room for the {len(result.assignments):,} that must start together.")
    elif answer.node is None:
        answer.notes.append(f"Its {result.diagnosis.message}")
    else:
        answer.node, answer.message, answer.summary = None, result.diagnosis.message, f"Its {result.diagnosis.message}"


def _daemon_advice(node: str, miss: Miss) -> str:
    advice = f"A DaemonSet's pod cannot go to another node, so it has to fit on {node}."
    if all(block.preemption_may_help for block in miss.blocks):
        advice += " Free room there, or give the DaemonSet a priorityClassName high enough to preempt."
    return advice


def _reasons(blocks: list[Block], row: int) -> tuple[Reason, ...]:
    return tuple(dict.fromkeys(Reason(block.rule, block.reason, block.detail(row)) for block in blocks))


def _verdicts(decision: Decision) -> list[NodeVerdict]:
    nodes = decision.cluster.nodes
    open_to_it = [
        NodeVerdict(nodes[row].name, (), decision.scores(row), decision.evicts_after(row))
        for row in decision.feasible.rows.tolist()
    ]
    open_to_it.sort(key=lambda verdict: (verdict.evicts_after is not None, -verdict.total, verdict.node))
    blocked = nearest_first(decision).tolist()
    return open_to_it + [NodeVerdict(nodes[row].name, _reasons(decision.blocks_on(row), row), {}) for row in blocked]


def _refusal_by_kubelet(cluster: Cluster, target: Target) -> str:
    pod = target.pod
    if (node := cluster.nodes.get(pod.node_name)) is None:
        return f"Its nodeName is {pod.node_name}, and there is no such node."
    refusals = kubelet_refusals(cluster, pod)
    refusals += [
        f"{taint} is not tolerated" for taint in untolerated(pod.shape.tolerations, node.taints, (NO_EXECUTE,))
    ]
    if refusals:
        return f"Its nodeName is {pod.node_name}, which would not keep it: {'; '.join(refusals)}."
    return target.cannot_start and sentence(target.cannot_start)


def _notes(cluster: Cluster, target: Target) -> Iterator[str]:
    pod = target.pod
    if target.kubelet and not target.kubelet.is_fault:
        yield f"Its kubelet is starting it ({target.kubelet.reason}); if that lasts, the pod's events say why."
    if pod.finished:
        yield f"It has finished ({pod.phase}); this is what a new pod like it would meet."
    elif target.pinned:
        yield "nodeName skips the scheduler. The tables show what the scheduler would do without it."
    elif pod.node_name:
        yield f"It is on {pod.node_name} now, and is judged as if it were not yet placed."
    if pod.nominated_node and not pod.node_name:
        yield f"It is nominated for {pod.nominated_node}, and goes there once that has room."
    if pod.terminating:
        yield "It is being deleted."
    if pod.shape.gates:
        yield f"No scheduler looks at it until its gates are removed: {', '.join(pod.shape.gates[:8])}."
    if (node := cluster.nodes.get(pod.node_name)) and not pod.finished:
        for taint in untolerated(pod.shape.tolerations, node.taints, (NO_SCHEDULE,)):
            yield f"It does not tolerate {taint} on {node.name}, but NoSchedule binds only the scheduler."
        for taint in (taint for taint in node.taints if taint.effect == NO_EXECUTE):
            if (stay := stay_seconds(governing(pod.shape.tolerations, taint))) < math.inf:
                yield f"{taint} on {node.name} evicts it {f'after {stay:.0f}s' if stay else 'at once'}."
