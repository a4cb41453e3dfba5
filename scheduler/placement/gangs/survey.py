"""Where each member of a gang could go by itself, and what that says about the gang as a whole."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

import numpy as np

from scheduler.model.pod import Pod
from scheduler.model.shape import Shape
from scheduler.placement.rules.devices.dynamic_resources import DynamicResources
from scheduler.placement.rules.devices.wanted import WantedDevices
from scheduler.placement.scheduling_state import SchedulingState
from scheduler.placement.state.arrays import Ints, Mask
from scheduler.placement.state.usage import MAX_QUANTITY
from scheduler.placement.steps import Steps

MayOpen = Callable[[Pod, str], Ints]  # How much of a resource other pods may give up for this one, on each node.


class Survey:
    """It guides the search: who is placed first, and which topology domains are worth a try."""

    def __init__(self, state: SchedulingState, members: Sequence[Pod], needed: int, tasks: Mapping[str, int]) -> None:
        """`tasks` says how many of each of Volcano's tasks must be among those that are needed."""
        self.kind_of: dict[str, Hashable] = {}  # By UID. Members of one kind have one shape, and fit the same nodes.
        self._state = state
        self.members = members
        self.spare = len(members) - needed
        self.nominated = state.nominations.node_of
        self._tasks = tasks
        self._options: dict[str, int] = {}  # By UID: how many nodes it has to choose from.
        self._in_reach: dict[Shape, Mask] = {}  # The nodes that no lasting property of theirs rules out.

    def take(self) -> Steps[None]:
        state, known = self._state, {}
        for pod in self.members:
            profile = state.schedulers.profile_of(pod)
            if (key := profile.equivalence_key(pod)) not in known:
                decision = yield from state.decide_in_steps(pod, rank=False)
                in_reach = state.cluster.nodes.present.copy()
                passing = {rule.name for rule in profile.filters if rule.cross_node} | {DynamicResources.name}
                for block in decision.blocks:
                    if not (block.preemption_may_help or (block.rule in passing and block.nodes is not None)):
                        in_reach &= block.nodes is not None and ~block.nodes
                self._in_reach[pod.shape] = in_reach | self._reach_of(pod.shape)
                feasible = decision.feasible
                known[key] = feasible.count or int(in_reach.sum()), (pod.shape, hash(feasible.mask.tobytes()))
                yield
            self._options[pod.uid], self.kind_of[pod.uid] = known[key]

    def orders(self) -> list[list[Pod]]:
        """The most constrained first, and of those the largest. If some can be left out, also the smallest first."""
        largest: dict[str, int] = {}
        demands = {pod.demand for pod in self.members}
        for demand in demands:
            largest |= {name: max(amount, largest.get(name, 1)) for name, amount in demand.requests}
        size = {demand: sum(amount / largest[name] for name, amount in demand.requests) for demand in demands}
        options, first = self._options, set[str]()
        for task, count in self._tasks.items():
            first.update([pod.uid for pod in self.members if pod.volcano_task == task][:count])

        def precedence(pod: Pod) -> tuple[bool, bool, int]:
            return pod.uid not in self.nominated, pod.uid not in first, -pod.shape.priority if self.spare else 0

        orders = [sorted(self.members, key=lambda it: (precedence(it), options[it.uid], -size[it.demand], it.name))]
        if self.spare and len(demands) > 1:
            orders.append(sorted(self.members, key=lambda it: (precedence(it), size[it.demand], it.name)))
        return orders

    def depends_on_order(self) -> bool:
        """Whether taking each member's best node can fail where another choice would not."""
        if len(set(self.kind_of.values())) > 1:
            return True
        shape = self.members[0].shape
        return len(shape.anti_affinity) + sum(constraint.hard for constraint in shape.spread) > 1

    def may_fit(self) -> bool:
        """False if the resources in reach cannot hold enough members, however they are packed."""
        everywhere = np.zeros(self._state.cluster.nodes.size, dtype=np.intp)
        return bool(self.shortfall(self.members, everywhere)[0] <= self.spare)

    def domains(self, may_open: MayOpen | None = None) -> Iterator[tuple[frozenset[str], Mask]]:
        """For members that required pod affinity ties together: their UIDs, and each domain that may hold them."""
        nodes, covers = self._state.cluster.nodes, self._state.cluster.index.covers
        for terms in dict.fromkeys(pod.shape.affinity for pod in self.members if pod.shape.affinity):
            wanted = {
                pod.uid for pod in self.members if all(covers(it.pods, pod.namespace, pod.labels) for it in terms)
            }
            if not wanted:
                continue
            tied = [pod for pod in self.members if pod.uid in wanted or pod.shape.affinity == terms]
            values = np.array([nodes.domains(term.topology_key).ids for term in terms])
            labelled, ids = values.all(axis=0), np.unique(values, axis=1, return_inverse=True)[1].ravel()
            shortfall = self.shortfall(tied, ids, may_open)
            uids = frozenset(pod.uid for pod in tied)
            for domain in np.argsort(shortfall, kind="stable").tolist():
                if shortfall[domain] <= self.spare and (inside := labelled & (ids == domain)).any():
                    yield uids, inside

    def shortfall(self, pods: Sequence[Pod], domain_ids: np.ndarray, may_open: MayOpen | None = None) -> Ints:
        """For each domain, at least how many of the pods it cannot hold. Room to spare gives a negative number."""
        samples = {pod.shape: pod for pod in pods}
        lacking = np.array(
            [
                count - np.bincount(domain_ids, self._room_for(samples[shape], may_open), minlength=1)
                for shape, count in Counter(pod.shape for pod in pods).items()
            ]
        )
        short = lacking.clip(0).sum(axis=0)
        shortfall: Ints = np.where(short > 0, short, lacking.max(axis=0)).astype(np.int64)
        return shortfall

    def _room_for(self, pod: Pod, may_open: MayOpen | None) -> Ints:
        """How many like it each node's resources could hold."""
        state, cluster = self._state, self._state.cluster
        room = self._reach_of(pod.shape) * len(self.members)
        for name, amount in state.schedulers.profile_of(pod).needs(pod):
            if amount and name not in cluster.delegated_resources:
                free = cluster.usage.resource(name).free
                if may_open:
                    free = free + may_open(pod, name)
                room = np.minimum(room, free.clip(0) // min(amount, MAX_QUANTITY + 1))
        if not may_open and (wanted := WantedDevices(cluster, pod)):
            for row in (room * cluster.nodes.present).nonzero()[0].tolist():
                room[row] = wanted.seats(row, room.item(row))
        return room

    def _reach_of(self, shape: Shape) -> Mask:
        return resized(self._in_reach.get(shape, np.zeros(0, np.bool_)), self._state.cluster.nodes.size)


def resized(nodes: Mask, size: int) -> Mask:
    """The table can grow during a pause. The new rows are left out."""
    return nodes if len(nodes) == size else np.pad(nodes, (0, size - len(nodes)))
