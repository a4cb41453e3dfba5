"""The reservations that are in force, and whom they keep off."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scheduler.model.gang import GangKey, gang_of
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.terms import NodeSelection
from scheduler.placement.decision import Decision
from scheduler.placement.preemption.contention import Contention
from scheduler.placement.preemption.victims import VictimScope
from scheduler.placement.reservations.ends import latest_end, requested
from scheduler.placement.rule import Block
from scheduler.placement.rules.devices.inventory import DeviceGroup
from scheduler.placement.rules.devices.wanted import WantedDevices
from scheduler.placement.state.arrays import Ints, Mask
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.selection import selected_nodes
from scheduler.placement.state.usage import MAX_QUANTITY, Selection

RESERVATIONS = "Reservations"  # The rule's name, in messages and metrics.

WaiterKey = GangKey | str  # A gang's, or a pod's UID.


class Waiter(NamedTuple):
    """A pod, or a gang below its minimum, that has waited long enough for a reservation."""

    key: WaiterKey
    priority: int
    since: float
    pods: Sequence[Pod]

    @property
    def name(self) -> str:
        return f"gang {self.key.namespace}/{self.key.name}" if isinstance(self.key, GangKey) else self.pods[0].key


@dataclass(slots=True, eq=False)
class Reservation:
    """The room on some nodes that a waiter gets once certain pods have gone."""

    waiter: Waiter
    nodes: Collection[Node]  # As they were when they were chosen.
    pods_on: Mapping[str, Sequence[Pod]]  # The waiter's, by node name.
    nominees_on: Mapping[str, Sequence[Pod]]  # Other waiting pods, to which the waiter must leave their room.
    to_go: Mapping[str, float]  # By UID, each with its latest end. Minus infinity if the waiter will preempt it.
    in_the_way: Sequence[Pod]  # Those of them that must end by themselves.
    devices: Mapping[DeviceGroup, int]  # All that its pods could be given.
    victim_scope: VictimScope | None  # None unless all its pods may preempt.
    last_deadline: float = field(init=False)  # Of the pods in the way. Until then, the room would stand idle.
    samples: Sequence[Pod] = field(init=False)  # Of each kind among the waiter's pods.

    def __post_init__(self) -> None:
        self.samples = list({(pod.shape, pod.labels): pod for pod in self.waiter.pods}.values())
        self.last_deadline = max((end for end in self.to_go.values() if end < math.inf), default=-math.inf)

    @property
    def starts_by(self) -> float | None:
        """Known only if every pod in the way has a deadline."""
        return self.last_deadline if self.in_the_way and math.inf not in self.to_go.values() else None

    def is_like(self, other: "Reservation | None") -> bool:
        """Whether it keeps the same pods off the same room."""

        def outline(it: Reservation) -> object:
            shapes = {name: [pod.shape for pod in pods] for name, pods in it.pods_on.items()}
            nominees = {name: {pod.uid for pod in pods} for name, pods in it.nominees_on.items()}
            return shapes, nominees, it.to_go.keys(), it.devices

        return other is not None and outline(self) == outline(other)


class Reservations:
    """At most one to a node. Each binds only the pods that are behind its waiter in the queue."""

    def __init__(self, cluster: Cluster) -> None:
        self.of: dict[WaiterKey, Reservation] = {}
        self.places: Mapping[WaiterKey, int] = {}  # Of all waiters, in the queue's order. Any other pod came later.
        self.now = 0.0  # By the API server's clock.
        self.planned: frozenset[str] = frozenset()  # The UIDs of the pods for which room is being looked for.
        self._cluster = cluster
        self._on: dict[str, Reservation] = {}
        self._version = object()  # Names the columns that are worked out from `of`.

    def put(self, key: WaiterKey, reservation: Reservation | None) -> bool:
        """Returns whether that changes anything for other pods."""
        old = self.of.pop(key, None)
        if old is None and reservation is None:
            return False
        for name in old.pods_on if old else ():
            if self._on.get(name) is old:  # A waiter further ahead may have taken the node over.
                del self._on[name]
        if reservation:
            self.of[key] = reservation
            self._on |= dict.fromkeys(reservation.pods_on, reservation)
        is_news = not (reservation and reservation.is_like(old))
        if is_news:
            self._version = object()
            for name in old.pods_on if old else ():
                self._cluster.announce(name)
        return is_news

    @contextlib.contextmanager
    def planning(self, waiter: Waiter) -> Iterator[None]:
        self.planned = frozenset(pod.uid for pod in waiter.pods)
        try:
            yield
        finally:
            self.planned = frozenset()

    def nodes_held_against(self, pod: Pod) -> Mask:
        rows, held = self._cluster.nodes.rows, np.zeros(self._cluster.nodes.size, dtype=np.bool_)
        held[[rows[name] for it in self._ahead_of(pod) for name in it.pods_on if name in rows]] = True
        return held

    def close_nodes(self, decision: Decision) -> None:
        """For a pod that is being planned: it shares no node with a waiter ahead of it."""
        decision.reject(Block(RESERVATIONS, "", self.nodes_held_against(decision.pod), str))

    def keep_out(self, decision: Decision, among: Mask, own_node: str = "") -> None:
        """Reject those of these nodes on which the pod would delay a waiter. `own_node` is one that it has paid for."""
        nodes = self._cluster.nodes
        if not among.any():
            return
        if own_node in nodes.rows:
            among = among & (np.arange(nodes.size) != nodes.rows[own_node])
        if not (kept := self._kept(decision, among)):
            return
        waiter_on = {row: reservation.waiter for reservation, rows in reversed(kept.items()) for row in rows}
        mask = np.zeros_like(among)
        mask[list(waiter_on)] = True

        def detail(row: int) -> str:
            return f"the room is held for {waiter_on[row].name}"

        reason = "node(s) were held for pods that are ahead in the queue"
        note = f"That room is held for {listed([reservation.waiter.name for reservation in kept])}."
        decision.reject(Block(RESERVATIONS, reason, mask, detail, note=note))

    def _ahead_of(self, pod: Pod) -> list[Reservation]:
        places, gang, priority = self.places, gang_of(pod), pod.shape.priority
        own = places.get(pod.uid, places.get(gang, math.inf) if gang else math.inf)
        if own < math.inf:
            ahead = [it for key, it in self.of.items() if places[key] < own]
        else:
            ahead = [it for it in self.of.values() if it.waiter.priority >= priority]
        return sorted(ahead, key=lambda it: places[it.waiter.key])

    def _kept(self, decision: Decision, among: Mask) -> dict[Reservation, list[int]]:
        """The rows from which each reservation keeps the pod, in the queue's order."""
        cluster, pod, rows = self._cluster, decision.pod, self._cluster.nodes.rows
        contention, wanted = Contention(cluster, pod, decision.profile), WantedDevices(cluster, pod)
        takes_room = np.zeros_like(among)
        for resource, amount in contention.needs:
            takes_room |= self._spare(resource) < min(amount, MAX_QUANTITY)
        short: defaultdict[Reservation, list[int]] = defaultdict(list)
        for row in (takes_room & among).nonzero()[0].tolist():
            if holder := self._on.get(cluster.nodes[row].name):
                short[holder].append(row)
        end, found = latest_end(cluster, pod, self.now), {}
        for reservation in self._ahead_of(pod):
            cluster.work += 3
            if end <= reservation.last_deadline:
                continue
            kept: list[int] = []
            if not _may_preempt(reservation, pod):
                kept += short.get(reservation, ())
                for name, pods in reservation.pods_on.items() if contention.rivals(reservation.samples) else ():
                    if name in rows and among[rows[name]] and not contention.rules_admit(rows[name], pods):
                        kept.append(rows[name])
            for group, devices in reservation.devices.items() if wanted else ():  # Preemption frees none.
                if wanted.among(group) & devices:
                    kept += [row for row in self._rows_reaching(group) if among[row]]
            if kept:
                found[reservation] = kept
        return found

    def _rows_reaching(self, group: DeviceGroup) -> list[int]:
        nodes, access = self._cluster.nodes, group.access
        if access.node_name:
            return [nodes.rows[access.node_name]] if access.node_name in nodes.rows else []
        reaching = selected_nodes(nodes, NodeSelection(terms=(access.term,))) if access.term else nodes.present
        rows: list[int] = reaching.nonzero()[0].tolist()
        return rows

    def _spare(self, resource: str) -> Ints:
        """What each held node will have left, once the pods in the way have gone, and waiter and nominees have come."""
        nodes, usage = self._cluster.nodes, self._cluster.usage

        def on(row: int) -> int:
            node = nodes.nodes[row]
            if node is None or (held := self._on.get(node.name)) is None or resource not in node.allocatable:
                return MAX_QUANTITY
            present = usage.load(row).pods
            going = [pod for uid, pod in present.items() if uid in held.to_go]
            coming = [pod for pod in held.nominees_on[node.name] if pod.uid not in present]
            spare = usage.free(row, resource) + requested(going, resource) - requested(coming, resource)
            theirs = requested(held.pods_on[node.name], resource)
            return max(min(spare - theirs, MAX_QUANTITY), 0) if theirs else MAX_QUANTITY

        def compute(rows: Selection) -> int | list[int] | Ints:
            if not isinstance(rows, slice):
                return on(rows) if isinstance(rows, int) else [on(row) for row in rows.tolist()]
            column = np.full(nodes.size, MAX_QUANTITY, dtype=np.int64)
            held = [nodes.rows[name] for name in self._on if name in nodes.rows]
            column[held] = [on(row) for row in held]
            return column

        return usage.tracked((self._version, resource), compute)


def _may_preempt(reservation: Reservation, pod: Pod) -> bool:
    scope = reservation.victim_scope
    return scope is not None and pod.shape.priority < reservation.waiter.priority and scope.covers(pod)


def listed(names: Sequence[str], most: int = 3) -> str:
    shown = [*names[:most], *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))
