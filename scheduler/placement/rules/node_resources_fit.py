"""Admit nodes with room for the pod's requests, and prefer the emptiest, or as the profile says."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, readable
from scheduler.placement.rule import MAX_SCORE, Block, Feasible, Rule
from scheduler.placement.state.arrays import Ints, at_least, at_most
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.usage import MAX_QUANTITY, Selection, Usage

ALWAYS_SCORED = (CPU, MEMORY, EPHEMERAL_STORAGE)  # Others count only for a pod that requests them.

Curve = tuple[tuple[int, int], ...]  # A profile's `shape`: points of percent used and score, from 0 to 10.


class Strategy(StrEnum):
    LEAST_ALLOCATED = "LeastAllocated"
    MOST_ALLOCATED = "MostAllocated"
    RATIO = "RequestedToCapacityRatio"


@dataclass(frozen=True, eq=False)
class NodeResourcesFit(Rule):
    name = "NodeResourcesFit"

    strategy: Strategy = Strategy.LEAST_ALLOCATED
    weights: tuple[tuple[str, int], ...] = ((CPU, 1), (MEMORY, 1))
    shape: Curve = ()  # For `RATIO`.
    ignored: frozenset[str] = frozenset()
    ignored_groups: frozenset[str] = frozenset()

    def filter(self, cluster: Cluster, pod: Pod) -> Iterator[Block]:
        for resource, amount in self.needs(pod):
            column = cluster.usage.resource(resource)
            if amount <= column.least_free:
                continue
            short = column.free < min(amount, MAX_QUANTITY + 1)
            if resource in cluster.delegated_resources:
                short &= column.allocatable > 0
            yield Block(
                self.name,
                "Too many pods" if resource == PODS else f"Insufficient {resource}",
                short,
                partial(_shortage, cluster, resource, amount),
                preemption_may_help=True,
                resource=resource,
            )

    def may_admit(self, cluster: Cluster, pod: Pod, row: int) -> bool:
        return all(
            amount <= cluster.usage.free(row, name)
            or (name in cluster.delegated_resources and not cluster.nodes[row].allocatable.get(name))
            for name, amount in self.needs(pod)
        )

    def score(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Ints | int:
        usage, demand = cluster.usage, pod.demand
        cpu, memory = demand.non_zero_when_scored
        wanted = []
        for resource, weight in self.weights:
            amount = cpu if resource == CPU else memory if resource == MEMORY else demand.of(resource)
            if amount or resource in ALWAYS_SCORED:
                wanted.append((resource, weight, min(amount, MAX_QUANTITY)))
        if not wanted:
            return 0
        return usage.tracked((self, *wanted), partial(self._score, usage, wanted))

    def needs(self, pod: Pod) -> Iterable[tuple[str, int]]:
        needs = ((PODS, 1), *pod.demand.requests)
        if self.ignored or self.ignored_groups:
            return [(resource, amount) for resource, amount in needs if not self._ignores(resource)]
        return needs

    def _ignores(self, resource: str) -> bool:
        is_extended = "/" in resource and "kubernetes.io/" not in resource
        return is_extended and (resource in self.ignored or resource.partition("/")[0] in self.ignored_groups)

    def _score(self, usage: Usage, wanted: list[tuple[str, int, int]], rows: Selection) -> Any:
        total: Any = 0
        counted: Any = 0
        counts: Any
        strategy = self.strategy
        for resource, weight, amount in wanted:
            allocatable, _, non_zero = usage.resource(resource).at(rows)
            left = at_least(allocatable - non_zero - amount, 0)
            share = left if strategy is Strategy.LEAST_ALLOCATED else allocatable - left
            score, counts = share * MAX_SCORE // at_least(allocatable, 1), at_most(allocatable, 1)
            if strategy is Strategy.RATIO:
                score = self._curve[score] * counts
                counts = score > 0
            if weight != 1:
                score, counts = score * weight, counts * weight
            total, counted = total + score, counted + counts
        if strategy is Strategy.RATIO:  # Only this one rounds to the nearest.
            return (2 * total + counted) // at_least(2 * counted, 1)
        return total // at_least(counted, 1)

    @cached_property
    def _curve(self) -> Ints:
        return score_curve(self.shape)


def score_curve(shape: Curve) -> Ints:
    """The score, from 0 to 100, for each percentage used."""
    points = [(used, score * 10) for used, score in shape]
    curve = np.full(MAX_SCORE + 1, points[0][1])
    for (start, low), (end, high) in pairwise(points):
        curve[start : end + 1] = [low + int((high - low) * step / (end - start)) for step in range(end - start + 1)]
    curve[points[-1][0] :] = points[-1][1]
    return curve


def _shortage(cluster: Cluster, resource: str, amount: int, row: int) -> str:
    allocatable = cluster.nodes[row].allocatable.get(resource, 0)
    if resource == PODS:
        return f"all {allocatable} places for pods are taken"
    needed, free, room = readable(resource, amount, max(cluster.usage.free(row, resource), 0), allocatable)
    return f"needs {needed} {resource}, " + (f"{free} of {room} free" if allocatable else "and the node has none")
