"""The deadline of every pod that has one, kept in step with nodes and pods."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from scheduler.eviction.clocks import Moment, Sighting, sight
from scheduler.eviction.deadline import Deadline, arrival, derive_deadline, is_evictable
from scheduler.model.node import Node
from scheduler.model.pod import Pod


class Countdown(NamedTuple):
    pod: Pod
    deadline: Deadline


class Countdowns:
    """`on_change(pod, before, after)` hears of each deadline that starts, moves or ends."""

    def __init__(
        self,
        pods_on: Callable[[str], Iterable[Pod]],
        moment: Callable[[], Moment],
        covers: Callable[[Pod], bool] = lambda pod: True,
        on_change: Callable[[Pod, Deadline | None, Deadline | None], None] = lambda *change: None,
    ) -> None:
        self.running: dict[str, Countdown] = {}  # By pod UID.
        self._pods_on = pods_on
        self._moment = moment
        self._covers = covers
        self._on_change = on_change
        self._tainted: dict[str, Sighting] = {}
        self._arrivals: dict[str, float] = {}  # Only for pods on tainted nodes.

    def put_node(self, node: Node, *, unbroken: bool) -> None:
        last = self._tainted.get(node.name)
        if last is None and not node.taints:
            return
        sighting = sight(node, last, self._moment(), unbroken=unbroken)
        if sighting.starts:
            self._tainted[node.name] = sighting
        else:
            self._tainted.pop(node.name, None)
        if sighting.starts != (last.starts if last else {}):
            self._derive_for(node.name)

    def remove_node(self, name: str) -> None:
        if self._tainted.pop(name, None):
            self._derive_for(name)

    def put_pod(self, pod: Pod, *, unbroken: bool = False) -> None:
        """`unbroken`: we watched this version come, so a pod new to its node arrives now, whatever its dates."""
        if pod.node_name in self._tainted or pod.uid in self._arrivals:
            if unbroken:
                self._arrivals.setdefault(pod.uid, self._moment().now)
            self._derive(pod)

    def remove_pod(self, pod: Pod) -> None:
        self._arrivals.pop(pod.uid, None)
        if ended := self.running.pop(pod.uid, None):
            self._on_change(pod, ended.deadline, None)

    def deadline_given(self, pod: Pod, fresh: Node) -> Deadline | None:
        """A deadline by direct reads of the pod and its node. That changes no clock: the watch may merely lag.

        Or it may be ahead of the reads, so the result is never earlier than the deadline that we know.
        """
        if pod.uid not in self.running or not is_evictable(pod):
            return None
        sighting = sight(fresh, self._tainted.get(fresh.name), self._moment(), unbroken=False)
        if (found := derive_deadline(pod.shape.tolerations, sighting.starts, self._arrivals[pod.uid])) is None:
            return None
        known = self.running[pod.uid].deadline
        return found._replace(at=max(found.at, known.at), urgent_at=max(found.urgent_at, known.urgent_at))

    def _derive_for(self, node_name: str) -> None:
        for pod in self._pods_on(node_name):
            self._derive(pod)

    def _derive(self, pod: Pod) -> None:
        sighting = self._tainted.get(pod.node_name)
        after = None
        if sighting and is_evictable(pod) and self._covers(pod):
            if pod.uid not in self._arrivals:
                self._arrivals[pod.uid] = arrival(pod, self._moment())
            after = derive_deadline(pod.shape.tolerations, sighting.starts, self._arrivals[pod.uid])
        else:
            self._arrivals.pop(pod.uid, None)
        ended = self.running.pop(pod.uid, None)
        before = ended.deadline if ended else None
        if after:
            self.running[pod.uid] = Countdown(pod, after)
        if after != before:
            self._on_change(pod, before, after)
