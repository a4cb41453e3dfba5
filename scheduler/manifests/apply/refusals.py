"""Why the API server would refuse an object as it is applied."""

from collections.abc import Sequence
from copy import deepcopy

from scheduler.manifests.apply.canonical import Path
from scheduler.manifests.apply.lists import MERGE_KEYS, is_keyed
from scheduler.manifests.apply.workload_fields import SPECS
from scheduler.manifests.checks import OBJECT_NAME, Invalid, shown
from scheduler.manifests.defaults import Document, value_at
from scheduler.manifests.schema import check_object
from scheduler.model.version import MinorVersion

# What may change in the template of a suspended Job.
_SCHEDULING = (
    "metadata.annotations",
    "metadata.labels",
    "spec.affinity.nodeAffinity",
    "spec.nodeSelector",
    "spec.schedulingGates",
    "spec.tolerations",
)
_RESOURCES = ("spec.containers.resources", "spec.initContainers.resources")
_RESOURCES_SINCE = (1, 36)
_RESTARTS = ("activeDeadlineSeconds", "containers.image", "initContainers.image", "terminationGracePeriodSeconds")
_JOB = "backoffLimitPerIndex completionMode completions managedBy podFailurePolicy selector successPolicy template"


def _in_spec(names: str | Sequence[str]) -> list[str]:
    return [f"spec.{name}" for name in (names.split() if isinstance(names, str) else names)]


_IMMUTABLE = {
    **dict.fromkeys(("Deployment", "ReplicaSet", "DaemonSet"), ("spec.selector",)),
    "StatefulSet": _in_spec("podManagementPolicy selector serviceName volumeClaimTemplates"),
    "Job": _in_spec(_JOB),
    "Pod": ["spec"],
    "PersistentVolumeClaim": _in_spec("accessModes dataSource dataSourceRef selector storageClassName volumeMode"),
    "PriorityClass": ["value", "preemptionPolicy"],
    "ResourceQuota": ["spec.scopes"],
    "RuntimeClass": ["handler"],
    "StorageClass": ["parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"],
}
_MAX_NAME = {"CronJob": 52, "Job": 63, "StatefulSet": 63}


def why_immutable(kind: str, stored: Document, spec: Document, paths: Sequence[Path], version: MinorVersion) -> str:
    """`spec` is the merged one, and `paths` are the fields that change."""
    mutable = _in_spec((*_RESTARTS, "schedulingGates", "tolerations")) if kind == "Pod" else []
    if kind == "Job" and spec.get("completionMode") == "Indexed" and spec.get("completions") == spec.get("parallelism"):
        mutable.append("spec.completions")
    if kind == "Job" and value_at(stored, "spec.suspend"):
        mutable += [f"spec.template.{name}" for name in _mutable_while_suspended(stored.get("status") or {}, version)]
    changed = [".".join(path) for path in paths]
    changed = [path for path in changed if not any(_is_under(path, field) for field in mutable)]
    fields = [field for field in _IMMUTABLE.get(kind, ()) if any(_is_under(path, field) for path in changed)]
    return f"{' and '.join(fields)} cannot be changed" if fields else ""


def _mutable_while_suspended(status: Document, version: MinorVersion) -> tuple[str, ...]:
    if version < _RESOURCES_SINCE:
        return () if status.get("startTime") else _SCHEDULING
    has_stopped = any((it["type"], it["status"]) == ("Suspended", "True") for it in status.get("conditions", ()))
    return (
        (*_SCHEDULING, *_RESOURCES) if (has_stopped or not status.get("startTime")) and not status.get("active") else ()
    )


def why_no_patch(stored: Document, wanted: Document) -> str:
    """For two pod specs: why kubectl and Helm cannot work out a client-side patch."""
    for name in MERGE_KEYS.keys() & stored.keys() & wanted.keys():
        if not (is_keyed(name, stored[name]) and is_keyed(name, wanted[name])):
            return f"a member of {name} has no {MERGE_KEYS[name][0]}, so no patch can be made"
    return ""


def why_invalid(kind: str, document: Document) -> str:
    """Empty too for a kind of which podberth does not know the rules."""
    if kind not in SPECS:
        return ""
    name, spec = document["metadata"]["name"], document.get("spec", {})
    if not OBJECT_NAME.fullmatch(name) or len(name) > _MAX_NAME.get(kind, 253):
        return f"metadata.name: {shown(name)} is not a valid name for a {kind}"
    try:
        check_object(kind, document)
    except Invalid as fault:
        return str(fault)
    try:
        SPECS[kind](_as_its_pods_get_it(spec) if kind == "StatefulSet" else spec)
    except Invalid as fault:
        return str(fault.under("spec"))
    return ""


def _is_under(path: str, field: str) -> bool:
    return f"{path}.".startswith(f"{field}.")


def _as_its_pods_get_it(spec: Document) -> Document:
    """A StatefulSet's controller adds the claims' volumes, and overwrites the host's name."""
    spec = deepcopy(spec)
    for name in ("hostname", "subdomain"):
        spec["template"]["spec"].pop(name, None)
    claims = [{"name": value_at(it, "metadata.name") or ""} for it in spec.get("volumeClaimTemplates", ())]
    spec["template"]["spec"].setdefault("volumes", []).extend(claims)
    return spec
