"""What a change comes to, in the same terms from a plan's JSON and from the cluster itself."""

from collections import Counter
from dataclasses import dataclass, field, fields

from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.settling import SERVED

# Kinds of harm that are compared one by one. The others show in the counts and in the verdict.
NAMED_HARMS = {
    "blockingBudgets",
    "brokenBudgets",
    "daemonSetsWithoutNode",
    "emptyDirLost",
    "lost",
    "stalledRollouts",
    "strandedDaemonSets",
    "unservedScheduler",
}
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
        self.budgets = live.all("PodDisruptionBudget")
        self.daemon_sets = {o.name(item): item["status"] for item in live.all("DaemonSet")}
        self.shortfall = _shortfall(live)

    def foreseen(self, plan):
        held = {pod["name"] for pod in plan["blocked"]}
        leaving = [pod for pod in plan["pods"] if pod["leaves"] != "never"] + plan["superseded"]
        gone = {pod["name"] for pod in leaving} - held
        kept = [pod for name, pod in self.pods.items() if name not in gone]
        running, pending = _by_app(filter(o.node_of, kept)), _by_app(pod for pod in kept if not o.node_of(pod))
        for placement in plan["placements"]:
            app = placement["workload"].partition("/")[2]
            (running if placement["outcome"] == "lands" else pending)[app] += 1
            pending[app] -= placement["origin"] == "waiting" and placement["name"] in self.pods
        harms = {*plan["harms"], *plan["accepted"]}
        return self._outcome(gone, running, +pending, held, harms)

    def observed(self, live, change, held):
        pods = live.all("Pod")
        present = set(map(o.uid, pods))
        gone = {name for name, pod in self.pods.items() if o.uid(pod) not in present}
        waiting = [pod for pod in pods if not o.node_of(pod)]
        held = {o.name(pod) for pod in held or ()}
        found = self._harms(live, change, gone, self._worse_off(waiting, change, gone), held)
        harms = {kind for kind, amount in found.items() if amount}
        outcome = self._outcome(gone, _by_app(filter(o.node_of, pods)), _by_app(waiting), held, harms)
        outcome.counts = {kind: found[kind] for kind in COUNTED_HARMS}
        return outcome

    def _worse_off(self, waiting, change, gone):
        """The new Pending pods, less as many as an untouched workload already lacked: those are no harm."""
        touched = {o.app(self.pods[name]) for name in gone} | set(map(o.name, change.manifests))
        lacked = Counter({app: count for app, count in self.shortfall.items() if app not in touched})
        known = set(map(o.uid, self.pods.values()))
        new = [pod for pod in waiting if o.uid(pod) not in known]
        return [pod for app in _by_app(new) for pod in [it for it in new if o.app(it) == app][lacked[app] :]]

    def _outcome(self, gone, running, pending, held, harms):
        left = [pod for name, pod in self.pods.items() if name in gone and o.node_of(pod)]
        held = _by_app(self.pods[name] for name in held)
        return Outcome(_by_app(left), set(map(o.name, left)), running, pending, held, harms & NAMED_HARMS, bool(harms))

    def _harms(self, live, change, gone, new_waiting, held):
        reasons = {o.uid(pod): reason for pod, *_ in live.pod_history if (reason := _disruption(pod))}
        disrupted = [pod for name, pod in self.pods.items() if name in gone and o.uid(pod) in reasons]
        deleted = [pod for pod in disrupted if reasons[o.uid(pod)] != "EvictionByEvictionAPI" and o.is_ready(pod)]
        applied = {o.name(manifest) for manifest in change.manifests}
        daemon_sets = [(item["status"], self.daemon_sets.get(o.name(item), {})) for item in live.all("DaemonSet")]
        return {
            "pending": len(new_waiting),
            "unservedScheduler": any(pod["spec"]["schedulerName"] not in SERVED for pod in new_waiting),
            "neverCreated": _shortfall(live) - self.shortfall,
            "stalledRollouts": any(
                is_stalled(live, item) for item in live.all(*o.WORKLOADS) if o.name(item) in applied
            ),
            "preempted": sum(reasons[o.uid(pod)] == "PreemptionByScheduler" for pod in disrupted),
            "lost": sum(not o.owner(pod)[0] for pod in disrupted),
            "emptyDirLost": sum("emptyDir" in volume for pod in disrupted for volume in pod["spec"].get("volumes", [])),
            "blockingBudgets": held,
            "brokenBudgets": any(
                sum(o.covers(budget, pod) for pod in deleted) > budget["status"]["disruptionsAllowed"]
                for budget in self.budgets
            ),
            "strandedDaemonSets": any(
                now["numberMisscheduled"] > then.get("numberMisscheduled", 0) for now, then in daemon_sets
            ),
            "daemonSetsWithoutNode": any(
                not item["status"]["desiredNumberScheduled"]
                for item in live.all("DaemonSet")
                if o.name(item) in applied
            ),
        }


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


def _shortfall(live):
    wanted = Counter({o.name(item): o.replicas(item) for item in live.all("Deployment", "StatefulSet", "Job")})
    return wanted - _by_app(live.all("Pod"))


def is_stalled(live, workload):
    """Whether it has pods of an older template, which its strategy should replace."""
    strategy = workload["spec"].get("updateStrategy", {})
    partition = strategy.get("rollingUpdate", {}).get("partition", 0)
    return strategy.get("type") != "OnDelete" and any(
        pod["spec"]["containers"][0]["image"] != workload["spec"]["template"]["spec"]["containers"][0]["image"]
        and int(pod["metadata"]["labels"].get("apps.kubernetes.io/pod-index", 0)) >= partition
        for pod in live.all("Pod")
        if o.app(pod) == o.name(workload)
    )
