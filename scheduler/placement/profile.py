"""Which rules filter, in what order, and which score, with what weight."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from inspect import isfunction

from scheduler.model.pod import Pod
from scheduler.placement.rule import Rule
from scheduler.placement.rules.devices.dynamic_resources import DynamicResources
from scheduler.placement.rules.image_locality import ImageLocality
from scheduler.placement.rules.inter_pod_affinity import InterPodAffinity
from scheduler.placement.rules.node_affinity import NodeAffinity
from scheduler.placement.rules.node_declared_features import NodeDeclaredFeatures
from scheduler.placement.rules.node_ports import NodePorts
from scheduler.placement.rules.node_resources_balanced_allocation import NodeResourcesBalancedAllocation
from scheduler.placement.rules.node_resources_fit import NodeResourcesFit
from scheduler.placement.rules.node_unschedulable import NodeUnschedulable
from scheduler.placement.rules.pod_topology_spread import PodTopologySpread
from scheduler.placement.rules.supported import Supported
from scheduler.placement.rules.taint_eviction import TaintEviction
from scheduler.placement.rules.taint_toleration import TaintToleration
from scheduler.placement.rules.volumes.node_volume_limits import NodeVolumeLimits
from scheduler.placement.rules.volumes.volume_binding import VolumeBinding
from scheduler.placement.rules.volumes.volume_restrictions import VolumeRestrictions
from scheduler.placement.rules.volumes.volume_zone import VolumeZone


@dataclass(frozen=True, eq=False)
class Profile:
    """The rules of one scheduler name. It lists, for each hook, only the rules that override it."""

    filters: tuple[Rule, ...]
    scorers: tuple[tuple[Rule, int], ...]
    preempts: bool = True  # Whether DefaultPreemption is on.

    def equivalence_key(self, pod: Pod) -> Hashable:
        """Pods with equal keys get the same decision."""
        keys = [rule.equivalence_key(pod) for rule in self.overriding("equivalence_key")]
        if pod.topology:
            keys.append((pod.topology, pod.volcano_group))
        return pod.shape, pod.namespace, pod.labels, pod.owner, any(keys) and tuple(keys)

    def needs(self, pod: Pod) -> list[tuple[str, int]]:
        """The resources for which a node must have room."""
        return [need for rule in self.overriding("needs") for need in rule.needs(pod)]

    def overriding(self, hook: str) -> tuple[Rule, ...]:
        return self._by_hook[hook]

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return (*self.filters, *(rule for rule, _ in self.scorers))

    @cached_property
    def _by_hook(self) -> dict[str, tuple[Rule, ...]]:
        scorers = [rule for rule, _ in self.scorers]
        return {
            hook: tuple(
                rule
                for rule in (scorers if hook in ("pre_score", "score") else self.filters)
                if getattr(type(rule), hook) is not default
            )
            for hook, default in vars(Rule).items()
            if isfunction(default)
        }


DEFAULT_PROFILE = Profile(
    filters=(
        Supported(),
        NodeUnschedulable(),
        TaintToleration(),
        NodeAffinity(),
        NodePorts(),
        NodeResourcesFit(),
        VolumeRestrictions(),
        NodeVolumeLimits(),
        VolumeBinding(),
        VolumeZone(),
        PodTopologySpread(),
        InterPodAffinity(),
        DynamicResources(),
        NodeDeclaredFeatures(),
        TaintEviction(),
    ),
    scorers=(
        (TaintToleration(), 3),
        (NodeAffinity(), 2),
        (NodeResourcesFit(), 1),
        (VolumeBinding(), 1),
        (PodTopologySpread(), 2),
        (InterPodAffinity(), 2),
        (DynamicResources(), 2),
        (NodeResourcesBalancedAllocation(), 1),
        (ImageLocality(), 1),
    ),
)
