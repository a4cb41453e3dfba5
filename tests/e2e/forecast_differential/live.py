"""A real control plane that one random cluster after another is installed on, changed and erased.

It follows the API's JSON through watches of its own, and shares no code with the forecast.
"""

import contextlib
import gc
import itertools
import json
import time

from typer.testing import CliRunner

from scheduler.cli.main import build_app
from scheduler.kube.api import MERGE_PATCH, Refused
from scheduler.sandbox import kubelet
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.podberth_process import PodberthProcess
from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential import settling
from tests.e2e.support import build, storage
from tests.e2e.support.waiting import eventually

PATIENCE = 120
QUIET_SECONDS = 0.2

CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,disruption,resourcequota,persistentvolume-binder,"
    "nodelifecycle,taint-eviction-controller,serviceaccount,horizontalpodautoscaling,garbagecollector,ephemeral-volume"
)
_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
_CANARY = build.pod("canary", schedulerName="default-scheduler", nodeSelector={"no": "node"})


@contextlib.contextmanager
def start_live_cluster(folder, api_server_flags=(), controller_manager_flags=()):
    plane = ControlPlane(
        stock_scheduler=True,
        builtin_taint_eviction=True,
        etcd_flags=["--unsafe-no-fsync"],
        api_server_flags=["--disable-admission-plugins=StorageObjectInUseProtection", *api_server_flags],
        controller_manager_flags=[
            f"--controllers={CONTROLLERS}",
            "--pvclaimbinder-sync-period=2s",
            "--horizontal-pod-autoscaler-sync-period=2s",
            "--resource-quota-sync-period=3s",
            *controller_manager_flags,
        ],
    )
    with plane:
        podberth = PodberthProcess(plane.processes, plane.kubeconfig, ["--evict=off"])
        live = LiveCluster(plane, folder)
        podberth.wait_for_log("leading")
        yield live


class LiveCluster:
    def __init__(self, plane, folder):
        self.plane = plane
        self.stored = {kind: {} for kind in o.PATHS}  # By kind, then UID.
        self.changed_at = dict.fromkeys(o.PATHS, 0.0)
        self.pod_history = []  # Each version of each pod, whether it was its last, and when it was seen.
        self.sizes = {}  # By UID: each size that a workload has had since someone put it here.
        self.down = set()  # The nodes whose kubelets have been stopped.
        self.stuck = {}  # By UID: the pods that are Terminating on those. They are not among `stored`.
        self.evicting = set()  # Those of them that have had a NoExecute taint, if only for a moment.
        self._folder = folder
        self._watches = [plane.connection.start(self._follow(kind)) for kind in o.PATHS]
        for name in o.NAMESPACES:
            self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        for name, value in o.PRIORITIES.items():
            self.call(
                "POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": name}, "value": value}
            )
        for name in o.NAMESPACES:
            eventually(lambda name=name: self.call("GET", f"/api/v1/namespaces/{name}/serviceaccounts")["items"])

    def all(self, *kinds):
        return [item for kind in kinds for item in list(self.stored[kind].values())]

    def call(self, method, path, body=None, content_type=None):
        connection = self.plane.connection
        if content_type:
            return json.loads(
                connection.start(connection.api.request(method, path, body, content_type=content_type)).result()
            )
        return json.loads(connection.request(method, path, body))

    def command(self, name, *arguments, manifests=()):
        """Returns a podberth command's exit status and its JSON."""
        result = self.output(
            name, *arguments, *(("--live", "-f", self.file_of(manifests)) if manifests else ()), "-o", "json"
        )
        return result.exit_code, json.loads(result.stdout)

    def output(self, name, *arguments):
        """Runs a podberth command in this process."""
        words = [name, *map(str, arguments), "--kubeconfig", str(self.plane.kubeconfig)]
        try:
            return CliRunner().invoke(build_app(name), words, catch_exceptions=False)
        finally:
            gc.unfreeze()

    def file_of(self, manifests):
        path = self._folder / "change.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
        return path

    def apply(self, *manifests):
        for manifest in manifests:
            if any(o.key(item) == o.key(manifest) for item in self.all(manifest["kind"])):
                self.call("PATCH", o.address(manifest), manifest)
            else:
                self.call("POST", o.collection(manifest), manifest)
        self.catch_up(manifests)

    def patch(self, item, patch):
        self.call("PATCH", o.address(item), patch)
        self.catch_up([item])

    def add_taints(self, name, *taints):
        node = self.call("GET", f"/api/v1/nodes/{name}")
        self.patch(node, {"spec": {"taints": node["spec"].get("taints", []) + list(map(build.taint, taints))}})

    def wake(self, controller):
        """Has it looked at again now, and not when its back-off ends."""
        self.patch(controller, {"metadata": {"annotations": {"woken": str(time.time())}}})

    def make_unready(self, pod):
        self.patch(pod, {"metadata": {"annotations": {kubelet.ANNOTATION: kubelet.IGNORE}}})
        conditions = [c | {"status": "False"} if c["type"] == "Ready" else c for c in pod["status"]["conditions"]]
        self.call("PATCH", f"{o.address(pod)}/status", {"status": {"conditions": conditions}})
        self.catch_up([pod])

    def remove_nodes(self, names):
        """As when their machines are lost, and the pod garbage collector has been round."""
        for name in names:
            self.call("DELETE", f"/api/v1/nodes/{name}")
        eventually(lambda: not any(o.name(node) in names for node in self.all("Node")))
        self._wait_for_scheduler()
        for namespace, name in itertools.product(o.NAMESPACES, names):
            self.call("DELETE", f"/api/v1/namespaces/{namespace}/pods?fieldSelector=spec.nodeName={name}", _AT_ONCE)

    def evict_all(self, is_chosen):
        """Put the chosen pods to the Eviction API until it lets no more go. Returns those that it holds."""
        while True:
            chosen = sorted(filter(is_chosen, self.all("Pod")), key=o.key)
            held = [pod for pod in chosen if not self._is_accepted(f"{o.address(pod)}/eviction", o.eviction(pod))]
            if held == chosen:
                return held
            self.settle()

    def admits(self, controller):
        """Whether the API server would take one more pod of this controller."""
        spec, metadata = (controller["spec"]["template"].get(part, {}) for part in ("spec", "metadata"))
        metadata = {key: metadata.get(key) for key in ("labels", "annotations", "finalizers")} | {"name": "probe"}
        claims = [{"name": o.name(it)} for it in controller["spec"].get("volumeClaimTemplates", [])]
        pod = {"metadata": metadata, "spec": spec | {"volumes": spec.get("volumes", []) + claims}}
        return self._is_accepted(f"/api/v1/namespaces/{controller['metadata']['namespace']}/pods?dryRun=All", pod)

    def why_invalid(self, manifest):
        """Empty if the API server would create it."""
        try:
            self.call(
                "POST",
                f"{o.collection(manifest)}?dryRun=All",
                manifest | {"metadata": manifest["metadata"] | {"name": "trial"}},
            )
        except Refused as refusal:
            return refusal.message
        return ""

    def settle(self, quiet=QUIET_SECONDS):
        """Wait until no controller, scheduler or kubelet has anything left that it can do."""
        deadline, began = time.monotonic() + PATIENCE, time.monotonic()
        while True:
            time.sleep(0.03)
            last_change = max(self.changed_at.values())
            if time.monotonic() - max(last_change, began) < quiet:
                continue
            if not (work := next(settling.unfinished_work(self), None)):
                self._wait_for_scheduler()
                if last_change == max(self.changed_at.values()):
                    return
            assert time.monotonic() < deadline, f"the cluster does not settle: {work}\n{self.picture()}"
            began = time.monotonic()

    def picture(self):
        """The cluster in a few lines, for the report of a failed test."""
        pods = self.all("Pod")

        def listed(name):
            there = (pod for pod in pods if o.node_of(pod) == name)
            return sorted(
                f"{o.name(pod)}/{o.cpu(pod)}m{'' if o.is_ready(pod) or not name else ' unready'}" for pod in there
            )

        lines = [
            f"{o.name(n)} {n['status']['capacity']['cpu']} {n['metadata']['labels']} {n['spec']}: {listed(o.name(n))}"
            for n in self.all("Node")
        ]
        limits = [
            f"{o.key(one)} {one['spec']}" for one in self.all("PodDisruptionBudget", "ResourceQuota", o.AUTOSCALER)
        ]
        whys = {one.get("message") for pod in pods if not o.node_of(pod) for one in pod["status"].get("conditions", [])}
        lines += [f"{o.node_of(pod)} keeps {o.name(pod)} Terminating" for pod in list(self.stuck.values())]
        return "\n".join([*sorted(lines), f"Pending: {listed(None)} {whys or ''}", *limits])

    def erase(self):
        for watch in self._watches:
            assert not watch.done(), watch.exception()

        self.down, self.evicting = set(), set()
        self.stored["Pod"] |= self.stuck
        self.stuck = {}

        def is_empty():
            left = {o.collection(item): None for item in self.all(*o.PATHS)}
            for collection in left:
                self.call("DELETE", collection, _AT_ONCE)
            for pod in self.all("Pod"):
                if pod["metadata"].get("finalizers"):
                    with contextlib.suppress(Refused):
                        self.call("PATCH", o.address(pod), {"metadata": {"finalizers": None}})
            time.sleep(0.1)
            return not left

        eventually(is_empty, "the cluster to be erased", PATIENCE)
        self.pod_history.clear()
        self.sizes = {}

    def _is_accepted(self, path, body):
        try:
            self.call("POST", path, body)
        except Refused as refusal:
            if refusal.status not in (403, 422, 429, 500):  # A quota, an invalid pod, a budget, or two budgets.
                raise
            return False
        return True

    def catch_up(self, items):
        """Wait until the watches show the writes to these objects."""
        for item in {item["kind"]: item for item in items}.values():
            metadata = self.call("GET", o.address(item))["metadata"]

            def is_seen(seen=self.stored[item["kind"]], metadata=metadata):
                return o.version(seen.get(metadata["uid"])) >= int(metadata["resourceVersion"])

            eventually(is_seen, f"the watch to show {o.address(item)}")

    def _wait_for_scheduler(self):
        """kube-scheduler has seen all earlier changes to pods once it has answered for a new one."""
        path = "/api/v1/namespaces/default/pods"
        self.call("POST", path, _CANARY)
        eventually(lambda: self.call("GET", f"{path}/canary")["status"].get("conditions"), "kube-scheduler", PATIENCE)
        self.call("DELETE", f"{path}/canary", _AT_ONCE)

    async def _follow(self, kind):
        prefix, resource = o.PATHS[kind]
        version = 0
        while True:  # The server ends a watch that falls behind.
            unfinished = b""
            async for chunk in self.plane.connection.api.stream(
                f"{prefix}/{resource}?watch=1&resourceVersion={version}&timeoutSeconds=86400", timeout=86400
            ):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    assert event["type"] != "ERROR", event
                    version = max(version, o.version(event["object"]))
                    if event["object"]["metadata"].get("namespace") != "default":
                        await self._see(kind, event["object"], event["type"] == "DELETED")

    async def _see(self, kind, item, is_gone):
        self.changed_at[kind] = time.monotonic()
        if kind == "Pod":
            self.pod_history.append((item, is_gone, time.time()))
        elif kind == "Node" and o.name(item) in self.down and o.evicts(item):
            self.evicting.add(o.name(item))
        self.stuck.pop(o.uid(item), None)
        if is_stuck := kind == "Pod" and not is_gone and o.is_terminating(item) and o.node_of(item) in self.down:
            self.stuck[o.uid(item)] = item
        if is_gone or is_stuck:
            self.stored[kind].pop(o.uid(item), None)
            return
        self.stored[kind][o.uid(item)] = item
        if o.uid(item) in self.sizes:
            self.sizes[o.uid(item)].append(o.replicas(item))
        with contextlib.suppress(Refused):  # It has been done already, or the object has gone.
            if kind == "PersistentVolumeClaim":
                await self._provision(item)
            elif (
                kind == "Pod"
                and o.is_terminating(item)
                and o.owner(item)[0] != "Job"
                and "finalizers" in item["metadata"]
            ):
                done = {"metadata": {"finalizers": None}}  # As their controllers would.
                await self.plane.connection.api.request("PATCH", o.address(item), done, content_type=MERGE_PATCH)
            elif kind == "Pod" and o.owner(item)[0] == "Job" and o.is_ready(item):
                await self._backdate(item)
            elif kind == "VolumeAttachment" and not item["status"]["attached"]:
                path, attached = f"{o.address(item)}/status", {"status": {"attached": True}}
                await self.plane.connection.api.request("PATCH", path, attached, content_type=MERGE_PATCH)

    async def _provision(self, claim):
        selected = claim["metadata"].get("annotations", {}).get(storage.SELECTED_NODE)
        for node in self.all("Node"):
            if o.name(node) == selected and not claim["spec"].get("volumeName"):
                reference = {field: claim["metadata"][field] for field in ("namespace", "name", "uid")}
                zone = node["metadata"]["labels"][o.ZONE]
                volume = storage.volume(f"pvc-{o.uid(claim)}", "zonal", on=zone, key=o.ZONE, claimRef=reference)
                volume["spec"] |= {field: claim["spec"][field] for field in ("accessModes", "volumeMode")}
                volume["spec"]["capacity"]["storage"] = claim["spec"]["resources"]["requests"]["storage"]
                await self.plane.connection.api.request("POST", o.collection(volume), volume)

    async def _backdate(self, pod):
        """The Job controller replaces a pod 10 s or more after its containers ended. This saves the wait."""
        statuses = pod["status"]["containerStatuses"]
        if "running" in statuses[0]["state"]:
            ended = {"terminated": {"exitCode": 0, "finishedAt": "2020-01-01T00:00:00Z"}}
            patch = {"status": {"containerStatuses": [status | {"state": ended} for status in statuses]}}
            await self.plane.connection.api.request(
                "PATCH", f"{o.address(pod)}/status", patch, content_type=MERGE_PATCH
            )
