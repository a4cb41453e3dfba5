"""Wakes the parked pods that a change may help, a few at a time, so that a backlog holds up no other pod."""

import math
from collections.abc import Mapping

from scheduler.placement.changes import Changes
from scheduler.placement.gangs.fitting import GANG
from scheduler.placement.gangs.roster import Gang
from scheduler.placement.outlook import Outlook
from scheduler.placement.preemption.room import may_admit_if_cleared
from scheduler.placement.profile import Profile
from scheduler.placement.queue import Cohort, Queue

_REVIEWS_A_STEP = 32
_ROWS_CHECKED_SINGLY = 48  # Past this many changed nodes, a whole attempt is cheaper.
_REFRESH_EVERY = 0.25
_REFRESHED_AT_A_TIME = 5
_REFRESH_AFTER = 1.0
_LACKS_MEMBERS = frozenset({GANG})


class Wakeups:
    def __init__(self, outlook: Outlook, queue: Queue, profiles: Mapping[str, Profile]) -> None:
        self._outlook = outlook
        self._cluster = outlook.cluster
        self._queue = queue
        self._profiles = profiles
        self._changes = Changes()
        self._unreviewed: list[Cohort] = []  # The highest priority last.
        self._steps_to_next_review = 0
        self._refresh_at = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._unreviewed or (self._queue.parked and self._cluster.changes))

    @property
    def next_refresh(self) -> float:
        return self._refresh_at if self._queue.parked else math.inf

    def step(self, now: float) -> bool:
        """Returns whether the queue's head may be tried: no parked pod that outranks it awaits review."""
        queue = self._queue
        if not queue.parked:
            self._unreviewed = []
            self._cluster.take_changes()
            return True
        if not self._unreviewed:
            self._steps_to_next_review -= 1
            if self._cluster.changes and (self._steps_to_next_review <= 0 or queue.head() is None):
                self._begin_review()
        for _ in range(min(_REVIEWS_A_STEP, len(self._unreviewed))):
            cohort = self._unreviewed.pop()
            if cohort.members and self._may_help(cohort):
                queue.wake(cohort)
        if now >= self._refresh_at:
            self._refresh(now)
        head = queue.head()
        return head is None or not self._unreviewed or self._unreviewed[-1].priority <= head.priority

    def _begin_review(self) -> None:
        self._changes = self._cluster.take_changes()
        self._unreviewed = sorted(self._queue.parked.values(), key=lambda cohort: -cohort.priority)[::-1]
        # Under constant churn, reviews of a long backlog leave as many steps again to the pods that can be placed.
        self._steps_to_next_review = len(self._unreviewed) // _REVIEWS_A_STEP

    def _may_help(self, cohort: Cohort) -> bool:
        cluster, changes, pod = self._cluster, self._changes, cohort.first.pod
        if changes.anything or cohort.verdict is None:
            return True
        if cohort.verdict.rules == _LACKS_MEMBERS:
            return False
        if len(changes.rows) > _ROWS_CHECKED_SINGLY or (changes.topology and cohort.verdict.nominated_node):
            return True
        profile = self._profiles[pod.shape.scheduler_name]
        rules = profile.filters
        blocking = [rule for rule in rules if rule.name in cohort.verdict.rules]
        if isinstance(cohort.key, Gang):  # Its members differ, and room for any of them may let the others in.
            return bool(changes.rows or changes.topology) or any(rule.looks_around for rule in blocking)
        if any(rule.looks_around and rule.may_relent(cluster, pod, changes) for rule in blocking):
            return True
        if self._outlook.may_preempt(pod, profile) and not cohort.verdict.nominated_node:
            return any(
                cluster.nodes.present[row] and may_admit_if_cleared(cluster, pod, profile, row) for row in changes.rows
            )
        likeliest_first = (*reversed(blocking), *rules)
        return any(
            cluster.nodes.present[row] and all(rule.may_admit(cluster, pod, row) for rule in likeliest_first)
            for row in changes.rows
        )

    def _refresh(self, now: float) -> None:
        """A change that lets no pod in can still alter why it waits: try parked pods again, slowly and in turn."""
        self._refresh_at = now + _REFRESH_EVERY
        parked = self._queue.parked
        for _ in range(min(_REFRESHED_AT_A_TIME, len(parked))):
            cohort = next(iter(parked.values()))
            if cohort.tried_generation != self._cluster.generation and now >= cohort.tried_at + _REFRESH_AFTER:
                self._queue.wake(cohort, only_to_reword=True)
            else:
                parked.move_to_end(cohort.key)
