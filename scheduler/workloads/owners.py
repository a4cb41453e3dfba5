"""The workload that a pod belongs to, and the state in which its controller sees it."""

from collections.abc import Iterable
from typing import NamedTuple

from scheduler.model.pod import Pod

TEMPLATE_HASH = "pod-template-hash"
ROLLOUT_HASH = "rollouts-pod-template-hash"
SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
_MAKERS = {"ReplicaSet": "Deployment", "Job": "CronJob"}


class WorkloadKey(NamedTuple):
    """Names a workload, or a pod that has no controller."""

    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


def owners_of(pod: Pod) -> list[WorkloadKey]:
    """The pod's controller, and then the one that would have given that its name. Empty for a bare pod."""
    if (owner := pod.owner) is None or pod.mirror:
        return []
    if owner.kind == "DaemonSet" and not is_daemon(pod):
        return [WorkloadKey(pod.namespace, f"DaemonSet.{owner.api_version.partition('/')[0]}", owner.name)]
    own, maker = WorkloadKey(pod.namespace, owner.kind, owner.name), _MAKERS.get(owner.kind)
    if maker is None:
        return [own]
    return [
        own,
        WorkloadKey(pod.namespace, "Rollout" if ROLLOUT_HASH in pod.labels else maker, own.name.rpartition("-")[0]),
    ]


def workload_of(pod: Pod) -> WorkloadKey:
    """Of its owners, the one that answers for a lost pod. A CronJob or a Rollout leaves that to the one below it."""
    if not (owners := owners_of(pod)):
        return WorkloadKey(pod.namespace, "Pod", pod.name)
    own, top = owners[0], owners[-1]
    return top if top.kind == "Deployment" and own.name == f"{top.name}-{pod.labels.get(TEMPLATE_HASH)}" else own


def by_name(pods: Iterable[Pod]) -> list[Pod]:
    """A table's own order changes with each rollback, and must not decide an answer."""
    return sorted(pods, key=lambda pod: (pod.namespace, pod.name))


def is_daemon(pod: Pod) -> bool:
    """Other groups have a kind of that name too, such as OpenKruise, and kubectl does not spare their pods."""
    return pod.owner is not None and pod.owner.kind == "DaemonSet" and "." not in pod.owner.api_version


def is_bare(pod: Pod) -> bool:
    return pod.owner is None and not pod.mirror


def is_ready(pod: Pod) -> bool:
    """A bound pod that was typed into a file without a status is taken to be well."""
    return not pod.terminating and (pod.ready or (bool(pod.node_name) and pod.created is None and not pod.unready))


def daemon_node(pod: Pod) -> str:
    """The node that a DaemonSet made this pod for. Until the pod is bound, only its node affinity says so."""
    terms = () if pod.node_name else pod.shape.nodes.terms or ()
    return next((name for term in terms for item in term.names for name in item.values), pod.node_name)
