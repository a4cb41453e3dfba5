"""Other schedulers' device allocations, judged before they are stored."""

from collections.abc import Callable, Container
from typing import NamedTuple

from scheduler.model.device_claims import ResourceClaim
from scheduler.model.devices import DeviceId
from scheduler.model.pod import Pod
from scheduler.placement.rules.devices.state import DeviceState
from scheduler.placement.rules.devices.usage import Use, used_devices


class TakenDevice(NamedTuple):
    device: DeviceId
    claim_key: str
    # None while its allocation is assumed or admitted. The watch may be behind on a stored one.
    stored: ResourceClaim | None


def taken_device(
    state: DeviceState, claim: ResourceClaim, holds_room: Callable[[Pod], bool], released: Container[str] = ()
) -> TakenDevice | None:
    """A device that another claim has, other than those `released`, and that leaves too little for this one.

    Claims that are not podberth's count only against an allocation for a pod, and only with a whole device. Nobody
    means to give one to two pods, but kube-scheduler 1.34.3 does under load (kubernetes/kubernetes#133602).
    """
    claims, placed = state.claims, state.cluster.placed
    if not (contested := state.inventory.contested(own := used_devices(claim.allocation))):
        return None
    assumed = [
        Use(key, item)
        for key, pending in claims.pending.items()
        if pending.assumed and (pending.may_be_allocated or any(holds_room(placed[uid]) for uid in pending.booked))
        for item in used_devices(pending.assumed.allocation)
        if item.id in contested
    ]
    stored = [use for use in claims.stored_uses(contested) if use.claim_key not in released]
    others = [use for use in (*assumed, *stored, *claims.admitted_uses(contested)) if use.claim_key != claim.key]
    whole = {item.id for item in own if item.share is None} if claim.reserved_for else ()
    for use in state.inventory.rivals(own, others):
        holder = claims.by_key[use.claim_key] if use in stored else None
        is_podberths = use in assumed or (holder and any(map(holds_room, state.pods_of(holder))))
        if is_podberths or (use.device.share is None and use.device.id in whole):
            return TakenDevice(use.device.id, use.claim_key, holder)
    return None
