"""A saved cluster in which no two workloads are alike. `python -m benchmarks.varied_cluster NODES` prints it.

For each node there is a workload of 8 replicas with its own budget, zone spread and host anti-affinity; 5 DaemonSet
pods; and 0.4 Pending pods. Each fifth workload has zonal volumes, each twentieth has devices, and each ten share a
quota. One node in 50 has a taint that its pods do not tolerate. The nodes are about half full.
"""

import json
import sys
from random import Random

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_TIME, _DRA, _DRIVER = "2026-01-01T00:00:00Z", "resource.k8s.io/v1", "gpu.example.com"
_ROOM = {"cpu": "16", "memory": "64Gi", "pods": "110"}
_CLAIM = {"accessModes": ["ReadWriteOnce"], "storageClassName": "ssd", "resources": {"requests": {"storage": "1Gi"}}}
_EXACTLY = {"deviceClassName": "gpu", "allocationMode": "ExactCount", "count": 1}
_REQUEST = {"devices": {"requests": [{"name": "g", "exactly": _EXACTLY}]}}


def _spec(cpu, memory):
    resources = {"requests": {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}}
    return {"schedulerName": "default-scheduler", "containers": [{"name": "c", "image": "app", "resources": resources}]}


def _only(kind, key, value):
    return {"nodeSelectorTerms": [{kind: [{"key": key, "operator": "In", "values": [value]}]}]}


def _body(labels, spec, **more):
    return {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}, **more}


class VariedCluster:
    def __init__(self, nodes):
        self.items, self._count, self._rng = [], nodes, Random(1)
        self._cpu_used, self._devices_used = [0] * nodes, [0] * nodes
        for number in range(nodes):
            self._node(number)
        self._add(_DRA, "DeviceClass", "gpu", spec={})
        storage = {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
        self._add("storage.k8s.io/v1", "StorageClass", "ssd", **storage)
        self._add("v1", "Namespace", "kube-system")
        for number in range(20):
            self._daemon_set(number)
        for number in range(nodes + nodes // 5):
            self._workload(number, waits=number >= nodes)

    def text(self):
        return json.dumps({"apiVersion": "v1", "kind": "List", "items": self.items})

    def _add(self, api_version, kind, name, namespace=None, labels=None, owner=None, **rest):
        metadata = {"name": name, "uid": f"u{len(self.items)}", "creationTimestamp": _TIME, "resourceVersion": "1"}
        metadata |= {"generation": 1, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
        if owner:
            names = {key: owner["metadata"][key] for key in ("name", "uid")}
            metadata["ownerReferences"] = [
                {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **names, "controller": True}
            ]
        self.items.append({"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest})
        return self.items[-1]

    def _pod(self, name, owner, spec, node, **status):
        if node is None:
            failed = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            status |= {"phase": "Pending", "conditions": [failed]}
        else:
            met = [{"type": kind, "status": "True", "lastTransitionTime": _TIME} for kind in ("Ready", "PodScheduled")]
            status, spec = (
                status | {"phase": "Running", "startTime": _TIME, "conditions": met},
                spec | {"nodeName": f"n{node}"},
            )
        namespace, labels = owner["metadata"]["namespace"], owner["spec"]["selector"]["matchLabels"]
        return self._add("v1", "Pod", name, namespace, labels, owner, spec=spec, status=status)

    def _node(self, number):
        name, taints = f"n{number}", [{"key": "retiring", "effect": "NoSchedule"}] * (number % 50 == 49)
        labels = {HOST: name, ZONE: f"z{number % 3}", "pool": f"p{number % 16}", "rack": f"r{number // 25}"}
        status = {"capacity": _ROOM, "allocatable": _ROOM, "conditions": [{"type": "Ready", "status": "True"}]}
        self._add("v1", "Node", name, labels=labels, spec={"taints": taints}, status=status)
        pool, devices = {"name": name, "generation": 1, "resourceSliceCount": 1}, [{"name": f"d{k}"} for k in range(4)]
        self._add(
            _DRA,
            "ResourceSlice",
            f"s{number}",
            spec={"driver": _DRIVER, "nodeName": name, "pool": pool, "devices": devices},
        )

    def _daemon_set(self, number):
        """The first four run everywhere, and each of the others in one pool."""
        spec = _spec(20, 32) | {"tolerations": [{"operator": "Exists"}]}
        spec |= {"nodeSelector": {"pool": f"p{number - 4}"}} if number >= 4 else {}
        owner = self._add("apps/v1", "DaemonSet", f"d{number}", "kube-system", spec=_body({"ds": f"d{number}"}, spec))
        for node in range(self._count) if number < 4 else range(number - 4, self._count, 16):
            required = {
                "requiredDuringSchedulingIgnoredDuringExecution": _only("matchFields", "metadata.name", f"n{node}")
            }
            self._pod(f"d{number}-{node}", owner, spec | {"affinity": {"nodeAffinity": required}}, node)

    def _workload(self, number, *, waits):
        namespace, name = f"t{number % self._count // 10}", f"w{number}"
        if number % 10 == 0 and not waits:
            hard, used = {"requests.cpu": "1000", "pods": "1000"}, {"requests.cpu": "80", "pods": "80"}
            self._add("v1", "Namespace", namespace)
            self._add("v1", "ResourceQuota", "q", namespace, spec={"hard": hard}, status={"hard": hard, "used": used})
        count, cpu = 2 if waits else 8, self._rng.randrange(200, 1800)
        spec, selector = _spec(cpu, self._rng.randrange(128, 4096)), {"matchLabels": {"app": name}}
        if waits:  # Too large for any node, or for a pool that does not exist.
            spec = _spec(16000 + number, 64) if number % 2 else spec | {"nodeSelector": {"pool": f"gone{number}"}}
        spread = {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
        apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST, "labelSelector": selector}]}
        spec |= {"topologySpreadConstraints": [spread], "affinity": {"podAntiAffinity": apart}}
        is_stateful, has_device = number % 5 == 0 and not waits, number % 20 == 1 and not waits
        if has_device:
            self._add(_DRA, "ResourceClaimTemplate", name, namespace, spec={"spec": _REQUEST})
            spec |= {"resourceClaims": [{"name": "g", "resourceClaimTemplateName": name}]}
        owner = self._owner(namespace, name, _body({"app": name}, spec, replicas=count), is_stateful)
        status = {
            "observedGeneration": 1,
            "disruptionsAllowed": int(not waits),
            "currentHealthy": 0 if waits else count,
        }
        status |= {"desiredHealthy": count - 1, "expectedPods": count}
        self._add(
            "policy/v1",
            "PodDisruptionBudget",
            name,
            namespace,
            spec={"maxUnavailable": 1, "selector": selector},
            status=status,
        )
        hosts = []
        for index in range(count):
            pod_name = f"{owner['metadata']['name']}-{index}"
            hosts.append(node := None if waits else self._host((number + index) % 3, cpu, hosts, has_device))
            if is_stateful:
                self._pod(pod_name, owner, spec | {"volumes": [self._volume(namespace, pod_name, node)]}, node)
            elif has_device:
                claims = [{"name": "g", "resourceClaimName": f"{pod_name}-g"}]
                self._device_claim(self._pod(pod_name, owner, spec, node, resourceClaimStatuses=claims), node)
            else:
                self._pod(pod_name, owner, spec, node)

    def _owner(self, namespace, name, body, is_stateful):
        if is_stateful:
            body |= {"serviceName": name, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": _CLAIM}]}
            return self._add("apps/v1", "StatefulSet", name, namespace, spec=body)
        labels, top = (
            {"app": name, "pod-template-hash": "abc"},
            self._add("apps/v1", "Deployment", name, namespace, spec=body),
        )
        return self._add(
            "apps/v1",
            "ReplicaSet",
            f"{name}-abc",
            namespace,
            labels,
            top,
            spec=body | _body(labels, body["template"]["spec"]),
        )

    def _host(self, zone, cpu, taken, needs_device):
        for _ in range(1000):
            node = self._rng.randrange(self._count // 3) * 3 + zone
            if (
                node not in taken
                and self._cpu_used[node] + cpu < 14000
                and not (needs_device and self._devices_used[node] == 4)
            ):
                break
        self._cpu_used[node] += cpu
        return node

    def _volume(self, namespace, pod_name, node):
        claim, volume, bound = f"data-{pod_name}", f"pv-{pod_name}", {"phase": "Bound"}
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "ssd"}
        spec |= {"csi": {"driver": "disk.example.com", "volumeHandle": pod_name}}
        spec |= {"claimRef": {"namespace": namespace, "name": claim}}
        spec |= {"nodeAffinity": {"required": _only("matchExpressions", ZONE, f"z{node % 3}")}}
        self._add("v1", "PersistentVolume", volume, status=bound, spec=spec)
        made = self._add(
            "v1", "PersistentVolumeClaim", claim, namespace, spec=_CLAIM | {"volumeName": volume}, status=bound
        )
        made["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        return {"name": "data", "persistentVolumeClaim": {"claimName": claim}}

    def _device_claim(self, pod, node):
        metadata, device = pod["metadata"], f"d{self._devices_used[node]}"
        result = {"request": "g", "driver": _DRIVER, "pool": f"n{node}", "device": device}
        allocation = {
            "devices": {"results": [result]},
            "nodeSelector": _only("matchFields", "metadata.name", f"n{node}"),
        }
        user = {"resource": "pods", "name": metadata["name"], "uid": metadata["uid"]}
        status = {"reservedFor": [user], "allocation": allocation}
        self._add(
            _DRA,
            "ResourceClaim",
            f"{metadata['name']}-g",
            metadata["namespace"],
            owner=pod,
            spec=_REQUEST,
            status=status,
        )
        self._devices_used[node] += 1


if __name__ == "__main__":
    print(VariedCluster(int(sys.argv[1])).text())
