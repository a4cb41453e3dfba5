"""The nodes with their pods, kept up to date one record at a time, for someone who keeps looking."""

from collections import defaultdict

from msgspec.structs import asdict

from scheduler.advice.outages import NodesDown, outages
from scheduler.commands.documents import Document, PodName
from scheduler.commands.nodes import NodeDocument, node_document, node_loads
from scheduler.eviction.clocks import Moment
from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.snapshot.sources import Sources
from scheduler.workloads.owners import is_daemon, workload_of


class Tile(NodeDocument):
    empty: bool
    down: bool  # Not Ready.


class _Pod(PodName):
    workload: str
    state: str
    requests: dict[str, int]


class Residents(Document):
    pods: list[_Pod]


class Matches(Document):
    nodes: list[str]
    pods: int


class NodeMap:
    """The document of `nodes`, worked out again only for the nodes that have changed, and searchable."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._pods: defaultdict[str, dict[str, Pod]] = defaultdict(dict)  # By node name, or "", then by UID.
        self._node_of: dict[str, str] = {}
        self._changed: set[str] = set()
        self._documents: dict[str, tuple[int, Tile | None]] = {}  # With the revision. None for a node that is gone.
        self._pod_texts: dict[str, list[str]] = {}
        self._outages: list[NodesDown] | None = None

    @property
    def pod_count(self) -> int:
        return len(self._node_of)

    @property
    def waiting_count(self) -> int:
        return len(self._pods[""])

    def put(self, record: Record) -> None:
        if isinstance(record, Pod):
            if record.uid in self._node_of:
                self.remove(record)
            if not record.finished:
                self._node_of[record.uid] = record.node_name
                self._pods[record.node_name][record.uid] = record
                self._touch(record.node_name)
        elif isinstance(record, Node):
            self._nodes[record.name], self._outages = record, None
            self._touch(record.name)

    def remove(self, record: Record) -> None:
        if isinstance(record, Node):
            self._nodes.pop(record.name, None)
            self._outages = None
            self._touch(record.name)
        elif isinstance(record, Pod) and (name := self._node_of.pop(record.uid, None)) is not None:
            del self._pods[name][record.uid]
            self._touch(name)

    def changes(self, since: int, revision: int) -> tuple[list[Tile], list[str]]:
        """The nodes changed and removed after the revision `since`. `revision` must grow with each change."""
        self._refresh(revision)
        changed = {name: document for name, (at, document) in self._documents.items() if at > since}
        return [tile for tile in changed.values() if tile], [name for name, tile in changed.items() if not tile]

    def outages(self) -> list[NodesDown]:
        if self._outages is None:
            self._outages = outages(self._nodes.values())
        return self._outages

    def pods_on(self, name: str) -> Residents:
        pods = sorted(self._pods.get(name, {}).values(), key=lambda pod: (is_daemon(pod), pod.key))
        return Residents(
            [_Pod(it.namespace, it.name, str(workload_of(it)), _state_of(it), dict(it.demand.requests)) for it in pods]
        )

    def search(self, text: str) -> Matches:
        """The nodes whose name, taints or labels hold the text, or that have such a pod, namespace or workload."""
        wanted, names, pod_count = text.lower(), [], 0
        for name, (_, node) in self._documents.items():
            if node is None:
                continue
            if name not in self._pod_texts:
                self._pod_texts[name] = [f"{pod.key} {workload_of(pod)}".lower() for pod in self._pods[name].values()]
            found = sum(wanted in line for line in self._pod_texts[name])
            pod_count += found
            if found or _node_matches(node, wanted):
                names.append(name)
        return Matches(names, pod_count)

    def _touch(self, name: str) -> None:
        self._changed.add(name)
        self._pod_texts.pop(name, None)

    def _refresh(self, revision: int) -> None:
        changed, self._changed = self._changed, set()
        fresh: dict[str, Tile | None] = dict.fromkeys(changed & self._documents.keys())
        nodes = [self._nodes[name] for name in changed & self._nodes.keys()]
        records: list[Record] = [*nodes, *(pod for node in nodes for pod in self._pods[node.name].values())]
        for load in node_loads(Sources("", Moment(0, 0), listed=records)):
            is_empty = all(is_daemon(pod) or pod.mirror for pod in self._pods[load.node.name].values())
            fresh[load.node.name] = Tile(**asdict(node_document(load)), empty=is_empty, down=not load.node.ready)
        for name, document in fresh.items():
            if name not in self._documents or self._documents[name][1] != document:
                self._documents[name] = revision, document


def _state_of(pod: Pod) -> str:
    """Empty for a pod that is well."""
    if pod.terminating:
        return "terminating"
    return "starting" if pod.created and pod.phase == "Pending" else "not ready" if pod.unready else ""


def _node_matches(node: Tile, wanted: str) -> bool:
    if wanted in (states := {"is:empty": node.empty, "is:cordoned": node.cordoned, "is:down": node.down}):
        return states[wanted]
    # A bare word would be found in the keys that every node has.
    labels = [f"{key}={value}" for key, value in node.labels.items()] if "=" in wanted else []
    return any(wanted in text.lower() for text in (node.name, *node.taints, *labels))
