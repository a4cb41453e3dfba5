"""What podberth leaves in the cluster for onlookers: Events on pods, and the annotations of its Lease."""

from datetime import datetime

import msgspec
from msgspec import Struct, field

from scheduler.eviction.deadline import Deadline
from scheduler.eviction.event_annotations import EvictionAnnotations
from scheduler.eviction.holds import HoldState
from scheduler.model import wire
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.service.settings import Evict


class _Metadata(wire.Identity):
    creation_timestamp: datetime | None = None
    annotations: dict[str, str] = field(default_factory=dict)


class _Source(wire.Wire):
    component: str = ""


class _Event(wire.Wire):
    metadata: _Metadata
    involved_object: wire.Identity = field(default_factory=wire.Identity)
    related: wire.Identity | None = None
    reason: str = ""
    message: str = ""
    event_time: datetime | None = None
    last_timestamp: datetime | None = None
    reporting_component: str = ""
    source: _Source = field(default_factory=_Source)


class PodEvent(Struct, frozen=True, gc=False):
    uid: str
    name: str
    pod_uid: str
    reason: str
    message: str
    time: float
    eviction: EvictionAnnotations = EvictionAnnotations()
    reporter: str = ""
    related: str = ""  # The other pod that it is about, as namespace/name.


def _read_event(event: _Event) -> PodEvent:
    time = event.event_time or event.last_timestamp or event.metadata.creation_timestamp
    return PodEvent(
        event.metadata.uid,
        event.metadata.name,
        event.involved_object.uid,
        event.reason,
        event.message,
        time.timestamp() if time else 0,
        msgspec.convert(event.metadata.annotations, EvictionAnnotations),
        event.reporting_component or event.source.component,
        f"{event.related.namespace}/{event.related.name}" if event.related else "",
    )


class _Lease(wire.Wire):
    metadata: _Metadata


class HoldLease(Struct, frozen=True):
    """A Lease, reduced to pause and the brake. Only podberth's has a `state.leader`."""

    uid: str
    name: str
    namespace: str
    state: HoldState

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def evicts(self, pod: Pod) -> bool:
        leader = self.state.leader
        if leader is None or leader.evict not in (Evict.OWN, Evict.ALL):
            return False
        return Evict(leader.evict).covers(pod, leader.scheduler_names, leader.namespace)

    def why_held(self, pod: Pod, deadline: Deadline, now: float) -> str:
        if not self.evicts(pod):
            return ""
        pause, brake, resume, _ = self.state
        is_exempt = (
            deadline.is_urgent(now) or pod.node_name in brake.nodes or (resume and resume.releases(deadline.origin))
        )
        return str(pause or (brake if brake.engaged and not is_exempt else ""))


def _read_lease(lease: _Lease) -> HoldLease:
    metadata = lease.metadata
    return HoldLease(metadata.uid, metadata.name, metadata.namespace, HoldState.read(metadata.annotations))


POD_EVENT = Kind("Event", "v1", "events", _Event, _read_event)
HOLD_LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases", _Lease, _read_lease)
