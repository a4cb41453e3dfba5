"""Everything that a decision reads, listed once with the user's own credentials."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from scheduler.kube.api import Api, KubeError, Refused
from scheduler.kube.listing import list_batches
from scheduler.model.kinds import BUDGET, GROUPINGS, KINDS, NAMESPACE, NODE, POD, Kind, Record

# Told a resource's name and how many of it have been read so far.
OnProgress = Callable[[str, int], None]

_MAY_MISS = {
    NAMESPACE.name: "affinity terms that select namespaces by label",
    BUDGET.name: "disruption budgets",
    **{kind.name: "the default spreading of replicas" for kind in GROUPINGS},
}


@dataclass
class Snapshot:
    records: list[Record] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def take_snapshot(
    api: Api, kinds: Iterable[Kind[Any]] = KINDS, on_progress: OnProgress = lambda resource, count: None
) -> Snapshot:
    """Nodes and pods must be readable. Any other kind that is not gives a warning."""
    listings = [asyncio.create_task(_list(api, kind, on_progress)) for kind in kinds]
    try:
        parts = await asyncio.gather(*listings)
    finally:
        for listing in listings:
            listing.cancel()
    return Snapshot(
        [record for part in parts for record in part.records], [text for part in parts for text in part.warnings]
    )


async def _list(api: Api, kind: Kind[Any], on_progress: OnProgress) -> Snapshot:
    part = Snapshot()
    unreadable: list[str] = []
    try:
        async for batch in list_batches(api, kind, on_unreadable=lambda name, why: unreadable.append(f"{name}: {why}")):
            part.records += batch.records
            on_progress(kind.resource, len(part.records))
    except Refused as refusal:
        if refusal.status not in (403, 404):
            raise
        if kind in (NODE, POD):
            raise KubeError(f"cannot list the cluster's {kind.resource}: {refusal.message}") from refusal
        cause = "you may not list" if refusal.status == 403 else "the cluster does not serve"
        missed = _MAY_MISS.get(kind.name, "what pods need of them")
        return Snapshot(warnings=[f"{cause} {kind.resource}, so the answer may miss {missed}"])
    if unreadable:
        part.warnings.append(f"{len(unreadable)} of the {kind.resource} cannot be read, such as {unreadable[0]}")
    return part
