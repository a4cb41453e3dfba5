"""Splits a file into Kubernetes objects, reading of each no more than what it is."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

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


class _Annotations(Struct):
    annotations: Any = None


class _Annotated(Struct):
    metadata: _Annotations | None = None


Identity = tuple[str, str, str, str]  # The group, if it is a custom one, then kind, namespace and name.


class Location(NamedTuple):
    """Where an object is written."""

    file: str | None = None
    line: int | None = None
    source: str | None = None  # Helm's `# Source:`.

    def __str__(self) -> str:
        return f"{self.file or ''}{f':{self.line}' if self.line else ''}{f' ({self.source})' if self.source else ''}"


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
    line: int = 0  # Not known in a JSON file too large to be written by hand.
    helm_source: str = ""  # The template that `helm template` says it came from.

    @property
    def identity(self) -> Identity:
        group = self.api_version.rpartition("/")[0]
        return group if "." in group else "", self.kind, self.namespace, self.name

    @property
    def location(self) -> Location:
        return Location(self.source, self.line or None, self.helm_source or None)

    def annotations(self) -> dict[str, str]:
        given = msgspec.json.decode(self.text, type=_Annotated).metadata
        found = given.annotations if given and type(given.annotations) is dict else {}
        return {key: str(text) for key, text in found.items() if text is not None}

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
_HELM_SOURCE = re.compile(rb"# Source: ([^\r\n]+)")
_LOGS_START, _LOGS_END = b"\n==== START logs for ", b"\n==== END logs for "


def split(source: str, data: bytes | bytearray, warn: Callable[[str], None]) -> Iterator[Item]:
    with blaming(source):
        data = _without_logs(data)
        if start := JSON_START.match(data):
            try:
                documents = list(_json_documents(memoryview(data)[start.end() :]))
            except msgspec.DecodeError as fault:
                if len(data) > MAX_YAML_BYTES:  # Otherwise it may be YAML that begins with a brace.
                    raise BadContent(str(fault)) from None
            else:
                items = (item for document in documents for item in _objects(source, *document, 1))
                yield from _with_json_lines(items, data) if len(data) <= MAX_YAML_BYTES else items
                return
        yield from _yaml_items(source, bytes(data), warn)


def _without_logs(data: bytes | bytearray) -> bytes | bytearray:
    """`kubectl cluster-info dump` prints the containers' logs between the objects."""
    if _LOGS_START not in data:
        return data
    first, *logs = data.split(_LOGS_START)
    return b"\n".join([first, *(part.rpartition(_LOGS_END)[2].partition(b"\n")[2] for part in logs)])


def _with_json_lines(items: Iterator[Item], data: bytes | bytearray) -> Iterator[Item]:
    line, start, end = 1, 0, 0
    for item in items:
        text = memoryview(item.text)
        found = data.find(text[:64], end)
        item.line = line = line + data.count(b"\n", start, found)
        start, end = found, found + len(text)
        yield item


def _yaml_items(source: str, data: bytes, warn: Callable[[str], None]) -> Iterator[Item]:
    item_lines: list[int] = []
    lines, previous = data.split(b"\n") if b"# Source: " in data else [], 0
    for line, value in yaml_documents(data, warn, item_lines):
        if value is not None:
            comment = next(filter(None, map(_HELM_SOURCE.match, reversed(lines[previous:line]))), None)
            text, members = Raw(msgspec.json.encode(value)), iter(item_lines)
            for item in _objects(source, f"line {line}", text, _head(f"line {line}", text), 1):
                item.line = line if item.text is text else next(members, line)
                item.helm_source = comment[1].decode(errors="replace") if comment else ""
                yield item
        item_lines.clear()
        previous = line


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
