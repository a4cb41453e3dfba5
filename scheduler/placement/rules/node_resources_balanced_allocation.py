"""Prefer nodes whose cpu and memory, or the resources that the profile names, would be used to the same degree."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY
from scheduler.placement.rule import MAX_SCORE, Feasible, Rule
from scheduler.placement.rules.node_resources_fit import ALWAYS_SCORED
from scheduler.placement.state.arrays import Ints, at_least, at_most
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.usage import MAX_QUANTITY, Selection, Usage


@dataclass(frozen=True)
class NodeResourcesBalancedAllocation(Rule):
    name = "NodeResourcesBalancedAllocation"

    resources: tuple[str, ...] = (CPU, MEMORY)

    def score(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Ints | int | None:
        usage, demand = cluster.usage, pod.demand
        wanted = [(name, amount) for name in self.resources if (amount := demand.of(name)) or name in ALWAYS_SCORED]
        if not any([amount for _, amount in wanted]):  # noqa: C419 - a generator costs twice as much here
            return None
        scores_change = cluster.kube_version >= (1, 36)
        if len(wanted) == 1:
            return _of_change(0) if scores_change else MAX_SCORE

        def score(rows: Selection) -> Any:
            after = _balance(usage, wanted, rows)
            if scores_change:
                return _of_change(after - _balance(usage, [(resource, 0) for resource, _ in wanted], rows))
            return after

        return usage.tracked((self.name, scores_change, *wanted), score)


def _of_change(gain: Any) -> Any:
    """From 1.36 a node scores by how much the pod improves its balance: from 50 to 100, and 75 for no change."""
    return MAX_SCORE // 2 + (MAX_SCORE // 2 + gain) // 2


def _balance(usage: Usage, added: list[tuple[str, int]], rows: Selection) -> Any:
    """From 50 to 100: how evenly these resources would be used, with these amounts added."""
    shares = [_share(usage, resource, amount, rows) for resource, amount in added]
    if len(shares) == 2:
        (first, has_first), (second, has_second) = shares
        deviation = abs((first - second) / 2) * (has_first & has_second)
    else:
        deviation = _deviation(np.array([used for used, _ in shares]), np.array([has for _, has in shares]))
    return np.int64((1 - deviation) * MAX_SCORE)


def _share(usage: Usage, resource: str, amount: int, rows: Selection) -> tuple[Any, Any]:
    """The part of the resource that would be used, at most 1, and whether the node has any."""
    allocatable, used, _ = usage.resource(resource).at(rows)
    used = at_most(used + min(amount, MAX_QUANTITY), allocatable)
    return 1.0 * used / at_least(allocatable, 1), allocatable > 0


def _deviation(shares: np.ndarray, present: np.ndarray) -> Any:
    """The standard deviation of the shares of those resources that each node has, with kube-scheduler's rounding."""
    count = present.sum(axis=0)
    mean = (shares * present).sum(axis=0) / count.clip(min=1)
    of_many = np.sqrt(((shares - mean) ** 2 * present).sum(axis=0) / count.clip(min=1))
    of_two = (shares.max(axis=0, where=present, initial=0) - shares.min(axis=0, where=present, initial=1)) / 2
    return np.where(count == 2, of_two, of_many)
