"""Merges a manifest into the stored object: what its applier set before and now omits goes, what others set stays."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from scheduler.manifests.apply.appliers import ITSELF, Applier, applier_of, body_of
from scheduler.manifests.apply.canonical import TEXT_MAPS, Path, canonical, changed_paths
from scheduler.manifests.apply.lists import is_granular, is_keyed, members
from scheduler.manifests.defaults import Document, value_at

# Client-side, these keep only the keys that the manifest gives, since theirs exclude each other.
_RETAIN_KEYS = ("strategy", "volumes", "resourceClaims")


class Update(NamedTuple):
    body: Document  # As it is sent to be stored, with conflicts forced.
    paths: list[Path]  # The fields that change.
    conflicts: list[tuple[str, Path]]  # The other managers whose fields it would change.
    uncertain: list[Path]  # The fields that may as well go as stay,
    doubt: str  # why,
    bounds: list[Document]  # and the body with all of them and with none.
    is_server_side: bool


def update(stored: Document, manifest: Document, base: Document | None = None, *, removes: bool = True) -> Update:
    """The manifest must still have its nulls, which remove a field. Unless `removes`, a guess removes nothing."""
    live, wanted = body_of(stored), body_of(manifest)
    applier = applier_of(stored, wanted, base and body_of(base))
    if applier.doubt and not removes:
        applier = Applier(applier.bounds[0])
    body = _merged(live, wanted, applier.before, applier.others, "")
    if manifest.get("kind") == "PodDisruptionBudget" and (selector := value_at(wanted, "spec.selector")) is not None:
        body["spec"]["selector"] = selector  # The one map that is replaced whole client-side too.
    bounds = [_merged(live, wanted, before, None, "") for before in applier.bounds]
    return Update(
        body,
        changed_paths(canonical(live), canonical(body)),
        [(manager, path) for manager, theirs in applier.objectors for path in _conflicts(wanted, theirs, ())],
        changed_paths(*map(canonical, bounds)) if bounds else [],
        applier.doubt,
        bounds,
        applier.others is not None,
    )


def _merged(live: Any, wanted: Any, before: Any, others: Any, name: str) -> Any:
    """`others` is None for a client-side apply, which does not know of them."""
    if type(wanted) is dict and (others is None or is_granular(name, wanted)):
        return _merged_map(_as_map(live), wanted, _as_map(before), None if others is None else _as_map(others), name)
    if is_keyed(name, wanted):
        return _merged_list(live, wanted, before, others, name)
    return wanted


def _merged_map(live: Document, wanted: Document, before: Document, others: Document | None, name: str) -> Document:
    result = {}
    keeps_omitted = others is not None or not (wanted and name in _RETAIN_KEYS)
    for key in live | wanted:
        stored, given = live.get(key), wanted.get(key)
        theirs = None if others is None else others.get(key, {})
        if given is not None:
            result[key] = _merged(stored, given, before.get(key), theirs, key)
        elif key in wanted and (others is None or not is_granular(key, stored)):
            if others is not None and name in TEXT_MAPS:
                result[key] = ""
        elif key not in before and key not in wanted:
            if keeps_omitted:
                result[key] = stored
        elif key in wanted or key in (others or ()):
            is_shared = is_granular(key, stored)
            result[key] = _merged(stored, type(stored)(), before.get(key), theirs, key) if is_shared else stored
    return result


def _merged_list(live: Any, wanted: list[Document], before: Any, others: Any, name: str) -> list[Document]:
    """In the manifest's order. A member that only the server has stays ahead of the one that it was ahead of."""
    stored, given, had, theirs = (members(name, it) for it in (live, wanted, before, others))

    def merged(key: Hashable, member: Document) -> Document:
        owned = None if others is None else theirs.get(key, {})
        return _merged_map(stored.get(key, {}), member, had.get(key, {}), owned, name)

    ahead_of: dict[Hashable, list[Document]] = {}
    kept: list[Document] = []
    for key, member in stored.items():
        if key in given:
            ahead_of[key], kept = kept, []
        elif key not in had:
            kept.append(member)
        elif ITSELF in theirs.get(key, ()):
            kept.append(merged(key, {}))
    return [it for key, member in given.items() for it in (*ahead_of.get(key, ()), merged(key, member))] + kept


def _conflicts(wanted: Any, theirs: Any, path: Path) -> Iterator[Path]:
    name = path[-1] if path else ""
    if not is_granular(name, theirs):
        yield from [path] if wanted != theirs else ()
    elif type(theirs) is dict:
        for key, given in _as_map(wanted).items():
            yield from _conflicts(given, theirs[key], (*path, key)) if key in theirs else ()
    else:
        owned = members(name, theirs)
        for member_key, member in members(name, wanted).items():
            yield from _conflicts(member, owned.get(member_key, {}), path)


def _as_map(value: Any) -> Document:
    return value if type(value) is dict else {}
