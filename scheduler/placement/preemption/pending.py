"""Preemptions that are under way: who waits for which victims, and for how long."""

import heapq
import math
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from scheduler.model.pod import Pod
from scheduler.placement.preemption.search import Preemption
from scheduler.placement.preemption.victims import VictimIndex

PATIENCE_SECONDS = 30.0
EXCLUDED_SECONDS = 300.0  # For a victim that could not be deleted.


class PendingPreemption(Struct, eq=False):
    """The room that one pod or one gang waits for. While it lasts, they preempt nothing more."""

    nominees: Sequence[Pod]
    patience: float
    preemptions: list[Preemption] = field(default_factory=list)
    awaited: dict[str, Pod] = field(default_factory=dict)
    untouched: set[str] = field(default_factory=set)  # Victims that still wait their turn in our own queue of writes.
    due: float = -math.inf  # When the other victims should all have gone.
    is_over: bool = False

    @property
    def deadline(self) -> float:
        return math.inf if self.untouched else self.due + self.patience


class Preemptions:
    """All pending preemptions. `wake` is called with the UID of each nominee whose wait ends."""

    def __init__(self, victims: VictimIndex, wake: Callable[[str], None], patience: float = PATIENCE_SECONDS) -> None:
        self.of: dict[str, PendingPreemption] = {}  # By the UID of each nominee.
        self.awaiting: dict[str, list[PendingPreemption]] = {}  # By the UID of each victim.
        self.next_deadline = math.inf  # `expire` has nothing to do before this.
        self._victims = victims
        self._wake = wake
        self._patience = patience
        self._time_outs: dict[str, int] = {}  # By nominee.
        self._deleting: set[str] = set()  # Victims for which a DELETE may have been stored.
        self._excluded: list[tuple[float, str]] = []

    def begin(self, nominees: Sequence[Pod]) -> PendingPreemption:
        # Where no victim ever goes, each time-out costs more pods: wait twice as long after each.
        patience = self._patience * 2 ** min(max(self._time_outs.get(pod.uid, 0) for pod in nominees), 16)
        pending = PendingPreemption(nominees, patience)
        for pod in nominees:
            self.of[pod.uid] = pending
        return pending

    def add(self, pending: PendingPreemption, preemption: Preemption, now: float) -> None:
        pending.preemptions.append(preemption)
        victims = preemption.victims + preemption.leaving
        pending.untouched.update(victim.uid for victim in victims)
        for victim in victims:
            self._victims.mark(victim)
            self.awaiting.setdefault(victim.uid, []).append(pending)
            self._await(pending, victim, now)

    def end(self, pending: PendingPreemption) -> None:
        """Victims that have not been touched, and that nobody else waits for, stay. The nominees are tried again."""
        if pending.is_over:
            return
        pending.is_over = True
        for uid, victim in pending.awaited.items():
            self.awaiting[uid].remove(pending)
            if not self.awaiting[uid]:
                del self.awaiting[uid]
                if not (victim.terminating or uid in self._deleting):
                    self._victims.unmark(uid)
        for pod in pending.nominees:
            del self.of[pod.uid]
            self._wake(pod.uid)

    def end_all(self) -> None:
        for pending in list(self.of.values()):
            self.end(pending)

    def forget_nominee(self, uid: str) -> None:
        self._time_outs.pop(uid, None)
        if pending := self.of.get(uid):
            self.end(pending)

    def observe_victim(self, victim: Pod, now: float) -> None:
        for pending in self.awaiting[victim.uid]:
            self._await(pending, victim, now)

    def forget_victim(self, uid: str, now: float) -> None:
        self._deleting.discard(uid)
        for pending in self.awaiting.pop(uid, ()):
            del pending.awaited[uid]
            if not pending.awaited:
                self.end(pending)
            elif uid in pending.untouched:
                self._start_clock(pending, uid, now)

    def note_deleting(self, victim: Pod, now: float) -> None:
        """From now on it counts as leaving, even if its preemptor goes."""
        self._deleting.add(victim.uid)
        for pending in self.awaiting.get(victim.uid, ()):
            if victim.uid in pending.untouched:
                self._start_clock(pending, victim.uid, now)

    def note_trouble(self, pending: PendingPreemption, now: float) -> None:
        """Its turn has come, and its requests fail. If that lasts, other victims must be tried."""
        for uid in list(pending.untouched):
            self._start_clock(pending, uid, now)

    def give_up_on(self, victim: Pod, now: float) -> None:
        """Look for other victims: for good if this one is stuck terminating, and otherwise for a while."""
        self._deleting.discard(victim.uid)
        for pending in list(self.awaiting.get(victim.uid, ())):
            self.end(pending)
        self._victims.exclude(victim.uid)
        if not victim.terminating:
            heapq.heappush(self._excluded, (now + EXCLUDED_SECONDS, victim.uid))
            self.next_deadline = min(self.next_deadline, now + EXCLUDED_SECONDS)

    def expire(self, now: float) -> None:
        while self._excluded and self._excluded[0][0] <= now:
            self._victims.stop_excluding(heapq.heappop(self._excluded)[1])
        for pending in list(self.of.values()):
            if pending.deadline <= now and not pending.is_over:
                for pod in pending.nominees:
                    self._time_outs[pod.uid] = self._time_outs.get(pod.uid, 0) + 1
                for victim in list(pending.awaited.values()):
                    self.give_up_on(victim, now)
        deadlines = [pending.deadline for pending in self.of.values()] + [at for at, _ in self._excluded[:1]]
        self.next_deadline = min(deadlines, default=math.inf)

    def _await(self, pending: PendingPreemption, victim: Pod, now: float) -> None:
        known = pending.awaited.get(victim.uid)
        if victim.terminating and not (known and known.terminating):
            self._start_clock(pending, victim.uid, now + victim.grace_seconds)
        pending.awaited[victim.uid] = victim

    def _start_clock(self, pending: PendingPreemption, uid: str, due: float) -> None:
        pending.untouched.discard(uid)
        pending.due = max(pending.due, due)
        self.next_deadline = min(self.next_deadline, pending.deadline)
