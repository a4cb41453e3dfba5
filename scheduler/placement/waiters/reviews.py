"""When the reservations are worked out again: after each change, but in no more than a tenth of the time."""

import math
from collections.abc import Callable, Mapping

from scheduler.model.pod import Pod
from scheduler.placement.queue import Queue
from scheduler.placement.reservations.held import Reservation, WaiterKey
from scheduler.placement.reservations.standing import Standing
from scheduler.placement.scheduling_state import SchedulingState
from scheduler.placement.steps import Steps
from scheduler.placement.waiters.planner import Planner, waits_since

# As `Cluster.work` counts it.
_DELAY_FOR_EACH_WORK = 10e-6
_STEP_WORK = 5_000
_WORK_BEFORE_OTHERS = 50_000  # Past this, a review takes turns with the pods that can be placed.
_BURST_SECONDS = 2.0
_IDLE_PAUSE = 1.0  # While no room is held.
_LONGEST_PAUSE = 10.0  # A new deadline is no change to the table.
_DATE_DOUBT = 2.0  # A pod's date and the server's clock are each known to the second.
_BINDINGS_REFUSED = 3  # A waiter that has had more holds no room while it backs off.


class Reviews:
    def __init__(self, state: SchedulingState, queue: Queue, server_offset: Callable[[], float]) -> None:
        self.planner = Planner(state)
        self.planner.on_reserved, self.planner.may_hold = self._on_reserved, self._may_hold
        self.follows_table = True
        self.on_reviewed: Callable[[], None] = lambda: None
        self._state = state
        self._queue = queue
        self._server_offset = server_offset
        self._after = state.schedulers.reserve_after
        self._steps: Steps[None] | None = None
        self._work = 0  # Of the review that is under way.
        self._gave_turn = False
        self._generation = -1  # The table's, when the last review began.
        self._due_at = self._if_changed_at = math.inf
        self._not_before = -math.inf

    @property
    def is_under_way(self) -> bool:
        return self._steps is not None

    @property
    def next_at(self) -> float:
        has_changed = self.follows_table and self._generation != self._state.cluster.generation
        return max(min(self._due_at, self._if_changed_at) if has_changed else self._due_at, self._not_before)

    def go_on_from(self, standings: Mapping[str, Standing]) -> None:
        """For a forecast, which may play thousands of changes: only those to a holder or its nodes cause a review."""
        cluster, reservations = self._state.cluster, self._state.reservations
        self.follows_table, reservations.now = False, -self._server_offset()
        places: dict[WaiterKey, int] = {}
        for uid, standing in standings.items():
            if pod := cluster.unbound.get(uid):
                self.planner.since[uid] = waits_since(pod) + self._server_offset()
            places[standing.waiter.key] = standing.place
            if held := standing.reservation:
                self.planner.standings[uid] = standing
                if held.waiter.key not in reservations.of:
                    reservations.put(held.waiter.key, held)
                    if any(cluster.nodes.get(node.name) != node for node in held.nodes):
                        self.ask()
                if pod is None:
                    self.ask()
        reservations.places = places

    def note_node(self, name: str) -> None:
        if any(name in it.pods_on for it in self._state.reservations.of.values()):
            self.ask()

    def note_failure(self, pod: Pod, arrived: float, *, before_we_came: bool = False) -> None:
        """The pod has been found to fit nowhere, by us or by an earlier leader.

        One that was tried `before_we_came` may hold room already, so it counts as the oldest that it can be.
        """
        if pod.uid not in self.planner.since and self._after < math.inf:
            dated = waits_since(pod) + self._server_offset() - (_DATE_DOUBT if before_we_came else 0)
            since = self.planner.since[pod.uid] = min(arrived, dated)
            self._due_at = min(self._due_at, since + self._after)

    def forget(self, uid: str) -> None:
        if self.planner.since.pop(uid, None) is not None and uid in self.planner.standings:
            self.ask()

    def ask(self) -> None:
        self._due_at = -math.inf

    def abandon(self) -> None:
        if self._steps:
            self._steps.close()
            self._steps = None
            self.ask()

    def step(self, now: float) -> bool:
        """Returns whether the next attempt must wait."""
        cluster, reservations = self._state.cluster, self._state.reservations
        if reservations.of:
            reservations.now = now - self._server_offset()
        if self._steps is None:
            if now < self.next_at:
                return False
            self._steps, self._work = self.planner.review(now, self._server_offset()), 0
            self._generation, self._due_at = cluster.generation, math.inf
        elif self._work > _WORK_BEFORE_OTHERS and not (reservations.planned or self._gave_turn):
            self._gave_turn = True
            return False
        began, self._gave_turn = cluster.work, False
        is_over = all(cluster.work < began + _STEP_WORK for _ in self._steps)
        self._work += cluster.work - began
        if is_over:
            self._steps = None
            self._not_before = max(self._not_before, now - _BURST_SECONDS) + self._work * _DELAY_FOR_EACH_WORK
            again = now + _LONGEST_PAUSE if self.planner.since else math.inf
            idle_until = now + _IDLE_PAUSE if reservations.places else math.inf
            self._if_changed_at = now if reservations.of or self.planner.has_passed_over else idle_until
            self._due_at = min(self._due_at, max(self.planner.next_change, now + 0.001), again)
            self.on_reviewed()
        return not is_over

    def _may_hold(self, pod: Pod) -> bool:
        queued = self._queue.backing_off.get(pod.uid)
        return queued is None or queued.errors <= _BINDINGS_REFUSED

    def _on_reserved(self, reservation: Reservation) -> None:
        """The failure of a like pod no longer answers for this one, and it may have overtaken whoever kept it off."""
        uid = reservation.waiter.pods[0].uid
        if reservation.waiter.key == uid and (queued := self._queue.get(uid)):
            self._queue.set_apart(queued)
        if not reservation.in_the_way:
            self._queue.wake_pod(uid)
