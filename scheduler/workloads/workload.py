"""The pods that a controller would make from its template."""

import hashlib
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cached_property
from typing import NamedTuple

import msgspec

from scheduler.manifests.claims import claim_from, ephemeral_claims
from scheduler.manifests.defaults import Document, value_at
from scheduler.manifests.documents import Item, blaming
from scheduler.manifests.schema import check_object
from scheduler.model import wire
from scheduler.model.groups import Grouping
from scheduler.model.kinds import GROUPINGS, POD
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.model.taints import NO_EXECUTE, NO_SCHEDULE, NOT_READY, PREFER_NO_SCHEDULE, UNREACHABLE, tolerates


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
_DAEMON_BEARS = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")


class _Owners(wire.Wire):
    owner_references: tuple[wire.OwnerReference, ...] | None = None


class _Owned(wire.Wire):
    metadata: _Owners


class Workload:
    """A controller's pod template. It is parsed when first asked about: a snapshot has thousands, most never used."""

    role = ""  # Tells apart the templates of a custom object that has several.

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

    @property
    def replicas(self) -> int:
        """How many pods run at once. For a DaemonSet that depends on the nodes, and this is 0: see `pods`."""
        spec = self._spec
        if self._owner_kind == "Job":
            parallel: int = spec.get("parallelism", 1)
            return 0 if spec.get("suspend") else min(parallel, int(spec.get("completions", parallel)))
        return 0 if self.kind == "DaemonSet" else int(spec.get("replicas", 1))

    @property
    def wants_pods(self) -> bool:
        return self.kind == "DaemonSet" or (self.replicas > 0 and not value_at(self.document, "status.completionTime"))

    @property
    def is_controlled(self) -> bool:
        """Whether it is itself the work of a controller, as a Deployment's ReplicaSets are."""
        return is_controlled(self.item)

    @cached_property
    def grouping(self) -> Grouping | None:
        """Put this into the cluster before the pods, so that they are spread by default."""
        kind = next((kind for kind in GROUPINGS if kind.name == self._owner_kind), None)
        if kind is None:
            return None
        selector = deepcopy(self._spec.get("selector")) or dict(value_at(self._template, "metadata.labels") or {})
        if self.kind == "Deployment":
            selector.setdefault("matchLabels", {})["pod-template-hash"] = self.revision
        metadata = {"namespace": self.namespace, "name": self._owner_name}
        return kind.convert({"metadata": metadata, "spec": {"selector": selector}})

    def pod(self, index: int = 0, node_name: str = "") -> Pod:
        """The pod with this number, unbound unless the template names a node. `node_name` pins a DaemonSet's pod."""
        document = self.pod_document(index, node_name)
        self.admit(document)
        with blaming(self.item):
            return POD.convert(document)

    def pod_document(self, index: int = 0, node_name: str = "") -> Document:
        """The same, as the controller would send it to the API server."""
        template = deepcopy(self._template)
        metadata, spec = template.get("metadata", {}), template["spec"]
        if self.kind == "StatefulSet":
            index += value_at(self._spec, "ordinals.start") or 0
        name = f"{self._owner_name}-{node_name or index}"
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
            _make_daemon(spec, node_name)
        return template

    def pods(self, nodes: Iterable[Node] = ()) -> Iterable[Pod]:
        """All of them, one at a time. A DaemonSet has one for each of `nodes` that it selects and tolerates."""
        if self.kind != "DaemonSet":
            return map(self.pod, range(self.replicas))
        sample = self.pod()
        return (self.pod(node_name=node.name) for node in nodes if _runs_daemon(sample, node))

    def claims(self, index: int = 0, node_name: str = "") -> list[VolumeClaim]:
        """Those that are made for this pod, unless the cluster has them already."""
        pod = self.pod_document(index, node_name)
        templates = self._spec.get("volumeClaimTemplates", ()) if self.kind == "StatefulSet" else ()
        lasting = [
            claim_from(template, self.namespace, f"{value_at(template, 'metadata.name')}-{pod['metadata']['name']}")
            for template in templates
        ]
        with blaming(self.item):
            return list(map(self._read_claim, [*lasting, *ephemeral_claims(pod)]))

    def owns(self, pod: Pod) -> bool:
        return (self.namespace, self.kind, self.name) in workloads_of(pod)

    @property
    def _template(self) -> Document:
        return value_at(self.document, self.template_path) or {}

    @property
    def _spec(self) -> Document:
        return value_at(self.document, self.template_path.removesuffix(".template")) or {}

    @cached_property
    def revision(self) -> str:
        """The hash that its pods carry. Unless it is set to theirs, it matches no pod that already runs."""
        return hashlib.sha256(msgspec.json.encode(self._template, order="sorted")).hexdigest()[:10]

    @property
    def _owner_name(self) -> str:
        return self.name if self._owner_kind == self.kind else f"{self.name}-{self.revision}"

    def _own_labels(self, pod_name: str, index: int) -> dict[str, str]:
        match self._owner_kind:
            case "ReplicaSet" if self.kind == "Deployment":
                return {"pod-template-hash": self.revision}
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


def workloads_of(pod: Pod) -> list[tuple[str, str, str]]:
    """The namespace, kind and name of the pod's controller, and of the controller that would have named that one."""
    if (owner := pod.owner) is None:
        return []
    above = [(kind, owner.name.rpartition("-")[0]) for kind, it in WORKLOAD_KINDS.items() if it.makes == owner.kind]
    return [(pod.namespace, kind, name) for kind, name in ((owner.kind, owner.name), *above)]


def _mount_claims(spec: Document, pod_name: str, templates: Iterable[Document]) -> None:
    names = [value_at(template, "metadata.name") for template in templates]
    claims = [{"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod_name}"}} for name in names]
    spec["volumes"] = claims + [volume for volume in spec.get("volumes", ()) if volume.get("name") not in names]


def _make_daemon(spec: Document, node_name: str) -> None:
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
    if node_name:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
        affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
        affinity[wire.REQUIRED] = {"nodeSelectorTerms": [term]}


def _runs_daemon(pod: Pod, node: Node) -> bool:
    return (
        pod.node_name in ("", node.name)
        and pod.shape.nodes.matches(node.name, node.labels)
        and all(taint.effect == PREFER_NO_SCHEDULE or tolerates(pod.shape.tolerations, taint) for taint in node.taints)
    )
