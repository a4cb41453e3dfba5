"""Admit nodes with room for the pod's requests, and prefer the emptiest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY, PODS, show
from scheduler.placement.arrays import Ints
from scheduler.placement.cluster import Cluster
from scheduler.placement.rules.base import MAX_SCORE, Block, Feasible, Rule
from scheduler.placement.usage import MOST, Selection


@dataclass(frozen=True)
class NodeResourcesFit(Rule):
    name = "NodeResourcesFit"

    def blocks(self, cluster: Cluster, pod: Pod) -> Iterator[Block]:
        for resource, amount in ((PODS, 1), *pod.demand.requests):
            yield Block(
                self.name,
                "Too many pods" if resource == PODS else f"Insufficient {resource}",
                cluster.usage.resource(resource).free < min(amount, MOST + 1),
                partial(_shortage, cluster, resource, amount),
                preemption_may_help=True,
                resource=resource,
            )

    def may_admit(self, cluster: Cluster, pod: Pod, row: int) -> bool:
        return all(amount <= cluster.usage.free(row, name) for name, amount in (*pod.demand.requests, (PODS, 1)))

    def scores(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Ints:
        usage, amounts = cluster.usage, pod.demand.assumed_when_scored

        def least_allocated(rows: Selection) -> Any:
            total: Any = 0
            counted: Any = 0
            for resource, amount in zip((CPU, MEMORY), amounts, strict=True):
                column = usage.resource(resource)
                allocatable = column.allocatable[rows]
                left = allocatable - column.assumed[rows] - min(amount, MOST)
                total = total + _positive(left) * MAX_SCORE // _divisor(allocatable)
                counted = counted + (allocatable > 0)
            return total // _divisor(counted)

        return usage.tracked((self.name, amounts), least_allocated)


# Plain arithmetic, since `np.maximum` is ten times slower on the single row that a replica needs.
def _positive(numbers: Any) -> Any:
    return numbers * (numbers > 0)


def _divisor(numbers: Any) -> Any:
    return numbers + (numbers == np.int64(0))


def _shortage(cluster: Cluster, resource: str, amount: int, row: int) -> str:
    allocatable = cluster.nodes[row].allocatable.get(resource, 0)
    if resource == PODS:
        return f"all {allocatable} places for pods are taken"
    needs = f"needs {show(resource, amount)} {resource}"
    if not allocatable:
        return f"{needs}, and the node has none"
    free = max(cluster.usage.free(row, resource), 0)
    return f"{needs}, {show(resource, free)} of {show(resource, allocatable)} free"
