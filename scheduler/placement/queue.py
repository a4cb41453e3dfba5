"""Our pods that have no node yet: ready to be tried, parked until something changes, or backing off."""

import heapq
import itertools
import math
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.model.pod import Pod
from scheduler.placement.gangs.roster import Gang

REWORD_SECONDS = 60.0


class Verdict(NamedTuple):
    """Why a pod has no node."""

    message: str
    rules: frozenset[str] = frozenset()
    reason: str = "Unschedulable"
    nominated_node: str = ""


@dataclass(slots=True)
class Waiting:
    pod: Pod
    order: tuple[bool, int]  # Within a priority: pods that failed before we started go last, then by arrival.
    since: float
    attempts: int = 0
    errors: int = 0
    apart: bool = False  # It has been nominated, so its replicas do not answer for it.


@dataclass(slots=True, eq=False)
class Cohort:
    """Pods that no rule can tell apart, or a gang. One failed attempt answers for all of them."""

    key: Hashable
    priority: int
    members: OrderedDict[str, Waiting] = field(default_factory=OrderedDict)
    untold: dict[str, None] = field(default_factory=dict)  # Members that have not been given `verdict`.
    verdict: Verdict | None = None
    verdict_at: float = 0.0
    tried_at: float = 0.0
    tried_generation: int = -1  # The cluster's, if `verdict` is word for word what that attempt found.
    ticket: int = -1  # Of its live entry in the heap.
    only_to_reword: bool = False  # It was woken, though nothing is known to have helped it.
    rests_until: float = 0.0  # For a gang whose last attempt was costly.
    nominated: dict[str, str] | None = None  # For a gang: the nodes that its members were last told, by UID.

    @property
    def first(self) -> Waiting:
        return next(iter(self.members.values()))


class Queue:
    def __init__(self, gangs: Mapping[str, Gang] | None = None) -> None:
        self._gangs = {} if gangs is None else gangs  # By the UID of each member.
        self.parked: OrderedDict[Hashable, Cohort] = OrderedDict()
        self.backing_off: dict[str, Waiting] = {}
        self._cohorts: dict[Hashable, Cohort] = {}
        self._cohort_of: dict[str, Cohort] = {}
        self._ready: list[tuple[int, tuple[bool, int], int, Cohort]] = []
        self._retries: list[tuple[float, str]] = []
        self._resting: dict[Cohort, float] = {}
        self._tickets = itertools.count()

    def __len__(self) -> int:
        return len(self._cohort_of) + len(self.backing_off)

    def waiting(self) -> list[Waiting]:
        return [cohort.members[uid] for uid, cohort in self._cohort_of.items()] + list(self.backing_off.values())

    def put(self, pod: Pod, now: float) -> Verdict | None:
        """Add or update a pod. If it joins pods that are parked, their verdict is its own."""
        if (entry := self.backing_off.get(pod.uid)) is not None:
            entry.pod = pod
            return None
        if (cohort := self._cohort_of.get(pod.uid)) is not None:
            entry = cohort.members[pod.uid]
            entry.pod = pod
            if cohort.key == self._key(entry):
                return None
        failed_before = pod.not_scheduled is not None and pod.not_scheduled.reason == "Unschedulable"
        entry = self.take(pod.uid) or Waiting(pod, (failed_before, next(self._tickets)), now)
        entry.pod = pod
        return self.admit(entry)

    def admit(self, entry: Waiting) -> Verdict | None:
        pod, key = entry.pod, self._key(entry)
        if (cohort := self._cohorts.get(key)) is None:
            cohort = self._cohorts[key] = Cohort(key, key.rank if isinstance(key, Gang) else pod.shape.priority)
        cohort.members[pod.uid] = entry
        self._cohort_of[pod.uid] = cohort
        if isinstance(key, Gang):
            self.wake(cohort)
        elif key in self.parked:
            return cohort.verdict
        cohort.untold[pod.uid] = None
        if len(cohort.members) == 1:
            self._make_ready(cohort)
        return None

    def take(self, uid: str) -> Waiting | None:
        if (cohort := self._cohort_of.pop(uid, None)) is None:
            return self.backing_off.pop(uid, None)
        was_first = cohort.first.pod.uid == uid
        entry = cohort.members.pop(uid)
        cohort.untold.pop(uid, None)
        if not cohort.members:
            del self._cohorts[cohort.key]
            self.parked.pop(cohort.key, None)
            self._resting.pop(cohort, None)
            cohort.ticket = -1
        elif was_first and cohort.key not in self.parked:
            self._make_ready(cohort)
        return entry

    def head(self) -> Cohort | None:
        """The cohort whose first pod is to be tried next."""
        ready = self._ready
        while ready and ready[0][2] != ready[0][3].ticket:
            heapq.heappop(ready)
        return ready[0][3] if ready else None

    def park(
        self, cohort: Cohort, verdict: Verdict, generation: int, now: float, *, is_news: bool = False
    ) -> list[Pod]:
        """Returns the pods that should now be told `cohort.verdict`."""
        told = cohort.verdict
        is_news = is_news or told is None or (told.rules, told.reason) != (verdict.rules, verdict.reason)
        if is_news or (told != verdict and now >= cohort.verdict_at + REWORD_SECONDS):
            cohort.verdict, cohort.verdict_at = verdict, now
            cohort.untold = dict.fromkeys(cohort.members)
        cohort.tried_at, cohort.tried_generation = now, generation if cohort.verdict == verdict else -1
        self.rest(cohort)
        untold, cohort.untold = cohort.untold, {}
        return [cohort.members[uid].pod for uid in untold]

    def rest(self, cohort: Cohort, until: float = math.inf) -> None:
        """Park it with no new verdict."""
        cohort.ticket = -1
        self.parked[cohort.key] = cohort
        if until < math.inf:
            self._resting[cohort] = until

    @property
    def resting(self) -> int:
        return len(self._resting)

    def set_apart(self, entry: Waiting) -> Cohort:
        if not entry.apart:
            self.take(entry.pod.uid)
            entry.apart = True
            self.admit(entry)
        return self._cohort_of[entry.pod.uid]

    def refile(self, uid: str) -> None:
        """The pod's gang has reached its minimum, or has fallen below it."""
        if uid in self._cohort_of and (entry := self.take(uid)):
            self.readmit(entry)

    def wake_gang(self, gang: Gang) -> None:
        if (cohort := self._cohorts.get(gang)) is not None:
            if cohort.priority != gang.rank:
                cohort.priority = gang.rank
                self.rest(cohort)
            self.wake(cohort)

    def wake_pod(self, uid: str) -> None:
        if (cohort := self._cohort_of.get(uid)) is not None:
            self.wake(cohort)

    def wake(self, cohort: Cohort, *, only_to_reword: bool = False) -> None:
        cohort.only_to_reword = only_to_reword
        if self.parked.get(cohort.key) is cohort:
            del self.parked[cohort.key]
            self._make_ready(cohort)

    def back_off(self, entry: Waiting, now: float) -> None:
        entry.errors += 1
        self.backing_off[entry.pod.uid] = entry
        heapq.heappush(self._retries, (now + min(2 ** min(entry.errors - 1, 4), 10), entry.pod.uid))

    def end_back_offs(self, now: float) -> None:
        while self._retries and self._retries[0][0] <= now:
            if (entry := self.backing_off.pop(heapq.heappop(self._retries)[1], None)) is not None:
                self.readmit(entry)
        if self._resting:
            for cohort in [cohort for cohort, until in self._resting.items() if until <= now]:
                del self._resting[cohort]
                self.wake(cohort)

    def readmit(self, entry: Waiting) -> None:
        """Put a pod back so that it is tried again."""
        if (cohort := self.parked.get(self._key(entry))) is not None:
            self.wake(cohort)
        self.admit(entry)

    def next_retry(self) -> float:
        retry = self._retries[0][0] if self._retries else math.inf
        return min(retry, *self._resting.values()) if self._resting else retry

    def _key(self, entry: Waiting) -> Hashable:
        pod = entry.pod
        if (gang := self._gangs.get(pod.uid)) is not None and gang.is_short:
            return gang
        if pod.nominated_node:
            entry.apart = True
        return pod.shape, pod.namespace, pod.labels, pod.owner, pod.claims, pod.disks, entry.apart and pod.uid

    def _make_ready(self, cohort: Cohort) -> None:
        cohort.ticket = next(self._tickets)
        heapq.heappush(self._ready, (-cohort.priority, cohort.first.order, cohort.ticket, cohort))
        if len(self._ready) > 2 * len(self._cohorts) + 64:  # A standby never pops the dead entries.
            self._ready = [entry for entry in self._ready if entry[2] == entry[3].ticket]
            heapq.heapify(self._ready)
