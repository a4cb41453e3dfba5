"""The pods that an operator would make from one template inside a custom object."""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from typing import Any

from scheduler.manifests.checks import Invalid
from scheduler.manifests.defaults import Document
from scheduler.manifests.documents import Item
from scheduler.manifests.schema import check_object
from scheduler.model.groups import Grouping
from scheduler.model.kinds import GROUPINGS
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.workloads.custom_templates import Template
from scheduler.workloads.owners import ROLLOUT_HASH
from scheduler.workloads.workload import Workload, WorkloadKind


class CustomWorkload(Workload):
    """One pod template of a custom object. Unless it is `counted`, nobody knows how many pods come of it."""

    def __init__(
        self,
        item: Item,
        document: Document,
        template: Template,
        admit: Callable[[Document], None],
        read_claim: Callable[[Document], VolumeClaim],
    ) -> None:
        """Raises `Invalid` for a template that the API server would refuse as a pod."""
        self._is_rollout = item.kind == "Rollout" and template.replicas is not None
        makes = "ReplicaSet" if self._is_rollout else ""
        super().__init__(item, admit, read_claim, WorkloadKind(item.api_version, "", template.path, makes))
        self.document, self.template = document, template
        self.role, self.counted = template.role, template.replicas is not None
        try:
            check_object("Pod", self._template)
        except Invalid as fault:
            raise fault.under(template.path) from None

    @property
    def replicas(self) -> int:
        return 1 if self.template.replicas is None else self.template.replicas

    @cached_property
    def grouping(self) -> Grouping | None:
        if not self._is_rollout:
            return None
        [replica_set] = (kind for kind in GROUPINGS if kind.name == "ReplicaSet")
        metadata = {"namespace": self.namespace, "name": self._owner_name}
        return replica_set.convert({"metadata": metadata, "spec": {"selector": {"matchLabels": self._labels}}})

    def pod_document(self) -> Document:
        pod = deepcopy(self._template)
        name = "-".join(filter(None, (self._owner_name, self.role, "0")))
        api_version = "apps/v1" if self._is_rollout else self.item.api_version
        owner = {"apiVersion": api_version, "kind": self._owner_kind, "name": self._owner_name, "controller": True}
        pod["metadata"] = {
            "namespace": self.namespace,
            "name": name,
            "uid": f"{self.kind}/{self.namespace}/{self.name}/{self.template_path}",
            "labels": self._labels,
            "annotations": pod.get("metadata", {}).get("annotations", {}),
            "ownerReferences": [owner],
        }
        return pod

    def owns(self, pod: Pod) -> bool:
        """The operators whose pods are counted put objects between themselves and the pods, but label those."""
        if self._is_rollout or not self.counted:
            return super().owns(pod)
        labels, is_near = pod.labels.items(), pod.namespace == self.namespace and pod.owner is not None
        return is_near and self.template.labels.items() <= labels and not self.template.not_labels.items() & labels

    @property
    def _labels(self) -> dict[str, str]:
        own = {ROLLOUT_HASH: self.revision} if self._is_rollout else self.template.labels
        return dict(self._template.get("metadata", {}).get("labels", {}) | own)

    @cached_property
    def _template(self) -> Document:
        """Some operators fill in the names and images of containers."""
        body: Document = deepcopy(self.template.body)
        for group in () if self.counted else ("initContainers", "containers"):
            for index, container in enumerate(it for it in _listed(body["spec"].get(group)) if isinstance(it, dict)):
                container["name"] = container.get("name") or f"{group.lower()}-{index}"
                container["image"] = container.get("image") or "unknown"
        return body


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
