"""Watches every pod from outside podberth, and remembers each version and when it was seen."""

import asyncio
import time
from typing import NamedTuple

import msgspec

from scheduler.kube.api import KubeError
from tests.e2e.support.waiting import eventually


class Version(NamedTuple):
    at: float  # Unix seconds. The change was stored before this.
    pod: dict
    is_gone: bool

    @property
    def is_leaving(self):
        return self.is_gone or "deletionTimestamp" in self.pod["metadata"]

    @property
    def node(self):
        return self.pod["spec"].get("nodeName")

    def condition(self, kind):
        return next((one for one in self.pod["status"].get("conditions", []) if one["type"] == kind), {})


class Witness:
    def __init__(self, connection):
        self.histories = {}  # By UID.
        self._connection = connection

    def __enter__(self):
        version = self._connection.start(self._list()).result()
        self._following = self._connection.start(self._follow(version))
        return self

    def __exit__(self, *_):
        if not self._following.cancel():
            self._following.result()

    def history(self, uid):
        return self.histories.get(uid, [])[:]

    def left_at(self, uid):
        """When the pod was first seen terminating or gone; None while it stays."""
        return next((version.at for version in self.history(uid) if version.is_leaving), None)

    def wait_until_left(self, uid, timeout=60):
        return eventually(lambda: self.left_at(uid), f"pod {uid} to leave", timeout)

    def _see(self, pod, is_gone=False):
        pod["metadata"].pop("managedFields", None)
        self.histories.setdefault(pod["metadata"]["uid"], []).append(Version(time.time(), pod, is_gone))

    async def _list(self):
        listed = msgspec.json.decode(await self._connection.api.request("GET", "/api/v1/pods", timeout=60))
        present = {pod["metadata"]["uid"] for pod in listed["items"]}
        for uid, history in list(self.histories.items()):
            if uid not in present and not history[-1].is_gone:
                self._see(history[-1].pod, is_gone=True)
        for pod in listed["items"]:
            self._see(pod)
        return listed["metadata"]["resourceVersion"]

    async def _follow(self, version):
        while True:
            try:
                version = version or await self._list()
                path, rest = f"/api/v1/pods?watch=1&timeoutSeconds=60&resourceVersion={version}", b""
                async for chunk in self._connection.api.stream(path, timeout=70):
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in map(msgspec.json.decode, lines):
                        version = event["object"]["metadata"].get("resourceVersion")  # An ERROR has none.
                        if version:
                            self._see(event["object"], event["type"] == "DELETED")
            except KubeError:
                await asyncio.sleep(0.1)
