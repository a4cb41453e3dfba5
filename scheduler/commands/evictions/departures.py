"""`evictions --since`: the pods that went, and why."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from scheduler.commands.documents import Document, PodName
from scheduler.commands.evictions.pod_history import OVERRULED, STOPPED, Cause, PodHistory, occurrences, pod_histories
from scheduler.commands.evictions.records import Event
from scheduler.eviction.holds import api_time, show_time
from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import NO_EXECUTE
from scheduler.workloads.owners import WorkloadKey, owners_of

EVENT_TTL = 3600  # The API server's default.
_CORDONED = {"NodeNotSchedulable": True, "NodeSchedulable": False}
_CORDON_NOTICED_WITHIN = 12  # A kubelet looks at its node every 10 s, and a drain does not wait for that.

# How Kubernetes names what controllers make: a prefix, cut to length, and five random characters.
_PREFIX_LENGTH = 58
_GENERATED = re.compile(r"(.+)[2456789bcdfghj-np-tv-xz]{5}")
_MADE_BY = {
    "ReplicaSet": ("Deployment", re.compile(r"(.+)-[4-9bcdf]{6,10}")),
    "Job": ("CronJob", re.compile(r"(.+)-\d{8}")),
}


class Departure(PodName):
    workload: str | None
    node: str | None
    at: str
    cause: Cause
    reported_by: str | None
    why: str
    taint: str | None
    preemptor: str | None
    user: str | None
    terminating: bool


class HistoryDocument(Document):
    since: str
    history: list[Departure]
    warnings: Sequence[str]


class Departures:
    """From Events, and the pods and nodes that are there now."""

    def __init__(self, records: Iterable[Record], controllers: Iterable[WorkloadKey] = ()) -> None:
        """`controllers` may have had pods, though they have none now."""
        self._events, self._pods, self._nodes = list[Event](), list[Pod](), dict[str, Node]()
        self._cordons: defaultdict[str, list[tuple[float, bool]]] = defaultdict(list)
        for record in records:
            match record:
                case Pod():
                    self._pods.append(record)
                case Node():
                    self._nodes[record.name] = record
                case Event() if record.reason in _CORDONED:
                    self._cordons[record.subject.name] += [
                        (it.time, _CORDONED[it.reason]) for it in occurrences(record)
                    ]
                case Event():
                    self._events.append(record)
        one_of_each = {(pod.namespace, pod.owner): pod for pod in self._pods}.values()
        known = [*controllers, *(key for pod in one_of_each for key in owners_of(pod)[:1])]
        self._controllers = {(it.namespace, f"{it.name}-"[:_PREFIX_LENGTH]): it for it in known}

    def since(self, time: float) -> list[Departure]:
        """The latest first."""
        found = (self._departure(it) for it in pod_histories(self._events, self._pods) if it.has_ended)
        return _latest_first((it for it in found if it), time)

    def of(self, kind: str | None, name: str) -> list[Departure]:
        """Those of a workload, or of one pod's name. A kind of None is any."""

        def is_meant(history: PodHistory) -> bool:
            keys = [WorkloadKey("", "Pod", history.name), *self._owners(history)]
            return any(key.name == name and kind in (None, key.kind) for key in keys)

        found = map(self._departure, filter(is_meant, pod_histories(self._events, self._pods)))
        return _latest_first(filter(None, found), 0)

    def _departure(self, history: PodHistory) -> Departure | None:
        end, cause, eviction = history.end, history.cause, history.eviction
        if end is None and (end := self._stopped_under_cordon(history)):
            cause = Cause.CORDON
        if end is None:
            return None
        owners = [key for key in self._owners(history) if key.kind not in ("CronJob", "Rollout")]
        return Departure(
            *(history.namespace, history.name, str(owners[-1]) if owners else None, history.node or None),
            *(show_time(api_time(end.time)), cause, end.reporter or None, self._why(history, end, cause)),
            eviction.taint or None if cause is Cause.TAINT else None,
            end.related or None if cause is Cause.PREEMPTION else None,
            end.eviction.user or None,
            bool(history.pod and history.pod.terminating),
        )

    def _stopped_under_cordon(self, history: PodHistory) -> Event | None:
        stop = next((it for it in reversed(history.events) if it.reason == STOPPED), None)
        # A container that fails a probe is stopped too, with another message.
        if not stop or not stop.message.startswith("Stopping") or (history.pod and not history.pod.terminating):
            return None
        changes = sorted(it for it in self._cordons.get(stop.host, ()) if it[0] <= stop.time + _CORDON_NOTICED_WITHIN)
        before = [is_cordoned for time, is_cordoned in changes if time < stop.time]
        return stop if any([*before[-1:], *(it for _, it in changes[len(before) :])]) else None

    def _why(self, history: PodHistory, end: Event, cause: Cause) -> str:
        match cause:
            case Cause.TAINT:
                return self._why_for_taint(history, end)
            case Cause.PREEMPTION:
                return f"preempted for {end.related or 'a pod of higher priority'}"
            case Cause.COMMAND if end.eviction.command:
                return f"podberth {end.eviction.command}, run by {end.eviction.user}: {end.eviction.why}"
            case Cause.CORDON:
                return "stopped while its node was cordoned, as by kubectl drain"
        return end.message.strip() or end.reason

    def _why_for_taint(self, history: PodHistory, end: Event) -> str:
        if (it := history.eviction).taint:
            why = f"taint {it.taint}, " + (
                f"after its toleration {it.toleration}" if it.toleration else "not tolerated"
            )
            why += f"; set by {it.taint_manager}" if it.taint_manager and it.taint_watched else ""
            return why + (f"; {it.why}" if end.reason == OVERRULED else "")
        if end.eviction.node:
            return end.message
        # The built-in controller does not say which taint it was.
        node = self._nodes.get(history.node)
        if taints := [str(taint) for taint in node.taints if taint.effect == NO_EXECUTE] if node else ():
            return f"a NoExecute taint; the node now has {', '.join(taints)}"
        was_down = any(event.reason == "NodeNotReady" for event in history.events)
        return "a NoExecute taint" + "; its node had stopped being Ready" * was_down

    def _owners(self, history: PodHistory) -> list[WorkloadKey]:
        """Its controller, and then that one's. For a pod that is gone, often only the name tells."""
        if history.pod:
            return owners_of(history.pod)
        kind, _, name = history.eviction.owner.partition("/")
        own = WorkloadKey(history.namespace, kind, name) if name else None
        if not (own := own if history.eviction.node else self._controller_by_name(history.namespace, history.name)):
            return []
        if own.kind in _MADE_BY and (made := _MADE_BY[own.kind][1].fullmatch(own.name)):
            return [own, WorkloadKey(own.namespace, _MADE_BY[own.kind][0], made[1])]
        return [own]

    def _controller_by_name(self, namespace: str, pod_name: str) -> WorkloadKey | None:
        numbered = self._controllers.get((namespace, pod_name.rstrip("0123456789")[:_PREFIX_LENGTH]))
        if numbered and numbered.kind == "StatefulSet" and re.fullmatch(r"-\d+", pod_name.removeprefix(numbered.name)):
            return numbered
        if not (generated := _GENERATED.fullmatch(pod_name)):
            return None
        prefix = generated[1]
        if (known := self._controllers.get((namespace, prefix))) and known.kind != "StatefulSet":
            return known
        for kind, (_, pattern) in _MADE_BY.items():
            if pattern.fullmatch(name := prefix.removesuffix("-")):
                return WorkloadKey(namespace, kind, name)
        indexed = self._controllers.get((namespace, re.sub(r"\d+-$", "", prefix)))
        return indexed if indexed and indexed.kind == "Job" else None


def _latest_first(departures: Iterable[Departure], since: float) -> list[Departure]:
    earliest = show_time(api_time(max(since, 0)))
    in_order = sorted((it for it in departures if it.at >= earliest), key=lambda it: (it.namespace, it.name))
    return sorted(in_order, key=lambda it: it.at, reverse=True)
