"""What allocations take of devices, and which of them cannot stand together."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from scheduler.model.device_claims import AllocatedDevice, Allocation
from scheduler.model.devices import CounterId, Device, DeviceId, ResourceSlice


class Use(NamedTuple):
    claim_key: str
    device: AllocatedDevice


def used_devices(allocation: Allocation | None) -> list[AllocatedDevice]:
    """Admin access takes nothing from others."""
    return [item for item in allocation.devices if not item.admin_access] if allocation else []


class DeviceUse:
    """What all allocations have of one device."""

    __slots__ = ("consumed", "shares", "whole")

    def __init__(self, allocated: Iterable[AllocatedDevice] = ()) -> None:
        self.whole = self.shares = 0
        self.consumed: dict[str, int] = {}
        for item in allocated:
            self.count(item, 1)

    def count(self, item: AllocatedDevice, change: int) -> None:
        self.whole += change * (item.share is None)
        self.shares += change * (item.share is not None)
        for name, amount in item.share or ():
            self.consumed[name] = self.consumed.get(name, 0) + change * amount

    def takes_whole(self, device: Device) -> bool:
        """A share counts as all of a device that its driver no longer offers for sharing."""
        return bool(self.whole or (self.shares and not device.is_shareable))

    def is_excessive(self, device: Device | None) -> bool:
        if self.whole + self.shares < 2:
            return False
        if self.whole or device is None:
            return bool(self.whole)
        return not device.is_shareable or any(self.consumed.get(it.name, 0) > it.value for it in device.capacities)


class PoolCounters:
    """The counters of one pool, numbered, and what each device consumes of them."""

    def __init__(self, slices: list[ResourceSlice]) -> None:
        self.names: list[CounterId] = []
        self.totals: list[int] = []
        self.consumed_by: dict[DeviceId, list[tuple[int, int]]] = {}
        # In 1.34 a set belongs to its slice. Later it has a slice of its own, and belongs to the pool.
        in_slice = {(it.name, name): self._add(name, total) for it in slices for name, total in it.counters}
        in_pool = {name: number for (_, name), number in in_slice.items()}
        for item in slices:
            for device in (device for devices in item.devices.values() for device in devices):
                for name, amount in device.counters:
                    if name not in in_pool:  # Nothing can be had of a counter that is not published.
                        in_pool[name] = self._add(name, 0)
                    number = in_slice.get((item.name, name), in_pool[name])
                    self.consumed_by.setdefault(device.id, []).append((number, amount))

    def left(self, in_use: Iterable[DeviceId]) -> list[int]:
        left = list(self.totals)
        for device in in_use:
            for number, amount in self.consumed_by.get(device, ()):
                left[number] -= amount
        return left

    def _add(self, name: CounterId, total: int) -> int:
        self.names.append(name)
        self.totals.append(total)
        return len(self.names) - 1


def rivals(
    own: list[AllocatedDevice], others: list[Use], published: Mapping[DeviceId, tuple[Device, PoolCounters | None]]
) -> Iterator[Use]:
    """The others that, together with the own, take more of a device or a counter than there is."""
    everyone = [*own, *(use.device for use in others)]
    for device_id in dict.fromkeys(item.id for item in own):
        device, counters = published.get(device_id, (None, None))
        if DeviceUse(item for item in everyone if item.id == device_id).is_excessive(device):
            yield from (use for use in others if use.device.id == device_id)
        if counters:
            left = counters.left({item.id for item in everyone})
            short = {number for number, _ in counters.consumed_by.get(device_id, ()) if left[number] < 0}
            for use in others if short else ():
                if use.device.id != device_id and short & dict(counters.consumed_by.get(use.device.id, ())).keys():
                    yield use
