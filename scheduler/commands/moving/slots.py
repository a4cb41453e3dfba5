"""Sums that must hold if some pods are to move. They propose which pods, and the forecast decides."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from scheduler.commands.moving.pools import Pools
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.placement.state.arrays import Mask, Rows
from scheduler.placement.state.cluster import Cluster

Amounts = NDArray[np.float64]

_MAX_POOLS = 32
_MAX_SIZES = 96


def is_leaving(pod: Pod) -> bool:
    """Once its grace period is 0, only a finalizer holds a terminating pod, and may for ever."""
    return pod.terminating and pod.grace_seconds > 0


def free_room(cluster: Cluster, resources: Sequence[str]) -> Amounts:
    """By row and resource, with the room of the pods that are leaving."""
    free = np.zeros((cluster.nodes.size, len(resources)))
    for column, name in enumerate(resources):
        free[:, column] = cluster.usage.resource(name).free
    for pod in filter(is_leaving, map(cluster.placed.__getitem__, cluster.terminating)):
        if (row := cluster.nodes.rows.get(pod.node_name)) is not None:
            free[row] += [1 if name == PODS else pod.demand.of(name) for name in resources]
    return free


class Slots:
    """Room in several measures. In each, the pods that move can take no more than the open nodes offer.

    A measure belongs to a pool, and counts only the pods that cannot leave that pool. It is either one resource, or
    slots for one size of pod: eight nodes with a free GPU each have no slot for a pod that needs two.
    """

    def __init__(self, forecaster: Forecaster, pools: Pools, pods: Sequence[Pod]) -> None:
        """Pods of one kind have the same pool and the same requests."""
        cluster, profile_of = forecaster.cluster, forecaster.schedulers.profile_of
        numbers: dict[Hashable, int] = {}
        kinds = [numbers.setdefault((pools.of(it), profile_of(it), it.shape.demand), len(numbers)) for it in pods]
        self.kinds: Rows = np.array(kinds, dtype=np.intp)  # Of each pod.
        samples = list(dict(zip(kinds, pods, strict=True)).values())
        needs = [dict(profile_of(pod).needs(pod)) for pod in samples]
        self.resources = sorted({name for it in needs for name in it} - cluster.delegated_resources)
        table = [[it.get(name, 0) for name in self.resources] for it in needs]
        self.needs: Amounts = np.array(table, dtype=float).reshape(len(samples), len(self.resources))  # By kind.
        self.free = free_room(cluster, self.resources)
        totals = np.array([cluster.usage.resource(name).allocatable.sum(dtype=float) for name in self.resources])
        self.shares: Amounts = (self.needs / totals.clip(1)).sum(axis=1)  # By kind, of the whole cluster.
        self._masks, self._pool_of = pools.masks, np.array([pools.of(pod) for pod in samples], dtype=np.intp)
        self._packed = np.packbits(np.array(pools.masks, dtype=np.bool_).reshape(-1, cluster.nodes.size), axis=1)
        self.names: list[str] = []  # Of the measures. The resources come first.
        self._offered, self._taken = [np.zeros((cluster.nodes.size, 0))], [np.zeros((len(samples), 0))]
        self._add_resources()
        self.resource_count = len(self.names)
        self._add_sizes(samples)
        self.offered: Amounts = np.column_stack(self._offered)  # By row and measure.
        self.taken: Amounts = np.column_stack(self._taken)  # By kind and measure.
        del self._offered, self._taken

    def _add_resources(self) -> None:
        commonest = [self._masks[it] for it, _ in Counter(self._pool_of[self.kinds].tolist()).most_common()]
        union = [np.logical_or.reduce(commonest)] if len(commonest) > 1 else []
        for mask in union + commonest[:_MAX_POOLS]:
            for column, name in enumerate(self.resources):
                self._add(name, mask, self.free[:, column].clip(0), self.needs[:, column])

    def _add_sizes(self, samples: list[Pod]) -> None:
        """Of very many sizes, an even choice from the smallest to the largest."""
        sizes = self.needs * [name != PODS for name in self.resources]
        ranked = [kind for kind in np.lexsort((*sizes.T, self.shares)).tolist() if sizes[kind].any()]
        for kind in ranked[:: -(len(ranked) // _MAX_SIZES + 1)]:
            used = sizes[kind] > 0
            offered, taken = ((it[:, used] // sizes[kind, used]).min(axis=1) for it in (self.free.clip(0), sizes))
            self._add(
                f"room for pods as large as {samples[kind].key}", self._masks[self._pool_of[kind]], offered, taken
            )

    def _add(self, name: str, pool: Mask, offered: Amounts, taken: Amounts) -> None:
        is_within = ~np.any(self._packed & ~np.packbits(pool), axis=1)
        self.names.append(name)
        self._offered.append(offered * pool)
        self._taken.append(taken * np.take(is_within, self._pool_of))
