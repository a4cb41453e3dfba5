"""Where pods would land: each is put to the engine and booked, so that the next one sees less room."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from random import Random

from msgspec.structs import replace

from scheduler.advice.message import unschedulable_message
from scheduler.model.pod import Pod
from scheduler.model.taints import shortest_stay
from scheduler.placement.cluster import Cluster
from scheduler.placement.decision import Decision
from scheduler.placement.profile import STOCK, Profile
from scheduler.placement.rules.node_affinity import NodeAffinity
from scheduler.placement.rules.node_ports import NodePorts
from scheduler.placement.rules.node_resources_fit import NodeResourcesFit
from scheduler.placement.rules.supported import Supported

_KUBELET = Profile(filters=(NodeAffinity(), NodePorts(), NodeResourcesFit()), scorers=())


class Origin(StrEnum):
    REPLACEMENT = "replacement"  # Of a pod that leaves.
    NEW = "new"  # From a manifest.
    WAITING = "waiting"  # Unbound before the change.


class Outcome(StrEnum):
    LANDS = "lands"
    PENDING = "pending"
    GATED = "gated"
    UNKNOWN = "unknown"  # It needs something that podberth cannot judge.


@dataclass(slots=True)
class Landing:
    pod: Pod
    workload: str
    origin: Origin
    replaces: Pod | None = None
    outcome: Outcome = Outcome.PENDING
    node: str | None = None
    message: str = ""
    evicted_after: float | None = None  # The seconds after which that node's taints evict it in turn.

    @property
    def lasts(self) -> bool:
        return self.outcome is Outcome.LANDS and self.evicted_after is None


class Booker:
    def __init__(self, cluster: Cluster, profiles: Mapping[str, Profile], on_decision: Callable[[], None]) -> None:
        self._cluster = cluster
        self._profiles = profiles  # By scheduler name. Any other scheduler is taken to be stock.
        self._on_decision = on_decision
        self._dice = Random(0)  # The same question gets the same answer.
        # The last refusal of each kind of pod, and the cluster's generation then. It goes for the replicas too.
        self._refusals: dict[Hashable, tuple[int, Outcome, str]] = {}

    def settle(self, landings: Iterable[Landing]) -> list[Landing]:
        """Place them by priority, then in the order given. Returns those that stay Pending."""
        waiting = sorted(landings, key=lambda landing: -landing.pod.shape.priority)
        while True:
            generation = self._cluster.generation
            for landing in waiting:
                self._attempt(landing)
            waiting = [landing for landing in waiting if landing.outcome is Outcome.PENDING]
            if self._cluster.generation == generation:  # Else a pod may have been waiting for one that came later.
                return waiting

    def _attempt(self, landing: Landing) -> None:
        cluster, pod = self._cluster, landing.pod
        if pod.node_name:
            self._admit(landing)
            return
        if pod.shape.gates:
            landing.outcome, landing.message = Outcome.GATED, f"held by the gate {pod.shape.gates[0]}"
            return
        kind = (pod.shape, pod.namespace, pod.labels, pod.owner, pod.claims, pod.disks)
        if (refusal := self._refusals.get(kind)) is None or refusal[0] != cluster.generation:
            self._on_decision()
            decision = Decision(cluster, pod, self._profiles.get(pod.shape.scheduler_name, STOCK))
            if node := decision.choose(self._dice):
                landing.outcome, landing.node, landing.message = Outcome.LANDS, node, ""
                landing.evicted_after = decision.evicts_after(cluster.nodes.rows[node])
                cluster.book(pod, node)
                return
            refusal = self._refusals[kind] = (cluster.generation, *_refusal(decision))
        _, landing.outcome, landing.message = refusal

    def _admit(self, landing: Landing) -> None:
        """A pod with a `nodeName` meets no scheduler, only the kubelet's checks and the taint manager."""
        cluster, pod = self._cluster, landing.pod
        if (row := cluster.nodes.rows.get(pod.node_name)) is None:
            landing.message = f"its nodeName, {pod.node_name}, is not a node"
            return
        blocks = Decision(cluster, replace(pod, node_name=""), _KUBELET).blocks_on(row)
        if blocks:
            landing.message = f"the kubelet of {pod.node_name} would refuse it: {blocks[0].detail(row)}"
            return
        stay = shortest_stay(pod.shape.tolerations, cluster.nodes[row].taints)
        landing.outcome, landing.node, landing.message = Outcome.LANDS, pod.node_name, ""
        landing.evicted_after = stay if stay < math.inf else None
        cluster.put(pod)


def _refusal(decision: Decision) -> tuple[Outcome, str]:
    for block in decision.blocks:
        if block.rule == Supported.name:
            return Outcome.UNKNOWN, block.reason
    return Outcome.PENDING, unschedulable_message(decision)
