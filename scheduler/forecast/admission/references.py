"""The objects that a pod names and that must exist, or admission refuses it."""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.groups import identify
from scheduler.model.kinds import Kind
from scheduler.workloads.fields import TemplateSpec


class _WireAccount(wire.Wire):
    metadata: wire.Identity


class ServiceAccountName(Struct, frozen=True, gc=False):
    uid: str
    namespace: str
    name: str


SERVICE_ACCOUNT = Kind(
    "ServiceAccount", "v1", "serviceaccounts", _WireAccount, lambda it: ServiceAccountName(*identify(it.metadata))
)

# Kubernetes makes these by itself.
_BUILT_IN = {
    ("ServiceAccount", "default"),
    ("PriorityClass", "system-cluster-critical"),
    ("PriorityClass", "system-node-critical"),
}


@dataclass(frozen=True)
class References:
    """Only of the kinds in `complete` is it known that no other object exists."""

    existing: Collection[tuple[str, str, str]] = ()  # Kind, namespace and name.
    complete: Collection[str] = ()
    has_default_priority: bool = False

    def why_refused(self, namespace: str, spec: TemplateSpec) -> str:
        for kind, scope, name in (
            ("ServiceAccount", namespace, spec.service_account_name),
            ("PriorityClass", "", spec.priority_class_name),
            ("RuntimeClass", "", spec.runtime_class_name),
        ):
            is_missing = (kind, scope, name) not in self.existing and (kind, name) not in _BUILT_IN
            if name and kind in self.complete and is_missing:
                return f"the {kind} {name} does not exist, so the API server refuses the pod"
        is_classless = "PriorityClass" in self.complete and not (spec.priority_class_name or self.has_default_priority)
        if is_classless and (spec.priority or spec.preemption_policy == "Never"):
            return "only a PriorityClass may set priority and preemptionPolicy, so the API server refuses the pod"
        if "RuntimeClass" in self.complete and spec.overhead and not spec.runtime_class_name:
            return "only a RuntimeClass may set overhead, so the API server refuses the pod"
        return ""
