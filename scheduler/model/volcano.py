"""What podberth reads of Volcano's PodGroups and Jobs."""

from msgspec import Struct, field
from msgspec.structs import replace

from scheduler.model import wire
from scheduler.model.gang import GroupKind, GroupSpec, PodGroup, WirePodGroup, read_pod_group
from scheduler.model.groups import identify


class VolcanoJob(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str
    scheduler_names: frozenset[str]  # Those of its tasks.


class _Owned(wire.Identity):
    owner_references: tuple[wire.OwnerReference, ...] = ()


class _NetworkTopology(wire.Wire):
    mode: str = "hard"


class _GroupSpec(GroupSpec):
    min_task_member: dict[str, int] = field(default_factory=dict)
    network_topology: _NetworkTopology | None = None
    sub_group_policy: tuple[wire.Present, ...] = ()


class _GroupStatus(wire.Wire):
    phase: str = ""


class WireVolcanoGroup(wire.Wire):
    metadata: _Owned
    spec: _GroupSpec = field(default_factory=_GroupSpec)
    status: _GroupStatus = field(default_factory=_GroupStatus)


def read_volcano_group(source: WireVolcanoGroup) -> PodGroup:
    """As in Volcano, the tasks' minimums count only if `minMember` covers them all."""
    spec, tasks = source.spec, source.spec.min_task_member
    is_hard = spec.network_topology is not None and spec.network_topology.mode != "soft"
    owners = source.metadata.owner_references if source.status.phase in ("", "Pending") else ()
    held_job = next(
        (it.uid for it in owners if it.kind == "Job" and it.api_version.startswith("batch.volcano.sh/")), ""
    )
    return replace(
        read_pod_group(WirePodGroup(source.metadata, spec)),
        kind=GroupKind.VOLCANO,
        unsupported="a hard networkTopology" if is_hard else "subGroupPolicy" if spec.sub_group_policy else "",
        min_of_tasks=tuple(sorted(tasks.items())) if sum(tasks.values()) <= spec.min_member else (),
        held_job=held_job,
        version=source.metadata.resource_version if held_job else "",
    )


class _Scheduled(wire.Wire):
    scheduler_name: str = ""


class _Template(wire.Wire):
    spec: _Scheduled = field(default_factory=_Scheduled)


class _Task(wire.Wire):
    template: _Template = field(default_factory=_Template)


class _JobSpec(_Scheduled):
    tasks: tuple[_Task, ...] = ()


class WireVolcanoJob(wire.Wire):
    metadata: wire.Identity
    spec: _JobSpec = field(default_factory=_JobSpec)


def read_volcano_job(source: WireVolcanoJob) -> VolcanoJob:
    names = (task.template.spec.scheduler_name or source.spec.scheduler_name for task in source.spec.tasks)
    return VolcanoJob(*identify(source.metadata), frozenset(names))
