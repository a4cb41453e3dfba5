"""Real outages, in less time: the real node controller misses heartbeats, and the real attach/detach controller runs.

The controller's waits are cut short by its flags, and the forecast is told the same numbers.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from datetime import UTC, datetime

from scheduler.forecast import node_controller
from scheduler.kube.api import MERGE_PATCH, Refused
from scheduler.model.taints import UNREACHABLE
from scheduler.sandbox import kubelet
from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.live import CONTROLLERS, start_live_cluster
from tests.e2e.forecast_differential.random_cluster import GANG, RandomCluster
from tests.e2e.support import build, storage
from tests.e2e.support.waiting import eventually

SCALED = {"NOTICED_AFTER": 4, "TAINT_INTERVAL": 2, "SLOW_TAINT_INTERVAL": 3, "LARGE_ZONE": 6}
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_IGNORED = {"metadata": {"annotations": {kubelet.ANNOTATION: kubelet.IGNORE}}}


@contextlib.contextmanager
def start_cluster_with_heartbeats(folder, monkeypatch):
    for name, value in SCALED.items():
        monkeypatch.setattr(node_controller, name, value)
    flags = [
        f"--controllers={CONTROLLERS},attachdetach",
        "--node-monitor-period=500ms",
        f"--node-monitor-grace-period={SCALED['NOTICED_AFTER'] - 0.75}s",
        f"--node-eviction-rate={1 / SCALED['TAINT_INTERVAL']}",
        f"--secondary-node-eviction-rate={1 / SCALED['SLOW_TAINT_INTERVAL']}",
        f"--large-cluster-size-threshold={SCALED['LARGE_ZONE']}",
    ]
    with start_live_cluster(folder, ["--default-unreachable-toleration-seconds=2"], flags) as live:
        beating = live.plane.connection.start(_send_heartbeats(live))
        yield live
        assert not beating.done(), beating.exception()


async def _send_heartbeats(live):
    api = live.plane.connection.api

    async def renew(name, now):
        lease = {"metadata": {"name": name}, "spec": {"renewTime": now}}
        try:
            await api.request("PATCH", f"{_LEASES}/{name}", lease, content_type=MERGE_PATCH)
        except Refused:
            await api.request("POST", _LEASES, lease)

    while True:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        await asyncio.gather(*(renew(name, now) for name in set(map(o.name, live.all("Node"))) - live.down))
        await asyncio.sleep(1)


def take_down(live, names):
    """Stops their kubelets, and waits for all that the node controller does. Returns when they stopped."""
    for name in names:
        live.call("PATCH", f"/api/v1/nodes/{name}", _IGNORED)
    live.down |= set(names)
    stopped = time.time()

    def taints(effect):
        nodes = (node for node in live.all("Node") if o.name(node) in names)
        return sum((it["key"], it["effect"]) == (UNREACHABLE, effect) for n in nodes for it in o.taints(n))

    eventually(lambda: taints("NoSchedule") == len(names), "the nodes to be missed")
    # Nothing tells that no further taint will come, but a long silence.
    eventually(lambda: taints("NoExecute") == len(names) or time.monotonic() - live.changed_at["Node"] > 6, timeout=60)
    return stopped


def has_overshot(live):
    """Whether the node controller tainted several nodes of a zone, and then decided on none.

    It decides at the end of a pass. At its real pace only one taint fits into a pass; at ours, on a busy machine, more.
    """
    zones = defaultdict(list)
    for node in (node for node in live.all("Node") if o.name(node) in live.down):
        zones[node["metadata"]["labels"][o.ZONE]].append(node)
    is_total = len(live.down) == len(live.all("Node"))
    return any(
        len(live.evicting & set(map(o.name, nodes))) > 1 and (is_total or not all(map(o.evicts, nodes)))
        for nodes in zones.values()
    )


class FragileCluster(RandomCluster):
    """Has, on top, each thing that bears on an outage."""

    def __init__(self, rng):
        self._zones, self._claims = rng.choice(["a", "ab", "ab", "abc", "abc"]), []
        super().__init__(rng, healthy=rng.random() < 0.75)

    def node(self, name):
        node = super().node(name)
        node["metadata"]["labels"][o.ZONE] = self.rng.choice(self._zones)
        node["metadata"]["annotations"]["volumes.kubernetes.io/controller-managed-attach-detach"] = "true"
        if self.chance(0.04):
            node["metadata"]["labels"]["node.kubernetes.io/exclude-disruption"] = ""
        return node

    def workload(self, kind, name):
        manifest, rng = super().workload(kind, name), self.rng
        spec, template = manifest["spec"], manifest["spec"]["template"]
        pod = template["spec"]
        pod["terminationGracePeriodSeconds"] = rng.choice([0, 1, 1])
        tolerations = [build.toleration(UNREACHABLE, effect="NoExecute", seconds=it) for it in (None, 0, 1, 3)]
        if self.chance(0.35):
            pod.setdefault("tolerations", []).append(rng.choice([*tolerations, {"operator": "Exists"}]))
        if kind == "DaemonSet":
            return manifest
        if self.chance(0.25) and "affinity" not in pod:
            spread = {"topologyKey": rng.choice([o.ZONE, o.ZONE, build.HOSTNAME]), "maxSkew": rng.choice([1, 1, 2])}
            spread |= {"whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": rng.choice(["Ignore", "Honor"])}
            pod["topologySpreadConstraints"] = [spread | {"labelSelector": {"matchLabels": {"app": name}}}]
        if kind == "Job":
            ignoring = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
            spec |= rng.choice([{}, {"podReplacementPolicy": "Failed"}, {"podFailurePolicy": ignoring}])
            spec["backoffLimit"] = rng.choice([99, 99, 0])
        elif kind == "Deployment" and name != "new" and self.chance(0.2):
            spec |= {"replicas": 1, "strategy": {"type": "Recreate"}}
            pod["volumes"] = storage.mounts(name)
            self._claims.append(storage.claim(name, rng.choice(["zonal", "shared"])))
            self._claims[-1]["metadata"]["namespace"] = o.key(manifest)[0]
        elif kind == "Deployment" and self.scheduler == "podberth" and self.chance(0.2):
            template["metadata"]["labels"] |= {f"{GANG}/name": name, f"{GANG}/min-available": str(spec["replicas"])}
        return manifest

    def _storage(self):
        yield from super()._storage()
        yield from self._claims

    def outage(self):
        """The nodes that go down, and the flags that ask about them."""
        rng, names = self.rng, list(map(o.name, self.nodes))
        if self.chance(0.45):
            zone = rng.choice(self.nodes)["metadata"]["labels"][o.ZONE]
            return sorted(o.name(it) for it in self.nodes if it["metadata"]["labels"][o.ZONE] == zone), ("--by", o.ZONE)
        chosen = sorted(rng.sample(names, min(rng.choice([1, 1, 2, 2, 3, 4]), len(names))))
        return chosen, ("-l", f"{build.HOSTNAME} in ({','.join(chosen)})")
