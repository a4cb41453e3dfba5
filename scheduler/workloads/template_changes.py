"""Whether applying a manifest changes its workload's pod template, and so starts a rollout."""

from collections.abc import Collection
from typing import Any

import msgspec

from scheduler.manifests.defaults import value_at
from scheduler.model.kinds import without_nulls
from scheduler.model.pod import Pod
from scheduler.model.quantity import BadQuantity, thousandths
from scheduler.model.shape import tagged
from scheduler.workloads.owners import TEMPLATE_HASH, is_daemon
from scheduler.workloads.workload import Workload

# What the API server fills into a template, by field name. Left out or given, it is the same template.
_DEFAULTS: dict[str, object] = {
    "restartPolicy": "Always",
    "terminationGracePeriodSeconds": 30,
    "dnsPolicy": "ClusterFirst",
    "schedulerName": "default-scheduler",
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "protocol": "TCP",
    "scheme": "HTTP",
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
    "initialDelaySeconds": 0,
    "defaultMode": 0o644,
    "expirationSeconds": 3600,
    "apiVersion": "v1",
    "divisor": "0",
    "volumeMode": "Filesystem",
    "hostNetwork": False,
    "hostPID": False,
    "hostIPC": False,
    "hostPort": 0,
    "readOnly": False,
    "stdin": False,
    "tty": False,
}
# Controllers and `kubectl rollout restart` write these, and `kubectl apply` leaves them be.
_WRITTEN_BY_OTHERS = {
    TEMPLATE_HASH,
    "kubectl.kubernetes.io/restartedAt",
    *(f"{prefix}{name}" for prefix in ("", "batch.kubernetes.io/") for name in ("job-name", "controller-uid")),
}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_FREE_MAPS = ("labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes")


def canonical_template(workload: Workload) -> object:
    """Equal for a template as it was typed and as the API server stores it."""
    return _canonical(value_at(workload.document, workload.template_path), "")


def keeps_template(stored: Workload, applied: Workload) -> bool:
    """`kubectl apply` leaves alone what others have added to the template since the manifest was last applied."""
    present, wanted = canonical_template(stored), canonical_template(applied)
    if present == wanted:
        return True
    try:
        last = msgspec.json.decode(stored.document["metadata"].get("annotations", {}).get(_LAST_APPLIED, "{}"))
        last_template = _canonical(without_nulls(value_at(last, stored.template_path)), "")
    except (msgspec.DecodeError, RecursionError):
        return False
    return last_template == wanted and _is_within(wanted, present)


def is_made_from(pods: Collection[Pod], workload: Workload) -> bool:
    """Whether the template would make pods like these. All that there is to go on without the stored workload."""
    made = workload.pod()
    labels = value_at(workload.document, f"{workload.template_path}.metadata.labels") or {}
    return all(_needs(pod) == _needs(made) and labels.items() <= pod.labels.items() for pod in pods)


def _is_within(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_within(item, whole.get(key)) for key, item in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        rest = iter(whole)
        return all(any(_is_within(item, other) for other in rest) for item in part)
    return bool(part == whole)


def _needs(pod: Pod) -> tuple[object, ...]:
    shape = pod.shape
    tolerations = {item for item in shape.tolerations if not item.key.startswith("node.kubernetes.io/")}
    nodes = shape.nodes.selector if is_daemon(pod) else shape.nodes
    claims = [claim.name.removeprefix(f"{pod.name}-").removesuffix(f"-{pod.name}") for claim in pod.claims]
    terms = [[term.topology_key for term in side] for side in (shape.affinity, shape.anti_affinity, shape.spread)]
    return shape.scheduler_name, shape.demand, shape.images, shape.ports, tolerations, nodes, terms, sorted(claims)


def _canonical(value: Any, field: str) -> object:
    if isinstance(value, list):
        return [_canonical(item, field) for item in value]
    if not isinstance(value, dict):
        return _exact(value) if field in ("sizeLimit", "divisor") else value
    if field in _FREE_MAPS:
        return {key: item for key, item in value.items() if key not in _WRITTEN_BY_OTHERS}
    if field in ("requests", "limits", "overhead"):
        return {name: _exact(amount) for name, amount in value.items()}
    defaults = _DEFAULTS | _defaults_within(value, field)
    found = {key: _canonical(item, key) for key, item in value.items() if item != defaults.get(key)}
    if account := found.pop("serviceAccount", None):
        found.setdefault("serviceAccountName", account)
    return {key: item for key, item in found.items() if item not in ("", [], {})}


def _defaults_within(value: dict[str, Any], field: str) -> dict[str, object]:
    if field in ("containers", "initContainers"):
        image = str(value.get("image"))
        is_latest = tagged(image.partition("@")[0]).endswith(":latest") and ("@" not in image or ":latest@" in image)
        return {"imagePullPolicy": "Always" if is_latest else "IfNotPresent", "restartPolicy": None}
    return {"path": "/"} if field == "httpGet" else {}


def _exact(amount: Any) -> object:
    try:
        return thousandths(amount)
    except (BadQuantity, TypeError):  # Under a field that podberth does not check.
        return amount
