"""What operators are told of countdowns and evictions: Events on the pod, log lines and counters."""

from datetime import UTC, datetime

from scheduler.eviction.deadline import Deadline
from scheduler.model.pod import Pod
from scheduler.service.context import Context
from scheduler.service.events import Events
from scheduler.service.settings import Evict

_LAST_DATE = 253402300799  # The end of the year 9999.


class Notices:
    def __init__(self, context: Context, events: Events) -> None:
        self._context = context
        self._events = events

    def countdown(self, pod: Pod, before: Deadline | None, after: Deadline | None) -> None:
        if after is None:
            if before is not None:
                self._say(pod, "TaintCountdownCancelled", f"No longer to be evicted for {self._terms(before)}")
                self._context.log.info("countdown cancelled", pod=pod.key, taint=str(before.taint))
        elif before is None:
            if after.toleration is not None:
                self._say(pod, "TaintCountdownStarted", f"To be evicted for {self._terms(after)}", warning=True)
                self._context.log.info("countdown started", pod=pod.key, taint=str(after.taint), at=self._date(after))
        elif abs(after.at - before.at) >= 0.5:
            note = f"Now to be evicted for {self._terms(after)} (was {self._date(before)})"
            self._say(pod, "TaintCountdownMoved", note, warning=True)
            self._context.log.info("countdown moved", pod=pod.key, taint=str(after.taint), at=self._date(after))

    def evicted(self, pod: Pod, deadline: Deadline) -> None:
        late = self._context.clock.now() - deadline.at
        self._context.metrics.evicted(late)
        self._say(pod, "TaintManagerEviction", f"Evicted from {pod.node_name} for {self._terms(deadline)}")
        self._log("evicted", pod, deadline, late=round(late, 3))

    def would_evict(self, pod: Pod, deadline: Deadline) -> None:
        self._say(pod, "TaintEvictionDryRun", f"Would be evicted now for {self._terms(deadline)}")
        self._log("would evict", pod, deadline)

    def held(self, pod: Pod, deadline: Deadline, why: str) -> None:
        self._say(pod, "TaintEvictionHeld", f"Eviction for {self._terms(deadline)} waits: {why}", warning=True)
        self._log("eviction held", pod, deadline, why=why)

    def failed(self, pod: Pod, deadline: Deadline, why: str) -> None:
        note = f"Eviction for {self._terms(deadline)} is overdue and will be retried: {why}"
        self._say(pod, "TaintEvictionFailed", note, warning=True)
        self._context.log.warning("eviction failed", pod=pod.key, node=pod.node_name, error=why)

    def lost_to_builtin(self, pod: Pod) -> None:
        why = "the built-in taint-eviction-controller is on, and it ignores budgets and pacing"
        self._context.metrics.held_pods_lost.inc()
        self._say(pod, "TaintEvictionOverruled", f"Deleted by another: {why}", warning=True)
        self._context.log.warning("held pod deleted", pod=pod.key, node=pod.node_name, why=why)

    def _log(self, event: str, pod: Pod, deadline: Deadline, **more: object) -> None:
        toleration = str(deadline.toleration) if deadline.toleration else None
        self._context.log.info(
            event, pod=pod.key, node=pod.node_name, taint=str(deadline.taint), toleration=toleration, **more
        )

    def _say(self, pod: Pod, reason: str, note: str, *, warning: bool = False) -> None:
        dry = " (dry run)" if self._context.settings.evict is Evict.DRY_RUN else ""
        self._events.emit(pod, reason, "Evicting", note + dry, warning=warning)

    def _terms(self, deadline: Deadline) -> str:
        toleration = f"toleration {deadline.toleration}" if deadline.toleration else "no toleration"
        return f"taint {deadline.taint}, with {toleration}, deadline {self._date(deadline)}"

    def _date(self, deadline: Deadline) -> str:
        """By the API server's clock, like every other date that `kubectl describe` shows."""
        seconds = min(deadline.at - self._context.api.server_offset(), _LAST_DATE)
        return datetime.fromtimestamp(max(seconds, 0), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
