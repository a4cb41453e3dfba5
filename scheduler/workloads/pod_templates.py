"""What a controller makes its pods from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from scheduler.model.demand import Demand
from scheduler.model.labels import Requirement, shared_labels
from scheduler.model.pod import Claim, Pod
from scheduler.model.shape import Shape
from scheduler.model.storage import VolumeClaim
from scheduler.model.terms import NodeSelection, NodeTerm
from scheduler.placement.rules.devices.controllers import without_made_claims
from scheduler.placement.rules.volumes.state import VolumeState
from scheduler.placement.state.cluster import Cluster
from scheduler.workloads.owners import is_ready


@dataclass(frozen=True, slots=True)
class PodTemplate:
    """One pod as the API server stores it when new, and the claims that are made for it. Others are copies of it.

    A pod that has no UID gets one when it is created.
    """

    pod: Pod
    claims: Sequence[VolumeClaim] = ()
    turns_ready: bool = True
    refusal: str = ""  # Why the API server would not create such a pod.

    @classmethod
    def like(cls, cluster: Cluster, pod: Pod, node_name: str, replicas: Collection[Pod]) -> Self:
        """From a pod that exists, which unlike its workload's template shows what webhooks do to it."""
        fresh = Pod(
            "",
            pod.namespace,
            pod.name,
            "",
            pod.labels,
            pod.shape,
            pod.shape.demand,
            node_name=node_name,
            claims=pod.claims,
            disks=pod.disks,
            owner=pod.owner,
            device_claims=without_made_claims(pod).device_claims,
            image_volumes=pod.image_volumes,
            empty_dir=pod.empty_dir,
            host_path=pod.host_path,
            do_not_evict=pod.do_not_evict,
            safe_to_evict=pod.safe_to_evict,
            unreadable=pod.unreadable,
        )
        own = {claim.name for claim in pod.claims if _is_own(claim, pod)}
        claims = cluster.state_of(VolumeState).catalog.claims_of(pod) if own else ()
        unbound = [
            replace(claim, version="", volume_name="", bound=False, selected_node=None, lost=False, terminating=False)
            for claim in claims
            if claim.name in own
        ]
        node = cluster.nodes.get(pod.node_name)
        is_failing = pod.unready and pod.phase == "Running" and node is not None and node.ready
        return cls(fresh, unbound, turns_ready=not is_failing or any(map(is_ready, replicas)))

    @classmethod
    def refused(cls, refusal: str, namespace: str) -> Self:
        return cls(Pod("", namespace, "", "", shared_labels({}), Shape(""), Demand()), refusal=refusal)

    def named(self, name: str, labels: Mapping[str, str] | None = None) -> "PodTemplate":
        """Of `labels`, only those are set that the pod has."""
        pod, old = self.pod, self.pod.name
        names = {
            claim.name: name + claim.name.removeprefix(old) if claim.ephemeral else claim.name.removesuffix(old) + name
            for claim in pod.claims
            if _is_own(claim, pod)
        }
        claims = tuple(claim._replace(name=names.get(claim.name, claim.name)) for claim in pod.claims)
        pod = replace(pod, name=name, claims=claims)
        if labels:
            pod = replace(pod, labels=shared_labels({key: labels.get(key, value) for key, value in pod.labels.items()}))
        made = [replace(claim, name=names[claim.name]) for claim in self.claims]
        return PodTemplate(pod, made, self.turns_ready, self.refusal)

    def numbered(self, index: int) -> "PodTemplate":
        return self.named(f"{self.pod.name.rpartition('-')[0]}-{index}")

    def owned_by(self, name: str) -> "PodTemplate":
        return self._with(replace(self.pod, owner=self.pod.owner and self.pod.owner._replace(name=name)))

    def sized_as(self, other: Pod) -> "PodTemplate":
        """With the other's requests and limits, unless a webhook has added containers to this one."""
        if len(other.shape.images) != len(self.pod.shape.images):
            return self
        shape = replace(self.pod.shape, demand=other.demand, encoded=other.shape.encoded)
        return (
            self._with(replace(self.pod, shape=shape, demand=other.demand))
            if other.shape is not self.pod.shape
            else self
        )

    def pinned_to(self, node_name: str) -> "PodTemplate":
        """As a DaemonSet does it: the required node affinity is replaced by the node's name."""
        term = NodeTerm(names=(Requirement("metadata.name", "In", frozenset({node_name})),))
        shape = replace(self.pod.shape, nodes=NodeSelection(self.pod.shape.nodes.selector, (term,)))
        return self._with(replace(self.pod, shape=shape))

    def _with(self, pod: Pod) -> "PodTemplate":
        return PodTemplate(pod, self.claims, self.turns_ready, self.refusal)


def _is_own(claim: Claim, pod: Pod) -> bool:
    """Whether the claim is made for this pod, and named after it."""
    is_stateful = pod.owner is not None and pod.owner.kind == "StatefulSet"
    return claim.ephemeral or (is_stateful and claim.name.endswith(f"-{pod.name}"))
