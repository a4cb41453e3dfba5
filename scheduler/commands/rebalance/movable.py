"""Which pods `rebalance` may evict."""

from typing import NamedTuple

from scheduler.commands.moving.pacing import why_budget_holds
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Accepted, HarmKind
from scheduler.model.gang import gang_of
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey, is_bare, is_daemon, is_ready, workload_of
from scheduler.workloads.workload import WORKLOAD_KINDS

ONLY_POD = "it is its workload's only pod, which --yes moves only with --allow-downtime"
_CRITICAL = 2_000_000_000  # The priority of system-cluster-critical.


class Scope(NamedTuple):
    """Which pods may move, and what for."""

    even: bool = False
    namespace: str | None = None
    allow_downtime: bool = False  # Whether a workload's only pod may move, other than to level the load.
    only: str = ""  # One pod's UID.


def why_left_alone(pod: Pod, accepted: Accepted, *, may_lose_work: bool = False) -> str:
    kind = workload_of(pod).kind
    reasons = {
        "podberth cannot read it": pod.unreadable,
        "it is a mirror pod": pod.mirror,
        "it has no controller": is_bare(pod),
        "it is a DaemonSet's": is_daemon(pod),
        "it is critical to the cluster": pod.shape.priority >= _CRITICAL,
        "it is a gang member": gang_of(pod) and HarmKind.BROKEN_GANG not in accepted,
        "it is a Job's, and would lose its work": kind == "Job" and not may_lose_work,
        f"its {kind} may not run it again": kind not in WORKLOAD_KINDS and not may_lose_work,
        "it has local data": (pod.host_path and not may_lose_work)
        or (pod.empty_dir and HarmKind.EMPTY_DIR_LOST not in accepted),
        f"it has the annotation {pod.do_not_evict}": pod.do_not_evict,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


class Movable:
    """Make it while the table is as it was read: in a forecast, a waiting pod that fits is Ready at once."""

    def __init__(self, forecaster: Forecaster, scope: Scope) -> None:
        self._forecaster, self._scope = forecaster, scope
        placed = forecaster.cluster.placed
        # By UID.
        self.running = {
            pod.uid: pod
            for pod in (filter(None, [placed.get(scope.only)]) if scope.only else placed.values())
            if scope.namespace in (None, pod.namespace)
            and not pod.terminating
            and pod.uid not in forecaster.cluster.unbound
        }
        keys = set(map(forecaster.index.key_of, self.running.values()))
        self._ready: dict[WorkloadKey, int] = {key: sum(map(is_ready, forecaster.pods_of(key))) for key in keys}

    def is_only_pod(self, pod: Pod) -> bool:
        return self._ready.get(self._forecaster.index.key_of(pod)) == 1

    def why_not(self, pod: Pod, *, may_lose_work: bool = False) -> str:
        if why := why_left_alone(pod, self._forecaster.accepted, may_lose_work=may_lose_work):
            return why
        key = self._forecaster.index.key_of(pod)
        ready, wanted = self._ready.get(key, 0), self._forecaster.index.replicas(key)
        return f"only {ready} of {key}'s {wanted} pods are Ready" if ready < wanted else ""

    def why_not_for_room(self, pod: Pod) -> str:
        """The annotation `safe-to-evict` accepts both lost work and downtime."""
        if self._scope.namespace not in (None, pod.namespace):
            return "it is in another namespace"
        if why := self.why_not(pod, may_lose_work=pod.safe_to_evict) or why_budget_holds(self._forecaster, pod):
            return why
        return ONLY_POD if self.is_only_pod(pod) and not (self._scope.allow_downtime or pod.safe_to_evict) else ""
