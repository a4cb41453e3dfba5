"""All that DynamicResources keeps: classes, devices, claims, and what it has set aside for booked pods."""

from typing import NamedTuple

from scheduler.model.device_claims import Allocation, ResourceClaim
from scheduler.model.devices import DeviceClass, DeviceId, DeviceTaintRule, ResourceSlice
from scheduler.model.pod import Pod
from scheduler.placement.rules.devices.claims import Claims
from scheduler.placement.rules.devices.extended_resources import ExtendedClaim, ServedRequest, classes_by_resource
from scheduler.placement.rules.devices.inventory import Inventory
from scheduler.placement.rules.devices.node_verdicts import DeviceNeeds, NodeVerdicts
from scheduler.placement.rules.devices.usage import Use, used_devices
from scheduler.placement.state.arrays import Recent
from scheduler.placement.state.cluster import Cluster, RuleState, RuleWarning

DOUBLE_ALLOCATION = "DeviceAllocatedTwice"
_BARE_RULE_TAINTS_NONE = (1, 38)  # Before, kube-scheduler applies a DeviceTaintRule with no selector to every device.

_DeviceRecord = DeviceClass | ResourceSlice | DeviceTaintRule | ResourceClaim


class Reservation(NamedTuple):
    """What a booked pod is to get."""

    claims: tuple[ResourceClaim, ...]  # As they were when it was booked. One for extended resources comes last.
    extended: ExtendedClaim | None = None


class DeviceState(RuleState):
    record_types = (DeviceClass, ResourceSlice, DeviceTaintRule, ResourceClaim)

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.classes: dict[str, DeviceClass] = {}
        self.inventory = Inventory(cluster.nodes, lambda: cluster.kube_version < _BARE_RULE_TAINTS_NONE)
        self.claims = Claims(self.inventory.hold)
        self.reservations: dict[str, Reservation] = {}  # By the pod's UID.
        self.unconfirmed: set[str] = set()  # The keys of claims that podberth will give back if they have a rival.
        self._class_of_resource: dict[str, str] = {}
        self._mapped_for = cluster.kube_version
        self._verdicts = Recent(256)
        self._warnings: dict[DeviceId, RuleWarning] = {}

    def replace(self, old: _DeviceRecord | None, new: _DeviceRecord | None) -> None:
        if isinstance(old, ResourceClaim | None) and isinstance(new, ResourceClaim | None):
            self.claims.replace(old, new)
            for claim in filter(None, (old, new)):
                for device in used_devices(claim.allocation):
                    self._watch_for_double(device.id)
        elif isinstance(old, ResourceSlice | None) and isinstance(new, ResourceSlice | None):
            self.inventory.replace_slice(old, new)
        elif isinstance(old, DeviceTaintRule | None) and isinstance(new, DeviceTaintRule | None):
            self.inventory.replace_rule(old, new)
        elif isinstance(old, DeviceClass | None) and isinstance(new, DeviceClass | None):
            self._replace_class(old, new)
        self.announce()

    def node_changed(self, row: int) -> None:
        self.inventory.node_changed(row)

    def served(self, pod: Pod) -> tuple[ServedRequest, ...]:
        """The pod's requests for extended resources that a class serves."""
        if self._mapped_for != self.cluster.kube_version:
            self._map_resources()
        known = self._class_of_resource
        return tuple(
            [
                ServedRequest(item, known[item.resource])
                for item in pod.shape.extended_requests
                if item.resource in known
            ]
        )

    def verdicts(self, needs: DeviceNeeds) -> NodeVerdicts:
        """Every class that it names must exist."""
        key = needs, self.cluster.kube_version
        return self._verdicts.remember(key, lambda: NodeVerdicts(self.cluster, self.inventory, self.classes, needs))

    def claim_keys(self, pod: Pod) -> list[str]:
        """The claims need not exist."""
        made = self.claims.for_extended_resources.get(pod.uid)
        return [f"{pod.namespace}/{entry.claim_name}" for entry in pod.device_claims] + ([made.key] if made else [])

    def rival(self, key: str, allocation: Allocation) -> Use | None:
        """What another claim has, stored or admitted, that leaves too little for this allocation."""
        contested = self.inventory.contested(own := used_devices(allocation))
        uses = (*self.claims.stored_uses(contested), *self.claims.admitted_uses(contested))
        return next(self.inventory.rivals(own, [use for use in uses if use.claim_key != key]), None)

    def pods_of(self, claim: ResourceClaim) -> list[Pod]:
        cluster = self.cluster
        found = (cluster.placed.get(item.uid) or cluster.unbound.get(item.uid) for item in claim.reserved_for)
        return [pod for pod in found if pod]

    def _replace_class(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        # A new map, since a cycle that has paused may still read the old one.
        self.classes = {name: item for name, item in self.classes.items() if item is not old}
        if new:
            self.classes[new.name] = new
        self._verdicts.clear()
        self._map_resources()

    def _map_resources(self) -> None:
        cluster, before = self.cluster, self._class_of_resource
        self._mapped_for = cluster.kube_version
        self._class_of_resource = classes_by_resource(self.classes.values(), cluster.kube_version)
        if before != self._class_of_resource:
            cluster.delegated_resources.difference_update(before)
            cluster.delegated_resources.update(self._class_of_resource)
            cluster.changes.anything = True

    def _watch_for_double(self, device: DeviceId) -> None:
        holders = [key for key in self.claims.doubled(device) if key not in self.unconfirmed]
        if len(holders) > 1 and device not in self._warnings:
            pods = [pod for key in holders for pod in self.pods_of(self.claims.by_key[key])]
            self._warnings[device] = RuleWarning(DOUBLE_ALLOCATION, allocated_twice(device, holders), pods)
            self.cluster.warnings.append(self._warnings[device])
        elif len(holders) < 2 and (warning := self._warnings.pop(device, None)) and warning in self.cluster.warnings:
            self.cluster.warnings.remove(warning)  # A new list can show the next holder before it shows the last gone.


def allocated_twice(device: DeviceId, claim_keys: list[str]) -> str:
    return (
        f"device {device} is allocated to the claims {' and '.join(sorted(claim_keys))}: delete the pods of all but one"
    )
