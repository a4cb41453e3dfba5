"""A pod, reduced to what placement and eviction read."""

import sys
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.demand import Demand
from scheduler.model.device_pods import PodDeviceClaim, pod_device_claims
from scheduler.model.disks import Disk, read_disk
from scheduler.model.labels import Labels, as_int64, shared_labels
from scheduler.model.limits import MAX_VOLUMES
from scheduler.model.resize import Resize, read_resize
from scheduler.model.shape import Shape, shared_shape, tagged

KUBE_SCHEDULER = "default-scheduler"


class Owner(NamedTuple):
    """A pod's controller."""

    api_version: str
    kind: str
    name: str


class Claim(NamedTuple):
    """A PersistentVolumeClaim that a pod mounts. An ephemeral one is made for that pod alone."""

    name: str
    ephemeral: bool = False


class Topology(NamedTuple):
    """Members of a gang that have the same one belong together in one domain of this node label, such as a rack."""

    key: str
    required: bool = True


class Pod(Struct, frozen=True, gc=False):
    """One version of one pod. What it has in common with its replicas is in `shape`."""

    uid: str
    namespace: str
    name: str
    version: str  # Its resourceVersion.
    labels: Labels
    shape: Shape
    demand: Demand  # The shape's, unless a resize is under way.
    node_name: str = ""
    claims: tuple[Claim, ...] = ()
    disks: tuple[Disk, ...] = ()
    owner: Owner | None = None
    generation: int = 0
    phase: str = "Pending"
    ready: bool = False
    terminating: bool = False
    deletion_time: datetime | None = None  # When its grace period ends.
    grace_seconds: int = 0  # Its deletionGracePeriodSeconds, once it is terminating.
    mirror: bool = False  # It stands for a static pod, which only its kubelet can remove.
    unreadable: bool = False  # Only its identity and node are known.
    nominated_node: str = ""
    created: datetime | None = None
    scheduled: datetime | None = None
    started: datetime | None = None
    not_scheduled: wire.Condition | None = None  # PodScheduled, while that is False.
    disruption: wire.Condition | None = None  # DisruptionTarget, while that is True.
    unready: bool = False  # Its Ready condition is there, and not True. A manifest has none.
    reason: str = ""  # Its status.reason, such as the kubelet's for refusing it.
    resize: Resize | None = None
    device_claims: tuple[PodDeviceClaim, ...] = ()
    image_volumes: tuple[str, ...] = ()
    empty_dir: bool = False  # It has one whose data would be missed.
    host_path: bool = False
    do_not_evict: str = ""  # The annotation by which it asks autoscalers and deschedulers to leave it alone.
    safe_to_evict: bool = False  # By its annotation, whatever an eviction loses may be lost.
    deletion_cost: int = 0  # A ReplicaSet that scales down deletes the cheapest first.
    volcano_group: str = ""  # The PodGroup of Volcano's that it belongs to.
    volcano_task: str = ""
    topology: Topology | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def unsupported(self) -> str:
        """Why podberth will not place this pod, if it will not."""
        if (count := len(self.claims) + len(self.disks)) > MAX_VOLUMES:
            return f"pod has {count} volume claims and disks, and podberth's limit is {MAX_VOLUMES}"
        return self.shape.unsupported

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    def is_podberth(self, own_namespace: str | None) -> bool:
        """Whether it is one of podberth's own replicas. Where their namespace is not known, the label alone tells."""
        return self.labels.get("app.kubernetes.io/name") == "podberth" and own_namespace in (None, self.namespace)


def read_pod(source: wire.Pod) -> Pod:
    metadata, spec, status = source.metadata, source.spec, source.status
    namespace, annotations = sys.intern(metadata.namespace or "default"), metadata.annotations
    shape = shared_shape(namespace, spec)
    volumes = _read_volumes(metadata.name, spec.volumes, annotations) if spec.volumes else _NO_VOLUMES
    claims, disks, image_volumes, empty_dir, host_path = volumes
    resize = read_resize(spec, status, shape.demand) if status.container_statuses or status.resources else None
    scheduled = not_scheduled = disruption = None
    ready = unready = False
    for condition in status.conditions:
        holds = condition.status == "True"
        if condition.type == "PodScheduled":
            scheduled, not_scheduled = (condition.last_transition_time, None) if holds else (None, condition)
        elif condition.type == "Ready":
            ready, unready = holds, not holds
        elif condition.type == "DisruptionTarget" and holds:
            disruption = condition
    return Pod(
        metadata.uid or f"{namespace}/{metadata.name}",
        namespace,
        metadata.name,
        metadata.resource_version,
        shared_labels(metadata.labels),
        shape,
        resize.sum_of_largest if resize else shape.demand,
        sys.intern(spec.node_name),
        claims,
        disks,
        _controller(metadata.owner_references),
        generation=metadata.generation,
        phase=sys.intern(status.phase),
        ready=ready,
        unready=unready,
        terminating=metadata.deletion_timestamp is not None,
        deletion_time=metadata.deletion_timestamp,
        grace_seconds=metadata.deletion_grace_period_seconds,
        mirror=annotations is not None and annotations.mirror is not None,
        nominated_node=status.nominated_node_name,
        created=metadata.creation_timestamp,
        scheduled=scheduled,
        started=status.start_time,
        not_scheduled=not_scheduled,
        disruption=disruption,
        reason=status.reason,
        resize=resize,
        device_claims=pod_device_claims(spec, status) if spec.resource_claims else (),
        image_volumes=image_volumes,
        empty_dir=empty_dir,
        host_path=host_path,
        do_not_evict=_do_not_evict(annotations) if annotations else "",
        safe_to_evict=annotations is not None and annotations.safe_to_evict == "true",
        deletion_cost=(as_int64(annotations.deletion_cost) or 0) if annotations and annotations.deletion_cost else 0,
        volcano_group=annotations.volcano_group if annotations else "",
        volcano_task=annotations.volcano_task if annotations else "",
        topology=_topology(annotations, spec) if annotations else None,
    )


def _controller(references: tuple[wire.OwnerReference, ...]) -> Owner | None:
    for item in references:
        if item.controller:
            return Owner(sys.intern(item.api_version), sys.intern(item.kind), sys.intern(item.name))
    return None


def _topology(annotations: wire.PodAnnotations, spec: wire.PodSpec) -> Topology | None:
    """Where Kueue has chosen the place itself, it has written the node, or else every level, into the selector."""
    key = annotations.required_topology or annotations.preferred_topology
    is_pinned = key in spec.node_selector or "kubernetes.io/hostname" in spec.node_selector
    return Topology(key, bool(annotations.required_topology)) if key and not is_pinned else None


def _do_not_evict(annotations: wire.PodAnnotations) -> str:
    if annotations.safe_to_evict == "false":
        return wire.SAFE_TO_EVICT
    if annotations.do_not_disrupt == "true":
        return wire.DO_NOT_DISRUPT
    if annotations.do_not_evict == "true":
        return wire.DO_NOT_EVICT
    return "" if annotations.prefer_no_eviction is None else wire.PREFER_NO_EVICTION


def _is_safe_to_lose(volume: str, annotations: wire.PodAnnotations | None) -> bool:
    """As cluster-autoscaler reads its annotations."""
    return bool(annotations and (annotations.safe_to_evict == "true" or volume in annotations.safe_volumes.split(",")))


_Volumes = tuple[tuple[Claim, ...], tuple[Disk, ...], tuple[str, ...], bool, bool]
_NO_VOLUMES: _Volumes = ((), (), (), False, False)


def _read_volumes(pod_name: str, volumes: tuple[wire.Volume, ...], annotations: wire.PodAnnotations | None) -> _Volumes:
    claims, disks, images = [], [], []
    empty_dir = host_path = False
    for volume in volumes:
        if volume.persistent_volume_claim is not None:
            claims.append(Claim(volume.persistent_volume_claim.claim_name))
        elif volume.ephemeral is not None:
            claims.append(Claim(f"{pod_name}-{volume.name}", ephemeral=True))
        elif volume.image is not None:
            images.append(tagged(volume.image.reference))
        elif volume.empty_dir is not None:
            empty_dir |= volume.empty_dir.medium != "Memory" and not _is_safe_to_lose(volume.name, annotations)
        elif volume.host_path is not None:
            host_path = True
        elif disk := read_disk(volume):
            disks.append(disk)
    return tuple(claims), tuple(disks), tuple(images), empty_dir, host_path
