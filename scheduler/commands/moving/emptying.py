"""The change that empties some nodes, for `drain` and `dedicate`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from scheduler.commands.moving.evicting import DrainPolicy
from scheduler.commands.moving.node_writes import edit_node
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.kube.api import Api
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import CORDON
from scheduler.placement.decision import Decision
from scheduler.placement.state.cluster import Cluster
from scheduler.snapshot.listing import in_parallel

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
    evictions = sorted((pod for pod in pods if pod.uid not in spared), key=lambda pod: (pod.namespace, pod.name))
    return Change(nodes=nodes, evictions=evictions, spared=spared)


def draining(cluster: Cluster, nodes: Iterable[Node], policy: DrainPolicy = _DEFAULT_POLICY) -> Change:
    # The node controller adds the taint, and a spread constraint may look at it.
    return emptying(cluster, [replace(cordoned(it), taints=(*uncordoned(it).taints, CORDON)) for it in nodes], policy)


def lacks_only_room(forecaster: Forecaster, pod: Pod) -> bool:
    """For a Pending pod. False if its other rules, or cordons, keep it off every node."""
    decision = Decision(forecaster.cluster, pod, forecaster.schedulers.profile_of(pod), rank=False)
    possible = forecaster.cluster.nodes.present.copy()
    for block in decision.blocks:
        if not block.resource:
            possible &= False if block.nodes is None else ~block.nodes
    return bool(possible.any())


def refusals(change: Change, policy: DrainPolicy) -> list[tuple[Pod, str]]:
    return [(pod, why) for pod in change.evictions if (why := policy.why_refused(pod))]


async def edit_nodes(api: Api, names: Iterable[str], edit: Callable[[Node], Node]) -> None:
    await in_parallel(lambda name: edit_node(api, name, edit), names)


def by_reason(pods: Iterable[tuple[Pod, str]]) -> list[str]:
    """A line for each reason, which names one of its pods."""
    keys: defaultdict[str, list[str]] = defaultdict(list)
    for pod, why in pods:
        keys[why].append(pod.key)
    return [
        f"{min(named)}{f' and {len(named) - 1:,} more' if len(named) > 1 else ''}: {why}"
        for why, named in sorted(keys.items())
    ]
