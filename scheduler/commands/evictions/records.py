"""The Events on pods, which podberth leaves in the cluster for onlookers."""

from datetime import datetime

import msgspec
from msgspec import Struct, field

from scheduler.eviction.event_annotations import EvictionAnnotations
from scheduler.model import wire
from scheduler.model.kinds import Kind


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


POD_EVENT = Kind("Event", "v1", "events", _Event, _read_event)
