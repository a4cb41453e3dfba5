"""Whether workloads have their Ready pods back after evictions."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from scheduler.commands.moving.loop import PENDING_SECONDS, Loop, PlanOutdated
from scheduler.kube.api import Api, Refused
from scheduler.model.pod import Pod
from scheduler.snapshot.listing import in_parallel, select_pods
from scheduler.snapshot.reads import decode_object
from scheduler.workloads.fields import decode_fields
from scheduler.workloads.owners import WorkloadKey, workload_of
from scheduler.workloads.workload import WORKLOAD_KINDS


class WorkloadState(NamedTuple):
    pods: list[Pod]  # Neither finished nor terminating.
    wanted: int | None  # None if its controller is of an unknown kind, is gone, or may not be read.
    terminating: set[str]  # By UID.

    @property
    def ready(self) -> int:
        return sum(pod.ready for pod in self.pods)


async def read_workload(api: Api, key: WorkloadKey) -> WorkloadState:
    text = await _get(api, key)
    labels = decode_object(text)["spec"].get("selector", {}).get("matchLabels", {}) if text else {}
    listed = await select_pods(api, f"metadata.namespace={key.namespace}", labels)
    pods = [pod for pod in listed if workload_of(pod) == key and not (pod.finished or pod.terminating)]
    wanted = decode_fields(text).wanted(key.kind, active=len(pods)) if text else None
    return WorkloadState(pods, wanted, {pod.uid for pod in listed if pod.terminating})


def wait_for_ready(
    loop: Loop, before: Mapping[WorkloadKey, int], excused: Mapping[WorkloadKey, int], *, must_land: bool = False
) -> None:
    """Until each workload has as many Ready pods as `before`, less those `excused`, unless it now wants fewer.

    With `must_land`, it is `PlanOutdated` if too few of a workload's pods find a node.
    """
    short, unplaced_since = dict.fromkeys(before, ""), dict[str, float]()

    def lacking() -> str:
        states = loop.call(lambda api: in_parallel(lambda key: read_workload(api, key), short))
        for key, state in zip(list(short), states, strict=True):
            needed = min(before[key], before[key] if state.wanted is None else state.wanted) - excused.get(key, 0)
            short[key] = f"{key} in {key.namespace}: {state.ready} of {needed} pods are Ready"
            if state.ready >= needed:
                del short[key]
            elif state.wanted is None and not (state.pods or loop.gives_grace):
                loop.say(f"Going on without {key} in {key.namespace}, which has no pod left and has made none")
                del short[key]
            elif must_land and sum(bool(pod.node_name) for pod in state.pods) < needed:
                for pod in (pod for pod in state.pods if pod.not_scheduled):
                    if time.monotonic() - unplaced_since.setdefault(pod.uid, time.monotonic()) > PENDING_SECONDS:
                        raise PlanOutdated(f"the forecast was wrong: {pod.key} stays Pending")
        return next(iter(short.values()), "")

    loop.until(lacking)


async def _get(api: Api, key: WorkloadKey) -> bytes | None:
    if key.kind == "DaemonSet" or (kind := WORKLOAD_KINDS.get(key.kind)) is None:
        return None
    root = f"/{'apis' if '/' in kind.api_version else 'api'}/{kind.api_version}"
    try:
        return await api.request("GET", f"{root}/namespaces/{key.namespace}/{kind.resource}/{key.name}")
    except Refused as refusal:
        if refusal.status not in (403, 404):
            raise
        return None
