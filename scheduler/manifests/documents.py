"""Splits a file into Kubernetes objects, reading of each no more than what it is."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from scheduler.manifests.limits import JSON_START, MAX_DEPTH, MAX_YAML_BYTES, TOO_DEEP, BadContent
from scheduler.manifests.yaml_values import yaml_documents
from scheduler.model.errors import UserError


class _Metadata(Struct, rename="camel", gc=False):
    name: Any = None
    generate_name: Any = None
    namespace: Any = None
    uid: Any = None
    creation_timestamp: Any = None


class _Head(Struct, rename="camel", gc=False):
    """Its fields take anything, so that a fault in an object of some other kind is no fault of ours."""

    api_version: Any = None
    kind: Any = None
    metadata: _Metadata | None = field(default_factory=_Metadata)
    items: Raw = Raw()


class _List(_Head):
    items: list[Raw] | None = None  # type: ignore[assignment]


class Item(Struct, gc=False):
    """One object of a file, as JSON."""

    source: str
    place: str  # Where it is in the file, for an object without a name.
    api_version: str
    kind: str
    namespace: str
    name: str
    generate_name: str
    stored: bool  # The API server has seen it, and has applied its defaults.
    text: Raw

    def __str__(self) -> str:
        name = (self.name or self.generate_name)[:253]
        label = f"{self.namespace[:63]}/{name}" if self.namespace else name
        return f"{self.source}: {self.kind} {label}" if name else f"{self.source}: {self.kind} at {self.place}"

    def document(self) -> dict[str, Any]:
        """A copy that may be changed. To Kubernetes, null is the same as absent."""
        document: dict[str, Any] = _without_nulls(msgspec.json.decode(self.text), 1)
        metadata = document.setdefault("metadata", {})
        metadata["name"] = metadata.get("name") or self.name
        metadata["namespace"] = (metadata.get("namespace") or self.namespace) if self.namespace else ""
        return document


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Turns a fault in the input into the one line that the user sees."""
    try:
        yield
    except RecursionError:
        raise UserError(f"{culprit}: {TOO_DEEP}") from None
    except UnicodeError:
        raise UserError(f"{culprit}: not UTF-8 text") from None
    except ValueError as fault:
        problem, _, path = str(fault).partition(" - at `$.")  # msgspec puts the field last.
        raise UserError(f"{culprit}: {path.rstrip('`')}: {problem}" if path else f"{culprit}: {problem}") from None


_TEXT_MAPS = ("labels", "nodeSelector", "matchLabels")
_decode_head = msgspec.json.Decoder(_Head).decode
_decode_list = msgspec.json.Decoder(_List).decode
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")


def split(source: str, data: bytes | bytearray, warn: Callable[[str], None]) -> Iterator[Item]:
    with blaming(source):
        for place, text, head in _documents(data, warn):
            yield from _objects(source, place, text, head, 1)


def _documents(data: bytes | bytearray, warn: Callable[[str], None]) -> Iterator[tuple[str, Raw, _Head]]:
    if start := JSON_START.match(data):
        try:
            yield from list(_json_documents(memoryview(data)[start.end() :]))
            return
        except msgspec.DecodeError as fault:
            if len(data) > MAX_YAML_BYTES:  # Otherwise it may be YAML that begins with a brace.
                raise BadContent(str(fault)) from None
    for line, value in yaml_documents(bytes(data), warn):
        if value is not None:
            text = Raw(msgspec.json.encode(value))
            yield f"line {line}", text, _head(f"line {line}", text)


def _json_documents(rest: memoryview) -> Iterator[tuple[str, Raw, _Head]]:
    number = 0
    while len(rest):
        number, end = number + 1, len(rest)
        place = f"document {number}"
        try:
            head = _top_head(place, Raw(rest))
        except msgspec.DecodeError as fault:
            if not (next_document := _TRAILING.search(str(fault))):
                raise
            end = int(next_document[1]) - 1
            head = _top_head(place, Raw(rest[:end]))
        yield place, Raw(rest[:end]), head
        rest = rest[end:]


def _top_head(place: str, text: Raw) -> _Head:
    """A snapshot is one huge list, and is worth splitting in the same pass."""
    try:
        return _decode_list(text)
    except msgspec.ValidationError:
        return _head(place, text)


def _head(place: str, text: Raw) -> _Head:
    try:
        return _decode_head(text)
    except msgspec.ValidationError as fault:
        problem = "metadata: must be a map" if "$.metadata" in str(fault) else "must be a map with apiVersion and kind"
        raise BadContent(f"{place}: not a Kubernetes object: {problem}") from None


def _objects(source: str, place: str, text: Raw, head: _Head, depth: int) -> Iterator[Item]:
    kind = head.kind
    if not kind or type(kind) is not str:
        raise BadContent(f"{place}: not a Kubernetes object: kind is missing")
    # A list has no name. A custom kind that only ends in the word has one.
    if not kind.endswith("List") or (kind != "List" and head.metadata and head.metadata.name):
        metadata = head.metadata or _Metadata()
        yield Item(
            source,
            place,
            str(head.api_version or ""),
            kind,
            str(metadata.namespace or ""),
            str(metadata.name or ""),
            str(metadata.generate_name or ""),
            bool(metadata.uid or metadata.creation_timestamp),
            text,
        )
        return
    if depth > MAX_DEPTH // 2:
        raise BadContent(TOO_DEEP)
    for index, member in enumerate(_members(place, head)):
        inner_place = f"{place}, items[{index}]"
        inner = _head(inner_place, member)
        if not inner.kind:  # The API's own lists name the kind once.
            inner.kind, inner.api_version = kind.removesuffix("List"), head.api_version
        yield from _objects(source, inner_place, member, inner, depth + 1)


def _members(place: str, head: _Head) -> list[Raw]:
    if isinstance(head, _List):
        return head.items or []
    try:
        return msgspec.json.decode(head.items or b"null", type=list[Raw] | None) or []
    except msgspec.ValidationError:
        raise BadContent(f"{place}: items: must be a list") from None


def _without_nulls(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise BadContent(TOO_DEEP)
    if type(value) is list:
        return [_without_nulls(item, depth + 1) if type(item) in (dict, list) else item for item in value]
    kept = {}
    for key, item in value.items():
        if type(item) is dict and key in _TEXT_MAPS:  # `role:` with nothing after it is a label with an empty value.
            item = {name: "" if text is None else text for name, text in item.items()}
        if item is not None:
            kept[key] = _without_nulls(item, depth + 1) if type(item) in (dict, list) else item
    return kept
