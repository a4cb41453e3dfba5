"""What became of a pod that is gone, from the Events that remain."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import quote

from msgspec import field

from scheduler.commands.documents import Document, PodName
from scheduler.commands.evictions.records import POD_EVENT, PodEvent
from scheduler.eviction.event_annotations import BUILT_IN_REFUSED, COMMAND_EVICTION, EvictionAnnotations
from scheduler.eviction.holds import api_time, show_time
from scheduler.kube.api import Api, Refused
from scheduler.kube.listing import list_batches
from scheduler.model.kinds import POD
from scheduler.model.pod import Pod
from scheduler.snapshot.sources import Sources, on_cluster


class Cause(StrEnum):
    TAINT = "taint"
    PREEMPTION = "preemption"
    KUBELET = "kubelet"  # It evicts when its node runs short.
    COMMAND = "command"  # `dedicate`, `drain` or `rebalance`.
    UNKNOWN = "unknown"


_CAUSES = {
    "TaintManagerEviction": Cause.TAINT,
    "TaintEvictionOverruled": Cause.TAINT,
    "TaintRefusedPodDeleted": Cause.TAINT,
    "Preempted": Cause.PREEMPTION,
    "Evicted": Cause.KUBELET,
    COMMAND_EVICTION: Cause.COMMAND,
}


class _Replacement(Document):
    name: str
    node: str | None


class _Event(Document):
    at: str
    reason: str
    from_: str = field(name="from")
    message: str


class _Gone(PodName):
    cause: Cause
    at: str | None
    reported_by: str | None
    preemptor: str | None
    node: str | None
    taint: str | None
    toleration: str | None
    taint_manager: str | None
    taint_time: str | None
    taint_watched: bool
    replacements: list[_Replacement]
    events: list[_Event]


class StoryDocument(Document):
    pods: tuple[()]
    gone: _Gone


@dataclass(frozen=True)
class PodStory:
    namespace: str
    name: str
    events: list[PodEvent]  # The oldest first.
    end: PodEvent | None  # The one that says what removed it.
    replacements: list[Pod]  # What its controller has made since, the oldest first.

    @property
    def cause(self) -> Cause:
        return _CAUSES[self.end.reason] if self.end else Cause.UNKNOWN

    @property
    def eviction(self) -> EvictionAnnotations:
        """podberth's last word on the taint, also where another did the deleting."""
        if self.cause is not Cause.TAINT:
            return EvictionAnnotations()
        return next((it.eviction for it in reversed(self.events) if it.eviction.node), EvictionAnnotations())

    def document(self) -> StoryDocument:
        end, it = self.end, self.eviction
        gone = _Gone(
            *(self.namespace, self.name, self.cause),
            show_time(api_time(end.time)) if end else None,
            end.reporter if end else None,
            end.related or None if end else None,
            *(it.node or None, it.taint or None, it.toleration or None, it.taint_manager or None),
            show_time(it.taint_time) if it.taint_time else None,
            bool(it.taint_watched),
            [_Replacement(pod.name, pod.node_name or None) for pod in self.replacements],
            [_Event(show_time(api_time(one.time)), one.reason, one.reporter, one.message) for one in self.events],
        )
        return StoryDocument((), gone)


def find_story(sources: Sources, name: str) -> PodStory | None:
    """None also for a user who may not list Events."""
    assert sources.credentials is not None
    try:
        return on_cluster(sources.credentials, lambda api: read_story(api, sources.namespace, name))
    except Refused:
        return None


async def read_story(api: Api, namespace: str, name: str) -> PodStory | None:
    """Of the last pod of that name that is gone. None if no Event of such a pod remains."""
    base = f"/api/v1/namespaces/{quote(namespace, '')}"
    escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
    selector = {"fieldSelector": f"involvedObject.kind=Pod,involvedObject.name={escaped}"}
    events = [
        it async for batch in list_batches(api, POD_EVENT, selector, path=f"{base}/events") for it in batch.records
    ]
    if not events:
        return None
    pods = [pod async for batch in list_batches(api, POD, path=f"{base}/pods") for pod in batch.records]
    return tell_story(namespace, name, events, pods)


def tell_story(namespace: str, name: str, events: list[PodEvent], pods: list[Pod]) -> PodStory | None:
    """`pods` are those of the namespace now."""
    alive = {pod.uid for pod in pods}
    events = sorted((it for it in events if it.pod_uid not in alive), key=lambda it: it.time)
    if not events:
        return None
    uid = next((it.pod_uid for it in reversed(events) if it.pod_uid), "")
    began = int(next(it.time for it in events if it.pod_uid == uid))
    # The built-in controller's Events name no UID, and their times are whole seconds.
    events = [it for it in events if it.pod_uid == uid or (not it.pod_uid and it.time >= began)]
    end = _last_word(events)
    owner = next((it.eviction.owner for it in events if it.eviction.owner), "")
    since = int((end or events[-1]).time - 0.5)  # An Event is written just after the delete.
    made = [pod for pod in pods if pod.created and pod.created.timestamp() >= since and _succeeds(pod, name, owner)]
    return PodStory(namespace, name, events, end, sorted(made, key=lambda pod: (pod.created, pod.name)))


def _last_word(events: list[PodEvent]) -> PodEvent | None:
    refused_at = max((it.time for it in events if it.reason == BUILT_IN_REFUSED), default=-math.inf)

    def is_only_an_intention(event: PodEvent) -> bool:
        """The built-in controller writes the same reason when it cancels, and before it tries and may be refused."""
        is_refused = event.message.startswith("Marking for deletion") and event.time <= refused_at
        return is_refused or event.message.startswith("Cancelling deletion")

    ends = [it for it in events if it.reason in _CAUSES and not is_only_an_intention(it)]
    # podberth writes its own Events only of what has happened.
    return max(
        ends, key=lambda it: (it.reason == "TaintEvictionOverruled", bool(it.eviction.node), it.time), default=None
    )


def _succeeds(pod: Pod, name: str, owner: str) -> bool:
    if pod.name == name or pod.owner is None:
        return pod.name == name
    if pod.owner.kind == "StatefulSet":  # Only the namesake does.
        return False
    # Where no Event names the controller, the name does: it is the controller's, with a suffix.
    return f"{pod.owner.kind}/{pod.owner.name}" == owner if owner else name.rpartition("-")[0] == pod.owner.name
