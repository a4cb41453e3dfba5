"""Gangs whose controllers never create as many pods as must start together."""

from collections import Counter
from collections.abc import Iterable, Iterator

from scheduler.forecast.harms import Harm, HarmKind
from scheduler.forecast.result import Placement
from scheduler.model.gang import GangKey, PodGroup, gang_of
from scheduler.model.pod import Pod
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.pod_groups import PodGroupIndex
from scheduler.workloads.workload import Workload

_ORDERED = (
    "a StatefulSet with OrderedReady creates the next only once this one is Ready: set podManagementPolicy: Parallel"
)


def why_gang_cannot_start(cluster: Cluster, workload: Workload, others: Iterable[Workload] = ()) -> str:
    """Judged from the manifests alone. `others` may add pods to the same gang."""
    pod = workload.pod()
    if (gang := gang_of(pod)) is None or workload.kind == "DaemonSet" or not workload.replicas:
        return ""
    joining = [workload, *(it for it in others if it is not workload and gang_of(it.pod()) == gang)]
    members = sum(min(it.replicas, 1) if _is_ordered(it) else it.replicas for it in joining)
    outside = (it for it in cluster.gang_members.values() if not any(item.owns(it) for item in joining))
    return _shortfall(cluster, pod, gang, members + sum(gang_of(it) == gang for it in outside), workload)


def incomplete_gangs(cluster: Cluster, pending: Iterable[tuple[Placement, Workload | None]]) -> Iterator[Harm]:
    """Judged once the controllers have done all that they will."""
    first = {gang: item for item in reversed(list(pending)) if (gang := gang_of(item[0].pod))}
    members = Counter(map(gang_of, cluster.gang_members.values() if first else ()))
    for gang, (placement, workload) in first.items():
        if message := _shortfall(cluster, placement.pod, gang, members[gang], workload):
            yield Harm(HarmKind.INCOMPLETE_GANG, placement.workload, message)


def _shortfall(cluster: Cluster, pod: Pod, gang: GangKey, members: int, workload: Workload | None) -> str:
    index = PodGroupIndex()
    for group in cluster.records(PodGroup):
        if group.gang == gang:
            index.put_group(group)
    index.put(pod, waits=True)
    if members >= (minimum := index.quorum(index.gangs[gang]).minimum):
        return ""
    message = f"gang {gang.name} cannot start: it needs {minimum:,} pods at once, and gets only {members:,}"
    return f"{message}, since {_ORDERED}" if workload and _is_ordered(workload) and workload.replicas > 1 else message


def _is_ordered(workload: Workload) -> bool:
    return workload.kind == "StatefulSet" and workload.fields.spec.pod_management_policy != "Parallel"
