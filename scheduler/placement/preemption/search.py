"""kube-scheduler's choice of victims and node. Arrays narrow the nodes, and rules are asked only about rivals."""

import heapq
import math
from collections.abc import Collection, Iterable
from operator import ge, sub
from typing import NamedTuple

import numpy as np

from scheduler.model.demand import Demand
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.placement.decision import Decision
from scheduler.placement.preemption.allowance import DisruptionAllowance
from scheduler.placement.preemption.contention import Contention
from scheduler.placement.preemption.gang_losses import BrokenGang, GangLosses
from scheduler.placement.preemption.known_costs import KnownCosts
from scheduler.placement.preemption.nominations import NOMINATED_PODS, Nominations
from scheduler.placement.preemption.victims import VictimIndex, VictimScope
from scheduler.placement.state.arrays import Mask
from scheduler.placement.state.trial import Trial
from scheduler.placement.state.usage import MAX_QUANTITY
from scheduler.placement.state.usage_by_priority import UsageByPriority
from scheduler.placement.steps import Steps

# As `Cluster.work` counts it.
_STEP_WORK = 5_000
_NODE_WORK = 20
_POD_WORK = 3
_RULES_WORK = 120

_ALWAYS_COMPARED = 100  # Workable nodes. kube-scheduler compares as many, or a tenth of the cluster if that is more.
_PLENTY_OF_WORK = 40_000
_PRIORITY_BANDS = 4
_CONFIRMED = 16


class Cost(NamedTuple):
    """kube-scheduler's order of nodes, with broken gangs added. The least wins."""

    violations: int = 0  # Victims that overdraw a disruption budget.
    highest_priority: float = -math.inf
    broken_gangs: int = 0
    priority_sum: int = 0
    pods: int = 0
    start: float = 0  # Of the most important victim, negated.

    @property
    def is_harmless(self) -> bool:
        return not (self.violations or self.broken_gangs)


class Preemption(NamedTuple):
    """The pods that must leave one node to make room for one pod, and the members of gangs that go with them."""

    pod: Pod
    node: str
    victims: tuple[Pod, ...]  # The most important first.
    leaving: tuple[Pod, ...] = ()  # Victims of an earlier preemption, whose room the pod needs too.
    broken_gangs: tuple[BrokenGang, ...] = ()
    cost: Cost = Cost()


class Disruptions(NamedTuple):
    """What the victims chosen so far have used up. The members of a gang share one."""

    budgets: DisruptionAllowance
    gangs: GangLosses

    def spend(self, victims: Collection[Pod]) -> None:
        self.budgets.spend(victims)
        self.gangs.spend(victims)


class VictimSearch:
    """The search for one pod's victims. The table may change whenever it pauses."""

    def __init__(
        self,
        decision: Decision,
        nominations: Nominations,
        victims: VictimIndex,
        scope: VictimScope,
        disruptions: Disruptions,
        own_gang: Collection[str] = (),
    ) -> None:
        """`decision` found no node. `own_gang` has the UIDs of pods that must not be victims."""
        self._pod, self._profile, self._cluster = decision.pod, decision.profile, decision.cluster
        self._nominations = nominations
        self._victims = victims
        self._scope = scope
        self._budgets, self._gangs = disruptions
        self._own_gang = own_gang
        self._contention = Contention(self._cluster, self._pod, self._profile)
        self._amounts: dict[Demand, list[int]] = {}
        self._workable: list[tuple[Cost, str, str]] = []  # With the node's place in a tie, and its name.
        self._has_rival = np.zeros_like(self._cluster.nodes.present)  # Rejected by a rule other than of resources.
        self._began, self._pause_at = self._cluster.work, self._cluster.work + _STEP_WORK
        self._known: dict[int, Cost] = {}
        if not (self._gangs or own_gang):
            self._known = self._cluster.state_of(KnownCosts).of((self._pod.shape, scope), self._budgets)
        self._rows = self._candidates(decision)

    def run(self, enough: int | None = None, settle_after: float = math.inf) -> Steps[Preemption | None]:
        """It ends after `enough` workable nodes, if one of them harms no budget and no gang.

        Once it has done `settle_after` work, any workable node will do.
        """
        cluster, has_harmless = self._cluster, False
        enough = enough or max(_ALWAYS_COMPARED, len(cluster.nodes) // 10)
        for row in self._rows:
            if cluster.nodes.present[row] and (cost := self._cost_of(row)) is not None:
                name = cluster.nodes[row].name
                heapq.heappush(self._workable, (cost, self._victims.tie_break(name), name))
                has_harmless |= cost.is_harmless
                seen, work = len(self._workable), cluster.work - self._began
                is_late = work >= settle_after
                is_plenty = seen >= enough or (seen >= _ALWAYS_COMPARED and work >= _PLENTY_OF_WORK)
                if cost.highest_priority == -math.inf or (has_harmless and is_plenty) or is_late:
                    if (best := (yield from self._best())) and (is_late or best.cost.is_harmless):
                        return best
                    has_harmless = False
            if cluster.work >= self._pause_at:
                yield from self._pause()
        return (yield from self._best())

    def _pause(self) -> Steps[None]:
        paused_at = self._cluster.work
        yield
        self._began += self._cluster.work - paused_at  # The work of others is not ours.
        self._pause_at = self._cluster.work + _STEP_WORK

    def _cost_of(self, row: int) -> Cost | None:
        """A lower bound, or None if no victims will do."""
        if (cost := self._known.get(row)) is not None:
            self._cluster.work += 2
            return cost
        option = self._examine(row, bool(self._has_rival[row]))
        return option.cost if option else None

    def _best(self) -> Steps[Preemption | None]:
        """The best node so far on which a whole decision, made now, agrees that the pod would fit."""
        workable, refuted = self._workable, 0
        while workable and refuted < _CONFIRMED:
            bound, place, name = workable[0]
            row = self._cluster.nodes.rows.get(name)
            if row is None or (option := self._examine(row, False)) is None:
                heapq.heappop(workable)
            elif option.cost > bound:
                heapq.heapreplace(workable, (option.cost, place, name))
            elif self._confirms(option, row):
                return option
            else:
                heapq.heappop(workable)
                refuted += 1
            if self._cluster.work >= self._pause_at:
                yield from self._pause()
        return None

    def _candidates(self, decision: Decision) -> Iterable[int]:
        """First the nodes that are being cleared anyway, then those where the lowest priorities may suffice."""
        cluster, pod = self._cluster, self._pod
        left = cluster.nodes.present & ~decision.feasible.mask
        for block in decision.blocks:
            if block.nodes is None:
                return ()
            if not block.preemption_may_help:
                left &= ~block.nodes
            elif not block.resource and block.rule != NOMINATED_PODS:
                self._has_rival |= block.nodes
        if not left.any():
            return ()
        lacking = []
        for resource, amount in self._contention.needs:
            free = cluster.usage.resource(resource).free
            kept = self._nominations.kept_from(pod, resource) if self._nominations.node_of else 0
            lacking.append((resource, np.minimum(min(amount, MAX_QUANTITY) - free + kept, MAX_QUANTITY)))

        def suffices(usage: UsageByPriority, priority: int) -> Mask:
            mask: Mask = usage.below(priority, PODS) > 0
            for resource, amounts in lacking:
                mask &= usage.below(priority, resource) >= amounts
            return mask

        usage = self._victims.usage(self._scope)
        limits = [priority + 1 for priority in usage.priorities_below(pod.shape.priority)]
        bands = [suffices(usage, limit) for limit in limits[:-1][: _PRIORITY_BANDS - 1] + limits[-1:]]
        if not bands:
            return ()
        left &= bands[-1]
        if self._gangs:
            broken = self._gangs.broken_nodes()
            bands = [part for band in bands for part in (band & broken, band)]
        if self._victims.leaving:
            bands.insert(0, suffices(self._victims.freeing, pod.shape.priority))
        if (own := cluster.nodes.rows.get(self._nominations.node_of.get(pod.uid, ""))) is not None:
            bands.insert(0, np.arange(len(left)) == own)
        rows: list[int] = []
        for band in bands:
            rows += (left & band).nonzero()[0].tolist()
            left &= ~band
        return rows

    def _examine(self, row: int, has_rival: bool) -> Preemption | None:
        """Take out every pod that may go, then put back all that leave room, the most important first."""
        usage, contention, priority = self._cluster.usage, self._contention, self._pod.shape.priority
        name, present, may_go = self._cluster.nodes[row].name, usage.load(row).pods, self._victims.may_go
        self._cluster.work += _NODE_WORK + _POD_WORK * len(present)
        lower = [
            pod
            for uid, pod in present.items()
            if pod.shape.priority < priority and may_go(pod, self._scope, priority) and uid not in self._own_gang
        ]
        rivals = {pod.uid: pod for pod in contention.rivals(lower)}
        if not lower or (has_rival and not rivals):
            return None
        nominees = self._nominations.ahead_of(self._pod, name)
        slack = [usage.free(row, resource) - amount for resource, amount in contention.needs]
        slack = list(map(sum, zip(slack, *map(self._takes, lower), strict=True)))
        for nominee in nominees:
            slack = list(map(sub, slack, self._takes(nominee)))
        if slack and min(slack) < 0:
            return None
        is_plain = not (rivals or nominees)  # Its cost then depends on nothing but its own pods and the budgets.
        nominees = contention.rivals(nominees)
        lower, violators = self._in_order(lower)
        gone = []
        with Trial(self._cluster) as trial:
            for pod in rivals.values():
                trial.take_out(pod)
            if (rivals or nominees) and not self._rules_admit(row, nominees):
                return None
            for pod in lower:
                takes = self._takes(pod)
                stays = all(map(ge, slack, takes))
                if stays and pod.uid in rivals:
                    trial.undo(pod.uid)
                    if not (stays := self._rules_admit(row, nominees)):
                        trial.take_out(pod)
                if stays:
                    slack = list(map(sub, slack, takes))
                else:
                    gone.append(pod)
        if not gone:
            return None
        if others := [pod for pod in self._gangs.going_with(gone) if not self._is_out(pod)]:
            if not all(pod.shape.priority < priority and may_go(pod, self._scope, priority) for pod in others):
                return None
            gone += others
            violators = self._in_order(gone)[1]
        option = self._preemption(name, gone, violators)
        if is_plain and not option.leaving:
            self._known[row] = option.cost
        return option

    def _is_out(self, pod: Pod) -> bool:
        return pod.uid in self._victims.leaving or pod.uid not in self._cluster.placed or self._cluster.is_hidden(pod)

    def _preemption(self, node_name: str, gone: list[Pod], violators: set[str]) -> Preemption:
        is_leaving = self._victims.leaving
        leaving = tuple([pod for pod in gone if pod.uid in is_leaving])
        if not (victims := tuple(sorted([pod for pod in gone if pod.uid not in is_leaving], key=self._importance))):
            return Preemption(self._pod, node_name, (), leaving, cost=Cost(pods=len(leaving)))
        counted, broken = victims, self._gangs.broken_by(victims) if self._gangs else ()
        if self._gangs and (uncounted := self._gangs.uncounted(victims)):
            counted = tuple([pod for pod in victims if pod.uid not in uncounted])
        pods = len(counted) + sum([gang.running for gang in broken])
        priorities = sum([pod.shape.priority for pod in counted]) + sum([it.priority * it.running for it in broken])
        cost = Cost(
            sum([pod.uid in violators for pod in victims]) if violators else 0,
            victims[0].shape.priority,
            len(broken),
            priorities + 2**31 * pods,
            pods,
            -self._importance(victims[0])[1],
        )
        return Preemption(self._pod, node_name, victims, leaving, broken, cost)

    def _in_order(self, pods: list[Pod]) -> tuple[list[Pod], set[str]]:
        """The order in which they are put back, and those that a budget protects."""
        leaving = self._victims.leaving
        staying = sorted([pod for pod in pods if pod.uid not in leaving], key=self._importance)
        if self._gangs:
            staying.sort(key=lambda pod: (pod.shape.priority, self._gangs.worth(pod)), reverse=True)
        if violators := self._budgets.violators([pod for pod in staying if pod.uid not in self._victims.cancellable]):
            staying.sort(key=lambda pod: pod.uid not in violators)
        return staying + [pod for pod in pods if pod.uid in leaving], violators

    def _takes(self, pod: Pod) -> list[int]:
        if (amounts := self._amounts.get(pod.demand)) is None:
            requests = dict(pod.demand.requests) | {PODS: 1}
            amounts = self._amounts[pod.demand] = [requests.get(resource, 0) for resource, _ in self._contention.needs]
            self._cluster.work += 1
        return amounts

    def _rules_admit(self, row: int, nominees: list[Pod]) -> bool:
        self._cluster.work += _RULES_WORK
        return self._contention.rules_admit(row, nominees)

    def _confirms(self, option: Preemption, row: int) -> bool:
        with Trial(self._cluster) as trial:
            for pod in option.victims + option.leaving:
                trial.take_out(pod)
            decision = Decision(self._cluster, self._pod, self._profile, rank=False)
            self._nominations.keep_out(decision)
            return bool(decision.feasible.mask[row])

    def _importance(self, pod: Pod) -> tuple[int, float, str]:
        """The least is the most important: higher priority, then an earlier start."""
        started = pod.started.timestamp() if pod.started else math.inf
        return -pod.shape.priority, started, self._victims.tie_break(pod.name)
