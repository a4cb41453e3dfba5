"""What a choice of victims does to their gangs. A gang that falls below its minimum is lost as a whole."""

from collections import Counter
from collections.abc import Collection, Container, Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scheduler.model.pod import Pod
from scheduler.placement.state.arrays import Mask
from scheduler.placement.state.nodes import NodeTable
from scheduler.placement.state.pod_groups import Gang, PodGroupIndex


class BrokenGang(NamedTuple):
    name: str  # With its namespace.
    running: int  # All its members, also those that are no victims.
    priority: int


class _Standing(Struct):
    running: int
    spare: int  # How many more it can lose. Negative once it is broken.


class GangLosses:
    """The running gangs, as one search for victims finds them and as its choices leave them."""

    def __init__(self, pod_groups: PodGroupIndex, leaving: Container[str], nodes: NodeTable) -> None:
        self._gang_of = pod_groups.of
        self._nodes = nodes
        self._standings: dict[Gang, _Standing] = {}
        self._broken_rows: list[int] = []
        self._preempted_whole: set[Gang] = set()
        for gang in pod_groups.gangs.values():
            if gang.bound and pod_groups.is_preempted_whole(gang):
                self._preempted_whole.add(gang)
            minimum = gang.placed if gang in self._preempted_whole else gang.bound and pod_groups.quorum(gang).minimum
            if minimum and minimum > 1:
                going = sum(uid in leaving for uid in gang.bound)
                self._standings[gang] = _Standing(len(gang.bound) - going, gang.placed - going - minimum)
                if self._standings[gang].spare < 0:
                    self.give_up(gang)

    def __bool__(self) -> bool:
        return bool(self._standings)

    def whole_gangs(self) -> list[Gang]:
        return [gang for gang, standing in self._standings.items() if standing.spare >= 0]

    def give_up(self, gang: Gang) -> None:
        """Count it as broken, so that its members are the first to go."""
        self._standings[gang].spare = -1
        rows = self._nodes.rows
        self._broken_rows += [rows[pod.node_name] for pod in gang.bound.values() if pod.node_name in rows]

    def broken_nodes(self) -> Mask:
        nodes = np.zeros(self._nodes.size, dtype=np.bool_)
        nodes[self._broken_rows] = True
        return nodes

    def going_with(self, victims: Collection[Pod]) -> list[Pod]:
        """The other members of those of their gangs that can only be preempted whole."""
        if not self._preempted_whole:
            return []
        gangs, uids = dict.fromkeys(map(self._gang, victims)), {pod.uid for pod in victims}
        members = (pod for gang in gangs if gang in self._preempted_whole for pod in gang.bound.values())
        return [pod for pod in members if pod.uid not in uids]

    def uncounted(self, victims: Collection[Pod]) -> set[str]:
        """The UIDs of the victims whose gang is broken, already or by them. A gang is counted once, as a whole."""
        hits = Counter(map(self._gang, victims))
        return {pod.uid for pod in victims if (gang := self._gang(pod)) and self._standings[gang].spare < hits[gang]}

    def worth(self, pod: Pod) -> tuple[int, str]:
        """How many pods its loss would cost, and its gang. Sorted by this, a gang's members go or stay together."""
        if (gang := self._gang(pod)) is None:
            return 1, ""
        standing = self._standings[gang]
        return 0 if standing.spare < 0 else standing.running if standing.spare == 0 else 1, gang.key.name

    def broken_by(self, victims: Iterable[Pod]) -> tuple[BrokenGang, ...]:
        members = [(gang, pod) for pod in victims if (gang := self._gang(pod))]
        priorities = {gang: pod.shape.priority for gang, pod in members}
        return tuple(
            BrokenGang(f"{gang.key.namespace}/{gang.key.name}", self._standings[gang].running, priorities[gang])
            for gang, count in Counter(gang for gang, _ in members).items()
            if 0 <= self._standings[gang].spare < count
        )

    def spend(self, victims: Iterable[Pod]) -> None:
        for gang in filter(None, map(self._gang, victims)):
            standing = self._standings[gang]
            standing.running, standing.spare = standing.running - 1, standing.spare - 1
            if standing.spare == -1:
                self.give_up(gang)

    def _gang(self, pod: Pod) -> Gang | None:
        gang = self._gang_of.get(pod.uid)
        return gang if gang in self._standings and pod.uid in gang.bound else None
