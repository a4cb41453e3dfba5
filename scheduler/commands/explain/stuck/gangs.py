"""Gangs that have lost members and cannot get them back, while the others keep their room."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from scheduler.commands.explain.stuck.cures import MAX_TRIED, Cause, Cure, Stuck, delete_command, stuck
from scheduler.forecast.change import NO_CHANGE, Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import HarmKind
from scheduler.model.gang import GangKey, PodGroup, gang_of
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, readable
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.pod_groups import PodGroupIndex
from scheduler.workloads.owners import WorkloadKey, by_name, is_bare

_LOSES_WORK = "They lose the work that they have not saved."


class _Broken(NamedTuple):
    survivors: list[Pod]
    minimum: int


def stranded_survivors(forecaster: Forecaster, is_wanted: Callable[[WorkloadKey], bool]) -> Iterator[Stuck]:
    cluster, key_of = forecaster.cluster, forecaster.index.key_of
    broken = {key: it for key, it in _broken_gangs(cluster).items() if any(map(is_wanted, map(key_of, it.survivors)))}
    if not broken:
        return
    with forecaster.supposing(NO_CHANGE):
        lasting = _broken_gangs(cluster).keys()
    for number, gang in enumerate(sorted(broken.keys() & lasting)):
        survivors, minimum = broken[gang]
        message = (
            f"Its gang {gang.name} has {len(survivors):,} of the {minimum:,} pods that it needs at once, "
            f"and does not get the others. The survivors hold {_held_by(survivors)}."
        )
        cures = _cures(forecaster, gang, survivors) if number < MAX_TRIED else ()
        yield stuck(next(filter(is_wanted, map(key_of, survivors))), Cause.BROKEN_GANG, survivors, message, cures)


def _broken_gangs(cluster: Cluster) -> dict[GangKey, _Broken]:
    index = PodGroupIndex()
    for group in cluster.records(PodGroup):
        index.put_group(group)
    for pod in cluster.gang_members.values():
        index.put(pod, waits=not (pod.node_name or pod.terminating or pod.finished))
    running = ((gang, index.quorum(gang).minimum) for gang in index.gangs.values() if gang.bound)
    return {gang.key: _Broken(by_name(gang.bound.values()), least) for gang, least in running if gang.placed < least}


def _cures(forecaster: Forecaster, gang: GangKey, survivors: list[Pod]) -> Iterator[Cure]:
    with forecaster.supposing(Change(evictions=survivors, ignores_budgets=True)) as forecast:
        restarts = gang not in _broken_gangs(forecaster.cluster)
    restarts &= any(it.node and gang_of(it.pod) == gang for it in forecast.placements)
    if failed := sorted({it.workload.name for it in forecast.harms if it.kind is HarmKind.FAILED_JOB}):
        patch = '{"spec":{"suspend":true}}'
        commands = [["kubectl", "patch", "job", name, "-n", gang.namespace, "-p", patch] for name in failed]
        risk = f"{_LOSES_WORK} Deleting them instead would fail the Job."
        yield Cure("suspend the Job to free what they hold; once resumed, it starts as a whole", commands, risk)
    elif restarts:
        says = "delete the survivors, so that the whole gang starts again where it has room"
        yield Cure(says, [delete_command(survivors)], _LOSES_WORK)
    elif any(map(is_bare, survivors)):
        risk = f"{_LOSES_WORK} Those that have no controller do not come back."
        yield Cure("delete the survivors to free what they hold", [delete_command(survivors)], risk)
    else:
        says = "delete the survivors to free what they hold; the gang then waits until all of it has room"
        yield Cure(says, [delete_command(survivors)], _LOSES_WORK)


def _held_by(pods: list[Pod]) -> str:
    """The accelerators, if they have any."""
    amounts = Counter[str]()
    for pod in pods:
        amounts.update(dict(pod.demand.requests))
    held = [f"{amounts[name]:,} {name}" for name in sorted(amounts) if "/" in name]
    held += [f"the devices of {count:,} claims"] if (count := sum(len(pod.device_claims) for pod in pods)) else []
    return ", ".join(held) or f"{readable(CPU, amounts[CPU])[0]} {CPU}"
