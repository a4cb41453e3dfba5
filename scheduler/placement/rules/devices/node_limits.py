"""What is left of the counters and the shareable devices that one node reaches."""

from collections.abc import Mapping

from scheduler.model.device_capacity import Amounts
from scheduler.model.devices import DeviceId
from scheduler.placement.rules.devices.inventory import DeviceGroup
from scheduler.placement.rules.devices.problem import Cost, Costs
from scheduler.placement.rules.devices.usage import DeviceUse, PoolCounters


class NodeLimits:
    """`placed` has each group with the place of its first device among the node's."""

    def __init__(self, placed: list[tuple[DeviceGroup, int]], uses: Mapping[DeviceId, DeviceUse]) -> None:
        self.names: list[str] = []
        self.left: list[int] = []
        self.counters: dict[int, Cost] = {}  # By a device's bit.
        self.shareable = 0
        self._capacities: list[tuple[DeviceGroup, int, int, int]] = []  # With the place, bit and first index.
        first_of: dict[PoolCounters, int] = {}
        for group, offset in placed:
            if (pool := group.pool.counters) and pool not in first_of:
                first_of[pool] = len(self.left)
                self.names += [f"{it.counter_set}'s {it.name}" for it in pool.names]
                self.left += pool.left(device for device in pool.consumed_by if device in uses)
            for place, device in enumerate(group.devices) if pool or group.shareable else ():
                bit, use = 1 << offset + place, uses.get(device.id)
                if pool and device.counters and not (use and device.is_shareable):
                    self.counters[bit] = tuple([(first_of[pool] + at, it) for at, it in pool.consumed_by[device.id]])
                if device.is_shareable:
                    self.shareable |= bit
                    self._capacities.append((group, place, bit, len(self.left)))
                    self.names += [it.name for it in device.capacities]
                    self.left += [it.value - (use.consumed.get(it.name, 0) if use else 0) for it in device.capacities]

    def shares(self, asked: Amounts) -> Costs:
        return tuple(
            [
                (bit, tuple(enumerate((amount for _, amount in share), first)))
                for group, place, bit, first in self._capacities
                if (share := group.shares(asked)[place])
            ]
        )

    def lacking(self, asked: Amounts, *, with_counters: bool = True) -> dict[int, str]:
        """By a device's bit: something of which too little is left for it."""
        costs = (*self.shares(asked), *(self.counters.items() if with_counters else ()))
        return {bit: self.names[at] for bit, cost in costs for at, amount in cost if amount > self.left[at]}
