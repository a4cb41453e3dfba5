"""Reading a whole collection, page by page, so that one odd object does not stop the rest."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Raw, Struct

from scheduler.kube.api import Api, Unreachable
from scheduler.model.kinds import Kind, RecordT, without_nulls

PAGE_SIZE = 2000
LIST_TIMEOUT = 65.0  # Just past the server's own limit.
_RECORDS_AT_A_TIME = 250

_Item = TypeVar("_Item")

# Told the name of an object that cannot be read, and why.
OnUnreadable = Callable[[str, str], None]


class _ListMetadata(Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _List(Struct):
    metadata: _ListMetadata
    items: list[Raw] | None = None


class Batch(NamedTuple, Generic[_Item]):
    version: str
    records: list[_Item]


def read_leniently(kind: Kind[RecordT], text: Raw | bytes, on_unreadable: OnUnreadable) -> RecordT | None:
    try:
        return kind.read(_decoder(kind.wire_type).decode(text))
    except ValueError:
        document = without_nulls(msgspec.json.decode(text))
    try:
        return kind.convert(document)
    except ValueError as fault:
        on_unreadable(str(document.get("metadata", {}).get("name")), str(fault))
        return kind.stand_in(document, str(fault)) if kind.stand_in else None


async def list_batches(
    api: Api,
    kind: Kind[RecordT],
    query: Mapping[str, str] | None = None,
    *,
    path: str = "",
    on_unreadable: OnUnreadable = lambda name, fault: None,
) -> AsyncIterator[Batch[RecordT]]:
    """A consistent list, in at least one batch. Other tasks get their turn between batches."""

    def fetch(page: str) -> asyncio.Task[bytes]:
        parameters = {**(query or {}), "limit": str(PAGE_SIZE)} | ({"continue": page} if page else {})
        url = f"{path or kind.path}?{urlencode(parameters)}"
        return asyncio.create_task(api.request("GET", url, timeout=LIST_TIMEOUT))

    fetching: asyncio.Task[bytes] | None = fetch("")
    try:
        while fetching:
            page = _decode_page(await fetching)
            # The server works on the next page while we read this one.
            fetching = fetch(page.metadata.next_page) if page.metadata.next_page else None
            items = page.items or []
            for start in range(0, len(items) or 1, _RECORDS_AT_A_TIME):
                await asyncio.sleep(0)
                read = [read_leniently(kind, item, on_unreadable) for item in items[start : start + _RECORDS_AT_A_TIME]]
                yield Batch(page.metadata.resource_version, [record for record in read if record is not None])
    finally:
        if fetching and not fetching.cancel() and not fetching.cancelled():
            fetching.exception()  # Nobody else will collect it.


async def latest_version(api: Api, kind: Kind[Any]) -> str:
    return _decode_page(await api.request("GET", f"{kind.path}?limit=1")).metadata.resource_version


def _decode_page(body: bytes) -> _List:
    try:
        return msgspec.json.decode(body, type=_List)
    except msgspec.DecodeError as fault:
        raise Unreachable(f"the reply is not a Kubernetes list: {fault}") from fault


@cache
def _decoder(wire_type: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(wire_type)
