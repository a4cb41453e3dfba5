"""Refuses the objects that the API server would refuse, in the fields that podberth reads."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from scheduler.manifests.checks import (
    LABEL_KEY,
    LABEL_VALUE,
    OBJECT_NAME,
    Check,
    Invalid,
    anything,
    boolean,
    fields,
    integer,
    list_of,
    map_of,
    one_of,
    quantity,
    shown,
    text,
)
from scheduler.manifests.defaults import Document, value_at
from scheduler.manifests.pod_schema import (
    CLAIM_SPEC,
    LABEL_SELECTOR,
    LABELS,
    PLACEMENT_FIELDS,
    POD_SPEC,
    PREEMPTION_POLICY,
    TOLERATIONS,
)
from scheduler.model import wire
from scheduler.model.labels import EVERYTHING, equal_to, label_selector
from scheduler.model.taints import EFFECTS

_COUNT = integer(0)
_AMOUNTS = map_of(quantity)
_METADATA = fields(
    {
        "name": text,
        "namespace": text,
        "labels": LABELS,
        "annotations": map_of(text),
        "ownerReferences": list_of(anything),
    },
    closed=False,
    misplaced=("spec", *PLACEMENT_FIELDS),
)


def _part(known: dict[str, Check], *rules: Check, required: tuple[str, ...] = ()) -> Check:
    return fields(known, *rules, required=required, closed=False, misplaced=(*PLACEMENT_FIELDS, "taints", "labels"))


def _object(known: dict[str, Check], required: tuple[str, ...] = ()) -> Check:
    return _part({"metadata": _METADATA} | known, required=required)


_POD = _object({"spec": POD_SPEC}, required=("spec",))


def _selects_own_pods(spec: Document) -> None:
    selector = label_selector(msgspec.convert(spec["selector"], wire.LabelSelector))
    if selector == EVERYTHING:
        raise Invalid("may not be empty", "selector")
    if not selector.matches(value_at(spec, "template.metadata.labels") or {}):
        raise Invalid(f"wants {selector}, which the template's labels do not match", "selector")


def _map_selects_own_pods(spec: Document) -> None:
    labels = value_at(spec, "template.metadata.labels") or {}
    if not labels or not equal_to(spec.get("selector", {})).matches(labels):
        raise Invalid("does not match the template's labels", "selector")


def _strategy(surge: object, unavailable: object, *, rolls_only: bool = True) -> Check:
    """With the defaults of maxSurge and maxUnavailable. Unless `rolls_only`, other types ignore `rollingUpdate`."""

    def check(strategy: Document) -> None:
        if (update := strategy.get("rollingUpdate")) is None:
            return
        if (kind := strategy.get("type") or "RollingUpdate") != "RollingUpdate":
            if rolls_only:
                raise Invalid(f"cannot be set with the type {kind[:63]}", "rollingUpdate")
            return
        amounts = update.get("maxSurge", surge), update.get("maxUnavailable", unavailable)
        positive = [amount not in (0, "0%") for amount in amounts]
        if not any(positive):
            raise Invalid("maxSurge and maxUnavailable cannot both be 0", "rollingUpdate")
        if all(positive) and not rolls_only:
            raise Invalid("must be 0 in a DaemonSet that has a maxSurge", "rollingUpdate.maxUnavailable")
        if re.fullmatch(r"[0-9]{1,9}%", share := str(amounts[1])) and int(share[:-1]) > 100:
            raise Invalid("must be at most 100%", "rollingUpdate.maxUnavailable")

    return fields({"type": text, "rollingUpdate": map_of(anything)}, check, closed=False)


def _controller(**more: Check) -> Check:
    known = {"selector": LABEL_SELECTOR, "template": _POD, "replicas": _COUNT} | more
    return _object({"spec": _part(known, _selects_own_pods, required=("selector", "template"))}, required=("spec",))


def _count_or_percent(value: Any) -> None:
    if not (isinstance(value, str) and value.endswith("%") and value[:-1].isdecimal() and len(value) < 5):
        _COUNT(value)
    elif int(value[:-1]) > 100:
        raise Invalid("must be at most 100%")


def _one_bound(spec: Document) -> None:
    if "minAvailable" in spec and "maxUnavailable" in spec:
        raise Invalid("cannot be set together with maxUnavailable", "minAvailable")


_JOB_SPEC = _part(
    {"template": _POD, "parallelism": _COUNT, "completions": _COUNT, "suspend": boolean}, required=("template",)
)
_JOB = _object({"spec": _JOB_SPEC}, required=("spec",))
_TAINT = fields(
    {"key": text, "value": text, "effect": one_of(*EFFECTS), "timeAdded": anything}, required=("key", "effect")
)
_CLAIM_TEMPLATE = _part({"metadata": _METADATA, "spec": CLAIM_SPEC}, required=("metadata",))
_LIMIT = fields(
    {"type": text} | dict.fromkeys(("max", "min", "default", "defaultRequest", "maxLimitRequestRatio"), _AMOUNTS),
    required=("type",),
)
_BUDGET_SPEC = {"selector": LABEL_SELECTOR, "minAvailable": _count_or_percent, "maxUnavailable": _count_or_percent}
_REPLICATION_SPEC = {"selector": LABELS, "template": _POD, "replicas": _COUNT}

_SCHEMAS: dict[str, Check] = {
    "Pod": _POD,
    "Node": _object(
        {
            "spec": _part(
                {"taints": list_of(_TAINT, lambda taint: f"{taint['key']}:{taint['effect']}"), "unschedulable": boolean}
            ),
            "status": _part({"allocatable": _AMOUNTS, "capacity": _AMOUNTS}),
        }
    ),
    "Deployment": _controller(strategy=_strategy("25%", "25%")),
    "ReplicaSet": _controller(),
    "DaemonSet": _controller(updateStrategy=_strategy(0, 1, rolls_only=False)),
    "StatefulSet": _controller(
        ordinals=fields({"start": _COUNT}),
        updateStrategy=_strategy(1, 1),
        volumeClaimTemplates=list_of(_CLAIM_TEMPLATE),
    ),
    "ReplicationController": _object(
        {"spec": _part(_REPLICATION_SPEC, _map_selects_own_pods, required=("template",))}, required=("spec",)
    ),
    "Job": _JOB,
    "CronJob": _object({"spec": _part({"jobTemplate": _JOB}, required=("jobTemplate",))}, required=("spec",)),
    "Service": _object({"spec": fields({"selector": LABELS}, closed=False)}),
    "PersistentVolumeClaim": _object({"spec": CLAIM_SPEC}, required=("spec",)),
    "PodDisruptionBudget": _object({"spec": _part(_BUDGET_SPEC, _one_bound)}),
    "PriorityClass": _object({"value": integer(), "globalDefault": boolean, "preemptionPolicy": PREEMPTION_POLICY}),
    "RuntimeClass": _object(
        {
            "overhead": fields({"podFixed": _AMOUNTS}),
            "scheduling": fields({"nodeSelector": LABELS, "tolerations": TOLERATIONS}),
        }
    ),
    "LimitRange": _object({"spec": fields({"limits": list_of(_LIMIT)})}),
}
_ANY_OBJECT = fields({"metadata": _METADATA}, closed=False)


def check_object(kind: str, document: Document) -> None:
    """Raises `Invalid`. Other kinds are held to the types of their wire records when those are read."""
    _SCHEMAS.get(kind, _ANY_OBJECT)(document)


def misspellings(document: Document, template_path: str = "") -> Iterator[str]:
    """Names and labels of a checked object that the server would refuse. They leave no doubt about the answer."""
    if not OBJECT_NAME.fullmatch(name := document["metadata"]["name"]):
        yield f"metadata.name: the API server would refuse {shown(name)}"
    inner = f"{template_path}." if template_path else ""
    paths = dict.fromkeys(("metadata.labels", f"{inner}metadata.labels", f"{inner}spec.nodeSelector"))
    pairs = [
        (path, *pair) for path in paths if type(found := value_at(document, path)) is dict for pair in found.items()
    ]
    if document.get("kind") == "Node":
        pairs += [("spec.taints", it["key"], it.get("value", "")) for it in value_at(document, "spec.taints") or ()]
    for path, key, value in pairs:
        if not (LABEL_KEY.fullmatch(key) and LABEL_VALUE.fullmatch(str(value))):
            yield f"{path}: the API server would refuse {shown(f'{key}={value}')}"
