"""Which devices a pod could be given, without allocating any: enough to compare racks, and to hold room."""

from collections.abc import Iterable
from functools import partial

from scheduler.model.device_claims import Alternative
from scheduler.model.pod import Pod
from scheduler.placement.rules.devices.dynamic_resources import needs_devices
from scheduler.placement.rules.devices.inventory import DeviceGroup
from scheduler.placement.rules.devices.node_allocator import selectors_of
from scheduler.placement.rules.devices.node_verdicts import DeviceNeeds
from scheduler.placement.rules.devices.pod_claims import Objection, check_needs, pod_claims
from scheduler.placement.rules.devices.state import DeviceState
from scheduler.placement.rules.devices.usage import Use, used_devices
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.trial import Trial


class WantedDevices:
    """What is still to be allocated for one pod. False if nothing is."""

    def __init__(self, cluster: Cluster, pod: Pod) -> None:
        self._is_shared = not all(entry.template_name for entry in pod.device_claims)
        self._needs = DeviceNeeds()
        if needs_devices(cluster, pod):
            self._state = cluster.state_of(DeviceState)
            try:
                needs = pod_claims(self._state, pod).needs
                check_needs(self._state, needs)
            except Objection:
                return
            self._needs = needs

    def __bool__(self) -> bool:
        return any(self._needs)

    def among(self, group: DeviceGroup) -> int:
        """The devices that it could take if they were free. One that uses a pool's counters can cost it any other."""
        devices = self._matching((item for item in self._needs.alternatives() if not item.admin_access), group)
        return (1 << len(group.devices)) - 1 if devices and group.pool.counters else devices

    def on(self, row: int) -> dict[DeviceGroup, int]:
        groups = self._state.inventory.groups_on(row) if self else ()
        return {group: devices for group in groups if (devices := self.among(group))}

    def seats(self, row: int, most: int) -> int:
        """At most how many like pods the node's free devices serve. Pods that name one claim are not counted."""
        for alternatives in () if self._is_shared else (it for spec in self._needs.specs for it in spec.requests):
            groups = self._state.inventory.groups_on(row)
            free = {group: self._matching(alternatives, group) & ~group.taken for group in groups}
            if not any(item.admin_access for item in alternatives) and not any(free[it] & it.shareable for it in free):
                count = sum(devices.bit_count() for devices in free.values())
                most = min(most, count // min(item.count or 1 for item in alternatives))
        return most

    def _matching(self, alternatives: Iterable[Alternative], group: DeviceGroup) -> int:
        devices = 0
        for item in alternatives:
            devices |= group.selected(selectors_of(item, self._state.classes)).matching
        return devices


def free_devices(cluster: Cluster, trial: Trial, row: int) -> None:
    """Suppose free those of the pods that the trial has taken out, and of pods that have gone before their claims."""
    state = cluster.state_of(DeviceState)
    claims, inventory = state.claims, state.inventory

    def has_gone(uid: str) -> bool:
        return cluster.is_hidden(cluster.placed[uid]) if uid in cluster.placed else uid not in cluster.unbound

    def is_unused(key: str) -> bool:
        claim = claims.by_key[key]
        users = claims.consumers(claim) or set(filter(None, [claim.controller_uid]))
        return bool(users) and all(it.resource == "pods" for it in claim.reserved_for) and all(map(has_gone, users))

    in_use = (
        device.id
        for group in inventory.groups_on(row)
        for place, device in enumerate(group.devices if group.in_use else ())
        if group.in_use >> place & 1
    )
    unused = [use for device in in_use for use in claims.holders.get(device, ()) if is_unused(use.claim_key)]
    for key, pending in claims.pending.items():
        if pending.assumed and pending.booked and all(map(has_gone, pending.booked)):
            unused += [Use(key, item) for item in used_devices(pending.assumed.allocation)]
    for use in unused:
        trial.suppose(use, partial(inventory.hold, use.device, -1), partial(inventory.hold, use.device, 1))
