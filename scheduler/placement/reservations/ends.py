"""Which pods end by themselves, and when. Times are the API server's, in Unix seconds."""

import math
from collections.abc import Iterable

import numpy as np

from scheduler.model.groups import JobDeadline
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.placement.state.arrays import Ints
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.usage import MAX_QUANTITY, Selection

_KEEP_THEIR_PODS = frozenset({"ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet"})


def may_end(pod: Pod) -> bool:
    """A pod with no controller counts, whatever its restart policy: nothing takes its place once it is deleted."""
    if pod.mirror or pod.unreadable:
        return False
    if (owner := pod.owner) is None or pod.terminating or pod.shape.deadline is not None:
        return True
    return owner.kind == "Job" or not (pod.shape.restarts or owner.kind in _KEEP_THEIR_PODS)


def start_of(pod: Pod, now: float) -> float:
    started = pod.started or pod.scheduled
    return started.timestamp() if started else now


def latest_end(cluster: Cluster, pod: Pod, now: float) -> float:
    """By its own deadline or its Job's, with its grace period. Infinite if it has neither."""
    if pod.deletion_time:
        return pod.deletion_time.timestamp()
    shape, owner = pod.shape, pod.owner
    end = math.inf if shape.deadline is None else start_of(pod, now) + shape.deadline
    is_a_jobs = owner is not None and (owner.api_version, owner.kind) == ("batch/v1", "Job")
    job = cluster.named(JobDeadline, pod.namespace, owner.name) if owner and is_a_jobs else None
    if job and job.seconds is not None:
        end = min(end, (job.started.timestamp() if job.started else now) + job.seconds)
    return end + shape.grace_period


def requested(pods: Iterable[Pod], resource: str) -> int:
    return sum([1 if resource == PODS else pod.demand.of(resource) for pod in pods])


def ending_usage(cluster: Cluster, resource: str) -> Ints:
    """What the pods that may end request on each node. Do not change the result."""
    usage, nodes = cluster.usage, cluster.nodes

    def on(row: int) -> int:
        pods = usage.load(row).pods.values() if nodes.present[row] else ()
        return min(requested(filter(may_end, pods), resource), MAX_QUANTITY)

    def compute(rows: Selection) -> int | Ints:
        if isinstance(rows, int):
            return on(rows)
        return np.array([on(row) for row in np.arange(nodes.size)[rows].tolist()], dtype=np.int64)

    return usage.tracked((ending_usage, resource), compute)
