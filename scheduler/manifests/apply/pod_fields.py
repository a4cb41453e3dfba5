"""The fields of a pod template that podberth knows, and what the API server demands of them."""

import ipaddress
import re
from typing import Any

from scheduler.manifests.apply.container_fields import (
    CONTAINERS,
    COUNT,
    DNS_LABEL,
    FIELD_REFERENCE,
    INIT_CONTAINERS,
    NAME,
    NAMED_OBJECT,
    RELATIVE_PATH,
    RESOURCE_REFERENCE,
    SECURITY,
    choice,
)
from scheduler.manifests.apply.known_fields import Each, Known, one_field, rule
from scheduler.manifests.checks import (
    LABEL_KEY,
    Check,
    Invalid,
    anything,
    boolean,
    integer,
    label_key,
    label_value,
    list_of,
    map_of,
    one_of,
    quantity,
    shown,
    spelled,
    text,
)
from scheduler.manifests.defaults import Document, containers_of, value_at
from scheduler.model.quantity import thousandths

_LABELS = map_of(label_value, label_key)
_ANNOTATION_KEY = spelled(re.compile(LABEL_KEY.pattern, re.IGNORECASE), "annotation key")
_METADATA: dict[str, Check] = {
    **dict.fromkeys(("name", "creationTimestamp"), anything),
    "labels": _LABELS,
    "annotations": map_of(text, _ANNOTATION_KEY),
}
CLAIM_METADATA = Known(_METADATA)
# A controller does not copy these from its template.
_NOT_COPIED = """deletionGracePeriodSeconds deletionTimestamp generateName generation managedFields namespace
    ownerReferences resourceVersion selfLink uid"""
METADATA = Known(_METADATA | dict.fromkeys(_NOT_COPIED.split(), anything))
CLAIM_SPEC = Known(
    {
        "resources": Known({}, modelled="requests limits"),
        **dict.fromkeys(("storageClassName", "volumeAttributesClassName"), NAME),
    },
    rule(
        "resources.requests.storage",
        "must be more than 0",
        lambda it: not thousandths(value_at(it, "resources.requests.storage") or 0),
    ),
    rule(
        "accessModes",
        "cannot hold ReadWriteOncePod together with another",
        lambda it: "ReadWriteOncePod" in it["accessModes"] and len(set(it["accessModes"])) > 1,
    ),
    modelled="accessModes selector volumeMode volumeName",
    required=["accessModes"],
)


def _address(value: Any) -> None:
    text(value)
    try:
        ipaddress.ip_address(value)
    except ValueError:
        raise Invalid(f"{shown(value)} is not an IP address") from None


_MODE = integer(0, 0o777)
_ITEMS = Each(Known({"key": text, "path": RELATIVE_PATH, "mode": _MODE}, required=["key", "path"]))
_POD_ITEMS = Each(
    Known(
        {"path": RELATIVE_PATH, "mode": _MODE, "fieldRef": FIELD_REFERENCE, "resourceFieldRef": RESOURCE_REFERENCE},
        one_field("path", "mode"),
        rule(
            "fieldRef.fieldPath",
            "must be in metadata",
            lambda it: not (value_at(it, "fieldRef.fieldPath") or "metadata").startswith("metadata"),
        ),
        rule(
            "resourceFieldRef.containerName",
            "is required",
            lambda it: "resourceFieldRef" in it and not value_at(it, "resourceFieldRef.containerName"),
        ),
        required=["path"],
    )
)
_PROJECTION = Known(
    {
        **dict.fromkeys(("configMap", "secret"), Known(NAMED_OBJECT | {"items": _ITEMS}, required=["name"])),
        "downwardAPI": Known({"items": _POD_ITEMS}),
        "serviceAccountToken": Known(
            {"audience": text, "expirationSeconds": integer(600, 2**32), "path": RELATIVE_PATH}, required=["path"]
        ),
    },
    one_field(required=False),
)
_FILES: dict[str, Check] = {"defaultMode": _MODE, "items": _ITEMS, "optional": boolean}
_HOST_PATHS = ("DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice")
_VOLUME = Known(
    {
        "name": DNS_LABEL,
        "configMap": Known(_FILES | {"name": text}, required=["name"]),
        "downwardAPI": Known({"defaultMode": _MODE, "items": _POD_ITEMS}),
        "emptyDir": Known({"sizeLimit": quantity}, modelled="medium"),
        "ephemeral": Known(
            {"volumeClaimTemplate": Known({"metadata": CLAIM_METADATA, "spec": CLAIM_SPEC}, required=["spec"])},
            required=["volumeClaimTemplate"],
        ),
        "hostPath": Known({"path": text, "type": choice(*_HOST_PATHS)}, required=["path"]),
        "nfs": Known(
            {"path": spelled(re.compile("/.*"), "absolute path"), "readOnly": boolean, "server": text},
            required=["path", "server"],
        ),
        "projected": Known({"defaultMode": _MODE, "sources": Each(_PROJECTION)}),
        "secret": Known(_FILES | {"secretName": text}, required=["secretName"]),
    },
    one_field("name", "image", required=False),  # A server without the feature drops an image volume.
    modelled="persistentVolumeClaim",
)
_DNS = Known(
    {
        "nameservers": list_of(_address),
        "options": Each(Known({"name": text, "value": text}, required=["name"])),
        "searches": list_of(spelled(re.compile(r"[-a-z0-9_.]{1,254}"), "domain")),
    },
    rule("nameservers", "may hold at most 3", lambda it: len(it.get("nameservers", ())) > 3),
)
_SECURITY_CONTEXT = Known(
    {
        **SECURITY,
        "fsGroup": COUNT,
        "fsGroupChangePolicy": one_of("OnRootMismatch", "Always"),
        "seLinuxChangePolicy": one_of("MountOption", "Recursive"),
        "supplementalGroups": list_of(COUNT),
        "supplementalGroupsPolicy": one_of("Merge", "Strict"),
    }
)
_SWITCHES = ("automountServiceAccountToken", "enableServiceLinks", "hostIPC", "hostPID", "setHostnameAsFQDN")


def _containers_fit_the_pod(spec: Document) -> None:
    volumes, claims = ({it["name"] for it in spec.get(group, ())} for group in ("volumes", "resourceClaims"))
    for path, container in containers_of(spec):
        for field, known in (("volumeMounts", volumes), ("resources.claims", claims)):
            if missing := [it["name"] for it in value_at(container, field) or () if it["name"] not in known]:
                raise Invalid(f"the pod has no {shown(missing[0])}", f"{path}.{field}")
        for step, handler in container.get("lifecycle", {}).items():
            if (value_at(handler, "sleep.seconds") or 0) > spec.get("terminationGracePeriodSeconds", 30):
                raise Invalid("may not outlast terminationGracePeriodSeconds", f"{path}.lifecycle.{step}.sleep")
        if value_at(container, "securityContext.procMount") == "Unmasked" and spec.get("hostUsers", True):
            raise Invalid("Unmasked needs hostUsers: false", f"{path}.securityContext.procMount")
        restarts = any(it["restartPolicy"] != "NotRequired" for it in container.get("resizePolicy", ()))
        if restarts and spec.get("restartPolicy") == "Never":
            raise Invalid("must be NotRequired in a pod that never restarts", f"{path}.resizePolicy")


def check_selectors(value: Any) -> None:
    """Of the label selectors within a value. Its other faults are found when it is read."""
    for key, inner in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
        try:
            _SELECTOR_PARTS.get(key, check_selectors)(inner)
        except Invalid as fault:
            raise fault.under(key if type(key) is str else f"[{key}]") from None


_SELECTOR_PARTS: dict[object, Check] = {"matchLabels": _LABELS, "namespaces": list_of(DNS_LABEL)}
POD_SPEC = Known(
    {
        **dict.fromkeys((*_SWITCHES, "shareProcessNamespace"), boolean),
        **dict.fromkeys(("hostname", "subdomain"), DNS_LABEL),
        **dict.fromkeys(("serviceAccount", "serviceAccountName", "priorityClassName", "nodeName"), NAME),
        **dict.fromkeys(("affinity", "topologySpreadConstraints"), check_selectors),
        "runtimeClassName": NAME,
        "schedulingGates": Each(Known({"name": label_key})),
        "activeDeadlineSeconds": integer(1),
        "containers": CONTAINERS,
        "dnsConfig": _DNS,
        "dnsPolicy": choice("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
        "ephemeralContainers": rule("", "can only be added to a running pod", bool),
        "hostAliases": Each(Known({"ip": _address, "hostnames": list_of(NAME)}, required=["ip"])),
        "imagePullSecrets": Each(Known({"name": text})),
        "initContainers": INIT_CONTAINERS,
        "nodeSelector": _LABELS,
        "resourceClaims": Each(
            Known({"name": DNS_LABEL, "resourceClaimName": NAME, "resourceClaimTemplateName": NAME}, one_field("name"))
        ),
        "resources": Known({}, modelled="requests limits"),
        "restartPolicy": choice("Always", "OnFailure", "Never"),
        "securityContext": _SECURITY_CONTEXT,
        "terminationGracePeriodSeconds": integer(),
        "volumes": Each(_VOLUME),
    },
    _containers_fit_the_pod,
    rule(
        "dnsConfig.nameservers",
        "is required with dnsPolicy: None",
        lambda it: it.get("dnsPolicy") == "None" and not value_at(it, "dnsConfig.nameservers"),
    ),
    rule(
        "shareProcessNamespace",
        "cannot be set together with hostPID",
        lambda it: it.get("shareProcessNamespace") and it.get("hostPID"),
    ),
    rule(
        "hostUsers",
        "cannot be false together with hostPID, hostIPC or hostNetwork",
        lambda it: it.get("hostUsers") is False and any(map(it.get, ("hostPID", "hostIPC", "hostNetwork"))),
    ),
    modelled="hostNetwork hostUsers overhead preemptionPolicy priority schedulerName schedulingGroup tolerations",
)
TEMPLATE = Known({"metadata": METADATA, "spec": POD_SPEC})
