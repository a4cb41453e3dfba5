"""The fields of budgets, quotas and autoscalers that podberth knows, and what the API server demands of them."""

import re

from scheduler.manifests.apply.container_fields import TEXTS
from scheduler.manifests.apply.known_fields import Each, Known, one_field, rule
from scheduler.manifests.apply.pod_fields import check_selectors
from scheduler.manifests.checks import Check, Invalid, integer, list_of, map_of, one_of, quantity, spelled, text
from scheduler.manifests.defaults import Document, value_at
from scheduler.model.labels import SET_OPERATORS
from scheduler.model.quantity import thousandths

BUDGET_SPEC = Known(
    {"selector": check_selectors, "unhealthyPodEvictionPolicy": one_of("IfHealthyBudget", "AlwaysAllow")},
    modelled="maxUnavailable minAvailable",
)

_COMPUTE = r"((requests|limits)\.)?(cpu|memory)"
_OBJECTS = r"pods|configmaps|persistentvolumeclaims|replicationcontrollers|resourcequotas|secrets|services(\.\w+)?"
_RESOURCE = rf".+/.+|{_COMPUTE}|{_OBJECTS}|((requests|limits)\.)?ephemeral-storage|requests\.storage|.*hugepages-.+"
# What each scope can limit, beside the resources that have a / in their names.
_SCOPES = {
    **dict.fromkeys(("Terminating", "NotTerminating", "NotBestEffort", "PriorityClass"), f"pods|{_COMPUTE}"),
    "BestEffort": "pods",
    "CrossNamespacePodAffinity": f"pods|{_COMPUTE}",
    "VolumeAttributesClass": r"persistentvolumeclaims|requests\.storage",
}
_SCOPE_REQUIREMENT = Known(
    {"scopeName": one_of(*_SCOPES), "operator": one_of(*sorted(SET_OPERATORS)), "values": TEXTS},
    rule(
        "operator",
        "must be Exists for this scope",
        lambda it: it["operator"] != "Exists" and not it["scopeName"].endswith("Class"),
    ),
    rule(
        "values",
        "must be set with In and NotIn, and with no other operator",
        lambda it: bool(it.get("values")) != it["operator"].endswith("In"),
    ),
    required=["scopeName", "operator"],
)


def _limits_fit_the_scopes(spec: Document) -> None:
    selected = [it["scopeName"] for it in value_at(spec, "scopeSelector.matchExpressions") or ()]
    for scopes in (spec.get("scopes", ()), selected):
        if opposed := [scope for scope in scopes if f"Not{scope}" in scopes]:
            raise Invalid(f"cannot hold both {opposed[0]} and its opposite", "scopes")
    for name, amount in spec.get("hard", {}).items():
        if re.fullmatch(_OBJECTS, name) and thousandths(amount) % 1000:
            raise Invalid("must be a whole number", f"hard[{name}]")
        for scope in (*spec.get("scopes", ()), *selected) if "/" not in name else ():
            if not re.fullmatch(_SCOPES[scope], name):
                raise Invalid(f"cannot be limited in the scope {scope}", f"hard[{name}]")


QUOTA_SPEC = Known(
    {
        "hard": map_of(quantity, spelled(re.compile(_RESOURCE), "resource for a quota")),
        "scopeSelector": Known({"matchExpressions": Each(_SCOPE_REQUIREMENT)}),
        "scopes": list_of(one_of(*_SCOPES)),
    },
    _limits_fit_the_scopes,
)

_SEGMENT = spelled(re.compile(r"[^/%]+"), "name")
_REFERENCE = Known({"apiVersion": text, "kind": _SEGMENT, "name": _SEGMENT}, required=["kind", "name"])
_TARGET = Known(
    {
        "averageUtilization": integer(1),
        "averageValue": quantity,
        "type": one_of("Utilization", "Value", "AverageValue"),
        "value": quantity,
    },
    rule("averageValue", "is required, or value, or averageUtilization", lambda it: len(it) == 1),
    required=["type"],
)
_METRIC = Known({"name": _SEGMENT, "selector": check_selectors}, required=["name"])


def _source(**fields: Check) -> Known:
    return Known({"target": _TARGET, **fields}, required=["target", *fields])


_SOURCES = {
    "containerResource": _source(container=text, name=text),
    "external": _source(metric=_METRIC),
    "object": _source(describedObject=_REFERENCE, metric=_METRIC),
    "pods": _source(metric=_METRIC),
    "resource": _source(name=text),
}
_METRIC_SPEC = Known(
    {"type": one_of(*(name[0].upper() + name[1:] for name in _SOURCES)), **_SOURCES},
    one_field("type"),
    rule("type", "must name the source that is set", lambda it: it["type"][0].lower() + it["type"][1:] not in it),
    required=["type"],
)
_POLICY = {"periodSeconds": integer(1, 1800), "type": one_of("Pods", "Percent"), "value": integer(1)}
_SCALING = Known(
    {
        "policies": Each(Known(_POLICY, required=_POLICY)),
        "selectPolicy": one_of("Max", "Min", "Disabled"),
        "stabilizationWindowSeconds": integer(0, 3600),
        "tolerance": quantity,
    }
)
# Metrics and behaviour choose a number between the limits, which a forecast does not do.
AUTOSCALER_SPEC = Known(
    {
        "behavior": Known({"scaleDown": _SCALING, "scaleUp": _SCALING}),
        "maxReplicas": integer(1),
        "metrics": Each(_METRIC_SPEC),
        "minReplicas": integer(0),
        "scaleTargetRef": _REFERENCE,
        "targetCPUUtilizationPercentage": integer(1),
    },
    rule("maxReplicas", "must be at least minReplicas", lambda it: it["maxReplicas"] < it.get("minReplicas", 1)),
    rule(
        "minReplicas",
        "can be 0 only with an Object or External metric",
        lambda it: (
            it.get("minReplicas") == 0 and not any(one.keys() & {"object", "external"} for one in it.get("metrics", ()))
        ),
    ),
    rule(
        "scaleTargetRef.apiVersion",
        "must name the target's group",
        lambda it: (
            it["scaleTargetRef"]["kind"] != "ReplicationController"
            and not it["scaleTargetRef"].get("apiVersion", "").rpartition("/")[0]
        ),
    ),
    required=["maxReplicas", "scaleTargetRef"],
)
