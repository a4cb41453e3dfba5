"""Kubernetes objects as plain JSON. None is ever changed in place: an edit makes a new one."""

NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
HOST = "kubernetes.io/hostname"
GANG = "pod-group.scheduling.sigs.k8s.io/name"
GANG_MINIMUM = "pod-group.scheduling.sigs.k8s.io/min-available"
RACK = "kueue.x-k8s.io/podset-required-topology"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node(name, cpu=4, pods=110, labels=None, taints=()):
    return {
        "metadata": {"name": name, "labels": {HOST: name, **(labels or {})}},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": {"cpu": str(cpu), "memory": "64Gi", "pods": str(pods)}},
    }


def pod(name, cpu=1, labels=None, port=0, **spec):
    container = {"name": "main", "image": "app:1", "resources": {"requests": {"cpu": str(cpu)}}}
    if port:
        container["ports"] = [{"containerPort": port, "hostPort": port}]
    return {
        "metadata": {"name": name, "namespace": "default", "labels": labels or {}},
        "spec": {"schedulerName": "podberth", "containers": [container], **spec},
        "status": {"phase": "Pending"},
    }


def budget(name, labels, allowed):
    return {
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


def taint(key, effect="NoExecute", value=""):
    return {"key": key, "value": value, "effect": effect}


def toleration(key, seconds=None):
    if seconds is None:
        return {"key": key, "operator": "Exists"}
    return {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}


def affinity(side, labels, key=HOST):
    """Required `podAffinity` or `podAntiAffinity` towards pods with these labels."""
    return {side: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": labels}}]}}


def hard_spread(labels, key, max_skew=1):
    constraint = {"topologyKey": key, "maxSkew": max_skew, "whenUnsatisfiable": "DoNotSchedule"}
    return [constraint | {"labelSelector": {"matchLabels": labels}}]


def edited(item, part, **fields):
    return {**item, part: {**item.get(part, {}), **fields}}


def with_condition(item, new):
    old = condition(item, new["type"])
    others = [each for each in item["status"].get("conditions", ()) if each is not old]
    return edited(item, "status", conditions=[*others, {**old, **new}])


def condition(item, kind):
    return next((each for each in item["status"].get("conditions", ()) if each["type"] == kind), {})


def name_of(item):
    return item["metadata"]["name"]


def uid_of(item):
    return item["metadata"]["uid"]


def host_of(item):
    return item["spec"].get("nodeName", "")


def zone_of(item):
    return item["metadata"]["labels"].get("zone")


def is_terminating(item):
    return "deletionTimestamp" in item["metadata"]


def is_finished(item):
    return (item.get("status") or {}).get("phase") in ("Succeeded", "Failed")
