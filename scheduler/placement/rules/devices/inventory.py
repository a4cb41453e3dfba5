"""The published devices: which nodes reach each, and which are taken."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler.model.device_capacity import Amounts, share_of
from scheduler.model.device_claims import AllocatedDevice
from scheduler.model.devices import (
    Device,
    DeviceId,
    DeviceTaint,
    DeviceTaintRule,
    NodeAccess,
    Property,
    ResourceSlice,
    Value,
)
from scheduler.model.taints import NO_EXECUTE, NO_SCHEDULE, Taint, Toleration, tolerates
from scheduler.model.terms import NodeSelection
from scheduler.placement.rules.devices.selectors import selector
from scheduler.placement.rules.devices.usage import DeviceUse, PoolCounters, Use, rivals
from scheduler.placement.state.arrays import Ints, Recent
from scheduler.placement.state.nodes import NodeTable
from scheduler.placement.state.selection import selected_nodes

_PoolId = tuple[str, str]


class Pool(NamedTuple):
    name: str  # DRIVER/POOL
    is_complete: bool
    duplicate: str  # The name of a device that it lists twice, which makes it invalid.
    counters: PoolCounters | None  # None if no device consumes any.


class Selected(NamedTuple):
    matching: int
    errors: dict[int, str]  # By the device's place in its group.


class DeviceGroup:
    """The devices of one slice that the same nodes reach. A set of them is an integer, with a bit for each."""

    def __init__(
        self,
        pool: Pool,
        slice_name: str,
        access: NodeAccess,
        devices: tuple[Device, ...],
        taints: list[tuple[DeviceTaint, ...]],
    ) -> None:
        self.pool = pool
        self.order = pool.name.partition("/")[::2], slice_name
        self.access = access
        self.devices = devices
        self.taints = taints
        self.shareable = sum(device.is_shareable << place for place, device in enumerate(devices))
        self.taken = 0  # Those of which nothing more can be had.
        self.in_use = 0
        self.changes = 0  # Counts those to shares and counters, which `taken` does not show.
        self._cache = Recent(64)

    def selected(self, expressions: tuple[str, ...]) -> Selected:
        if expressions not in self._cache:
            for _ in self.select_in_steps(expressions):
                pass
        found: Selected = self._cache[expressions]
        return found

    def select_in_steps(self, expressions: tuple[str, ...]) -> Iterator[None]:
        if expressions in self._cache:
            return
        matching, errors = 0, {}
        selectors = [selector(expression) for expression in expressions]
        for place, device in enumerate(self.devices):
            for item in selectors:
                if (result := item.known(device)) is None:
                    result = item.evaluate(device)
                    yield
                if isinstance(result, str):
                    errors[place] = result
                if result is not True:
                    break
            else:
                matching |= 1 << place
        self._cache.remember(expressions, lambda: Selected(matching, errors))

    def usable(self, tolerations: tuple[Toleration, ...]) -> int:
        """The devices that podberth can allocate, and whose taints are tolerated."""

        def find() -> int:
            return sum(
                1 << place
                for place, device in enumerate(self.devices)
                if not (device.unsupported or self.untolerated(place, tolerations))
            )

        return self._cache.remember(("usable", tolerations), find)

    def shares(self, asked: Amounts) -> list[Amounts | None]:
        """What a request would take of each device. None where it asks for too much."""
        return self._cache.remember(("shares", asked), lambda: [share_of(it.capacities, asked) for it in self.devices])

    def large_enough(self, asked: Amounts) -> int:
        def find() -> int:
            return sum((share is not None) << place for place, share in enumerate(self.shares(asked)))

        return self._cache.remember(("large enough", asked), find)

    def untolerated(self, place: int, tolerations: tuple[Toleration, ...]) -> list[Taint]:
        return [
            taint
            for taint, _ in self.taints[place]
            if taint.effect in (NO_SCHEDULE, NO_EXECUTE) and not tolerates(tolerations, taint)
        ]

    def by_value(self, attribute: Property) -> dict[Value, int]:
        def find() -> dict[Value, int]:
            found: dict[Value, int] = {}
            for place, device in enumerate(self.devices):
                for value in given.members() if (given := device.properties.get(attribute)) else ():
                    found[value] = found.get(value, 0) | 1 << place
            return found

        return self._cache.remember(("by value", attribute), find)


class Inventory:
    """Slices are only filed as they come. They are indexed when a pod first needs devices."""

    def __init__(self, nodes: NodeTable, bare_rule_taints_all: Callable[[], bool]) -> None:
        """The function says whether the scheduler takes a rule with no selector to select every device."""
        self._nodes = nodes
        self._bare_rule_taints_all, self._indexed_as_all = bare_rule_taints_all, bare_rule_taints_all()
        self._slices: dict[_PoolId, dict[str, ResourceSlice]] = {}
        self._rules: dict[str, DeviceTaintRule] = {}
        self._unindexed: set[_PoolId] = set()
        self._groups: dict[_PoolId, list[DeviceGroup]] = {}
        self._local: dict[str, list[DeviceGroup]] = {}  # By node name.
        self._shared: dict[NodeAccess, list[DeviceGroup]] = {}
        self._on_row: dict[int, list[DeviceGroup]] = {}
        self._places: dict[DeviceId, tuple[DeviceGroup, int]] = {}
        self.uses: dict[DeviceId, DeviceUse] = {}
        self._versions: Ints = np.zeros(0, dtype=np.int64)

    @property
    def unindexed_pools(self) -> int:
        return len(self._unindexed)

    def replace_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old:
            del self._slices[old.driver, old.pool][old.name]
            self._unindexed.add((old.driver, old.pool))
        if new:
            self._slices.setdefault((new.driver, new.pool), {})[new.name] = new
            self._unindexed.add((new.driver, new.pool))

    def replace_rule(self, old: DeviceTaintRule | None, new: DeviceTaintRule | None) -> None:
        if old:
            del self._rules[old.name]
        if new:
            self._rules[new.name] = new
        self._unindexed.update(self._slices)

    def node_changed(self, row: int) -> None:
        self._on_row.pop(row, None)
        if row < len(self._versions):
            self._versions[row] += 1

    def hold(self, item: AllocatedDevice, change: int) -> None:
        """Count one more or one fewer allocation of a device, which need not be published."""
        use = self.uses.get(item.id) or self.uses.setdefault(item.id, DeviceUse())
        use.count(item, change)
        if not (use.whole or use.shares or any(use.consumed.values())):  # During a trial, counts can be negative.
            del self.uses[item.id]
        if found := self._places.get(item.id):
            group, taken = found[0], found[0].taken
            self._mark(*found)
            if group.pool.counters or item.share is not None:
                for other in self._groups[item.id[:2]] if group.pool.counters else [group]:
                    other.changes += 1
                    self._touch(other.access)
            elif taken != group.taken:
                self._touch(group.access)

    def contested(self, own: list[AllocatedDevice]) -> set[DeviceId]:
        """The devices whose allocations could stand in the way of these, whatever a trial supposes of them."""
        self._index()
        pools = {found[0].pool for item in own if (found := self._places.get(item.id))}
        consumers = (device for pool in pools if pool.counters for device in pool.counters.consumed_by)
        return {*(item.id for item in own), *consumers}

    def rivals(self, own: list[AllocatedDevice], others: list[Use]) -> Iterator[Use]:
        found = filter(None, (self._places.get(item.id) for item in own))
        published = {group.devices[at].id: (group.devices[at], group.pool.counters) for group, at in found}
        return rivals(own, others, published)

    def versions(self) -> Ints:
        """For each row, a number that grows when anything about the node's devices changes."""
        self._index()
        if (missing := self._nodes.size - len(self._versions)) > 0:
            self._versions = np.concatenate([self._versions, np.zeros(missing, dtype=np.int64)])
        return self._versions

    def groups_on(self, row: int) -> list[DeviceGroup]:
        """In the order in which they are tried: by driver, pool and slice."""
        self._index()
        if (groups := self._on_row.get(row)) is None:
            node = self._nodes[row]
            groups = list(self._local.get(node.name, ()))
            for access, shared in self._shared.items():
                if access.term is None or access.term.matches(node.name, node.labels):
                    groups += shared
            self._on_row[row] = groups = sorted(groups, key=lambda group: group.order)
        return groups

    def taints(self, device: DeviceId) -> tuple[DeviceTaint, ...]:
        """Those that evict. A rule also taints a device that is no longer published."""
        self._index()
        found = self._places.get(device)
        return self._taints_of(found[0].devices[found[1]] if found else Device(device, {}), without_selector=False)

    def index_in_steps(self) -> Iterator[None]:
        while self._unindexed:
            self._index_pool(self._unindexed.pop())
            yield

    def _index(self) -> None:
        if self._rules and self._indexed_as_all != self._bare_rule_taints_all():
            self._indexed_as_all = not self._indexed_as_all
            self._unindexed.update(self._slices)
        while self._unindexed:
            self._index_pool(self._unindexed.pop())

    def _taints_of(self, device: Device, *, without_selector: bool) -> tuple[DeviceTaint, ...]:
        rules = self._rules.values()
        return device.taints + tuple(
            [it.taint for it in rules if it.selects(device.id, without_selector=without_selector)]
        )

    def _index_pool(self, pool_id: _PoolId) -> None:
        for group in self._groups.pop(pool_id, ()):
            self._unlist(group)
        if not (slices := self._slices[pool_id].values()):
            del self._slices[pool_id]
            return
        newest = max(item.generation for item in slices)
        current = [item for item in slices if item.generation == newest]
        names = Counter(device.id.name for item in current for devices in item.devices.values() for device in devices)
        duplicate = next((name for name, count in names.items() if count > 1), "")
        counters = PoolCounters(current)
        is_complete = len(current) == current[0].slices_in_pool
        pool = Pool("/".join(pool_id), is_complete, duplicate, counters if counters.consumed_by else None)
        taints_of = partial(self._taints_of, without_selector=self._indexed_as_all)
        self._groups[pool_id] = [
            DeviceGroup(pool, item.name, access, devices, list(map(taints_of, devices)))
            for item in current
            for access, devices in item.devices.items()
        ]
        for group in self._groups[pool_id]:
            self._list(group)

    def _list(self, group: DeviceGroup) -> None:
        if group.access.node_name:
            self._local.setdefault(group.access.node_name, []).append(group)
        else:
            self._shared.setdefault(group.access, []).append(group)
        for place, device in enumerate(group.devices):
            self._places[device.id] = group, place
            if device.id in self.uses:
                self._mark(group, place)
        self._regroup(group.access)

    def _mark(self, group: DeviceGroup, place: int) -> None:
        use, others = self.uses.get((device := group.devices[place]).id), ~(1 << place)
        group.in_use = group.in_use & others | (use is not None) << place
        group.taken = group.taken & others | bool(use and use.takes_whole(device)) << place

    def _unlist(self, group: DeviceGroup) -> None:
        access = group.access
        listed = self._local[access.node_name] if access.node_name else self._shared[access]
        listed.remove(group)
        if not listed:
            self._local.pop(access.node_name, None)
            self._shared.pop(access, None)
        for device in group.devices:
            self._places.pop(device.id, None)
        self._regroup(access)

    def _regroup(self, access: NodeAccess) -> None:
        if access.node_name:
            self._on_row.pop(self._nodes.rows.get(access.node_name, -1), None)
        else:
            self._on_row.clear()
        self._touch(access)

    def _touch(self, access: NodeAccess) -> None:
        if access.term is not None:
            self._versions += selected_nodes(self._nodes, NodeSelection(terms=(access.term,)))[: len(self._versions)]
        elif not access.node_name:
            self._versions += 1
        elif (row := self._nodes.rows.get(access.node_name)) is not None and row < len(self._versions):
            self._versions[row] += 1
