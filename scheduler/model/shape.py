"""The part of a pod that its replicas share, parsed once for all of them."""

from functools import lru_cache
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct

from scheduler.model import wire
from scheduler.model.demand import Demand, is_sidecar, pod_demand
from scheduler.model.device_pods import ExtendedRequest, extended_requests
from scheduler.model.features import required_features
from scheduler.model.labels import equal_to
from scheduler.model.limits import why_unsupported
from scheduler.model.taints import Toleration
from scheduler.model.terms import (
    ANY_NODE,
    NodeSelection,
    NodeTerm,
    PodTerm,
    Spread,
    node_terms,
    pod_term,
    preferred_node_terms,
    spread,
)

ANY_ADDRESS = "0.0.0.0"

_Part = TypeVar("_Part")


class HostPort(NamedTuple):
    port: int
    protocol: str
    address: str

    def clashes(self, other: "HostPort") -> bool:
        return self[:2] == other[:2] and (self.address == other.address or ANY_ADDRESS in (self.address, other.address))

    def __str__(self) -> str:
        return f"{self.address}:{self.port}/{self.protocol}".removeprefix(f"{ANY_ADDRESS}:")


class Shape(Struct, frozen=True, eq=False, weakref=True):
    """A pod's spec, parsed, without its node, volumes and claims. Equal specs share one, so it compares by identity."""

    scheduler_name: str
    priority: int = 0
    may_preempt: bool = True
    gates: tuple[str, ...] = ()
    demand: Demand = Demand()
    tolerations: tuple[Toleration, ...] = ()
    nodes: NodeSelection = ANY_NODE
    preferred_nodes: tuple[tuple[int, NodeTerm], ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred_pods: tuple[tuple[int, PodTerm], ...] = ()  # Anti-affinity has a negative weight.
    spread: tuple[Spread, ...] = ()
    ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    extended_requests: tuple[ExtendedRequest, ...] = ()
    features: frozenset[str] = frozenset()  # Those that its node must declare.
    pod_group: str = ""  # The native PodGroup that it belongs to.
    deadline: int | None = None  # Its activeDeadlineSeconds.
    grace_period: int = 30  # With 0, a deletion does not wait for the kubelet.
    restarts: bool = True  # Its restartPolicy is Always.
    own: "Shape | None" = None  # As its spec has it, where its PodGroup's priority has replaced its own.
    unsupported: str = ""  # Why podberth will not place this pod, if it will not.
    encoded: bytes = b""  # The namespace and the spec that it was parsed from.

    @property
    def spec(self) -> wire.PodSpec:
        """Decoded at each call, for the few readers of other fields. It lacks what is particular to one replica."""
        if not self.encoded:
            return wire.PodSpec()
        codec = msgspec.json if self.encoded.startswith(b"[") else msgspec.msgpack
        spec: wire.PodSpec = codec.decode(self.encoded, type=tuple[str, wire.PodSpec])[1]
        return spec


_shapes: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
_encode = msgspec.msgpack.Encoder().encode
_NO_AFFINITY = wire.Affinity()


def shared_shape(namespace: str, spec: wire.PodSpec) -> Shape:
    common = msgspec.structs.replace(spec, node_name="", volumes=(), resource_claims=())
    try:
        key = _encode((namespace, common))
    except OverflowError:  # An integer beyond 64 bits.
        key = msgspec.json.encode((namespace, common))
    if (shape := _shapes.get(key)) is None:
        shape = _shapes[key] = _parse(namespace, spec, key)
    return shape


def with_priority(shape: Shape, priority: int | None, may_preempt: bool | None) -> Shape:
    """None stands for what its spec says."""
    own = shape.own or shape
    priority = own.priority if priority is None else priority
    may_preempt = own.may_preempt if may_preempt is None else may_preempt
    if (priority, may_preempt) == (own.priority, own.may_preempt):
        return own
    if (changed := _shapes.get(key := f"{priority} {may_preempt} ".encode() + own.encoded)) is None:
        changed = _shapes[key] = msgspec.structs.replace(own, priority=priority, may_preempt=may_preempt, own=own)
    return changed


def _parse(namespace: str, spec: wire.PodSpec, encoded: bytes) -> Shape:
    affinity = spec.affinity or _NO_AFFINITY
    attracting, repelling = affinity.pod_affinity, affinity.pod_anti_affinity
    selects = spec.node_selector or affinity.node_affinity.required
    long_running = spec.containers + tuple(filter(is_sidecar, spec.init_containers))
    return Shape(
        scheduler_name=_shared(spec.scheduler_name),
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never",
        gates=tuple([gate.name for gate in spec.scheduling_gates]),
        demand=pod_demand(spec),
        tolerations=_shared(spec.tolerations),
        nodes=NodeSelection(equal_to(spec.node_selector), node_terms(affinity.node_affinity.required))
        if selects
        else ANY_NODE,
        preferred_nodes=preferred_node_terms(affinity.node_affinity),
        affinity=tuple([pod_term(term, namespace) for term in attracting.required]),
        anti_affinity=tuple([pod_term(term, namespace) for term in repelling.required]),
        preferred_pods=tuple(
            [
                (sign * item.weight, pod_term(item.pod_affinity_term, namespace))
                for sign, side in ((1, attracting), (-1, repelling))
                for item in side.preferred
            ]
        ),
        spread=tuple(map(spread, spec.topology_spread_constraints)),
        ports=tuple(
            [
                HostPort(port.host_port, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
                for container in long_running
                for port in container.ports
                if port.host_port > 0
            ]
        ),
        images=_shared(tuple([tagged(container.image) for container in spec.init_containers + spec.containers])),
        extended_requests=extended_requests(spec),
        features=_shared(required_features(spec)),
        pod_group=spec.scheduling_group.pod_group_name if spec.scheduling_group else "",
        deadline=spec.active_deadline_seconds,
        grace_period=spec.termination_grace_period_seconds,
        restarts=spec.restart_policy not in ("Never", "OnFailure"),
        unsupported=why_unsupported(spec),
        encoded=encoded,
    )


@lru_cache(maxsize=1024)
def _shared(part: _Part) -> _Part:
    """An equal object that is already in memory, if there is one."""
    return part


def tagged(image: str) -> str:
    """The name under which a node lists the image."""
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
