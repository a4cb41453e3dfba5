"""Puts clusters and pods to a real kube-scheduler, and reports what it decided.

No controller runs, so objects stay exactly as they were written. A scenario is installed, judged and erased:

    with referee.session(objects, profiles) as session:
        ours = Cluster(session.records)
        verdict = session.judge(manifest)
        session.remove(verdict.pod)
"""

import asyncio
import contextlib
import json
import time
from collections import defaultdict
from dataclasses import dataclass

from scheduler.kube.api import MERGE_PATCH, Refused
from scheduler.manifests.config import read_config
from scheduler.model.kinds import DEVICE_KINDS, KINDS, POD
from scheduler.sandbox.control_plane import ControlPlane
from tests.e2e.support.waiting import eventually

KIND = {kind.name: kind for kind in (*KINDS, *DEVICE_KINDS)}
NO_GRACE = {"gracePeriodSeconds": 0}
PATIENCE = 60

# It would add finalizers that only the missing controllers take away.
_NO_PROTECTION = "--disable-admission-plugins=StorageObjectInUseProtection"
ALPHA_DEVICE_FEATURES = "--feature-gates=DRADeviceTaints=true,DRAExtendedResource=true"
SHARED_DEVICE_FEATURES = "--feature-gates=DRAAdminAccess=true,DRAPartitionableDevices=true,DRAConsumableCapacity=true"
_API_SERVER_FLAGS = [
    _NO_PROTECTION,
    ALPHA_DEVICE_FEATURES,
    SHARED_DEVICE_FEATURES,
    "--runtime-config=resource.k8s.io/v1alpha3=true",
]
_OTHER_PATHS = {"PriorityClass": "/apis/scheduling.k8s.io/v1/priorityclasses"}


@dataclass
class Verdict:
    pod: object  # Our record of the pod, as the server stored it.
    node: str | None
    scores: dict  # Weighted, by node and plugin. Stock scores nothing when only one node is feasible.
    message: str = ""
    nominated_node: str = ""

    @property
    def feasible(self):
        return sorted(self.scores or filter(None, [self.node]))


def collection(item):
    if (kind := KIND.get(item["kind"])) is None:
        return _OTHER_PATHS[item["kind"]]
    namespace = f"namespaces/{item['metadata'].get('namespace', 'default')}/" if kind.namespaced else ""
    return kind.path.removesuffix(kind.resource) + namespace + kind.resource


def address(item):
    return f"{collection(item)}/{item['metadata']['name']}"


@contextlib.contextmanager
def start_referee():
    with ControlPlane(controller_manager=False, kubelet=False, api_server_flags=_API_SERVER_FLAGS) as plane:
        yield Referee(plane)


class Referee:
    def __init__(self, plane):
        self.plane = plane
        self.sessions = 0

    def call(self, method, path, body=None):
        return json.loads(self.plane.connection.request(method, path, body))

    def patch(self, path, body):
        request = self.plane.connection.api.request("PATCH", path, body, content_type=MERGE_PATCH)
        return json.loads(self.plane.connection.start(request).result())

    @contextlib.contextmanager
    def session(self, objects, profiles, flags=()):
        """`profiles` is that field of a KubeSchedulerConfiguration, and `flags` are kube-scheduler's.

        An object's `status` is written as given. A running pod with `"terminating": True` is left terminating.
        """
        self.sessions += 1
        namespaces = [item for item in objects if item["kind"] == "Namespace"]
        first = [item for item in objects if item["kind"] == "PriorityClass"]
        rest = [item for item in objects if item["kind"] not in ("Namespace", "PriorityClass")]
        try:
            stored = self._each(self._install, namespaces + first) + self._each(self._install, rest)
            session = Session(self, stored, profiles, flags)
            try:
                yield session
            finally:
                session.scheduler.stop()
                rest += session.created
        finally:
            self._each(self._erase, rest + first)

    def _each(self, work, items):
        async def all_at_once():
            limit = asyncio.Semaphore(8)

            async def one(item):
                async with limit:
                    return await work(self.plane.connection.api, item)

            return await asyncio.gather(*map(one, items))

        return self.plane.connection.start(all_at_once()).result()

    async def _install(self, api, item):
        async def patch(path, body):
            return await api.request("PATCH", path, body, content_type=MERGE_PATCH)

        try:
            reply = await api.request("POST", collection(item), {k: v for k, v in item.items() if k != "terminating"})
        except Refused as fault:
            if "no PriorityClass with name" in fault.message:  # Admission reads from a cache.
                await asyncio.sleep(0.05)
                return await self._install(api, item)
            if (item["kind"], fault.status) != ("Namespace", 409):  # With no controller, namespaces cannot go.
                raise
            reply = await patch(address(item), item)
        if "status" in item and item["kind"] != "Node":
            reply = await patch(f"{address(item)}/status", {"status": item["status"]})
        if item.get("terminating") and item["status"]["phase"] == "Running":
            reply = await api.request("DELETE", address(item), {"gracePeriodSeconds": 3600})
        return json.loads(reply)

    async def _erase(self, api, item):
        try:
            await api.request("DELETE", address(item), NO_GRACE | {"propagationPolicy": "Background"})
        except Refused as fault:
            if fault.status != 404:
                raise


class Session:
    def __init__(self, referee, stored, profiles, flags):
        plane = referee.plane
        self.call = referee.call
        self.created = []
        self.records = [KIND[item["kind"]].convert(item) for item in stored if item["kind"] in KIND]
        path = plane.folder / "profiles.json"
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "percentageOfNodesToScore": 100,
            "profiles": profiles,
        }
        path.write_text(json.dumps(settings))
        self.profiles = read_config(path).profiles  # Both schedulers read the same file.
        flags = [f"--config={path}", "--secure-port=0", "--v=10", "--logging-format=json", *flags]
        self.scheduler = plane.processes.spawn(f"stock-{referee.sessions}", [plane.programs / "kube-scheduler", *flags])
        self._read_to = 0
        self._cached, self._cached_to = {}, 0
        # Stock starts to schedule before its cache of claims and volumes is full.
        count = sum(item["kind"].startswith("PersistentVolume") for item in stored)
        eventually(lambda: len(self._storage_cache()) >= count, "stock to know every claim and volume", PATIENCE)

    def wait_for_write(self, key, text):
        """Until stock has seen its own write to a claim or volume. Before that, its next write there would conflict."""
        eventually(lambda: text in self._storage_cache()[key], f"stock to write {text} to {key}", PATIENCE)

    def _storage_cache(self):
        """Stock's dump of each claim and volume, as it last came from the API server."""
        with self.scheduler.log.open("rb") as log:
            log.seek(self._cached_to)
            lines = log.read().split(b"\n")[:-1]  # The last may be half written.
        self._cached_to += sum(map(len, lines)) + len(lines)
        entries = (json.loads(line) for line in lines if b'"Adding object to assume cache"' in line)
        self._cached |= {entry["cacheKey"]: entry["assumeCache"] for entry in entries}
        return self._cached

    def judge(self, manifest):
        """Create the pod and return stock's first verdict on it. The pod stays until `remove`.

        One with delayed claims is never bound, for lack of a controller, but holds its room and its volumes.
        """
        self.created.append(manifest)
        pod = POD.convert(self.call("POST", collection(manifest), manifest))
        scores = defaultdict(dict)
        entries = self._entries(pod)
        while True:
            entry = next(entries)
            if entry["msg"] == "Plugin scored node for pod":
                scores[entry["node"]][entry["plugin"]] = entry["score"]
            elif entry["msg"] == "Calculated node's final score for pod":
                scores.setdefault(entry["node"], {})  # Every plugin may have skipped the pod.
            elif entry["msg"] == "AssumePodVolumes":
                return Verdict(pod, entry["node"]["name"], dict(scores))
            elif entry["msg"] == "Successfully bound pod to node":
                return Verdict(pod, entry["node"], dict(scores))
            elif entry["msg"].startswith(("Unable to schedule pod", "Error scheduling pod")):
                return self._rejection(pod)

    def remove(self, pod):
        """For a pod that is bound or was rejected."""
        if self.call("DELETE", pod.path, NO_GRACE)["spec"].get("nodeName"):
            # Bound and waiting pods have a handler each, so the next pod could overtake this one's deletion.
            next(entry for entry in self._entries(pod) if entry["msg"] == "Delete event for scheduled pod")

    def _rejection(self, pod):
        deadline = time.monotonic() + PATIENCE
        while not (now := POD.convert(self.call("GET", pod.path))).not_scheduled:
            assert time.monotonic() < deadline, f"stock wrote no condition on {pod.key}"
            time.sleep(0.005)
        return Verdict(pod, None, {}, now.not_scheduled.message, now.nominated_node)

    def _entries(self, pod):
        """Stock's log entries about the pod, as they come."""
        deadline, wanted = time.monotonic() + PATIENCE, {"name": pod.name, "namespace": pod.namespace}
        with self.scheduler.log.open("rb") as log:
            while True:
                log.seek(self._read_to)
                if not (line := log.readline()).endswith(b"\n"):
                    self.scheduler.ensure_running()
                    assert time.monotonic() < deadline, f"stock logged no decision for {pod.key}"
                    time.sleep(0.005)
                    continue
                self._read_to += len(line)
                if f'"name":"{pod.name}"'.encode() in line and (entry := json.loads(line)).get("pod") == wanted:
                    yield entry
