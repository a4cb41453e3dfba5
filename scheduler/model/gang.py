"""Pods that must start together: what names a gang, and the PodGroup that sizes it.

There are three kinds of PodGroup. Pods join the Coscheduling plugin's by a label, Volcano's by an annotation, and
Kubernetes' own (native) by `spec.schedulingGroup`.
"""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from scheduler.model import wire
from scheduler.model.groups import identify
from scheduler.model.pod import Pod, Topology
from scheduler.model.quantity import in_units, thousandths
from scheduler.model.shape import with_priority

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
NAME_LABEL = "pod-group.scheduling.sigs.k8s.io/name"
MINIMUM_LABEL = "pod-group.scheduling.sigs.k8s.io/min-available"


class GroupKind(StrEnum):
    """Qualified as by kubectl, since kinds go by their names."""

    COSCHEDULING = "PodGroup"
    NATIVE = "PodGroup.scheduling.k8s.io"
    VOLCANO = "PodGroup.scheduling.volcano.sh"


class GangKey(NamedTuple):
    namespace: str
    name: str
    kind: GroupKind = GroupKind.COSCHEDULING  # PodGroups of different kinds may share a name.


class PodGroup(Struct, frozen=True, gc=False):
    """How many of a gang's pods must be placed at once."""

    uid: str
    namespace: str
    name: str
    min_member: int
    min_resources: tuple[tuple[str, int], ...] = ()
    kind: GroupKind = GroupKind.COSCHEDULING
    unsupported: str = ""  # A field that podberth cannot honour. The gang's pods stay Pending.
    min_of_tasks: tuple[tuple[str, int], ...] = ()  # Volcano's `minTaskMember`.
    topology_key: str = ""
    priority: int | None = None
    may_preempt: bool | None = None
    is_preempted_whole: bool = False
    held_job: str = ""  # The UID of a Volcano Job that gets no pods until a scheduler has queued this group.
    version: str = ""  # Its resourceVersion, while it has a `held_job`.

    @property
    def gang(self) -> GangKey:
        return GangKey(self.namespace, self.name, self.kind)


def as_member(pod: Pod, group: PodGroup | None) -> Pod:
    """A native PodGroup's priority, preemption policy and topology outrank those of its pods."""
    shape = with_priority(pod.shape, group.priority if group else None, group.may_preempt if group else None)
    topology = Topology(group.topology_key) if group and group.topology_key else pod.topology
    return pod if (shape, topology) == (pod.shape, pod.topology) else replace(pod, shape=shape, topology=topology)


def gang_of(pod: Pod) -> GangKey | None:
    if pod.shape.pod_group:
        return GangKey(pod.namespace, pod.shape.pod_group, GroupKind.NATIVE)
    if pod.volcano_group:
        return GangKey(pod.namespace, pod.volcano_group, GroupKind.VOLCANO)
    name = pod.labels.get(GROUP_LABEL) or pod.labels.get(NAME_LABEL)
    return GangKey(pod.namespace, name) if name else None


class GroupSpec(wire.Wire):
    min_member: int = 1
    min_resources: wire.Amounts = field(default_factory=dict)


class WirePodGroup(wire.Wire):
    metadata: wire.Identity
    spec: GroupSpec = field(default_factory=GroupSpec)


def read_pod_group(source: WirePodGroup) -> PodGroup:
    amounts = tuple((name, in_units(name, thousandths(amount))) for name, amount in source.spec.min_resources.items())
    return PodGroup(*identify(source.metadata), max(source.spec.min_member, 1), amounts)


class _GangPolicy(wire.Wire):
    min_count: int


class _Policy(wire.Wire):
    basic: wire.Present | None = None
    gang: _GangPolicy | None = None


class _TopologyConstraint(wire.Wire):
    key: str


class _Constraints(wire.Wire):
    topology: tuple[_TopologyConstraint, ...] = ()


class _DisruptionMode(wire.Wire):
    single: wire.Present | None = None
    all: wire.Present | None = None


class _NativeSpec(wire.Wire):
    scheduling_policy: _Policy
    scheduling_constraints: _Constraints = field(default_factory=_Constraints)
    parent_composite_pod_group_name: str = ""
    resource_claims: tuple[wire.Named, ...] = ()
    priority_class_name: str = ""  # Admission turns it into the two below.
    priority: int | None = None
    preemption_policy: str = ""
    disruption_mode: _DisruptionMode | str = ""  # In v1alpha2, Pod or PodGroup.


class WireNativePodGroup(wire.Wire):
    metadata: wire.Identity
    spec: _NativeSpec


def read_native_pod_group(source: WireNativePodGroup) -> PodGroup:
    """The `basic` policy places pods one by one, as a minimum of 1 does."""
    spec, policy = source.spec, source.spec.scheduling_policy
    topology, mode = spec.scheduling_constraints.topology, spec.disruption_mode
    unsupported = {
        "a schedulingPolicy other than basic or gang": not (policy.basic or policy.gang),
        "more than one schedulingConstraints.topology": len(topology) > 1,
        "parentCompositePodGroupName": spec.parent_composite_pod_group_name,
        "resourceClaims": spec.resource_claims,
    }
    return PodGroup(
        *identify(source.metadata),
        max(policy.gang.min_count, 1) if policy.gang else 1,
        kind=GroupKind.NATIVE,
        unsupported=next((name for name, is_set in unsupported.items() if is_set), ""),
        topology_key=topology[0].key if len(topology) == 1 else "",
        priority=spec.priority,
        may_preempt=spec.preemption_policy != "Never" if spec.preemption_policy else None,
        is_preempted_whole=mode == "PodGroup" if isinstance(mode, str) else mode.all is not None,
    )
