"""What the commands' JSON documents are made of."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from scheduler.model.pod import Pod


class Document(Struct, rename="camel"):
    """Users' programs read these: only ever add fields."""


class PodName(Document):
    namespace: str
    name: str


class HeldPod(PodName):
    why: str


class WorkloadName(Document):
    namespace: str
    workload: str


class NodeReason(Document):
    node: str
    why: str


class RoomOffer(Document):
    """Pods that `rebalance --make-room` could move, and the Pending ones that would then start."""

    moves: list[PodName]
    starts: list[PodName]


def pod_names(pods: Iterable[Pod]) -> list[PodName]:
    return [PodName(pod.namespace, pod.name) for pod in pods]


def held_pods(pods: Iterable[tuple[Pod, str]]) -> list[HeldPod]:
    return [HeldPod(pod.namespace, pod.name, why) for pod, why in pods]


def node_reasons(reasons: Mapping[str, str]) -> list[NodeReason]:
    return [NodeReason(*item) for item in sorted(reasons.items())]
