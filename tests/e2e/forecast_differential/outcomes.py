"""What a change comes to, in the same terms from a plan's JSON and from the cluster itself."""

from collections import Counter
from dataclasses import dataclass, field, fields

from kubernetes.utils import parse_quantity

from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.random_cluster import GANG
from tests.e2e.forecast_differential.settling import SERVED, has_failed_to_sync

# Kinds of harm that are compared one by one. The others show in the counts and in the verdict.
NAMED_HARMS = {
    "blockingBudgets",
    "brokenBudgets",
    "daemonSetsWithoutNode",
    "emptyDirLost",
    "droppedReplicas",
    "exceededQuotas",
    "lost",
    "refused",
    "stalledRollouts",
    "strandedDaemonSets",
    "unservedScheduler",
}
_ROLLOUT_FIELDS = ("template", "paused", "strategy", "updateStrategy", "ordinals")
COUNTED_HARMS = ("pending", "preempted", "lost", "emptyDirLost")


@dataclass
class Outcome:
    """Counts go by workload."""

    left: Counter  # The pods that had a node.
    who_left: set
    running: Counter
    pending: Counter
    held: Counter  # By the Eviction API.
    harms: set
    is_harmful: bool
    counts: dict = field(default_factory=dict, compare=False)  # Of the harms that are counted in pods, as observed.

    def differences(self, other):
        pairs = {one.name: (getattr(self, one.name), getattr(other, one.name)) for one in fields(self) if one.compare}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


class Before:
    """The cluster before the change."""

    def __init__(self, live):
        self.pods = {o.name(pod): pod for pod in live.all("Pod")}
        self.nodes = set(map(o.name, live.all("Node")))
        self.budgets = live.all("PodDisruptionBudget")
        self.daemon_sets = {o.name(item): item["status"] for item in live.all("DaemonSet")}
        self.shortfall = shortfall(live)
        self.objects = {o.uid(it): it for it in live.all(*o.WORKLOADS, "PodDisruptionBudget", "ResourceQuota")}
        self.stalled = {o.uid(it) for it in live.all(*o.WORKLOADS) if is_stalled(live, it)}
        live.sizes = {uid: [o.replicas(it)] for uid, it in self.objects.items() if it["kind"] in o.WORKLOADS}
        self.blocking = {o.uid(it) for it in self.budgets if _never_evicts(live, it)}

    def foreseen(self, plan):
        held = {pod["name"] for pod in plan["blocked"]}
        leaving = [pod for pod in plan["pods"] if pod["leaves"] != "never"] + plan["superseded"]
        gone = {pod["name"] for pod in leaving} - held
        kept = [pod for name, pod in self.pods.items() if name not in gone]
        pending = _by_app(pod for pod in kept if o.node_of(pod) not in self.nodes)
        running = _by_app(kept) - pending
        for placement in plan["placements"]:
            app = placement["workload"].partition("/")[2]
            (running if placement["outcome"] == "lands" else pending)[app] += 1
            pending[app] -= placement["origin"] == "waiting" and placement["name"] in self.pods
        harms = {*plan["harms"], *plan["accepted"]}
        return self._outcome(gone, running, +pending, held, harms)

    def observed(self, live, change, held):
        pods = live.all("Pod")
        self._changed = [
            it for it in live.all(*o.WORKLOADS, "PodDisruptionBudget", "ResourceQuota") if self._is_changed(it)
        ]
        self._changed_workloads = {o.name(it) for it in self._changed if it["kind"] in o.WORKLOADS}
        present = set(map(o.uid, pods))
        gone = {name for name, pod in self.pods.items() if o.uid(pod) not in present}
        nodes = set(map(o.name, live.all("Node")))
        waiting = [pod for pod in pods if o.node_of(pod) not in nodes]
        held = {o.name(pod) for pod in held or ()}
        found = self._harms(live, change, gone, self._worse_off(waiting, gone), held)
        harms = {kind for kind, amount in found.items() if amount}
        outcome = self._outcome(gone, _by_app(pods) - _by_app(waiting), _by_app(waiting), held, harms)
        outcome.counts = {kind: found[kind] for kind in COUNTED_HARMS}
        return outcome

    def _is_changed(self, item, *fields):
        old = self.objects.get(o.uid(item))
        return not old or any(
            old["spec"].get(it) != item["spec"].get(it) for it in fields or old["spec"] | item["spec"]
        )

    def _worse_off(self, waiting, gone):
        """The new Pending pods, less as many as an untouched workload already lacked: those are no harm."""
        touched = {o.app(self.pods[name]) for name in gone} | self._changed_workloads
        lacked = Counter({app: count for app, count in self.shortfall.items() if app not in touched})
        known = set(map(o.uid, self.pods.values()))
        new = [pod for pod in waiting if o.uid(pod) not in known and not pod["spec"].get("schedulingGates")]
        return [pod for app in _by_app(new) for pod in [it for it in new if o.app(it) == app][lacked[app] :]]

    def _outcome(self, gone, running, pending, held, harms):
        left = [pod for name, pod in self.pods.items() if name in gone and o.node_of(pod)]
        held = _by_app(self.pods[name] for name in held)
        return Outcome(_by_app(left), set(map(o.name, left)), running, pending, held, harms & NAMED_HARMS, bool(harms))

    def _harms(self, live, change, gone, new_waiting, held):
        reasons = {o.uid(pod): reason for pod, *_ in live.pod_history if (reason := _disruption(pod))}
        disrupted = [pod for name, pod in self.pods.items() if name in gone and o.uid(pod) in reasons]
        deleted = [pod for pod in disrupted if reasons[o.uid(pod)] != "EvictionByEvictionAPI" and o.is_ready(pod)]
        changed = {kind: [it for it in self._changed if it["kind"] == kind] for kind in o.PATHS}
        resized = {
            o.name(it)
            for it in change.edited or ()
            if it["kind"] in ("Deployment", "StatefulSet") and "replicas" not in it["spec"]
        }
        rolled = {o.name(it) for kind in o.WORKLOADS for it in changed[kind] if self._is_changed(it, *_ROLLOUT_FIELDS)}
        rolled -= {o.name(it) for it in changed["Deployment"] if it["spec"].get("paused")}
        placed = {o.uid(pod) for pod in self.pods.values() if o.node_of(pod)}
        budgets = live.all("PodDisruptionBudget")
        daemon_sets = [(item["status"], self.daemon_sets.get(o.name(item), {})) for item in live.all("DaemonSet")]
        return {
            "pending": len(new_waiting),
            "unservedScheduler": any(pod["spec"]["schedulerName"] not in SERVED for pod in new_waiting),
            "neverCreated": shortfall(live) - Counter({it: n for it, n in self.shortfall.items() if it not in rolled})
            or any(
                it["status"]["desiredNumberScheduled"] > _by_app(live.all("Pod"))[o.name(it)]
                for it in changed["DaemonSet"]
                if o.name(it) in rolled
            ),
            "cannotStart": any(
                o.node_of(pod) in live.down and o.uid(pod) not in placed and o.owner(pod)[0] != "DaemonSet"
                for pod in live.all("Pod")
            ),
            "stalledRollouts": any(
                is_stalled(live, item)
                for kind in o.WORKLOADS
                for item in changed[kind]
                if o.uid(item) not in self.stalled or self._is_changed(item, *_ROLLOUT_FIELDS)
            ),
            "preempted": sum(reasons[o.uid(pod)] == "PreemptionByScheduler" for pod in disrupted),
            "lost": sum(not o.owner(pod)[0] for pod in disrupted),
            "emptyDirLost": sum("emptyDir" in volume for pod in disrupted for volume in pod["spec"].get("volumes", [])),
            "stuckTerminating": any(
                o.uid(pod) in live.stuck and reasons[o.uid(pod)] == "EvictionByEvictionAPI" for pod in disrupted
            ),
            "brokenGangs": any(map(self._breaks_its_gang, disrupted)),
            "refused": change.refusal,
            "droppedReplicas": any(
                o.name(item) in resized and min(live.sizes[uid]) == 1 < o.replicas(item)
                for uid, item in self.objects.items()
                if item["kind"] in o.WORKLOADS
            ),
            "exceededQuotas": any(map(_is_exceeded, changed["ResourceQuota"])),
            "blockingBudgets": held
            or any(
                _never_evicts(live, it) and (o.uid(it) not in self.blocking or self._is_changed(it)) for it in budgets
            ),
            "brokenBudgets": any(
                sum(o.covers(budget, pod) for pod in deleted) > budget["status"]["disruptionsAllowed"]
                for budget in self.budgets
            )
            or any(self._has_fallen_below(live, it) for it in budgets),
            "strandedDaemonSets": any(
                now["numberMisscheduled"] > then.get("numberMisscheduled", 0) for now, then in daemon_sets
            ),
            "daemonSetsWithoutNode": any(
                not item["status"]["desiredNumberScheduled"]
                for item in changed["DaemonSet"]
                if self._is_changed(item, "template")
            ),
        }

    def _breaks_its_gang(self, pod):
        placed = sum(o.app(it) == o.app(pod) and bool(o.node_of(it)) for it in self.pods.values())
        return 1 < placed == int(pod["metadata"]["labels"].get(f"{GANG}/min-available", 0))

    def _has_fallen_below(self, live, budget):
        """By what a workload's own controller has done."""
        had = [pod for pod in self.pods.values() if o.covers(budget, pod) and o.is_ready(pod)]
        left = {o.app(pod) for pod in live.all("Pod")} - {
            o.app(pod) for pod in live.all("Pod") if o.covers(budget, pod)
        }
        is_guarded = any(o.app(pod) in self._changed_workloads - left for pod in had)
        return is_guarded and budget["status"]["currentHealthy"] < min(budget["status"]["desiredHealthy"], len(had))


def bounds(plan, kind):
    """The least and the most of a harm that the plan allows for."""
    shown = (plan["harms"] | plan["accepted"]).get(kind, 0)
    return next(((it["least"], it["most"]) for it in plan["chance"] if it["harm"] == kind), (shown, shown))


def preempted(live):
    return {o.name(pod) for pod, *_ in live.pod_history if _disruption(pod) == "PreemptionByScheduler"}


def _by_app(pods):
    return Counter(map(o.app, pods))


def _disruption(pod):
    conditions = pod["status"].get("conditions", [])
    return next((one["reason"] for one in conditions if one["type"] == "DisruptionTarget"), None)


def shortfall(live):
    wanted = Counter({o.name(item): o.replicas(item) for item in live.all("Deployment", "StatefulSet", "Job")})
    return wanted - _by_app(live.all("Pod"))


def _never_evicts(live, budget):
    """Even with all its workloads' pods Ready."""
    apps = {o.app(pod) for pod in live.all("Pod") if o.covers(budget, pod) and o.owner(pod)[0] != "DaemonSet"}
    status, least = budget["status"], budget["spec"].get("minAvailable")
    if has_failed_to_sync(budget):
        return bool(apps)
    if isinstance(least, int):
        sizes = {o.name(it): o.replicas(it) for it in live.all(*o.WORKLOADS)}
        return 0 < sum(sizes.get(app, 1) for app in apps) <= least
    return bool(apps) and status["desiredHealthy"] >= status["expectedPods"]


def _is_exceeded(quota):
    hard, used = quota["spec"].get("hard", {}), quota["status"].get("used", {})
    return any(parse_quantity(amount) > parse_quantity(hard[name]) for name, amount in used.items())


def is_stalled(live, workload):
    """Whether it has pods of an older template, which its strategy should replace."""
    spec, pods = workload["spec"], [pod for pod in live.all("Pod") if o.app(pod) == o.name(workload)]
    strategy = spec.get("updateStrategy", {})
    if workload["kind"] == "Job" or spec.get("paused") or strategy.get("type") == "OnDelete":
        return False
    if workload["kind"] == "Deployment":
        return workload["status"].get("updatedReplicas", 0) < len(pods)
    revisions = [it for it in live.all("ControllerRevision") if o.owner(it)[1] == o.uid(workload)]
    latest = o.name(max(revisions, key=lambda it: it["revision"]))
    first = o.ordinals(workload).start + strategy.get("rollingUpdate", {}).get("partition", 0)
    return any(
        not latest.endswith(labels["controller-revision-hash"])
        and int(labels.get("apps.kubernetes.io/pod-index", 0)) >= first
        for labels in (pod["metadata"]["labels"] for pod in pods)
    )
