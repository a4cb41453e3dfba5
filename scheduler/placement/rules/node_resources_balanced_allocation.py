"""Prefer nodes whose cpu and memory would be used to the same degree."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY
from scheduler.placement.arrays import Ints
from scheduler.placement.cluster import Cluster
from scheduler.placement.rules.base import MAX_SCORE, Feasible, Rule
from scheduler.placement.usage import MOST, Selection


@dataclass(frozen=True)
class NodeResourcesBalancedAllocation(Rule):
    name = "NodeResourcesBalancedAllocation"

    def scores(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Ints | None:
        usage, cpu, memory = cluster.usage, pod.demand.of(CPU), pod.demand.of(MEMORY)
        if not (cpu or memory):
            return None

        def share(resource: str, amount: int, rows: Selection) -> tuple[Any, Any]:
            column = usage.resource(resource)
            allocatable = column.allocatable[rows]
            lacking = allocatable == 0
            return np.minimum((column.used[rows] + min(amount, MOST)) / (allocatable + lacking), 1.0), lacking

        def balance(rows: Selection) -> Any:
            (of_cpu, no_cpu), (of_memory, no_memory) = share(CPU, cpu, rows), share(MEMORY, memory, rows)
            deviation = abs((of_cpu - of_memory) / 2) * ~(no_cpu | no_memory)
            return ((1 - deviation) * MAX_SCORE).astype(np.int64)

        return usage.tracked((self.name, cpu, memory), balance)
