"""Wakes the parked pods that a change may help, a few at a time, so that a backlog holds up no other pod."""

import math

from scheduler.model.pod import Pod
from scheduler.placement.preemption.contention import may_admit_if_cleared
from scheduler.placement.queue import Queue, QueueEntry
from scheduler.placement.rule import Rule, RuleFailed
from scheduler.placement.scheduling_state import SchedulingState
from scheduler.placement.state.changes import Changes
from scheduler.placement.state.pod_groups import Gang

_REVIEWS_A_STEP = 32
# Past this many changed nodes, a look at all of them at once is cheaper; or, for a preemptor, a search.
_ROWS_CHECKED_SINGLY = 8
_ROWS_CLEARED_SINGLY = 48
_REFRESH_EVERY = 0.25
_REFRESHED_AT_A_TIME = 5
_REFRESH_AFTER = 1.0


class Wakeups:
    """kube-scheduler's queueing hints: it asks the rules that rejected a pod whether a change may help it."""

    def __init__(self, state: SchedulingState, queue: Queue) -> None:
        self._state = state
        self._cluster = state.cluster
        self._queue = queue
        self._changes = Changes()
        self._unreviewed: list[QueueEntry] = []  # The highest priority last.
        self._steps_to_next_review = 0
        self._refresh_at = 0.0
        self.pause = 1  # Between two reviews of a long backlog, in multiples of the steps that one takes.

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
            entry = self._unreviewed.pop()
            if entry.members and self._may_help(entry):
                queue.wake(entry)
                self._steps_to_next_review += 1  # Time for its attempt, or reviews could starve the pods behind it.
        if now >= self._refresh_at:
            self._refresh(now)
        head = queue.head()
        return head is None or not self._unreviewed or self._unreviewed[-1].priority <= head.priority

    def _begin_review(self) -> None:
        self._changes = self._cluster.take_changes()
        self._unreviewed = sorted(self._queue.parked.values(), key=lambda entry: -entry.priority)[::-1]
        # Under constant churn, reviews of a long backlog leave as many steps again to the pods that can be placed.
        self._steps_to_next_review = len(self._unreviewed) // _REVIEWS_A_STEP * self.pause

    def _may_help(self, entry: QueueEntry) -> bool:
        cluster, changes, pod, diagnosis = self._cluster, self._changes, entry.first.pod, entry.diagnosis
        if diagnosis is None:
            return True
        profile = self._state.schedulers.profile_of(pod)
        blocking = [rule for rule in profile.filters if rule.name in diagnosis.rules]
        if isinstance(entry.key, Gang):  # Its members differ, and room for any of them may let the others in.
            has_room = changes.rows or changes.topology or any(rule.cross_node for rule in blocking)
            is_hinted = any(rule.queueing_hint(cluster, pod, changes) for rule in blocking)
            return changes.anything or is_hinted or (bool(has_room) and not diagnosis.lacks_members)
        if changes.anything or (changes.topology and diagnosis.nominated_node):
            return True
        may_preempt = self._state.may_preempt(pod)
        if len(changes.rows) > (_ROWS_CLEARED_SINGLY if may_preempt else _ROWS_CHECKED_SINGLY) or any(
            rule.queueing_hint(cluster, pod, changes) for rule in blocking
        ):
            quick = [rule for rule in blocking if rule not in profile.overriding("pre_filter")]
            return may_preempt or bool(diagnosis.nominated_node) or self._pass_some_node(quick, pod)
        rows = (row for row in changes.rows if cluster.nodes.present[row])
        if may_preempt and not diagnosis.nominated_node:
            return any(may_admit_if_cleared(cluster, pod, profile, row) for row in rows)
        likeliest_first = (*reversed(blocking), *profile.overriding("may_admit"))
        return any(all(rule.may_admit(cluster, pod, row) for rule in likeliest_first) for row in rows)

    def _pass_some_node(self, rules: list[Rule], pod: Pod) -> bool:
        """Whether some node passes these rules: a small part of the cost of an attempt and its message."""
        rejected = ~self._cluster.nodes.present
        try:
            for rule in rules:
                for block in rule.filter(self._cluster, pod):
                    if block.nodes is None:
                        return False
                    rejected |= block.nodes
        except RuleFailed:
            return True
        return not rejected.all()

    def _refresh(self, now: float) -> None:
        """A change that lets no pod in can still alter why it waits: try parked pods again, slowly and in turn."""
        self._refresh_at = now + _REFRESH_EVERY
        parked = self._queue.parked
        for _ in range(min(_REFRESHED_AT_A_TIME, len(parked))):
            entry = next(iter(parked.values()))
            if entry.tried_generation != self._cluster.generation and now >= entry.tried_at + _REFRESH_AFTER:
                self._queue.wake(entry, only_to_refresh=True)
            else:
                parked.move_to_end(entry.key)
