"""Which pods leave a node, and when: under its NoExecute taints, or when it is cleared as `kubectl drain` would."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from scheduler.eviction.clocks import Moment, sight
from scheduler.eviction.deadline import arrival, derive_deadline, is_evictable
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import NO_EXECUTE, Taint, tolerates

TOLERATES = "tolerates the taint"
MIRROR = "a mirror pod"
UNREADABLE = "cannot be read"
DAEMON = "a DaemonSet pod, left as kubectl drain leaves it"


@dataclass(frozen=True, slots=True)
class Fate:
    pod: Pod
    seconds: float | None  # Until it leaves. None if it stays.
    why: str
    taint: Taint | None = None
    preempted: bool = False

    @property
    def when(self) -> str:
        return "never" if self.seconds is None else "later" if self.seconds else "now"


def is_daemon(pod: Pod) -> bool:
    return pod.owner is not None and pod.owner.kind == "DaemonSet"


def is_bare(pod: Pod) -> bool:
    return pod.owner is None and not pod.mirror


def workload_of(pod: Pod) -> str:
    """As kubectl would name it: `deployment/web`, or `pod/debug` for a pod that stands alone."""
    if pod.owner is None or pod.mirror:
        return f"pod/{pod.name}"
    kind, name = pod.owner.kind, pod.owner.name
    revision = f"-{pod.labels.get('pod-template-hash')}"
    if kind == "ReplicaSet" and name.endswith(revision):
        kind, name = "Deployment", name.removesuffix(revision)
    return f"{kind.lower()}/{name}"


def under_taints(before: Node, after: Node, pods: Iterable[Pod], moment: Moment) -> Iterator[Fate]:
    """Taints that the node already has keep their clocks. New ones begin now."""
    starts = sight(after, sight(before, None, moment, unbroken=False), moment, unbroken=True).starts
    for pod in pods:
        if pod.terminating:
            continue
        if not starts:
            yield Fate(pod, None, f"only {NO_EXECUTE} evicts")
        elif not is_evictable(pod):
            yield Fate(pod, None, MIRROR if pod.mirror else UNREADABLE)
        elif (deadline := derive_deadline(pod.shape.tolerations, starts, arrival(pod, moment))) is None:
            yield Fate(pod, None, TOLERATES)
        else:
            taint, toleration = deadline.taint, deadline.toleration
            why = f"tolerates {toleration}" if toleration else "no toleration"
            why += "" if taint not in before.taints else f"; {taint} is there already"
            yield Fate(pod, round(max(deadline.at - moment.now, 0), 3), why, taint)


def when_cleared(pods: Iterable[Pod], taint: Taint) -> Iterator[Fate]:
    for pod in pods:
        if not pod.terminating:
            why = why_spared(pod, taint)
            yield Fate(pod, None, why) if why else Fate(pod, 0, "no toleration", taint)


def why_spared(pod: Pod, taint: Taint) -> str:
    """Why clearing a node for this taint leaves a pod there. Empty if the pod must go."""
    if pod.unreadable:
        return UNREADABLE
    if tolerates(pod.shape.tolerations, taint):
        return TOLERATES
    if pod.finished:
        return "finished"
    return MIRROR if pod.mirror else DAEMON if is_daemon(pod) else ""
