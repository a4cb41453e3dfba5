"""Random clusters that churn has left half empty. A size is millicores, MiB and GPUs."""

from dataclasses import dataclass, field
from random import Random

import numpy as np

GPU, HOST, ZONE = "nvidia.com/gpu", "kubernetes.io/hostname", "topology.kubernetes.io/zone"
EQUAL_NODE = (96_000, 393_216, 8)
ZONES = 3
_GANG = "pod-group.scheduling.sigs.k8s.io"
_READY = [{"type": "Ready", "status": "True"}]
_UNSCHEDULABLE = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]


@dataclass
class Workload:
    name: str
    size: tuple
    rule: str = ""  # "spread" over the zones, or "apart" on the nodes.
    may_lose: int | None = None  # By its budget.
    nodes: list = field(default_factory=list)  # Of its running pods.
    waiting: int = 0  # More than one are a gang.


class HalfEmpty:
    """Workloads are spread over the nodes until those are full, and half of them are then deleted."""

    def __init__(self, seed, node_sizes, pod_sizes, count, *, has_rules):
        rng = self._rng = Random(seed)
        self._pod_sizes, self._has_rules = pod_sizes, has_rules
        self.nodes = np.array(rng.choices(node_sizes, k=count))
        self.free, placed, tried = self.nodes.copy(), [], 0
        while tried < 6 * count:
            workload, replicas = Workload(f"w{tried}", rng.choice(pod_sizes)), rng.randint(1, 5) if has_rules else 1
            if replicas > 1:
                workload.rule = rng.choice(["", "spread", "apart"])
                workload.may_lose = rng.choices([None, 1, 2, 0], [8, 8, 3, 1])[0]
            tried += replicas
            placed += [workload] * any([self._place(workload) for _ in range(replicas)])  # noqa: C419
        self.workloads = rng.sample(placed, len(placed) // 2)
        self.free = self.nodes.copy()
        for workload in self.workloads:
            np.subtract.at(self.free, workload.nodes, workload.size)

    def add_waiting(self, count):
        """Large pods come until so many pods or gangs fit nowhere. Those that fit run."""
        large = [it for it in self._pod_sizes if it[2] >= 4 and (self.nodes >= it).all(axis=1).any()]
        while sum(bool(it.waiting) for it in self.workloads) < count:
            workload = Workload(f"large{len(self.workloads)}", self._rng.choice(large))
            if not self._place(workload):
                workload.waiting = self._rng.choice([1, 1, 1, 2, 3]) if self._has_rules else 1
            self.workloads.append(workload)

    def _place(self, workload):
        """On the emptiest node that its rule allows."""
        left, zones = self.free - workload.size, np.arange(len(self.nodes)) % ZONES
        allowed = (left >= 0).all(axis=1)
        if workload.rule == "apart":
            allowed[workload.nodes] = False
        elif workload.rule == "spread":
            counts = np.bincount(zones[workload.nodes], minlength=ZONES)
            allowed &= counts[zones] == counts.min()
        if allowed.any():
            workload.nodes.append(
                node := int(np.where(allowed, (self.free / self.nodes.clip(1))[:, :2].sum(1), -1).argmax())
            )
            self.free[node] = left[node]
        return allowed.any()

    def objects(self, namespace="default"):
        """As `podberth snapshot` has them. Without their UIDs and statuses, they can be created."""
        items = []
        for number, size in enumerate(self.nodes.tolist()):
            room, labels = _amounts(size) | {"pods": "110"}, {HOST: f"n{number}", ZONE: f"z{number % ZONES}"}
            status = {"capacity": room, "allocatable": room, "conditions": _READY}
            items.append(_object("v1", "Node", f"n{number}", labels=labels) | {"status": status})
        for workload in self.workloads:
            items += _objects_of(workload, namespace)
        return items


def _objects_of(workload, namespace):
    name, selector = workload.name, {"matchLabels": {"app": workload.name}}
    labels, resources = {"app": name}, dict.fromkeys(["requests", "limits"], _amounts(workload.size))
    spec = {"schedulerName": "default-scheduler", "containers": [{"name": "c", "image": "app", "resources": resources}]}
    if workload.waiting > 1:
        labels |= {f"{_GANG}/name": name, f"{_GANG}/min-available": str(workload.waiting)}
        spec["schedulerName"] = "podberth"
    if workload.rule == "spread":
        constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [constraint | {"labelSelector": selector}]
    elif workload.rule == "apart":
        terms = [{"topologyKey": HOST, "labelSelector": selector}]
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    places = [*workload.nodes, *[None] * workload.waiting]
    template = {"metadata": {"labels": labels}, "spec": spec}
    owner = _object("apps/v1", "ReplicaSet", name, namespace=namespace)
    yield owner | {"spec": {"replicas": len(places), "selector": selector, "template": template}}
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
    for number, node in enumerate(places):
        pod = _object("v1", "Pod", f"{name}-{number}", namespace=namespace, labels=labels, ownerReferences=[reference])
        if node is None:
            yield pod | {"spec": spec, "status": {"phase": "Pending", "conditions": _UNSCHEDULABLE}}
        else:
            yield pod | {"spec": spec | {"nodeName": f"n{node}"}, "status": {"phase": "Running", "conditions": _READY}}
    if workload.may_lose is not None:
        budget = _object("policy/v1", "PodDisruptionBudget", name, namespace=namespace)
        yield budget | {"spec": {"maxUnavailable": workload.may_lose, "selector": selector}}


def _object(api_version, kind, name, **metadata):
    metadata |= {"name": name, "uid": f"{kind}-{name}", "creationTimestamp": "2026-01-01T00:00:00Z"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def _amounts(size):
    return {"cpu": f"{size[0]}m", "memory": f"{size[1]}Mi"} | ({GPU: str(size[2])} if size[2] else {})
