"""When a waiting pod or gang searches for victims, and what follows from finding them."""

import math
from collections.abc import Mapping, Sequence

from scheduler.model.pod import Pod
from scheduler.placement.decision import Decision
from scheduler.placement.outlook import Outlook
from scheduler.placement.preemption.clearances import Clearance, Clearances
from scheduler.placement.preemption.room import may_admit_if_cleared
from scheduler.placement.preemption.search import Preemption, Search
from scheduler.placement.profile import Profile
from scheduler.placement.queue import Queue

# Searches that no change has called for take a tenth of the time at most.
_PAUSE_FOR_EACH_WORK = 15e-6


class Hunts:
    def __init__(self, outlook: Outlook, queue: Queue, profiles: Mapping[str, Profile], patience: float) -> None:
        self.clearances = Clearances(outlook.prey, queue.wake_pod, patience)
        self.idle_search_at = -math.inf
        self._outlook = outlook
        self._queue = queue
        self._profiles = profiles
        self._search: Search | None = None
        self._search_began = 0  # The cluster's generation.

    def is_searching_for(self, pod: Pod) -> bool:
        seeker = self._search.pod if self._search else None
        return seeker is not None and (seeker.uid, seeker.shape, seeker.labels) == (pod.uid, pod.shape, pod.labels)

    def advance(self, decision: Decision, now: float) -> tuple[Preemption | None, int] | None:
        """None while the search goes on. Then what it found, and the cluster's generation when it began."""
        if self._search is None or not self.is_searching_for(decision.pod):
            self._search, self._search_began = self._outlook.search(decision), self._outlook.cluster.generation
        if not self._search.advance():
            return None
        search, self._search = self._search, None
        self.idle_search_at = now + search.work * _PAUSE_FOR_EACH_WORK
        return search.found, self._search_began

    def is_clearing_for(self, pods: Sequence[Pod]) -> bool:
        """Whether these pods still wait for victims. They stop if a node can no longer take its nominee."""
        clearance = next(filter(None, (self.clearances.of.get(pod.uid) for pod in pods)), None)
        if clearance is not None and not all(map(self._node_still_suits, clearance.nominees)):
            self.clearances.end(clearance)
        return clearance is not None and not clearance.is_over

    def begin(self, seats: Sequence[tuple[Pod, str]], preemptions: Sequence[Preemption], now: float) -> Clearance:
        nominations = self._outlook.nominations
        # First, so that victims which we share with the nominees below are not let off when those withdraw.
        clearance = self.clearances.begin([pod for pod, _ in seats], preemptions, now)
        for pod, node in seats:
            nominations.settle(pod, node)
        for pod, node in seats:
            for other in nominations.on(node):
                is_outranked = (
                    other.shape.priority < pod.shape.priority and other.shape.scheduler_name in self._profiles
                )
                if is_outranked and self.clearances.of.get(other.uid) is not clearance:
                    self.withdraw(other)
                    self._queue.wake_pod(other.uid)
        return clearance

    def withdraw(self, pod: Pod) -> None:
        self._outlook.nominations.settle(pod, "")
        if clearance := self.clearances.of.get(pod.uid):
            self.clearances.end(clearance)

    def forget(self, uid: str) -> None:
        """The pod waits no longer."""
        self.clearances.forget_nominee(uid)
        if self._search and self._search.pod.uid == uid:
            self._search = None

    def _node_still_suits(self, nominee: Pod) -> bool:
        cluster = self._outlook.cluster
        row = cluster.nodes.rows.get(self._outlook.nominations.node_of.get(nominee.uid, ""))
        profile = self._profiles[nominee.shape.scheduler_name]
        return row is not None and may_admit_if_cleared(cluster, cluster.unbound[nominee.uid], profile, row)
