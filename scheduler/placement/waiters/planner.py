"""Works out the reservations, from the table and from how long each pod has waited."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import partial

import numpy as np

from scheduler.model.gang import GangKey
from scheduler.model.pod import Pod
from scheduler.placement.gangs.search import GangSearch
from scheduler.placement.gangs.survey import resized
from scheduler.placement.queue import UNSCHEDULABLE
from scheduler.placement.reservations.held import Reservation, Waiter, WaiterKey
from scheduler.placement.reservations.standing import Standing, WhyNot
from scheduler.placement.rules.devices.inventory import DeviceGroup
from scheduler.placement.rules.devices.wanted import WantedDevices
from scheduler.placement.scheduling_state import Assignment, SchedulingState, is_placeable
from scheduler.placement.state.arrays import Mask
from scheduler.placement.state.trial import Trial
from scheduler.placement.steps import Steps, finish
from scheduler.placement.waiters.search import Delay, Opening, RoomSearch, in_reach

HELD_SHARE = 0.25  # Of the nodes that a waiter could use, and of all nodes. The first in the queue may take more.
MAX_RESERVATIONS = 100
# How long a reservation waits for a pod to end, in multiples of `--reserve-after`, and at least.
PATIENCE, LEAST_PATIENCE_SECONDS = 48, 10.0
_DOMAINS_COMPARED, _MEMBERS_IN_DOMAINS = 32, 4000
_PODS_A_STEP = 2000

_Found = tuple[list[Assignment], list[Opening]]


def is_unschedulable(pod: Pod) -> bool:
    return pod.not_scheduled is not None and pod.not_scheduled.reason == UNSCHEDULABLE


def waits_since(pod: Pod) -> float:
    """By the API server's clock, which dates a pod to the second."""
    return pod.created.timestamp() + 1 if pod.created else math.inf


def standings(state: SchedulingState, now: float) -> dict[str, Standing]:
    """By UID, as `run` has them. From then on, that state's decisions keep later pods off the held room."""
    planner = Planner(state)
    pods = filter(state.schedulers.serves, filter(is_unschedulable, state.cluster.unbound.values()))
    planner.since = {pod.uid: waits_since(pod) for pod in sorted(pods, key=lambda it: it.key) if is_placeable(pod)}
    finish(planner.review(now, 0))
    return planner.standings


class Planner:
    """Each review starts afresh, and gives the waiters their nodes in the queue's order."""

    def __init__(self, state: SchedulingState) -> None:
        self.since: dict[str, float] = {}  # By UID, for each pod that has been tried in vain.
        self.standings: dict[str, Standing] = {}  # By UID, as of the last review.
        self.next_change = math.inf  # When a review would differ from the last, even on the same table.
        self.has_passed_over = False  # A pod that is booked or nominated, and may be back at any moment.
        self.on_reserved: Callable[[Reservation], None] = lambda reservation: None
        self.may_hold: Callable[[Pod], bool] = lambda pod: True
        self._state = state
        self._cluster = state.cluster
        self._reservations = state.reservations
        self._after = state.schedulers.reserve_after

    def review(self, now: float, server_offset: float) -> Steps[None]:
        """While `Reservations.planned` is set, the table may hold a trial: nothing else may be decided."""
        reservations, self.next_change, self.has_passed_over = self._reservations, math.inf, False
        reservations.now = now - server_offset
        waiters = yield from self._waiters(now)
        for key in [key for key in reservations.of if key not in waiters]:
            reservations.put(key, None)
        reservations.places = {key: place for place, key in enumerate(waiters)}
        found: dict[str, Standing] = {}
        refused: dict[Hashable, WhyNot | None] = {}  # A like pod further back would fare no better.
        place = held = 0
        for waiter in waiters.values():
            pod, is_gang = waiter.pods[0], isinstance(waiter.key, GangKey)
            kind = waiter.key if is_gang else self._state.schedulers.profile_of(pod).equivalence_key(pod)
            self._cluster.work += 2
            answer: Reservation | WhyNot | None
            if kind in refused:
                answer = refused[kind]
            else:
                with reservations.planning(waiter):
                    answer = yield from self._reserve(waiter, server_offset, is_full=held >= MAX_RESERVATIONS)
            reservation, why_not = (answer, None) if isinstance(answer, Reservation) else (None, answer)
            if reservations.put(waiter.key, reservation) and reservation:
                self.on_reserved(reservation)
            if reservation:
                held += 1
            elif why_not is not WhyNot.STALLED:
                refused[kind] = why_not
            if answer:
                place += 1
                found |= dict.fromkeys([pod.uid for pod in waiter.pods], Standing(waiter, place, reservation, why_not))
            yield
        self.standings = found

    def _waiters(self, now: float) -> Steps[dict[WaiterKey, Waiter]]:
        state, cluster = self._state, self._cluster
        found: dict[WaiterKey, Waiter] = {}
        for number, (uid, since) in enumerate(list(self.since.items()), start=1):
            cluster.work += 1
            if number % _PODS_A_STEP == 0:
                yield
            if now < since + self._after:
                self.next_change = min(self.next_change, since + self._after)
            elif uid in cluster.placed:
                self.has_passed_over = True
            elif (pod := cluster.unbound.get(uid)) and self.may_hold(pod):
                if (gang := state.short_gang(pod)) is None:
                    found[uid] = Waiter(uid, pod.shape.priority, since, [pod])
                elif (known := found.get(gang.key)) is None:
                    members = [it for it in gang.waiting.values() if it.uid not in cluster.placed]
                    found[gang.key] = Waiter(gang.key, max(it.shape.priority for it in members), since, members)
                elif since < known.since:
                    found[gang.key] = known._replace(since=since)
        in_order = sorted(found.values(), key=lambda it: (-it.priority, it.since))
        return {waiter.key: waiter for waiter in in_order}

    def _reserve(self, waiter: Waiter, server_offset: float, *, is_full: bool) -> Steps[Reservation | WhyNot | None]:
        """None if it lacks more than room, or has room on its way."""
        state, old = self._state, self._reservations.of.get(waiter.key)
        if not self._still_waits(waiter.pods):
            self.has_passed_over = True
            return None
        gang_search = None
        if isinstance(waiter.key, GangKey):
            if (gang := state.pod_groups.gangs.get(waiter.key)) is None:
                return None
            if (gang_search := GangSearch(state, gang, waiter.pods, lambda decision: "", None)).lack_of_members():
                return None
        reach = yield from self._reach(waiter)
        if not reach.any():
            return None
        fits_share = partial(self._fits_share, self._reservations.nodes_held_against(waiter.pods[0]), reach)
        if is_full or not fits_share(1):
            return WhyNot.SHARE
        due, patience = waiter.since + self._after - server_offset, max(PATIENCE * self._after, LEAST_PATIENCE_SECONDS)
        search = RoomSearch(state, due, patience, old.pods_on if old else ())
        found = yield from (self._for_gang(gang_search, search) if gang_search else self._for_pod(waiter, search))
        self.next_change = min(self.next_change, search.next_give_up + server_offset)
        if found is None:
            return WhyNot.STALLED if search.given_up else WhyNot.LASTING
        if not self._still_waits([assignment.pod for assignment in found[0]]):
            return None
        reservation = self._reservation(waiter, *found)
        return reservation if fits_share(len(reservation.pods_on)) else WhyNot.SHARE

    def _still_waits(self, pods: Iterable[Pod]) -> bool:
        """A nominee's room is kept already, but not its devices."""
        cluster, nominated = self._cluster, self._state.nominations.node_of
        return all(
            pod.uid in cluster.unbound
            and pod.uid not in cluster.placed
            and (pod.uid not in nominated or WantedDevices(cluster, pod))
            for pod in pods
        )

    def _reach(self, waiter: Waiter) -> Steps[Mask]:
        reach = np.zeros(0, dtype=np.bool_)
        for pod in {pod.shape: pod for pod in waiter.pods}.values():
            yield
            its_own = in_reach((yield from self._state.decide_in_steps(pod, rank=False)))
            reach = its_own | resized(reach, len(its_own)) if len(reach) else its_own
        return reach

    def _fits_share(self, held: Mask, reach: Mask, more: int) -> bool:
        return all(
            not (count := np.count_nonzero(among)) or count + more <= HELD_SHARE * size
            for among, size in ((held & reach, np.count_nonzero(reach)), (held, len(self._cluster.nodes)))
        )

    def _for_pod(self, waiter: Waiter, search: RoomSearch) -> Steps[_Found | None]:
        """A pod that fits holds its node too, since others may be tried before it."""
        pod, openings = waiter.pods[0], search.begin_attempt()
        decision = yield from self._state.decide_in_steps(pod)
        if assignment := self._state.choose(decision):
            return [assignment], openings
        with Trial(self._cluster) as trial:
            node = yield from search.make_room(decision, trial)
        return ([Assignment(pod, node)], openings) if node else None

    def _for_gang(self, gang_search: GangSearch, search: RoomSearch) -> Steps[_Found | None]:
        found: list[_Found] = []
        with self._state.nominations.suspended(gang_search.members):
            yield from gang_search.survey.take()
            most = min(_DOMAINS_COMPARED, _MEMBERS_IN_DOMAINS // gang_search.needed)
            for alternatives in gang_search.strategies(search.may_open):
                for strategy in alternatives:
                    openings = search.begin_attempt()
                    if assignments := (yield from gang_search.attempt(strategy, search.make_room)):
                        found.append((assignments, openings))
                    if len(found) > most:
                        break
                if found:
                    return min(found, key=lambda it: _in_all([opening.delay for opening in it[1]]))
        return None

    def _reservation(self, waiter: Waiter, assignments: list[Assignment], openings: list[Opening]) -> Reservation:
        state, cluster = self._state, self._cluster
        pods_on: dict[str, list[Pod]] = {}
        devices: dict[DeviceGroup, int] = {}
        for pod, node, *_ in assignments:
            pods_on.setdefault(node.name, []).append(pod)
            row = cluster.nodes.rows.get(node.name)
            for group, wanted in WantedDevices(cluster, pod).on(row).items() if row is not None else ():
                devices[group] = devices.get(group, 0) | wanted
        to_go = {uid: end for opening in openings for uid, end in opening.to_go.items() if uid in cluster.placed}
        in_the_way = [cluster.placed[uid] for uid, end in to_go.items() if end > -math.inf]
        preempts = all(state.is_allowed_to_preempt(it) and it.shape.priority == waiter.priority for it in waiter.pods)
        scope = state.schedulers.own_scope if preempts else None
        with state.nominations.suspended(waiter.pods):
            nominees_on = {name: state.nominations.ahead_of(pods[0], name) for name, pods in pods_on.items()}
        nodes = {it.node.name: it.node for it in assignments}.values()
        return Reservation(waiter, nodes, pods_on, nominees_on, to_go, in_the_way, devices, scope)


def _in_all(delays: list[Delay]) -> Delay:
    last_deadline = max((delay.last_deadline for delay in delays), default=-math.inf)
    return Delay(sum(delay.guess for delay in delays), last_deadline, sum(delay.pods for delay in delays))
