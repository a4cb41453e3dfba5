"""The pods that a controller would make from its template."""

import hashlib
from collections.abc import Callable, Iterable
from copy import copy, deepcopy
from functools import cached_property
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from scheduler.manifests.claims import claim_from, ephemeral_claims
from scheduler.manifests.defaults import Document, value_at
from scheduler.manifests.documents import Item, blaming
from scheduler.manifests.schema import check_object
from scheduler.model import wire
from scheduler.model.groups import Grouping
from scheduler.model.kinds import GROUPINGS, POD
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.model.taints import NO_EXECUTE, NO_SCHEDULE, NOT_READY, UNREACHABLE
from scheduler.workloads.fields import Strategy, WorkloadFields, decode_fields
from scheduler.workloads.owners import TEMPLATE_HASH, WorkloadKey, owners_of


class WorkloadKind(NamedTuple):
    api_version: str
    resource: str
    template_path: str = "spec.template"
    makes: str = ""  # The kind that it makes, if that is not the pods themselves.


WORKLOAD_KINDS = {
    "Deployment": WorkloadKind("apps/v1", "deployments", makes="ReplicaSet"),
    "StatefulSet": WorkloadKind("apps/v1", "statefulsets"),
    "ReplicaSet": WorkloadKind("apps/v1", "replicasets"),
    "DaemonSet": WorkloadKind("apps/v1", "daemonsets"),
    "ReplicationController": WorkloadKind("v1", "replicationcontrollers"),
    "Job": WorkloadKind("batch/v1", "jobs"),
    "CronJob": WorkloadKind("batch/v1", "cronjobs", "spec.jobTemplate.spec.template", makes="Job"),
}
_NO_FIELDS = WorkloadFields()
_DAEMON_BEARS = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")


class _Owners(wire.Wire):
    owner_references: tuple[wire.OwnerReference, ...] | None = None


class _Owned(wire.Wire):
    metadata: _Owners


class Workload:
    """A controller's pod template. It is parsed when first asked about: a snapshot has thousands, most never used."""

    role = ""  # Tells apart the templates of a custom object that has several.
    is_recreated = False  # Applying it deletes the stored one first, as for a hook.

    def __init__(
        self,
        item: Item,
        admit: Callable[[Document], None],
        read_claim: Callable[[Document], VolumeClaim],
        kind: WorkloadKind | None = None,
    ) -> None:
        kind = kind or WORKLOAD_KINDS[item.kind]
        self.item = item
        self.kind, self.namespace, self.name = item.kind, item.namespace, item.name
        self.key = WorkloadKey(item.namespace, item.kind, item.name)
        self.source, self.stored = item.source, item.stored
        self.template_path = kind.template_path
        self._owner_kind = kind.makes or item.kind
        self.admit, self._read_claim = admit, read_claim

    @cached_property
    def document(self) -> Document:
        with blaming(self.item):
            document = self.item.document()
            check_object(self.kind, document)
        return document

    @cached_property
    def fields(self) -> WorkloadFields:
        with blaming(self.item):
            return decode_fields(self.item.text)

    @property
    def replicas(self) -> int:
        return self.fields.wanted(self.kind)

    @property
    def is_controlled(self) -> bool:
        """Whether it is itself the work of a controller, as a Deployment's ReplicaSets are."""
        return is_controlled(self.item)

    @cached_property
    def grouping(self) -> Grouping | None:
        """Put this into the cluster before the pods, so that they are spread by default."""
        return self.grouping_at(self.revision)

    def grouping_at(self, revision: str) -> Grouping | None:
        kind = next((kind for kind in GROUPINGS if kind.name == self._owner_kind), None)
        if kind is None:
            return None
        selector = deepcopy(self._spec.get("selector")) or dict(value_at(self._template, "metadata.labels") or {})
        if self.kind == "Deployment":
            selector.setdefault("matchLabels", {})[TEMPLATE_HASH] = revision
        metadata = {"namespace": self.namespace, "name": self._owner_name.replace(self.revision, revision)}
        return kind.convert({"metadata": metadata, "spec": {"selector": selector}})

    def pod(self) -> Pod:
        """Its first pod, unbound unless the template names a node. `PodTemplate` makes the others from it."""
        document = self.pod_document()
        self.admit(document)
        with blaming(self.item):
            return POD.convert(document)

    def pod_document(self) -> Document:
        """The same, as the controller would send it to the API server."""
        template = deepcopy(self._template)
        metadata, spec = template.get("metadata", {}), template["spec"]
        index = value_at(self._spec, "ordinals.start") or 0
        name = f"{self._owner_name}-{index}"
        owner = {"apiVersion": WORKLOAD_KINDS[self._owner_kind].api_version, "kind": self._owner_kind}
        template["metadata"] = {
            "namespace": self.namespace,
            "name": name,
            "uid": f"{self.kind}/{self.namespace}/{name}",
            "labels": self._own_labels(name, index) | metadata.get("labels", {}),
            "annotations": metadata.get("annotations", {}),
            "ownerReferences": [owner | {"name": self._owner_name, "controller": True}],
        }
        if self.kind == "StatefulSet":
            _mount_claims(spec, name, self._spec.get("volumeClaimTemplates", ()))
        elif self.kind == "DaemonSet":
            _make_daemon(spec)
        return template

    def claims(self) -> list[VolumeClaim]:
        """Those that are made for its first pod, unless the cluster has them already."""
        pod = self.pod_document()
        templates = self._spec.get("volumeClaimTemplates", ()) if self.kind == "StatefulSet" else ()
        lasting = [
            claim_from(template, self.namespace, f"{value_at(template, 'metadata.name')}-{pod['metadata']['name']}")
            for template in templates
        ]
        with blaming(self.item):
            return list(map(self._read_claim, [*lasting, *ephemeral_claims(pod)]))

    def with_strategy(self, strategy: Strategy) -> Self:
        """Of a Deployment. Only its `fields` show the change."""
        changed = copy(self)
        changed.fields = replace(self.fields, spec=replace(self.fields.spec, strategy=strategy))
        return changed

    def owns(self, pod: Pod) -> bool:
        return self.key in owners_of(pod)

    @property
    def _template(self) -> Document:
        return value_at(self.document, self.template_path) or {}

    @property
    def _spec(self) -> Document:
        return value_at(self.document, self.template_path.removesuffix(".template")) or {}

    @cached_property
    def revision(self) -> str:
        """The hash that its pods carry. It matches no pod that already runs."""
        return hashlib.sha256(msgspec.json.encode(self._template, order="sorted")).hexdigest()[:10]

    @property
    def _owner_name(self) -> str:
        return self.name if self._owner_kind == self.kind else f"{self.name}-{self.revision}"

    def _own_labels(self, pod_name: str, index: int) -> dict[str, str]:
        match self._owner_kind:
            case "ReplicaSet" if self.kind == "Deployment":
                return {TEMPLATE_HASH: self.revision}
            case "DaemonSet":
                return {"controller-revision-hash": self.revision}
            case "StatefulSet":
                return {
                    "controller-revision-hash": f"{self.name}-{self.revision}",
                    "statefulset.kubernetes.io/pod-name": pod_name,
                    "apps.kubernetes.io/pod-index": str(index),
                }
            case "Job" if not self._spec.get("manualSelector"):
                labels = {"job-name": self._owner_name, "controller-uid": f"{self.name}-{self.revision}"}
                if self._spec.get("completionMode") == "Indexed":
                    labels["batch.kubernetes.io/job-completion-index"] = str(index)
                return labels | {f"batch.kubernetes.io/{key}": labels[key] for key in ("job-name", "controller-uid")}
        return {}


def is_controlled(item: Item) -> bool:
    with blaming(item):
        owners = msgspec.json.decode(item.text, type=_Owned).metadata.owner_references
    return any(owner.controller for owner in owners or ())


def fields_of(workload: Workload | None) -> WorkloadFields:
    """The defaults, for a workload of which only the pods are known."""
    return workload.fields if workload else _NO_FIELDS


def _mount_claims(spec: Document, pod_name: str, templates: Iterable[Document]) -> None:
    names = [value_at(template, "metadata.name") for template in templates]
    claims = [{"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod_name}"}} for name in names]
    spec["volumes"] = claims + [volume for volume in spec.get("volumes", ()) if volume.get("name") not in names]


def _make_daemon(spec: Document) -> None:
    borne = _DAEMON_BEARS + (("network-unavailable",) if spec.get("hostNetwork") else ())
    taints = [(NOT_READY, NO_EXECUTE), (UNREACHABLE, NO_EXECUTE)]
    taints += [(f"node.kubernetes.io/{name}", NO_SCHEDULE) for name in borne]
    tolerations = spec.setdefault("tolerations", [])
    for key, effect in taints:
        added = {"key": key, "operator": "Exists", "effect": effect}
        same = [item for item in tolerations if added.items() <= item.items()]
        for item in same:
            item.pop("tolerationSeconds", None)
        tolerations += [] if same else [added]
