"""A node, reduced to what placement and eviction read."""

import math
import sys

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.quantity import in_units, thousandths
from scheduler.model.taints import Taint

_CONTROL_PLANE = frozenset(
    f"node-role.kubernetes.io/{it}" for it in ("control-plane", "controlplane", "master", "etcd")
)


class Node(Struct, frozen=True, gc=False):
    """One version of one node. Amounts are in millicores for cpu, and in whole units for the rest."""

    uid: str
    name: str
    version: str = ""
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    allocatable: dict[str, int] = {}
    images: dict[str, int] = {}  # Bytes, by each of an image's names.
    taints_changed: float | None = None  # The API's time for the last change to the list of taints.
    last_changed: float | None = None  # The API's time for the last change to any field.
    taints_manager: str = ""  # The field manager that last changed the list of taints.
    declared_features: frozenset[str] = frozenset()
    ready: bool = True  # Also without a Ready condition, as in a manifest.
    drain_mark: str = ""  # The annotation that `podberth drain` leaves.
    do_not_remove: str = ""  # The annotation by which it asks autoscalers to leave it alone.


def is_control_plane(node: Node) -> bool:
    return not _CONTROL_PLANE.isdisjoint(node.labels)


def read_node(source: wire.Node) -> Node:
    metadata, intern = source.metadata, sys.intern
    to_taints = max(filter(_owns_taints, metadata.managed_fields), key=_seconds, default=None)
    return Node(
        uid=metadata.uid or metadata.name,
        name=intern(metadata.name),
        version=metadata.resource_version,
        labels={intern(key): intern(value) for key, value in metadata.labels.items()},
        taints=source.spec.taints,
        unschedulable=source.spec.unschedulable,
        allocatable={
            intern(name): max(in_units(name, thousandths(amount)), 0)
            for name, amount in source.status.allocatable.items()
        },
        images={intern(name): image.size_bytes for image in source.status.images for name in image.names},
        taints_changed=_seconds(to_taints) if to_taints and to_taints.time else None,
        last_changed=max([_seconds(entry) for entry in metadata.managed_fields if entry.time], default=None),
        taints_manager=intern(to_taints.manager) if to_taints else "",
        declared_features=source.status.declared_features,
        ready=not [item for item in source.status.conditions if item.type == "Ready" and item.status != "True"],
        drain_mark=metadata.annotations.drain_mark if metadata.annotations else "",
        do_not_remove=_do_not_remove(metadata.annotations) if metadata.annotations else "",
    )


def _do_not_remove(annotations: wire.NodeAnnotations) -> str:
    if annotations.scale_down_disabled == "true":
        return wire.SCALE_DOWN_DISABLED
    return wire.DO_NOT_DISRUPT if annotations.do_not_disrupt == "true" else ""


def _owns_taints(entry: wire.ManagedFields) -> bool:
    return bool(entry.fields_v1 and entry.fields_v1.spec and entry.fields_v1.spec.taints)


def _seconds(entry: wire.ManagedFields) -> float:
    return entry.time.timestamp() if entry.time else -math.inf
