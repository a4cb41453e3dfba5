"""Stands in for the kubelet of every node: reports nodes Ready, starts pods and finishes their deletion.

No container runs. It sends no heartbeats either: the sandbox's node controller is told to wait for ever, and a node
goes down when it is annotated so.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from scheduler.kube.api import JSON, STRATEGIC_PATCH, Api, KubeError, Refused

Object = dict[str, Any]

ANNOTATION = "podberth/kubelet"
DOWN = "down"
"""On a node: it turns unreachable, and its pods neither start nor finish terminating."""
IGNORE = "ignore"
"""On a node or a pod: it is left exactly as it is."""

DEFAULT_CAPACITY = {"cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "110"}
POD_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready")
WORKERS = 8
RETRY_SECONDS = 0.25
_JOB_TRACKING = "batch.kubernetes.io/job-tracking"


@dataclass(frozen=True)
class Write:
    method: str
    path: str
    body: Object


def node_write(node: Object) -> Write | None:
    """What the node's kubelet would report next, if anything."""
    if _mode(node) == IGNORE:
        return None
    is_down = _mode(node) == DOWN
    ready, reason = ("Unknown", "NodeStatusUnknown") if is_down else ("True", "KubeletReady")
    status = node.get("status", {})
    if _condition(node, "Ready") == ready and status.get("allocatable"):
        return None
    now = _now()
    report: Object = {
        "conditions": [
            {"type": "Ready", "status": ready, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now}
        ]
    }
    if not status.get("allocatable"):
        report |= {"capacity": DEFAULT_CAPACITY, "allocatable": DEFAULT_CAPACITY}
    return _status_write(f"/api/v1/nodes/{node['metadata']['name']}", node, report)


def pod_write(pod: Object, node: Object | None) -> Write | None:
    """What the kubelet of `node` would do next about one of its pods, if anything."""
    if node is None or _mode(node) in (DOWN, IGNORE) or _mode(pod) == IGNORE:
        return None
    metadata, status = pod["metadata"], pod.get("status", {})
    path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
    has_ended = status.get("phase") in ("Succeeded", "Failed")
    if "deletionTimestamp" in metadata:
        if _JOB_TRACKING in metadata.get("finalizers", ()) and not has_ended:
            return _status_write(path, pod, {"phase": "Failed"})  # Some Jobs wait for that.
        if not metadata.get("deletionGracePeriodSeconds"):
            return None  # Only finalizers hold it now.
        return Write("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
    if has_ended or _condition(pod, "Ready") == "True":
        return None
    now = _now()
    started = status.get("startTime", now)
    running = {"ready": True, "started": True, "restartCount": 0, "state": {"running": {"startedAt": started}}}
    report = {
        "phase": "Running",
        "startTime": started,
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": now} for kind in POD_CONDITIONS],
        "containerStatuses": [
            {"name": container["name"], "image": container["image"], "imageID": "", **running}
            for container in pod["spec"]["containers"]
        ],
    }
    return _status_write(path, pod, report)


class Kubelet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._nodes: dict[str, Object] = {}
        self._pods: defaultdict[str, dict[str, Object]] = defaultdict(dict)  # By node name, then UID.
        self._due: asyncio.Queue[Callable[[], Write | None]] = asyncio.Queue()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._follow("/api/v1/nodes?", self._nodes.clear, self._see_node))
            tasks.create_task(
                self._follow("/api/v1/pods?fieldSelector=spec.nodeName!=&", self._pods.clear, self._see_pod)
            )
            for _ in range(WORKERS):
                tasks.create_task(self._work())

    def _see_node(self, node: Object, is_gone: bool) -> None:
        name = node["metadata"]["name"]
        if is_gone:
            self._nodes.pop(name, None)
            return
        self._nodes[name] = node
        self._due.put_nowait(lambda: node_write(self._nodes[name]) if name in self._nodes else None)
        for uid in self._pods[name]:
            self._revisit_pod(name, uid)

    def _see_pod(self, pod: Object, is_gone: bool) -> None:
        node_name, uid = pod["spec"]["nodeName"], pod["metadata"]["uid"]
        if is_gone:
            self._pods[node_name].pop(uid, None)
            return
        self._pods[node_name][uid] = pod
        self._revisit_pod(node_name, uid)

    def _revisit_pod(self, node_name: str, uid: str) -> None:
        def next_write() -> Write | None:
            pod = self._pods[node_name].get(uid)
            return pod_write(pod, self._nodes.get(node_name)) if pod else None

        self._due.put_nowait(next_write)

    async def _work(self) -> None:
        while True:
            next_write = await self._due.get()
            if (write := next_write()) is None:
                continue
            content_type = STRATEGIC_PATCH if write.method == "PATCH" else JSON
            try:
                await self._api.request(write.method, write.path, write.body, content_type=content_type)
            except KubeError as error:
                # After a 404 or a 409, the watch brings the newer state.
                if not (isinstance(error, Refused) and error.status in (404, 409)):
                    asyncio.get_running_loop().call_later(RETRY_SECONDS, self._due.put_nowait, next_write)

    async def _follow(self, query: str, forget: Callable[[], None], see: Callable[[Object, bool], None]) -> None:
        """A watch from version 0 begins with the server's cached objects, so to recover is to start over.

        With no version, the server would first wait for its cache to change, which an older etcd does not prompt.
        """
        while True:
            forget()
            unfinished = b""
            try:
                async for chunk in self._api.stream(
                    f"{query}watch=1&resourceVersion=0&timeoutSeconds=600", timeout=610
                ):
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    for event in map(msgspec.json.decode, lines):
                        if event["type"] != "ERROR":
                            see(event["object"], event["type"] == "DELETED")
            except KubeError:
                await asyncio.sleep(RETRY_SECONDS)


def _status_write(path: str, item: Object, status: Object) -> Write:
    # With the version, a report made from an old view cannot undo someone else's change.
    version = item["metadata"]["resourceVersion"]
    return Write("PATCH", f"{path}/status", {"metadata": {"resourceVersion": version}, "status": status})


def _mode(item: Object) -> object:
    return item["metadata"].get("annotations", {}).get(ANNOTATION)


def _condition(item: Object, kind: str) -> object:
    conditions = item.get("status", {}).get("conditions", [])
    return next((condition["status"] for condition in conditions if condition["type"] == kind), None)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
