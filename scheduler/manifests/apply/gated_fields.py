"""Fields that the API server drops from an update while their feature gates are off, as they are by default."""

from collections.abc import Iterator
from typing import Any

from scheduler.manifests.defaults import Document, containers_of, value_at
from scheduler.model.version import MinorVersion

# By what holds it and its name: the last release that is known to drop it.
_DROPPED_UNTIL = {
    ("containers", "restartPolicyRules"): (1, 34),
    ("initContainers", "restartPolicyRules"): (1, 34),
    ("lifecycle", "stopSignal"): (1, 35),
    ("spec", "hostnameOverride"): (1, 34),
    ("updateStrategy.rollingUpdate", "maxUnavailable"): (1, 36),  # Of a StatefulSet.
}


def drop_gated_fields(kind: str, manifest: Document, stored: Document, version: MinorVersion) -> list[str]:
    """Returns their names. One that is stored already shows that its gate is on."""
    in_use = {name for _, name in _gated(kind, stored.get("spec"), "spec", version)}
    found = [
        (holder, name) for holder, name in _gated(kind, manifest.get("spec"), "spec", version) if name not in in_use
    ]
    for holder, name in found:
        del holder[name]
    for _, container in containers_of(value_at(manifest, "spec.template.spec") or {}) if found else ():
        if any(holder is container.get("lifecycle") and not holder for holder, _ in found):
            del container["lifecycle"]  # The server takes it away if nothing else is in it.
    return sorted({name for _, name in found})


def _gated(kind: str, value: Any, holder: str, version: MinorVersion) -> Iterator[tuple[Document, str]]:
    for member in value if type(value) is list else ():
        yield from _gated(kind, member, holder, version)
    for name, inner in value.items() if type(value) is dict else ():
        if inner is not None and version <= _DROPPED_UNTIL.get((holder, name), (0, 0)):
            yield value, name
        is_of_stateful_set = name == "rollingUpdate" and kind == "StatefulSet"
        yield from _gated(kind, inner, f"{holder}.{name}" if is_of_stateful_set else name, version)
