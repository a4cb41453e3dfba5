"""Hides the values that may be secret, and leaves enough to tell whether a manifest changes them."""

import hashlib
import re
from typing import Any

import msgspec

from scheduler.manifests.apply.appliers import LAST_APPLIED
from scheduler.model import device_wire, storage_wire, wire

# Each text within these is hidden.
_FREE_TEXT = {
    *("args", "command", "gitRepo", "gmsaCredentialSpec", "description"),
    *("attachmentMetadata", "mountOptions", "options", "parameters", "volumeAttributes"),
    *("auditAnnotations", "clientConfig", "data", "matchConditions", "validations", "variables"),
}
# By what holds them.
_FREE_FIELDS = {
    **dict.fromkeys(("env", "httpHeaders"), ("value",)),
    **dict.fromkeys(("terminated", "attachError", "detachError"), ("message",)),
    "httpGet": ("path", "host"),
}
# Nothing in these is secret: most of a pod's bulk, and the maps whose keys are anyone's choice.
_PASSED_OVER = {
    *("affinity", "conditions", "managedFields", "ownerReferences", "resources", "tolerations"),
    *("attributes", "capacity", "labels", "matchLabels", "nodeSelector", "selector"),
}
_READ_ANNOTATIONS = {
    *(
        field.encode_name
        for holder in (wire.PodAnnotations, storage_wire.Annotations, device_wire.ClaimAnnotations)
        for field in msgspec.structs.fields(holder)
    ),
    *(f"storageclass{beta}.kubernetes.io/is-default-class" for beta in ("", ".beta")),
    "deprecated.daemonset.template.generation",
}
_READ_PREFIXES = ("podberth/", "helm.sh/hook")
# Defaults, which must still compare equal to a field that is left out; and the flags that tell how podberth is run.
_SHOWN = re.compile(r"/?|run|--(preempt|scheduler-name)=[-.a-z0-9]+|--config=/[-./\w]+")


def hidden(value: Any, namespace: str, name: str = "") -> Any:
    """`value` is an object of that namespace, or its field `name`. Parts of it may be shared with the result."""
    if type(value) is list:
        return [hidden(item, namespace, name) for item in value]
    if type(value) is not dict:
        return value
    if name == "annotations":
        return {key: _annotation(key, text, namespace) for key, text in value.items()}
    found, free = dict(value), _FREE_FIELDS.get(name, ())
    for key, item in value.items():
        if key in _FREE_TEXT or key in free:
            found[key] = _digests(item, f"{namespace} {key} {value.get('name')}")
        elif type(item) in (dict, list) and key not in _PASSED_OVER:
            found[key] = hidden(item, namespace, key)
    return found


def _annotation(key: str, text: Any, namespace: str) -> Any:
    if key in _READ_ANNOTATIONS or key.startswith(_READ_PREFIXES):
        return text
    if key != LAST_APPLIED:
        return _digests(text, f"{namespace} {key}")
    try:
        return msgspec.json.encode(hidden(msgspec.json.decode(text, type=dict), namespace)).decode()
    except (TypeError, msgspec.DecodeError):
        return ""


def _digests(value: Any, salt: str) -> Any:
    """Only 16 bits of each, so that a digest cannot single out its value."""
    if type(value) is list:
        return [_digests(item, salt) for item in value]
    if type(value) is dict:
        return {key: _digests(item, f"{salt} {key}") for key, item in value.items()}
    if type(value) is not str or _SHOWN.fullmatch(value):
        return value
    return f"hidden:{hashlib.sha256(f'{salt} {value}'.encode()).hexdigest()[:4]}"
