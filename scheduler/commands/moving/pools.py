"""A pod's pool: the nodes that its selector, tolerations and volumes allow, wherever the other pods are."""

from collections.abc import Hashable

from msgspec.structs import replace

from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.placement.rules.node_affinity import NodeAffinity
from scheduler.placement.rules.node_unschedulable import NodeUnschedulable
from scheduler.placement.rules.taint_toleration import TaintToleration
from scheduler.placement.rules.volumes.volume_binding import VolumeBinding
from scheduler.placement.rules.volumes.volume_zone import VolumeZone
from scheduler.placement.state.arrays import Mask

_RULES = (NodeAffinity, NodeUnschedulable, TaintToleration, VolumeBinding, VolumeZone)


class Pools:
    """Numbers the pools as they are asked for. Ask only while the nodes are as they were at first."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.masks: list[Mask] = []
        self._forecaster = forecaster
        self._by_pod: dict[Hashable, int] = {}
        self._by_mask: dict[bytes, int] = {}

    def of(self, pod: Pod) -> int:
        cluster, profile = self._forecaster.cluster, self._forecaster.schedulers.profile_of(pod)
        claims = tuple(claim for claim in pod.claims if not claim.ephemeral)  # A replacement gets those anew.
        key = profile, pod.shape.nodes, pod.shape.tolerations, claims and (pod.namespace, claims)
        if key not in self._by_pod:
            mask, unplaced = cluster.nodes.present.copy(), replace(pod, node_name="", claims=claims)
            for rule in profile.filters:
                for block in rule.filter(cluster, unplaced) if isinstance(rule, _RULES) else ():
                    mask &= block.nodes is None or ~block.nodes
            self._by_pod[key] = number = self._by_mask.setdefault(mask.tobytes(), len(self.masks))
            self.masks += [mask] * (number == len(self.masks))
        return self._by_pod[key]
