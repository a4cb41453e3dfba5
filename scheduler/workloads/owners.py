"""The workload that a pod belongs to, and the state in which its controller sees it."""

from collections.abc import Iterable
from typing import NamedTuple

from scheduler.model.pod import Pod

TEMPLATE_HASH = "pod-template-hash"


class WorkloadKey(NamedTuple):
    """Names the topmost controller that a pod shows, or the pod itself if it has none."""

    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


def workload_of(pod: Pod) -> WorkloadKey:
    if pod.owner is None or pod.mirror:
        return WorkloadKey(pod.namespace, "Pod", pod.name)
    kind, name = pod.owner.kind, pod.owner.name
    revision = f"-{pod.labels.get(TEMPLATE_HASH)}"
    if kind == "ReplicaSet" and name.endswith(revision):
        kind, name = "Deployment", name.removesuffix(revision)
    return WorkloadKey(pod.namespace, kind, name)


def by_name(pods: Iterable[Pod]) -> list[Pod]:
    """A table's own order changes with each rollback, and must not decide an answer."""
    return sorted(pods, key=lambda pod: (pod.namespace, pod.name))


def is_daemon(pod: Pod) -> bool:
    return pod.owner is not None and pod.owner.kind == "DaemonSet"


def is_bare(pod: Pod) -> bool:
    return pod.owner is None and not pod.mirror


def is_ready(pod: Pod) -> bool:
    """A bound pod that was typed into a file without a status is taken to be well."""
    return not pod.terminating and (pod.ready or (bool(pod.node_name) and pod.created is None and not pod.unready))


def daemon_node(pod: Pod) -> str:
    """The node that a DaemonSet made this pod for. Until the pod is bound, only its node affinity says so."""
    terms = () if pod.node_name else pod.shape.nodes.terms or ()
    return next((name for term in terms for item in term.names for name in item.values), pod.node_name)
