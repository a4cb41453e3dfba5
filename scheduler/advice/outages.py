"""The nodes that are not Ready, told by what they have in common."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from scheduler.model.labels import ZONE
from scheduler.model.node import Node

_MAX_ZONES = 4  # Past this many, a line for each says less than one for all.


class NodesDown(Struct, frozen=True):
    message: str  # Such as `zone c: 4 of 4 nodes not Ready`.
    nodes: list[str]


def outages(nodes: Iterable[Node]) -> list[NodesDown]:
    """By zone, the largest first; or by another label, such as a rack's, if just the nodes that are down have it."""
    everyone = list(nodes)
    if not (down := [node for node in everyone if not node.ready]):
        return []
    by_zone = defaultdict[str | None, list[Node]](list)
    for node in everyone:
        by_zone[node.labels.get(ZONE)].append(node)
    hit = {zone: members for zone, members in by_zone.items() if not all(node.ready for node in members)}
    is_zonal = any(zone and not any(node.ready for node in members) for zone, members in hit.items())
    if not is_zonal and 1 < len(down) < len(everyone) and (label := _own_label(down, everyone)):
        return [_among(down, f"{label}: ")]
    if len(hit) > _MAX_ZONES:
        return [_among(everyone, "")]
    found = (_among(members, f"zone {zone}: " if zone else "") for zone, members in hit.items())
    return sorted(found, key=lambda it: (-len(it.nodes), it.message))


def _own_label(down: list[Node], everyone: list[Node]) -> str:
    labels = set(down[0].labels.items())
    for node in everyone:
        labels = labels - node.labels.items() if node.ready else labels & node.labels.items()
    return "=".join(min(labels, default=()))


def _among(nodes: list[Node], prefix: str) -> NodesDown:
    names = sorted(node.name for node in nodes if not node.ready)
    return NodesDown(f"{prefix}{len(names):,} of {len(nodes):,} node{'s' * (len(nodes) > 1)} not Ready", names)
