"""What the API server demands of the fields of a pod's spec that podberth reads."""

from collections.abc import Iterator
from typing import Any

from scheduler.manifests.checks import (
    LABEL_KEY,
    LABEL_VALUE,
    Invalid,
    anything,
    boolean,
    fields,
    integer,
    label_key,
    label_value,
    list_of,
    map_of,
    one_of,
    quantity,
    shown,
    text,
)
from scheduler.manifests.defaults import Document, containers_of, label_key_terms, summed
from scheduler.model.labels import NODE_OPERATORS, SET_OPERATORS
from scheduler.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, in_units, show, thousandths
from scheduler.model.taints import EFFECTS, NO_EXECUTE, TOLERATION_OPERATORS, comparable
from scheduler.model.wire import PREFERRED, REQUIRED

PLACEMENT_FIELDS = (
    *("tolerations", "nodeSelector", "affinity", "topologySpreadConstraints", "schedulerName", "nodeName"),
    *("priorityClassName", "runtimeClassName", "schedulingGates", "hostNetwork", "containers", "initContainers"),
    "schedulingGroup",
)


def _toleration_rule(item: Document) -> None:
    exists = item.get("operator") == "Exists"
    if not item.get("key") and not exists:
        raise Invalid("must be Exists when there is no key", "operator")
    if exists and item.get("value"):
        raise Invalid("must be empty when the operator is Exists", "value")
    if item.get("operator") in ("Gt", "Lt"):
        if comparable(item.get("value", "")) is None:
            raise Invalid(
                f"must be a whole number, with no leading zero, when the operator is {item['operator']}", "value"
            )
    elif not LABEL_VALUE.fullmatch(item.get("value", "")):
        raise Invalid(f"{shown(item['value'])} is not a valid label value", "value")
    if "tolerationSeconds" in item and item.get("effect") != NO_EXECUTE:
        raise Invalid("must be NoExecute when tolerationSeconds is set", "effect")


def _values_rule(item: Document) -> None:
    operator, count = item["operator"], len(item.get("values", ()))
    if operator in ("In", "NotIn") and not count:
        raise Invalid(f"is required with {operator}", "values")
    if operator in ("Exists", "DoesNotExist") and count:
        raise Invalid(f"must be empty with {operator}", "values")
    if operator in ("Gt", "Lt") and count != 1:
        raise Invalid(f"must hold exactly one value with {operator}", "values")


def _one_name_rule(item: Document) -> None:
    if len(item["values"]) != 1:
        raise Invalid("must hold exactly one node name; give each name a term of its own", "values")


def _label_keys_rule(term: Document) -> None:
    for field in ("matchLabelKeys", "mismatchLabelKeys"):
        if term.get(field) and "labelSelector" not in term:
            raise Invalid("needs a labelSelector beside it", field)
    if both := set(term.get("matchLabelKeys", ())) & set(term.get("mismatchLabelKeys", ())):
        raise Invalid(f"{min(both)} is also in mismatchLabelKeys", "matchLabelKeys")


def _min_domains_rule(item: Document) -> None:
    if "minDomains" in item and item["whenUnsatisfiable"] != "DoNotSchedule":
        raise Invalid("needs whenUnsatisfiable: DoNotSchedule", "minDomains")


def _resource_name(name: str) -> None:
    if not (LABEL_KEY.fullmatch(name) and ("/" in name or name == EPHEMERAL_STORAGE or _is_pod_level(name))):
        raise Invalid("must be cpu, memory, ephemeral-storage, hugepages-SIZE, or a name such as example.com/gpu")


def _is_pod_level(name: str) -> bool:
    return name in (CPU, MEMORY) or name.startswith("hugepages-")


def _pod_level_name(name: str) -> None:
    if not _is_pod_level(name):
        raise Invalid("must be cpu, memory or hugepages-SIZE at the level of the pod")


def _expressions(operators: frozenset[str], value: Any) -> Any:
    known = {"key": label_key, "operator": one_of(*sorted(operators)), "values": list_of(value)}
    return list_of(fields(known, _values_rule, required=("key", "operator")))


def _node_term(value: Any) -> Any:
    name = {"key": one_of("metadata.name"), "operator": one_of("In", "NotIn"), "values": list_of(text)}
    return fields(
        {
            "matchExpressions": _expressions(NODE_OPERATORS, value),
            "matchFields": list_of(fields(name, _one_name_rule, required=name)),
        }
    )


def _resources(name: Any) -> Any:
    return fields({"requests": map_of(quantity, name), "limits": map_of(quantity, name), "claims": anything})


def _container(restart_policy: Any) -> Any:
    known = {
        "name": text,
        "image": text,
        "resources": _resources(_resource_name),
        "ports": list_of(_PORT),
        "restartPolicy": restart_policy,
        "restartPolicyRules": list_of(fields({"action": text}, closed=False)),
    }
    return fields(known, required=("name", "image"), closed=False, misplaced=(*PLACEMENT_FIELDS, "requests", "limits"))


LABELS = map_of(text)
LABEL_SELECTOR = fields({"matchLabels": LABELS, "matchExpressions": _expressions(SET_OPERATORS, label_value)})
TOLERATIONS = list_of(
    fields(
        {
            "key": label_key,
            "operator": one_of(*TOLERATION_OPERATORS),
            "value": text,
            "effect": one_of("", *EFFECTS),
            "tolerationSeconds": integer(-(2**63), 2**63 - 1),
        },
        _toleration_rule,
    )
)
PREEMPTION_POLICY = one_of("PreemptLowerPriority", "Never")
_WEIGHT = integer(1, 100)
_POLICY = one_of("Honor", "Ignore")
_PORT = fields(
    {
        "name": anything,
        "containerPort": integer(1, 65535),
        "hostPort": integer(0, 65535),
        "hostIP": text,
        "protocol": one_of("", "TCP", "UDP", "SCTP"),
    },
    required=("containerPort",),
)
_NODE_AFFINITY = fields(
    {
        REQUIRED: fields({"nodeSelectorTerms": list_of(_node_term(label_value))}, required=("nodeSelectorTerms",)),
        PREFERRED: list_of(fields({"weight": _WEIGHT, "preference": _node_term(text)}, required=("weight",))),
    }
)
_POD_TERM = fields(
    {
        "topologyKey": label_key,
        "labelSelector": LABEL_SELECTOR,
        "namespaces": list_of(text),
        "namespaceSelector": LABEL_SELECTOR,
        "matchLabelKeys": list_of(label_key),
        "mismatchLabelKeys": list_of(label_key),
    },
    _label_keys_rule,
    required=("topologyKey",),
)
_WEIGHTED_TERM = fields({"weight": _WEIGHT, "podAffinityTerm": _POD_TERM}, required=("weight", "podAffinityTerm"))
_POD_AFFINITY = fields({REQUIRED: list_of(_POD_TERM), PREFERRED: list_of(_WEIGHTED_TERM)})
_SPREAD = fields(
    {
        "maxSkew": integer(1),
        "topologyKey": text,
        "whenUnsatisfiable": one_of("DoNotSchedule", "ScheduleAnyway"),
        "labelSelector": LABEL_SELECTOR,
        "minDomains": integer(1),
        "nodeAffinityPolicy": _POLICY,
        "nodeTaintsPolicy": _POLICY,
        "matchLabelKeys": list_of(label_key),
    },
    _label_keys_rule,
    _min_domains_rule,
    required=("maxSkew", "topologyKey", "whenUnsatisfiable"),
)
_NAMED = fields({"name": text}, required=("name",), closed=False)
CLAIM_SPEC = fields(
    {
        "accessModes": list_of(one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")),
        "resources": fields({"requests": map_of(quantity), "limits": map_of(quantity)}),
        "selector": LABEL_SELECTOR,
        "storageClassName": text,
        "volumeName": text,
        "volumeMode": one_of("Filesystem", "Block"),
    },
    closed=False,
)
_VOLUME = fields(
    {
        "name": text,
        "persistentVolumeClaim": fields({"claimName": text, "readOnly": boolean}, required=("claimName",)),
        "ephemeral": fields({"volumeClaimTemplate": fields({"metadata": anything, "spec": CLAIM_SPEC})}),
    },
    required=("name",),
    closed=False,
)


def _spec_rule(spec: Document) -> None:
    if spec.get("nodeName") and spec.get("schedulingGates"):
        raise Invalid("cannot be set while the pod has scheduling gates", "nodeName")
    names = set()
    for path, container in containers_of(spec):
        if container["name"] in names:
            raise Invalid(f"repeats {container['name'][:63]}", f"{path}.name")
        names.add(container["name"])


POD_SPEC = fields(
    {
        "containers": list_of(_container(text)),
        "initContainers": list_of(_container(one_of("Always", "Never", "OnFailure"))),
        "resources": _resources(_pod_level_name),
        "overhead": map_of(quantity, _resource_name),
        "tolerations": TOLERATIONS,
        "nodeSelector": LABELS,
        "affinity": fields(
            {"nodeAffinity": _NODE_AFFINITY, "podAffinity": _POD_AFFINITY, "podAntiAffinity": _POD_AFFINITY}
        ),
        "topologySpreadConstraints": list_of(_SPREAD, lambda it: f"{it['topologyKey']}, {it['whenUnsatisfiable']}"),
        "nodeName": text,
        "schedulerName": text,
        "priority": integer(),
        "priorityClassName": text,
        "preemptionPolicy": PREEMPTION_POLICY,
        "runtimeClassName": text,
        "hostNetwork": boolean,
        "hostUsers": boolean,
        "schedulingGroup": fields({"podGroupName": text}, required=("podGroupName",)),
        "schedulingGates": list_of(_NAMED, lambda gate: gate["name"]),
        "resourceClaims": list_of(_NAMED),
        "volumes": list_of(_VOLUME, lambda volume: volume["name"]),
    },
    _spec_rule,
    required=("containers",),
    closed=False,
    misplaced=("nodeAffinity", "podAffinity", "podAntiAffinity", "labels", "taints", "ports"),
)


def check_admitted(spec: Document) -> None:
    """The demands that the server makes only after its defaults and admission have changed the pod."""
    for fault in (*_resource_faults(spec), *_port_faults(spec), *_label_key_faults(spec)):
        raise fault


def _resource_faults(spec: Document) -> Iterator[Invalid]:
    for path, holder in (*containers_of(spec), ("", spec)):
        resources = holder.get("resources", {})
        for name, given in resources.get("requests", {}).items():
            amount, limit = thousandths(given), resources.get("limits", {}).get(name)
            where = f"{path}.resources.requests[{name}]".lstrip(".")
            extended = "/" in name and "kubernetes.io/" not in name
            if extended and amount % 1000:
                yield Invalid("must be a whole number", where)
            if (extended or name.startswith("hugepages-")) and (limit is None or thousandths(limit) != amount):
                yield Invalid("needs a limit of the same amount, since it cannot be overcommitted", where)
            if limit is not None and amount > thousandths(limit):
                yield Invalid(f"{show(name, in_units(name, amount))} is more than the limit of {limit}", where)
            if holder is spec and amount < summed(spec, "requests").get(name, 0):
                yield Invalid(f"{given} is less than the containers request together", where)


def _port_faults(spec: Document) -> Iterator[Invalid]:
    taken: set[tuple[object, ...]] = set()
    for path, container in containers_of(spec):
        is_init = path.startswith("init")  # Those are checked each by itself.
        for index, port in enumerate(container.get("ports", ())):
            if number := port.get("hostPort"):
                where = f"{path}.ports[{index}].hostPort"
                if spec.get("hostNetwork") and not is_init and number != port["containerPort"]:
                    yield Invalid("must equal containerPort when hostNetwork is true", where)
                identity = (is_init and path, number, port.get("protocol") or "TCP", port.get("hostIP", ""))
                if identity in taken:
                    yield Invalid(f"repeats {number}", where)
                taken.add(identity)


def _label_key_faults(spec: Document) -> Iterator[Invalid]:
    for path, term in label_key_terms(spec):
        selector, merged = term.get("labelSelector", {}), set(term.get("matchLabelKeys", ()))
        seen = set(selector.get("matchLabels", ()))
        for key in (item["key"] for item in selector.get("matchExpressions", ())):
            if key in merged and key in seen:
                yield Invalid(f"{key} is also in labelSelector", f"{path}.matchLabelKeys")
            seen.add(key)
