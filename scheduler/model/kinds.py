"""Each kind of object that podberth reads: where the API serves it, and how it becomes a record."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from scheduler.model import device_claims, device_wire, devices, storage, storage_wire, volcano, wire
from scheduler.model.demand import Demand
from scheduler.model.gang import GroupKind, WireNativePodGroup, WirePodGroup, read_native_pod_group, read_pod_group
from scheduler.model.groups import read_budget, read_grouping, read_job, read_namespace
from scheduler.model.labels import shared_labels
from scheduler.model.node import Node, read_node
from scheduler.model.pod import Pod, read_pod
from scheduler.model.shape import Shape


class Record(Protocol):
    """What podberth keeps of one object."""

    @property
    def uid(self) -> str: ...

    @property
    def name(self) -> str: ...


RecordT = TypeVar("RecordT", bound=Record)


@dataclass(frozen=True)
class Kind(Generic[RecordT]):
    """A kind of object: where to list it, the type that decodes it, and the function that makes its record."""

    name: str
    api_version: str
    resource: str
    wire_type: type
    read: Callable[[Any], RecordT]
    namespaced: bool = True
    # Makes a placeholder for an object that cannot be read, where leaving it out would be less safe.
    stand_in: Callable[[dict[str, Any], str], RecordT] | None = None
    # If this API is not served or is forbidden, it counts as empty, and only the pods that need it wait.
    optional: bool = False
    # For an API that is not yet stable: all that read alike, best first. A server is asked which of them it serves.
    api_versions: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{self.resource}"

    def convert(self, document: object) -> RecordT:
        """Read parsed JSON or YAML. Raises a `ValueError` that names the field."""
        return self.read(msgspec.convert(without_nulls(document), self.wire_type))

    def decode(self, text: bytes | msgspec.Raw) -> RecordT:
        try:
            return self.read(msgspec.json.decode(text, type=self.wire_type))
        except msgspec.ValidationError:
            return self.convert(msgspec.json.decode(text))


def without_nulls(value: Any) -> Any:
    """To Kubernetes, null is the same as absent."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value


def _unreadable_pod(document: dict[str, Any], fault: str) -> Pod:
    """A placeholder that counts as one pod on its node, and is neither placed nor evicted."""
    identity, spec = msgspec.convert(document["metadata"], wire.Identity), document.get("spec", {})
    shape = Shape(str(spec.get("schedulerName")), unsupported=f"podberth cannot read this pod: {fault}")
    return Pod(
        identity.uid,
        identity.namespace,
        identity.name,
        identity.resource_version,
        shared_labels({}),
        shape,
        Demand(),
        node_name=str(spec.get("nodeName", "")),
        unreadable=True,
    )


def _unreadable_node(document: dict[str, Any], fault: str) -> Node:
    """A placeholder with no room and no taints: nothing is placed there, and nothing is evicted."""
    identity = msgspec.convert(document["metadata"], wire.Identity)
    return Node(identity.uid, identity.name, identity.resource_version, unschedulable=True)


POD = Kind("Pod", "v1", "pods", wire.Pod, read_pod, stand_in=_unreadable_pod)
NODE = Kind("Node", "v1", "nodes", wire.Node, read_node, namespaced=False, stand_in=_unreadable_node)
NAMESPACE = Kind("Namespace", "v1", "namespaces", wire.Namespace, read_namespace, namespaced=False)
BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", wire.Budget, read_budget)
POD_GROUP = Kind("PodGroup", "scheduling.x-k8s.io/v1alpha1", "podgroups", WirePodGroup, read_pod_group, optional=True)
NATIVE_POD_GROUP = Kind(
    GroupKind.NATIVE.value,
    "scheduling.k8s.io/v1beta1",
    "podgroups",
    WireNativePodGroup,
    read_native_pod_group,
    optional=True,
    api_versions=("scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha3", "scheduling.k8s.io/v1alpha2"),
)
VOLCANO_POD_GROUP = Kind(
    GroupKind.VOLCANO.value,
    "scheduling.volcano.sh/v1beta1",
    "podgroups",
    volcano.WireVolcanoGroup,
    volcano.read_volcano_group,
    optional=True,
    api_versions=("scheduling.volcano.sh/v1beta1",),
)
# Only `run` watches this one. To a forecast, a Volcano Job is a workload.
VOLCANO_JOB = Kind(
    "Job.batch.volcano.sh",
    "batch.volcano.sh/v1alpha1",
    "jobs",
    volcano.WireVolcanoJob,
    volcano.read_volcano_job,
    optional=True,
    api_versions=("batch.volcano.sh/v1alpha1",),
)
JOB = Kind("Job", "batch/v1", "jobs", wire.Job, read_job, optional=True)
GROUPINGS = tuple(
    Kind(name, api_version, f"{name.lower()}s", wire_type, partial(read_grouping, name))
    for name, api_version, wire_type in (
        ("Service", "v1", wire.Service),
        ("ReplicationController", "v1", wire.Service),
        ("ReplicaSet", "apps/v1", wire.ReplicaSet),
        ("StatefulSet", "apps/v1", wire.ReplicaSet),
    )
)


def _storage(name: str, resource: str, wire_type: type, read: Callable[[Any], RecordT]) -> Kind[RecordT]:
    api_version = "v1" if name.startswith("Persistent") else "storage.k8s.io/v1"
    namespaced = name in ("PersistentVolumeClaim", "CSIStorageCapacity")
    return Kind(name, api_version, resource, wire_type, read, namespaced=namespaced, optional=True)


CLAIM = _storage("PersistentVolumeClaim", "persistentvolumeclaims", storage_wire.Claim, storage.read_claim)
VOLUME = _storage("PersistentVolume", "persistentvolumes", storage_wire.Volume, storage.read_volume)
STORAGE_CLASS = _storage("StorageClass", "storageclasses", storage_wire.StorageClass, storage.read_storage_class)
CSI_NODE = _storage("CSINode", "csinodes", storage_wire.CsiNode, storage.read_csi_node)
CSI_DRIVER = _storage("CSIDriver", "csidrivers", storage_wire.CsiDriver, storage.read_csi_driver)
CAPACITY = _storage("CSIStorageCapacity", "csistoragecapacities", storage_wire.Capacity, storage.read_capacity)
ATTACHMENT = _storage("VolumeAttachment", "volumeattachments", storage_wire.Attachment, storage.read_attachment)
STORAGE_KINDS: tuple[Kind[Any], ...] = (CLAIM, VOLUME, STORAGE_CLASS, CSI_NODE, CSI_DRIVER, CAPACITY, ATTACHMENT)


def _devices(name: str, resource: str, wire_type: type, read: Callable[[Any], RecordT]) -> Kind[RecordT]:
    namespaced = name.startswith("ResourceClaim")
    return Kind(name, "resource.k8s.io/v1", resource, wire_type, read, namespaced=namespaced, optional=True)


DEVICE_CLASS = _devices("DeviceClass", "deviceclasses", device_wire.DeviceClass, devices.read_device_class)
RESOURCE_SLICE = _devices("ResourceSlice", "resourceslices", device_wire.ResourceSlice, devices.read_resource_slice)
RESOURCE_CLAIM = _devices(
    "ResourceClaim", "resourceclaims", device_wire.ResourceClaim, device_claims.read_resource_claim
)
CLAIM_TEMPLATE = _devices(
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
    device_wire.ResourceClaimTemplate,
    device_claims.read_resource_claim_template,
)
DEVICE_TAINT_RULE = replace(
    _devices("DeviceTaintRule", "devicetaintrules", device_wire.DeviceTaintRule, devices.read_device_taint_rule),
    api_versions=("resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"),
)
# Without CLAIM_TEMPLATE: `run` waits for the controller to make claims, and only forecasts make their own.
DEVICE_KINDS: tuple[Kind[Any], ...] = (DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM, DEVICE_TAINT_RULE)

# All that `Cluster.put` takes.
KINDS: tuple[Kind[Any], ...] = (
    NODE,
    POD,
    NAMESPACE,
    *GROUPINGS,
    JOB,
    BUDGET,
    *STORAGE_KINDS,
    *DEVICE_KINDS,
    POD_GROUP,
    NATIVE_POD_GROUP,
    VOLCANO_POD_GROUP,
)
