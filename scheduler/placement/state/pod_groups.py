"""Who belongs to each gang, and how many of them must start together."""

from collections import Counter
from itertools import islice
from typing import NamedTuple

from msgspec import Struct, field

from scheduler.model.gang import GROUP_LABEL, MINIMUM_LABEL, GangKey, GroupKind, PodGroup, gang_of
from scheduler.model.labels import as_int64
from scheduler.model.pod import Pod

MAX_MEMBERS = 5000  # No other pod is placed while a gang's minimum is tried.


class Gang(Struct, eq=False):
    """The pods of one pod group, by UID and by how far each has come."""

    key: GangKey
    waiting: dict[str, Pod] = field(default_factory=dict)  # Ready to be placed, or booked.
    bound: dict[str, Pod] = field(default_factory=dict)  # Not terminating.
    succeeded: dict[str, Pod] = field(default_factory=dict)
    binding: set[str] = field(default_factory=set)  # Booked, and past the point of being rolled back together.
    declared: Counter[str | None] = field(default_factory=Counter)  # The minimum label's values among the waiting.
    priority: int = -(2**31)  # The highest that a waiting member has had.
    queued_together: bool = True  # False once it has its minimum: further members are placed one by one.
    rank: int = 0  # Its priority in the queue.
    changes: int = 0  # Grows whenever its members or its minimum change.
    done: int | None = 0  # How many of `succeeded` count towards the minimum. None until that is asked again.

    @property
    def placed(self) -> int:
        if self.done is None:
            self.done = self._count_done()
        return len(self.bound) + len(self.binding) + self.done

    def _count_done(self) -> int:
        """Pods of an earlier run under the same name must not count: those of another owner, from before ours began."""
        owners = {pod.owner for pod in (*self.waiting.values(), *self.bound.values()) if pod.owner}
        began = min((pod.created for pod in self.bound.values() if pod.created), default=None)
        return sum(
            pod.owner in owners or bool(began and pod.scheduled and pod.scheduled >= began)
            for pod in self.succeeded.values()
        )


class Quorum(NamedTuple):
    minimum: int
    resources: tuple[tuple[str, int], ...] = ()
    problem: str = ""  # Why the minimum is not known.
    of_tasks: tuple[tuple[str, int], ...] = ()  # The least of each of Volcano's tasks.


class PodGroupIndex:
    """The gangs. Each method that changes them returns those whose prospects have changed."""

    def __init__(self) -> None:
        self.of: dict[str, Gang] = {}  # By the UID of each member.
        self.gangs: dict[GangKey, Gang] = {}
        self._groups: dict[GangKey, PodGroup] = {}

    def put(self, pod: Pod, *, waits: bool) -> list[Gang]:
        is_bound = bool(pod.node_name) and not (pod.terminating or pod.finished)
        key = gang_of(pod) if waits or is_bound or pod.phase == "Succeeded" else None

        def members(gang: Gang) -> dict[str, Pod]:
            return gang.waiting if waits else gang.bound if is_bound else gang.succeeded

        left = self.of.get(pod.uid)
        stays = left is not None and left.key == key
        old = members(left).get(pod.uid) if left and stays else None
        if (
            left
            and old
            and (not waits or (old.shape, old.labels, old.topology) == (pod.shape, pod.labels, pod.topology))
        ):
            members(left)[pod.uid] = pod
            return []
        was_binding = left is not None and stays and pod.uid in left.binding
        if left is not None:
            self._leave(left, pod.uid)
        if key is None:
            return self._drop_if_empty(left)
        joined = self.of[pod.uid] = self.gangs.setdefault(key, Gang(key))
        members(joined)[pod.uid] = pod
        joined.done = None if joined.succeeded else 0
        if waits:
            joined.declared[pod.labels.get(MINIMUM_LABEL)] += 1
            joined.priority = max(joined.priority, pod.shape.priority)
            if was_binding:
                joined.binding.add(pod.uid)
        return [joined] if left is joined else [joined, *self._drop_if_empty(left)]

    def remove(self, uid: str) -> list[Gang]:
        if (gang := self.of.get(uid)) is not None:
            self._leave(gang, uid)
        return self._drop_if_empty(gang)

    def put_group(self, group: PodGroup) -> list[Gang]:
        key = group.gang
        is_news, self._groups[key] = self._groups.get(key) != group, group
        if group.priority is not None and key in self.gangs:
            self.gangs[key].priority = group.priority
        return [self.gangs[key]] if is_news and key in self.gangs else []

    def remove_group(self, group: PodGroup) -> list[Gang]:
        key = group.gang
        if key not in self._groups or self._groups[key].uid != group.uid:
            return []
        del self._groups[key]
        return [self.gangs[key]] if key in self.gangs else []

    def quorum(self, gang: Gang) -> Quorum:
        """A PodGroup of the gang's name outranks the labels. Of labels that differ, the highest counts."""
        if group := self._groups.get(gang.key):
            if group.unsupported:
                return Quorum(0, problem=f"has a PodGroup with {group.unsupported}, which podberth does not support")
            minimum, resources, of_tasks = group.min_member, group.min_resources, group.min_of_tasks
        elif gang.key.kind is not GroupKind.COSCHEDULING:
            return Quorum(0, problem="has no PodGroup that podberth can read")
        else:
            minimum, resources, of_tasks = 0, (), ()
            declared = gang.declared or [pod.labels.get(MINIMUM_LABEL) for pod in islice(gang.bound.values(), 1)]
            for text in sorted(text for text in declared if text is not None):
                if (number := as_int64(text) or 0) < 1:
                    return Quorum(0, problem=f'has the label {MINIMUM_LABEL}="{text}", which must be a number above 0')
                minimum = max(minimum, number)
        if minimum > MAX_MEMBERS:
            return Quorum(0, problem=f"needs {minimum} pods at once, and podberth's limit is {MAX_MEMBERS}")
        if minimum:
            return Quorum(minimum, resources, of_tasks=of_tasks)
        wants_group = bool(gang.waiting) and GROUP_LABEL in next(iter(gang.waiting.values())).labels
        lack = "has no PodGroup that podberth can read, and" if wants_group else "has"
        return Quorum(0, problem=f"{lack} no label {MINIMUM_LABEL}")

    def is_preempted_whole(self, gang: Gang) -> bool:
        group = self._groups.get(gang.key)
        return group is not None and group.is_preempted_whole

    def is_short(self, gang: Gang) -> bool:
        """Whether fewer than its minimum are placed."""
        quorum = self.quorum(gang)
        return bool(quorum.problem) or gang.placed < quorum.minimum

    def _leave(self, gang: Gang, uid: str) -> None:
        del self.of[uid]
        gang.binding.discard(uid)
        gang.bound.pop(uid, None)
        gang.succeeded.pop(uid, None)
        gang.done = None if gang.succeeded else 0
        if pod := gang.waiting.pop(uid, None):
            gang.declared -= Counter([pod.labels.get(MINIMUM_LABEL)])

    def _drop_if_empty(self, gang: Gang | None) -> list[Gang]:
        if gang is not None and not (gang.waiting or gang.bound or gang.succeeded):
            del self.gangs[gang.key]
        return [gang] if gang else []
