"""What applying one manifest makes of its stored object, and what of that is harm or is not checked."""

from dataclasses import dataclass, field
from operator import eq
from typing import Any

import msgspec

from scheduler.forecast.admission.quota import QUOTA, is_counted
from scheduler.forecast.autoscalers import AUTOSCALER
from scheduler.forecast.harms import Caution, Harm, HarmKind
from scheduler.forecast.result import Unchecked
from scheduler.manifests.apply.appliers import body_of
from scheduler.manifests.apply.canonical import Path, canonical, changed_paths
from scheduler.manifests.apply.gated_fields import drop_gated_fields
from scheduler.manifests.apply.hooks import is_forced
from scheduler.manifests.apply.known_fields import unknown_part
from scheduler.manifests.apply.merging import Update, update
from scheduler.manifests.apply.refusals import why_immutable, why_invalid, why_no_patch
from scheduler.manifests.apply.workload_fields import SPECS
from scheduler.manifests.defaults import Document, value_at
from scheduler.manifests.documents import Item, blaming
from scheduler.manifests.hiding import hidden
from scheduler.model.errors import UserError
from scheduler.model.kinds import BUDGET, Kind, Record
from scheduler.model.version import show_version
from scheduler.snapshot.files import Key, Manifests
from scheduler.snapshot.sources import Sources
from scheduler.snapshot.stored import is_workload
from scheduler.workloads.owners import SCALABLE, WorkloadKey
from scheduler.workloads.template_changes import canonical_template
from scheduler.workloads.workload import Workload

LIMIT_KINDS: dict[str, Kind[Any]] = {kind.name: kind for kind in (BUDGET, QUOTA, AUTOSCALER)}

# Objects of these groups make no pod and hold none back,
_INERT_GROUPS = {
    "",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "gateway.networking.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
}
# but for these.
_CORE_KINDS = {
    *("LimitRange", "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim"),
    *("Pod", "ReplicationController", "ResourceQuota"),
}
_INERT_KINDS = {
    "ControllerRevision",
    "ServiceMonitor",
    "PodMonitor",
    "PrometheusRule",
    "ValidatingAdmissionPolicyBinding",
}
_WRAPPERS = {"spec", "template", "jobTemplate", "metadata", "containers", "initContainers"}
_SIGNS_OF_PODS = {
    "CronJob": ("lastSuccessfulTime",),
    "DaemonSet": ("updatedNumberScheduled",),
    "Job": ("active", "succeeded"),
    "ReplicaSet": ("replicas",),
    "ReplicationController": ("replicas",),
}
# Known in a new object. What a change to them does to a running one is not.
_UNKNOWN_IN_UPDATES = {"Job": "activeDeadlineSeconds", "PersistentVolumeClaim": "resources"}


@dataclass
class Applied:
    is_changed: bool = True
    fields: list[str] = field(default_factory=list)  # That an update changes, each in a word.
    workload: Workload | None = None  # As merged,
    record: Record | None = None  # and the same for one of `LIMIT_KINDS`.
    harms: list[Harm | Caution] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)

    @property
    def is_refused(self) -> bool:
        return any(harm.kind is HarmKind.REFUSED for harm in self.harms)


def has_bearing(item: Item) -> bool:
    group = item.api_version.rpartition("/")[0]
    return item.kind in _CORE_KINDS or not (group in _INERT_GROUPS or item.kind in _INERT_KINDS)


def key_of(item: Item) -> WorkloadKey:
    return WorkloadKey(item.namespace, item.kind, item.name)


class Applying:
    def __init__(self, sources: Sources, manifests: Manifests) -> None:
        self._manifests, self._kube_version = manifests, sources.kube_version
        self._hides = manifests.saved is not None and not sources.credentials
        self._sound_pods: set[bytes] = set()

    def apply(self, item: Item, stored: Item | None, workload: Workload | None = None) -> Applied:
        with blaming(item):
            if self._manifests.items.get(Key(item.kind, item.namespace, item.name)) is not item:
                return Applied(self._is_changed(item, stored))
            if item.kind == "Node":
                return Applied()
            return self._update(item, stored, workload) if stored else self._create(item)

    def _is_changed(self, item: Item, stored: Item | None) -> bool:
        """For a kind that podberth does not know."""
        if (base := self._manifests.base.get(item.identity)) and body_of(base.document()) == body_of(item.document()):
            return False
        return not stored or bool((result := self._merge(item, stored.document(), [])).paths or result.uncertain)

    def _create(self, item: Item) -> Applied:
        # Thousands of typed pods may differ in their names alone.
        likeness = bytes(item.text).replace(item.name.encode(), b"", 1) if item.kind == "Pod" else b""
        if item.kind not in SPECS or likeness in self._sound_pods:
            return Applied()
        document = item.document()
        applied = Applied(unchecked=_unknown_fields(item, changed_paths({}, canonical(body_of(document))), {}))
        if why := why_invalid(item.kind, document):
            applied.harms.append(Harm(HarmKind.REFUSED, key_of(item), why))
        elif likeness and not applied.unchecked:
            self._sound_pods.add(likeness)
        return applied

    def _update(self, item: Item, stored: Item, workload: Workload | None) -> Applied:
        live = stored.document()
        is_merged = is_workload(item) or item.kind in LIMIT_KINDS
        dropped: list[str] = []
        result = self._merge(item, live, dropped, removes=is_merged)
        merged = _with_body(item, result.body)
        no_patch = ""
        if workload and not result.is_server_side:
            specs = (value_at(it, f"{workload.template_path}.spec") or {} for it in (live, workload.document))
            no_patch = why_no_patch(*specs)
        applied = Applied(bool(result.paths or result.conflicts or no_patch), _words(result.paths))
        for name in dropped:
            message = (
                f"Kubernetes {show_version(self._kube_version)} drops {name}, unless its feature gate is turned on"
            )
            applied.harms.append(Caution("droppedField", key_of(item), message))
        applied.workload = workload and self._manifests.workload(merged)
        if result.uncertain and not (workload and self._is_of_no_consequence(item, stored, result)):
            names = ", ".join(_words(result.uncertain))
            message = f"whether {key_of(item)} keeps its {names}: {result.doubt}. --base settles it"
            applied.unchecked.append(Unchecked("applier", f"{item.namespace}/{key_of(item)}", message, *item.location))
        if not applied.is_changed:
            return applied
        document = merged.document()
        immutable = why_immutable(item.kind, live, document.get("spec", {}), result.paths, self._kube_version)
        if immutable and workload and item.kind == "Job" and is_forced(item):
            workload.is_recreated = True
            return self._create(item)
        invalid = why_invalid(item.kind, document) if is_merged else ""
        if invalid and invalid == why_invalid(item.kind, live):  # The server has taken that before.
            invalid = ""
        if why := no_patch or self._why_in_conflict(result) or immutable or invalid or _why_no_pod(applied.workload):
            # The server may drop a field that podberth does not know, and then have nothing to refuse.
            unknown = _unknown_fields(item, result.paths, {}) if why == immutable else []
            return Applied(True, applied.fields, harms=[Harm(HarmKind.REFUSED, key_of(item), why)], unchecked=unknown)

        # A field that stays is of no concern if pods have been made with it.
        signs = _SIGNS_OF_PODS.get(item.kind, ("updatedReplicas",))
        is_untried = workload and not any(value_at(live, f"status.{name}") for name in signs)
        untried = [it for it in changed_paths({}, canonical(result.body)) if "template" in it] if is_untried else []
        applied.unchecked += _unknown_fields(item, result.paths + untried, live)
        had = value_at(live, "spec.replicas") or 1
        if workload and workload.fields.spec.replicas is None and had > document["spec"].get("replicas", had):
            message = f"the manifest no longer has replicas, so the server sets 1, and {had - 1:,} of {had:,} pods go"
            applied.harms.append(Harm(HarmKind.DROPPED_REPLICAS, workload.key, message))
        if item.kind in LIMIT_KINDS:
            used = {name: it for name, it in (value_at(live, "status.used") or {}).items() if not is_counted(name)}
            applied.record = LIMIT_KINDS[item.kind].convert(document | ({"status": {"used": used}} if used else {}))
        return applied

    def _is_of_no_consequence(self, item: Item, stored: Item, result: Update) -> bool:
        """Whether the forecast is the same with the uncertain fields as without them."""
        present = canonical_template(self._manifests.workload(stored))

        def outline(body: Document) -> object:
            workload = self._manifests.workload(_with_body(item, body))
            pod, labels = workload.pod(), value_at(workload.document, f"{workload.template_path}.metadata.labels")
            return workload.fields.spec, pod.shape, pod.claims, labels, canonical_template(workload) == present

        try:
            return not _unknown_fields(item, result.uncertain, {}) and eq(*map(outline, result.bounds))
        except UserError:
            return False

    def _merge(self, item: Item, live: Document, dropped: list[str], *, removes: bool = True) -> Update:
        """Adds to `dropped` the fields that the server will not store."""
        base = self._manifests.base.get(item.identity)
        manifest, before = msgspec.json.decode(item.text), base.document() if base else None
        if is_workload(item) and item.kind in SPECS:
            dropped += drop_gated_fields(item.kind, manifest, live, self._kube_version)
        if self._hides:
            manifest, before = hidden(manifest, item.namespace), hidden(before, item.namespace)
        return update(live, manifest, before, removes=removes)

    def _why_in_conflict(self, result: Update) -> str:
        if self._manifests.forces_conflicts or not result.conflicts:
            return ""
        manager, path = result.conflicts[0]
        return f"{'.'.join(path)} is owned by {manager}: a server-side apply changes it only with --force-conflicts"


def _with_body(item: Item, body: Document) -> Item:
    if item.kind in SCALABLE:  # The default is spelled out: to a controller, no number means the present one.
        body = body | {"spec": {"replicas": 1} | body["spec"]}
    text = msgspec.json.encode({"apiVersion": item.api_version, "metadata": item.document()["metadata"]} | body)
    return msgspec.structs.replace(item, text=msgspec.Raw(text))


def _why_no_pod(workload: Workload | None) -> str:
    """The manifest's own template has passed, so this is about what others have set in it."""
    if workload:
        try:
            workload.pod()
        except UserError as fault:
            return str(fault).removeprefix(f"{workload.item}: ")
    return ""


def _unknown_fields(item: Item, paths: list[Path], live: Document) -> list[Unchecked]:
    unknown = [unknown_part(SPECS[item.kind], path[1:]) for path in paths if path[0] == "spec" and item.kind in SPECS]
    unknown += [path[1:2] for path in paths if live and path[:2] == ("spec", _UNKNOWN_IN_UPDATES.get(item.kind))]
    if item.kind == QUOTA.name:
        used = value_at(live, "status.used") or {}
        limits = (path[1:] for path in paths if path[:2] == ("spec", "hard") and len(path) == 3)
        unknown += [path for path in limits if not (is_counted(path[1]) or path[1] in used)]
    return [
        Unchecked(
            "field",
            f"{key_of(item)} {path[-1]}",
            f"spec.{'.'.join(path)} of {key_of(item)}, a field whose effect is not modelled",
            *item.location,
        )
        for path in dict.fromkeys(filter(None, unknown))
    ]


def _words(paths: list[Path]) -> list[str]:
    return list(dict.fromkeys(next((key for key in path if key not in _WRAPPERS), path[-1]) for path in paths))
