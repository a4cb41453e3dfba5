"""Changes a node's taints and labels without losing another writer's."""

import asyncio
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from scheduler.kube.api import MERGE_PATCH, Api, KubeError, Refused
from scheduler.model.errors import UserError
from scheduler.model.kinds import NODE
from scheduler.model.node import Node
from scheduler.model.taints import Taint

CONFLICT_ATTEMPTS = 40
OUTAGE_ATTEMPTS = 4


@dataclass(frozen=True)
class Dedication:
    """The taint and the labels that reserve a node."""

    taint: Taint
    labels: dict[str, str]
    overwrite: bool = False

    def reserve(self, node: Node) -> Node:
        rivals = [
            t for t in node.taints if (t.key, t.effect) == (self.taint.key, self.taint.effect) and t != self.taint
        ]
        taken = [f"the taint {taint}" for taint in rivals]
        taken += [f"the label {k}={node.labels[k]}" for k, v in self.labels.items() if node.labels.get(k, v) != v]
        if taken and not self.overwrite:
            raise UserError(f"node {node.name} already has {taken[0]}; --overwrite replaces it")
        kept = tuple(taint for taint in node.taints if taint not in rivals)
        taints = kept if self.taint in kept else (*kept, self.taint)
        return msgspec.structs.replace(node, taints=taints, labels=node.labels | self.labels)

    def release(self, node: Node) -> Node:
        """A taint or label with another value is someone else's, and stays."""
        labels = {key: value for key, value in node.labels.items() if self.labels.get(key) != value}
        taints = tuple(taint for taint in node.taints if taint != self.taint)
        return msgspec.structs.replace(node, taints=taints, labels=labels)


async def edit_node(api: Api, name: str, edit: Callable[[Node], Node]) -> None:
    """Read, edit and write, again after a conflict. `edit` must leave an edited node as it is."""
    conflicts = outages = 0
    while True:
        try:
            return await _write(api, f"{NODE.path}/{name}", edit)
        except KubeError as fault:
            if isinstance(fault, Refused) and fault.status == 409:
                conflicts += 1
            elif isinstance(fault, Refused) and fault.is_definite and fault.status != 429:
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
    # The list is replaced as a whole, so other taints go back as they came, `timeAdded` and all.
    stored: dict[Taint, Any] = dict(zip(before.taints, document["spec"].get("taints") or (), strict=True))
    labels = {key: after.labels.get(key) for key, _ in before.labels.items() ^ after.labels.items()}
    patch = {
        "metadata": {"resourceVersion": before.version, "labels": labels},
        "spec": {"taints": [stored.get(taint, taint) for taint in after.taints]},
    }
    await api.request("PATCH", path, patch, content_type=MERGE_PATCH)
