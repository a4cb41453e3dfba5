"""ResourceClaims and their templates: what is asked for, and what was allocated."""

from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct

from scheduler.model import device_wire
from scheduler.model.device_capacity import Amounts, read_amounts
from scheduler.model.device_wire import Consumer
from scheduler.model.devices import ATTRIBUTES, DeviceId, Property, expressions, qualified, unsupported_selector
from scheduler.model.taints import Toleration
from scheduler.model.terms import ANY_NODE, NodeSelection, node_terms

FINALIZER = "resource.kubernetes.io/delete-protection"
MAX_CONSUMERS = 256
MAX_DEVICES = 32  # In one claim's allocation.
MAX_ALTERNATIVES = 8
_MAX_CONSTRAINTS = 32


class Alternative(Struct, frozen=True, gc=False, cache_hash=True):
    """One way to meet a request: its `exactly`, or an entry of its `firstAvailable`."""

    name: str  # REQUEST, or REQUEST/SUBREQUEST
    class_name: str
    count: int | None  # None asks for all devices.
    selectors: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    capacity: Amounts = ()
    admin_access: bool = False  # It may have devices that are in use, and keeps none from others.

    def is_among(self, requests: tuple[str, ...]) -> bool:
        """Whether a constraint's or a configuration's list of requests covers it."""
        return not requests or self.name in requests or self.name.partition("/")[0] in requests


class Constraint(NamedTuple):
    attribute: Property
    requests: tuple[str, ...]
    is_distinct: bool = False  # The devices must all differ in the attribute. Otherwise they must all match.


class ClaimConfiguration(NamedTuple):
    requests: tuple[str, ...]
    opaque: bytes  # JSON


class ClaimSpec(Struct, frozen=True, gc=False, cache_hash=True):
    requests: tuple[tuple[Alternative, ...], ...] = ()
    constraints: tuple[Constraint, ...] = ()
    config: tuple[ClaimConfiguration, ...] = ()
    unsupported: str = ""  # The feature that podberth would need to allocate it.


class AllocatedDevice(NamedTuple):
    request: str
    id: DeviceId
    tolerations: tuple[Toleration, ...] = ()
    admin_access: bool = False
    share: Amounts | None = None  # None if it has the device whole.


class Allocation(Struct, frozen=True, gc=False):
    devices: tuple[AllocatedDevice, ...]
    nodes: NodeSelection = ANY_NODE
    has_binding_conditions: bool = False


class ResourceClaim(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    spec: ClaimSpec
    version: str = ""
    controller_uid: str = ""
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    finalizers: tuple[str, ...] = ()
    terminating: bool = False
    for_extended_resources: bool = False  # A scheduler made it, for the pod that controls it.

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return f"/apis/resource.k8s.io/v1/namespaces/{self.namespace}/resourceclaims/{self.name}"

    def is_reserved_for(self, pod_uid: str) -> bool:
        return any(consumer.uid == pod_uid for consumer in self.reserved_for)


class ResourceClaimTemplate(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    spec: ClaimSpec


def read_resource_claim(source: device_wire.ResourceClaim) -> ResourceClaim:
    metadata, status = source.metadata, source.status
    namespace = metadata.namespace or "default"
    return ResourceClaim(
        uid=metadata.uid or f"{namespace}/{metadata.name}",
        namespace=namespace,
        name=metadata.name,
        spec=_shared_spec(msgspec.json.encode(source.spec.devices)),
        version=metadata.resource_version,
        controller_uid=next((owner.uid for owner in metadata.owner_references if owner.controller), ""),
        allocation=_allocation(status.allocation) if status and status.allocation else None,
        reserved_for=status.reserved_for if status else (),
        finalizers=metadata.finalizers,
        terminating=metadata.deletion_timestamp is not None,
        for_extended_resources=bool(metadata.annotations and metadata.annotations.extended_resource_claim == "true"),
    )


def read_resource_claim_template(source: device_wire.ResourceClaimTemplate) -> ResourceClaimTemplate:
    metadata, spec = source.metadata, _shared_spec(msgspec.json.encode(source.spec.spec.devices))
    namespace = metadata.namespace or "default"
    return ResourceClaimTemplate(metadata.uid or f"{namespace}/{metadata.name}", namespace, metadata.name, spec)


@lru_cache(maxsize=256)
def _shared_spec(encoded: bytes) -> ClaimSpec:
    """The claims of one template share one spec."""
    source = msgspec.json.decode(encoded, type=device_wire.DeviceClaim)
    return ClaimSpec(
        tuple(map(_alternatives, source.requests)),
        tuple(
            Constraint(
                qualified(ATTRIBUTES, it.match_attribute or it.distinct_attribute), it.requests, not it.match_attribute
            )
            for it in source.constraints
        ),
        tuple(ClaimConfiguration(item.requests, msgspec.json.encode(item.opaque)) for item in source.config),
        _unsupported_feature(source),
    )


def _alternatives(request: device_wire.Request) -> tuple[Alternative, ...]:
    if request.exactly:
        return (_alternative(request.name, request.exactly),)
    return tuple(_alternative(f"{request.name}/{item.name}", item) for item in request.first_available)


def _alternative(name: str, source: device_wire.ExactRequest) -> Alternative:
    if source.count < 0:
        raise ValueError(f"request {name}: count must be greater than zero")
    count = None if source.allocation_mode == "All" else source.count or 1
    selectors, capacity = (
        expressions(source.selectors),
        read_amounts(source.capacity.requests if source.capacity else {}),
    )
    return Alternative(
        name, source.device_class_name, count, selectors, source.tolerations, capacity, source.admin_access
    )


def _unsupported_feature(source: device_wire.DeviceClaim) -> str:
    """Nothing here may raise: the devices of a claim that could not be read would look free."""
    if len(source.constraints) > _MAX_CONSTRAINTS:
        return f"more than {_MAX_CONSTRAINTS} constraints"
    for request in source.requests:
        if len(request.first_available) > MAX_ALTERNATIVES:
            return f"more than {MAX_ALTERNATIVES} alternatives"
        if not (request.exactly or request.first_available):
            return "a request with neither exactly nor firstAvailable"
        for item in [request.exactly] if request.exactly else request.first_available:
            if item.allocation_mode not in ("", "ExactCount", "All"):
                return f"the allocation mode {item.allocation_mode}"
            if feature := unsupported_selector(item.selectors):
                return feature
    if all(item.match_attribute or item.distinct_attribute for item in source.constraints):
        return ""
    return "a constraint other than matchAttribute and distinctAttribute"


def _allocation(source: device_wire.Allocation) -> Allocation:
    results = source.devices.results
    return Allocation(
        tuple(
            AllocatedDevice(
                item.request,
                DeviceId(item.driver, item.pool, item.device),
                item.tolerations,
                item.admin_access,
                read_amounts(item.consumed_capacity) if item.share_id else None,
            )
            for item in results
        ),
        NodeSelection(terms=node_terms(source.node_selector)),
        any(item.binding_conditions for item in results),
    )
