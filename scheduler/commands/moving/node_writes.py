"""Changes a node's taints, labels, cordon and drain mark without losing another writer's."""

import asyncio
import random
from collections.abc import Callable
from typing import Any

import msgspec

from scheduler.kube.api import MERGE_PATCH, Api, KubeError, Refused
from scheduler.model.kinds import NODE
from scheduler.model.node import Node
from scheduler.model.taints import Taint
from scheduler.model.wire import DRAIN_MARK

CONFLICT_ATTEMPTS = 40
OUTAGE_ATTEMPTS = 4


async def edit_node(api: Api, name: str, edit: Callable[[Node], Node]) -> None:
    """Read, edit and write, again after a conflict. `edit` must leave an edited node as it is."""
    conflicts = outages = 0
    while True:
        try:
            return await _write(api, f"{NODE.path}/{name}", edit)
        except KubeError as fault:
            if isinstance(fault, Refused) and fault.status == 409:
                conflicts += 1
            elif not fault.is_retriable:
                outages = OUTAGE_ATTEMPTS
            else:
                outages += 1
            if conflicts >= CONFLICT_ATTEMPTS or outages >= OUTAGE_ATTEMPTS:
                raise KubeError(f"cannot change node {name}: {fault}") from fault
        await asyncio.sleep(outages + random.uniform(0, 0.02 * conflicts))


async def _write(api: Api, path: str, edit: Callable[[Node], Node]) -> None:
    document = msgspec.json.decode(await api.request("GET", path))
    before = NODE.convert(document)
    after = edit(before)
    if after == before:
        return
    labels = {key: after.labels.get(key) for key, _ in before.labels.items() ^ after.labels.items()}
    metadata: dict[str, object] = {"resourceVersion": before.version, "labels": labels}
    spec: dict[str, object] = {}
    if after.taints != before.taints:
        # The list is replaced as a whole, so other taints go back as they came, `timeAdded` and all.
        stored: dict[Taint, Any] = dict(zip(before.taints, document["spec"].get("taints") or (), strict=True))
        spec["taints"] = [stored.get(taint, taint) for taint in after.taints]
    if after.unschedulable != before.unschedulable:
        spec["unschedulable"] = after.unschedulable or None
    if after.drain_mark != before.drain_mark:
        metadata["annotations"] = {DRAIN_MARK: after.drain_mark or None}
    await api.request("PATCH", path, {"metadata": metadata, "spec": spec}, content_type=MERGE_PATCH)
