"""Checks that no device is allocated to two claims, as can happen where two schedulers allocate."""

from scheduler.commands.doctor.findings import Check, Status
from scheduler.kube.api import Api
from scheduler.model.device_claims import ResourceClaim
from scheduler.model.kinds import RESOURCE_CLAIM
from scheduler.placement.rules.devices.reports import double_allocations
from scheduler.snapshot.listing import list_kinds


async def check_devices(api: Api) -> Check:
    snapshot = await list_kinds(api, [RESOURCE_CLAIM])
    if snapshot.warnings:
        return Check("devices", Status.WARNING, f"not checked: {'; '.join(snapshot.warnings)}")
    claims = [record for record in snapshot.records if isinstance(record, ResourceClaim)]
    if doubles := tuple(double_allocations(claims)):
        advice = "Delete the pods of one of the claims, so that it is allocated again."
        return Check("devices", Status.PROBLEM, f"{len(doubles)} allocated more than once", doubles, advice)
    return Check("devices", Status.OK, f"no two of {len(claims)} claims hold the same device")
