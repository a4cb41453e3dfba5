"""One scenario's nodes and namespace on a shared control plane, with their kubelets and a slow operator."""

import asyncio
import itertools
import json
import time
from random import Random

from tests.e2e.adversary.scenario import SLOTS
from tests.e2e.support import build
from tests.e2e.support.budgets import budget

NODES = "/api/v1/nodes"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_GROUPS = {"pods": "api/v1", "poddisruptionbudgets": "apis/policy/v1"}
_KINDS = ("deployments", "replicasets", "statefulsets", "daemonsets", "poddisruptionbudgets", "pods")
_QUORUM = {"apiVersion": "db.example.com/v1", "kind": "Quorum", "name": "quorum", "uid": "quorum", "controller": True}


def is_ready(item):
    return any((it["type"], it["status"]) == ("Ready", "True") for it in item["status"].get("conditions") or ())


def readiness(is_up):
    return {"conditions": [{"type": "Ready", "status": str(is_up)}]}


class Server:
    """The API server, for the tests' own requests. It keeps each world's pods and nodes up to date."""

    def __init__(self, session):
        self.session, self.worlds = session, {}

    async def call(self, method, path, body=None):
        """None if the object is gone, or someone else got there first."""
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        async with self.session.request(method, path, json=body, headers=headers) as reply:
            answer = await reply.json()
        assert reply.ok or reply.status in (404, 409), answer
        return answer if reply.ok else None

    async def follow(self, resource):
        version = "0"
        while True:
            async with self.session.get(f"/api/v1/{resource}?watch=1&resourceVersion={version}") as reply:
                async for line in reply.content:
                    event = json.loads(line)
                    metadata = event["object"]["metadata"]
                    version = metadata["resourceVersion"]
                    if world := self.worlds.get(metadata["labels"]["world"]):
                        world.see(resource, event["object"], event["type"] == "DELETED")


class World:
    """Its pods select its nodes, so other worlds make no difference to it."""

    def __init__(self, server, namespace, name, scenario):
        self.call, self.namespace, self.name, self.scenario = server.call, namespace, name, scenario
        self.rng = Random(scenario.seed)
        self.nodes, self.pods = {}, {}  # By name.
        self.workloads = {it.name: it for it in scenario.workloads}
        self.unready = set()  # The UIDs of pods that do not start.
        self.stalls = 0  # While there are any, no pod starts.
        self.is_slow = False
        self.on_cordon = self.on_eviction = lambda: None
        self._serial = itertools.count()
        self._due = {}
        server.worlds[name] = self

    def path(self, resource, name=""):
        return f"/{_GROUPS.get(resource, 'apis/apps/v1')}/namespaces/{self.namespace}/{resource}/{name}".rstrip("/")

    def is_closed(self, name):
        spec = self.nodes.get(name, {}).get("spec", {})
        return bool(spec.get("unschedulable")) or any(it["key"] == "team" for it in spec.get("taints", ()))

    def running(self, app=None):
        live = (pod for _, pod in sorted(self.pods.items()) if "deletionTimestamp" not in pod["metadata"])
        return [pod for pod in live if pod["metadata"]["labels"]["app"] in ([app] if app else self.workloads)]

    def is_whole(self):
        counts = ((it.replicas, self.running(it.name)) for it in self.workloads.values())
        are_ready = all(is_ready(it) or name == "large" for name, it in self.pods.items())
        are_ready = are_ready and len(self.running("agent")) == len(self.nodes)
        return are_ready and all(len(pods) == replicas for replicas, pods in counts)

    def see(self, resource, item, is_gone):
        name, table = item["metadata"]["name"], getattr(self, resource)
        was_closed, table[name] = self.is_closed(name), item
        if self.is_closed(name) and not was_closed:
            self.on_cordon()
        if is_gone:
            del table[name]
            if any(it["type"] == "DisruptionTarget" for it in item["status"].get("conditions") or ()):
                self.on_eviction()

    async def until(self, check, what):
        deadline = time.monotonic() + 240
        while not check():
            assert time.monotonic() < deadline, f"timed out waiting for {what}"
            await asyncio.sleep(0.05)

    async def build(self):
        scenario = self.scenario
        for number in range(scenario.nodes):
            labels = {"chosen": self.name} if number < scenario.chosen else {}
            await self.add_node(labels | ({CONTROL_PLANE: ""} if number < scenario.control_plane else {}))
        # A new node is tainted for a moment, and the pods are to be spread over all.
        await self.until(lambda: not any(it["spec"].get("taints") for it in self.nodes.values()), "the nodes")
        agent = self._controller("agent", "DaemonSet", None, cpu="0", tolerations=[{"operator": "Exists"}])
        await self.call("POST", self.path("daemonsets"), agent)
        for it in scenario.workloads:
            if it.kind != "Quorum":
                manifest = self._controller(it.name, it.kind, it.replicas, **self._affinity(it))
                await self.call("POST", self.path(f"{it.kind.lower()}s"), manifest)
            if it.may_lose is not None:
                await self.call("POST", self.path("poddisruptionbudgets"), budget(it.name, **self._budget(it)))
            await self.until(lambda it=it: sum(map(is_ready, self.running(it.name))) == it.replicas, it.name)
        await self.until(self.is_whole, "the pods to start")
        self.is_slow = True

    async def remove(self):
        for resource in _KINDS:
            await self.call("DELETE", self.path(resource), {"gracePeriodSeconds": 0})
        await self.call("DELETE", f"{NODES}?labelSelector=world={self.name}")

    async def add_node(self, labels=None):
        name = f"{self.name}-n{next(self._serial)}"
        manifest = build.node(name, labels={**(labels or {}), "world": self.name}, cpu=str(SLOTS))
        manifest["metadata"]["labels"][build.HOSTNAME] = name  # `labels` may be another node's.
        manifest["status"] |= readiness(True)
        await self.call("POST", NODES, manifest)
        await self.until(lambda: name in self.nodes, name)

    async def set_node_ready(self, name, is_up):
        await self.call("PATCH", f"{NODES}/{name}/status", {"status": readiness(is_up)})

    async def add_pod(self, name, app, metadata=None, **spec):
        manifest = build.pod(name, labels={"app": app, "world": self.name}, **self._pod_options(spec))
        manifest["metadata"] |= metadata or {}
        await self.call("POST", self.path("pods"), manifest)

    async def delete_pod(self, pod):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        await self.call("DELETE", self.path("pods", pod["metadata"]["name"]), options)

    async def set_pod_ready(self, pod, is_up):
        metadata = {"resourceVersion": pod["metadata"]["resourceVersion"]} if is_up else {}
        patch = {"metadata": metadata, "status": {"phase": "Running", **readiness(is_up)}}
        await self.call("PATCH", self.path("pods", f"{pod['metadata']['name']}/status"), patch)

    async def set_budget(self, name, may_lose):
        self.workloads[name] = self.workloads[name]._replace(may_lose=may_lose)
        await self.call("PATCH", self.path("poddisruptionbudgets", name), {"spec": self._budget(self.workloads[name])})

    async def keep_running(self):
        while True:
            await asyncio.sleep(0.05)
            for pod in list(self.pods.values()):
                await self._be_kubelet(pod)
            await self._be_operator()

    async def _be_kubelet(self, pod):
        uid, name = pod["metadata"]["uid"], pod["spec"].get("nodeName")
        delay = self.scenario.start_seconds * self.rng.random()
        if name not in self.nodes:
            if name and self._is_due((uid, "lost"), 0.5):  # The pod garbage collector would take a minute.
                await self.delete_pod(pod)
        elif not is_ready(self.nodes[name]):
            pass
        elif "deletionTimestamp" in pod["metadata"]:
            if self._is_due((uid, "stop"), delay):
                await self.delete_pod(pod)
        elif not (is_ready(pod) or self.stalls or uid in self.unready) and self._is_due((uid, "start"), delay):
            await self.set_pod_ready(pod, True)

    async def _be_operator(self):
        quorum = self.workloads.get("quorum")
        for name in (f"quorum-{number}" for number in range(quorum.replicas if quorum else 0)):
            if name not in self.pods and self._is_due(name, self.scenario.operator_seconds):
                await self.add_pod(name, "quorum", {"ownerReferences": [_QUORUM]}, **self._affinity(quorum))
                await self.until(lambda name=name: name in self.pods, name)
        for it in list(self.workloads.values()) if self.scenario.lifts_budgets else ():
            is_held = it.may_lose == 0 and any(self.is_closed(p["spec"].get("nodeName")) for p in self.running(it.name))
            if is_held and self._is_due(it.name, self.scenario.operator_seconds):
                await self.set_budget(it.name, 1)

    def _is_due(self, key, delay):
        now = time.monotonic()
        return now >= self._due.setdefault(key, now + delay * self.is_slow) and self._due.pop(key)

    def _pod_options(self, options):
        return {"cpu": "1", "schedulerName": "default-scheduler", "nodeSelector": {"world": self.name}} | options

    def _controller(self, name, kind, replicas, **options):
        manifest = build.deployment(name, replicas, labels={"world": self.name}, **self._pod_options(options))
        if kind == "StatefulSet":
            manifest["spec"]["podManagementPolicy"] = self.rng.choice(["OrderedReady", "Parallel"])
        if replicas is None:
            del manifest["spec"]["replicas"]
        return manifest | {"kind": kind}

    def _affinity(self, workload):
        return {"affinity": build.away_from(workload.name)} if workload.one_per_node else {}

    def _budget(self, workload):
        """Kubernetes cannot tell how many pods an operator wants."""
        is_counted = workload.kind != "Quorum"
        return {"maxUnavailable": workload.may_lose} if is_counted else {"minAvailable": 3 - workload.may_lose}
