"""Sorts Events by the pod that they are about, and finds the one that says what removed it."""

import math
import re
from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import zip_longest

from msgspec.structs import replace

from scheduler.commands.evictions.records import Event, Subject
from scheduler.eviction.event_annotations import BUILT_IN_REFUSED, COMMAND_EVICTION, EvictionAnnotations
from scheduler.model.pod import Pod


class Cause(StrEnum):
    TAINT = "taint"
    PREEMPTION = "preemption"
    KUBELET = "kubelet"
    COMMAND = "command"  # `dedicate`, `drain` or `rebalance`.
    CORDON = "cordon"  # It was stopped on a cordoned node. `kubectl drain` leaves no more trace than that.
    OTHER = "other"  # Such as an autoscaler.
    UNKNOWN = "unknown"


OVERRULED = "TaintEvictionOverruled"
STOPPED = "Killing"  # A kubelet's, for each container that it stops, whatever for.
_CAUSES = {
    "TaintManagerEviction": Cause.TAINT,
    OVERRULED: Cause.TAINT,
    "TaintRefusedPodDeleted": Cause.TAINT,
    "Preempted": Cause.PREEMPTION,
    COMMAND_EVICTION: Cause.COMMAND,
    "Evicted": Cause.OTHER,  # Karpenter's. The kubelet has the same word.
    "ScaleDown": Cause.OTHER,  # cluster-autoscaler's.
    "EvictedByVPA": Cause.OTHER,
    # The reasons of the pod's DisruptionTarget condition.
    "DeletionByTaintManager": Cause.TAINT,
    "PreemptionByScheduler": Cause.PREEMPTION,
    "TerminationByKubelet": Cause.KUBELET,
    "EvictionByEvictionAPI": Cause.OTHER,
    "DeletionByPodGC": Cause.OTHER,
}
# It evicts when its node runs short, preempts for a critical pod, and fails a pod that it does not admit.
_OF_KUBELET = re.compile(
    "Evicted|Preempting|OutOf.+|NodeAffinity|NodePorts|TaintToleration|NodeShutdown|UnexpectedAdmissionError"
)
_NODE_IN_MESSAGE = re.compile(r"(?:Successfully assigned \S+ to|Preempted by .* on node) (\S+)")


def cause_of(event: Event) -> Cause | None:
    """None for an Event that removes no pod."""
    if event.reporter == "kubelet":
        return Cause.KUBELET if _OF_KUBELET.fullmatch(event.reason) else None
    if event.message.startswith("Cancelling deletion"):  # The built-in controller's, with the reason of its evictions.
        return None
    return Cause.OTHER if event.message.startswith("pod evicted ") else _CAUSES.get(event.reason)  # The descheduler's.


def _is_intention(event: Event) -> bool:
    """The built-in controller writes this before it tries, and may be refused."""
    return event.message.startswith("Marking for deletion")


@dataclass
class PodHistory:
    """Of one pod, not of its namesakes."""

    namespace: str
    name: str
    pod: Pod | None = None  # If it is still there.
    events: list[Event] = field(default_factory=list)  # The oldest first.

    def add(self, event: Event) -> None:
        insort(self.events, event, key=lambda it: it.time)

    @property
    def has_ended(self) -> bool:
        return self.pod is None or self.pod.terminating or self.pod.finished

    @cached_property
    def end(self) -> Event | None:
        """What says best why it was removed. The pod's own condition stands in where no Event does."""
        if not self.has_ended or (self.pod and self.pod.phase == "Succeeded" and not self.pod.disruption):
            return None
        refused_at = max((it.time for it in self.events if it.reason == BUILT_IN_REFUSED), default=-math.inf)
        ends = [it for it in self.events if cause_of(it) and not (_is_intention(it) and it.time <= refused_at)]
        # podberth writes its own Events only of what has happened.
        best = max(
            ends, key=lambda it: (it.reason == OVERRULED, bool(it.eviction.node), not _is_intention(it)), default=None
        )
        return best or _disruption(self.pod)

    @property
    def cause(self) -> Cause:
        return (cause_of(self.end) or Cause.OTHER) if self.end else Cause.UNKNOWN

    @cached_property
    def eviction(self) -> EvictionAnnotations:
        """podberth's last word on the pod, also where another did the deleting."""
        return next((it.eviction for it in reversed(self.events) if it.eviction.node), EvictionAnnotations())

    @property
    def node(self) -> str:
        if self.pod:
            return self.pod.node_name
        in_messages = (found[1] for it in self.events if (found := _NODE_IN_MESSAGE.match(it.message)))
        return self.eviction.node or next((it.host for it in self.events if it.host), "") or next(in_messages, "")

    @property
    def began(self) -> float:
        """When it is first known to have been there."""
        created = [self.pod.created.timestamp()] if self.pod and self.pod.created else []
        return min([*created, *(it.time for it in self.events[:1])], default=-math.inf)


def pod_histories(events: Iterable[Event], pods: Iterable[Pod]) -> Iterator[PodHistory]:
    """Of the pods with an Event or a disruption; namesakes come the oldest first. `pods` are all that are there now."""
    by_name: defaultdict[tuple[str, str], list[Event]] = defaultdict(list)
    for event in events:
        if event.subject.kind == "Pod":
            by_name[event.subject.namespace, event.subject.name] += occurrences(event)
    present = {(pod.namespace, pod.name): pod for pod in pods}
    for key in dict.fromkeys([*by_name, *(key for key, pod in present.items() if pod.disruption)]):
        yield from _namesakes(*key, sorted(by_name[key], key=lambda it: it.time), present.get(key))


def occurrences(event: Event) -> list[Event]:
    """Of one that was repeated, the first and the last. No other is dated."""
    return [replace(event, time=event.first_time, count=1), event] if 0 < event.first_time < event.time else [event]


def _namesakes(namespace: str, name: str, events: list[Event], pod: Pod | None) -> list[PodHistory]:
    by_uid = {pod.uid: PodHistory(namespace, name, pod)} if pod else {}
    for event in events:
        if uid := event.subject.uid:
            (by_uid.get(uid) or by_uid.setdefault(uid, PodHistory(namespace, name))).events.append(event)
    found = sorted(by_uid.values(), key=lambda it: (it.pod is not None, it.began))
    unnamed = PodHistory(namespace, name)
    for event in events:
        if not event.subject.uid:
            (_there_at(event.time, found) or unnamed).add(event)
    found = [unnamed, *found] if unnamed.events else found
    for event in events:
        if event.count > 1 and _is_intention(event) and not event.subject.uid:
            _share_out(event, found)
    return found


def _share_out(mark: Event, namesakes: list[PodHistory]) -> None:
    """Its undated repeats go to the pods that came and went meanwhile for no other cause, if there are enough."""
    spare = mark.count - sum(any(map(_is_intention, it.events)) for it in namesakes)
    unexplained = [
        (it, min(following.began, mark.time) if following else mark.time)
        for it, following in zip_longest(namesakes, namesakes[1:])
        if it.pod is None and mark.first_time <= it.began < mark.time + 1 and not any(map(cause_of, it.events))
    ]
    for history, time in unexplained if len(unexplained) <= spare else ():
        history.add(replace(mark, time=time))


def _there_at(time: float, namesakes: list[PodHistory]) -> PodHistory | None:
    """For an Event with no UID, and a time in whole seconds. A pod that came in that second is the replacement."""
    if earlier := [it for it in namesakes if it.began < time]:
        return earlier[-1]
    # A pod that has run for hours has no Event from before its eviction.
    if not namesakes:
        return None
    first, reasons = namesakes[0], {it.reason for it in namesakes[0].events}
    is_replacement = (first.pod or "Scheduled" in reasons) and (first.began >= time + 1 or not first.has_ended)
    return None if is_replacement and BUILT_IN_REFUSED not in reasons else first


def _disruption(pod: Pod | None) -> Event | None:
    if not (pod and (mark := pod.disruption) and mark.last_transition_time):
        return None
    subject = Subject("Pod", pod.namespace, pod.name, pod.uid)
    return Event("", pod.namespace, "", subject, mark.reason, mark.message, mark.last_transition_time.timestamp())
