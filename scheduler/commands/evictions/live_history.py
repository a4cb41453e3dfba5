"""Reads what `Departures` needs from a live cluster, also for a user who may see only one namespace."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import NamedTuple
from urllib.parse import quote

from scheduler.commands.evictions.pod_history import cause_of
from scheduler.commands.evictions.records import EVENT, Event
from scheduler.kube.api import Api, KubeError, Refused
from scheduler.kube.listing import list_batches
from scheduler.model.kinds import NODE, POD, Kind, Record, RecordT
from scheduler.snapshot.leases import server_now

# Most Events have one of these reasons, and a selector cannot ask for several.
_OF_NO_USE = ("Pulling", "Pulled", "Created", "Started", "Unhealthy", "BackOff", "FailedScheduling", "FailedMount")
_ON_PODS = ",".join(["involvedObject.kind=Pod", *(f"reason!={reason}" for reason in _OF_NO_USE)])


class Reading(NamedTuple):
    records: list[Record]
    now: float  # By the API server's clock.
    has_more_elsewhere: bool
    warnings: list[str]


async def read_history(api: Api, namespace: str | None, *, looks_elsewhere: bool) -> Reading:
    """A namespace of None is all."""
    try:
        everywhere = await _if_allowed(list_in(api, EVENT, None, _ON_PODS)) if looks_elsewhere else None
        events = await list_in(api, EVENT, namespace, _ON_PODS) if everywhere is None else everywhere
        # After the Events: a pod that went in between must not look as if it had stayed.
        pods, nodes, on_nodes = await asyncio.gather(
            list_in(api, POD, namespace), _if_allowed(list_in(api, NODE, None)), _node_events(api)
        )
    except Refused as refusal:
        raise KubeError(f"cannot read what went: {refusal.message}") from refusal
    here = [it for it in events if namespace in (None, it.subject.namespace)]
    elsewhere = any(cause_of(it) for it in events if namespace not in (None, it.subject.namespace))
    warnings = ["you may not list the Events of nodes, so the answer may miss a kubectl drain"] * (on_nodes is None)
    return Reading([*here, *pods, *(nodes or ()), *(on_nodes or ())], server_now(api), elsewhere, warnings)


async def read_events(api: Api, namespaces: Iterable[str]) -> list[Event]:
    """Those that the user may list."""
    lists = [_node_events(api), *(_if_allowed(list_in(api, EVENT, it, _ON_PODS)) for it in namespaces)]
    return [event for events in await asyncio.gather(*lists) for event in events or ()]


async def list_in(api: Api, kind: Kind[RecordT], namespace: str | None, fields: str = "") -> list[RecordT]:
    path = f"/api/v1/namespaces/{quote(namespace, '')}/{kind.resource}" if namespace else ""
    return [it async for batch in list_batches(api, kind, {"fieldSelector": fields}, path=path) for it in batch.records]


async def _node_events(api: Api) -> list[Event] | None:
    return await _if_allowed(list_in(api, EVENT, "default", "involvedObject.kind=Node,source=kubelet"))


async def _if_allowed(listing: Awaitable[list[RecordT]]) -> list[RecordT] | None:
    try:
        return await listing
    except Refused as refusal:
        if refusal.status != 403:
            raise
        return None
