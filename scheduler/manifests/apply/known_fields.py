"""Checks that also say which fields podberth knows. A change to any other field is named as not checked."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from scheduler.manifests.apply.canonical import Path
from scheduler.manifests.checks import Check, Invalid, anything, fields, list_of


class Known:
    """A map whose fields are each modelled, or have no bearing on a forecast if they are valid.

    `modelled` names those that need no check here, since they were checked when they were read.
    """

    def __init__(
        self, checked: Mapping[str, Check], *rules: Check, modelled: str = "", required: Iterable[str] = ()
    ) -> None:
        self.fields = dict.fromkeys(modelled.split(), anything) | dict(checked)
        self._check = fields(self.fields, *rules, required=required, closed=False)

    def __call__(self, value: Any) -> None:
        self._check(value)


class Each:
    """A list."""

    def __init__(self, member: Known, unique: Callable[[Any], Hashable] | None = None) -> None:
        self.member, self._check = member, list_of(member, unique)

    def __call__(self, value: Any) -> None:
        self._check(value)


def unknown_part(check: Check, path: Path) -> Path | None:
    """The path as far as its first field that is not known."""
    for depth, key in enumerate(path, 1):
        holder = check.member if isinstance(check, Each) else check
        if not isinstance(holder, Known):
            break
        if key not in holder.fields:
            return path[:depth]
        check = holder.fields[key]
    return None


def one_field(*ignored: str, required: bool = True) -> Check:
    """For a map whose fields, but for the `ignored`, are alternatives."""

    def check(value: dict[str, Any]) -> None:
        given = [key for key in value if key not in ignored]
        if len(given) > 1:
            raise Invalid(f"cannot be set together with {given[0]}", given[1])
        if required and not given:
            raise Invalid("needs one of its alternatives")

    return check


def rule(path: str, problem: str, is_broken: Callable[[Any], object]) -> Check:
    def check(value: Any) -> None:
        if is_broken(value):
            raise Invalid(problem, path)

    return check
