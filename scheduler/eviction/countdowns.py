"""The deadline of every pod that has one, kept in step with nodes and pods."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from scheduler.eviction.clocks import DatedNode, Moment, date_taints
from scheduler.eviction.deadline import Deadline, arrival, derive_deadline, is_evictable
from scheduler.model.node import Node
from scheduler.model.pod import Pod


class Countdown(NamedTuple):
    pod: Pod
    deadline: Deadline


class Countdowns:
    """The running deadlines. `on_change(pod, before, after)` hears of each one that starts, moves or ends."""

    def __init__(
        self,
        pods_on: Callable[[str], Iterable[Pod]],
        moment: Callable[[], Moment],
        covers: Callable[[Pod], bool] = lambda pod: True,
        on_change: Callable[[Pod, Deadline | None, Deadline | None], None] = lambda *change: None,
    ) -> None:
        self.running: dict[str, Countdown] = {}  # By pod UID.
        # Set once the first lists are in. From then on a new node or a newly bound pod is dated when we learn of it.
        self.synced = False
        self._pods_on = pods_on
        self._moment = moment
        self._covers = covers
        self._on_change = on_change
        self._nodes: dict[str, DatedNode] = {}
        self._arrivals: dict[str, float] = {}  # By pod UID.

    def put_node(self, node: Node, *, watched: bool) -> None:
        last, moment = self._nodes.get(node.name), self._moment()
        since = last or (DatedNode(node, {}, at=moment.now) if self.synced else None)
        dated = self._nodes[node.name] = date_taints(node, since, moment, watched=watched)
        if (dated.starts, dated.origins) != ((last.starts, last.origins) if last else ({}, {})):
            self._derive_for(node.name)

    def remove_node(self, name: str) -> None:
        if (last := self._nodes.pop(name, None)) and last.starts:
            self._derive_for(name)

    def put_pod(self, pod: Pod, *, watched: bool = False) -> None:
        """`watched`: we watched this version come, so a pod new to its node arrives now, whatever its dates."""
        if pod.node_name and self._covers(pod) and pod.uid not in self._arrivals:
            moment = self._moment()
            self._arrivals[pod.uid] = moment.now if watched or self.synced else arrival(pod, moment)
        if pod.uid in self.running or ((dated := self._nodes.get(pod.node_name)) and dated.starts):
            self._derive(pod)

    def remove_pod(self, pod: Pod) -> None:
        self._arrivals.pop(pod.uid, None)
        if ended := self.running.pop(pod.uid, None):
            self._on_change(pod, ended.deadline, None)

    def deadline_given(self, pod: Pod, fresh: Node) -> Deadline | None:
        """A deadline by direct reads of the pod and its node. That changes no clock: the watch may merely lag.

        Or it may be ahead of the reads, so the result is never earlier than the deadline that we know.
        """
        if pod.uid not in self.running:
            return None
        dated = date_taints(fresh, self._nodes.get(fresh.name), self._moment(), watched=False)
        if (found := self._deadline(pod, dated)) is None:
            return None
        known = self.running[pod.uid].deadline
        return found._replace(at=max(found.at, known.at), urgent_at=max(found.urgent_at, known.urgent_at))

    def _derive_for(self, node_name: str) -> None:
        for pod in self._pods_on(node_name):
            self._derive(pod)

    def _derive(self, pod: Pod) -> None:
        dated = self._nodes.get(pod.node_name)
        after = self._deadline(pod, dated) if dated else None
        ended = self.running.pop(pod.uid, None)
        before = ended.deadline if ended else None
        if after:
            self.running[pod.uid] = Countdown(pod, after)
        if after != before:
            self._on_change(pod, before, after)

    def _deadline(self, pod: Pod, dated: DatedNode) -> Deadline | None:
        if not (is_evictable(pod) and self._covers(pod)):
            return None
        deadline = derive_deadline(pod.shape.tolerations, dated.starts, self._arrivals[pod.uid])
        return deadline._replace(origin=dated.origins[deadline.taint]) if deadline else None
