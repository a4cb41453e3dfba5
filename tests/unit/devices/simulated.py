"""Device claims in the simulation: the API's rules for them, their controller, and what must always hold."""

import itertools
from collections import Counter
from random import Random

from scheduler.kube.api import Refused
from scheduler.model.device_claims import FINALIZER
from tests.simulation import objects
from tests.simulation.broken import Broken
from tests.simulation.faults import Faults
from tests.simulation.link import Fate
from tests.simulation.objects import edited, host_of, is_terminating, name_of, uid_of
from tests.simulation.server import Server
from tests.simulation.world import World
from tests.unit.devices import objects as build

CLAIMS = "resourceclaims"
NODES, DEVICES_A_NODE = ("n0", "n1", "n2"), 4
CALM_SECONDS = 240.0
GPUS = [f"gpu-{number}" for number in range(DEVICES_A_NODE)]
PAIRS = {"pair-0": GPUS[:2], "pair-1": GPUS[2:]}  # Partitions, each of which takes the place of two smaller ones.
SHARED = "shared"  # A device of which there are `DEVICES_A_NODE` shares.


def devices_of(claim):
    results = (claim.get("status", {}).get("allocation") or {}).get("devices", {}).get("results", ())
    return [(item["pool"], item["device"]) for item in results]


def parts_of(claim):
    """What it takes from others."""
    is_admin = any(it.get("exactly", {}).get("adminAccess") for it in claim["spec"]["devices"]["requests"])
    return [(pool, part) for pool, name in devices_of(claim) for part in PAIRS.get(name, [name]) if not is_admin]


def consumers_of(claim):
    return [item["uid"] for item in claim.get("status", {}).get("reservedFor") or ()]


def claim_names(pod):
    status = pod["status"]
    named = [*pod["spec"].get("resourceClaims", ()), *status.get("resourceClaimStatuses", ())]
    return list(
        filter(None, (it.get("resourceClaimName") for it in [*named, status.get("extendedResourceClaimStatus", {})]))
    )


def _merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    merged = {**old, **{key: _merged(old.get(key) or {}, value) for key, value in patch.items()}}
    return {key: value for key, value in merged.items() if value not in (None, [])}


def store_claim(store, claim):
    if is_terminating(claim) and not claim["metadata"].get("finalizers"):
        store.remove(CLAIMS, name_of(claim))
        return claim
    return store.update(CLAIMS, claim)


def delete_claim(store, claim):
    return store_claim(
        store, claim if is_terminating(claim) else edited(claim, "metadata", deletionTimestamp=store.stamp())
    )


class DeviceServer(Server):
    def answer(self, call):
        if call.resource != CLAIMS or call.method == "GET":
            return super().answer(call)
        if call.method == "POST":
            call.body = edited(call.body, "metadata", namespace="default")
            return super().answer(call)
        if (claim := self.store.objects[CLAIMS].get(call.name)) is None:
            raise Refused(404, f'{CLAIMS} "{call.name}" not found')
        version = call.body["preconditions" if call.method == "DELETE" else "metadata"].get("resourceVersion")
        if version not in (None, claim["metadata"]["resourceVersion"]):
            raise Refused(409, "the object has been modified")
        if call.method == "DELETE":
            return delete_claim(self.store, claim)
        part = call.action or "metadata"
        patched = _merged(claim, {part: call.body[part]})
        if consumers_of(patched) and not devices_of(patched):
            raise Refused(422, "status.reservedFor: may not be specified when `allocated` is not set")
        if devices_of(claim) and devices_of(patched) not in ([], devices_of(claim)):
            raise Refused(422, "status.allocation: field is immutable")
        return store_claim(self.store, patched)


class DeviceWorld(World):
    """A few nodes with a few devices each, and Kubernetes' controller of claims."""

    def __init__(self, seed=0, *, is_mixed=False, **settings):
        """If `is_mixed`, the second node has partitions, and the third one shareable device."""
        super().__init__(seed, checked=False, **settings)
        self.server = DeviceServer(self.store)
        self.claims = self.store.objects[CLAIMS]
        self.has_rival = False
        self.bound_by_former_leader = set()
        self._numbers = itertools.count()
        self.store.create("deviceclasses", build.device_class(extendedResourceName=build.EXTENDED))
        slices = [build.resource_slice(name, DEVICES_A_NODE) for name in NODES]
        self.parts = Counter(itertools.product(NODES, GPUS))
        if is_mixed:
            partitions = [build.partition(name, *PAIRS.get(name, [name])) for name in ("gpu-0", *PAIRS, *GPUS[1:])]
            slices[1] = build.with_counters(build.resource_slice(NODES[1], partitions), *GPUS)
            slices[2] = build.resource_slice(NODES[2], [build.shareable(SHARED, DEVICES_A_NODE)])
            self.parts = Counter([*itertools.product(NODES[:2], GPUS), *[(NODES[2], SHARED)] * DEVICES_A_NODE])
        for name, devices in zip(NODES, slices, strict=True):
            self.store.create("nodes", objects.node(name))
            self.store.create("resourceslices", devices)
        for resource in ("pods", CLAIMS):
            self.store.listeners[resource].append(lambda change: self.loop.outside(0.05, self._reconcile))

    def name(self, prefix):
        return f"{prefix}-{next(self._numbers)}"

    def add_pod(self, name, count=1, **fields):
        """With a claim of the same name."""
        self.store.create(CLAIMS, build.claim(name, build.request(count)))
        return self.store.create("pods", build.pod(name, name, **fields))

    def free_devices(self):
        return list(self.parts - Counter(part for claim in self.claims.values() for part in parts_of(claim)))

    def allocate_as_kube_scheduler(self, node, device):
        name = self.name("theirs")
        pod = self.store.create("pods", build.pod(name, name, cpu=0, schedulerName="default-scheduler", nodeName=node))
        status = {
            "allocation": (build.share if device == SHARED else build.allocation)(node, device),
            "reservedFor": [build.consumer(name, uid_of(pod))],
        }
        self.store.create(CLAIMS, edited(build.claim(name), "metadata", finalizers=[FINALIZER]) | {"status": status})

    def on_land(self, call, *, changed):
        super().on_land(call, changed=changed)
        if changed and (fault := next(self._faults_of(call), None)):
            self.loop.fail(Broken(f"{call}, and {fault}"))

    def _faults_of(self, call):
        pods = {uid_of(pod): pod for pod in self.store.pods.values()}
        wanted = [claim for claim in self.claims.values() if any(uid in pods for uid in consumers_of(claim))]
        in_use = [it for it in wanted if any(uid in pods and host_of(pods[uid]) for uid in consumers_of(it))]
        # No scheduler can keep another from taking a device while its own write is on its way.
        for part in (
            Counter(it for claim in (in_use if self.has_rival else wanted) for it in parts_of(claim)) - self.parts
        ):
            yield f"{part} is given too often"
        if call.action == "binding":
            leases = self.store.objects["leases"].values()
            if any(lease["spec"]["holderIdentity"] != call.sender.name for lease in leases):
                self.bound_by_former_leader.add(uid_of(call.target))
        for uid, pod in pods.items():
            if host_of(pod) and uid not in self.bound_by_former_leader:
                yield from self._lacks(pod)

    def _lacks(self, pod):
        if not claim_names(pod) and (pod["spec"].get("resourceClaims") or build.EXTENDED in str(pod["spec"])):
            yield f"{name_of(pod)} is bound with no claim"
        for name in claim_names(pod):
            claim = self.claims.get(name, {})
            if uid_of(pod) not in consumers_of(claim) or {pool for pool, _ in devices_of(claim)} != {host_of(pod)}:
                yield f"{name_of(pod)} is bound to {host_of(pod)} without the devices of {name}"
            elif FINALIZER not in claim["metadata"].get("finalizers", ()):
                yield f"{name} is in use and has no finalizer"

    def _reconcile(self):
        store, alive = self.store, {uid_of(pod) for pod in self.store.pods.values()}
        for pod in list(store.pods.values()):
            if "own" in (it["name"] for it in pod["spec"].get("resourceClaims", ())) and not claim_names(pod):
                owners = [{"kind": "Pod", "uid": uid_of(pod), "controller": True}]
                made = store.create(CLAIMS, edited(build.claim(self.name("made")), "metadata", ownerReferences=owners))
                statuses = [{"name": "own", "resourceClaimName": name_of(made)}]
                store.update("pods", edited(pod, "status", resourceClaimStatuses=statuses))
        for claim in list(self.claims.values()):
            kept = [it for it in claim.get("status", {}).get("reservedFor", ()) if it["uid"] in alive]
            if len(kept) < len(consumers_of(claim)) or (is_terminating(claim) and not kept):
                status = {"reservedFor": kept} | ({} if kept else {"allocation": None})
                store_claim(store, _merged(claim, {"status": status, "metadata": {} if kept else {"finalizers": None}}))
            elif any(it["uid"] not in alive for it in claim["metadata"].get("ownerReferences", ())):
                delete_claim(store, claim)


class _Churn:
    def __init__(self, world):
        self._world, self._rng, self._store = world, world.rng, world.store

    def step(self):
        steps = [self.add_pod] * 3 + [self.delete_pod] * 2 + [self.add_sharer, self.add_gang, self.cordon]
        self._rng.choice(
            [*steps, self.add_from_template, self.add_extended, self.touch_claim, self.add_rival, self.add_monitor]
        )()

    def add_pod(self):
        self._world.add_pod(self._world.name("pod"), self._rng.randint(1, 3), cpu=self._rng.choice((0, 1, 3)))

    def add_monitor(self):
        name = self._world.name("monitor")
        self._store.create(CLAIMS, build.claim(name, build.request(adminAccess=True)))
        self._store.create("pods", build.pod(name, name, cpu=0))

    def add_from_template(self):
        self._store.create("pods", build.pod(self._world.name("replica"), from_template="one", cpu=0))

    def add_extended(self):
        self._store.create("pods", build.pod(self._world.name("extended"), extended=self._rng.randint(1, 2), cpu=0))

    def add_sharer(self):
        if names := [name for name in self._world.claims if name.startswith("pod")]:
            self._store.create("pods", build.pod(self._world.name("sharer"), self._rng.choice(names), cpu=0))

    def add_gang(self):
        labels = {objects.GANG: self._world.name("gang"), objects.GANG_MINIMUM: "2"}
        for _ in range(2):
            self._world.add_pod(self._world.name("member"), self._rng.randint(1, 2), labels=labels, cpu=0)

    def add_rival(self):
        if self._world.has_rival and (free := self._world.free_devices()):
            sent = [device for call in self._world.calls if call.in_flight for device in devices_of(call.body or {})]
            self._world.allocate_as_kube_scheduler(*self._rng.choice([it for it in free if it in sent] or free))

    def delete_pod(self, name=None):
        if pod := self._store.pods.get(name) or self._rng.choice([None, *self._store.pods.values()]):
            self._store.delete_pod(pod, 0.5)

    def cordon(self):
        node = self._store.nodes[self._rng.choice(NODES)]
        self._store.update("nodes", edited(node, "spec", unschedulable=self._rng.random() < 0.4))

    def touch_claim(self, name=None):
        if claim := self._world.claims.get(name) or self._rng.choice([None, *self._world.claims.values()]):
            self._store.update(CLAIMS, edited(claim, "metadata", labels={"touched": self._world.name("at")}))


class _Faults(Faults):
    def _resource(self):
        return self._rng.choice(("pods", CLAIMS, CLAIMS))

    def _fate(self, call):
        if call.resource == CLAIMS and not self._over and self._rng.random() < self._odds:
            return self._rng.choice((*self._fates, Fate.LOST_REPLY, Fate.LANDS_LATE))
        return super()._fate(call)

    def _meddle(self, call):
        if call.resource in ("pods", CLAIMS) and call.method != "GET" and self._rng.random() < self._meddling:
            self._world.loop.outside(self._rng.choice((0, 0, 0.005, 0.5)), self._race_with, call)

    def _race_with(self, call):
        churn, races = self._churn, [self.step, self._churn.cordon, self._churn.add_rival, self._churn.add_pod]
        if not self._over and len(self._world.store.pods) < 30:
            self._rng.choice([*races, lambda: churn.delete_pod(call.name), lambda: churn.touch_claim(call.name)])()


def play(seed, trace=None):
    """Churn and faults, then calm. At the end every device that no bound pod has must go to a pod that wants one."""
    with DeviceWorld(seed, is_mixed=seed % 2 == 1, trace=trace) as world:
        rng, churn = world.rng, _Churn(world)
        world.has_rival = Random(seed).random() < 0.3
        world.latency = rng.choice((0.004, 0.1))
        faults = _Faults(world, churn, replicas=rng.randint(1, 2))
        for _ in range(rng.randint(20, 50)):
            world.run(rng.expovariate(1) * rng.choice((0.01, 0.3, 2)))
            world.loop.outside(0, faults.step if rng.random() < 0.15 else churn.step)
        world.run(0)
        faults.end()
        world.run(65)  # No request lands later than this.
        for node in list(world.store.nodes.values()):
            world.store.update("nodes", edited(node, "spec", unschedulable=False))
        for _ in range(len(NODES) * DEVICES_A_NODE):
            world.add_pod(world.name("filler"), cpu=0)
        for _ in range(int(CALM_SECONDS / 5)):
            world.run(5)
            if not (idle := _idle_devices(world)):
                return world
        raise Broken(f"seed {seed}: {idle} leaked")


def _idle_devices(world):
    bound = {uid_of(pod) for pod in world.store.pods.values() if host_of(pod)}
    idle = [claim for claim in world.claims.values() if bound.isdisjoint(consumers_of(claim))]
    return world.free_devices() + [(name_of(claim), device) for claim in idle for device in devices_of(claim)]
