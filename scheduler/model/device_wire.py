"""The fields that podberth reads from the objects of `resource.k8s.io`."""

from datetime import datetime
from typing import Any

from msgspec import field

from scheduler.model.quantity import Quantity
from scheduler.model.taints import Toleration
from scheduler.model.wire import Identity, NodeSelector, OwnerReference, Present, Wire

EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"

Scalar = bool | int | str


class Cel(Wire):
    expression: str


class Selector(Wire):
    cel: Cel | None = None


class Configuration(Wire):
    requests: tuple[str, ...] = ()
    opaque: dict[str, Any] | None = None


class ClassMetadata(Identity):
    creation_timestamp: datetime | None = None


class ClassSpec(Wire):
    selectors: tuple[Selector, ...] = ()
    config: tuple[Configuration, ...] = ()
    extended_resource_name: str = ""
    extended_resource_request: Present | None = None


class DeviceClass(Wire):
    metadata: ClassMetadata
    spec: ClassSpec = field(default_factory=ClassSpec)


class Taint(Wire):
    key: str
    effect: str
    value: str = ""
    time_added: datetime | None = None


class ValidRange(Wire):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity = 0


class RequestPolicy(Wire):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange = field(default_factory=ValidRange)


class Capacity(Wire):
    """Also a counter."""

    value: Quantity
    request_policy: RequestPolicy | None = None


class CounterSet(Wire):
    name: str
    counters: dict[str, Capacity] = field(default_factory=dict)


class CounterConsumption(Wire):
    counter_set: str
    counters: dict[str, Capacity] = field(default_factory=dict)
    compatibility_groups: tuple[str, ...] = ()


class NodeAccess(Wire):
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class Device(NodeAccess, kw_only=True):
    name: str
    attributes: dict[str, dict[str, Scalar | tuple[Scalar, ...]]] = field(default_factory=dict)
    capacity: dict[str, Capacity] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    consumes_counters: tuple[CounterConsumption, ...] = ()
    allow_multiple_allocations: bool = False
    node_allocatable_resources: dict[str, Present] = field(default_factory=dict)
    node_allocatable_resource_mappings: dict[str, Present] = field(
        default_factory=dict
    )  # The same field's name in 1.36.


class Pool(Wire):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(NodeAccess, kw_only=True):
    driver: str
    pool: Pool
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()
    per_device_node_selection: bool = False
    skip_node_operations: tuple[str, ...] = ()


class ResourceSlice(Wire):
    metadata: Identity
    spec: SliceSpec


class TaintSelector(Wire):
    driver: str = ""
    pool: str = ""
    device: str = ""


class TaintRuleSpec(Wire):
    taint: Taint
    device_selector: TaintSelector | None = None


class DeviceTaintRule(Wire):
    metadata: Identity
    spec: TaintRuleSpec


class CapacityRequests(Wire):
    requests: dict[str, Quantity] = field(default_factory=dict)


class ExactRequest(Wire):
    """Also an entry of `firstAvailable`, which alone has a name."""

    device_class_name: str
    name: str = ""
    selectors: tuple[Selector, ...] = ()
    allocation_mode: str = ""
    count: int = 0
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests | None = None


class Request(Wire):
    name: str
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class Constraint(Wire):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Wire):
    requests: tuple[Request, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    config: tuple[Configuration, ...] = ()


class ClaimSpec(Wire):
    devices: DeviceClaim = field(default_factory=DeviceClaim)


class Result(Wire):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    share_id: str = field(default="", name="shareID")
    consumed_capacity: dict[str, Quantity] = field(default_factory=dict)


class AllocatedDevices(Wire):
    results: tuple[Result, ...] = ()


class Allocation(Wire):
    devices: AllocatedDevices = field(default_factory=AllocatedDevices)
    node_selector: NodeSelector | None = None


class Consumer(Wire):
    resource: str
    name: str
    uid: str
    api_group: str = ""


class ClaimStatus(Wire):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ClaimAnnotations(Wire):
    extended_resource_claim: str = field(default="", name=EXTENDED_RESOURCE_CLAIM)


class ClaimMetadata(Identity):
    deletion_timestamp: datetime | None = None
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()
    annotations: ClaimAnnotations | None = None


class ResourceClaim(Wire):
    metadata: ClaimMetadata
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: ClaimStatus | None = None


class TemplateSpec(Wire):
    spec: ClaimSpec = field(default_factory=ClaimSpec)


class ResourceClaimTemplate(Wire):
    metadata: Identity
    spec: TemplateSpec
