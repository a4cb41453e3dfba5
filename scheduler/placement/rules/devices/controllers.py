"""What Kubernetes' controllers and device drivers do, for questions that write nothing."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.model.device_claims import FINALIZER, ResourceClaim, ResourceClaimTemplate
from scheduler.model.devices import DeviceId, NodeAccess, ResourceSlice
from scheduler.model.pod import Pod
from scheduler.model.taints import NO_EXECUTE, Taint, stay_seconds
from scheduler.placement.rules.devices.state import DeviceState
from scheduler.placement.state.cluster import Cluster

_EVICTS_FOR_EXTENDED_RESOURCES = (1, 38)  # Before, the controller sees only the claims in a pod's spec.


class DeviceEviction(NamedTuple):
    """A pod that Kubernetes' own controller will delete, since a device that it uses has a NoExecute taint."""

    pod: Pod
    device: DeviceId
    taint: Taint
    tainted: datetime | None  # None if the taint is not stored yet.
    seconds: float  # Counted from `tainted`.


def claims_from_templates(pod: Pod, templates: Iterable[ResourceClaimTemplate]) -> tuple[Pod, list[ResourceClaim]]:
    """The pod with a claim of its own named for each template, and the claims that had to be made for that."""
    if all(entry.claim_name for entry in pod.device_claims):
        return pod, []
    specs = {item.name: item.spec for item in templates if item.namespace == pod.namespace}
    entries, made = [], []
    for entry in pod.device_claims:
        if not entry.claim_name and entry.template_name in specs:
            entry = entry._replace(claim_name=f"{pod.name}-{entry.name}")
            spec, uid = specs[entry.template_name], f"{pod.uid}/{entry.name}"
            made.append(ResourceClaim(uid, pod.namespace, entry.claim_name, spec, controller_uid=pod.uid))
        entries.append(entry)
    return replace(pod, device_claims=tuple(entries)), made


def without_made_claims(pod: Pod) -> Pod:
    """For a copy of a pod that stands for its replacement, which gets claims of its own from the templates."""
    entries = tuple(entry._replace(claim_name="") if entry.template_name else entry for entry in pod.device_claims)
    return replace(pod, device_claims=entries)


def free_claims(cluster: Cluster, gone: Pod) -> None:
    """Delete the claims that were made for a pod which has ended, and deallocate those that it was the last to use."""
    if not (gone.device_claims or gone.shape.extended_requests):
        return
    state = cluster.state_of(DeviceState)
    for claim in filter(None, map(state.claims.by_key.get, state.claim_keys(gone))):
        others = tuple(item for item in claim.reserved_for if item.uid != gone.uid)
        if others:
            cluster.put(replace(claim, reserved_for=others))
        elif claim.terminating or claim.controller_uid == gone.uid:
            cluster.remove(claim)
        elif claim.reserved_for:
            finalizers = tuple(item for item in claim.finalizers if item != FINALIZER)
            cluster.put(replace(claim, reserved_for=(), allocation=None, finalizers=finalizers))


def slices_like(cluster: Cluster, node_name: str, new_name: str) -> list[ResourceSlice]:
    """What drivers would publish for a new node that is like an existing one: its local devices, with no taints."""
    local = [item for item in cluster.records(ResourceSlice) if NodeAccess(node_name) in item.devices]
    copies = []
    for item in local:
        name, pool = f"{new_name}-{item.name}", f"{new_name}/{item.pool}"
        devices = [
            replace(old, id=old.id._replace(pool=pool), taints=()) for old in item.devices[NodeAccess(node_name)]
        ]
        count = sum(
            (other.driver, other.pool, other.generation) == (item.driver, item.pool, item.generation) for other in local
        )
        copies.append(
            replace(
                item,
                uid=name,
                name=name,
                pool=pool,
                slices_in_pool=count,
                devices={NodeAccess(new_name): tuple(devices)},
            )
        )
    return copies


def device_evictions(cluster: Cluster) -> list[DeviceEviction]:
    """The earliest for each bound pod. Tolerations count as the claim's allocation records them."""
    state = cluster.state_of(DeviceState)
    earliest: dict[str, DeviceEviction] = {}
    for claim in state.claims.by_key.values():
        if claim.for_extended_resources and cluster.kube_version < _EVICTS_FOR_EXTENDED_RESOURCES:
            continue
        for eviction in _evictions(state, claim):
            known = earliest.setdefault(eviction.pod.uid, eviction)
            earliest[eviction.pod.uid] = min(known, eviction, key=_due)
    return sorted(earliest.values(), key=lambda eviction: eviction.pod.key)


def _evictions(state: DeviceState, claim: ResourceClaim) -> Iterator[DeviceEviction]:
    for device in claim.allocation.devices if claim.allocation else ():
        for taint, added in state.inventory.taints(device.id):
            if taint.effect != NO_EXECUTE:
                continue
            stays = [
                stay_seconds(item) for item in device.tolerations if item.effect == NO_EXECUTE and item.matches(taint)
            ]
            if math.inf not in stays:  # Otherwise the shortest counts, unlike with a node's taints.
                bound = (pod for pod in state.pods_of(claim) if pod.uid not in state.cluster.unbound)
                yield from (DeviceEviction(pod, device.id, taint, added, min(stays, default=0)) for pod in bound)


def _due(eviction: DeviceEviction) -> tuple[bool, float]:
    return eviction.tainted is None, (eviction.tainted.timestamp() if eviction.tainted else 0) + eviction.seconds
