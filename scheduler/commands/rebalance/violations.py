"""Running pods that their own rules would no longer place where they are."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from scheduler.advice.edits import is_lifecycle
from scheduler.model.pod import Pod
from scheduler.model.shape import Shape
from scheduler.model.taints import NO_SCHEDULE
from scheduler.placement.rules.inter_pod_affinity import InterPodAffinity
from scheduler.placement.rules.node_affinity import why_not_selected
from scheduler.placement.rules.pod_topology_spread import PodTopologySpread
from scheduler.placement.rules.taint_toleration import untolerated
from scheduler.placement.schedulers import Schedulers
from scheduler.placement.state.cluster import Cluster


@contextmanager
def lifted(cluster: Cluster, pod: Pod) -> Iterator[Pod]:
    """Takes a pod off its node for a moment, and gives it as if it had yet to be placed."""
    cluster.remove(pod)
    try:
        yield replace(pod, node_name="")
    finally:
        cluster.put(pod)


class Violations:
    """Judges pods of the table as it is at each call."""

    def __init__(self, cluster: Cluster, schedulers: Schedulers) -> None:
        self._cluster, self._schedulers = cluster, schedulers
        self._dependent: defaultdict[Shape, list[Pod]] = defaultdict(list)
        for pod in cluster.placed.values():
            if pod.shape.affinity or any(spread.hard for spread in pod.shape.spread):
                self._dependent[pod.shape].append(pod)

    def of(self, pod: Pod) -> str:
        """The first rule that it breaks, in words. Empty if it breaks none."""
        cluster, shape = self._cluster, pod.shape
        if (node := cluster.nodes.get(pod.node_name)) is None:
            return ""
        if not shape.nodes.matches(node.name, node.labels):
            return why_not_selected(shape.nodes, node)
        # A cordon or a passing condition keeps new pods out, and asks nobody to leave.
        for taint in untolerated(shape.tolerations, node.taints, (NO_SCHEDULE,)) if node.taints else ():
            if not is_lifecycle(taint.key):
                return f"{taint} is not tolerated"
        if not (shape.affinity or shape.anti_affinity or any(spread.hard for spread in shape.spread)):
            return ""
        row, filters = cluster.nodes.rows[node.name], self._schedulers.profile_of(pod).filters
        with lifted(cluster, pod) as unplaced:
            for rule in filters:
                for block in (
                    rule.filter(cluster, unplaced) if isinstance(rule, InterPodAffinity | PodTopologySpread) else ()
                ):
                    if block.nodes is not None and block.nodes[row]:
                        return block.detail(row)
        return ""

    def relying_on(self, pod: Pod) -> list[Pod]:
        """The other pods whose affinity or hard spread counts this one, and that break no rule now."""
        found = list[Pod]()
        for shape, pods in self._dependent.items():
            is_near = any(self._cluster.index.covers(term.pods, pod.namespace, pod.labels) for term in shape.affinity)
            if is_near or (
                pods[0].namespace == pod.namespace
                and any(it.hard and it.selector.matches(pod.labels) for it in shape.spread)
            ):
                # Replicas on one node are judged alike.
                present = (it for it in pods if it.uid != pod.uid and it.uid in self._cluster.placed)
                found += {(it.node_name, it.labels): it for it in present}.values()
        return [other for other in found if not self.of(other)]
