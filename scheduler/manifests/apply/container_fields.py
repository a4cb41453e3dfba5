"""The fields of a container that podberth knows, and what the API server demands of them."""

import re
from typing import Any

from scheduler.manifests.apply.known_fields import Each, Known, one_field, rule
from scheduler.manifests.checks import (
    OBJECT_NAME,
    Check,
    boolean,
    integer,
    list_of,
    one_of,
    quantity,
    spelled,
    text,
)
from scheduler.manifests.defaults import value_at

COUNT = integer(0)
TEXTS = list_of(text)
NAME = spelled(OBJECT_NAME, "name")
DNS_LABEL = spelled(re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"), "name of lower-case letters, digits and -")
RELATIVE_PATH = spelled(re.compile(r"(?!/)(?!(.*/)?\.\.(/|$)).*", re.DOTALL), "relative path without ..")
NAMED_OBJECT: dict[str, Check] = {"name": NAME, "optional": boolean}

_PORT_NAME = spelled(re.compile(r"(?=.*[a-z])(?=.{1,15}$)[a-z0-9]+(-[a-z0-9]+)*"), "port name of up to 15 characters")
_VARIABLE = spelled(re.compile(r"[ -<>-~]+"), "name for a variable")
_POD_FIELD = re.compile(
    r"metadata\.(name|namespace|uid|(labels|annotations)(\['.+'\])?)"
    r"|spec\.(nodeName|serviceAccountName)|status\.(host|pod)IPs?"
)
_RESOURCE = re.compile(r"(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)")


def choice(*words: str) -> Check:
    """For a field that the server fills in if it is empty."""
    return one_of("", *words)


def _port(value: Any) -> None:
    (_PORT_NAME if type(value) is str else integer(1, 65535))(value)


def _profile() -> Known:
    return Known(
        {"type": one_of("RuntimeDefault", "Unconfined", "Localhost"), "localhostProfile": text},
        rule(
            "localhostProfile",
            "must be set for the type Localhost, and for no other",
            lambda it: (it["type"] == "Localhost") != ("localhostProfile" in it),
        ),
        required=["type"],
    )


FIELD_REFERENCE = Known(
    {"apiVersion": choice("v1"), "fieldPath": spelled(_POD_FIELD, "field of a pod")}, required=["fieldPath"]
)
RESOURCE_REFERENCE = Known(
    {"containerName": text, "divisor": quantity, "resource": spelled(_RESOURCE, "resource")}, required=["resource"]
)
SECURITY: dict[str, Check] = {
    **dict.fromkeys(("runAsUser", "runAsGroup"), COUNT),
    **dict.fromkeys(("seccompProfile", "appArmorProfile"), _profile()),
    "runAsNonRoot": boolean,
    "seLinuxOptions": Known(dict.fromkeys(("level", "role", "type", "user"), text)),
}

_HEADER = Known({"name": spelled(re.compile(r"[-A-Za-z0-9]+"), "header name"), "value": text}, required=["name"])
_ACTIONS: dict[str, Check] = {
    "exec": Known({"command": TEXTS}, required=["command"]),
    "httpGet": Known(
        {"host": text, "path": text, "port": _port, "scheme": choice("HTTP", "HTTPS"), "httpHeaders": Each(_HEADER)},
        required=["port"],
    ),
    "tcpSocket": Known({"host": text, "port": _port}, required=["port"]),
}
_TIMINGS = ("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold")
_GRACE = "terminationGracePeriodSeconds"
_PROBE: dict[str, Check] = {
    **_ACTIONS,
    **dict.fromkeys(_TIMINGS, COUNT),
    "grpc": Known({"port": integer(1, 65535), "service": text}, required=["port"]),
    _GRACE: integer(1),
}
_ONE_ACTION = one_field(*_TIMINGS, _GRACE)
_RESTARTING_PROBE = Known(_PROBE | {"successThreshold": integer(0, 1)}, _ONE_ACTION)
_HANDLER = Known(_ACTIONS | {"sleep": Known({"seconds": COUNT})}, one_field())
_KEY_REFERENCE = Known(NAMED_OBJECT | {"key": spelled(re.compile(r"[-.\w]+"), "key")}, required=["name", "key"])
_SOURCE = Known(
    {
        "configMapKeyRef": _KEY_REFERENCE,
        "secretKeyRef": _KEY_REFERENCE,
        "fieldRef": FIELD_REFERENCE,
        "resourceFieldRef": RESOURCE_REFERENCE,
    },
    one_field(),
)
_ENV = Known(
    {"name": _VARIABLE, "value": text, "valueFrom": _SOURCE},
    rule("valueFrom", "cannot be set together with value", lambda it: it.get("value") and "valueFrom" in it),
    required=["name"],
)
_ENV_FROM = Known(
    {"prefix": _VARIABLE} | dict.fromkeys(("configMapRef", "secretRef"), Known(NAMED_OBJECT, required=["name"])),
    one_field("prefix"),
)
_MOUNT = Known(
    {
        **dict.fromkeys(("name", "mountPath"), text),
        **dict.fromkeys(("subPath", "subPathExpr"), RELATIVE_PATH),
        "mountPropagation": one_of("None", "HostToContainer", "Bidirectional"),
        "readOnly": boolean,
    },
    rule("subPathExpr", "cannot be set together with subPath", lambda it: it.get("subPath") and it.get("subPathExpr")),
    modelled="bindMountOptions",
    required=["name", "mountPath"],
)
_RESIZE = Known(
    {"resourceName": one_of("cpu", "memory"), "restartPolicy": one_of("NotRequired", "RestartContainer")},
    required=["resourceName", "restartPolicy"],
)
_SECURITY_CONTEXT = Known(
    {
        **SECURITY,
        **dict.fromkeys(("allowPrivilegeEscalation", "privileged", "readOnlyRootFilesystem"), boolean),
        "capabilities": Known({"add": TEXTS, "drop": TEXTS}),
        "procMount": one_of("Default", "Unmasked"),
    },
    rule(
        "allowPrivilegeEscalation",
        "cannot be false in a container that is privileged or adds CAP_SYS_ADMIN",
        lambda it: (
            it.get("allowPrivilegeEscalation") is False
            and (it.get("privileged") or "CAP_SYS_ADMIN" in (value_at(it, "capabilities.add") or ()))
        ),
    ),
)
_CONTAINER: dict[str, Check] = {
    **dict.fromkeys(("args", "command"), TEXTS),
    **dict.fromkeys(("stdin", "stdinOnce", "tty"), boolean),
    **dict.fromkeys(("terminationMessagePath", "workingDir"), text),
    **dict.fromkeys(("livenessProbe", "startupProbe"), _RESTARTING_PROBE),
    "readinessProbe": Known(_PROBE, _ONE_ACTION, rule(_GRACE, "cannot be set here", lambda it: _GRACE in it)),
    "env": Each(_ENV),
    "envFrom": Each(_ENV_FROM),
    "imagePullPolicy": choice("Always", "IfNotPresent", "Never"),
    "lifecycle": Known({"postStart": _HANDLER, "preStop": _HANDLER}),
    "name": DNS_LABEL,
    "ports": Each(
        Known({"name": _PORT_NAME}, modelled="containerPort hostPort hostIP protocol"),
        lambda port: port.get("name") or id(port),
    ),
    "resizePolicy": Each(_RESIZE, lambda policy: policy["resourceName"]),
    "resources": Known(
        {"claims": Each(Known({"name": text, "request": DNS_LABEL}, required=["name"]))}, modelled="requests limits"
    ),
    "securityContext": _SECURITY_CONTEXT,
    "terminationMessagePolicy": choice("File", "FallbackToLogsOnError"),
    "volumeMounts": Each(_MOUNT, lambda mount: mount["mountPath"]),
}
_PROPAGATION = rule(
    "volumeMounts",
    "only a privileged container may have Bidirectional propagation",
    lambda it: (
        not value_at(it, "securityContext.privileged")
        and any(mount.get("mountPropagation") == "Bidirectional" for mount in it.get("volumeMounts", ()))
    ),
)
CONTAINERS = Each(Known(_CONTAINER, _PROPAGATION, modelled="image"))
INIT_CONTAINERS = Each(
    Known(
        _CONTAINER,
        _PROPAGATION,
        rule(
            "restartPolicy",
            "must be Always in an init container that has a probe, a lifecycle, or restarts when it is resized",
            lambda it: (
                it.get("restartPolicy") != "Always"
                and (
                    it.keys() & {"lifecycle", "livenessProbe", "readinessProbe", "startupProbe"}
                    or any(policy["restartPolicy"] == "RestartContainer" for policy in it.get("resizePolicy", ()))
                )
            ),
        ),
        modelled="image restartPolicy",
    )
)
