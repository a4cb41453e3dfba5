"""Reads nodes, and changes their taints, labels, cordon and drain mark without losing another writer's."""

import asyncio
import random
from collections.abc import Callable, Collection, Iterable
from typing import Any

import msgspec

from scheduler.kube.api import MERGE_PATCH, Api, Refused
from scheduler.kube.listing import list_batches
from scheduler.model.errors import UserError
from scheduler.model.kinds import NODE
from scheduler.model.node import Node
from scheduler.model.taints import Taint
from scheduler.model.wire import DRAIN_MARK
from scheduler.snapshot.listing import in_parallel

CONFLICT_ATTEMPTS = 40
_ASKED_SINGLY = 50


async def all_nodes(api: Api) -> list[Node]:
    return [node async for batch in list_batches(api, NODE) for node in batch.records]


async def read_nodes(api: Api, names: Collection[str]) -> list[Node]:
    """Without those that have been deleted."""
    if len(wanted := set(names)) > _ASKED_SINGLY:
        return [node for node in await all_nodes(api) if node.name in wanted]
    return await edit_nodes(api, names, lambda node: node)


async def edit_nodes(api: Api, names: Iterable[str], edit: Callable[[Node], Node]) -> list[Node]:
    """Read, edit and write, again after a conflict. Returns them as they are now, without the deleted."""
    return list(filter(None, await in_parallel(lambda name: _edit_node(api, name, edit), names)))


async def _edit_node(api: Api, name: str, edit: Callable[[Node], Node]) -> Node | None:
    conflicts = 0
    while True:
        try:
            return await _write(api, f"{NODE.path}/{name}", edit)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            if refusal.is_retriable:
                raise
            if refusal.status != 409 or (conflicts := conflicts + 1) == CONFLICT_ATTEMPTS:
                raise UserError(f"cannot change node {name}: {refusal}") from refusal
        await asyncio.sleep(random.uniform(0, 0.02 * conflicts))


async def _write(api: Api, path: str, edit: Callable[[Node], Node]) -> Node:
    document = msgspec.json.decode(await api.request("GET", path))
    before = NODE.convert(document)
    after = edit(before)
    if after == before:
        return after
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
    return after
