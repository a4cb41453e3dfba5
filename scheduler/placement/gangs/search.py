"""Whether a gang's minimum fits at once, where, and at the cost of which victims."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from random import Random
from typing import NamedTuple

from msgspec import Struct, field

from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS, readable
from scheduler.placement.decision import Decision
from scheduler.placement.gangs.backtracking import MAX_MEMBERS, Backtracking, may_gain_nodes
from scheduler.placement.gangs.racks import Racks
from scheduler.placement.gangs.survey import MayOpen, Survey, resized
from scheduler.placement.outcomes import CycleResult
from scheduler.placement.preemption.gang_losses import BrokenGang
from scheduler.placement.preemption.search import Cost, Disruptions, Preemption
from scheduler.placement.queue import Diagnosis
from scheduler.placement.rule import Block
from scheduler.placement.scheduling_state import Assignment, SchedulingState
from scheduler.placement.state.arrays import Ints, Mask
from scheduler.placement.state.pod_groups import Gang
from scheduler.placement.state.trial import Trial
from scheduler.placement.steps import Steps
from scheduler.placement.topology import GANG

# The members share these, so that a large gang's search for victims costs little more than its placement.
_NODES_COMPARED = 1000
_WORK_TO_SPARE_BUDGETS = 200_000
# Once victims have been found, cheaper ones are looked for this often, and with at most this many members placed.
_ALTERNATIVES = 8
_MEMBERS_IN_ALTERNATIVES = 4000
MAX_VICTIMS = 20_000


# For a member that fits nowhere: takes pods out in the trial, and returns the node that this opens.
MakeRoom = Callable[[Decision, Trial], Steps[Node | None]]


class Strategy(NamedTuple):
    order: Sequence[Pod]
    tied: frozenset[str] = frozenset()  # The UIDs of the members that must go to `domain`.
    domain: Mask | None = None


class _Placement(Struct):
    strategy: Strategy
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
        self.members = members
        self._describe = describe
        self._rng = rng
        self._quorum = state.pod_groups.quorum(gang)
        self.needed = self._quorum.minimum - gang.placed
        placed = (*gang.bound.values(), *gang.succeeded.values(), *(gang.waiting[uid] for uid in gang.binding))
        tasks = Counter(dict(self._quorum.of_tasks))
        self._tasks = tasks and tasks - Counter(pod.volcano_task for pod in placed)  # How many of each are needed.
        self.survey = Survey(state, members, self.needed, self._tasks)
        self._rules = {GANG}  # Those that have rejected a node.
        self._refusal = ""  # Of the first member that found no node.
        self._problem = ""  # Of the first try that failed.

    def lack_of_members(self) -> str:
        if self._quorum.problem:
            return f"{self._quorum.problem}."
        if len(self.members) < self.needed:
            count = len(self.members) + self._gang.placed
            return f"needs {self._quorum.minimum} pods at once, and has {count} that can be placed."
        return self._lack_of_tasks(self.members, "that can be placed")

    def run(self, *, preempt: bool) -> Steps[CycleResult]:
        state = self._state
        if problem := self.lack_of_members():
            return CycleResult(diagnosis=self._diagnosis(problem)._replace(lacks_members=True))
        with state.nominations.suspended(self.members):
            yield from self.survey.take()
            if assignments := (yield from self._without_victims()):
                return CycleResult(assignments)
            diagnosis = self._diagnosis(self._problem)
            if not (preempt and any(map(state.may_preempt, {pod.shape: pod for pod in self.members}.values()))):
                return CycleResult(diagnosis=diagnosis)
            if (placement := (yield from self._with_victims())) is None:
                return CycleResult(diagnosis=diagnosis, searched=True)
        if not placement.preemptions:  # Room has opened during a pause.
            return CycleResult(placement.assignments, searched=True)
        if (count := sum(len(preemption.victims) for preemption in placement.preemptions)) > MAX_VICTIMS:
            problem = f"would have to preempt {count} pods, and podberth's limit is {MAX_VICTIMS}."
            return CycleResult(diagnosis=self._diagnosis(problem), searched=True)
        return CycleResult(placement.assignments, diagnosis, placement.preemptions, searched=True)

    def strategies(self, may_open: MayOpen) -> Iterator[Iterator[Strategy]]:
        """For a gang that needs other pods' room. Each lot is worth a try only if all before it have failed."""
        survey, orders = self.survey, self.survey.orders()
        yield self._within(Racks(self._state.cluster, survey).nearest(may_open))
        yield self._within(survey.domains(may_open))
        yield from (iter([Strategy(order)]) for order in orders)

    def attempt(self, strategy: Strategy, make_room: MakeRoom | None = None) -> Steps[list[Assignment]]:
        """Give each member in turn its best node. Empty unless the whole minimum gets one."""
        members, assignments = strategy.order, list[Assignment]()
        with Trial(self._state.cluster) as trial:
            while members and len(assignments) < self.needed:
                before = len(assignments)
                members = yield from self._pass(members, strategy, assignments, trial, make_room)
                if len(assignments) == before:
                    break
            is_whole = len(assignments) == self.needed
            problem = self._objection(assignments) if is_whole else self._lack_of_room(len(assignments))
            yield from trial.undo_in_steps()
        self._problem = self._problem or problem
        return [] if problem else assignments

    def _diagnosis(self, problem: str) -> Diagnosis:
        return Diagnosis(f"gang {self._gang.key.name} {problem}", frozenset(self._rules))

    def _within(self, domains: Iterable[tuple[frozenset[str], Mask]]) -> Iterator[Strategy]:
        orders = self.survey.orders()
        for tied, domain in domains:
            yield from (Strategy(order, tied, domain) for order in orders)

    def _without_victims(self) -> Steps[list[Assignment]]:
        survey = self.survey
        orders, racks = survey.orders(), Racks(self._state.cluster, survey)
        for strategy in chain(self._within(racks.smallest()), map(Strategy, orders), self._within(survey.domains())):
            if assignments := (yield from self.attempt(strategy)):
                return assignments
        if self.needed <= MAX_MEMBERS and survey.depends_on_order() and survey.may_fit():
            with Trial(self._state.cluster) as trial:
                search = Backtracking(self._state, survey.kind_of, trial)
                if (yield from search.place(orders[0], self.needed)) and not self._objection(search.assignments):
                    return search.assignments
        return []

    def _with_victims(self) -> Steps[_Placement | None]:
        state, found = self._state, list[_Placement]()
        alternatives = min(_ALTERNATIVES, _MEMBERS_IN_ALTERNATIVES // self.needed)
        highest = max(pod.shape.priority for pod in self.members)

        def of_victims(pod: Pod, resource: str) -> Ints:
            return state.victims.usage(state.schedulers.scope_of(pod)).below(highest, resource)

        for strategies in self.strategies(of_victims):
            for strategy in strategies:
                if placement := (yield from self._preempting(strategy, state.disruptions())):
                    found.append(placement)
                if len(found) > alternatives:
                    break
            if found:
                break
        if not found:
            return None
        best = min(found, key=lambda placement: placement.cost)
        # Each member breaks the gang that costs least to it. One larger gang may have room for them all.
        for gang in self._largest_gangs()[:alternatives] if best.cost.broken_gangs > 1 else ():
            disruptions = state.disruptions()
            if gang in disruptions.gangs.whole_gangs():
                disruptions.gangs.give_up(gang)
                if placement := (yield from self._preempting(best.strategy, disruptions)):
                    _charge_for(gang, placement)
                    best = min(best, placement, key=lambda placement: placement.cost)
        return best

    def _largest_gangs(self) -> list[Gang]:
        """Of those that the members outrank, one for each size of gang and of member."""
        priority = max(pod.shape.priority for pod in self.members)
        sizes = {}
        for gang in self._state.disruptions().gangs.whole_gangs():
            member = next(iter(gang.bound.values()))
            if member.shape.priority < priority:
                sizes[len(gang.bound), member.demand] = gang
        return sorted(sizes.values(), key=lambda gang: -len(gang.bound))

    def _preempting(self, strategy: Strategy, disruptions: Disruptions) -> Steps[_Placement | None]:
        state, placement = self._state, _Placement(strategy)
        enough, patience = max(4, _NODES_COMPARED // self.needed), max(2000, _WORK_TO_SPARE_BUDGETS // self.needed)

        def preempt(decision: Decision, trial: Trial) -> Steps[Node | None]:
            if not state.may_preempt(decision.pod):
                return None
            found = yield from state.find_victims(decision, disruptions, None, enough, patience)
            if found is None or (node := state.cluster.nodes.get(found.node)) is None:
                return None
            disruptions.spend(found.victims)
            placement.preemptions.append(found)
            for victim in found.victims + found.leaving:
                trial.take_out(victim)
            return node

        placement.assignments = yield from self.attempt(strategy, preempt)
        return placement if placement.assignments else None

    def _pass(
        self,
        members: Sequence[Pod],
        strategy: Strategy,
        assignments: list[Assignment],
        trial: Trial,
        make_room: MakeRoom | None,
    ) -> Steps[list[Pod]]:
        """Returns the members that found no node, but may find one now that others have theirs."""
        state = self._state
        again: list[Pod] = []
        rejected: set[Hashable] = set()
        for index, pod in enumerate(members):
            reachable = len(assignments) + len(again) + len(members) - index
            if len(assignments) == self.needed or (rejected and reachable < self.needed):
                break
            if (key := state.schedulers.profile_of(pod).equivalence_key(pod)) not in rejected:
                if assignment := (yield from self._place(pod, strategy, trial, make_room)):
                    assignments.append(assignment)
                    state.book_in(trial, assignment)
                else:
                    rejected.add(key)
                yield
            if key in rejected and may_gain_nodes(pod):
                again.append(pod)
        return again

    def _place(
        self, pod: Pod, strategy: Strategy, trial: Trial, make_room: MakeRoom | None
    ) -> Steps[Assignment | None]:
        state, (_, tied, domain) = self._state, strategy
        within = None if domain is None or pod.uid not in tied else lambda: _outside(domain, state.cluster.nodes.size)
        decision = yield from state.decide_in_steps(pod, within)
        if assignment := state.choose(decision, self._rng):
            return assignment
        self._rules |= decision.blocking_rules()
        self._refusal = self._refusal or f"For {pod.name}: {self._describe(decision)}"
        node = (yield from make_room(decision, trial)) if make_room else None
        return Assignment(pod, node) if node else None

    def _lack_of_room(self, count: int) -> str:
        placed = self._gang.placed
        room = f"has {placed} placed, and room for {count} more" if placed else f"has room for {count}"
        where = next((f" in one {it.topology.key}" for it in self.members if it.topology and it.topology.required), "")
        return f"needs {self._quorum.minimum} pods at once{where}, and {room}. {self._refusal}"

    def _objection(self, assignments: Sequence[Assignment]) -> str:
        return self._lack_of_tasks([it.pod for it in assignments], "with room") or self._lack_of_resources(assignments)

    def _lack_of_tasks(self, pods: Sequence[Pod], which: str) -> str:
        have = Counter(pod.volcano_task for pod in pods if self._tasks)
        task = next((task for task, count in self._tasks.items() if have[task] < count), None)
        return (
            "" if task is None else f"needs {self._tasks[task]} pods of its task {task}, and has {have[task]} {which}."
        )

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
