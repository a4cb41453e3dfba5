"""Whether workloads have their Ready pods back after evictions."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from scheduler.kube.api import Api, Refused
from scheduler.kube.listing import list_batches
from scheduler.model.kinds import POD
from scheduler.model.pod import Pod
from scheduler.snapshot.listing import in_parallel
from scheduler.workloads.fields import decode_fields
from scheduler.workloads.owners import WorkloadKey, workload_of
from scheduler.workloads.workload import WORKLOAD_KINDS


class WorkloadState(NamedTuple):
    pods: list[Pod]  # Neither finished nor terminating.
    wanted: int
    terminating: set[str]  # By UID.


async def read_workload(api: Api, key: WorkloadKey) -> WorkloadState:
    """A controller of an unknown kind, or one that has been deleted, is taken to want the pods that it has."""
    text = await _get(api, key)
    document = msgspec.json.decode(text or b"null")
    query = {"fieldSelector": f"metadata.namespace={key.namespace}"}
    if labels := document and document["spec"].get("selector", {}).get("matchLabels"):
        query["labelSelector"] = ",".join(f"{name}={value}" for name, value in labels.items())
    listed = [pod async for batch in list_batches(api, POD, query) for pod in batch.records]
    pods = [pod for pod in listed if workload_of(pod) == key and not (pod.finished or pod.terminating)]
    terminating = {pod.uid for pod in listed if pod.terminating}
    is_sized = text and key.kind != "DaemonSet"
    return WorkloadState(pods, decode_fields(text).wanted(key.kind) if is_sized else len(pods), terminating)


async def lacking_ready(api: Api, before: Mapping[WorkloadKey, int], excused: Mapping[WorkloadKey, int]) -> str:
    """Names a workload with fewer Ready pods than `before`, less those `excused`, unless it now wants fewer."""
    states = await in_parallel(lambda key: read_workload(api, key), before)
    for (key, count), state in zip(before.items(), states, strict=True):
        ready, needed = sum(pod.ready for pod in state.pods), min(count, state.wanted) - excused.get(key, 0)
        if ready < needed:
            return f"{key} in {key.namespace}: {ready} of {needed} pods are Ready"
    return ""


async def _get(api: Api, key: WorkloadKey) -> bytes:
    if (kind := WORKLOAD_KINDS.get(key.kind)) is None:
        return b""
    root = f"/{'apis' if '/' in kind.api_version else 'api'}/{kind.api_version}"
    try:
        return await api.request("GET", f"{root}/namespaces/{key.namespace}/{kind.resource}/{key.name}")
    except Refused as refusal:
        if refusal.status not in (403, 404):
            raise
        return b""
