"""An allocation that podberth has chosen, and its form in a claim's status."""

from collections.abc import Mapping
from typing import Any
from uuid import NAMESPACE_URL, uuid5

import msgspec

from scheduler.model.device_capacity import as_quantity
from scheduler.model.device_claims import AllocatedDevice, Allocation, Alternative, ClaimSpec, ResourceClaim
from scheduler.model.devices import DeviceClass
from scheduler.model.labels import Requirement
from scheduler.model.terms import ANY_NODE, NodeSelection, NodeTerm
from scheduler.placement.rules.devices.node_allocator import Pick


class AssumedAllocation:
    """Devices that are set aside for a claim until the API has its allocation."""

    def __init__(self, spec: ClaimSpec, picks: list[Pick], classes: Mapping[str, DeviceClass], node_name: str) -> None:
        self.spec = spec
        self.allocation = Allocation(tuple(map(_allocated, picks)), _nodes(picks, node_name))
        self._classes = {pick.alternative: classes[pick.alternative.class_name] for pick in picks}

    def document(self, claim: ResourceClaim) -> dict[str, Any]:
        devices = enumerate(self.allocation.devices)
        results = [_result(item, f"{claim.uid}/{claim.version}/{place}") for place, item in devices]
        document: dict[str, Any] = {"devices": {"results": results, "config": self._config()}}
        if terms := self.allocation.nodes.terms:
            term = {"matchExpressions": _expressions(terms[0].labels), "matchFields": _expressions(terms[0].names)}
            document["nodeSelector"] = {"nodeSelectorTerms": [term]}
        return document

    def _config(self) -> list[dict[str, Any]]:
        """Each class's, once, for the requests that use it. Then those of the claim that concern a chosen request."""
        users: dict[DeviceClass, list[Alternative]] = {}
        for alternative, device_class in self._classes.items():
            users.setdefault(device_class, []).append(alternative)
        entries = [
            ("FromClass", [item.name for item in alternatives], opaque)
            for device_class, alternatives in users.items()
            for opaque in device_class.config
        ]
        entries += [
            ("FromClaim", list(requests), opaque)
            for requests, opaque in self.spec.config
            if not requests or any(item.is_among(requests) for item in self._classes)
        ]
        return [
            {"source": source, "requests": requests, "opaque": msgspec.json.decode(opaque)}
            for source, requests, opaque in entries
        ]


def _allocated(pick: Pick) -> AllocatedDevice:
    item, device = pick.alternative, pick.group.devices[pick.place]
    share = pick.group.shares(item.capacity)[pick.place] if device.is_shareable else None
    return AllocatedDevice(item.name, device.id, item.tolerations, item.admin_access, share)


def _result(item: AllocatedDevice, unique_name: str) -> dict[str, Any]:
    result = {
        "request": item.request,
        **dict(zip(("driver", "pool", "device"), item.id, strict=True)),
        "tolerations": msgspec.to_builtins(item.tolerations),
        "adminAccess": item.admin_access,
        "shareID": item.share is not None and str(uuid5(NAMESPACE_URL, unique_name)),
        "consumedCapacity": {name: as_quantity(amount) for name, amount in item.share or ()},
    }
    return {field: value for field, value in result.items() if value}


def _nodes(picks: list[Pick], node_name: str) -> NodeSelection:
    if any(group.access.node_name or group.devices[place].binds_to_node for _, group, place in picks):
        return NodeSelection(terms=(NodeTerm(names=(Requirement("metadata.name", "In", frozenset([node_name])),)),))
    if not (terms := [pick.group.access.term for pick in picks if pick.group.access.term]):
        return ANY_NODE
    labels = dict.fromkeys(item for term in terms for item in term.labels)
    names = dict.fromkeys(item for term in terms for item in term.names)
    return NodeSelection(terms=(NodeTerm(tuple(labels), tuple(names)),))


def _expressions(requirements: tuple[Requirement, ...]) -> list[dict[str, Any]]:
    return [{"key": item.key, "operator": item.operator, "values": sorted(item.values)} for item in requirements]
