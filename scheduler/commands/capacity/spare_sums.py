"""Which nodes could go together by the sums of the cluster's room, as a knapsack."""

from collections.abc import Mapping, Sequence

import numpy as np

from scheduler.commands.capacity.knapsack import Knapsack
from scheduler.commands.capacity.remainder import autoscaled, is_replaced_at_once
from scheduler.commands.moving.pools import Pools
from scheduler.commands.moving.slots import Amounts, Slots
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY
from scheduler.workloads.owners import is_bare

_MAX_DOMAINS = 8


class SpareSums:
    """A node that goes costs the room that it offers, and the room that its pods take elsewhere."""

    def __init__(
        self,
        forecaster: Forecaster,
        pools: Pools,
        leaving: Mapping[str, Sequence[Pod]],
        survive: Sequence[str],
        at_max: bool,
    ) -> None:
        """`leaving` has the pods that a drain would evict, for each node that may go."""
        cluster = self._cluster = forecaster.cluster
        self._names, self._items = list(leaving), {name: item for item, name in enumerate(leaving)}
        self._rows = [cluster.nodes.rows[name] for name in leaving]
        moving = [pod for pods in leaving.values() for pod in pods if not is_bare(pod)]
        scales = autoscaled(forecaster) if at_max else {}
        growing = {key: pods[0] for key in scales if (pods := forecaster.pods_of(key))}
        slots = self._slots = Slots(forecaster, pools, [*moving, *growing.values()])
        self._measures = ["no other node would be left", *(f"too little {it} would be left" for it in slots.names)]
        costs = np.column_stack([np.ones(len(leaving)), self._costs(moving, [True] * len(moving))[self._rows]])
        limits = np.append(len(cluster.nodes) - 1, slots.offered.sum(axis=0))
        # Many small pods pack better than a few large ones.
        sizes = slots.shares[slots.kinds[: len(moving)]]
        effort = np.bincount([self._items[pod.node_name] for pod in moving], sizes**2, len(leaving)).astype(float)
        self._knapsack = Knapsack(costs, limits, effort)
        self.bound = self._knapsack.bound
        if survive or growing:
            more = np.array([scales[key] - forecaster.index.replicas(key) for key in growing], dtype=float)
            blocks = [(costs, limits)]
            left = limits[1:] - more @ slots.taken[slots.kinds[len(moving) :]]
            if growing:
                blocks.append((costs[:, 1:], left))
                self._measures += [f"too little {it} would be left for the autoscalers" for it in slots.names]
            for label in survive:
                blocks += self._without_each(label, moving, costs[:, 1:], left)
            self._knapsack = Knapsack(np.hstack([it for it, _ in blocks]), np.hstack([it for _, it in blocks]), effort)
        self.order = [self._names[item] for item in self._knapsack.order]  # The best to give up first.
        for label in survive:
            self.order = max(self.order, self._evenly(label), key=lambda order: len(self.fill([], order)))

    def fill(self, chosen: Sequence[str], others: Sequence[str], margin: float = 0) -> list[str]:
        items = self._knapsack.fill([self._items[it] for it in chosen], map(self._items.__getitem__, others), margin)
        return [self._names[item] for item in items]

    def why_not(self, chosen: Sequence[str], others: Sequence[str]) -> dict[str, str]:
        """For each of the others that cannot go too."""
        costs, limits = self._knapsack.costs, self._knapsack.limits
        left, found = limits - costs[[self._items[it] for it in chosen]].sum(axis=0), {}
        for name in others:
            if len(short := np.flatnonzero(costs[self._items[name]] > limits)):
                found[name] = f"without it, {self._measures[short[0]]}"
            elif len(short := np.flatnonzero(costs[self._items[name]] > left)):
                found[name] = f"without it and the spare nodes, {self._measures[short[0]]}"
        return found

    def _evenly(self, label: str) -> list[str]:
        """Always from the domain that has the most left: that is the one whose loss counts."""
        ids, rows, usage = self._cluster.nodes.label(label).ids, self._cluster.nodes.rows, self._cluster.usage
        sizes = sum(it / it.sum().clip(1) for it in (usage.resource(name).allocatable * 1.0 for name in (CPU, MEMORY)))
        left, before = np.bincount(ids, sizes), {}
        for name in self.order:
            before[name] = round(left[ids[rows[name]]], 9)
            left[ids[rows[name]]] -= np.take(sizes, rows[name])
        return sorted(self.order, key=lambda name: -before[name])

    def _costs(self, pods: Sequence[Pod], counted: Sequence[bool]) -> Amounts:
        """By row."""
        costs, rows = self._slots.offered.copy(), self._cluster.nodes.rows
        for pod, kind, is_counted in zip(pods, self._slots.kinds.tolist(), counted, strict=False):
            if is_counted:
                costs[rows[pod.node_name]] += self._slots.taken[kind]
        return costs

    def _without_each(
        self, label: str, moving: list[Pod], costs: Amounts, left: Amounts
    ) -> list[tuple[Amounts, Amounts]]:
        """For the largest domains. A lost domain costs as much as if its nodes went too."""
        count, domains = self._slots.resource_count, self._cluster.nodes.label(label)
        lost = np.zeros((len(domains.id_of), count))
        np.add.at(lost, domains.ids, self._costs(moving, list(map(is_replaced_at_once, moving)))[:, :count])
        values, blocks = list(domains.id_of), []
        shares = (lost / left[:count].clip(1)).sum(axis=1)
        for domain in (np.argsort(-shares[1:], kind="stable") + 1)[:_MAX_DOMAINS].tolist():
            # A pool that cannot bear this loss even now is left to the forecast, which can tell why.
            bearable = np.flatnonzero(lost[domain] <= left[:count])
            is_outside = domains.ids[self._rows] != domain
            blocks.append((costs[:, bearable] * is_outside[:, None], (left[:count] - lost[domain])[bearable]))
            names = (self._slots.names[it] for it in bearable)
            self._measures += [f"too little {it} would be left to survive the loss of {values[domain]}" for it in names]
        return blocks
