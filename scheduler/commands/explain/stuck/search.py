"""Looks for each thing that can keep a workload short."""

from collections.abc import Callable, Iterable
from itertools import chain, filterfalse

from scheduler.commands.explain.stuck.cures import Stuck
from scheduler.commands.explain.stuck.down_nodes import DownNodes
from scheduler.commands.explain.stuck.gangs import stranded_survivors
from scheduler.commands.explain.stuck.overdue import overdue_pods
from scheduler.commands.explain.stuck.rollouts import deadlocked_rollouts, old_revisions
from scheduler.forecast.forecaster import Forecaster
from scheduler.workloads.owners import WorkloadKey, is_ready


def stuck_workloads(
    forecaster: Forecaster,
    down: DownNodes,
    refused: Iterable[WorkloadKey],
    is_wanted: Callable[[WorkloadKey], bool],
    now: float,
) -> list[Stuck]:
    """`refused` are the workloads that cannot create all their pods."""
    cluster = forecaster.cluster
    unwell = chain(cluster.unbound.values(), filterfalse(is_ready, cluster.placed.values()))
    keys = sorted(filter(is_wanted, {*refused, *map(forecaster.index.key_of, unwell)}))
    return [
        *down.stuck(is_wanted),
        *overdue_pods(forecaster, is_wanted, now),
        *old_revisions(forecaster, keys),
        *deadlocked_rollouts(forecaster, keys),
        *stranded_survivors(forecaster, is_wanted),
    ]
