"""Prometheus metrics: kube-scheduler's names where they mean the same, and no label for each pod or node."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from scheduler.model.pod import Pod
from scheduler.placement.outcomes import Booking

RESULTS = ("scheduled", "unschedulable", "error")
MAX_NAMESPACES = 100  # That get a series of their own.
OTHER_NAMESPACES = "_other"  # No namespace can have this name.


def _doubling(start: float, count: int) -> list[float]:
    return [start * 2**step for step in range(count)]


class Metrics:
    """Counters and histograms. Gauges are worked out when they are scraped, in `gauges.py`."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._attempts = self._counter(
            "scheduler_schedule_attempts_total", "Attempts to place a pod.", "result", "profile"
        )
        self._attempt_duration = self._histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "From the start of an attempt to its Binding or its failure.",
            _doubling(0.001, 15),
            "result",
            "profile",
        )
        self.algorithm_duration = self._histogram(
            "scheduler_scheduling_algorithm_duration_seconds", "One decision.", _doubling(0.001, 15)
        )
        self._pod_duration = self._histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "From entering the queue to being bound.",
            _doubling(0.01, 20),
            "attempts",
        )
        self._pod_attempts = self._histogram(
            "scheduler_pod_scheduling_attempts", "Attempts that it took to bind a pod.", _doubling(1, 5)
        )
        self.waits = self._histogram(
            "podberth_wait_seconds",
            "From creation to a node, for the pods that were unschedulable first.",
            _doubling(1, 20),
            "reserved",
        )
        for reserved in ("true", "false"):
            self.waits.labels(reserved)
        self.preemption_attempts = self._counter("scheduler_preemption_attempts_total", "Searches for victims.")
        self.preemption_victims = self._histogram(
            "scheduler_preemption_victims", "Victims chosen for one pod.", _doubling(1, 7)
        )
        self._deletions = self._counter("taint_eviction_controller_pod_deletions_total", "Pods evicted for a taint.")
        self._evictions = self._counter("podberth_evictions_total", "Pods evicted for a taint.")
        self._namespace_evictions = self._counter(
            "podberth_namespace_evictions_total", "Pods evicted for a taint, by namespace.", "pod_namespace"
        )
        self._namespaces: set[str] = set()
        self._lateness = self._histogram(
            "podberth_eviction_lateness_seconds", "From a deadline to the eviction.", _doubling(0.015625, 18)
        )
        self.held_pods_lost = self._counter(
            "podberth_held_pods_lost_total", "Pods that others removed despite budgets, pacing, pause or the brake."
        )
        self.refused_pods_deleted = self._counter(
            "podberth_refused_pods_deleted_total", "Pods deleted after a kubelet failed them for a taint."
        )
        self.overfull_nodes = self._counter(
            "podberth_overfull_nodes_total", "Times that another scheduler's pod overfilled a node that has our pods."
        )
        self.reviews = self._counter(
            "podberth_webhook_reviews_total", "Writes of others that the webhook has judged.", "kind", "result"
        )
        self.review_duration = self._histogram(
            "podberth_webhook_review_duration_seconds", "Judging one review.", _doubling(0.000125, 15)
        )
        self.rule_warnings = self._counter(
            "podberth_rule_warnings_total", "Faults that a rule has noticed in the cluster.", "reason"
        )
        self.events_dropped = self._counter("podberth_events_dropped_total", "Events that were never delivered.")

    def declare_profile(self, name: str) -> None:
        """A series that starts at zero lets `rate()` see its first increase."""
        for result in RESULTS:
            self._attempts.labels(result, name)
            self._attempt_duration.labels(result, name)
        self._pod_duration.labels("1")

    def attempted(self, pod: Pod, result: str, seconds: float) -> None:
        self._attempts.labels(result, pod.shape.scheduler_name).inc()
        self._attempt_duration.labels(result, pod.shape.scheduler_name).observe(seconds)

    def bound(self, booking: Booking, now: float) -> None:
        attempts = booking.queued.attempts
        self.attempted(booking.pod, "scheduled", now - booking.decided_at)
        self._pod_attempts.observe(attempts)
        self._pod_duration.labels(str(attempts) if attempts < 15 else "15+").observe(now - booking.queued.since)

    def evicted(self, pod: Pod, late: float) -> None:
        if len(self._namespaces) < MAX_NAMESPACES:
            self._namespaces.add(pod.namespace)
        self._namespace_evictions.labels(pod.namespace if pod.namespace in self._namespaces else OTHER_NAMESPACES).inc()
        self._deletions.inc()
        self._evictions.inc()
        self._lateness.observe(late)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str, buckets: list[float], *labels: str) -> Histogram:
        return Histogram(name, meaning, labels, registry=self.registry, buckets=buckets)
