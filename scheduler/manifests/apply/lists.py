"""Which lists and maps are merged member by member, and which are replaced whole."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from scheduler.manifests.defaults import Document
from scheduler.model.wire import REQUIRED

# By the list's name: the fields that tell its members apart. Any other list is replaced whole.
MERGE_KEYS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("containers", "initContainers", "ephemeralContainers", "env", "volumes", "webhooks"), ("name",)),
    **dict.fromkeys(("imagePullSecrets", "resourceClaims", "claims", "schedulingGates"), ("name",)),
    "hostAliases": ("ip",),
    "ownerReferences": ("uid",),
    "ports": ("containerPort", "protocol"),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
    "volumeDevices": ("devicePath",),
    "volumeMounts": ("mountPath",),
}
# Server-side apply replaces these maps whole.
ATOMIC_MAPS = {
    *("selector", "labelSelector", "namespaceSelector", "objectSelector", "nodeSelector", "scopeSelector", REQUIRED),
    *("configMapKeyRef", "secretKeyRef", "fileKeyRef", "fieldRef", "resourceFieldRef", "secretRef", "dataSource"),
}


def is_keyed(name: str, value: Any) -> bool:
    keys = MERGE_KEYS.get(name)
    return bool(keys and type(value) is list and all(type(item) is dict and keys[0] in item for item in value))


def is_granular(name: str, value: Any) -> bool:
    """Whether server-side apply lets different managers own its members."""
    return is_keyed(name, value) or (type(value) is dict and name not in ATOMIC_MAPS)


def identity(name: str, member: Document) -> tuple[str, ...]:
    return tuple(str(member.get(key) or ("TCP" if key == "protocol" else "")) for key in MERGE_KEYS[name])


def members(name: str, value: Any) -> dict[Hashable, Document]:
    """Of a keyed list, in order. The server lets an environment variable be given twice."""
    seen, found = Counter[Hashable](), dict[Hashable, Document]()
    for member in value if is_keyed(name, value) else ():
        seen[key := identity(name, member)] += 1
        found[key, seen[key]] = member
    return found
