"""Nodes that stop answering and stay in the API: what becomes of them, and which of their pods leave when."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from random import Random

from scheduler.forecast import node_controller
from scheduler.forecast.baseline import Baseline
from scheduler.forecast.node_controller import ZoneHealth, as_down, is_failure
from scheduler.forecast.result import PodImpact
from scheduler.forecast.taint_manager import under_taints
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey, by_name, is_daemon

ORPHANS_DELETED_AFTER = 80  # The pod garbage collector looks every 20 s, and waits 40 s for a Node to come back.
_MAX_TURNS = 10


class Outage:
    """Made while the table still shows the nodes as they were.

    Nobody knows in which order a zone's nodes are tainted. So each pod's time is the one that it has if its node is
    the last, while its `turn` follows the order that this run takes.
    """

    def __init__(self, baseline: Baseline, names: Sequence[str], rng: Random | None = None) -> None:
        self._cluster, self._moment = baseline.cluster, baseline.moment
        self._before = list(filter(None, map(self._cluster.nodes.get, names)))
        self._lead: dict[str, float] = {}  # By UID: by how much its node's turn comes before the last.
        self._tainted_after: dict[str, float] = {}  # By node, as is the next.
        self._why_untainted: dict[str, str] = {}
        queues = self._cluster.state_of(ZoneHealth).taint_queues(self._before) if names else []
        for nodes, interval, why in queues:
            if rng:
                rng.shuffle(nodes)
            if rng and interval is None and len(self._before) > 1 and nodes[0].ready and rng.random() < 0.5:
                # Heartbeats are not in step, so a zone's first node can be tainted before the others are missed.
                self._tainted_after[nodes.pop(0).name] = node_controller.NOTICED_AFTER + node_controller.TAINT_INTERVAL
            if interval is not None and len(nodes) > 1:
                self._take_turns(nodes, interval, baseline.index.key_of)
            for node in nodes:
                if interval is None:
                    self._why_untainted[node.name] = why
                else:
                    self._tainted_after[node.name] = node_controller.NOTICED_AFTER * node.ready + interval * len(nodes)
        self.nodes = [as_down(node, evicts=node.name in self._tainted_after) for node in self._before]

    def turn(self, impact: PodImpact) -> float:
        """Pods leave in this order, whatever it is that they leave for."""
        if impact.seconds is None:
            return math.inf
        return impact.seconds - self._lead.get(impact.pod.uid, 0) if impact.seconds else -math.inf

    def impacts(self) -> Iterator[PodImpact]:
        """But for the pods that are there only to serve their node."""
        for before, after in zip(self._before, self.nodes, strict=True):
            pods = by_name(pod for pod in self._cluster.pods_on(after.name) if not (is_daemon(pod) or pod.mirror))
            for impact in under_taints(before, after, pods, self._moment):
                if impact.seconds is None:
                    yield PodImpact(impact.pod, None, self._why_stays(impact.pod))
                elif impact.taint and is_failure(impact.taint) and (wait := self._tainted_after.get(after.name)):
                    yield PodImpact(impact.pod, impact.seconds + wait, impact.why, impact.taint)
                else:
                    yield impact

    def _take_turns(self, queue: list[Node], interval: float, key_of: Callable[[Pod], WorkloadKey]) -> None:
        """Each turn has all waiting pods looked at again. So in a long queue, only a workload's own order is kept."""
        on_nodes = {node.name: self._cluster.pods_on(node.name) for node in reversed(queue)}
        by_workload = defaultdict[WorkloadKey, dict[str, list[Pod]]](dict)
        for name, pods in on_nodes.items() if len(queue) > _MAX_TURNS else ():
            for pod in pods:
                by_workload[key_of(pod)].setdefault(name, []).append(pod)
        for by_node in by_workload.values() or [on_nodes]:
            for behind, pods in enumerate(by_node.values()):
                lead = interval * (behind * min(len(by_node), _MAX_TURNS) // len(by_node))
                self._lead |= {pod.uid: lead for pod in pods}

    def _why_stays(self, pod: Pod) -> str:
        if why := self._why_untainted.get(pod.node_name):
            return f"the node controller has no pod evicted from {pod.node_name} while {why}"
        return f"it tolerates for ever that {pod.node_name} is down, so it is never evicted"
