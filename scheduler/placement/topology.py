"""Keeps a gang's members in the rack, or other domain, that its first members have."""

from collections import Counter

import numpy as np

from scheduler.model.gang import GangKey, gang_of
from scheduler.model.pod import Pod, Topology
from scheduler.placement.decision import Decision
from scheduler.placement.rule import Block
from scheduler.placement.state.arrays import Mask
from scheduler.placement.state.cluster import Cluster, RuleState
from scheduler.placement.state.counts import tally

GANG = "Gang"  # The rule's name, in diagnoses and metrics.


class _MemberRows(RuleState):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.of: dict[tuple[GangKey | None, Topology], Counter[int]] = {}

    def count(self, pod: Pod, row: int, change: int) -> None:
        if pod.topology and not pod.terminating:
            key = gang_of(pod), pod.topology
            tally(self.of.setdefault(key, Counter()), row, change)
            if not self.of[key]:
                del self.of[key]


def occupied_domains(cluster: Cluster, pod: Pod, topology: Topology) -> Mask:
    """The nodes of the domains in which the pod's gang has members with this topology."""
    domains = cluster.nodes.domains(topology.key)
    is_occupied = np.zeros(domains.size, dtype=np.bool_)
    is_occupied[domains.ids[list(cluster.state_of(_MemberRows).of.get((gang_of(pod), topology), ()))]] = True
    return is_occupied.take(domains.ids) & domains.members


def keep_in_domain(decision: Decision, topology: Topology) -> None:
    """A preferred topology rules nodes out only while one in the gang's domains is left."""
    cluster, key = decision.cluster, topology.key
    occupied = occupied_domains(cluster, decision.pod, topology)
    if topology.required and not occupied.any():
        reason = f"node(s) didn't have the label {key}"
        decision.reject(Block(GANG, reason, ~cluster.nodes.domains(key).members, lambda row: f"it has no label {key}"))
    elif topology.required or (occupied & decision.feasible.mask).any():
        reason = f"node(s) were outside the gang's {key}"
        decision.reject(Block(GANG, reason, ~occupied, lambda row: f"the gang's other pods are in another {key}"))
