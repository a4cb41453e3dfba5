"""What each node has, and what its pods take. Sums are kept exactly, and copied into columns when those are read."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from msgspec import Struct

from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY, PODS
from scheduler.model.shape import HostPort
from scheduler.placement.state.arrays import Ints, Recent, Rows
from scheduler.placement.state.counts import tally
from scheduler.placement.state.nodes import NodeTable

# A node counts as having at most this much of anything (72 PB), so that a percentage of it still fits int64.
MAX_QUANTITY = 2**56

_LOG_KEPT = 1024

# One row, several, or all.
Selection = int | Rows | slice


class Load:
    """The pods on one node name. They can be there before the node is, and after."""

    __slots__ = ("non_zero_cpu", "non_zero_memory", "pods", "requested")

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.requested: dict[str, int] = {}
        self.non_zero_cpu = self.non_zero_memory = 0

    def add(self, pod: Pod, change: int) -> None:
        requested, demand = self.requested, pod.demand
        for resource, amount in demand.requests:
            requested[resource] = requested.get(resource, 0) + change * amount
        cpu, memory = demand.non_zero_when_bound
        self.non_zero_cpu += change * cpu
        self.non_zero_memory += change * memory
        if change > 0:
            self.pods[pod.uid] = pod
        else:
            del self.pods[pod.uid]

    def used(self, resource: str) -> int:
        return len(self.pods) if resource == PODS else self.requested.get(resource, 0)

    def non_zero(self, resource: str) -> int:
        """As `used`, but with a default for each container that asks for no cpu or no memory."""
        return (
            self.non_zero_cpu
            if resource == CPU
            else self.non_zero_memory
            if resource == MEMORY
            else self.used(resource)
        )


NO_LOAD = Load()


class Resource(Struct):
    """The columns of one resource. `non_zero` is as in `Load.non_zero`."""

    name: str
    allocatable: Ints
    used: Ints
    non_zero: Ints
    free: Ints
    least_free: int  # No node has less. It is only a lower bound, made exact now and then.

    def at(self, rows: Selection) -> tuple[Any, Any, Any]:
        """Allocatable, used and non_zero. One row gives plain ints, whose arithmetic is many times quicker."""
        if isinstance(rows, int):
            return self.allocatable.item(rows), self.used.item(rows), self.non_zero.item(rows)
        return self.allocatable[rows], self.used[rows], self.non_zero[rows]


class _Tracked(Struct):
    values: np.ndarray
    read_to: int


class Usage:
    """The resources of all nodes, as one set of columns for each resource that has been asked about."""

    def __init__(self, table: NodeTable) -> None:
        self.loads: dict[str, Load] = {}
        self.ports: dict[tuple[int, str], dict[HostPort, dict[int, int]]] = {}  # By port and protocol.
        self._table = table
        self._size = 0
        self._resources = Recent(96)
        self._tracked = Recent(96)
        self._stale: set[int] = set()
        self._log: list[int] = []  # Rows in the order in which they changed, less the first `_log_start`.
        self._log_start = 0

    def load(self, row: int) -> Load:
        return self.loads.get(self._table[row].name, NO_LOAD)

    def free(self, row: int, resource: str) -> int:
        return self._table[row].allocatable.get(resource, 0) - self.load(row).used(resource)

    def touch(self, row: int) -> None:
        self._stale.add(row)

    def add_ports(self, pod: Pod, row: int, change: int) -> None:
        for port in pod.shape.ports:
            addresses = self.ports.setdefault(port[:2], {})
            tally(addresses.setdefault(port, {}), row, change)
            if not addresses[port]:
                del addresses[port]
            if not addresses:
                del self.ports[port[:2]]

    def resource(self, name: str) -> Resource:
        if self._stale:
            self._flush()
        return self._resources.get(name) or self._resources.remember(name, lambda: self._build(name))

    def tracked(self, key: Hashable, compute: Callable[[Selection], Any]) -> np.ndarray:
        """A column that `compute` works out from resource columns, row by row. Do not change it.

        For a pod like the last one, only the row that the last one took is worked out again.
        """
        if self._stale:
            self._flush()
        end = self._log_start + len(self._log)
        entry: _Tracked = self._tracked.remember(key, lambda: _Tracked(compute(slice(None)), end))
        if entry.read_to < self._log_start:
            entry.values = compute(slice(None))
        elif behind := end - entry.read_to:
            rows = self._log[-1] if behind == 1 else np.array(self._log[-behind:], dtype=np.intp)
            entry.values[rows] = compute(rows)
        entry.read_to = end
        return entry.values

    def _build(self, name: str) -> Resource:
        amounts = np.array([self._amounts(node, name) for node in self._table.nodes], dtype=np.int64).reshape(-1, 4)
        allocatable, used, non_zero, free = np.ascontiguousarray(amounts.T)
        return Resource(name, allocatable, used, non_zero, free, self._least(free))

    def _least(self, free: Ints) -> int:
        return int(free.min(where=self._table.present, initial=MAX_QUANTITY))

    def _amounts(self, node: Node | None, name: str) -> tuple[int, int, int, int]:
        if node is None:
            return 0, 0, 0, 0
        load = self.loads.get(node.name, NO_LOAD)
        allocatable, used, non_zero = node.allocatable.get(name, 0), load.used(name), load.non_zero(name)
        if allocatable | used | non_zero >= MAX_QUANTITY:
            allocatable, used, non_zero = (
                min(allocatable, MAX_QUANTITY),
                min(used, MAX_QUANTITY),
                min(non_zero, MAX_QUANTITY),
            )
        return allocatable, used, non_zero, allocatable - used

    def _flush(self) -> None:
        stale, self._stale = self._stale, set()
        if self._size != self._table.size:
            self._size = self._table.size
            self._resources.clear()
            self._tracked.clear()
        for row in stale:
            node = self._table.nodes[row]
            for column in self._resources.values():
                amounts = self._amounts(node, column.name)
                column.allocatable[row], column.used[row], column.non_zero[row], column.free[row] = amounts
                if node and amounts[3] < column.least_free:
                    column.least_free = amounts[3]
        self._log += stale
        if len(self._log) > 2 * _LOG_KEPT:
            self._log_start += len(self._log) - _LOG_KEPT
            del self._log[:-_LOG_KEPT]
            for column in self._resources.values():
                column.least_free = self._least(column.free)
