"""One form for an object as it was typed and as the API server stores it, and the fields in which two differ."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from scheduler.manifests.apply.lists import is_keyed, members
from scheduler.manifests.defaults import Document
from scheduler.model.quantity import BadQuantity, thousandths
from scheduler.model.shape import tagged

Path = tuple[str, ...]  # Field names, without the places in lists.

TEXT_MAPS = {"labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes", "options", "parameters"}
_AMOUNT_MAPS = {"requests", "limits", "overhead", "hard", "capacity", "podFixed"}
_AMOUNTS = {"sizeLimit", "divisor", "averageValue", "tolerance"}

_PROBE = {
    **dict.fromkeys(("timeoutSeconds", "successThreshold"), (0, 1)),
    "periodSeconds": (0, 10),
    "failureThreshold": (0, 3),
    "initialDelaySeconds": (0,),
}
_CONTAINER = {
    **dict.fromkeys(("stdin", "stdinOnce", "tty"), (False,)),
    "terminationMessagePath": ("/dev/termination-log",),
    "terminationMessagePolicy": ("File",),
    "resources": ({},),
}
_DEFAULT_TARGET = {"type": "Utilization", "averageUtilization": 80}
_SPEC = {
    **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC", "paused", "suspend", "manualSelector"), (False,)),
    **dict.fromkeys(("securityContext", "strategy", "updateStrategy", "ordinals"), ({},)),
    **dict.fromkeys(("replicas", "parallelism", "minReplicas", "failedJobsHistoryLimit"), (1,)),
    "backoffLimit": (6,),
    "completionMode": ("NonIndexed",),
    "concurrencyPolicy": ("Allow",),
    "dnsPolicy": ("ClusterFirst",),
    "metrics": ([{"type": "Resource", "resource": {"name": "cpu", "target": _DEFAULT_TARGET}}],),
    "minReadySeconds": (0,),
    "persistentVolumeClaimRetentionPolicy": ({},),
    "podManagementPolicy": ("OrderedReady",),
    "progressDeadlineSeconds": (600,),
    "restartPolicy": ("Always",),
    "revisionHistoryLimit": (10,),
    "schedulerName": ("default-scheduler",),
    "successfulJobsHistoryLimit": (3,),
    "terminationGracePeriodSeconds": (30,),
    "volumeMode": ("Filesystem",),
}
# By the name of what holds them: the values that mean the same as leaving the field out.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "": {"preemptionPolicy": ("PreemptLowerPriority",), "globalDefault": (False,), "reclaimPolicy": ("Delete",)},
    "spec": _SPEC,
    **dict.fromkeys(("containers", "initContainers"), _CONTAINER),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE),
    **{name: {"type": ("RollingUpdate",), "rollingUpdate": ({},)} for name in ("strategy", "updateStrategy")},
    **{name: {"defaultMode": (0o644,)} for name in ("configMap", "secret", "downwardAPI", "projected")},
    "strategy.rollingUpdate": {"maxSurge": ("25%",), "maxUnavailable": ("25%",)},
    "updateStrategy.rollingUpdate": {"maxSurge": (0,), "maxUnavailable": (1,), "partition": (0,)},
    "fieldRef": {"apiVersion": ("v1",)},
    "httpGet": {"path": ("/",), "scheme": ("HTTP",)},
    "onPodConditions": {"status": ("True",)},
    "ordinals": {"start": (0,)},
    "persistentVolumeClaimRetentionPolicy": {"whenDeleted": ("Retain",), "whenScaled": ("Retain",)},
    "ports": {"protocol": ("TCP",), "hostPort": (0,)},
    "resourceFieldRef": {"divisor": (0,)},
    "rules": {"scope": ("*",)},
    "serviceAccountToken": {"expirationSeconds": (3600,)},
    "volumeClaimTemplates": {"status": ({},)},
    "status": {"phase": ("Pending",)},
}
# Any other empty map is stored, and can mean much: `namespaceSelector: {}` selects every namespace.
_NOTHING_IF_EMPTY = {"metadata", "preference", *TEXT_MAPS, *_AMOUNT_MAPS}


def canonical(value: Any, name: str = "") -> Any:
    """Without nulls and the server's defaults, and with exact amounts. `name` is that of the value's field."""
    if type(value) is list:
        return [canonical(item, name) for item in value]
    if type(value) is not dict:
        return _exact(value) if name in _AMOUNTS else value
    if name in TEXT_MAPS:
        return {key: "" if text is None else text for key, text in value.items()}
    if name in _AMOUNT_MAPS:
        return {key: _exact(amount) for key, amount in value.items() if amount is not None}
    defaults, found = _DEFAULTS.get(name, {}), {}
    for key, given in value.items():
        item = canonical(given, f"{name}.{key}" if key == "rollingUpdate" else key)
        if not (_is_unset(name, key, item) or item in defaults.get(key, ())):
            found[key] = item
    if account := found.pop("serviceAccount", None):
        found.setdefault("serviceAccountName", account)
    if "imagePullPolicy" in found and found["imagePullPolicy"] == _pull_policy(str(found.get("image"))):
        del found["imagePullPolicy"]
    return found | {"emptyDir": {}} if name == "volumes" and len(found) == 1 else found


def changed_paths(old: Document, new: Document) -> list[Path]:
    """Between two canonical forms, down to single values."""
    return list(dict.fromkeys(_differences(old, new, ())))


def _differences(old: Any, new: Any, path: Path) -> Iterator[Path]:
    if old == new:
        return
    name, inner = path[-1] if path else "", list[Path]()
    if {type(old), type(new)} <= {dict, type(None)}:
        old, new = old or {}, new or {}
        inner = [found for key in old | new for found in _differences(old.get(key), new.get(key), (*path, key))]
    elif is_keyed(name, old) and is_keyed(name, new):
        old, new = members(name, old), members(name, new)
        inner = [found for key in old | new for found in _differences(old.get(key), new.get(key), path)]
    elif {type(old), type(new)} <= {list, type(None)}:
        inner = [found for pair in zip_longest(old or (), new or ()) for found in _differences(*pair, path)]
    yield from inner or [path]


def _is_unset(holder: str, key: str, value: Any) -> bool:
    if holder == "volumeClaimTemplates" and key in ("apiVersion", "kind"):
        return True
    if value is False:
        return key == "readOnly" and holder != "csi"
    if value == "":
        return key != "storageClassName"
    return value is None or value == [] or (value == {} and key in _NOTHING_IF_EMPTY)


def _pull_policy(image: str) -> str:
    is_latest = tagged(image.partition("@")[0]).endswith(":latest") and ("@" not in image or ":latest@" in image)
    return "Always" if is_latest else "IfNotPresent"


def _exact(amount: Any) -> object:
    try:
        return thousandths(amount)
    except (BadQuantity, TypeError):  # Under a field that podberth does not check.
        return amount
