"""A copy of one collection: listed, then watched, resumed after any break, and listed again only after a 410."""

import asyncio
import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Generic, Protocol
from urllib.parse import urlencode

import msgspec
from structlog.typing import FilteringBoundLogger

from scheduler.kube.api import VERSION_TOO_LARGE, Api, KubeError, Refused, Status, Unreachable
from scheduler.kube.clock import Clock, wait_for
from scheduler.kube.discovery import served_path
from scheduler.kube.listing import RECORDS_AT_A_TIME, list_batches, read_leniently
from scheduler.model import wire
from scheduler.model.kinds import POD, Kind, Record, RecordT

WATCH_SECONDS = 20
WATCH_DEADLINE = 24.0
LONGEST_PAUSE = 2.0
UNSERVED_PAUSE = 10.0
_COMPLAIN_EVERY = 30.0


class Sink(Protocol):
    def put(self, record: Record, *, watched: bool) -> None:
        """`watched`: no version of the object since the last one has been missed."""

    def remove(self, record: Record) -> None: ...

    def set_readable(self, kind: Kind[Any], readable: bool) -> None:
        """Whether the server lets us see an optional kind."""


class _Envelope(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Identified(msgspec.Struct):
    metadata: wire.Identity


@cache
def _event_decoder(wire_type: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(msgspec.defstruct("Event", [("type", str), ("object", wire_type)]))


class LineSplitter:
    """Cuts a stream's chunks into lines, of any length."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial = []
        if rest:
            self._partial.append(rest)
        return filter(None, lines)


class Reflector(Generic[RecordT]):
    """Keeps `records` equal to the server's collection, and tells the sink of each change."""

    def __init__(
        self,
        api: Api,
        clock: Clock,
        log: FilteringBoundLogger,
        kind: Kind[RecordT],
        sink: Sink,
        query: Mapping[str, str] | None = None,
        *,
        may_start_stale: bool = False,
    ) -> None:
        """`may_start_stale`: the first try at a list is a cheap one, from the server's cache."""
        self.kind = kind
        self.records: dict[str, RecordT] = {}
        self.synced = asyncio.Event()
        self.progressed = asyncio.Event()  # Set whenever the watch or a list has brought something.
        self.is_replacing = False  # A new list has taken effect only in part: decide nothing on that.
        self.forbidden = ""  # The server's words, while it refuses us.
        self.trouble = ""  # Why the last list or watch that failed did.
        self.listed_at = -math.inf  # When the last complete, consistent list was begun.
        self.heard_at = clock.now()  # When the server last answered.
        self._api = api
        self._clock = clock
        self._log = log.bind(resource=kind.resource)
        self._sink = sink
        self._path = kind.path
        self._query = dict(query or {})
        self._version = ""  # Empty when a list is needed.
        self._list_since = -math.inf
        self._is_readable = True
        self._from_cache = may_start_stale
        self._interrupt: asyncio.Timeout | None = None
        self._complain_at = -math.inf

    async def run(self) -> None:
        pause = 0.05
        while True:
            if self.listed_at < self._list_since:
                self._version = ""
            began, version = self._clock.now(), self._version
            wait = 0.0
            try:
                await (self._watch() if self._version else self._list())
            except KubeError as fault:
                wait = await self._note_fault(fault)
            if not wait and (self._version not in ("", version) or self._clock.now() - began > LONGEST_PAUSE):
                if version:  # Only a watch that works ends the back-off: a list that ends in 410 each time is a storm.
                    pause = 0.05
            else:
                await asyncio.sleep(max(wait, pause))
                pause = min(2 * pause, LONGEST_PAUSE)

    def has_reached(self, version: str) -> bool:
        """Whether all that was stored up to that resourceVersion has been passed on."""
        return version.isdecimal() and self._version.isdecimal() and int(self._version) >= int(version)

    async def list_again(self, since: float) -> None:
        """Return once a consistent list, begun no earlier than `since`, has taken effect, or the kind is unreadable."""
        self._list_since = since
        if self.listed_at < since and self._interrupt is not None and not self._interrupt.expired():
            self._interrupt.reschedule(0)
        while self.listed_at < since and self._is_readable:
            await wait_for(self.progressed, math.inf)

    async def _list(self) -> None:
        began, version = self._clock.now(), ""
        seen: set[str] = set()
        changed: list[RecordT] = []
        # Once others rely on the records, a list takes effect only when it is complete. Before that, as it comes.
        at_once = not self.synced.is_set() and not self.records
        from_cache, self._from_cache = self._from_cache, False
        self._path = await served_path(self._api, self.kind)
        batches = list_batches(
            self._api, self.kind, self._query, path=self._path, from_cache=from_cache, on_unreadable=self._unreadable
        )
        async for version, batch in batches:  # noqa: B007
            self.heard_at = self._clock.now()
            for record in batch:
                seen.add(record.uid)
                if at_once:
                    self._put(record, watched=False)
                elif self.records.get(record.uid) != record:
                    changed.append(record)
        await self._replace(seen, changed)
        self._version, self.listed_at = version, -math.inf if from_cache else began
        self._set_readable(True)

    async def _watch(self) -> None:
        query = {"watch": 1, "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_SECONDS}
        path = f"{self._path}?{urlencode(self._query | query | {'resourceVersion': self._version})}"
        lines, is_idle = LineSplitter(), not self.records and self.kind is not POD  # Pods come in bursts.
        try:
            async with (
                asyncio.timeout(None) as self._interrupt,
                contextlib.aclosing(self._api.stream(path, timeout=WATCH_DEADLINE, is_idle=is_idle)) as chunks,
            ):
                async for chunk in chunks:
                    self.heard_at, self.forbidden = self._clock.now(), ""
                    for line in lines.feed(chunk):
                        self._handle(line)
                    self.progressed.set()
        except TimeoutError:
            self._version = ""
        finally:
            self._interrupt = None

    def _handle(self, line: bytes) -> None:
        if self.kind.wire_type is msgspec.Raw:  # It has no metadata to take the version from.
            self._handle_slowly(line)
            return
        try:
            event: Any = _event_decoder(self.kind.wire_type).decode(line)
            record = self.kind.read(event.object) if event.type in ("ADDED", "MODIFIED") else None
        except ValueError:
            record = None
        if record is None:
            self._handle_slowly(line)
        else:
            self._put(record, watched=True)
            self._version = event.object.metadata.resource_version

    def _handle_slowly(self, line: bytes) -> None:
        try:
            event = msgspec.json.decode(line, type=_Envelope)
            if event.type == "ERROR":
                raise msgspec.json.decode(event.object, type=Status).as_error()
            identity = msgspec.json.decode(event.object, type=_Identified).metadata
        except msgspec.DecodeError as fault:
            self._version = ""
            raise Unreachable(f"the watch sent something that is not an event: {fault}") from fault
        if event.type in ("ADDED", "MODIFIED", "DELETED"):
            record = None if event.type == "DELETED" else read_leniently(self.kind, event.object, self._unreadable)
            if record is not None:
                self._put(record, watched=True)
            elif identity.uid in self.records:
                self._sink.remove(self.records.pop(identity.uid))
        self._version = identity.resource_version

    def _put(self, record: RecordT, *, watched: bool) -> None:
        self.records[record.uid] = record
        self._sink.put(record, watched=watched)

    async def _replace(self, present: set[str], changed: Sequence[RecordT]) -> None:
        """Removals come first, since a new object may have the name of one that is gone."""
        gone = [record for uid, record in self.records.items() if uid not in present]
        self.is_replacing = True
        for number, record in enumerate([*gone, *changed], start=1):
            if record.uid in present:
                self._put(record, watched=False)
            else:
                self._sink.remove(self.records.pop(record.uid))
            if number % RECORDS_AT_A_TIME == 0:
                await asyncio.sleep(0)
        self.is_replacing = False

    def _set_readable(self, readable: bool) -> None:
        self._is_readable = readable
        self._sink.set_readable(self.kind, readable)
        self.synced.set()
        self.progressed.set()

    def _unreadable(self, name: str, fault: str) -> None:
        self._log.warning("unreadable object", name=name, error=fault)

    async def _note_fault(self, fault: KubeError) -> float:
        """Returns the least time to wait."""
        self.trouble, status = str(fault), fault.status if isinstance(fault, Refused) else 0
        if status in (403, 404) and self.kind.optional:
            self._set_readable(False)
            await self._replace(set(), ())
            self._version, self.forbidden, self.heard_at = "", "", self._clock.now()
            if status == 404:
                return UNSERVED_PAUSE
        if status == 410 or (isinstance(fault, Refused) and fault.has_cause(VERSION_TOO_LARGE)):
            self._version = ""
            self._log.info("listing again", cause=str(fault))
            return 0
        if status == 403:
            self.forbidden = str(fault)
        if self._clock.now() >= self._complain_at:
            self._complain_at = self._clock.now() + _COMPLAIN_EVERY
            self._log.warning("watch failed" if self._version else "list failed", error=str(fault))
        return min(fault.retry_after or 0, LONGEST_PAUSE) if isinstance(fault, Refused) else 0
