"""Proposes which pods to move so that waiting ones fit: the cheapest room first, while the sums hold."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from scheduler.commands.moving.pools import Pools
from scheduler.commands.moving.slots import Amounts, Slots
from scheduler.commands.rebalance.waiting import Waiting
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.placement.state.arrays import Mask

_MAX_COMBINED = 8  # Of a node's pods, the most useful are tried in every combination.
_MAX_NODES_COMPARED = 16
_MAX_NODES_TRIED = 200
_MAX_DOMAINS = 64
_PASSES = 6
_SCARCE = 0.6  # If the moving pods take this share of a measure, another pass is made, with higher prices.
_LEAST_PRICE = 0.3  # Of all of a resource, in moves. So of two nodes the one is taken that wastes less.
_DOWNTIME = 0.4  # Of a move: it decides between equally many moves.


class Room(NamedTuple):
    waiting: Waiting
    nodes: list[str]
    leaving: list[Pod]
    size: float  # Of its largest waiting pod.


Merit = tuple[list[int], int]


def merit(started: Iterable[Pod], moves: int) -> Merit:
    """The more important pods, then the more pods, then the fewer moves."""
    return sorted((pod.shape.priority for pod in started), reverse=True), -moves


def merit_of(rooms: Sequence[Room]) -> Merit:
    return merit((pod for it in rooms for pod in it.waiting.pods), sum(len(it.leaving) for it in rooms))


@dataclass(frozen=True)
class _Sums:
    """After the rooms so far. A room's node is closed, so it offers nothing to the pods that move."""

    free: Amounts  # By row and resource.
    left: Amounts  # By measure.
    moves_left: int
    closed: frozenset[int] = frozenset()
    gone: frozenset[int] = frozenset()


class _Choice(NamedTuple):
    price: float
    rows: list[int]
    sums: _Sums


class MoveSearch:
    """Pods go by their number in `movable`."""

    def __init__(
        self,
        forecaster: Forecaster,
        pools: Pools,
        waiting: Sequence[Waiting],
        movable: Sequence[Pod],
        is_only_pod: Callable[[Pod], bool],
    ) -> None:
        self._nodes, self._waiting, self._movable = forecaster.cluster.nodes, waiting, movable
        pods = [*movable, *(pod for it in waiting for pod in it.pods)]
        slots = self._slots = Slots(forecaster, pools, pods)
        self._kind_of = dict(zip((pod.uid for pod in pods), slots.kinds.tolist(), strict=True))
        self._needs = slots.needs[slots.kinds[: len(movable)]]
        self._moves = np.array([1 + _DOWNTIME / _MAX_COMBINED * is_only_pod(pod) for pod in movable])
        self._on: defaultdict[int, list[int]] = defaultdict(list)
        for number, pod in enumerate(movable):
            self._on[self._nodes.rows[pod.node_name]].append(number)
        # By row, count and resource: the most that so many moves can free.
        most = max(map(len, self._on.values()), default=0)
        freed = np.zeros((self._nodes.size, most + 1, len(slots.resources)))
        for row, numbers in self._on.items():
            freed[row, 1 : len(numbers) + 1] = np.sort(self._needs[numbers], axis=0)[::-1]
        self._most_freed = freed.cumsum(axis=1)
        self._limits = slots.offered.sum(axis=0)
        self._covers = cache(self._find_covers)
        self.barred: defaultdict[str, set[str]] = defaultdict(set)  # By a waiting pod's UID: nodes that did not work.

    def choose(self, max_moves: int, staying: Collection[str]) -> list[Room]:
        """The most pods started, with the fewest moves. `staying` are the UIDs of pods that proved not to move."""
        start, choices = self._start(max_moves, staying), list[list[Room]]()
        weights = (np.arange(len(self._limits)) < self._slots.resource_count) * _LEAST_PRICE
        for _ in range(_PASSES):
            choices.append(rooms := list(self._cheapest_first(start, weights / self._limits.clip(1))))
            usage = self._usage(rooms)
            if len(rooms) in (0, len(self._waiting)) or usage.max() < _SCARCE:
                break
            weights += usage**4 / (usage**4).sum() * sum(len(it.leaving) for it in rooms) / 2
        return max(choices, key=merit_of)

    def regardless_of_room(self, max_moves: int, staying: Collection[str]) -> list[Room]:
        """The cheapest room for each kind of waiting pod, each by itself, even if the pods in it have nowhere to go."""
        sums = replace(self._start(max_moves, staying), left=np.full(len(self._limits), np.inf))
        prices = np.full(len(self._limits), 1 / max(len(self._limits), 1)) / self._limits.clip(1)
        found = [(it[0], choice) for it in self._alike() if (choice := self._for_all(it[0], sums, prices))]
        found.sort(key=lambda it: (-it[0].pods[0].shape.priority, it[1].price / len(it[0].pods)))
        return [self._room(waiting, choice, sums) for waiting, choice in found]

    def note_crowded_out(self, rooms: Sequence[Room], pods: Sequence[Pod]) -> None:
        """The sums held, and yet these pods found no room: the measure that was the tightest for each has less."""
        usage, limits = self._usage(rooms), self._limits.copy()
        used = self._closing(rooms) + self._taken([pod for it in rooms for pod in it.leaving])
        for taken in (self._taken([pod]) for pod in pods):
            measure = (usage * (taken > 0)).argmax()
            limits[measure] = max(min(limits[measure], used[measure]) - taken[measure], 0)
        self._limits = limits

    def _start(self, max_moves: int, staying: Collection[str]) -> _Sums:
        stay = frozenset(number for number, pod in enumerate(self._movable) if pod.uid in staying)
        return _Sums(self._slots.free, self._limits, max_moves, gone=stay)

    def _usage(self, rooms: Sequence[Room]) -> Amounts:
        """By measure, the share of what the open nodes offer that the moving pods take."""
        offered: Amounts = (self._limits - self._closing(rooms)).clip(1)
        return self._taken([pod for it in rooms for pod in it.leaving]) / offered

    def _taken(self, pods: Sequence[Pod]) -> Amounts:
        return np.asarray(self._slots.taken[[self._kind_of[pod.uid] for pod in pods]].sum(axis=0))

    def _closing(self, rooms: Sequence[Room]) -> Amounts:
        rows = list({self._nodes.rows[name] for it in rooms for name in it.nodes})
        return np.asarray(self._slots.offered[rows].sum(axis=0))

    def _alike(self) -> list[deque[Waiting]]:
        alike: defaultdict[Hashable, deque[Waiting]] = defaultdict(deque)
        for it in self._waiting:
            first, kinds = it.pods[0], tuple(self._kind_of[pod.uid] for pod in it.pods)
            key = first.shape.priority, kinds, it.nodes[0].tobytes(), it.together, it.apart
            alike[first.uid if first.uid in self.barred else key].append(it)
        return list(alike.values())

    def _cheapest_first(self, sums: _Sums, prices: Amounts) -> Iterator[Room]:
        """Within each priority. Prices mostly rise, so one is worked out again only when it seems the lowest."""
        queues = self._alike()
        heap = sorted((-it[0].pods[0].shape.priority, 0.0, number) for number, it in enumerate(queues))
        while heap:
            rank, _, number = heapq.heappop(heap)
            if (choice := self._for_all(waiting := queues[number][0], sums, prices)) is None:
                continue
            entry = rank, choice.price / len(waiting.pods), number
            if not heap or entry <= heap[0]:
                yield self._room(queues[number].popleft(), choice, sums)
                sums = choice.sums
            if queues[number]:
                heapq.heappush(heap, entry)

    def _room(self, waiting: Waiting, choice: _Choice, before: _Sums) -> Room:
        names = sorted({self._nodes[row].name for row in choice.rows})
        leaving = [self._movable[it] for it in sorted(choice.sums.gone - before.gone)]
        return Room(waiting, names, leaving, max(self._slots.shares[self._kind_of[it.uid]] for it in waiting.pods))

    def _for_all(self, waiting: Waiting, sums: _Sums, prices: Amounts) -> _Choice | None:
        allowed = self._nodes.present & ~self._nodes.names().among(self.barred.get(waiting.pods[0].uid, ()))
        places = [allowed]
        if waiting.together:
            domains = self._nodes.domains(waiting.together)
            need = self._slots.needs[self._kind_of[waiting.pods[0].uid]]
            near = (sums.free.clip(0)[:, need > 0] / need[need > 0]).min(axis=1) * (allowed & waiting.nodes[0])
            roomiest = np.argsort(-np.bincount(domains.ids, near)[1:], kind="stable")[:_MAX_DOMAINS] + 1
            places = [allowed & (domains.ids == domain) for domain in roomiest]
        choices = (self._within(waiting, place, sums, prices) for place in places)
        return min(filter(None, choices), key=lambda it: it.price, default=None)

    def _within(self, waiting: Waiting, allowed: Mask, sums: _Sums, prices: Amounts) -> _Choice | None:
        price, rows = 0.0, list[int]()
        for pod, nodes in zip(waiting.pods, waiting.nodes, strict=True):
            if (one := self._for_one(self._slots.needs[self._kind_of[pod.uid]], nodes & allowed, sums, prices)) is None:
                return None
            price, rows, sums = price + one.price, rows + one.rows, one.sums
            if waiting.apart:
                ids = self._nodes.domains(waiting.apart).ids
                allowed = allowed & ((ids != ids[rows[-1]]) | (ids == 0))
        return _Choice(price, rows, sums)

    def _for_one(self, need: Amounts, allowed: Mask, sums: _Sums, prices: Amounts) -> _Choice | None:
        rows = np.flatnonzero(allowed)
        lacks = (need - sums.free[rows]).clip(0) * (need > 0)
        fewest = (self._most_freed[rows] < lacks[:, None]).sum(axis=1).max(axis=1)
        possible = fewest <= min(sums.moves_left, self._most_freed.shape[1] - 1)
        rows, lacks, fewest = rows[possible], lacks[possible], fewest[possible]
        closing = self._slots.offered[rows] * ~np.isin(rows, list(sums.closed))[:, None]
        floors, can_close, compared = fewest + closing @ prices, (closing <= sums.left).all(axis=1), 0
        best: tuple[float, int, tuple[int, ...], Amounts] | None = None
        for at in [it for it in floors.argsort(kind="stable").tolist() if can_close[it]][:_MAX_NODES_TRIED]:
            if best and (floors[at] >= best[0] or compared == _MAX_NODES_COMPARED):
                break
            present = tuple(it for it in self._on[rows[at]] if it not in sums.gone)
            covers, moves, taken = self._covers(present, tuple(lacks[at]))
            costs = taken + closing[at]
            totals = moves + costs @ prices
            totals[(costs > sums.left).any(axis=1) | (np.array(list(map(len, covers))) > sums.moves_left)] = np.inf
            if len(totals) and totals[cheapest := int(totals.argmin())] < np.inf:
                compared += 1
                if not best or totals[cheapest] < best[0]:
                    best = totals[cheapest], int(rows[at]), covers[cheapest], costs[cheapest]
        if best is None:
            return None
        price, row, cover, cost = best
        free = sums.free.copy()
        free[row] += self._needs[list(cover)].sum(axis=0) - need
        after = replace(sums, free=free, left=sums.left - cost, moves_left=sums.moves_left - len(cover))
        return _Choice(price, [row], replace(after, closed=sums.closed | {row}, gone=sums.gone.union(cover)))

    def _find_covers(
        self, present: tuple[int, ...], lack: tuple[float, ...]
    ) -> tuple[list[tuple[int, ...]], Amounts, Amounts]:
        """Sets of these pods that free what a node lacks, with none to spare. Also their moves, and what they take."""
        numbers, lacking = np.array(present, dtype=np.intp), np.array(lack)
        usefulness = (self._needs[numbers] / lacking.clip(1)).clip(max=1) @ (lacking > 0)
        numbers = numbers[np.argsort(-usefulness, kind="stable")]
        combined, needs = min(len(numbers), _MAX_COMBINED), self._needs[numbers]
        sets = np.zeros((2**combined, len(numbers)), dtype=np.bool_)
        sets[:, :combined] = np.arange(2**combined)[:, None] >> np.arange(combined) & 1
        longer = np.tri(len(numbers), dtype=np.bool_)[combined:]
        sets = np.vstack([sets, longer[(longer @ needs >= lacking).all(axis=1)][:1]])
        sets = sets[(sets @ needs >= lacking).all(axis=1)]
        is_spare = sets & ((sets @ needs)[:, None] - needs >= lacking).all(axis=2)
        sets = sets[~is_spare.any(axis=1) | sets[:, combined:].any(axis=1)]
        covers = [tuple(numbers[it].tolist()) for it in sets]
        return covers, sets @ self._moves[numbers], sets @ self._slots.taken[self._slots.kinds[numbers]]
