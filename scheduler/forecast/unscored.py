"""The loss of a few nodes among many, played without scores: they cannot matter where every pod has room to spare."""

from dataclasses import replace
from functools import cached_property

from scheduler.forecast.baseline import Baseline
from scheduler.forecast.change import Change
from scheduler.forecast.result import Forecast, Unchecked
from scheduler.forecast.simulation import Simulation
from scheduler.model.pod import KUBE_SCHEDULER
from scheduler.placement.schedulers import Schedulers

UNSCORED = Unchecked("counted", "scores", "scores, where each pod has more nodes to choose from than there are pods")
MIN_NODES_PER_POD = 10
_COST_OF_FAILURE = 4  # A run that has to be repeated costs what this many others save.


class UnscoredRuns:
    """It stops trying them in a cluster that is too full for them to pay."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline, self._saved = baseline, 2 * _COST_OF_FAILURE

    @cached_property
    def schedulers(self) -> Schedulers:
        given = self._baseline.schedulers
        profiles = {KUBE_SCHEDULER: given.kube_scheduler, **given.profiles}
        return replace(given, profiles={name: replace(profile, scorers=()) for name, profile in profiles.items()})

    def suit(self, change: Change) -> bool:
        cluster, lost = self._baseline.cluster, [*change.down_nodes, *change.lost_nodes]
        pods = sum(len(cluster.pods_on(name)) for name in lost)
        return self._saved > 0 and 0 < pods * MIN_NODES_PER_POD <= len(cluster.nodes) and not change.evictions

    def holds(self, run: Simulation, forecast: Forecast) -> bool:
        """Whether no choice of nodes could have left a pod without room."""
        has_room = all(it.node for it in forecast.placements) and not any(it.preempted for it in forecast.impacts)
        holds = has_room and run.scheduler.least_choice >= len(forecast.placements)
        self._saved += 1 if holds else -_COST_OF_FAILURE
        return holds
