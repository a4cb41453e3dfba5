"""Finds the Leases of one name."""

import time
from urllib.parse import quote

from scheduler.kube.api import Api, Refused
from scheduler.kube.lease import LeaseSettings
from scheduler.kube.listing import list_batches
from scheduler.model.lease import LEASE, Lease


async def find_leases(api: Api, name: str, namespace: str) -> list[Lease]:
    """Of every namespace; or, for a user who may not list them, of `namespace`."""
    escaped = name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")  # `schedulerName` can be any text.
    try:
        batches = list_batches(api, LEASE, {"fieldSelector": f"metadata.name={escaped}"})
        return [lease async for batch in batches for lease in batch.records]
    except Refused as refusal:
        if refusal.status != 403:
            raise
    try:
        return [LEASE.decode(await api.request("GET", LeaseSettings(quote(name, ""), quote(namespace, "")).path))]
    except Refused as refusal:
        if refusal.status != 404:
            raise
    return []


def is_held(api: Api, lease: Lease) -> bool:
    return server_now(api) < lease.held_until


def server_now(api: Api) -> float:
    return time.monotonic() - api.server_offset()
