"""Prefer nodes whose cpu and memory, or the resources that the profile names, would be used to the same degree."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY
from scheduler.placement.arrays import Ints
from scheduler.placement.cluster import Cluster
from scheduler.placement.rules.base import MAX_SCORE, Feasible, Rule
from scheduler.placement.rules.node_resources_fit import ALWAYS_SCORED
from scheduler.placement.usage import MOST, Selection


@dataclass(frozen=True)
class NodeResourcesBalancedAllocation(Rule):
    name = "NodeResourcesBalancedAllocation"

    resources: tuple[str, ...] = (CPU, MEMORY)

    def scores(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Ints | int | None:
        usage, demand = cluster.usage, pod.demand
        wanted = [(name, amount) for name in self.resources if (amount := demand.of(name)) or name in ALWAYS_SCORED]
        if not any([amount for _, amount in wanted]):  # noqa: C419 - a generator costs twice as much here
            return None
        if len(wanted) == 1:
            return MAX_SCORE

        def share(resource: str, amount: int, rows: Selection) -> tuple[Any, Any]:
            column = usage.resource(resource)
            allocatable = column.allocatable[rows]
            lacking = allocatable == 0
            return np.minimum((column.used[rows] + min(amount, MOST)) / (allocatable + lacking), 1.0), lacking

        def balance(rows: Selection) -> Any:
            shares = [share(resource, amount, rows) for resource, amount in wanted]
            if len(shares) == 2:
                (first, no_first), (second, no_second) = shares
                deviation = abs((first - second) / 2) * ~(no_first | no_second)
            else:
                deviation = _deviation(np.array([used for used, _ in shares]), ~np.array([no for _, no in shares]))
            return ((1 - deviation) * MAX_SCORE).astype(np.int64)

        return usage.tracked((self.name, *wanted), balance)


def _deviation(shares: np.ndarray, present: np.ndarray) -> Any:
    """The standard deviation of the shares of those resources that each node has, with stock's rounding."""
    count = present.sum(axis=0)
    mean = (shares * present).sum(axis=0) / count.clip(min=1)
    of_many = np.sqrt(((shares - mean) ** 2 * present).sum(axis=0) / count.clip(min=1))
    of_two = (shares.max(axis=0, where=present, initial=0) - shares.min(axis=0, where=present, initial=1)) / 2
    return np.where(count == 2, of_two, of_many)
