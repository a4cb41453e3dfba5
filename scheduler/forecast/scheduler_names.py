"""Whether any running scheduler serves the name that a pod gives in `schedulerName`."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from scheduler.model.lease import LEASE, Lease
from scheduler.model.pod import KUBE_SCHEDULER, Pod
from scheduler.placement.state.cluster import Cluster

PATIENCE_SECONDS = 10  # A scheduler that runs has bound a pod, or said why not, well within this time.


class SchedulerNames:
    """A Lease of the scheduler's name tells. A scheduler need not have one, so then its marks on pods must."""

    def __init__(
        self, cluster: Cluster, profiles: Collection[str], workloads: Iterable[str], now: float | None
    ) -> None:
        """`workloads` names those that have pods. `now` is the API server's time; None for files, of any age."""
        self._workloads = set(workloads)
        self._profiles, self._now = sorted(profiles), now
        self._has_all_leases = now is not None and LEASE.name not in cluster.unreadable
        self._binders = {pod.shape.scheduler_name for pod in cluster.placed.values()}
        self._leases: defaultdict[str, list[Lease]] = defaultdict(list)
        for lease in cluster.records(Lease):
            self._leases[lease.name].append(lease)
        self._waiting: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in cluster.unbound.values():
            if not (pod.shape.gates or pod.terminating):
                self._waiting[pod.shape.scheduler_name].append(pod)
        self._answers: dict[str, str] = {}

    def why_unserved(self, name: str) -> str:
        """Empty if it is served, or if nothing speaks against that."""
        if name not in self._answers:
            evidence = self._evidence_against(name)
            hint = "".join(f"; did you mean {meant}?" for meant in self._meant(name))
            self._answers[name] = evidence and f"no running scheduler serves the name {name!r}: {evidence}{hint}"
        return self._answers[name]

    def _evidence_against(self, name: str) -> str:
        lease_names = ["kube-scheduler"] if name == KUBE_SCHEDULER else [name]
        if name in self._profiles:  # One Lease stands for all the profiles of a process.
            lease_names += self._profiles
        if leases := next((self._leases[known] for known in lease_names if known in self._leases), None):
            if any(lease.held_until > (self._now or 0) for lease in leases):
                return ""
            return f"its Lease, {leases[0].namespace}/{leases[0].name}, has expired or been released"
        waiting = self._waiting[name]
        if any(pod.not_scheduled for pod in waiting):
            return ""
        if self._now and any(it.created and self._now - it.created.timestamp() > PATIENCE_SECONDS for it in waiting):
            return "it has no Lease, and its waiting pods have not been tried"
        seems_to_run = name == KUBE_SCHEDULER or name in self._binders or name in self._workloads
        if seems_to_run or not (self._has_all_leases or self._meant(name)):
            return ""
        return "it has no Lease, and has placed no pod"

    def _meant(self, name: str) -> list[str]:
        known = [*self._profiles, KUBE_SCHEDULER]
        return [] if name in known else get_close_matches(name, known, 1, 0.85)
