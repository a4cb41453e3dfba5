"""Pods as typed. The unit tests hold the loader to them, and an e2e test holds them to a real API server."""

from scheduler.model.wire import PREFERRED, REQUIRED
from tests.e2e.support import build


def container(name="main", requests=None, limits=None, **more):
    resources = {field: amounts for field, amounts in (("requests", requests), ("limits", limits)) if amounts}
    return {"name": name, "image": build.IMAGE, "resources": resources, **more}


def pod(*containers, **spec):
    metadata = {"name": "p", "labels": {"app": "web", "rev": "2"}}
    spec = {"containers": list(containers) or [container()], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def on_nodes(*expressions, field="matchExpressions"):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{field: list(expressions)}]}}}


def apart(**term):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", "labelSelector": {}} | term]}}


def spread(**more):
    return {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}} | more


def port(**fields):
    return container(ports=[{"containerPort": 80} | fields])


POLICIES = [
    {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "patient"},
        "value": 700,
        "preemptionPolicy": "Never",
    },
    {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "walled"},
        "handler": "walled",
        "overhead": {"podFixed": {"cpu": "250m"}},
        "scheduling": {"nodeSelector": {"runtime": "walled"}, "tolerations": [{"key": "walled", "operator": "Exists"}]},
    },
]
LIMIT_RANGE = {
    "apiVersion": "v1",
    "kind": "LimitRange",
    "metadata": {"name": "house"},
    "spec": {
        "limits": [
            {
                "type": "Container",
                "max": {"cpu": "2"},
                "min": {"cpu": "50m", "ephemeral-storage": "1Mi"},
                "default": {"memory": "1Gi"},
                "defaultRequest": {"cpu": "100m"},
            }
        ]
    },
}

_SIDECAR = container("side", {"cpu": "1"}, restartPolicy="Always")
_PAGES = {"hugepages-2Mi": "4Mi", "memory": "1Gi"}
_BOUNDED = {"key": "walled", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}

# Each with what it requests in the end: cpu in millicores, the rest in units.
ACCEPTED = {
    "nothing": (pod(), {}),
    "limits": (pod(container("a", {"cpu": 0.1}, {"cpu": 2, "memory": "1Ki"})), {"cpu": 100, "memory": 1024}),
    "limits of an init container": (pod(initContainers=[container("i", None, {"a.io/gpu": 2})]), {"a.io/gpu": 2}),
    "a request of zero": (pod(container("a", {"cpu": 0}, {"cpu": 2})), {}),
    "pod-level limits": (pod(resources={"limits": {"cpu": 3}}), {"cpu": 3000}),
    "pod-level limits over requests": (
        pod(container("a", {"cpu": 1}), initContainers=[_SIDECAR], resources={"limits": {"cpu": 3, "memory": 9}}),
        {"cpu": 2000, "memory": 9},
    ),
    "pod-level requests and huge pages": (
        pod(container("a", None, _PAGES), container("b"), resources={"requests": {"cpu": 1}}),
        {"cpu": 1000, "memory": 2**30, "hugepages-2Mi": 2**22},
    ),
    "host network": (pod(port(), hostNetwork=True), {}),
    "label keys": (pod(affinity=apart(matchLabelKeys=["rev", "absent"], mismatchLabelKeys=["app"])), {}),
    "label keys of a spread": (pod(topologySpreadConstraints=[spread(matchLabelKeys=["rev"])]), {}),
    "tolerates all": (pod(tolerations=[{"operator": "Exists"}]), {}),
    "tolerates one default": (pod(tolerations=[{"key": "node.kubernetes.io/not-ready", "value": "other"}]), {}),
    "tolerates all of one effect": (pod(tolerations=[{"operator": "Exists", "effect": "NoSchedule"}]), {}),
    "runtime class": (pod(runtimeClassName="walled", nodeSelector={"a": "b"}, tolerations=[_BOUNDED]), {"cpu": 250}),
    "priority class": (pod(priorityClassName="patient"), {}),
    "built-in priority class": (pod(priorityClassName="system-node-critical"), {}),
    "a word after Gt": (pod(affinity=on_nodes({"key": "a", "operator": "Gt", "values": ["many"]})), {}),
    "empty names": (pod(schedulerName="", nodeName="", priorityClassName=""), {}),
}
WITHIN_RANGE = {
    "all from the range": (pod(), {"cpu": 100, "memory": 2**30, "ephemeral-storage": 2**20}),
    "own limit first": (
        pod(container("a", None, {"cpu": 1})),
        {"cpu": 1000, "memory": 2**30, "ephemeral-storage": 2**20},
    ),
}
OUT_OF_RANGE = {
    "too little": (pod(container("a", {"cpu": "1m"})), "requests[cpu]: LimitRange house demands at least 50m"),
    "too much": (pod(container("a", None, {"cpu": 3})), "limits[cpu]: LimitRange house demands a limit of at most 2"),
    "over the default limit": (pod(container("a", {"memory": "2Gi"})), "2Gi is more than the limit of 1Gi"),
}

# Each with a part of the complaint.
REFUSED = {
    "no containers": (pod(containers=[]), "spec.containers: is required"),
    "no image": (pod({"name": "a"}), "spec.containers[0].image: is required"),
    "a name twice": (pod(initContainers=[container()]), "spec.containers[0].name: repeats main"),
    "not a quantity": (pod(container("a", {"memory": "1GB"})), "spec.containers[0].resources.requests[memory]: '1GB'"),
    "negative": (pod(container("a", {"cpu": -1})), "requests[cpu]: may not be negative"),
    "over the limit": (pod(container("a", {"cpu": 2}, {"cpu": 1})), "requests[cpu]: 2 is more than the limit of 1"),
    "unknown resource": (pod(container("a", None, {"gpu": 1})), "limits[gpu]: must be cpu, memory"),
    "half a device": (pod(container("a", None, {"a.io/gpu": 0.5})), "must be a whole number"),
    "a device without a limit": (pod(container("a", {"a.io/gpu": 1})), "needs a limit of the same amount"),
    "pod below its containers": (pod(container("a", {"cpu": 2}), resources={"requests": {"cpu": 1}}), "is less than"),
    "number in a selector": (pod(nodeSelector={"gen": 3}), "spec.nodeSelector[gen]: must be text, not 3; put it in"),
    "boolean as a value": (pod(tolerations=[{"key": "a", "value": True}]), "tolerations[0].value: must be text"),
    "a map for a list": (pod(tolerations={"key": "a"}), "spec.tolerations: must be a list, not a map"),
    "no key": (pod(tolerations=[{"value": "a"}]), "tolerations[0].operator: must be Exists"),
    "Exists with a value": (pod(tolerations=[{"key": "a", "operator": "Exists", "value": "b"}]), "must be empty"),
    "lower-case operator": (pod(tolerations=[{"key": "a", "operator": "exists"}]), "one of Equal, Exists"),
    "unknown effect": (pod(tolerations=[{"key": "a", "effect": "NoSchedul"}]), "tolerations[0].effect: must be one"),
    "seconds without NoExecute": (pod(tolerations=[{"key": "a", "tolerationSeconds": 1}]), "must be NoExecute"),
    "a taint as a key": (pod(tolerations=[{"key": "a=b"}]), "'a=b' is not a valid label key"),
    "a misspelled field": (pod(nodeselector={"a": "b"}), "spec.nodeselector: unknown field; did you mean nodeSelector"),
    "a misplaced field": (pod(container(tolerations=[])), "containers[0].tolerations: unknown field here"),
    "an unknown field": (pod(affinity={"nodeAffinity": {"required": {}}}), "nodeAffinity.required: unknown field"),
    "no terms": (
        pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": []}}}),
        "nodeSelectorTerms: is required",
    ),
    "In without values": (pod(affinity=on_nodes({"key": "a", "operator": "In"})), "values: is required with In"),
    "Gt with two": (pod(affinity=on_nodes({"key": "a", "operator": "Gt", "values": ["1", "2"]})), "exactly one value"),
    "Lt below zero": (pod(affinity=on_nodes({"key": "a", "operator": "Lt", "values": ["-1"]})), "not a valid label"),
    "two node names": (
        pod(affinity=on_nodes({"key": "metadata.name", "operator": "In", "values": ["a", "b"]}, field="matchFields")),
        "exactly one node name",
    ),
    "weight": (pod(affinity={"nodeAffinity": {PREFERRED: [{"weight": 101, "preference": {}}]}}), "must be at most 100"),
    "no topology": (pod(affinity=apart(topologyKey="")), "topologyKey: is required"),
    "a label key twice": (
        pod(affinity=apart(labelSelector={"matchLabels": {"rev": "1"}}, matchLabelKeys=["rev"])),
        "matchLabelKeys: rev is also in labelSelector",
    ),
    "no skew": (pod(topologySpreadConstraints=[spread(maxSkew=0)]), "maxSkew: must be at least 1"),
    "a spread twice": (pod(topologySpreadConstraints=[spread(), spread()]), "topologySpreadConstraints[1]: repeats"),
    "soft minDomains": (
        pod(topologySpreadConstraints=[spread(minDomains=2, whenUnsatisfiable="ScheduleAnyway")]),
        "minDomains: needs whenUnsatisfiable",
    ),
    "port out of range": (pod(port(hostPort=70000)), "hostPort: must be at most 65535"),
    "another port on the host network": (pod(port(hostPort=81), hostNetwork=True), "must equal containerPort"),
    "gated and pinned": (pod(nodeName="n", schedulingGates=[{"name": "g"}]), "spec.nodeName: cannot be set"),
    "against the runtime class": (pod(runtimeClassName="walled", nodeSelector={"runtime": "x"}), "conflicts with"),
    "against the priority class": (pod(priorityClassName="patient", priority=1), "spec.priority: must be left out"),
}
