"""podberth beside kube-scheduler as shipped, on the same nodes: how many pods would a kubelet have refused?

churn   The nodes are full, both schedulers have pods waiting, and 100 pods end, one after another.
burst   Five times, pods that exactly fill the nodes arrive at once, half for each scheduler.
"""

import asyncio
import contextlib
import itertools
import json
import random

from benchmarks import workloads
from benchmarks.bench import BOUND, PODS, open_bench
from scheduler.kube.api import MERGE_PATCH

NODES, PLACES_A_NODE = 20, 4
CONTESTED = ("cpu", "ports", "devices")
MODES = ("churn", "burst")
DEVICES = "resource.k8s.io/v1"
CLAIMS = f"/apis/{DEVICES}/namespaces/default/resourceclaims"
REST_SECONDS = 25  # kube-scheduler backs off for 10 s at most, and podberth gives way for 5.


async def contention(options, record):
    async with open_bench() as bench:
        await bench.create_all([*map(_node, range(NODES)), _device_class(), *map(_slice, range(NODES))])
        heats = itertools.product(
            range(options.runs),
            options.contested or CONTESTED,
            options.mode or MODES,
            options.contender or ("podberth-webhook", "podberth"),
        )
        for run, contested, mode, contender in heats:
            bench.reset("resourceclaims")
            with bench.running(contender) as child, bench.running("shipped", name="shipped"):
                await bench.until_logged(child, "webhook called" if contender == "podberth-webhook" else "leading")
                missed = _missed_reviews(bench)
                async with asyncio.timeout(options.timeout):
                    figures = await _Heat(bench, contested).play(mode)
                figures["missed_reviews"] = _missed_reviews(bench) - missed
            record({"run": run, "workload": f"{contested} {mode}", "contender": contender} | figures)


def _missed_reviews(bench):
    """How often the API server has gone ahead without an answer, as it does when podberth is starved of CPU."""
    return bench.plane.children["kube-apiserver"].log.read_bytes().count(b"failing open")


class _Heat:
    def __init__(self, bench, contested):
        self._bench, self._api, self._contested = bench, bench.api, contested
        self._numbers, self._rng = itertools.count(), random.Random()
        self._running = {}  # What each pod has taken, by its name.
        self._ran = set()
        self._refused = {}  # Whether podberth had a part in it. kube-scheduler 1.34.3 can give a device twice alone.

    async def play(self, mode):
        kubelets, places, unused = asyncio.create_task(self._admit_pods()), NODES * PLACES_A_NODE, 0
        for _ in range(1 if mode == "churn" else 5):
            await self._add(places * 3 // 2 if mode == "churn" else places)
            await self._until_full()
            for _ in range(100 if mode == "churn" else 0):
                await self._end(self._rng.choice(sorted(self._running)))
                await asyncio.sleep(0.3)
                await self._add(2)
            await self._until_full()
            unused += places - len(self._running)
            if mode == "burst":
                await self._bench.each([it["metadata"]["name"] for it in (await self._get(PODS))["items"]], self._end)
                await asyncio.sleep(1)
        assert not kubelets.done(), kubelets.exception()
        kubelets.cancel()
        ours = sum(name.startswith("ours") for name in self._ran) / len(self._ran)
        races = sum(self._refused.values())
        return {
            "refused": races,
            "refused_among_theirs": len(self._refused) - races,
            "unused": unused,
            "our_share": ours,
        }

    async def _until_full(self):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(REST_SECONDS):
                while len(self._running) < NODES * PLACES_A_NODE:
                    await asyncio.sleep(0.1)
        await asyncio.sleep(1)  # For one too many to arrive.

    async def _add(self, count):
        numbers = list(itertools.islice(self._numbers, count))
        if self._contested == "devices":
            await self._bench.each(map(_claim, numbers), self._bench.create)
        await self._bench.each((_pod(number, self._contested) for number in numbers), self._bench.create)

    async def _end(self, name):
        self._running.pop(name, None)
        await self._api.request("DELETE", f"{PODS}/{name}", {"gracePeriodSeconds": 0})
        if self._contested == "devices":  # As the controller of claims would.
            released = {"status": {"allocation": None, "reservedFor": None}}
            await self._api.request("PATCH", f"{CLAIMS}/{name}/status", released, content_type=MERGE_PATCH)

    async def _admit_pods(self):
        """As the kubelets do: first come, first served."""
        async for pod in self._bench.watch(BOUND):
            if (name := pod.metadata.name) not in self._ran and name not in self._refused:
                await self._admit(name, pod.spec.node_name)

    async def _admit(self, name, node_name):
        wanted, room = (node_name, _port(int(name.partition("-")[2]))), 1
        if self._contested == "devices":
            [result] = (await self._get(f"{CLAIMS}/{name}"))["status"]["allocation"]["devices"]["results"]
            wanted = result["pool"], result["device"]
        elif self._contested == "cpu":
            wanted, room = node_name, PLACES_A_NODE
        holders = [other for other, taken in self._running.items() if taken == wanted]
        if len(holders) < room:
            self._running[name] = wanted
            self._ran.add(name)
            return
        is_race = any(other.startswith("ours") for other in (name, *holders))
        self._refused[name] = is_race
        if self._contested != "devices":  # A driver leaves such a pod waiting, with its claim.
            await self._end(name)

    async def _get(self, path):
        return json.loads(await self._api.request("GET", path))


def _name(number):
    return f"ours-{number}" if number % 2 else f"theirs-{number}"


def _port(number):
    """Each scheduler has pods for each port."""
    return 8000 + number // 2 % PLACES_A_NODE


def _node(number):
    return workloads.node(number) | {"spec": {}}


def _pod(number, contested):
    pod = workloads.sized(_name(number), "app", "1" if contested == "cpu" else "1m", {})
    pod["spec"]["schedulerName"] = workloads.SCHEDULER if number % 2 else "default-scheduler"
    if contested == "ports":
        port = _port(number)
        pod["spec"]["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port}]
    if contested == "devices":
        pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": _name(number)}]
    return pod


def _device_object(kind, name, spec, **metadata):
    return {"apiVersion": DEVICES, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def _device_class():
    return _device_object("DeviceClass", "gpu", {})


def _slice(number):
    pool = {"name": f"n{number}", "generation": 1, "resourceSliceCount": 1}
    devices = [{"name": f"gpu-{place}"} for place in range(PLACES_A_NODE)]
    spec = {"driver": "gpu.example.com", "nodeName": f"n{number}", "pool": pool, "devices": devices}
    return _device_object("ResourceSlice", f"n{number}", spec)


def _claim(number):
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    return _device_object("ResourceClaim", _name(number), spec, namespace="default")
