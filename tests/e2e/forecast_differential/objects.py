"""Reads the API's JSON, as plain dictionaries."""

import re

ZONE = "topology.kubernetes.io/zone"
NAMESPACES = ("shop", "data", "agents")
PRIORITIES = {"urgent": 1000, "agent": 10000}
AUTOSCALER = "HorizontalPodAutoscaler"
WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job")

# In the order in which they can be erased: a controller before what it would make again.
PATHS = {
    AUTOSCALER: ("/apis/autoscaling/v2", "horizontalpodautoscalers"),
    "Deployment": ("/apis/apps/v1", "deployments"),
    "ReplicaSet": ("/apis/apps/v1", "replicasets"),
    "StatefulSet": ("/apis/apps/v1", "statefulsets"),
    "DaemonSet": ("/apis/apps/v1", "daemonsets"),
    "Job": ("/apis/batch/v1", "jobs"),
    "ControllerRevision": ("/apis/apps/v1", "controllerrevisions"),
    "PodDisruptionBudget": ("/apis/policy/v1", "poddisruptionbudgets"),
    "ResourceQuota": ("/api/v1", "resourcequotas"),
    "Pod": ("/api/v1", "pods"),
    "PersistentVolumeClaim": ("/api/v1", "persistentvolumeclaims"),
    "PersistentVolume": ("/api/v1", "persistentvolumes"),
    "VolumeAttachment": ("/apis/storage.k8s.io/v1", "volumeattachments"),
    "StorageClass": ("/apis/storage.k8s.io/v1", "storageclasses"),
    "CSINode": ("/apis/storage.k8s.io/v1", "csinodes"),
    "Node": ("/api/v1", "nodes"),
}


def name(item):
    return item["metadata"]["name"]


def uid(item):
    return item["metadata"]["uid"]


def key(item):
    return item["metadata"].get("namespace", ""), name(item)


def version(item):
    return int(item["metadata"]["resourceVersion"]) if item else 0


def collection(item):
    prefix, resource = PATHS[item["kind"]]
    namespace = item["metadata"].get("namespace")
    return f"{prefix}/namespaces/{namespace}/{resource}" if namespace else f"{prefix}/{resource}"


def address(item):
    return f"{collection(item)}/{name(item)}"


def owner(item):
    """The kind and UID of its controller."""
    references = item["metadata"].get("ownerReferences", [])
    return next(((one["kind"], one["uid"]) for one in references), ("", ""))


def app(pod):
    """Its workload's name, which no other workload has."""
    return pod["metadata"]["labels"]["app"]


def node_of(pod):
    return pod["spec"].get("nodeName")


def taints(node):
    return node["spec"].get("taints", [])


def evicts(node):
    return any(taint["effect"] == "NoExecute" for taint in taints(node))


def condition(item, kind):
    return next((one["status"] for one in item["status"].get("conditions", []) if one["type"] == kind), None)


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def is_ready(pod):
    return condition(pod, "Ready") == "True" and not is_terminating(pod)


def millicores(amount):
    number, unit = re.fullmatch(r"(\d+)(m?)", amount).groups()
    return int(number) * (1 if unit else 1000)


def cpu(pod):
    """Of its first container."""
    return millicores(pod["spec"]["containers"][0]["resources"].get("requests", {}).get("cpu", "0"))


def tolerations(pod, taint):
    """Those of the pod that match the taint."""
    return [
        one
        for one in pod["spec"].get("tolerations", [])
        if one.get("key") in (None, taint["key"]) and one.get("effect") in (None, taint["effect"])
    ]


def covers(budget, pod):
    selector, labels = budget["spec"].get("selector"), pod["metadata"]["labels"]
    if selector is None or key(budget)[0] != key(pod)[0]:
        return False
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        (labels.get(one["key"]) in one["values"] if "values" in one else one["key"] in labels)
        == (one["operator"] in ("In", "Exists"))
        for one in selector.get("matchExpressions", [])
    )


def replicas(controller):
    spec = controller["spec"]
    if controller["kind"] != "Job":
        return spec.get("replicas", 1)
    has_ended = "status" in controller and "True" in (condition(controller, it) for it in ("Failed", "FailureTarget"))
    return 0 if has_ended or spec.get("suspend") else min(spec.get("parallelism", 1), spec.get("completions", 2**31))


def ordinals(stateful_set):
    start = stateful_set["spec"].get("ordinals", {}).get("start", 0)
    return range(start, start + replicas(stateful_set))


def eviction(pod):
    return {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)}}
