"""HorizontalPodAutoscalers. A forecast reads no metrics, so only their limits count."""

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.groups import identify
from scheduler.model.kinds import Kind
from scheduler.workloads.owners import WorkloadKey


class _Spec(wire.Wire):
    scale_target_ref: wire.OwnerReference
    max_replicas: int
    min_replicas: int = 1


class _WireAutoscaler(wire.Wire):
    metadata: wire.Identity
    spec: _Spec


class Autoscaler(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    target: WorkloadKey
    least: int
    most: int

    def within_limits(self, replicas: int) -> int:
        """A workload that someone has scaled to 0 is left alone."""
        return replicas and min(max(replicas, self.least), self.most)


def _read(source: _WireAutoscaler) -> Autoscaler:
    (uid, namespace, name), spec, target = identify(source.metadata), source.spec, source.spec.scale_target_ref
    group = target.api_version.rpartition("/")[0]
    key = WorkloadKey(namespace, f"{target.kind}.{group}" if "." in group else target.kind, target.name)
    return Autoscaler(uid, namespace, name, key, spec.min_replicas, spec.max_replicas)


AUTOSCALER = Kind(
    "HorizontalPodAutoscaler",
    "autoscaling/v2",
    "horizontalpodautoscalers",
    _WireAutoscaler,
    _read,
    optional=True,
    api_versions=("autoscaling/v2", "autoscaling/v1"),
)
