"""The writes that reserve claims for a pod before its Binding, and those that take them back.

Each loop looks at the claim as the watch last showed it, and sends the one write that is due. The write names that
version, so it can be sent again after a lost reply, and cannot be stored once the claim has changed.
"""

from typing import Any

import msgspec

from scheduler.model.device_claims import FINALIZER, Allocation, ResourceClaim
from scheduler.model.device_wire import EXTENDED_RESOURCE_CLAIM, Consumer
from scheduler.model.kinds import POD, RESOURCE_CLAIM
from scheduler.model.pod import KUBE_SCHEDULER, Pod
from scheduler.placement.rule import Reply, Request, RuleFailed, Wait, Writes
from scheduler.placement.rules.devices.extended_resources import ExtendedClaim
from scheduler.placement.rules.devices.state import DeviceState, Reservation

_UNKNOWN, _OK, _NOT_FOUND, _CONFLICT = 0, 200, 404, 409
_FENCE_TRIES = 5
_TAKEN_OVER = "podberth/taken-over-at-version"  # Never read: it is there to change the claim's version.


def consumer(pod: Pod) -> Consumer:
    return Consumer("pods", pod.name, pod.uid)


def reserve_claims(state: DeviceState, pod: Pod, node_name: str, reservation: Reservation) -> Writes:
    fresh = {claim.key for claim in reservation.claims if not claim.allocation}
    state.unconfirmed |= fresh
    try:
        for claim in reservation.claims:
            if not claim.uid:
                yield from _create(state, pod, claim)
            yield from _reserve(state, pod, node_name, claim)
        _check_all(state, pod, node_name, reservation)
    finally:
        state.unconfirmed -= fresh
    if reservation.extended:
        yield from _tell_kubelet(pod, _current(state, reservation.claims[-1]), reservation.extended)


def release_claims(state: DeviceState, pod: Pod, keys: list[str]) -> Writes:
    """Take back the pod's reservations. A claim that then has none is deallocated, as when its last pod ends."""
    if not any(_next_release(state, pod, key) for key in keys):
        return
    # A Binding can be refused because the pod is bound already, and the watch may not have shown that yet.
    while (reply := (yield Request("GET", pod.path))).status == _UNKNOWN:
        yield Wait(f"pod {pod.key} could not be read")
    if reply.status == _OK and (stored := POD.decode(reply.body)).uid == pod.uid and stored.node_name:
        return
    _raise_if_refused(reply, f"read pod {pod.key}")
    for key in keys:
        while request := _next_release(state, pod, key):
            claim, pending = state.claims.by_key[key], state.claims.pending_for(key)
            pending.may_be_released |= request.path.endswith("/status")
            yield from _write(state, claim, request, f"release claim {key}")


def _reserve(state: DeviceState, pod: Pod, node_name: str, booked: ResourceClaim) -> Writes:
    first = _current(state, booked)
    while True:
        claim = _current(state, booked)
        pending = state.claims.pending_for(claim.key)
        if (allocation := state.claims.allocation(claim)) is None:
            raise RuleFailed(f"claim {claim.key} got deallocated in the meantime")
        _check(state, claim, allocation, node_name)
        is_reserved = claim.is_reserved_for(pod.uid)
        if is_reserved and claim is not first:
            return
        if pending.is_being_written:
            yield Wait(f"claim {claim.key} was not reserved", [claim.name])
        elif is_reserved:  # By an earlier attempt, perhaps another leader's, whose undoing may still be on its way.
            request = _patch(claim, annotations={_TAKEN_OVER: claim.version})
            yield from _write(state, claim, request, f"take over claim {claim.key}")
        elif pending.assumed and (abandoned := _abandoned(state)):
            yield from _fence(state, abandoned)
        elif pending.assumed and FINALIZER not in claim.finalizers:
            request = _patch(claim, finalizers=[*claim.finalizers, FINALIZER])
            yield from _write(state, claim, request, f"add finalizer to claim {claim.key}")
        else:
            status: dict[str, Any] = {"reservedFor": msgspec.to_builtins([*claim.reserved_for, consumer(pod)])}
            if pending.assumed:
                status["allocation"], pending.may_be_allocated = pending.assumed.document(claim), True
            yield from _write(state, claim, _patch_status(claim, status), f"reserve claim {claim.key}")


def _abandoned(state: DeviceState) -> list[ResourceClaim]:
    """The claims to which an earlier leader may have sent an allocation, of devices that look free."""
    claims, unbound = state.claims, state.cluster.unbound
    for key in [key for key, tries in claims.half_written.items() if tries is None]:
        owner = unbound.get(claims.by_key[key].controller_uid)
        pods = [owner] if owner else unbound.values()
        if any(pod.shape.scheduler_name != KUBE_SCHEDULER and key in state.claim_keys(pod) for pod in pods):
            claims.half_written[key] = _FENCE_TRIES
        else:
            del claims.half_written[key]
    return [claims.by_key[key] for key, tries in claims.half_written.items() if tries]


def _fence(state: DeviceState, abandoned: list[ResourceClaim]) -> Writes:
    """All the pods that wait for this share the work."""
    action = "rule out an earlier leader's allocation"
    if claim := next((item for item in abandoned if not state.claims.is_being_written(item.key)), None):
        try:
            yield from _write(state, claim, _without_finalizer(claim), action)
        except RuleFailed:  # A policy that guards one claim must not stop every allocation.
            if tries := state.claims.half_written.get(claim.key):
                state.claims.half_written[claim.key] = tries - 1
    else:
        yield Wait(f"podberth could not {action}", [abandoned[-1].name])


def _current(state: DeviceState, booked: ResourceClaim) -> ResourceClaim:
    claim = state.claims.by_key.get(booked.key)
    if claim is None or claim.terminating or booked.uid not in ("", claim.uid):
        raise RuleFailed(f"claim {booked.key} got deleted in the meantime")
    return claim


def _check_all(state: DeviceState, pod: Pod, node_name: str, reservation: Reservation) -> None:
    for booked in reservation.claims:
        claim = _current(state, booked)
        if not (claim.allocation and claim.is_reserved_for(pod.uid)):
            raise RuleFailed(f"claim {claim.key} got deallocated in the meantime")
        _check(state, claim, claim.allocation, node_name)


def _check(state: DeviceState, claim: ResourceClaim, allocation: Allocation, node_name: str) -> None:
    """This runs before the write, and again when the watch shows it, and so has shown every earlier write too.

    Without the webhook nothing checks kube-scheduler's write, so where both gave out one device, podberth gives way.
    """
    cluster = state.cluster
    if (node := cluster.nodes.get(node_name)) and not allocation.nodes.matches(node.name, node.labels):
        raise RuleFailed(f"claim {claim.key} got allocated elsewhere in the meantime")
    rival = state.rival(claim.key, allocation)
    if rival and all(pod.uid in cluster.unbound for pod in state.pods_of(claim)):
        raise RuleFailed(
            f"device {rival.device.id} got allocated to claim {rival.claim_key} in the meantime",
            without_names="a device got allocated to another claim in the meantime",
        )


def _next_release(state: DeviceState, pod: Pod, key: str) -> Request | None:
    claim, pending = state.claims.by_key.get(key), state.claims.pending.get(key)
    if claim is None or pod.uid in state.cluster.placed:  # The pod may have been booked again.
        return None
    others = [item for item in claim.reserved_for if item.uid != pod.uid]
    is_wanted = bool(others or (pending and pending.booked))
    if claim.allocation and not is_wanted:
        return _patch_status(claim, {"allocation": None, "reservedFor": None, "devices": None})
    if len(others) < len(claim.reserved_for):
        return _patch_status(claim, {"reservedFor": msgspec.to_builtins(others)})
    if is_wanted:
        return None
    if FINALIZER in claim.finalizers:
        return _without_finalizer(claim)
    if claim.for_extended_resources and not claim.terminating:
        return Request("DELETE", claim.path, {"preconditions": {"uid": claim.uid, "resourceVersion": claim.version}})
    return None


def _without_finalizer(claim: ResourceClaim) -> Request:
    """By changing the version, this also keeps an allocation that is still on its way from being stored."""
    return _patch(claim, finalizers=[item for item in claim.finalizers if item != FINALIZER])


def _patch(claim: ResourceClaim, **metadata: object) -> Request:
    return Request("PATCH", claim.path, {"metadata": {"resourceVersion": claim.version, **metadata}})


def _patch_status(claim: ResourceClaim, status: dict[str, Any]) -> Request:
    return Request("PATCH", f"{claim.path}/status", {"metadata": {"resourceVersion": claim.version}, "status": status})


def _write(state: DeviceState, claim: ResourceClaim, request: Request, action: str) -> Writes:
    """Returns when the watch shows another version of the claim, whoever wrote it, or when it is time to try again."""
    claims = state.claims
    claims.pending_for(claim.key).is_being_written = True
    try:
        reply = yield request
        _raise_if_refused(reply, action)
        while claims.by_key.get(claim.key) is claim:
            yield Wait(f"podberth could not {action}", [claim.name])
            if reply.status == _UNKNOWN:
                break
    finally:
        claims.pending_for(claim.key).is_being_written = False
        claims.tidy(claim.key)


def _raise_if_refused(reply: Reply, action: str) -> None:
    if reply.status not in (_UNKNOWN, _OK, _NOT_FOUND, _CONFLICT):
        raise RuleFailed(f"{action}: {reply.message}", without_names=f"{action}: status {reply.status}")


def _create(state: DeviceState, pod: Pod, claim: ResourceClaim) -> Writes:
    requests = [
        {"name": item.name, "exactly": {"deviceClassName": item.class_name, "count": item.count}}
        for (item,) in claim.spec.requests
    ]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    metadata = {"name": claim.name, "annotations": {EXTENDED_RESOURCE_CLAIM: "true"}, "ownerReferences": [owner]}
    body = {"apiVersion": RESOURCE_CLAIM.api_version, "kind": RESOURCE_CLAIM.name, "metadata": metadata}
    reply = Reply(_UNKNOWN)
    while (made := state.claims.by_key.get(claim.key)) is None:
        if reply.status == _UNKNOWN:
            reply = yield Request(
                "POST", claim.path.rpartition("/")[0], body | {"spec": {"devices": {"requests": requests}}}
            )
            _raise_if_refused(reply, f"create claim {claim.key}")
        if claim.key not in state.claims.by_key:
            yield Wait(f"claim {claim.key} was not created", [claim.name])
    if made.controller_uid != pod.uid or made.spec != claim.spec:
        raise RuleFailed(f"claim {claim.key} exists, and is not the one that the pod needs")


def _tell_kubelet(pod: Pod, claim: ResourceClaim, extended: ExtendedClaim) -> Writes:
    if set(claim.spec.requests) != set(extended.spec.requests):
        raise RuleFailed(f"claim {claim.key} is not the one that the pod needs on this node")
    mappings = [
        {"containerName": item.container, "resourceName": item.resource, "requestName": item.request}
        for item in extended.mappings
    ]
    status = {"extendedResourceClaimStatus": {"resourceClaimName": claim.name, "requestMappings": mappings}}
    request = Request("PATCH", f"{pod.path}/status", {"metadata": {"uid": pod.uid}, "status": status})
    while (reply := (yield request)).status == _UNKNOWN:
        yield Wait(f"pod {pod.key} was not told of its claim")
    if reply.status != _OK:
        raise RuleFailed(f"write extendedResourceClaimStatus: {reply.message}")
    if "extendedResourceClaimStatus" not in msgspec.json.decode(reply.body)["status"]:
        raise RuleFailed("the API server dropped extendedResourceClaimStatus: its gate DRAExtendedResource is off")
