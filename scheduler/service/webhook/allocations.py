"""Reviews other schedulers' device allocations, and books those that it admits."""

import contextlib
from functools import partial

from scheduler.kube.api import KubeError
from scheduler.model.device_claims import ResourceClaim
from scheduler.model.kinds import RESOURCE_CLAIM
from scheduler.model.pod import Pod
from scheduler.placement.rules.devices.foreign_allocations import taken_device
from scheduler.placement.rules.devices.state import DeviceState
from scheduler.placement.rules.devices.usage import used_devices
from scheduler.placement.sharing.foreign_bindings import ForeignBindings
from scheduler.service.context import Context
from scheduler.service.webhook.bindings import READ_SECONDS, refusal
from scheduler.service.webhook.expiry import Expiry


class AllocationReviews:
    def __init__(self, context: Context, foreign: ForeignBindings, expiry: Expiry) -> None:
        self._context = context
        self._foreign = foreign
        self._expiry = expiry
        self._devices = context.cluster.state_of(DeviceState)

    async def review(self, claim: ResourceClaim, *, dry_run: bool) -> str:
        """Why the allocation is refused, or nothing."""
        taken = taken_device(self._devices, claim, self._holds_room)
        if taken and taken.stored:
            with contextlib.suppress(KubeError):
                fresh = await self._context.read(RESOURCE_CLAIM, taken.stored.path, READ_SECONDS)
                if fresh is None or taken.device not in {it.id for it in used_devices(fresh.allocation)}:
                    taken = taken_device(self._devices, claim, self._holds_room, released=[taken.claim_key])
        if taken:
            return refusal(self._context, claim.key, f"the device {taken.device}", f"the claim {taken.claim_key}")
        if claim.allocation and not dry_run:
            self._devices.claims.admit(claim.key, claim.allocation)
            self._expiry.add(partial(self._has_ended, claim))
        return ""

    def _holds_room(self, pod: Pod) -> bool:
        return self._foreign.holds_room(pod, self._context.clock.now())

    async def _has_ended(self, claim: ResourceClaim) -> bool:
        claims = self._devices.claims
        if claims.admitted.get(claim.key) is claim.allocation:
            fresh = await self._context.read(RESOURCE_CLAIM, claim.path)
            is_seen = fresh is not None and fresh == claims.by_key.get(claim.key)
            if claims.admitted.get(claim.key) is claim.allocation and (is_seen or not (fresh and fresh.allocation)):
                claims.withdraw(claim.key)
                self._devices.announce()
        return claims.admitted.get(claim.key) is not claim.allocation
