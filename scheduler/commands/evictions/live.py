"""Fills a `DueList` from a live cluster, once or for as long as someone looks."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import structlog

from scheduler.commands.evictions.due import DUE_KINDS, DUE_QUERIES, DueList
from scheduler.eviction.clocks import Moment
from scheduler.kube.api import Api
from scheduler.kube.clock import Clock
from scheduler.kube.watch import WATCH_DEADLINE, Reflector
from scheduler.model.kinds import DEVICE_TAINT_RULE, POD, RESOURCE_CLAIM, RESOURCE_SLICE, Record
from scheduler.model.lease import LEASE
from scheduler.model.taints import NO_EXECUTE
from scheduler.snapshot.listing import list_kinds, pods_on

TICK_SECONDS = 0.5
_MAY_MISS = {
    LEASE.name: "a pause or the brake",
    **dict.fromkeys((RESOURCE_SLICE.name, DEVICE_TAINT_RULE.name), "evictions for the taints of devices"),
}


async def look(api: Api, *, with_leases: bool = True) -> tuple[DueList, list[str]]:
    """The list and any warnings. Unless a device is tainted, only the pods on tainted nodes are read."""
    later = (POD, RESOURCE_CLAIM)
    kinds = [kind for kind in DUE_KINDS if kind not in later and (with_leases or kind is not LEASE)]
    snapshot = await list_kinds(api, kinds, queries=DUE_QUERIES)
    for kind in snapshot.missing:
        if kind.name in snapshot.gaps and kind.name in _MAY_MISS:
            snapshot.gaps[kind.name] = f"cannot list {kind.resource}, so the answer may miss {_MAY_MISS[kind.name]}"
    due_list = _new_due_list(api, snapshot.records)
    for kind in snapshot.missing:
        due_list.set_readable(kind, False)
    records: Sequence[Record]
    if due_list.has_device_taints:
        rest = await list_kinds(api, later)
        records, snapshot.gaps = rest.records, snapshot.gaps | rest.gaps
    else:
        nodes = due_list.nodes.values()
        records = await pods_on(api, [node.name for node in nodes if any(t.effect == NO_EXECUTE for t in node.taints)])
    for record in records:
        due_list.put(record)
    return due_list, snapshot.warnings


async def follow(api: Api, on_tick: Callable[[DueList, str], None]) -> None:
    """Runs until cancelled. `on_tick` is also told why the list may be out of date, if it may."""
    due_list = _new_due_list(api)
    silent = structlog.wrap_logger(structlog.ReturnLogger(), processors=[])
    reflectors = [Reflector(api, Clock(), silent, kind, due_list, DUE_QUERIES.get(kind.name)) for kind in DUE_KINDS]
    tasks = [asyncio.create_task(reflector.run()) for reflector in reflectors]
    try:
        while True:
            for ended in (await asyncio.wait(tasks, timeout=TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()
            doubt = next(filter(None, map(_doubt, reflectors[:2])), "")
            due_list.why_outdated = doubt
            for reflector in reflectors:
                if reflector.forbidden:
                    due_list.set_readable(reflector.kind, False)
            if doubt or all(reflector.synced.is_set() or reflector.forbidden for reflector in reflectors):
                on_tick(due_list, doubt)
    finally:
        for task in tasks:
            task.cancel()


def _doubt(reflector: Reflector[Any]) -> str:
    if reflector.forbidden:
        return f"cannot watch {reflector.kind.resource}: {reflector.forbidden}"
    return "the API server does not answer" if time.monotonic() - reflector.heard_at > WATCH_DEADLINE else ""


def _new_due_list(api: Api, records: Iterable[Record] = ()) -> DueList:
    return DueList(lambda: Moment(time.monotonic(), api.server_offset()), records)
