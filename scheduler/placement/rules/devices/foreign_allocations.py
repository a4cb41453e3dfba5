"""Other schedulers' device allocations, judged before they are stored."""

from collections.abc import Callable, Container
from typing import NamedTuple

from scheduler.model.device_claims import ResourceClaim
from scheduler.model.devices import DeviceId
from scheduler.model.pod import Pod
from scheduler.placement.rules.devices.claims import exclusive_devices
from scheduler.placement.rules.devices.state import DeviceState


class TakenDevice(NamedTuple):
    device: DeviceId
    claim_key: str
    stored: (
        ResourceClaim | None
    )  # None while its allocation is assumed or admitted. The watch may be behind on a stored one.


def taken_device(
    state: DeviceState, claim: ResourceClaim, holds_room: Callable[[Pod], bool], released: Container[str] = ()
) -> TakenDevice | None:
    """A device of the claim's new allocation that another claim has, other than those `released`.

    Claims that are not podberth's count only against an allocation for a pod. Nobody means to give a device to two
    pods, but kube-scheduler 1.34.3 does under load (kubernetes/kubernetes#133602).
    """
    claims, placed = state.claims, state.cluster.placed
    wanted = set(filter(state.inventory.is_held, exclusive_devices(claim.allocation)))
    for key, pending in claims.pending.items() if wanted else ():
        if pending.assumed and key != claim.key:
            device = next((it for it in exclusive_devices(pending.assumed.allocation) if it in wanted), None)
            if device and (pending.may_be_allocated or any(holds_room(placed[uid]) for uid in pending.booked)):
                return TakenDevice(device, key, None)
    is_for_a_pod = bool(claim.reserved_for)
    for device in sorted(wanted):
        for key in claims.holders.get(device, ()):
            counts = is_for_a_pod or any(map(holds_room, state.pods_of(claims.by_key[key])))
            if counts and key != claim.key and key not in released:
                return TakenDevice(device, key, claims.by_key[key])
    for key, allocation in claims.admitted.items() if wanted and is_for_a_pod else ():
        if key != claim.key and (device := next((it for it in exclusive_devices(allocation) if it in wanted), None)):
            return TakenDevice(device, key, None)
    return None
