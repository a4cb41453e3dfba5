"""Where a pod's delayed claims can get volumes: an existing one on each node, or else a new one."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler.model.pod import Pod
from scheduler.model.quantity import readable, show
from scheduler.model.storage import STORAGE, Volume, VolumeClaim
from scheduler.placement.rules.volumes.assumed_volumes import AssumedVolume
from scheduler.placement.rules.volumes.free_volumes import Need
from scheduler.placement.rules.volumes.state import VolumeState
from scheduler.placement.state.arrays import Ints, Mask
from scheduler.placement.state.selection import selected_nodes, selected_rows


class Lack(NamedTuple):
    nodes: Mask
    detail: Callable[[int], str]
    of_capacity: bool = False


class Offer(NamedTuple):
    """What each node has for one claim, in bytes, or -1 for nothing."""

    claim: VolumeClaim
    volume_size: Ints  # Of the existing volume that it would get.
    room: Ints  # What its class reports for new volumes.


class VolumeMatching:
    """One pod's delayed claims, matched with volumes. Good until the table changes."""

    def __init__(self, state: VolumeState, pod: Pod) -> None:
        self._state, self._catalog, self._nodes = state, state.catalog, state.cluster.nodes
        self._claims = [claim for claim in self._catalog.claims_of(pod) if self._catalog.is_delayed(claim)]
        self._pinned = [(claim, name) for claim in self._claims if (name := self._selected_node(claim)) is not None]
        unpinned = [claim for claim in self._claims if self._selected_node(claim) is None]
        self._unpinned = sorted(unpinned, key=lambda claim: claim.size or 0)
        self._own: dict[str, Volume] = {}  # By claim UID: a volume that is set aside for it, and is its only choice.
        self._seeking: dict[str, list[VolumeClaim]] = {}  # The others, by class, where that has free volumes.
        for claim in self._unpinned:
            if volume := self._assumed_volume(claim) or self._kept_volume(claim):
                self._own[claim.uid] = volume
            elif claim.storage_class in state.free:
                self._seeking.setdefault(claim.storage_class, []).append(claim)
        self._lacks: list[Lack] = []
        self._serving = self._nodes.present

    def refresh(self) -> Iterator[None]:
        """Do the slow part of `lacks` in steps."""
        for name, claims in self._seeking.items():
            if free := self._state.free.get(name):
                yield from free.refresh(list(map(Need.of, claims)))

    def lacks(self) -> list[Lack]:
        """Each node that cannot serve the pod is in exactly one: the first that kube-scheduler would meet."""
        self._lacks, self._serving = [], self._nodes.present
        for claim, name in self._pinned:
            self._pin(claim, name)
        for claim, _ in self._pinned:
            self._provision(claim, self._serving)
        sizes = self._volume_sizes()
        for claim in self._unpinned:
            self._provision(claim, sizes[claim.uid] < 0 if claim.uid in sizes else self._serving)
        return self._lacks

    def offers(self) -> Iterator[Offer]:
        sizes, nothing = self._volume_sizes(), np.full(self._nodes.size, -1)
        for claim in self._claims:
            room = self._capacity(claim.storage_class)[1] if self._has_capacity_check(claim) else nothing
            yield Offer(claim, sizes.get(claim.uid, nothing), room)

    def volumes_on(self, row: int) -> dict[str, Volume]:
        """By claim UID, the existing volumes that the claims get on this node."""
        node = self._nodes[row]
        found = {uid: volume for uid, volume in self._own.items() if volume.nodes.matches(node.name, node.labels)}
        for name, claims in self._seeking.items():
            volumes = self._state.free[name].match(list(map(Need.of, claims)), row)
            found |= {claim.uid: volume for claim, volume in zip(claims, volumes, strict=True) if volume}
        return found

    def assume_on(self, row: int) -> list[AssumedVolume]:
        """Nothing if the node cannot serve all the claims."""
        if not self._claims or any(lack.nodes[row] for lack in self.lacks()):
            return []
        names = {uid: volume.name for uid, volume in self.volumes_on(row).items()}
        return [AssumedVolume(claim.uid, self._nodes[row].name, names.get(claim.uid, "")) for claim in self._claims]

    def _volume_sizes(self) -> dict[str, Ints]:
        """By claim UID and row, the size of the existing volume that it gets, or -1."""
        matched = {}
        for uid, volume in self._own.items():
            matched[uid] = np.full(self._nodes.size, -1)
            matched[uid][selected_rows(self._nodes, volume.nodes)] = volume.size
        for name, claims in self._seeking.items():
            served = self._state.free[name].served(list(map(Need.of, claims)))
            matched |= {claim.uid: sizes for claim, sizes in zip(claims, served, strict=True)}
        return matched

    def _selected_node(self, claim: VolumeClaim) -> str | None:
        assumed = self._state.assumed.for_claim(claim)
        if claim.selected_node is None and assumed and not assumed.volume_name:
            return assumed.node_name
        return claim.selected_node

    def _assumed_volume(self, claim: VolumeClaim) -> Volume | None:
        assumed = self._state.assumed.for_claim(claim)
        return self._catalog.volumes.get(assumed.volume_name) if assumed else None

    def _kept_volume(self, claim: VolumeClaim) -> Volume | None:
        kept = [volume for volume in self._catalog.kept_for(claim) if volume.storage_class == claim.storage_class]
        return min(filter(Need.of(claim).could_bind_to, kept), key=lambda volume: volume.name, default=None)

    def _lack(self, nodes: Mask, detail: Callable[[int], str], *, of_capacity: bool = False) -> None:
        nodes = nodes & self._serving
        if nodes.any():
            self._lacks.append(Lack(nodes, detail, of_capacity))
            self._serving = self._serving & ~nodes

    def _pin(self, claim: VolumeClaim, name: str) -> None:
        self._lack(~self._nodes.names().among([name]), lambda row: f"claim {claim.name} is being provisioned on {name}")

    def _provision(self, claim: VolumeClaim, needed: Mask) -> None:
        storage_class = self._catalog.classes[claim.storage_class]
        size, name = show(STORAGE, claim.size or 0), storage_class.name
        no_volume = f"no free volume in reach suits claim {claim.name} ({size} of class {name})"
        if assumed := self._assumed_volume(claim):
            self._lack(needed, lambda row: f"claim {claim.name} is being bound to {assumed.name}, out of reach here")
        if not storage_class.provisions:
            self._lack(needed, lambda row: f"{no_volume}, and the class provisions none")
        barred = ~selected_nodes(self._nodes, storage_class.nodes)
        self._lack(needed & barred, lambda row: f"{no_volume}, and the class's allowedTopologies leave this node out")

        if self._has_capacity_check(claim):
            largest, _ = self._capacity(name)

            def detail(row: int) -> str:
                needed, most = readable(STORAGE, claim.size or 0, max(largest.item(row), 0))
                room = "no capacity" if largest[row] < 0 else f"at most {most}"
                return f"claim {claim.name} needs {needed}, and class {name} reports {room} here"

            self._lack(needed & (largest < (claim.size or 0)), detail, of_capacity=True)

    def _has_capacity_check(self, claim: VolumeClaim) -> bool:
        driver = self._catalog.drivers.get(self._catalog.classes[claim.storage_class].provisioner)
        return driver is not None and driver.reports_capacity and claim.size is not None

    def _capacity(self, storage_class: str) -> tuple[Ints, Ints]:
        """For each node, the largest volume that can be made, and the room for all. -1 where none is reported."""

        def build() -> tuple[Ints, Ints]:
            largest, room = np.full(self._nodes.size, -1), np.full(self._nodes.size, -1)
            for capacity in sorted(self._catalog.capacities(storage_class), key=lambda capacity: capacity.largest):
                rows = selected_rows(self._nodes, capacity.nodes)
                largest[rows] = capacity.largest
                room[rows] = capacity.largest if capacity.free is None else capacity.free
            return largest, room

        return self._nodes.derived(("capacity", storage_class, self._catalog.capacity_changes[storage_class]), build)
