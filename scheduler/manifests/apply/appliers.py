"""Who applied a stored object last, and what they set: from `managedFields` or the last-applied annotation."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from scheduler.manifests.apply.canonical import canonical
from scheduler.manifests.apply.lists import MERGE_KEYS, identity, is_granular
from scheduler.manifests.defaults import Document, value_at

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
ITSELF = "."  # In a list's member: the manager owns the member, and not only fields of it.

_FLUX = "kustomize-controller"
_ALWAYS_FORCE = (_FLUX, "helm-controller", "argocd-controller")
_APPLIERS = ("kubectl", "helm", *_ALWAYS_FORCE)
# The server, a controller or `kubectl rollout` writes these, so their being there does not show that a manifest did.
_NOT_FROM_MANIFESTS = {
    *("serviceAccount", "serviceAccountName", "selector", "completions", "podReplacementPolicy"),
    *("behavior", "metrics"),
    *(f"{prefix}{name}" for prefix in ("", "batch.kubernetes.io/") for name in ("job-name", "controller-uid")),
    "kubectl.kubernetes.io/restartedAt",
}


class _Entry(msgspec.Struct, rename="camel"):
    manager: str = ""
    operation: str = ""
    fields_v1: dict[str, Any] = {}


class Applier(NamedTuple):
    """Each document holds those fields of the object's body that someone has set."""

    before: Document
    # For server-side apply: what all the other managers own, and what each of them would not let be changed.
    others: Document | None = None
    objectors: Sequence[tuple[str, Document]] = ()
    # If `before` is a guess: why, and the least and the most that it can be.
    doubt: str = ""
    bounds: Sequence[Document] = ()


def body_of(document: Document) -> Document:
    return {key: value for key, value in document.items() if key not in ("apiVersion", "kind", "metadata", "status")}


def applier_of(stored: Document, wanted: Document, base: Document | None) -> Applier:
    """`wanted` is the new manifest's body, and `base` that of the one before, if it is known."""
    live, entries = body_of(stored), msgspec.convert(stored["metadata"].get("managedFields", []), list[_Entry])
    shares = [_size(_part(wanted, entry.fields_v1)) for entry in entries]
    ranked = sorted(zip(shares, entries, strict=True), key=lambda pair: -pair[0])
    annotations = stored["metadata"].get("annotations", {})
    helm = next((it for _, it in ranked if "helm" in it.manager.lower() and it.operation == "Update"), None)
    # Someone who applies just a few fields, as an autoscaler may, is not who applies the manifest.
    # Beside kubectl's or Helm's record of a client-side apply, an unknown manager must have nearly all.
    least = 0.75 * _size(wanted) if helm or LAST_APPLIED in annotations else 0
    for share, entry in ranked:
        if entry.operation == "Apply" and 2 * share >= max(shares) and (entry.manager in _APPLIERS or share >= least):
            return _server_side(live, entry, entries)
    if LAST_APPLIED in annotations and not helm:
        return Applier(body_of(msgspec.json.decode(annotations[LAST_APPLIED] or "{}", type=dict[str, Any])))
    if base is not None and (helm or not entries):
        return Applier(base)
    if helm:
        before = _typed(_part(live, helm.fields_v1))
        taken = (_overwritten(it.fields_v1) for it in entries if it is not helm)
        most = _typed(_part(live, _union([helm.fields_v1, *taken])), "paused")
        doubt = "others have changed it since, and only Helm's Secret tells whether the chart had set it"
        return Applier(before, doubt=doubt, bounds=(before, most))
    if own := next((it for _, it in ranked if it.operation == "Apply" and it.manager in _APPLIERS), None):
        return _server_side(live, own, entries)  # Others have taken over most of its fields.
    if entries:
        return Applier({})
    doubt = "the stored object has neither managedFields nor a last-applied annotation to tell who set it"
    return Applier(_typed(live, "replicas"), doubt=doubt, bounds=({}, _typed(live)))


def is_synced_by_argo(stored: Document) -> bool:
    marks = {*(value_at(stored, "metadata.annotations") or ()), *(value_at(stored, "metadata.labels") or ())}
    marks |= {value_at(entry, "manager") for entry in value_at(stored, "metadata.managedFields") or ()}
    return not marks.isdisjoint(("argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "argocd-controller"))


def _server_side(live: Document, own: _Entry, entries: list[_Entry]) -> Applier:
    # Flux undoes what was done with kubectl.
    mine = [it for it in entries if it is own or (own.manager == _FLUX and it.manager.startswith("kubectl"))]
    others = [it for it in entries if it not in mine]
    objectors = [] if own.manager in _ALWAYS_FORCE else [(it.manager, _part(live, it.fields_v1)) for it in others]
    before, theirs = (_part(live, _union(it.fields_v1 for it in side)) for side in (mine, others))
    return Applier(before, theirs, objectors)


def _part(value: Any, owned: Document, name: str = "") -> Any:
    """What a set of fields, in the form of `fieldsV1`, holds of the value."""
    if not is_granular(name, value):
        return value
    if type(value) is dict:
        return {key: _part(item, owned[f"f:{key}"], key) for key, item in value.items() if f"f:{key}" in owned}
    keyed = {identity(name, msgspec.json.decode(key[2:])): it for key, it in owned.items() if key.startswith("k:")}
    if not keyed:  # In a custom kind, a list of such a name can be owned whole.
        return [] if owned else value
    return [
        {key: member[key] for key in MERGE_KEYS[name] if key in member}
        | _part(member, inner, name)
        | ({ITSELF: True} if ITSELF in inner else {})
        for member in value
        if (inner := keyed.get(identity(name, member))) is not None
    ]


def _union(sets: Iterable[Document]) -> Document:
    whole: Document = {}
    for owned in sets:
        whole |= {key: _union((whole[key], inner)) if key in whole else inner for key, inner in owned.items()}
    return whole


def _overwritten(owned: Document) -> Document:
    """The fields that a manager may have taken from another: those in no map or member that it made itself."""
    inner = {key: _overwritten(it) for key, it in owned.items() if ITSELF not in it}
    return {key: it for key, it in inner.items() if it or not owned[key]}


def _typed(body: Document, *omitted: str) -> Document:
    """What a manifest must have had in it, for the server to have stored this."""

    def without(value: Any) -> Any:
        if type(value) is dict:
            return {key: without(it) for key, it in value.items() if key not in (*_NOT_FROM_MANIFESTS, *omitted)}
        return value

    return dict(canonical(without(body)))


def _size(value: Any) -> int:
    if type(value) in (dict, list):
        return sum(map(_size, value.values() if type(value) is dict else value))
    return 1
