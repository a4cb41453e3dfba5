"""Whether a gang's minimum fits at once, where, and at the cost of which victims."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS, readable
from scheduler.placement.decision import Decision
from scheduler.placement.gangs.backtracking import MAX_MEMBERS, Backtracking, may_gain_nodes
from scheduler.placement.gangs.survey import Survey, resized
from scheduler.placement.outcomes import CycleResult
from scheduler.placement.preemption.gang_losses import BrokenGang
from scheduler.placement.preemption.search import Cost, Disruptions, Preemption
from scheduler.placement.queue import Diagnosis
from scheduler.placement.rule import Block
from scheduler.placement.scheduling_state import Assignment, SchedulingState
from scheduler.placement.state.arrays import Mask
from scheduler.placement.state.pod_groups import Gang
from scheduler.placement.state.trial import Trial
from scheduler.placement.steps import Steps

GANG = "Gang"  # The rule's name, in diagnoses and metrics.

# The members share these, so that a large gang's search for victims costs little more than its placement.
_NODES_COMPARED = 1000
_WORK_TO_SPARE_BUDGETS = 200_000
# Once victims have been found, cheaper ones are looked for this often, and with at most this many members placed.
_ALTERNATIVES = 8
_MEMBERS_IN_ALTERNATIVES = 4000
MAX_VICTIMS = 20_000


class _Strategy(NamedTuple):
    order: Sequence[Pod]
    tied: frozenset[str] = frozenset()  # The UIDs of the members that must go to `domain`.
    domain: Mask | None = None


@dataclass(slots=True)
class _Placement:
    strategy: _Strategy
    assignments: list[Assignment] = field(default_factory=list)
    preemptions: list[Preemption] = field(default_factory=list)

    @property
    def cost(self) -> Cost:
        costs = [preemption.cost for preemption in self.preemptions] or [Cost()]
        return Cost(
            sum(cost.violations for cost in costs),
            max(cost.highest_priority for cost in costs),
            sum(cost.broken_gangs for cost in costs),
            sum(cost.priority_sum for cost in costs),
            sum(cost.pods for cost in costs),
        )


class GangSearch:
    """One attempt to place a gang. Every way without victims is tried before any with them."""

    def __init__(
        self,
        state: SchedulingState,
        gang: Gang,
        members: Sequence[Pod],
        describe: Callable[[Decision], str],
        rng: Random | None,
    ) -> None:
        self._state = state
        self._gang = gang
        self._members = members
        self._describe = describe
        self._rng = rng
        self._quorum = state.pod_groups.quorum(gang)
        self._needed = self._quorum.minimum - gang.placed
        self._survey = Survey(state, members, self._needed)
        self._rules = {GANG}  # Those that have rejected a node.
        self._refusal = ""  # Of the first member that found no node.
        self._problem = ""  # Of the first try that failed.

    def run(self, *, preempt: bool) -> Steps[CycleResult]:
        state, minimum = self._state, self._quorum.minimum
        if self._quorum.problem:
            return CycleResult(diagnosis=self._diagnosis(f"{self._quorum.problem}."))
        if len(self._members) < self._needed:
            problem = (
                f"needs {minimum} pods at once, and has {len(self._members) + self._gang.placed} that can be placed."
            )
            return CycleResult(diagnosis=self._diagnosis(problem))
        with state.nominations.suspended(self._members):
            yield from self._survey.take()
            if assignments := (yield from self._without_victims()):
                return CycleResult(assignments)
            diagnosis = self._diagnosis(self._problem)
            if not (preempt and any(map(state.may_preempt, {pod.shape: pod for pod in self._members}.values()))):
                return CycleResult(diagnosis=diagnosis)
            if (placement := (yield from self._with_victims())) is None:
                return CycleResult(diagnosis=diagnosis, searched=True)
        if not placement.preemptions:  # Room has opened during a pause.
            return CycleResult(placement.assignments, searched=True)
        if (count := sum(len(preemption.victims) for preemption in placement.preemptions)) > MAX_VICTIMS:
            problem = f"would have to preempt {count} pods, and podberth's limit is {MAX_VICTIMS}."
            return CycleResult(diagnosis=self._diagnosis(problem), searched=True)
        return CycleResult(placement.assignments, diagnosis, placement.preemptions, searched=True)

    def _diagnosis(self, problem: str) -> Diagnosis:
        return Diagnosis(f"gang {self._gang.key.name} {problem}", frozenset(self._rules))

    def _in_each_domain(self, *, with_victims: bool) -> Iterator[_Strategy]:
        orders = self._survey.orders()
        for tied, domain in self._survey.domains(with_victims=with_victims):
            yield from (_Strategy(order, tied, domain) for order in orders)

    def _without_victims(self) -> Steps[list[Assignment]]:
        survey = self._survey
        orders = survey.orders()
        for strategies in (map(_Strategy, orders), self._in_each_domain(with_victims=False)):
            for strategy in strategies:
                if placement := (yield from self._try(strategy, None)):
                    return placement.assignments
        if self._needed <= MAX_MEMBERS and survey.depends_on_order() and survey.may_fit():
            with Trial(self._state.cluster) as trial:
                search = Backtracking(self._state, survey.kind_of, trial)
                if (yield from search.place(orders[0], self._needed)) and not self._lack_of_resources(
                    search.assignments
                ):
                    return search.assignments
        return []

    def _with_victims(self) -> Steps[_Placement | None]:
        state, found = self._state, []
        alternatives = min(_ALTERNATIVES, _MEMBERS_IN_ALTERNATIVES // self._needed)
        for strategy in self._in_each_domain(with_victims=True):
            if placement := (yield from self._try(strategy, state.disruptions())):
                found.append(placement)
            if len(found) > alternatives:
                break
        for order in self._survey.orders():
            if not found and (placement := (yield from self._try(_Strategy(order), state.disruptions()))):
                found.append(placement)
        if not found:
            return None
        best = min(found, key=lambda placement: placement.cost)
        # Each member breaks the gang that costs least to it. One larger gang may have room for them all.
        for gang in self._largest_gangs()[:alternatives] if best.cost.broken_gangs > 1 else ():
            disruptions = state.disruptions()
            if gang in disruptions.gangs.whole_gangs():
                disruptions.gangs.give_up(gang)
                if placement := (yield from self._try(best.strategy, disruptions)):
                    _charge_for(gang, placement)
                    best = min(best, placement, key=lambda placement: placement.cost)
        return best

    def _largest_gangs(self) -> list[Gang]:
        """Of those that the members outrank, one for each size of gang and of member."""
        priority = max(pod.shape.priority for pod in self._members)
        sizes = {}
        for gang in self._state.disruptions().gangs.whole_gangs():
            member = next(iter(gang.bound.values()))
            if member.shape.priority < priority:
                sizes[len(gang.bound), member.demand] = gang
        return sorted(sizes.values(), key=lambda gang: -len(gang.bound))

    def _try(self, strategy: _Strategy, disruptions: Disruptions | None) -> Steps[_Placement | None]:
        """Give each member in turn its best node. With `disruptions`, a member that has none may preempt."""
        placement, members = _Placement(strategy), strategy.order
        assignments = placement.assignments
        with Trial(self._state.cluster) as trial:
            while members and len(assignments) < self._needed:
                before = len(assignments)
                members = yield from self._pass(members, placement, trial, disruptions)
                if len(assignments) == before:
                    break
            is_whole = len(assignments) == self._needed
            problem = self._lack_of_resources(assignments) if is_whole else self._lack_of_room(len(assignments))
            yield from trial.undo_in_steps()
        self._problem = self._problem or problem
        return None if problem else placement

    def _pass(
        self, members: Sequence[Pod], placement: _Placement, trial: Trial, disruptions: Disruptions | None
    ) -> Steps[list[Pod]]:
        """Returns the members that found no node, but may find one now that others have theirs."""
        state, assignments = self._state, placement.assignments
        again: list[Pod] = []
        rejected: set[Hashable] = set()
        for index, pod in enumerate(members):
            reachable = len(assignments) + len(again) + len(members) - index
            if len(assignments) == self._needed or (rejected and reachable < self._needed):
                break
            if (key := state.schedulers.profile_of(pod).equivalence_key(pod)) not in rejected:
                if not (yield from self._place(pod, placement, trial, disruptions)):
                    rejected.add(key)
                yield
            if key in rejected and may_gain_nodes(pod):
                again.append(pod)
        return again

    def _place(self, pod: Pod, placement: _Placement, trial: Trial, disruptions: Disruptions | None) -> Steps[bool]:
        state, (_, tied, domain) = self._state, placement.strategy
        within = None if domain is None or pod.uid not in tied else lambda: _outside(domain, state.cluster.nodes.size)
        decision = yield from state.decide_in_steps(pod, within)
        if (assignment := state.choose(decision, self._rng)) is None:
            self._rules |= decision.blocking_rules()
            self._refusal = self._refusal or f"For {pod.name}: {self._describe(decision)}"
            if disruptions is None or not state.may_preempt(pod):
                return False
            enough, patience = max(4, _NODES_COMPARED // self._needed), _WORK_TO_SPARE_BUDGETS // self._needed
            found = yield from state.find_victims(decision, disruptions, None, enough, max(2000, patience))
            if found is None or (node := state.cluster.nodes.get(found.node)) is None:
                return False
            disruptions.spend(found.victims)
            placement.preemptions.append(found)
            for victim in found.victims + found.leaving:
                trial.take_out(victim)
            assignment = Assignment(pod, node)
        placement.assignments.append(assignment)
        state.book_in(trial, assignment)
        return True

    def _lack_of_room(self, count: int) -> str:
        placed = self._gang.placed
        room = f"has {placed} placed, and room for {count} more" if placed else f"has room for {count}"
        return f"needs {self._quorum.minimum} pods at once, and {room}. {self._refusal}"

    def _lack_of_resources(self, assignments: Sequence[Assignment]) -> str:
        """A PodGroup's `minResources` must be free in the cluster as a whole, or be its own already."""
        gang, usage = self._gang, self._state.cluster.usage
        own = [*gang.bound.values(), *(gang.waiting[uid] for uid in gang.binding), *(it.pod for it in assignments)]
        for resource, amount in self._quorum.resources:
            held = len(own) if resource == PODS else sum(pod.demand.of(resource) for pod in own)
            if (within_reach := held + sum(usage.resource(resource).free.clip(0).tolist())) < amount:
                self._rules.add("NodeResourcesFit")
                wanted, free = readable(resource, amount, within_reach)
                return f"has minResources of {wanted} {resource}, and the cluster has {free} for it."
        return ""


def _outside(domain: Mask, size: int) -> Block:
    reason = "node(s) were outside the topology domain tried for the gang"
    return Block(GANG, reason, ~resized(domain, size), lambda row: "the gang is being tried in another domain")


def _charge_for(gang: Gang, placement: _Placement) -> None:
    """The gang was counted as broken beforehand. Put its loss on the first preemption that takes from it."""
    preemptions = placement.preemptions
    hits = [(index, pod) for index, it in enumerate(preemptions) for pod in it.victims if pod.uid in gang.bound]
    if hits:
        index, victim = hits[0]
        first, size, priority = preemptions[index], len(gang.bound), victim.shape.priority
        broken = BrokenGang(f"{gang.key.namespace}/{gang.key.name}", size, priority)
        cost = first.cost._replace(
            broken_gangs=first.cost.broken_gangs + 1,
            priority_sum=first.cost.priority_sum + (priority + 2**31) * size,
            pods=first.cost.pods + size,
        )
        preemptions[index] = first._replace(broken_gangs=(*first.broken_gangs, broken), cost=cost)
