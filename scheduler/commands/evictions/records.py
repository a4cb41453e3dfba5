"""The Events on pods and nodes, as far as they tell of evictions."""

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
    host: str = ""


class _Reference(wire.Identity):
    kind: str = ""


class _Event(wire.Wire):
    metadata: _Metadata
    involved_object: _Reference = field(default_factory=_Reference)
    related: wire.Identity | None = None
    reason: str = ""
    message: str = ""
    event_time: datetime | None = None
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    count: int = 1
    reporting_component: str = ""
    source: _Source = field(default_factory=_Source)


class Subject(Struct, frozen=True, gc=False):
    """What an Event is about. The built-in taint controller gives no UID."""

    kind: str
    namespace: str
    name: str
    uid: str


class Event(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    subject: Subject
    reason: str
    message: str
    time: float
    eviction: EvictionAnnotations = EvictionAnnotations()
    reporter: str = ""
    related: str = ""  # The other pod that it is about, as namespace/name.
    host: str = ""  # A kubelet's node.
    count: int = 1  # Kubernetes' components count a repeat on the Event that is there, and move its `time`.
    first_time: float = 0


def _read_event(event: _Event) -> Event:
    about, time = event.involved_object, event.event_time or event.last_timestamp or event.metadata.creation_timestamp
    annotations = event.metadata.annotations
    return Event(
        event.metadata.uid,
        event.metadata.namespace,
        event.metadata.name,
        Subject(about.kind, about.namespace, about.name, about.uid),
        event.reason,
        event.message,
        time.timestamp() if time else 0,
        msgspec.convert(annotations, EvictionAnnotations) if annotations else _NO_ANNOTATIONS,
        event.reporting_component or event.source.component,
        f"{event.related.namespace}/{event.related.name}" if event.related else "",
        event.source.host,
        event.count,
        event.first_timestamp.timestamp() if event.first_timestamp else 0,
    )


_NO_ANNOTATIONS = EvictionAnnotations()
EVENT = Kind("Event", "v1", "events", _Event, _read_event)
