"""Which pods leave a node, and the change that empties some nodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Accepted, HarmKind
from scheduler.model.labels import EVERYTHING, Selector
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import CORDON, Taint, tolerates
from scheduler.placement.decision import Decision
from scheduler.placement.state.arrays import Mask
from scheduler.placement.state.cluster import Cluster
from scheduler.workloads.owners import by_name, is_bare, is_daemon


@dataclass(frozen=True)
class DrainPolicy:
    """The selector and the two fields after it are `kubectl drain`'s flags."""

    accepted: Accepted = frozenset()  # A pod is evicted only if what that loses is accepted.
    taint: Taint | None = None  # Closes the node in place of a cordon. The pods that tolerate it stay.
    pod_selector: Selector = EVERYTHING
    disable_eviction: bool = False
    skip_wait_for_delete_timeout: int = 0
    only: frozenset[str] | None = None  # The UIDs of the pods that leave, if not all do.

    def why_spared(self, pod: Pod) -> str:
        """Empty if the pod must go."""
        if pod.unreadable:
            return "cannot be read"
        if self.taint and tolerates(pod.shape.tolerations, self.taint):
            return "tolerates the taint"
        if not self.pod_selector.matches(pod.labels) or (self.only is not None and pod.uid not in self.only):
            return "not selected"
        if pod.finished:
            return "finished"
        if pod.mirror:
            return "a mirror pod"
        return "a DaemonSet pod, left as kubectl drain leaves it" if is_daemon(pod) else ""

    def must_go(self, pod: Pod, now: float) -> bool:
        overdue = now - pod.deletion_time.timestamp() if pod.deletion_time else 0
        return not (self.why_spared(pod) or 0 < self.skip_wait_for_delete_timeout < overdue)

    def why_refused(self, pod: Pod) -> str:
        """For a pod that must go: what its eviction would lose, without the flag that accepts the loss."""
        if is_bare(pod) and HarmKind.LOST not in self.accepted:
            return "it has no controller, and only --force evicts such a pod"
        if pod.empty_dir and HarmKind.EMPTY_DIR_LOST not in self.accepted:
            return "it has an emptyDir, and only --delete-emptydir-data evicts such a pod"
        return ""


_DEFAULT_POLICY = DrainPolicy()


def cordoned(node: Node) -> Node:
    return replace(node, unschedulable=True)


def uncordoned(node: Node) -> Node:
    """As it is once the node controller has taken the cordon's taint away."""
    return replace(node, unschedulable=False, taints=tuple(taint for taint in node.taints if taint != CORDON))


def emptying(cluster: Cluster, nodes: Sequence[Node], policy: DrainPolicy) -> Change:
    """`nodes` are as they will be: cordoned, or with the policy's taint."""
    pods = [pod for node in nodes for pod in cluster.pods_on(node.name) if not pod.terminating]
    spared = {pod.uid: why for pod in pods if (why := policy.why_spared(pod))}
    # The node controller adds the cordon's taint, and a spread constraint may look at it.
    nodes = [replace(it, taints=(*uncordoned(it).taints, CORDON)) if it.unschedulable else it for it in nodes]
    evictions = by_name(pod for pod in pods if pod.uid not in spared)
    return Change(nodes=nodes, evictions=evictions, spared=spared, ignores_budgets=policy.disable_eviction)


def draining(cluster: Cluster, nodes: Iterable[Node], policy: DrainPolicy = _DEFAULT_POLICY) -> Change:
    return emptying(cluster, list(map(cordoned, nodes)), policy)


def lacks_only_room(forecaster: Forecaster, pod: Pod) -> bool:
    """For a Pending pod. False if its other rules, or cordons, keep it off every node."""
    return bool(nodes_but_for_room(forecaster, pod).any())


def nodes_but_for_room(forecaster: Forecaster, pod: Pod) -> Mask:
    """Those that would take a Pending pod if they had room for it."""
    decision = Decision(forecaster.cluster, pod, forecaster.schedulers.profile_of(pod), rank=False)
    possible = forecaster.cluster.nodes.present.copy()
    for block in decision.blocks:
        if not block.resource:
            possible &= False if block.nodes is None else ~block.nodes
    return possible


def refusals(change: Change, policy: DrainPolicy) -> list[tuple[Pod, str]]:
    return [(pod, why) for pod in change.evictions if (why := policy.why_refused(pod))]
