"""Metrics that describe the present, worked out when they are scraped."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler.kube.client import Client
from scheduler.model.quantity import CPU
from scheduler.placement.reservations.ends import requested
from scheduler.placement.reservations.standing import WhyNot
from scheduler.service.service import Service
from scheduler.service.telemetry.metrics import MAX_NAMESPACES, OTHER_NAMESPACES

OVERDUE_SECONDS = 5.0


class Gauges(Collector):
    def __init__(self, service: Service, clients: Sequence[Client]) -> None:
        self._service = service
        self._context = service.context
        self._clients = clients

    def collect(self) -> Iterator[Metric]:
        from importlib.metadata import version  # Slow to import.

        context, settings = self._context, self._context.settings
        leads, now = context.leads(), context.clock.now()
        info = GaugeMetricFamily("podberth_info", "The version, and whose pods it evicts.", labels=["version", "evict"])
        info.add_metric([version("podberth"), settings.evict.value], 1)
        yield info
        yield GaugeMetricFamily("podberth_leader", "1 on the replica that leads.", int(leads))
        lease = settings.lease.name if settings.lease else settings.name
        yield _labelled("leader_election_master_status", "1 on the replica that leads.", "name", {lease: leads})
        cluster = context.cluster
        booked = len(self._service.scheduling.scheduler.bookings)
        sizes = {"nodes": len(cluster.nodes), "pods": len(cluster.placed), "assumed_pods": booked}
        yield _labelled("scheduler_cache_size", "Objects in the cluster table.", "type", sizes)
        staleness = {reflector.kind.resource: now - reflector.heard_at for reflector in self._service.reflectors}
        yield _labelled("podberth_watch_staleness_seconds", "Since a watch last heard anything.", "resource", staleness)
        yield from self._requests()
        # A standby reports zeros, so that a sum over replicas counts each pod once.
        yield from self._pending(leads, now)
        yield from self._reservations(leads)
        yield from self._evictions(leads, now)
        yield from self._holds(leads)
        yield from self._sharing()

    def _requests(self) -> Iterator[Metric]:
        replies = sum((client.replies for client in self._clients), Counter())
        requests = CounterMetricFamily("rest_client_requests", "Requests to the API server.", labels=["code", "method"])
        for (method, status), count in sorted(replies.items()):
            requests.add_metric([str(status or "<error>"), method], count)
        yield requests
        errors = sum(count for (_, status), count in replies.items() if status in (0, 401, 403) or status >= 500)
        yield CounterMetricFamily("podberth_api_errors", "Requests that got no reply, 401, 403 or 5xx.", errors)

    def _pending(self, leads: bool, now: float) -> Iterator[Metric]:
        scheduler = self._service.scheduling.scheduler
        queue = scheduler.queue
        by_rule = {rule.name: 0 for profile in scheduler.profiles.values() for rule in profile.filters}
        by_queue = dict.fromkeys(("active", "backoff", "unschedulable", "gated"), 0)
        by_namespace: Counter[str] = Counter()
        oldest = 0.0
        if leads:
            for entry in queue.parked.values():
                by_queue["unschedulable"] += len(entry.members)
                for rule in entry.diagnosis.rules if entry.diagnosis else ():
                    by_rule[rule] = by_rule.get(rule, 0) + len(entry.members)
            by_queue["backoff"] = len(queue.backing_off)
            by_queue["active"] = len(queue) - by_queue["unschedulable"] - by_queue["backoff"]
            unbound = [
                pod for pod in scheduler.cluster.unbound.values() if pod.shape.scheduler_name in scheduler.profiles
            ]
            by_queue["gated"] = sum(bool(pod.shape.gates) for pod in unbound)
            waiting = list(filter(scheduler.is_ours_to_place, unbound))
            by_namespace.update(pod.namespace for pod in waiting)
            if born := [pod.created for pod in waiting if pod.created]:
                oldest = max(now - self._context.api.server_offset() - min(born).timestamp(), 0)
        yield _labelled("scheduler_pending_pods", "Pods that have no node, by queue.", "queue", by_queue)
        yield _labelled("podberth_pending_pods", "Unschedulable pods that each rule keeps off a node.", "rule", by_rule)
        yield GaugeMetricFamily("podberth_oldest_pending_pod_age_seconds", "Gated pods are left out.", oldest)
        meaning = "Pods that have no node, by namespace. Gated pods are left out."
        yield _labelled("podberth_namespace_pending_pods", meaning, "pod_namespace", _bounded(by_namespace))

    def _reservations(self, leads: bool) -> Iterator[Metric]:
        scheduler = self._service.scheduling.scheduler
        cluster, in_force = scheduler.cluster, scheduler.state.reservations.of.values() if leads else ()
        waiters = dict.fromkeys(("held", *(why.name.lower() for why in WhyNot)), 0)
        for standing in {it.place: it for it in scheduler.reviews.planner.standings.values()}.values() if leads else ():
            waiters[standing.why_not.name.lower() if standing.why_not else "held"] += 1
        meaning = "Pods and gangs that have waited for --reserve-after, by whether room is held for them or why not."
        yield _labelled("podberth_waiters", meaning, "state", waiters)
        pods_on = {name: pods for it in in_force for name, pods in it.pods_on.items() if name in cluster.nodes.rows}
        yield GaugeMetricFamily("podberth_reserved_nodes", "Nodes on which room is held.", len(pods_on))
        idle = Counter({CPU: 0})
        for name, pods in pods_on.items():
            for resource in {resource for pod in pods for resource, _ in pod.demand.requests}:
                free = max(cluster.usage.free(cluster.nodes.rows[name], resource), 0)
                idle[resource] += min(free, requested(pods, resource))
        amounts = {resource: amount / 1000 if resource == CPU else amount for resource, amount in idle.items()}
        yield _labelled(
            "podberth_reserved_idle", "Held room that is free now: cores, bytes or units.", "resource", amounts
        )

    def _evictions(self, leads: bool, now: float) -> Iterator[Metric]:
        evictor = self._service.evictor
        held, dealt_with = evictor.held(), evictor.dealt_with()
        running = evictor.countdowns.running if leads else {}
        late = {uid: now - deadline.at for uid, (_, deadline) in running.items() if uid not in dealt_with}
        due = {uid for uid, seconds in late.items() if seconds >= 0}
        overdue = sum(late[uid] > OVERDUE_SECONDS for uid in due - held)
        yield GaugeMetricFamily("podberth_evictions_counting_down", "Deadlines still ahead.", len(late) - len(due))
        yield GaugeMetricFamily("podberth_evictions_due", "Pods past their deadline.", len(due))
        yield GaugeMetricFamily("podberth_evictions_held", "Due, and held on purpose.", len(due & held))
        yield GaugeMetricFamily("podberth_evictions_overdue", "Due for over 5 s, and not held.", overdue)
        meaning = "Nodes where pods fell due in the last ten minutes, for a taint that is no node failure."
        yield GaugeMetricFamily("podberth_evicting_nodes", meaning, evictor.evicting_nodes() if leads else 0)

    def _sharing(self) -> Iterator[Metric]:
        service = self._service
        yield GaugeMetricFamily(
            "podberth_webhook_enabled", "1 with --webhook-url.", bool(self._context.settings.webhook)
        )
        meaning = "1 on the leader while the API server calls the webhook."
        yield GaugeMetricFamily("podberth_webhook_called", meaning, service.probe.is_called)
        meaning = "Times that a pod or gang began to leave room to another scheduler's pod."
        yield CounterMetricFamily("podberth_turns_given", meaning, service.scheduling.turns.given)

    def _holds(self, leads: bool) -> Iterator[Metric]:
        holds = self._service.holds
        yield GaugeMetricFamily("podberth_paused", "1 from `podberth pause` to `podberth resume`.", bool(holds.pause))
        yield GaugeMetricFamily("podberth_brake_engaged", "1 until `podberth resume`.", holds.state.brake.engaged)
        limit, counted = (holds.brake_limit, len(holds.counted_nodes())) if leads else (0, 0)
        yield GaugeMetricFamily("podberth_brake_limit_nodes", "The brake's limit, or 0 if it is off.", limit)
        yield GaugeMetricFamily("podberth_brake_nodes", "Nodes that count against the brake's limit.", counted)


def _bounded(by_namespace: Counter[str]) -> dict[str, int]:
    largest = dict(by_namespace.most_common(MAX_NAMESPACES))
    return largest | {OTHER_NAMESPACES: by_namespace.total() - sum(largest.values())}


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
