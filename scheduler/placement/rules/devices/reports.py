"""What commands show of devices."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scheduler.model.device_claims import ResourceClaim
from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.placement.rules.devices.claims import Claims
from scheduler.placement.rules.devices.inventory import DeviceGroup
from scheduler.placement.rules.devices.state import DeviceState, allocated_twice
from scheduler.placement.state.cluster import Cluster


class DeviceUsage(NamedTuple):
    """One driver's devices that are local to some nodes, or else those that they share with others."""

    driver: str
    shared: bool
    groups: frozenset[DeviceGroup]

    @property
    def allocated(self) -> int:
        return sum(group.in_use.bit_count() for group in self.groups)

    @property
    def total(self) -> int:
        return sum(len(group.devices) for group in self.groups)

    def __str__(self) -> str:
        return f"{self.driver} {self.allocated:,}/{self.total:,}" + (" shared" if self.shared else "")


def device_usage(records: Iterable[Record], nodes: Sequence[Node]) -> dict[str, list[DeviceUsage]]:
    """By node name, the devices that each node can reach."""
    cluster = Cluster([*nodes, *(record for record in records if isinstance(record, DeviceState.record_types))])
    inventory = cluster.state_of(DeviceState).inventory
    return {name: _usage(inventory.groups_on(row)) for name, row in cluster.nodes.rows.items()}


def summed(of_nodes: Iterable[Iterable[DeviceUsage]]) -> list[DeviceUsage]:
    """A device that several of the nodes reach counts once."""
    return _usage(group for usages in of_nodes for usage in usages for group in usage.groups)


def double_allocations(claims: Iterable[ResourceClaim]) -> list[str]:
    """A sentence for each device that several claims have."""
    index = Claims(hold=lambda device, change: None)
    for claim in claims:
        index.replace(None, claim)
    return [allocated_twice(device, keys) for device in sorted(index.holders) if (keys := index.doubled(device))]


def _usage(groups: Iterable[DeviceGroup]) -> list[DeviceUsage]:
    found: dict[tuple[str, bool], set[DeviceGroup]] = {}
    for group in groups:
        if group.devices:
            found.setdefault((group.devices[0].id.driver, not group.access.node_name), set()).add(group)
    return [DeviceUsage(*key, frozenset(found[key])) for key in sorted(found)]
