"""Tells a cluster that is stuck from one that is only slow, by what its controllers have yet to do."""

import time
from datetime import datetime

from tests.e2e.forecast_differential import objects as o

SERVED = ("default-scheduler", "podberth")
URGENT_ONLY = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["urgent"]}]}
# kube-scheduler looks once a second whether a pod's claims have been bound.
CLAIM_POLL_SECONDS = 1.5


def unfinished_work(live):
    """Yields what is still to happen. It wakes a controller that is backing off from a quota which now has room."""
    pods = live.all("Pod")
    nodes = {o.name(node): node for node in live.all("Node")}
    for node in nodes.values():
        keys = [taint["key"] for taint in node["spec"].get("taints", [])]
        is_cordoned = "node.kubernetes.io/unschedulable" in keys
        if "node.kubernetes.io/not-ready" in keys or is_cordoned != node["spec"].get("unschedulable", False):
            yield f"the taints of {o.name(node)}"
    for pod in pods:
        if _is_in_motion(live, pod, nodes):
            yield f"pod {o.name(pod)}, seen as {pod['metadata']} {pod['status']}"
    yield from _volumes_in_motion(live, pods)
    for budget in live.all("PodDisruptionBudget"):
        healthy, status = sum(o.is_ready(pod) for pod in pods if o.covers(budget, pod)), budget["status"]
        if has_failed_to_sync(budget):
            continue
        if not _is_observed(budget) or status["currentHealthy"] != healthy or status.get("disruptedPods"):
            if status.get("currentHealthy") != healthy:  # A pod's change wakes only the first of its budgets.
                live.wake(budget)
            yield f"budget {o.name(budget)}"
    for quota in live.all("ResourceQuota"):
        ends = (datetime.fromisoformat(it["metadata"]["deletionTimestamp"]) for it in list(live.stuck.values()))
        if not _is_counted(quota, pods) or any(end.timestamp() > time.time() for end in ends):
            yield f"quota {o.name(quota)}"
    workloads = {(it["kind"], *o.key(it)): it for it in live.all(*o.WORKLOADS)}
    for autoscaler in live.all(o.AUTOSCALER):
        spec, target = autoscaler["spec"], autoscaler["spec"]["scaleTargetRef"]
        scaled = target.get("apiVersion") == "apps/v1" and workloads.get(
            (target["kind"], o.key(autoscaler)[0], target["name"])
        )
        if scaled and o.replicas(scaled) and not spec["minReplicas"] <= o.replicas(scaled) <= spec["maxReplicas"]:
            yield f"autoscaler {o.name(autoscaler)}"
    owners = {"", *map(o.uid, live.all("ReplicaSet", *o.WORKLOADS))}
    yield from (f"the garbage {o.name(it)}" for it in live.all("ReplicaSet", "Pod") if o.owner(it)[1] not in owners)
    for controller in live.all("ReplicaSet", *o.WORKLOADS):
        own = _pods_of(live, controller, pods)
        if controller["kind"] == "StatefulSet" or controller["spec"].get("podReplacementPolicy") == "Failed":
            awaited = _pods_of(live, controller, list(live.stuck.values()))
        else:
            awaited = []
        if not (_is_observed(controller) and _reports(controller, own + awaited * (controller["kind"] != "Job"))):
            yield f"the status of {controller['kind']} {o.name(controller)}"
        elif lacks_pods(controller, own + awaited) and live.admits(controller):
            live.wake(controller)
            yield f"a pod of {controller['kind']} {o.name(controller)}"


def has_failed_to_sync(budget):
    """As one with a share does if it selects a Job's pods. It then allows no eviction."""
    return any(it["reason"] == "SyncFailed" for it in budget["status"].get("conditions", ()))


def lacks_pods(controller, own):
    """Whether it is trying to create a pod."""
    if controller["kind"] in ("Deployment", "DaemonSet"):
        return False
    in_order = controller["spec"].get("podManagementPolicy") == "OrderedReady"
    if in_order:
        ready = {o.name(pod): o.is_ready(pod) for pod in own}
        states = [ready.get(f"{o.name(controller)}-{ordinal}") for ordinal in o.ordinals(controller)]
        return next((state for state in states if not state), True) is None
    return len(own) < o.replicas(controller)


def _is_in_motion(live, pod, nodes):
    if o.is_terminating(pod):
        return True
    if not o.node_of(pod):
        has_claims = any(
            volume.keys() & {"persistentVolumeClaim", "ephemeral"} for volume in pod["spec"].get("volumes", [])
        )
        if has_claims and time.monotonic() - live.changed_at["PersistentVolumeClaim"] < CLAIM_POLL_SECONDS:
            return True
        # After a SchedulerError, such as a conflict on a claim, kube-scheduler tries again.
        reasons = [condition.get("reason") for condition in pod["status"].get("conditions", [])]
        is_answered = {"Unschedulable", "SchedulingGated"} & set(reasons) and not pod["status"].get("nominatedNodeName")
        # No device claim exists here, and a pod that waits for one gets no condition.
        return pod["spec"]["schedulerName"] in SERVED and not (is_answered or pod["spec"].get("resourceClaims"))
    if o.node_of(pod) not in nodes:  # Its template names a node that does not exist.
        return False
    is_behind = o.is_ready(pod) if o.node_of(pod) in live.down else pod["status"]["phase"] != "Running"
    return is_behind or any(
        all("tolerationSeconds" in one for one in o.tolerations(pod, taint))
        for taint in nodes[o.node_of(pod)]["spec"].get("taints", [])
        if taint["effect"] == "NoExecute"
    )


def unattached(live, pod):
    """The pod's volumes that the attach/detach controller, if it runs, has not attached to its node."""
    return _attachments_for(live, pod) - _attachments(live)


def _attachments(live):
    specs = (it["spec"] for it in live.all("VolumeAttachment"))
    return {(spec["source"]["persistentVolumeName"], spec["nodeName"]) for spec in specs}


def _attachments_for(live, pod):
    node = next((it for it in live.all("Node") if o.name(it) == o.node_of(pod)), None)
    if not (
        node and "volumes.kubernetes.io/controller-managed-attach-detach" in node["metadata"].get("annotations", ())
    ):
        return set()
    names = {it.get("persistentVolumeClaim", {}).get("claimName") for it in pod["spec"].get("volumes", [])}
    claims = (it for it in live.all("PersistentVolumeClaim") if o.name(it) in names and o.key(it)[0] == o.key(pod)[0])
    return {(claim["spec"].get("volumeName"), o.node_of(pod)) for claim in claims}


def _volumes_in_motion(live, pods):
    attached = _attachments(live)
    wanted = {pair for pod in (*pods, *live.stuck.values()) for pair in _attachments_for(live, pod)}
    yield from (f"detaching {pair}" for pair in attached - wanted)
    yield from (f"attaching {pair}" for pair in wanted if pair[0] not in dict(attached))


def _is_observed(item):
    return item["kind"] == "Job" or item["status"].get("observedGeneration") == item["metadata"]["generation"]


def _is_counted(quota, pods):
    scope = quota["spec"].get("scopeSelector")
    counted = [
        pod
        for pod in pods
        if o.key(pod)[0] == o.key(quota)[0] and (not scope or pod["spec"].get("priorityClassName") == "urgent")
    ]
    real = {"pods": 1000 * len(counted)}
    if not any(
        pod["spec"].keys() & {"initContainers", "resources"} or pod["spec"]["containers"][1:] for pod in counted
    ):
        real["requests.cpu"] = sum(map(o.cpu, counted))
    hard, used = quota["spec"].get("hard", {}), quota["status"].get("used", {})
    if quota["status"].get("hard", {}) != hard or not hard.keys() & real.keys() <= used.keys():
        return False
    is_plain = "scopes" not in quota["spec"] and scope in (None, URGENT_ONLY)
    return not is_plain or all(o.millicores(used[name]) == real[name] for name in used.keys() & real.keys())


def _pods_of(live, controller, pods):
    owners = {o.uid(controller)} | {
        o.uid(one) for one in live.all("ReplicaSet") if o.owner(one)[1] == o.uid(controller)
    }
    return [pod for pod in pods if o.owner(pod)[1] in owners]


def _reports(controller, own):
    """A controller writes its status after it has acted on the pods that the status counts."""
    total, ready = {"Job": ("active", "ready"), "DaemonSet": (None, "numberReady")}.get(
        controller["kind"], ("replicas", "readyReplicas")
    )
    status = controller["status"]
    has_surplus = controller["kind"] in ("ReplicaSet", "Job") and len(own) > o.replicas(controller)
    is_counted = total is None or status.get(total, 0) == len(own)
    # A DaemonSet does not count as ready the pods on nodes that it would no longer choose.
    unreported = sum(map(o.is_ready, own)) - status.get(ready, 0)
    available = status.get("numberAvailable" if controller["kind"] == "DaemonSet" else "availableReplicas", 0)
    if controller["spec"].get("minReadySeconds") and available < status.get(ready, 0):
        return False
    return is_counted and 0 <= unreported <= status.get("numberMisscheduled", 0) and not has_surplus
