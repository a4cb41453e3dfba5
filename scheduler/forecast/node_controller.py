"""The node lifecycle controller, with its default flags: whether and when it taints a node that stops answering."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from scheduler.model.labels import ZONE
from scheduler.model.node import Node
from scheduler.model.taints import NO_EXECUTE, NO_SCHEDULE, NOT_READY, OUT_OF_SERVICE, UNREACHABLE, Taint
from scheduler.placement.state.cluster import Cluster, RuleState

NOTICED_AFTER = 50  # --node-monitor-grace-period
TAINT_INTERVAL = 10  # --node-eviction-rate, as the seconds for each node of a zone.
SLOW_TAINT_INTERVAL = 100  # --secondary-node-eviction-rate
_UNHEALTHY_SHARE = 0.55  # --unhealthy-zone-threshold
LARGE_ZONE = 50  # --large-cluster-size-threshold

_NOT_COUNTED = "node.kubernetes.io/exclude-disruption"
_SHUT_DOWN = "node.cloudprovider.kubernetes.io/shutdown"
BARRING, _EVICTING = (Taint(UNREACHABLE, effect=effect) for effect in (NO_SCHEDULE, NO_EXECUTE))

Zone = tuple[str, str]  # With its region. The nodes that have neither are one zone.


def zone_of(node: Node) -> Zone:
    labels = node.labels
    return (
        labels.get("failure-domain.beta.kubernetes.io/region", labels.get("topology.kubernetes.io/region", "")),
        labels.get("failure-domain.beta.kubernetes.io/zone", labels.get(ZONE, "")),
    )


def is_failure(taint: Taint) -> bool:
    """Whether it is one by which the controller has a failed node's pods evicted."""
    return taint.effect == NO_EXECUTE and taint.key in (NOT_READY, UNREACHABLE)


def keeps_deleted_pods(node: Node | None) -> bool:
    """Only a kubelet ends a pod's termination, or the pod garbage collector once the node is out of service."""
    return node is not None and not node.ready and all(taint.key != OUT_OF_SERVICE for taint in node.taints)


def as_down(node: Node, *, evicts: bool) -> Node:
    """A node that is not Ready already keeps the taints that it has."""
    added = [BARRING] * node.ready + [_EVICTING] * (evicts and not any(map(is_failure, node.taints)))
    return replace(node, ready=False, taints=tuple(dict.fromkeys((*node.taints, *added))))


def as_up(node: Node) -> Node:
    failures = (NOT_READY, UNREACHABLE, OUT_OF_SERVICE, _SHUT_DOWN)
    return replace(node, ready=True, taints=tuple(taint for taint in node.taints if taint.key not in failures))


class ZoneHealth(RuleState):
    """How many of each zone's nodes are Ready, and how many are not."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._counts = Counter[tuple[Zone, bool]]()
        self._of_row: dict[int, tuple[Zone, bool]] = {}

    def node_changed(self, row: int) -> None:
        if old := self._of_row.pop(row, None):
            self._counts[old] -= 1
        if (node := self.cluster.nodes.nodes[row]) and _NOT_COUNTED not in node.labels:
            self._of_row[row] = new = zone_of(node), node.ready
            self._counts[new] += 1

    @property
    def has_down_nodes(self) -> bool:
        return any(count for (_, is_ready), count in self._counts.items() if not is_ready)

    def taint_queues(self, down: Iterable[Node]) -> list[tuple[list[Node], int | None, str]]:
        """With these down too, by zone: those yet to be tainted, and the seconds that each takes, or why none is."""
        counts, queues = self._counts.copy(), defaultdict[Zone, list[Node]](list)
        for node in down:
            zone = zone_of(node)
            if not any(map(is_failure, node.taints)):
                queues[zone].append(node)
            if node.ready and _NOT_COUNTED not in node.labels:
                counts.update({(zone, True): -1, (zone, False): 1})
        if not any(count for (_, is_ready), count in counts.items() if is_ready):
            return [(nodes, None, "no node is Ready") for nodes in queues.values()]
        return [(nodes, *_pace(counts[zone, True], counts[zone, False])) for zone, nodes in queues.items()]


def _pace(ready: int, down: int) -> tuple[int | None, str]:
    """A zone that is wholly down is cleared at the usual pace. One that is mostly down may be only cut off."""
    if not ready or down <= 2 or down / (ready + down) < _UNHEALTHY_SHARE:
        return TAINT_INTERVAL, ""
    if ready + down > LARGE_ZONE:
        return SLOW_TAINT_INTERVAL, ""
    return None, f"{down} of the {ready + down} nodes of its zone are not Ready"
