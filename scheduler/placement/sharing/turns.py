"""Leaves a node's last room, for a while, to another scheduler's waiting pod."""

import bisect
import math
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.placement.preemption.contention import Contention
from scheduler.placement.queue import UNSCHEDULABLE, Queue, QueueEntry
from scheduler.placement.rules.devices.dynamic_resources import devices_suffice, needs_devices
from scheduler.placement.scheduling_state import SchedulingState, is_placeable
from scheduler.placement.sharing.clashes import clash_on
from scheduler.placement.state.nodes import admission_terms

TURN_SECONDS = 5.0  # For the other scheduler to take room that has opened.
LONGEST_WAIT_SECONDS = 30.0  # On a node where room keeps opening, and is not taken.
BURST_SECONDS = 1.0  # Pods come in bursts, and their scheduler can place the next before the watch shows it to us.
_PLACED_KEPT = 32
_WORK_A_LOOK = 10  # As `Cluster.work` counts it.


class _Rank(NamedTuple):
    """The least comes first. The API dates a pod to the second, so its arrival here settles a tie."""

    minus_priority: int
    created: float
    arrived: float
    uid: str

    @classmethod
    def of(cls, pod: Pod, arrived: float) -> "_Rank":
        return cls(-pod.shape.priority, pod.created.timestamp() if pod.created else 0, arrived, pod.uid)


class _Alike(Struct):
    """Waiting pods that no rule can tell apart."""

    key: Hashable
    is_unschedulable: bool  # Their scheduler has said so, and tries them again only when room opens.
    needs: list[tuple[str, int]]
    ranks: list[_Rank] = field(default_factory=list)  # Sorted.
    placed: Pod | None = None  # For those that may be about to come: one like them that has just got its node.


class _Turn(NamedTuple):
    uid: str  # Of the other scheduler's pod.
    node_name: str
    until: float


class Turns:
    """Other schedulers' waiting pods, and which of ours wait for them.

    While Bindings are reviewed, a race is harmless, so we give way only to a pod that comes first. Otherwise we give
    way to every pod that may be on its way to the node.
    """

    def __init__(self, state: SchedulingState, queue: Queue) -> None:
        self.bindings_are_reviewed = False
        self.given = 0  # How often one of our pods or gangs has begun to give way.
        self._state = state
        self._cluster = state.cluster
        self._queue = queue
        self._untried: dict[Hashable, _Alike] = {}
        self._unschedulable: dict[Hashable, _Alike] = {}
        self._waiting: dict[str, tuple[_Alike, _Rank]] = {}  # By UID.
        self._just_placed: deque[tuple[float, _Alike]] = deque(maxlen=_PLACED_KEPT)  # Each with when that was.
        self._opened_at: dict[str, float] = {}  # When each node last gained room.
        self._active_at = -math.inf  # When another scheduler last got a pod, or answered for one.
        self._turns: dict[QueueEntry, _Turn] = {}

    def before_put(self, record: Record, now: float) -> None:
        if isinstance(record, Pod):
            if not self._state.schedulers.serves(record):
                self._put_pod(record, now)
        elif isinstance(record, Node):
            old = self._cluster.nodes.get(record.name)
            if old is None or (old.allocatable, admission_terms(old)) != (record.allocatable, admission_terms(record)):
                self._opened_at[record.name] = now

    def before_remove(self, record: Record, now: float) -> None:
        if isinstance(record, Pod):
            self.stop_waiting(record.uid, "", now)
            for placed in [it for it in self._just_placed if it[1].ranks[0].uid == record.uid]:
                self._just_placed.remove(placed)
            for entry in [entry for entry, turn in self._turns.items() if turn.uid == record.uid]:
                del self._turns[entry]
                self._queue.wake(entry)
            if record.node_name in self._opened_at:
                self._opened_at[record.node_name] = now
        elif isinstance(record, Node):
            self._opened_at.pop(record.name, None)

    def stop_waiting(self, uid: str, node_name: str, now: float) -> None:
        """Another scheduler's pod has got this node, or none and waits no more."""
        if uid not in self._waiting:
            return
        alike, rank = self._waiting[uid]
        self._unfile(uid)
        self._active_at = now
        if node_name and not (alike.is_unschedulable or self.bindings_are_reviewed):
            self._just_placed.append((now, replace(alike, ranks=[rank], placed=self._cluster.unbound[uid])))
        for entry, turn in list(self._turns.items()):
            if turn.node_name == node_name and turn.uid in self._waiting:
                self._count_turn_as_taken(turn.uid, rank)
            if turn.uid == uid or turn.node_name == node_name:
                del self._turns[entry]
                self._queue.wake(entry)

    def give_way(self, entry: QueueEntry, pods: Sequence[Pod], node_name: str, now: float) -> bool:
        """Whether these pods of the entry must leave the node to another for now. If so, the entry rests."""
        self._turns.pop(entry, None)
        while self._just_placed and self._just_placed[0][0] + BURST_SECONDS <= now:
            self._just_placed.popleft()
        row = self._cluster.nodes.rows.get(node_name)
        if row is None or not entry.members or not (self._waiting or self._just_placed):
            return False
        since, opened_at = max(min(entry.gave_way_at, now), entry.first.since), self._opened_at[node_name]
        until = min(max(since, opened_at) + TURN_SECONDS, since + LONGEST_WAIT_SECONDS)
        if entry.diagnosis or now < opened_at + TURN_SECONDS:  # What has let our pod in has woken theirs too.
            waiting = [*self._untried.values(), *self._unschedulable.values()]
        else:
            waiting = list(self._untried.values()) if now < self._active_at + TURN_SECONDS else []
        waiting += [alike for _, alike in self._just_placed]
        rank = _Rank.of(entry.first.pod, entry.first.since)
        if now >= until or (rival := next(self._rivals(waiting, pods, rank, row), None)) is None:
            return False
        if rival.uid not in self._waiting:
            until = min(until, self._just_placed[-1][0] + BURST_SECONDS)
        self.given += entry.gave_way_at > now
        entry.gave_way_at = min(entry.gave_way_at, now)
        self._turns[entry] = _Turn(rival.uid, node_name, until)
        if len(self._turns) > 2 * len(self._queue):  # Some have been deleted while they waited.
            self._turns = {other: turn for other, turn in self._turns.items() if other.members}
        self._queue.park_as_is(entry, until)
        return True

    def _rivals(self, waiting: Sequence[_Alike], pods: Sequence[Pod], rank: _Rank, row: int) -> Iterator[Pod]:
        """The waiting pods that fit on the node now, and might not beside ours."""
        cluster, is_reviewed = self._cluster, self.bindings_are_reviewed
        node, profile = cluster.nodes[row], self._state.schedulers.profile_of(pods[0])
        free = {resource: cluster.usage.free(row, resource) for resource in node.allocatable}
        ours: Counter[str] = Counter()
        for pod in pods:
            ours.update(dict(profile.needs(pod)))
        taken = ours.copy()
        if self._state.nominations.node_of.get(pods[0].uid) == node.name:  # A preemptor keeps the room that it made.
            rank, is_reviewed = _Rank(rank.minus_priority, -math.inf, 0, ""), True
        wants_devices = any(needs_devices(cluster, pod) for pod in pods)
        for alike in waiting:
            cluster.work += 1
            if is_reviewed and alike.ranks[0] > rank:
                continue
            needs = [need for need in alike.needs if need[0] in free or need[0] not in cluster.delegated_resources]
            if (seats := min([free.get(resource, 0) // amount for resource, amount in needs if amount], default=1)) < 1:
                continue
            other = alike.placed or cluster.unbound[alike.ranks[0].uid]
            count = 1 if is_reviewed else min(seats, len(alike.ranks))
            is_displaced = (
                any(ours[name] and taken[name] + count * amount > free.get(name, 0) for name, amount in needs)
                or any(clash_on(cluster, pod, other, row) for pod in pods)
                or (wants_devices and needs_devices(cluster, other))  # Both would choose the first that is free.
            )
            if (is_displaced or not is_reviewed) and (alike.placed or self._fits(other, row)):
                if is_displaced:
                    yield other
                taken.update({resource: count * amount for resource, amount in needs})

    def _fits(self, pod: Pod, row: int) -> bool:
        cluster, profile = self._cluster, self._state.schedulers.profile_of(pod)
        cluster.work += _WORK_A_LOOK
        return (
            all(rule.may_admit(cluster, pod, row) for rule in profile.overriding("may_admit"))
            and devices_suffice(cluster, pod, row)
            and Contention(cluster, pod, profile).rules_admit(row)
        )

    def _put_pod(self, pod: Pod, now: float) -> None:
        if not is_placeable(pod) or pod.unreadable or self._cluster.is_booked(pod.uid):
            self.stop_waiting(pod.uid, pod.node_name, now)
            return
        known = self._waiting.get(pod.uid)
        self._file(pod, self._unfile(pod.uid) or _Rank.of(pod, now))
        if known is None or known[0].is_unschedulable != self._waiting[pod.uid][0].is_unschedulable:
            self._active_at = now

    def _count_turn_as_taken(self, uid: str, instead: _Rank) -> None:
        """Its scheduler gave the room to a younger pod. Were this one to stay first, our pods would never be."""
        if instead[1:3] > (rank := self._waiting[uid][1])[1:3]:
            self._unfile(uid)
            self._file(self._cluster.unbound[uid], rank._replace(created=instead.created, arrived=instead.arrived))

    def _file(self, pod: Pod, rank: _Rank) -> None:
        profile = self._state.schedulers.profile_of(pod)
        is_unschedulable = pod.not_scheduled is not None and pod.not_scheduled.reason == UNSCHEDULABLE
        by_key, key = self._unschedulable if is_unschedulable else self._untried, profile.equivalence_key(pod)
        if (alike := by_key.get(key)) is None:
            alike = by_key[key] = _Alike(key, is_unschedulable, profile.needs(pod))
        bisect.insort(alike.ranks, rank)
        self._waiting[pod.uid] = alike, rank

    def _unfile(self, uid: str) -> _Rank | None:
        if uid not in self._waiting:
            return None
        alike, rank = self._waiting.pop(uid)
        del alike.ranks[bisect.bisect_left(alike.ranks, rank)]
        if not alike.ranks:
            del (self._unschedulable if alike.is_unschedulable else self._untried)[alike.key]
        return rank
