"""YAML as kubectl reads it, within limits of depth and alias expansion.

Values are built straight from the parser's events. That needs no recursion, lets the limits stop a hostile file at
once, and is several times faster than PyYAML's own loader, whose idea of a plain scalar is not kubectl's anyway.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import yaml
from msgspec import Struct

from scheduler.manifests.limits import MAX_ALIASED_VALUES, MAX_DEPTH, TOO_DEEP, BadContent

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~ "))
    for word in words.split(" ")
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[oO]?[0-7]{1,22}|0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_RESOLVED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_NO_KEY, _MERGE = object(), object()


@lru_cache(maxsize=4096)
def plain_scalar(text: str) -> Any:
    """What an unquoted word means. Dates and `12:30` stay text; `on`, `010` and `1e3` do not."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        unsigned = digits.lstrip("+-")
        return int(digits, 8 if unsigned[0] == "0" and unsigned.isdigit() else 0)
    if not (_FLOAT.fullmatch(digits) and math.isfinite(number := float(digits))):
        return text
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


class _Open(Struct):
    """A list or a map whose end is yet to come."""

    value: Any
    anchor: str | None
    values_before: int
    key: Any = _NO_KEY
    depth: int = 1
    written: set[str] | None = None  # Once a merge has added keys: those that the map itself spells out.


class _Builder:
    def __init__(self, warn: Callable[[str], None], item_lines: list[int]) -> None:
        self._warn, self._item_lines = warn, item_lines
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # Value, size and depth.
        self._open: list[_Open] = []
        self._values = self._aliased = 0

    def documents(self, events: Iterator[Any]) -> Iterator[tuple[int, Any]]:
        line = 0
        for event in events:
            kind = type(event)
            if not self._open:
                line = event.start_mark.line + 1
            if kind is yaml.ScalarEvent:
                value, depth = self._scalar(event), 0
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if len(self._open) == 2 and self._open[0].key == "items":
                    self._item_lines.append(event.start_mark.line + 1)
                self._open.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor, self._values))
                self._values += 1
                if len(self._open) > MAX_DEPTH:
                    raise _at(event, TOO_DEEP)
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                done = self._open.pop()
                value, depth = done.value, done.depth
                if done.anchor:
                    self._anchors[done.anchor] = (value, self._values - done.values_before, depth)
            elif kind is yaml.AliasEvent:
                value, depth = self._alias(event)
            else:
                continue
            if self._open:
                self._add(self._open[-1], value, depth, event)
            else:
                yield line, value

    def _scalar(self, event: Any) -> Any:
        self._values += 1
        value = event.value
        if event.tag in _RESOLVED_TAGS if event.tag else not event.style:
            is_merge = value == "<<" and self._open and self._open[-1].key is _NO_KEY
            value = _MERGE if is_merge and isinstance(self._open[-1].value, dict) else plain_scalar(value)
        if event.anchor:
            self._anchors[event.anchor] = (event.value if value is _MERGE else value, 1, 0)
        return value

    def _alias(self, event: Any) -> tuple[Any, int]:
        if event.anchor not in self._anchors:
            raise _at(event, f"the alias *{event.anchor[:63]} has no finished anchor before it")
        value, size, depth = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise _at(event, f"aliases stand for more than {MAX_ALIASED_VALUES:,} values, which is podberth's limit")
        if len(self._open) + depth > MAX_DEPTH:
            raise _at(event, TOO_DEEP)
        return value, depth

    def _add(self, parent: _Open, value: Any, depth: int, event: Any) -> None:
        if depth >= parent.depth:
            parent.depth = depth + 1
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            key: Any = value if type(value) is str or value is _MERGE else _as_key(value, event)
            parent.key = key
            if key in (parent.value if parent.written is None else parent.written):
                self._warn(f"line {event.start_mark.line + 1}: {key[:63]} is given twice, and only the last counts")
        else:
            if parent.key is _MERGE:
                _merge(parent, value, event)
            else:
                parent.value[parent.key] = value
                if parent.written is not None:
                    parent.written.add(parent.key)
            parent.key = _NO_KEY


def _merge(parent: _Open, value: Any, event: Any) -> None:
    """As in kubectl, and against the YAML standard, a merge overrides the keys that come before it."""
    if parent.written is None:
        parent.written = set(parent.value)
    for source in reversed(value) if isinstance(value, list) else (value,):
        if not isinstance(source, dict):
            raise _at(event, "<< takes a map, or a list of maps")
        parent.value.update(source)


def _as_key(value: Any, event: Any) -> str:
    if value is None or isinstance(value, dict | list):
        raise _at(event, "a key must be text; an unrendered {{ template }} also looks like this")
    return str(value).lower()


def _at(event: Any, problem: str) -> BadContent:
    return BadContent(f"line {event.start_mark.line + 1}: {problem}")


def yaml_documents(
    data: bytes, warn: Callable[[str], None], item_lines: list[int] | None = None
) -> Iterator[tuple[int, Any]]:
    """Each document, with the line on which it starts. Aliased values are shared: copy before changing.

    The lines of a document's `items` are appended to `item_lines`.
    """
    builder = _Builder(warn, [] if item_lines is None else item_lines)
    try:
        yield from builder.documents(yaml.parse(data, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.MarkedYAMLError as fault:
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if (mark := fault.problem_mark) else ""
        if "nesting depth" in str(fault.problem):  # libyaml looks ahead, and can meet its own limit before ours.
            raise BadContent(where + TOO_DEEP) from None
        raise BadContent(f"{where}not valid YAML or JSON: {fault.problem} {fault.context or ''}".rstrip()) from None
    except yaml.YAMLError as fault:
        raise BadContent(f"not UTF-8 text: {str(fault).splitlines()[0]}") from None
