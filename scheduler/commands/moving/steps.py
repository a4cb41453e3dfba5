"""The order of evictions that makes the most of the room: a scheduler spreads small pods over what large ones need."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from functools import cache

from scheduler.commands.moving.pacing import most_at_once
from scheduler.commands.moving.pools import Pools
from scheduler.commands.moving.slots import free_room
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.demand import Demand

_SIZE_RATIO = 1.15  # Within one step.
_MAX_SIZES = 24  # In one pool. Smaller pods go together.


def in_steps(forecaster: Forecaster, pools: Pools, change: Change, *, one_each: bool = False) -> Change:
    """The largest first: by its shares of what stays free in its pool, of which the scarce resources count most.

    A step takes from a workload no more pods than it can do without or, with `one_each`, only one.
    """
    cluster = forecaster.cluster
    wanted = Counter[str]()
    for pod in change.evictions:
        wanted.update(dict(pod.demand.requests))
    resources = sorted(wanted)
    free = free_room(cluster, resources).clip(0)
    free[[cluster.nodes.rows[it.name] for it in change.nodes if it.name in cluster.nodes.rows]] = 0
    scarcity = {name: min(wanted[name] / max(it, 1), 1) ** 2 for name, it in zip(resources, free.sum(0), strict=True)}

    @cache
    def free_in(pool: int) -> dict[str, float]:
        return dict(zip(resources, (pools.masks[pool] @ free).tolist(), strict=True))

    @cache
    def size(pool: int, demand: Demand) -> int:
        shares = (scarcity[name] * amount / max(free_in(pool)[name], 1) for name, amount in demand.requests)
        return math.floor(math.log(sum(shares) or 1e-30, _SIZE_RATIO))

    largest = dict(sorted((pools.of(pod), size(pools.of(pod), pod.demand)) for pod in change.evictions))
    earlier, keys = Counter[Hashable](), dict[str, tuple[int, int]]()
    for pod in change.evictions:
        pool, workload = pools.of(pod), forecaster.index.key_of(pod)
        own_size = max(size(pool, pod.demand), largest[pool] - _MAX_SIZES)
        group, most = most_at_once(forecaster, pod)
        limits = {(own_size, group): most} | ({(own_size, workload): 1} if one_each else {})
        keys[pod.uid] = -own_size, max(earlier[it] // limit for it, limit in limits.items())
        earlier.update(limits.keys())
    numbers = {key: number for number, key in enumerate(sorted(set(keys.values())), start=1)}
    return replace(change, steps={uid: numbers[key] for uid, key in keys.items()})
