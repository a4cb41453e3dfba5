"""A Lease: who leads, until when, and what podberth keeps on its own."""

from datetime import datetime

from msgspec import Struct, field

from scheduler.model import wire
from scheduler.model.groups import identify
from scheduler.model.kinds import Kind


class LeaseSpec(Struct, rename="camel"):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int | None = None


class _Metadata(wire.Identity):
    annotations: dict[str, str] = field(default_factory=dict)


class _WireLease(Struct):
    metadata: _Metadata
    spec: LeaseSpec = field(default_factory=LeaseSpec)


class Lease(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    version: str
    holder: str
    held_until: float  # By the API server's clock. 0 if nobody holds it.
    annotations: dict[str, str]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def _read_lease(source: _WireLease) -> Lease:
    metadata, spec = source.metadata, source.spec
    try:
        until = datetime.fromisoformat(spec.renew_time or "").timestamp() + (spec.lease_duration_seconds or 0)
    except ValueError:
        until = 0
    holder = spec.holder_identity or ""
    return Lease(*identify(metadata), metadata.resource_version, holder, until if holder else 0, metadata.annotations)


LEASE = Kind("Lease", "coordination.k8s.io/v1", "leases", _WireLease, _read_lease, optional=True)
