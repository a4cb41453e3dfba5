"""A real control plane with no controllers and no kubelets, and the contenders that run against it."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys

import msgspec
import psutil

from benchmarks.workloads import SCHEDULER
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.watch import LineSplitter
from scheduler.sandbox.control_plane import ETCD_URL, ControlPlane
from scheduler.sandbox.programs import kubernetes_programs

PODS = "/api/v1/namespaces/default/pods"
BOUND = "spec.nodeName!%3D"


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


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

    async def each(self, items, act, at_once=32):
        todo = iter(items)

        async def work():
            for item in todo:
                await act(item)

        await asyncio.gather(*(work() for _ in range(at_once)))

    async def create(self, item):
        namespace = item["metadata"].get("namespace")
        path = f"/api/v1/namespaces/{namespace}/pods" if namespace else "/api/v1/nodes"
        await self.api.request("POST", path, item, timeout=120)

    async def watch(self, selector=""):
        """The default namespace's pods, then every change to them."""
        version, decode = "0", msgspec.json.Decoder(_Event).decode
        while True:
            lines = LineSplitter()
            path = f"{PODS}?watch=1&fieldSelector={selector}&resourceVersion={version}"
            async with contextlib.aclosing(self.api.stream(path, timeout=3600)) as chunks:
                async for chunk in chunks:
                    for line in lines.feed(chunk):
                        event = decode(line)
                        if event.type == "ERROR":
                            raise RuntimeError(line.decode())
                        version = max(version, event.object.metadata.resource_version, key=int)
                        yield event.object

    async def count(self, path):
        page = json.loads(await self.api.request("GET", f"{path}?limit=1", timeout=60))
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)

    def reset(self):
        """Drop the last heat's objects straight from etcd, which is far quicker than deleting them."""
        for prefix in ("pods/default/", "events/", "leases/default/"):
            argv = [
                self.plane.programs / "etcdctl",
                f"--endpoints={ETCD_URL}",
                "del",
                "--prefix",
                f"/registry/{prefix}",
            ]
            subprocess.run(argv, check=True, capture_output=True, cwd=self.plane.folder)

    @contextlib.contextmanager
    def running(self, contender):
        child = self.plane.processes.spawn(contender, self._command(contender), env={"GOMEMLIMIT": "off"})
        try:
            yield child
        finally:
            child.stop()
            child.log.unlink()

    def _command(self, contender):
        kubeconfig, programs = self.plane.kubeconfig, self.plane.programs
        if contender == "podberth":
            return [sys.executable, "-m", "scheduler", "run", f"--kubeconfig={kubeconfig}", "--listen=127.0.0.1:0"]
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
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": SCHEDULER}],
        }
        config.write_text(json.dumps(settings))
        return [programs / "kube-scheduler", f"--config={config}", "--secure-port=0"]


def usage(child):
    """CPU seconds and resident megabytes."""
    process = psutil.Process(child.process.pid)
    return sum(process.cpu_times()[:2]), process.memory_info().rss >> 20


@contextlib.asynccontextmanager
async def open_bench():
    await asyncio.to_thread(kubernetes_programs)  # A first install runs an event loop of its own.
    # Go lets garbage double the heap, which with lifelike residents takes the API server past 20 GB.
    os.environ.setdefault("GOMEMLIMIT", str(int(0.58 * psutil.virtual_memory().total)))
    with ControlPlane(
        controller_manager=False, kubelet=False, etcd_flags=["--quota-backend-bytes=8000000000"]
    ) as plane:
        async with Client(Credentials.load(plane.kubeconfig)) as api:
            yield Bench(plane, api)
