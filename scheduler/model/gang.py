"""Pods that must start together: the labels that name a gang, and the PodGroup that sizes it."""

from typing import NamedTuple

from msgspec import Struct, field

from scheduler.model import wire
from scheduler.model.groups import identify
from scheduler.model.pod import Pod
from scheduler.model.quantity import in_units, thousandths

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
NAME_LABEL = "pod-group.scheduling.sigs.k8s.io/name"
MINIMUM_LABEL = "pod-group.scheduling.sigs.k8s.io/min-available"


class GangKey(NamedTuple):
    namespace: str
    name: str


class _Spec(wire.Wire):
    min_member: int = 1
    min_resources: wire.Amounts = {}  # noqa: RUF012 - msgspec copies it


class WirePodGroup(wire.Wire):
    metadata: wire.Identity
    spec: _Spec = field(default_factory=_Spec)


class PodGroup(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    min_member: int
    min_resources: tuple[tuple[str, int], ...] = ()


def read_pod_group(source: WirePodGroup) -> PodGroup:
    amounts = tuple((name, in_units(name, thousandths(amount))) for name, amount in source.spec.min_resources.items())
    return PodGroup(*identify(source.metadata), max(source.spec.min_member, 1), amounts)


def gang_of(pod: Pod) -> GangKey | None:
    name = pod.labels.get(GROUP_LABEL) or pod.labels.get(NAME_LABEL)
    return GangKey(pod.namespace, name) if name else None
