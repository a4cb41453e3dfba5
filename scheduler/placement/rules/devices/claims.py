"""The ResourceClaims, as the API has them and as podberth's bookings will leave them."""

from collections.abc import Callable, Collection

from msgspec import Struct, field

from scheduler.model.device_claims import FINALIZER, AllocatedDevice, Allocation, ResourceClaim
from scheduler.model.devices import DeviceId
from scheduler.placement.rules.devices.allocation import AssumedAllocation
from scheduler.placement.rules.devices.usage import Use, used_devices


class Pending(Struct):
    """What podberth is doing to one claim. Each write names the version that it replaces, so none outlasts that."""

    booked: set[str] = field(default_factory=set)  # The UIDs of the booked pods that use it.
    assumed: AssumedAllocation | None = None
    is_being_written: bool = False  # Pods that share a claim take turns, or most of their writes would conflict.
    may_be_allocated: bool = False  # A write of `assumed` was sent, and the claim has not been seen to change since.
    may_be_released: bool = False  # The same, for a write that takes a reservation away.


class Claims:
    def __init__(self, hold: Callable[[AllocatedDevice, int], None]) -> None:
        """`hold` is told when a device gains (+1) or loses (-1) an allocation, stored or assumed."""
        self.by_key: dict[str, ResourceClaim] = {}
        self.for_extended_resources: dict[str, ResourceClaim] = {}  # By the UID of the pod.
        self.holders: dict[DeviceId, list[Use]] = {}  # What the API says that claims have of each device.
        self.pending: dict[str, Pending] = {}
        self.admitted: dict[str, Allocation] = {}  # Other schedulers' allocations that the watch has yet to show.
        # The keys of those to which someone else has added the finalizer, and is yet to add the allocation.
        # Each has the tries left to rule that write out, or None until it is known to concern podberth.
        self.half_written: dict[str, int | None] = {}
        self._hold = hold

    def replace(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if old:
            del self.by_key[old.key]
            if old.for_extended_resources:
                self.for_extended_resources.pop(old.controller_uid, None)
            self._count(old, -1)
            self.half_written.pop(old.key, None)
        if new:
            self.by_key[new.key] = new
            if new.for_extended_resources:
                self.for_extended_resources[new.controller_uid] = new
            self._count(new, 1)
            if FINALIZER in new.finalizers and not (new.allocation or self.is_being_written(new.key)):
                self.half_written[new.key] = None
        claim = new or old
        admitted = self.admitted.get(claim.key) if claim else None
        if claim and admitted and (new is None or (new.allocation and new.allocation.devices == admitted.devices)):
            self.withdraw(claim.key)
        if claim and (pending := self.pending.get(claim.key)):
            pending.may_be_allocated = pending.may_be_released = False
            if new is None or new.allocation or (old and old.uid != new.uid):
                self._drop_assumed(pending)
            self.tidy(claim.key)

    def allocation(self, claim: ResourceClaim) -> Allocation | None:
        """The stored one, or else the assumed."""
        pending = self.pending.get(claim.key)
        return claim.allocation or (pending.assumed.allocation if pending and pending.assumed else None)

    def consumers(self, claim: ResourceClaim) -> set[str]:
        """The UIDs for which it is reserved, or is about to be."""
        pending = self.pending.get(claim.key)
        return {consumer.uid for consumer in claim.reserved_for}.union(pending.booked if pending else ())

    def stored_uses(self, devices: Collection[DeviceId]) -> list[Use]:
        return [use for device in sorted(devices) for use in self.holders.get(device, ())]

    def admitted_uses(self, devices: Collection[DeviceId]) -> list[Use]:
        return [Use(key, item) for key, it in self.admitted.items() for item in used_devices(it) if item.id in devices]

    def doubled(self, device: DeviceId) -> list[str]:
        """The keys of the claims that have it, if there are several and one has it whole."""
        uses = self.holders.get(device, ())
        return [use.claim_key for use in uses] if len(uses) > 1 and any(it.device.share is None for it in uses) else []

    def is_being_written(self, key: str) -> bool:
        return key in self.pending and self.pending[key].is_being_written

    def pending_for(self, key: str) -> Pending:
        """Call `tidy` once done with it."""
        return self.pending.setdefault(key, Pending())

    def assume(self, key: str, assumed: AssumedAllocation) -> None:
        pending = self.pending_for(key)
        self._drop_assumed(pending)
        pending.assumed = assumed
        for device in used_devices(assumed.allocation):
            self._hold(device, 1)

    def admit(self, key: str, allocation: Allocation) -> None:
        self.withdraw(key)
        self.admitted[key] = allocation
        for device in used_devices(allocation):
            self._hold(device, 1)

    def withdraw(self, key: str) -> None:
        for device in used_devices(self.admitted.pop(key, None)):
            self._hold(device, -1)

    def tidy(self, key: str) -> None:
        """Give assumed devices back once no pod is booked for them, and no write of them can still be stored."""
        pending = self.pending.get(key)
        if pending and not (pending.booked or pending.may_be_allocated):
            self._drop_assumed(pending)
            if not (pending.is_being_written or pending.may_be_released):
                del self.pending[key]

    def _drop_assumed(self, pending: Pending) -> None:
        for device in used_devices(pending.assumed.allocation) if pending.assumed else ():
            self._hold(device, -1)
        pending.assumed = None

    def _count(self, claim: ResourceClaim, change: int) -> None:
        for device in used_devices(claim.allocation):
            self._hold(device, change)
            if change > 0:
                self.holders.setdefault(device.id, []).append(Use(claim.key, device))
            else:
                self.holders[device.id].remove(Use(claim.key, device))
                if not self.holders[device.id]:
                    del self.holders[device.id]
