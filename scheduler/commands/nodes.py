"""Each node's taints, and its pods' requests against its room: alone, in groups of like nodes, or by a label."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from msgspec import UNSET, UnsetType

from scheduler.advice.node_edits import choose_nodes
from scheduler.commands.documents import Document
from scheduler.model.errors import UserError
from scheduler.model.labels import EVERYTHING, Selector
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY, PODS
from scheduler.placement.rules.devices.reports import DeviceUsage, device_usage, summed
from scheduler.placement.state.usage import Load
from scheduler.snapshot.sources import Sources

_GIBIBYTE = 2**30


@dataclass(frozen=True)
class NodeLoad:
    """A node, and what its pods request."""

    node: Node
    requested: dict[str, int]
    published: Sequence[DeviceUsage] = ()  # The devices that it offers to claims.

    def free(self, resource: str) -> int:
        return max(self.node.allocatable.get(resource, 0) - self.requested.get(resource, 0), 0)

    @property
    def fullness(self) -> float:
        return fullness(self.node, self.requested)


def fullness(node: Node, requested: dict[str, int]) -> float:
    """The larger of the requested shares of the node's CPU and memory."""
    room = node.allocatable
    return max((requested.get(name, 0) / room[name] for name in (CPU, MEMORY) if room.get(name)), default=0.0)


def node_loads(sources: Sources, names: Sequence[str] = (), selector: Selector = EVERYTHING) -> list[NodeLoad]:
    nodes = choose_nodes((record for record in sources.records if isinstance(record, Node)), names, selector)
    loads = {node.name: Load() for node in nodes}
    for pod in sources.records:
        if isinstance(pod, Pod) and pod.node_name in loads and not pod.finished:
            loads[pod.node_name].add(pod, 1)
    published = device_usage(sources.records, nodes)
    return [
        NodeLoad(node, {CPU: 0, MEMORY: 0, **load.requested, PODS: load.used(PODS)}, published[node.name])
        for node, load in zip(nodes, loads.values(), strict=True)
    ]


class _Devices(Document):
    driver: str
    shared: bool
    allocated: int
    total: int


class NodeDocument(Document):
    name: str
    labels: dict[str, str]
    cordoned: bool
    taints: list[str]
    requested: dict[str, int]
    allocatable: dict[str, int]
    devices: list[_Devices]


class _Domain(Document):
    value: str | None
    nodes: list[str]
    requested: dict[str, int]
    allocatable: dict[str, int]
    devices: list[_Devices]
    emptiest: str
    fullest: str


class NodesDocument(Document):
    nodes: list[NodeDocument]
    domains: list[_Domain] | UnsetType
    warnings: list[str]


def nodes_document(loads: Sequence[NodeLoad], by: str | None, warnings: list[str]) -> NodesDocument:
    domains = [_domain_document(*item) for item in by_label(loads, by).items()] if by else UNSET
    return NodesDocument(list(map(node_document, loads)), domains, warnings)


def by_label(loads: Sequence[NodeLoad], key: str) -> dict[str | None, list[NodeLoad]]:
    """Each value's nodes, from the emptiest to the fullest. Those without the label come last, under None."""
    domains = domains_of([load.node for load in loads], key)
    by_name = {load.node.name: load for load in loads}
    return {
        value: sorted((by_name[node.name] for node in nodes), key=lambda load: load.fullness)
        for value, nodes in domains.items()
    }


def domains_of(nodes: Sequence[Node], key: str) -> dict[str | None, list[Node]]:
    """The nodes by their value of a label, which at least one must have."""
    domains: defaultdict[str | None, list[Node]] = defaultdict(list)
    for node in nodes:
        domains[node.labels.get(key)].append(node)
    if list(domains) == [None]:
        keys = {known for node in nodes for known in node.labels}
        similar = sorted(known for known in keys if key.lower() in known.lower()) or get_close_matches(key, keys, 1)
        raise UserError(f"no node has the label {key!r}" + (f"; did you mean {similar[0]}?" if similar else ""))
    return {value: domains[value] for value in sorted(domains, key=lambda value: (value is None, value))}


def alike(loads: Iterable[NodeLoad]) -> list[list[NodeLoad]]:
    """By taints, cordon and size. Tainted groups come first, since they are the ones that people look for."""
    groups: defaultdict[Hashable, list[NodeLoad]] = defaultdict(list)
    for load in loads:
        node, room = load.node, load.node.allocatable
        # Machines of one type differ by a few pages of memory.
        size = (room.get(CPU), round(room.get(MEMORY, 0) / _GIBIBYTE), frozenset(devices(node).items()))
        drivers = frozenset((item.driver, item.total) for item in load.published)
        groups[frozenset(node.taints), node.unschedulable, size, drivers].append(load)
    return sorted(groups.values(), key=lambda group: (not group[0].node.taints, -len(group)))


def devices(node: Node) -> dict[str, int]:
    """Its extended resources, such as GPUs."""
    return {name: amount for name, amount in node.allocatable.items() if "/" in name and amount}


def totals(loads: Iterable[NodeLoad]) -> tuple[Counter[str], Counter[str]]:
    """Requested and allocatable, summed."""
    requested, allocatable = Counter[str](), Counter[str]()
    for load in loads:
        requested.update(load.requested)
        allocatable.update(load.node.allocatable)
    return requested, allocatable


def node_document(load: NodeLoad) -> NodeDocument:
    node, taints, published = load.node, list(map(str, load.node.taints)), _devices(load.published)
    return NodeDocument(node.name, node.labels, node.unschedulable, taints, load.requested, node.allocatable, published)


def _domain_document(value: str | None, group: list[NodeLoad]) -> _Domain:
    (requested, allocatable), names = totals(group), [load.node.name for load in group]
    published = _devices(summed(load.published for load in group))
    return _Domain(value, sorted(names), dict(requested), dict(allocatable), published, names[0], names[-1])


def _devices(usages: Iterable[DeviceUsage]) -> list[_Devices]:
    return [_Devices(it.driver, it.shared, it.allocated, it.total) for it in usages]
