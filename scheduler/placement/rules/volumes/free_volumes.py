"""The free volumes of one storage class, indexed by the nodes that can reach them."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from scheduler.model.labels import Selector
from scheduler.model.storage import Volume, VolumeClaim
from scheduler.model.terms import NodeSelection
from scheduler.placement.state.arrays import Ints, Mask, Recent
from scheduler.placement.state.counts import tally
from scheduler.placement.state.nodes import NodeTable
from scheduler.placement.state.selection import selected_rows

_NODES_A_STEP = 250

_Label = tuple[str, str] | None


class Need(NamedTuple):
    """What a claim asks of a volume of its class."""

    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector

    @classmethod
    def of(cls, claim: VolumeClaim) -> "Need":
        modes = frozenset(claim.access_modes)
        return cls(claim.size or 0, modes, claim.volume_mode, claim.attributes_class, claim.selector)

    def is_met_by(self, volume: Volume) -> bool:
        return (
            self.could_bind_to(volume)
            and self.access_modes.issubset(volume.access_modes)
            and self.selector.matches(volume.labels)
        )

    def could_bind_to(self, volume: Volume) -> bool:
        """All that is asked of a volume which has been set aside for the claim."""
        return (
            volume.size >= self.size
            and volume.volume_mode == self.volume_mode
            and volume.attributes_class == self.attributes_class
            and not volume.terminating
        )


class _Group(Struct, eq=False):
    """Volumes with the same node affinity: those of one node, or of one zone."""

    nodes: NodeSelection
    labels: list[_Label]  # Every node that it selects has one of these. None stands for any.
    volumes: list[Volume] = field(default_factory=list)  # In the order of `_preference`.


class _Served(Struct):
    by_need: Ints  # For each need and row, the size of the volume that it gets, or -1.
    stale: Mask


class FreeVolumes:
    """Answers for all nodes are cached, and worked out again only for the nodes that a change touches."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._groups: dict[NodeSelection, _Group] = {}
        self._by_label: dict[_Label, dict[_Group, None]] = {}
        self._groups_on: dict[int, tuple[_Group, ...]] = {}  # By row, once asked for.
        self._changed: dict[NodeSelection, bool] = {}  # True if the group has come or gone.
        self._size_counts: dict[int, int] = {}
        self._sizes: list[int] = []
        self._served = Recent(32)

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(self, volume: Volume) -> None:
        if (group := self._groups.get(volume.nodes)) is None:
            group = self._groups[volume.nodes] = _Group(volume.nodes, self._rarest_labels(volume.nodes))
            for label in group.labels:
                self._by_label.setdefault(label, {})[group] = None
        insort(group.volumes, volume, key=_preference)
        if volume.size not in self._size_counts:
            insort(self._sizes, volume.size)
        tally(self._size_counts, volume.size, 1)
        self._note_change(group, came_or_went=len(group.volumes) == 1)

    def remove(self, volume: Volume) -> None:
        group = self._groups[volume.nodes]
        del group.volumes[bisect_left(group.volumes, _preference(volume), key=_preference)]
        tally(self._size_counts, volume.size, -1)
        if volume.size not in self._size_counts:
            del self._sizes[bisect_left(self._sizes, volume.size)]
        if not group.volumes:
            del self._groups[group.nodes]
            for label in group.labels:
                del self._by_label[label][group]
                if not self._by_label[label]:
                    del self._by_label[label]
        self._note_change(group, came_or_went=not group.volumes)

    def node_changed(self, row: int) -> None:
        self._groups_on.pop(row, None)
        for served in self._served.values():
            served.stale[row : row + 1] = True  # A slice, since the array may not reach this row yet.

    def match(self, needs: Sequence[Need], row: int) -> list[Volume | None]:
        """For each need in turn, the smallest suitable volume that the node reaches and no earlier need took."""
        for _ in self._apply_changes():
            pass
        return _match(needs, self._reachable_from(row))

    def served(self, needs: Sequence[Need]) -> Ints:
        """For each need and row, the size of the volume that `match` finds, or -1. Do not change the result."""
        for _ in self.refresh(needs):
            pass
        return self._entry(self._rounded(needs)).by_need

    def refresh(self, needs: Sequence[Need]) -> Iterator[None]:
        """Do the work of `served` in steps."""
        while True:
            yield from self._apply_changes()
            rounded = self._rounded(needs)
            served = self._entry(rounded)
            rows = served.stale.nonzero()[0].tolist()
            known: dict[tuple[_Group, ...], list[int]] = {}  # The nodes of a zone share one answer.
            answers = []
            for row in rows:
                if (answer := known.get(groups := self._reachable_from(row))) is None:
                    answer = known[groups] = [volume.size if volume else -1 for volume in _match(rounded, groups)]
                answers.append(answer)
                if len(known) == _NODES_A_STEP:
                    break
            if done := rows[: len(answers)]:
                served.by_need[:, done], served.stale[done] = np.array(answers).T, False
            if len(done) == len(rows):
                return
            yield

    def _rounded(self, needs: Sequence[Need]) -> tuple[Need, ...]:
        """Each size is raised to that of the next volume. It changes no match, and lets claims share an answer."""
        sizes = self._sizes
        places = [bisect_left(sizes, need.size) for need in needs]
        return tuple(
            need._replace(size=sizes[place] if place < len(sizes) else 2**63)
            for need, place in zip(needs, places, strict=True)
        )

    def _entry(self, needs: tuple[Need, ...]) -> _Served:
        size = self._nodes.size
        return self._served.remember(
            (needs, size), lambda: _Served(np.full((len(needs), size), -1), np.ones(size, np.bool_))
        )

    def _note_change(self, group: _Group, *, came_or_went: bool) -> None:
        if self._groups_on or self._served:
            self._changed[group.nodes] = came_or_went or self._changed.get(group.nodes, False)
        if len(self._changed) > 2 * self._nodes.size:  # Starting afresh is now the lesser work.
            self._changed.clear()
            self._groups_on.clear()
            self._served.clear()

    def _apply_changes(self) -> Iterator[None]:
        while self._changed:
            selection, came_or_went = self._changed.popitem()
            rows = selected_rows(self._nodes, selection)
            for served in self._served.values():
                served.stale[rows[rows < len(served.stale)]] = True
            for row in rows.tolist() if came_or_went else ():
                self._groups_on.pop(row, None)
            if self._changed and len(self._changed) % _NODES_A_STEP == 0:
                yield

    def _reachable_from(self, row: int) -> tuple[_Group, ...]:
        if (groups := self._groups_on.get(row)) is None:
            groups = ()
            if node := self._nodes.nodes[row]:
                filed = {group: None for it in (None, *node.labels.items()) for group in self._by_label.get(it, ())}
                groups = tuple(group for group in filed if group.nodes.matches(node.name, node.labels))
            self._groups_on[row] = groups
        return groups

    def _rarest_labels(self, selection: NodeSelection) -> list[_Label]:
        """For each term, the values of the `In` requirement that the fewest other groups are filed under."""
        if selection.terms is None:
            return [None]
        labels: dict[_Label, None] = {}
        for term in selection.terms:
            choices: list[list[_Label]] = [
                [(item.key, value) for value in item.values] for item in term.labels if item.operator == "In"
            ]
            labels |= dict.fromkeys(min(choices, key=self._filed_under) if choices else [None])
        return list(labels)

    def _filed_under(self, labels: list[_Label]) -> int:
        return sum(len(self._by_label.get(label, ())) for label in labels)


def _preference(volume: Volume) -> tuple[int, str]:
    return volume.size, volume.name


def _match(needs: Sequence[Need], groups: Sequence[_Group]) -> list[Volume | None]:
    matched: list[Volume | None] = []
    taken: set[str] = set()
    for need in needs:
        best = None
        for group in groups:
            for volume in islice(group.volumes, bisect_left(group.volumes, (need.size, ""), key=_preference), None):
                if volume.name not in taken and need.is_met_by(volume):
                    best = volume if best is None else min(best, volume, key=_preference)
                    break
        matched.append(best)
        if best:
            taken.add(best.name)
    return matched
