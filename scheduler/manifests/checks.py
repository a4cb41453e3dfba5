"""Small checks of parsed JSON that compose into a schema, and name the field at fault."""

import difflib
import json
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from scheduler.manifests.limits import BadContent
from scheduler.model.quantity import BadQuantity, thousandths

Check = Callable[[Any], object]

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_SUBDOMAIN = r"(?=[^/]{1,253}(/|$))[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
OBJECT_NAME = re.compile(_SUBDOMAIN)
LABEL_KEY = re.compile(f"({_SUBDOMAIN}/)?{_NAME}")
LABEL_VALUE = re.compile(f"({_NAME})?")


class Invalid(BadContent):
    """The path grows as the error travels outward, so that valid input pays nothing for it."""

    def __init__(self, problem: str, path: str = "") -> None:
        self.problem, self.path = problem, path

    def under(self, step: str) -> "Invalid":
        self.path = step + ("" if self.path[:1] in ("", "[") else ".") + self.path
        return self

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}"


def shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    return repr(value[:70]) if isinstance(value, str) else json.dumps(value)[:70]


def anything(value: Any) -> None:
    """For a field that podberth does not read."""


def text(value: Any) -> None:
    if type(value) is not str:
        advice = "; put it in quotes" if isinstance(value, int | float) else ""
        raise Invalid(f"must be text, not {shown(value)}{advice}")


def boolean(value: Any) -> None:
    if type(value) is not bool:
        raise Invalid(f"must be true or false, not {shown(value)}")


def integer(least: int = -(2**31), most: int = 2**31 - 1) -> Check:
    def check(value: Any) -> None:
        if type(value) is not int:
            raise Invalid(f"must be a whole number, not {shown(value)}")
        if not least <= value <= most:
            raise Invalid(f"must be {f'at least {least}' if value < least else f'at most {most}'}, not {shown(value)}")

    return check


def one_of(*words: str) -> Check:
    def check(value: Any) -> None:
        if value not in words:
            raise Invalid(f"must be one of {', '.join(filter(None, words))}, not {shown(value)}")

    return check


def quantity(value: Any) -> None:
    if type(value) not in (str, int, float):
        raise Invalid(f"must be a quantity such as 500m, 2 or 128Mi, not {shown(value)}")
    try:
        amount = thousandths(value)
    except BadQuantity as fault:
        raise Invalid(str(fault)) from None
    if amount < 0:
        raise Invalid("may not be negative")


def spelled(form: re.Pattern[str], what: str) -> Check:
    """The empty text passes: `fields` says what is required."""

    def check(value: Any) -> None:
        text(value)
        if value and not form.fullmatch(value):
            raise Invalid(f"{shown(value)} is not a valid {what}")

    return check


label_key = spelled(LABEL_KEY, "label key")
label_value = spelled(LABEL_VALUE, "label value")


def list_of(member: Check, unique: Callable[[Any], Hashable] | None = None) -> Check:
    def check(value: Any) -> None:
        if type(value) is not list:
            raise Invalid(f"must be a list, not {shown(value)}")
        seen = set()
        for index, item in enumerate(value):
            try:
                member(item)
                if unique:
                    if (identity := unique(item)) in seen:
                        raise Invalid(f"repeats {shown(identity)}")
                    seen.add(identity)
            except Invalid as fault:
                raise fault.under(f"[{index}]") from None

    return check


def map_of(member: Check, key_check: Check = anything) -> Check:
    def check(value: Any) -> None:
        if type(value) is not dict:
            raise Invalid(f"must be a map, not {shown(value)}")
        for key, item in value.items():
            try:
                key_check(key)
                member(item)
            except Invalid as fault:
                raise fault.under(f"[{key[:320]}]") from None

    return check


def fields(
    known: Mapping[str, Check],
    *rules: Check,
    required: Iterable[str] = (),
    closed: bool = True,
    misplaced: Iterable[str] = (),
) -> Check:
    """A map of named fields. The rules see it once each field has passed.

    Unless `closed`, it has further fields that podberth does not read, and a newer server may add more. Of those,
    only a misspelling of a known one, or one that belongs at another level, is refused: it would be silently lost.
    """
    names, needed, elsewhere = tuple(known), tuple(required), frozenset(misplaced)

    def check(value: Any) -> None:
        if type(value) is not dict:
            raise Invalid(f"must be a map, not {shown(value)}")
        for name, item in value.items():
            try:
                if (member := known.get(name)) is not None:
                    member(item)
                elif name in elsewhere:
                    raise Invalid("unknown field here; check its indentation")
                elif (meant := misspelling(name[:80], names)) or closed:
                    raise Invalid(f"unknown field; did you mean {meant}?" if meant else "unknown field")
            except Invalid as fault:
                raise fault.under(name[:80]) from None
        for name in needed:
            if value.get(name, "") in ("", []):
                raise Invalid("is required", name)
        for rule in rules:
            rule(value)

    return check


@lru_cache(maxsize=1024)
def misspelling(name: str, names: tuple[str, ...], likeness: float = 0.86) -> str:
    lowered = {item.lower(): item for item in names}
    return next((lowered[close] for close in difflib.get_close_matches(name.lower(), lowered, 1, likeness)), "")
