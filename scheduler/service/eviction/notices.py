"""What operators are told of countdowns and evictions: Events on the pod, log lines and counters."""

from datetime import datetime

from msgspec.structs import replace

from scheduler.eviction.deadline import Deadline
from scheduler.eviction.event_annotations import BUILT_IN_REFUSED, EvictionAnnotations
from scheduler.eviction.holds import api_time, show_time
from scheduler.eviction.scope import Evict
from scheduler.model.pod import Pod
from scheduler.service.context import Context
from scheduler.service.telemetry.events import Events


class Notices:
    def __init__(self, context: Context, events: Events) -> None:
        self._context = context
        self._events = events

    def countdown(self, pod: Pod, before: Deadline | None, after: Deadline | None) -> None:
        log = self._context.log
        if after is None:
            if before is not None:
                self._say(pod, before, "TaintCountdownCancelled", f"No longer to be evicted for {self._terms(before)}")
                log.info("countdown cancelled", pod=pod.key, taint=str(before.taint))
        elif before is None:
            if after.toleration is not None:
                self._say(pod, after, "TaintCountdownStarted", f"To be evicted for {self._terms(after)}", warning=True)
                log.info("countdown started", pod=pod.key, taint=str(after.taint), at=show_time(self._date(after)))
        elif abs(after.at - before.at) >= 0.5:
            note = f"Now to be evicted for {self._terms(after)} (was {show_time(self._date(before))})"
            self._say(pod, after, "TaintCountdownMoved", note, warning=True)
            log.info("countdown moved", pod=pod.key, taint=str(after.taint), at=show_time(self._date(after)))

    def evicted(self, pod: Pod, deadline: Deadline) -> None:
        late = self._context.clock.now() - deadline.at
        self._context.metrics.evicted(pod, late)
        note = f"Evicted from {pod.node_name} for {self._terms(deadline)}"
        self._say(pod, deadline, "TaintManagerEviction", note, with_origin=True)
        self._context.log.info("evicted", **self._fields(pod, deadline), late=round(late, 3))

    def would_evict(self, pod: Pod, deadline: Deadline) -> None:
        note = f"Would be evicted now for {self._terms(deadline)}"
        self._say(pod, deadline, "TaintEvictionDryRun", note, with_origin=True)
        self._context.log.info("would evict", **self._fields(pod, deadline))

    def held(self, pod: Pod, deadline: Deadline, why: str, *, until_resume: bool) -> None:
        note = f"Eviction for {self._terms(deadline)} waits: {why}" + "; `podberth resume` lets it go on" * until_resume
        self._say(pod, deadline, "TaintEvictionHeld", note, why=why, until_resume=until_resume, warning=True)
        self._context.log.info("eviction held", **self._fields(pod, deadline), why=why)

    def failed(self, pod: Pod, deadline: Deadline, why: str) -> None:
        note = f"Eviction for {self._terms(deadline)} is overdue and will be retried: {why}"
        self._say(pod, deadline, "TaintEvictionFailed", note, why=why, warning=True)
        self._context.log.warning("eviction failed", pod=pod.key, node=pod.node_name, error=why)

    def lost(self, pod: Pod, deadline: Deadline, by: str) -> None:
        why = f"{by} ignores budgets, pacing, pause and the brake"
        self._context.metrics.held_pods_lost.inc()
        note = f"Removed by another for taint {deadline.taint}: {why}"
        self._say(pod, deadline, "TaintEvictionOverruled", note, why=why, warning=True, with_origin=True)
        self._context.log.warning("held pod deleted", **self._fields(pod, deadline), by=by, why=why)

    def built_in_refused(self, pod: Pod) -> None:
        note = "The built-in taint controller was refused: podberth decides when this pod is evicted"
        self._events.emit(pod, BUILT_IN_REFUSED, "Evicting", note)

    def refused_pod_deleted(self, pod: Pod) -> None:
        self._context.metrics.refused_pods_deleted.inc()
        note = f"Deleted: the kubelet of {pod.node_name} failed it for a NoExecute taint that it does not tolerate"
        annotations = EvictionAnnotations(pod.node_name, _owner_of(pod)).as_strings()
        self._events.emit(pod, "TaintRefusedPodDeleted", "Evicting", note, annotations=annotations)
        self._context.log.info("refused pod deleted", pod=pod.key, node=pod.node_name)

    def _fields(self, pod: Pod, deadline: Deadline) -> dict[str, object]:
        facts = self._annotations(pod, deadline)
        return {
            "pod": pod.key,
            "node": pod.node_name,
            "taint": facts.taint,
            "toleration": facts.toleration or None,
            "taint_manager": facts.taint_manager or None,
            "taint_time": facts.taint_time and show_time(facts.taint_time),
            "taint_watched": deadline.origin.watched,
        }

    def _say(
        self,
        pod: Pod,
        deadline: Deadline,
        reason: str,
        note: str,
        *,
        why: str = "",
        until_resume: bool = False,
        warning: bool = False,
        with_origin: bool = False,
    ) -> None:
        annotations = replace(self._annotations(pod, deadline), why=why, until_resume="true" * until_resume)
        if with_origin and (origin := annotations.describe_origin()):
            note += f". {origin}"
        if self._context.settings.evict is Evict.DRY_RUN:
            note += " (dry run)"
        self._events.emit(pod, reason, "Evicting", note, warning=warning, annotations=annotations.as_strings())

    def _annotations(self, pod: Pod, deadline: Deadline) -> EvictionAnnotations:
        origin = deadline.origin
        return EvictionAnnotations(
            node=pod.node_name,
            owner=_owner_of(pod),
            taint=str(deadline.taint),
            toleration=str(deadline.toleration or ""),
            deadline=self._date(deadline),
            taint_manager=origin.manager,
            taint_time=None if origin.time is None else api_time(origin.time),
            taint_watched="true" * origin.watched,
        )

    def _terms(self, deadline: Deadline) -> str:
        toleration = f"toleration {deadline.toleration}" if deadline.toleration else "no toleration"
        return f"taint {deadline.taint}, with {toleration}, deadline {show_time(self._date(deadline))}"

    def _date(self, deadline: Deadline) -> datetime:
        """By the API server's clock, like every other date that `kubectl describe` shows."""
        return api_time(deadline.at - self._context.api.server_offset())


def _owner_of(pod: Pod) -> str:
    return f"{pod.owner.kind}/{pod.owner.name}" if pod.owner else ""
