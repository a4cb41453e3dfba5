"""Our pods that have no node yet: ready to be tried, parked until something changes, or backing off."""

import heapq
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Container, Hashable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from scheduler.model.pod import Pod
from scheduler.placement.state.pod_groups import Gang

REFRESH_SECONDS = 60.0
UNSCHEDULABLE, SCHEDULING_GATED = "Unschedulable", "SchedulingGated"


class Diagnosis(NamedTuple):
    """Why a pod has no node."""

    message: str
    rules: frozenset[str] = frozenset()
    reason: str = UNSCHEDULABLE
    nominated_node: str = ""
    lacks_members: bool = False  # Of a gang: no room would help.
    standing: str = ""  # What is held for it, if it has waited long.

    @property
    def whole_message(self) -> str:
        return f"{self.message} {self.standing}" if self.standing else self.message


class QueuedPod(Struct):
    """A pod in the queue, and its history there."""

    pod: Pod
    order: tuple[bool, int]  # Within a priority: pods that failed before we started go last, then by arrival.
    since: float
    attempts: int = 0
    errors: int = 0
    apart: bool = False  # It has been nominated, or has held room, so it has an entry of its own.


class QueueEntry(Struct, eq=False):
    """Pods that no rule can tell apart, or a gang. One failed attempt answers for all of them."""

    key: Hashable
    priority: int
    members: OrderedDict[str, QueuedPod] = field(default_factory=OrderedDict)
    to_tell: dict[str, None] = field(default_factory=dict)  # Members that have not been given `diagnosis`.
    diagnosis: Diagnosis | None = None
    diagnosed_at: float = 0.0
    tried_at: float = 0.0
    tried_generation: int = -1  # The cluster's at the last attempt. -1 if `diagnosis` is known to be out of date.
    ticket: int = -1  # Only the heap item with this number counts. -1 while it is not ready.
    only_to_refresh: bool = False  # It was woken just to refresh its message: no change is known to help it.
    needs_expendable: bool = False  # What the last search for victims found.
    gave_way_at: float = math.inf  # When it first left room to another scheduler, since it last found none.
    put_off_until: float = 0.0  # For a gang whose last attempt was costly.
    nominated: dict[str, str] | None = None  # For a gang: the nodes that its members were last told, by UID.

    @property
    def first(self) -> QueuedPod:
        return next(iter(self.members.values()))


class Queue:
    """kube-scheduler's active, unschedulable (here: parked) and back-off queues, with equivalent pods in one entry."""

    def __init__(
        self, equivalence_key: Callable[[Pod], Hashable], gangs: Mapping[str, Gang], nominated: Container[str]
    ) -> None:
        self._equivalence_key = equivalence_key
        self._nominated = nominated  # UIDs.
        self._gangs = gangs  # By the UID of each member.
        self.parked: OrderedDict[Hashable, QueueEntry] = OrderedDict()
        self.backing_off: dict[str, QueuedPod] = {}
        self._entries: dict[Hashable, QueueEntry] = {}
        self._entry_of: dict[str, QueueEntry] = {}
        self._ready: list[tuple[int, tuple[bool, int], int, QueueEntry]] = []
        self._retries: list[tuple[float, str]] = []
        self._put_off: dict[QueueEntry, float] = {}
        self._tickets = itertools.count()

    def __len__(self) -> int:
        return len(self._entry_of) + len(self.backing_off)

    def __contains__(self, uid: str) -> bool:
        return uid in self._entry_of or uid in self.backing_off

    def get(self, uid: str) -> QueuedPod | None:
        """None also while it backs off."""
        entry = self._entry_of.get(uid)
        return entry.members[uid] if entry else None

    def waiting(self) -> list[QueuedPod]:
        return [entry.members[uid] for uid, entry in self._entry_of.items()] + list(self.backing_off.values())

    def put(self, pod: Pod, now: float, *, failed_before: bool | None = None) -> Diagnosis | None:
        """Add or update a pod. If it joins pods that are parked, their diagnosis is its own."""
        if (queued := self.backing_off.get(pod.uid)) is not None:
            queued.pod = pod
            return None
        if (entry := self._entry_of.get(pod.uid)) is not None:
            queued = entry.members[pod.uid]
            queued.pod = pod
            if entry.key == self._key(queued):
                return None
        if failed_before is None:
            failed_before = pod.not_scheduled is not None and pod.not_scheduled.reason == UNSCHEDULABLE
        queued = self.take(pod.uid) or QueuedPod(pod, (failed_before, next(self._tickets)), now)
        queued.pod = pod
        return self.admit(queued)

    def admit(self, queued: QueuedPod) -> Diagnosis | None:
        pod, key = queued.pod, self._key(queued)
        if (entry := self._entries.get(key)) is None:
            entry = self._entries[key] = QueueEntry(key, key.rank if isinstance(key, Gang) else pod.shape.priority)
        entry.members[pod.uid] = queued
        self._entry_of[pod.uid] = entry
        if isinstance(key, Gang):
            self.wake(entry)
        elif key in self.parked:
            return entry.diagnosis
        entry.to_tell[pod.uid] = None
        if len(entry.members) == 1:
            self._make_ready(entry)
        return None

    def take(self, uid: str) -> QueuedPod | None:
        if (entry := self._entry_of.pop(uid, None)) is None:
            return self.backing_off.pop(uid, None)
        was_first = next(iter(entry.members)) == uid
        queued = entry.members.pop(uid)
        entry.to_tell.pop(uid, None)
        if not entry.members:
            del self._entries[entry.key]
            self.parked.pop(entry.key, None)
            self._put_off.pop(entry, None)
            entry.ticket = -1
        elif was_first and entry.key not in self.parked:
            self._make_ready(entry)
        return queued

    def head(self) -> QueueEntry | None:
        """The entry whose first pod is to be tried next."""
        ready = self._ready
        while ready and ready[0][2] != ready[0][3].ticket:
            heapq.heappop(ready)
        return ready[0][3] if ready else None

    def park(
        self, entry: QueueEntry, diagnosis: Diagnosis, generation: int, now: float, *, is_news: bool = False
    ) -> list[Pod]:
        """Returns the pods that should now be told `entry.diagnosis`."""
        told = entry.diagnosis
        is_news = is_news or told is None or (told.rules, told.reason) != (diagnosis.rules, diagnosis.reason)
        if is_news or (told != diagnosis and now >= entry.diagnosed_at + REFRESH_SECONDS):
            entry.diagnosis, entry.diagnosed_at = diagnosis, now
            entry.to_tell = dict.fromkeys(entry.members)
        entry.tried_at, entry.tried_generation = now, generation if entry.diagnosis == diagnosis else -1
        entry.gave_way_at = math.inf
        self.park_as_is(entry)
        to_tell, entry.to_tell = entry.to_tell, {}
        return [entry.members[uid].pod for uid in to_tell]

    def holds(self, entry: QueueEntry, pod: Pod) -> bool:
        """Whether the pod still waits in this entry, and has not changed in a way that a rule could tell."""
        queued = entry.members.get(pod.uid)
        return queued is not None and (
            queued.pod is pod or self._equivalence_key(queued.pod) == self._equivalence_key(pod)
        )

    def park_as_is(self, entry: QueueEntry, until: float = math.inf) -> None:
        """Park it with no new diagnosis."""
        entry.ticket = -1
        self.parked[entry.key] = entry
        if until < math.inf:
            self._put_off[entry] = until

    @property
    def put_off(self) -> int:
        return len(self._put_off)

    def set_apart(self, queued: QueuedPod) -> QueueEntry:
        if not queued.apart:
            self.take(queued.pod.uid)
            queued.apart = True
            self.admit(queued)
        return self._entry_of[queued.pod.uid]

    def refile(self, uid: str) -> None:
        """The pod's gang has reached its minimum, or has fallen below it."""
        if uid in self._entry_of and (queued := self.take(uid)):
            self.readmit(queued)

    def wake_gang(self, gang: Gang) -> None:
        if (entry := self._entries.get(gang)) is not None:
            if entry.priority != gang.rank:
                entry.priority = gang.rank
                self.park_as_is(entry)
            self.wake(entry)

    def wake_pod(self, uid: str) -> None:
        """It is tried again at once, even if its gang was put off."""
        if (entry := self._entry_of.get(uid)) is not None:
            entry.put_off_until = 0
            self.wake(entry)

    def wake(self, entry: QueueEntry, *, only_to_refresh: bool = False) -> None:
        entry.only_to_refresh = only_to_refresh
        if self.parked.get(entry.key) is entry:
            del self.parked[entry.key]
            self._make_ready(entry)

    def back_off(self, queued: QueuedPod, now: float) -> None:
        queued.errors += 1
        self.backing_off[queued.pod.uid] = queued
        heapq.heappush(self._retries, (now + min(2 ** min(queued.errors - 1, 4), 10), queued.pod.uid))

    def end_back_offs(self, now: float) -> None:
        while self._retries and self._retries[0][0] <= now:
            if (queued := self.backing_off.pop(heapq.heappop(self._retries)[1], None)) is not None:
                self.readmit(queued)
        if self._put_off:
            for entry in [entry for entry, until in self._put_off.items() if until <= now]:
                del self._put_off[entry]
                self.wake(entry)

    def readmit(self, queued: QueuedPod) -> None:
        """Put a pod back so that it is tried again."""
        if (entry := self.parked.get(self._key(queued))) is not None:
            self.wake(entry)
        self.admit(queued)

    def next_retry(self) -> float:
        retry = self._retries[0][0] if self._retries else math.inf
        return min(retry, *self._put_off.values()) if self._put_off else retry

    def _key(self, queued: QueuedPod) -> Hashable:
        pod = queued.pod
        if (gang := self._gangs.get(pod.uid)) is not None and gang.queued_together:
            return gang
        if pod.nominated_node or pod.uid in self._nominated:
            queued.apart = True
        key = self._equivalence_key(pod)
        return (key, pod.uid) if queued.apart else key

    def _make_ready(self, entry: QueueEntry) -> None:
        entry.ticket = next(self._tickets)
        heapq.heappush(self._ready, (-entry.priority, entry.first.order, entry.ticket, entry))
        if len(self._ready) > 2 * len(self._entries) + 64:  # A standby never pops the dead entries.
            self._ready = [item for item in self._ready if item[2] == item[3].ticket]
            heapq.heapify(self._ready)
