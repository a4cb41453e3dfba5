"""For a pod that fits nowhere: the node that will free up soonest, and the pods that must end there."""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from operator import add, ge, sub
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.model.groups import JobDeadline
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.model.shape import Shape
from scheduler.placement.decision import DECISION_WORK, Decision
from scheduler.placement.preemption.contention import Contention, needs_on
from scheduler.placement.preemption.nominations import NOMINATED_PODS
from scheduler.placement.reservations.ends import ending_usage, latest_end, may_end, requested, start_of
from scheduler.placement.reservations.held import RESERVATIONS
from scheduler.placement.rules.devices.dynamic_resources import DynamicResources, devices_suffice, needs_devices
from scheduler.placement.rules.devices.wanted import free_devices
from scheduler.placement.scheduling_state import SchedulingState
from scheduler.placement.state.arrays import Ints, Mask
from scheduler.placement.state.cluster import Cluster, RuleState
from scheduler.placement.state.trial import Trial
from scheduler.placement.state.usage import MAX_QUANTITY
from scheduler.placement.steps import Steps

# With no deadlines to go by, a node is as far off as its number of pods in the way, plus this for lacking all the room.
_LACK_WEIGHT = 4.0
_RESTARTING_WEIGHT = 100.0  # For a pod that ends only if someone deletes it.

# As `Cluster.work` counts it.
_NODE_WORK, _POD_WORK, _RULES_WORK = 30, 8, 120
_PLENTY_OF_WORK = 15_000
_ALWAYS_COMPARED = 16
_CONFIRMED = 16
_NEEDS_KEPT = 16


class Delay(NamedTuple):
    """How long room will take to open. The least wins."""

    guess: float = 0.0  # For the pods that have no deadline.
    last_deadline: float = -math.inf
    pods: int = 0


class Opening(NamedTuple):
    delay: Delay
    to_go: dict[str, float]  # As in `Reservation`.


class _Choices(NamedTuple):
    """The nodes for one shape of pod. A trial's bookings only make a node worse, so each delay is a lower bound."""

    heap: list[tuple[Delay, str, int]]  # With the node's name and row.
    unexamined: list[int]  # The most promising last.


class _KnownDelays(RuleState):
    """Lower bounds, by row and then by what a pod needs. Each holds until its node or a Job's deadline changes."""

    record_types = (JobDeadline,)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.on: defaultdict[int, dict[Hashable, Delay | None]] = defaultdict(dict)

    def replace(self, old: JobDeadline | None, new: JobDeadline | None) -> None:
        if any(job and job.seconds is not None for job in (old, new)):
            self.on.clear()

    def count(self, pod: Pod, row: int, change: int) -> None:
        self.on.pop(row, None)

    def node_changed(self, row: int) -> None:
        self.on.pop(row, None)


def in_reach(decision: Decision) -> Mask:
    """The nodes from which only other pods keep this one."""
    cluster = decision.cluster
    reach = cluster.nodes.present.copy()
    for block in decision.blocks:
        if block.nodes is None:
            return np.zeros_like(reach)
        if not (block.preemption_may_help or block.rule in (DynamicResources.name, RESERVATIONS)):
            reach &= ~block.nodes
    for resource, amount in Contention(cluster, decision.pod, decision.profile).needs:
        allocatable = cluster.usage.resource(resource).allocatable
        is_delegated = resource in cluster.delegated_resources and allocatable == 0
        reach &= (allocatable >= min(amount, MAX_QUANTITY)) | is_delegated
    return reach


class RoomSearch:
    """One waiter's search. The table may change whenever it pauses."""

    def __init__(self, state: SchedulingState, due: float, patience: float, held_nodes: Iterable[str]) -> None:
        """`due` is when the waiter could first have had a reservation, and `held_nodes` are those that it has."""
        self.given_up = 0  # How often it has met a pod that should have ended by now.
        self.next_give_up = math.inf
        self._state = state
        self._cluster = state.cluster
        self._now = state.reservations.now
        self._due = due
        self._patience = patience
        self._held_nodes = held_nodes
        self._openings: list[Opening] = []
        self._choices: dict[Shape, _Choices] = {}
        self._plenty_of_work = self._cluster.work + _PLENTY_OF_WORK

    def may_open(self, pod: Pod, resource: str) -> Ints:
        """At least what the pods that end, and those that this one may preempt, have of each node."""
        state, ending = self._state, ending_usage(self._cluster, resource)
        if not state.may_preempt(pod):
            return ending
        return ending + state.victims.usage(state.schedulers.scope_of(pod)).below(pod.shape.priority, resource)

    def begin_attempt(self) -> list[Opening]:
        """Returns the list to which `make_room` adds, until the next attempt begins."""
        self._openings, self._choices = [], {}
        return self._openings

    def make_room(self, decision: Decision, trial: Trial) -> Steps[Node | None]:
        """Takes the pods in the way out in the trial."""
        cluster, pod = self._cluster, decision.pod
        lack, has_rival = self._lack(decision)
        if (choices := self._choices.get(pod.shape)) is None or not (choices.heap or choices.unexamined):
            choices = self._choices[pod.shape] = self._list_choices(pod, lack, has_rival)
        heap, refuted = choices.heap, 0
        while refuted < _CONFIRMED:
            while choices.unexamined and (len(heap) < _ALWAYS_COMPARED or cluster.work < self._plenty_of_work):
                if cluster.nodes.present[row := choices.unexamined.pop()]:
                    if delay := self._delay_on(pod, row, bool(has_rival[row])):
                        heapq.heappush(heap, (delay, cluster.nodes[row].name, row))
                    yield
            if not heap:
                break
            bound, name, row = heapq.heappop(heap)
            is_open = cluster.nodes.present[row] and lack[row] < math.inf
            if not is_open or (opening := self._examine(pod, row, bool(has_rival[row]))) is None:
                yield
            elif opening.delay > bound:
                heapq.heappush(heap, (opening.delay, name, row))
                yield
            elif self._confirms(pod, opening, row):
                heapq.heappush(heap, (bound, name, row))  # The next member may want it too.
                self._openings.append(opening)
                self._take_out(trial, pod, row, list(opening.to_go))
                return cluster.nodes[row]
            else:
                refuted += 1
        return None

    def _lack(self, decision: Decision) -> tuple[NDArray[np.float64], Mask]:
        """The share of the pod that each node lacks, infinite if it never opens. Also where it lacks more than room."""
        cluster, pod = self._cluster, decision.pod
        left, has_rival = in_reach(decision), np.zeros_like(cluster.nodes.present)
        for block in decision.blocks:
            if block.nodes is not None and block.rule == RESERVATIONS:
                left &= ~block.nodes
            elif block.nodes is not None and not block.resource and block.rule != NOMINATED_PODS:
                has_rival |= block.nodes
        lack = np.zeros(len(left))
        for resource, amount in Contention(cluster, pod, decision.profile).needs if left.any() else ():
            if resource not in cluster.delegated_resources:
                lacking = min(amount, MAX_QUANTITY) - cluster.usage.resource(resource).free
                left &= self.may_open(pod, resource) >= lacking
                lack = np.maximum(lack, lacking / min(amount, MAX_QUANTITY))
        cluster.work += DECISION_WORK
        return np.where(left, lack, np.inf), has_rival

    def _list_choices(self, pod: Pod, lack: NDArray[np.float64], has_rival: Mask) -> _Choices:
        """The nodes that are held already are examined first, and then those that lack least."""
        nodes, choices = self._cluster.nodes, _Choices([], [])
        known, needs = self._cluster.state_of(_KnownDelays).on, self._needs_of(pod)
        order = lack.copy()
        order[[nodes.rows[name] for name in self._held_nodes if name in nodes.rows]] = -1
        rows = (lack < np.inf).nonzero()[0]
        self._cluster.work += len(rows)
        for row in rows[order[rows].argsort(kind="stable")][::-1].tolist():
            if needs not in known[row] or has_rival[row]:
                choices.unexamined.append(row)
            elif delay := known[row][needs]:
                choices.heap.append((delay, nodes[row].name, row))
        heapq.heapify(choices.heap)
        return choices

    def _delay_on(self, pod: Pod, row: int, has_rival: bool) -> Delay | None:
        given_up, opening = self.given_up, self._examine(pod, row, has_rival)
        delay, known = opening.delay if opening else None, self._cluster.state_of(_KnownDelays).on
        if not has_rival and given_up == self.given_up and self._is_as_for_others(pod, row):
            known[row] = (known[row] if len(known[row]) < _NEEDS_KEPT else {}) | {self._needs_of(pod): delay}
        return delay

    def _needs_of(self, pod: Pod) -> Hashable:
        return self._state.schedulers.profile_of(pod), pod.demand, pod.shape.priority, pod.shape.may_preempt

    def _is_as_for_others(self, pod: Pod, row: int) -> bool:
        """Whether the node has no nominee, and no member of the pod's own gang."""
        state, gang = self._state, self._state.pod_groups.of.get(pod.uid)
        has_member = gang and any(state.pod_groups.of.get(uid) is gang for uid in self._cluster.usage.load(row).pods)
        return not (has_member or state.nominations.on(self._cluster.nodes[row].name))

    def _examine(self, pod: Pod, row: int, has_rival: bool) -> Opening | None:
        """Take pods out in the order in which they should end, and then put back those that were not in the way."""
        cluster, profile = self._cluster, self._state.schedulers.profile_of(pod)
        present, needs = cluster.usage.load(row).pods, needs_on(cluster, pod, profile, row)
        cluster.work += _NODE_WORK + _POD_WORK * len(present)
        nominees = self._state.nominations.ahead_of(pod, cluster.nodes[row].name)
        slack = [cluster.usage.free(row, name) - requested(nominees, name) - amount for name, amount in needs]
        shares = [-min(spare, 0) / amount for spare, (_, amount) in zip(slack, needs, strict=True)]
        ends = self._ends(pod, present)
        takes = {uid: [1 if name == PODS else present[uid].demand.of(name) for name, _ in needs] for uid in ends}

        def precedence(uid: str) -> tuple[float, bool, float, str]:
            relief = sum(min(taken / -spare, 1) for taken, spare in zip(takes[uid], lacking, strict=True) if spare < 0)
            return ends[uid], present[uid].shape.restarts, -relief, uid

        lacking, gone = slack, []
        order = sorted(ends, key=precedence)
        for uid in order:
            if any(taken and spare < 0 for taken, spare in zip(takes[uid], slack, strict=True)):
                gone.append(uid)
                slack = list(map(add, slack, takes[uid]))
        if min(slack, default=0) < 0:
            return None
        for uid in gone[::-1]:
            if all(map(ge, slack, takes[uid])):
                gone.remove(uid)
                slack = list(map(sub, slack, takes[uid]))
        if has_rival and not self._add_rivals(pod, row, gone, [present[uid] for uid in order if uid not in gone]):
            return None
        unknown = [cluster.placed[uid] for uid in gone if ends[uid] == math.inf]
        guess = sum(_RESTARTING_WEIGHT if it.shape.restarts and not it.owner else 1.0 for it in unknown)
        guess += _LACK_WEIGHT * min(max(shares, default=0), 1) if unknown else 0
        last_deadline = max((ends[uid] for uid in gone if ends[uid] < math.inf), default=-math.inf)
        return Opening(Delay(guess, last_deadline, len(gone)), {uid: ends[uid] for uid in gone})

    def _ends(self, pod: Pod, present: dict[str, Pod]) -> dict[str, float]:
        """Of the pods that can be counted on to go."""
        state, priority, ends = self._state, pod.shape.priority, {}
        gang, scope = state.pod_groups.of.get(pod.uid), state.schedulers.scope_of(pod)
        preempts, wants_devices = state.is_allowed_to_preempt(pod), needs_devices(self._cluster, pod)
        for uid, other in present.items():
            if gang and state.pod_groups.of.get(uid) is gang:
                continue
            is_victim = preempts and other.shape.priority < priority and state.victims.may_go_once_bound(other, scope)
            if is_victim and not (other.terminating or (wants_devices and needs_devices(self._cluster, other))):
                ends[uid] = -math.inf
            elif may_end(other):
                end = latest_end(self._cluster, other, self._now)
                if self._now < (limit := self._give_up_time(other, end)):
                    ends[uid], self.next_give_up = end, min(self.next_give_up, limit)
                else:
                    self.given_up += 1
        return ends

    def _give_up_time(self, other: Pod, end: float) -> float:
        """A pod that starts later gets as much longer, or a waiter behind long jobs would give up on each in turn."""
        if end < math.inf:
            return end + self._patience
        began = max(start_of(other, self._now), self._due)
        return began + self._patience + (began - self._due)

    def _add_rivals(self, pod: Pod, row: int, gone: list[str], others: list[Pod]) -> bool:
        """Adds to `gone` until host ports, anti-affinity and devices let the pod in too. False if they never do."""
        cluster = self._cluster
        contention = Contention(cluster, pod, self._state.schedulers.profile_of(pod))
        rivals = {other.uid for other in contention.rivals(others)}
        if needs_devices(cluster, pod):
            rivals |= {other.uid for other in others if needs_devices(cluster, other)}
        left = [other.uid for other in reversed(others) if other.uid in rivals]
        with Trial(cluster) as trial:
            self._take_out(trial, pod, row, gone)
            while not (contention.rules_admit(row) and devices_suffice(cluster, pod, row)):
                cluster.work += _RULES_WORK
                if not left:
                    return False
                gone.append(left.pop())
                self._take_out(trial, pod, row, gone[-1:])
        return True

    def _confirms(self, pod: Pod, opening: Opening, row: int) -> bool:
        with Trial(self._cluster) as trial:
            self._take_out(trial, pod, row, list(opening.to_go))
            return bool(self._state.decide(pod, rank=False).feasible.mask[row])

    def _take_out(self, trial: Trial, pod: Pod, row: int, uids: list[str]) -> None:
        for uid in uids:
            trial.take_out(self._cluster.placed[uid])
        if needs_devices(self._cluster, pod):
            free_devices(self._cluster, trial, row)
