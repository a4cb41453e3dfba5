"""What became of a pod that is gone, from the Events that remain."""

import re
from dataclasses import dataclass

from msgspec import field

from scheduler.commands.documents import Document, PodName
from scheduler.commands.evictions.live_history import list_in
from scheduler.commands.evictions.pod_history import Cause, pod_histories
from scheduler.commands.evictions.records import EVENT, Event
from scheduler.eviction.event_annotations import EvictionAnnotations
from scheduler.eviction.holds import api_time, show_time
from scheduler.kube.api import Api, Refused
from scheduler.model.kinds import POD
from scheduler.model.pod import Pod
from scheduler.snapshot.sources import Sources, on_cluster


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
    events: list[Event]  # The oldest first.
    end: Event | None  # The one that says what removed it.
    cause: Cause
    eviction: EvictionAnnotations  # Empty unless it went for a taint.
    replacements: list[Pod]  # What its controller has made since, the oldest first.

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
    escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
    events = await list_in(api, EVENT, namespace, f"involvedObject.kind=Pod,involvedObject.name={escaped}")
    return tell_story(name, events, await list_in(api, POD, namespace)) if events else None


def tell_story(name: str, events: list[Event], pods: list[Pod]) -> PodStory | None:
    """`pods` are those of the namespace now."""
    if not (gone := [it for it in pod_histories(events, pods) if it.name == name and it.pod is None]):
        return None
    last = gone[-1]
    since = int((last.end or last.events[-1]).time - 0.5)  # An Event is written just after the delete.
    made = [it for it in pods if it.created and it.created.timestamp() >= since]
    made = sorted((it for it in made if _succeeds(it, name, last.eviction.owner)), key=lambda it: (it.created, it.name))
    eviction = last.eviction if last.cause is Cause.TAINT else EvictionAnnotations()
    return PodStory(last.namespace, name, last.events, last.end, last.cause, eviction, made)


def _succeeds(pod: Pod, name: str, owner: str) -> bool:
    if pod.name == name or pod.owner is None:
        return pod.name == name
    if pod.owner.kind == "StatefulSet":  # Only the namesake does.
        return False
    # Where no Event names the controller, the name does: it is the controller's, with a suffix.
    return f"{pod.owner.kind}/{pod.owner.name}" == owner if owner else name.rpartition("-")[0] == pod.owner.name
