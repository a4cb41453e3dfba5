"""A real control plane with no controllers and no kubelets, and the contenders that run against it."""

import asyncio
import compileall
import contextlib
import itertools
import json
import os
import subprocess
import sys

import msgspec
import psutil

import scheduler
from benchmarks.workloads import SCHEDULER
from scheduler.kube.api import MERGE_PATCH
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.watch import LineSplitter
from scheduler.sandbox.control_plane import ETCD_URL, ControlPlane, free_port
from scheduler.sandbox.programs import kubernetes_programs

PODS = "/api/v1/namespaces/default/pods"
ACCOUNTS = "/api/v1/namespaces/default/serviceaccounts"
BOUND = "spec.nodeName!%3D"


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""
    claim_ref: _Metadata | None = None


class Seen(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec | None = None


class _Event(msgspec.Struct):
    type: str
    object: Seen


class Bench:
    def __init__(self, plane, api):
        self.plane = plane
        self.api = api
        self.kubeconfig = None  # The contenders'.

    async def each(self, items, act, at_once=32):
        todo = iter(items)

        async def work():
            for item in todo:
                await act(item)

        await asyncio.gather(*(work() for _ in range(at_once)))

    async def create(self, item):
        path = _collection(item)
        await self.api.request("POST", path, item, timeout=120)
        if "status" in item and item["kind"] != "Node":  # Only a node can be created with its status.
            status_path, patch = f"{path}/{item['metadata']['name']}/status", {"status": item["status"]}
            await self.api.request("PATCH", status_path, patch, content_type=MERGE_PATCH, timeout=120)

    async def create_all(self, items):
        """Kind after kind. Returns their resources, for `reset`."""
        resources = []
        for path, alike in itertools.groupby(items, _collection):
            await self.each(alike, self.create)
            resources.append(path.rpartition("/")[2])
        return resources

    async def add_service_account(self):
        """For the contenders. Unlike the admin, it is subject to API Priority and Fairness."""
        account = {"kind": "ServiceAccount", "name": "contender", "namespace": "default"}
        role = {"kind": "ClusterRole", "name": "cluster-admin"}
        binding = {"metadata": {"name": "contender"}, "subjects": [account], "roleRef": role}
        await self.api.request("POST", ACCOUNTS, {"metadata": {"name": "contender"}})
        await self.api.request("POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
        reply = await self.api.request("POST", f"{ACCOUNTS}/contender/token", {"spec": {"expirationSeconds": 86400}})
        self.kubeconfig = self.plane.write_kubeconfig("contender", {"token": json.loads(reply)["status"]["token"]})

    async def watch(self, selector="", path=PODS):
        """A collection's objects, then every change to them."""
        version, decode = "0", msgspec.json.Decoder(_Event).decode
        while True:
            lines = LineSplitter()
            url = f"{path}?watch=1&fieldSelector={selector}&resourceVersion={version}"
            async with contextlib.aclosing(self.api.stream(url, timeout=3600)) as chunks:
                async for chunk in chunks:
                    for line in lines.feed(chunk):
                        event = decode(line)
                        if event.type == "ERROR":
                            raise RuntimeError(line.decode())
                        version = max(version, event.object.metadata.resource_version, key=int)
                        yield event.object

    async def until_logged(self, child, event):
        while f'"{event}"'.encode() not in child.log.read_bytes():
            child.ensure_running()
            await asyncio.sleep(0.02)

    async def count(self, path):
        page = json.loads(await self.api.request("GET", f"{path}?limit=1", timeout=60))
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    def reset(self, *resources):
        """Drop the last heat's objects straight from etcd, which is far quicker than deleting them."""
        resources += ("pods/default", "events", "leases/default", "validatingwebhookconfigurations")
        for prefix in (f"{it}/" for it in resources):
            argv = [
                self.plane.programs / "etcdctl",
                f"--endpoints={ETCD_URL}",
                "del",
                "--prefix",
                f"/registry/{prefix}",
            ]
            subprocess.run(argv, check=True, capture_output=True, cwd=self.plane.folder)

    @contextlib.contextmanager
    def running(self, contender, *, elect=False, name="contender", flags=(), profile=None):
        """kube-scheduler gets `profile`, and with `elect` a Lease. podberth gets `flags`, and always has a Lease."""
        command = self._command(contender, elect, flags, profile or {})
        child = self.plane.processes.spawn(name, command, env={"GOMEMLIMIT": "off"})
        try:
            yield child
        finally:
            child.stop()
            child.log.unlink()

    def _command(self, contender, elect, flags, profile):
        kubeconfig, programs = self.kubeconfig, self.plane.programs
        if contender.startswith("podberth"):
            flags = [f"--kubeconfig={kubeconfig}", "--listen=127.0.0.1:0", *flags]
            flags += [f"--webhook-url=https://127.0.0.1:{free_port()}"] if contender == "podberth-webhook" else []
            return [sys.executable, "-m", "scheduler", "run", *flags]
        if contender == "shipped":  # The cluster's own kube-scheduler, with its rate limit.
            return [
                programs / "kube-scheduler",
                f"--kubeconfig={kubeconfig}",
                "--secure-port=0",
                "--leader-elect=false",
            ]
        if contender == "built-in":
            return [
                programs / "kube-controller-manager",
                f"--kubeconfig={kubeconfig}",
                "--controllers=taint-eviction-controller,node-lifecycle-controller",
                "--secure-port=0",
                "--leader-elect=false",
                "--kube-api-qps=5000",
                "--kube-api-burst=5000",
                "--node-monitor-grace-period=1000h",
                "--node-startup-grace-period=1000h",
            ]
        config = self.plane.folder / "stock.json"
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": elect, "resourceNamespace": "default"},
            "profiles": [{"schedulerName": SCHEDULER} | profile],
        }
        config.write_text(json.dumps(settings))
        return [programs / "kube-scheduler", f"--config={config}", "--secure-port=0"]


def _collection(item):
    version, kind, namespace = item["apiVersion"], item["kind"].lower(), item["metadata"].get("namespace")
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    resource = f"{kind}es" if kind.endswith("s") else f"{kind}s"
    return f"{root}/namespaces/{namespace}/{resource}" if namespace else f"{root}/{resource}"


def usage(child):
    """CPU seconds and resident megabytes."""
    process = psutil.Process(child.process.pid)
    return sum(process.cpu_times()[:2]), process.memory_info().rss >> 20


@contextlib.asynccontextmanager
async def open_bench():
    await asyncio.to_thread(kubernetes_programs)  # A first install runs an event loop of its own.
    compileall.compile_dir(scheduler.__path__[0], quiet=1)  # As any install does.
    # Go lets garbage double the heap, which with lifelike residents takes the API server past 20 GB.
    os.environ.setdefault("GOMEMLIMIT", str(int(0.42 * psutil.virtual_memory().total)))
    with ControlPlane(
        controller_manager=False, kubelet=False, etcd_flags=["--quota-backend-bytes=8000000000"]
    ) as plane:
        async with Client(Credentials.load(plane.kubeconfig)) as api:
            bench = Bench(plane, api)
            await bench.add_service_account()
            yield bench
