"""Devices as drivers publish them, their classes, and the rules that taint them."""

import sys
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from scheduler.model import device_wire
from scheduler.model.device_capacity import Capacity, read_capacity
from scheduler.model.device_wire import Scalar
from scheduler.model.quantity import thousandths
from scheduler.model.taints import Taint
from scheduler.model.terms import NodeTerm, node_term

ATTRIBUTES, CAPACITY = "attributes", "capacity"


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Property(NamedTuple):
    """The name of an attribute or a capacity, which a selector reads as `device.SECTION[DOMAIN].NAME`."""

    section: str
    domain: str
    name: str


class Value(NamedTuple):
    type: str  # The attribute's field, such as "int", "version" or "strings", or else "quantity".
    content: Scalar | tuple[Scalar, ...]

    def members(self) -> list["Value"]:
        """The items of a list, or else the value itself."""
        if isinstance(self.content, tuple):
            return [Value(self.type.removesuffix("s"), item) for item in self.content]
        return [self]


class DeviceTaint(NamedTuple):
    taint: Taint
    added: datetime | None


class CounterId(NamedTuple):
    """Something of which a pool's devices, such as the partitions of one GPU, may only use so much together."""

    counter_set: str
    name: str


Counters = tuple[tuple[CounterId, int], ...]  # In thousandths.


class Device(Struct, frozen=True, gc=False):
    id: DeviceId
    properties: dict[Property, Value]
    taints: tuple[DeviceTaint, ...] = ()
    binds_to_node: bool = False
    unsupported: str = ""  # The feature that podberth would need to allocate it.
    capacities: tuple[Capacity, ...] = ()
    counters: Counters = ()  # What it consumes while it is allocated.
    is_shareable: bool = False  # Several requests may each have a share of its capacities.


class NodeAccess(Struct, frozen=True, gc=False, cache_hash=True):
    """Where a device can be used: on the named node, on the nodes that match the term, or with neither on all."""

    node_name: str = ""
    term: NodeTerm | None = None


class ResourceSlice(Struct, frozen=True, gc=False):
    uid: str
    name: str
    driver: str
    pool: str
    generation: int
    slices_in_pool: int
    devices: dict[NodeAccess, tuple[Device, ...]]
    counters: Counters = ()


class DeviceClass(Struct, frozen=True, gc=False):
    uid: str
    name: str
    selectors: tuple[str, ...]
    config: tuple[bytes, ...]  # The JSON of each `opaque`.
    extended_resource: str
    created: float
    unsupported: str = ""


class DeviceTaintRule(Struct, frozen=True, gc=False):
    uid: str
    name: str
    selector: DeviceId | None  # An empty part matches any device.
    taint: DeviceTaint

    def selects(self, device: DeviceId, *, without_selector: bool) -> bool:
        if self.selector is None:
            return without_selector
        return all(wanted in ("", part) for wanted, part in zip(self.selector, device, strict=True))


def read_device_class(source: device_wire.DeviceClass) -> DeviceClass:
    metadata, spec = source.metadata, source.spec
    return DeviceClass(
        uid=metadata.uid or metadata.name,
        name=metadata.name,
        selectors=expressions(spec.selectors),
        config=tuple(msgspec.json.encode(item.opaque) for item in spec.config),
        extended_resource=spec.extended_resource_name,
        created=metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0,
        unsupported=unsupported_selector(spec.selectors)
        or ("extendedResourceRequest" if spec.extended_resource_request else ""),
    )


def expressions(selectors: tuple[device_wire.Selector, ...]) -> tuple[str, ...]:
    return tuple(item.cel.expression for item in selectors if item.cel)


def unsupported_selector(selectors: tuple[device_wire.Selector, ...]) -> str:
    return "" if all(item.cel for item in selectors) else "a selector other than CEL"


def read_resource_slice(source: device_wire.ResourceSlice) -> ResourceSlice:
    metadata, spec = source.metadata, source.spec
    devices: dict[NodeAccess, list[Device]] = {}
    if not spec.per_device_node_selection and (of_slice := _node_access(spec)):
        devices[of_slice] = [_device(spec, item) for item in spec.devices]
    else:
        for item in spec.devices:
            if of_device := _node_access(item):
                devices.setdefault(of_device, []).append(_device(spec, item))
    return ResourceSlice(
        uid=metadata.uid or metadata.name,
        name=metadata.name,
        driver=spec.driver,
        pool=spec.pool.name,
        generation=spec.pool.generation,
        slices_in_pool=spec.pool.resource_slice_count,
        devices={access: tuple(items) for access, items in devices.items()},
        counters=_counters((it.name, it.counters) for it in spec.shared_counters),
    )


def read_device_taint_rule(source: device_wire.DeviceTaintRule) -> DeviceTaintRule:
    metadata, given = source.metadata, source.spec.device_selector
    selector = None if given is None else DeviceId(given.driver, given.pool, given.device)
    return DeviceTaintRule(metadata.uid or metadata.name, metadata.name, selector, _taint(source.spec.taint))


def _node_access(source: device_wire.NodeAccess) -> NodeAccess | None:
    if source.node_name or source.all_nodes:
        return NodeAccess(sys.intern(source.node_name))
    if source.node_selector is None:
        return None
    if len(source.node_selector.node_selector_terms) != 1:
        raise ValueError("nodeSelector.nodeSelectorTerms must have exactly one term")
    return NodeAccess(term=node_term(source.node_selector.node_selector_terms[0]))


def _device(spec: device_wire.SliceSpec, source: device_wire.Device) -> Device:
    properties = {}
    for name, attribute in source.attributes.items():
        if len(attribute) != 1:
            raise ValueError(f"attribute {name} of device {source.name} must have exactly one value")
        properties[qualified(ATTRIBUTES, name, spec.driver)] = _shared_value(*next(iter(attribute.items())))
    for name, capacity in source.capacity.items():
        properties[qualified(CAPACITY, name, spec.driver)] = _shared_value("quantity", str(capacity.value))
    return Device(
        DeviceId(spec.driver, spec.pool.name, sys.intern(source.name)),
        properties,
        tuple(map(_taint, source.taints)),
        source.binds_to_node,
        _unsupported_feature(spec, source),
        _shared(tuple([read_capacity(*it) for it in sorted(source.capacity.items())])),
        _counters((it.counter_set, it.counters) for it in source.consumes_counters),
        source.allow_multiple_allocations,
    )


def _counters(sets: Iterable[tuple[str, dict[str, device_wire.Capacity]]]) -> Counters:
    found = [(CounterId(of, name), thousandths(it.value)) for of, counters in sets for name, it in counters.items()]
    return _shared(tuple(found))


@lru_cache(maxsize=1024)
def _shared(value: tuple[Any, ...]) -> tuple[Any, ...]:
    """Nodes that are alike keep one copy."""
    return value


@lru_cache(maxsize=1024)
def qualified(section: str, name: str, driver: str = "") -> Property:
    """A name without a domain is in the driver's."""
    domain, _, short = name.rpartition("/")
    return Property(section, domain or driver, short)


_shared_value = lru_cache(maxsize=1024, typed=True)(Value)


def _taint(source: device_wire.Taint) -> DeviceTaint:
    return DeviceTaint(Taint(source.key, source.value, source.effect), source.time_added)


def _unsupported_feature(spec: device_wire.SliceSpec, source: device_wire.Device) -> str:
    if any(it.compatibility_groups for it in source.consumes_counters):
        return "compatibility groups"
    if source.binding_conditions:
        return "binding conditions"
    if source.node_allocatable_resources or source.node_allocatable_resource_mappings:
        return "node allocatable resources"
    return "skipNodeOperations" if spec.skip_node_operations else ""
