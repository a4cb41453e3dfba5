"""Everything that a decision reads, kept up to date one object at a time."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from scheduler.model.gang import gang_of
from scheduler.model.groups import Budget, Grouping, Namespace
from scheduler.model.kinds import Kind, Record, RecordT
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.version import DEFAULT_VERSION, MinorVersion
from scheduler.placement.state.changes import Changes
from scheduler.placement.state.counts import tally
from scheduler.placement.state.groupings import Groupings
from scheduler.placement.state.images import ImageIndex
from scheduler.placement.state.nodes import NodeTable
from scheduler.placement.state.pod_index import PodIndex
from scheduler.placement.state.usage import NO_LOAD, Load, Usage

_WARNINGS_KEPT = 100


class RuleState:
    """What a rule keeps beside the table. `Cluster.state_of` makes it, and from then on tells it of each change."""

    record_types: tuple[type, ...] = ()

    def __init__(self, cluster: "Cluster") -> None:
        self.cluster = cluster

    def replace(self, old: Any, new: Any) -> None:
        """A record of one of `record_types` came (`old` is None), changed, or went (`new` is None)."""

    def count(self, pod: Pod, row: int, change: int) -> None:
        """A bound or booked pod is counted on a node (+1), or no longer (-1)."""

    def node_changed(self, row: int) -> None:
        """A node came, went, or changed its labels, taints or size."""

    def announce(self) -> None:
        """Show in `Changes.states`, so that the rule's `queueing_hint` can wake its pods."""
        self.cluster.generation += 1
        self.cluster.changes.states.add(type(self))


_State = TypeVar("_State", bound=RuleState)


class Reserver(Protocol):
    """The part of a `Rule` that the table calls, since only the table sees every way in which a booking ends."""

    def reserve(self, cluster: "Cluster", pod: Pod, row: int) -> bool: ...

    def unreserve(self, cluster: "Cluster", pod: Pod) -> None: ...


class RuleWarning(NamedTuple):
    """Something amiss that a rule has noticed. The leader logs it, counts it, and gives the pods an Event."""

    reason: str
    message: str
    pods: Sequence[Pod] = ()


class Journal(Protocol):
    def before_change(self, record: Record) -> None: ...


class Cluster:
    """The cluster table: kube-scheduler's cache, with the nodes as rows of arrays.

    A booked pod is one that is counted on a node before its Binding is stored. kube-scheduler calls it assumed.
    """

    def __init__(self, records: Iterable[Record] = (), kube_version: MinorVersion = DEFAULT_VERSION) -> None:
        self.nodes = NodeTable()
        self.usage = Usage(self.nodes)
        self.images = ImageIndex()
        self.index = PodIndex()
        self.groupings = Groupings()
        self.kube_version = kube_version
        self.unreadable: set[str] = set()  # The optional kinds that cannot be listed, by name.
        self.delegated_resources: set[str] = set()  # On a node that offers none of one, another rule provides it.
        self.budgets: dict[str, Budget] = {}
        self.placed: dict[str, Pod] = {}  # By UID: bound or booked, and not finished.
        self.unbound: dict[str, Pod] = {}  # By UID, of any scheduler. A booked pod is in both.
        self.terminating: set[str] = set()  # The UIDs of the placed pods that are.
        self.priorities: dict[int, int] = {}  # How many placed pods have each.
        self.gang_members: dict[str, Pod] = {}  # By UID. Those that have Succeeded are kept here alone.
        self.reservations: dict[str, Sequence[Reserver]] = {}  # The rules that hold something for each booked pod.
        self.warnings: deque[RuleWarning] = deque(maxlen=_WARNINGS_KEPT)
        self.changes = Changes()
        self.generation = 0  # Grows with every change that can alter a decision. A trial's changes do not count.
        self.work = 0  # Of all decisions and searches so far, in units of about a microsecond.
        self.journal: Journal | None = None
        self._records: defaultdict[type, dict[Hashable, Any]] = defaultdict(dict)
        self._states: dict[object, Any] = {}
        self._hidden: dict[str, set[str]] = {}  # The UIDs of the pods that a trial counts as gone, by node name.
        for record in records:
            self.put(record)

    def put(self, record: Record) -> None:
        if self.journal:
            self.journal.before_change(record)
        if isinstance(record, Pod):
            self._put_pod(record)
        elif isinstance(record, Node):
            self._put_node(record)
        elif (old := self.known(record)) != record:
            self._records[type(record)][identity(record)] = record
            self._replace(old, record)

    def remove(self, record: Record) -> None:
        if self.journal:
            self.journal.before_change(record)
        if isinstance(record, Pod):
            self._remove_pod(record)
        elif isinstance(record, Node):
            self._remove_node(record.name)
        elif (old := self.known(record)) and old.uid == record.uid:  # Otherwise its name has been taken again.
            del self._records[type(record)][identity(record)]
            self._replace(old, None)

    def known(self, record: RecordT) -> RecordT | None:
        """The version that the table has of this object. A booked pod is given as the API has it, with no node."""
        found: Any
        if isinstance(record, Pod):
            found = self.unbound.get(record.uid) or self.placed.get(record.uid) or self.gang_members.get(record.uid)
        elif isinstance(record, Node):
            found = self.nodes.get(record.name)
        else:
            found = self._records[type(record)].get(identity(record))
        return found  # type: ignore[no-any-return]

    def named(self, record_type: type[RecordT], namespace: str, name: str, kind: str = "") -> RecordT | None:
        """Not for pods and nodes."""
        return self._records[record_type].get((record_type, kind, namespace, name))

    def records(self, kind: type[RecordT]) -> Collection[RecordT]:
        """All of one type other than pods and nodes."""
        return self._records[kind].values()

    def state_of(self, kind: type[_State], *arguments: Hashable) -> _State:
        """The one `kind(cluster, *arguments)`. On first use it is made, and shown all that the table holds."""
        state: _State | None = self._states.get((kind, arguments))
        if state is None:
            state = self._states[kind, arguments] = kind(self, *arguments)
            for record in [item for held in self._records.values() for item in held.values()]:
                if isinstance(record, state.record_types):
                    state.replace(None, record)
            for name, row in self.nodes.rows.items():
                state.node_changed(row)
                for pod in self.pods_on(name):
                    state.count(pod, row, 1)
        return state

    def set_readable(self, kind: Kind[Any], readable: bool) -> None:
        """While an optional kind cannot be listed, the pods that depend on it wait."""
        if readable == (kind.name in self.unreadable):
            self.unreadable ^= {kind.name}
            self.generation += 1
            self.changes.anything = True

    def set_kube_version(self, version: MinorVersion) -> None:
        self.kube_version = version
        self.generation += 1
        self.changes.anything = True
        for pod in [pod for pod in self.placed.values() if pod.resize and pod.uid not in self.unbound]:
            self.put(pod)

    def announce(self, node_name: str) -> None:
        """Have the waiting pods look at a node again, though its pods are the same."""
        if (row := self.nodes.rows.get(node_name)) is not None:
            self.changes.rows.add(row)
            self.generation += 1

    def book(self, pod: Pod, node_name: str, reservers: Sequence[Reserver] = ()) -> None:
        """Count an unbound pod on a node, and hold what it needs there, until it is bound, gone or released."""
        if self.journal:
            self.journal.before_change(pod)
        if pod.uid in self.placed:
            self.release(pod.uid)
        row = self.nodes.rows.get(node_name)
        if row is not None and (holding := [rule for rule in reservers if rule.reserve(self, pod, row)]):
            self.reservations[pod.uid] = holding
        self.unbound[pod.uid] = pod
        self._place(replace(pod, node_name=node_name))

    def release(self, uid: str) -> None:
        if self.is_booked(uid):
            if self.journal:
                self.journal.before_change(self.unbound[uid])
            self._displace(uid)
            self._unreserve(self.unbound[uid])

    def is_booked(self, uid: str) -> bool:
        return uid in self.unbound and uid in self.placed

    def hide(self, uid: str) -> None:
        """For a trial: rules see a placed pod as gone, while `placed` and `bound_on` still have it."""
        if (pod := self.placed.get(uid)) and not self.is_hidden(pod):
            self._load(pod, -1)
            self._hidden.setdefault(pod.node_name, set()).add(uid)

    def unhide(self, uid: str) -> None:
        if (pod := self.placed.get(uid)) and self._stop_hiding(pod):
            self._load(pod, 1)

    def is_hidden(self, pod: Pod) -> bool:
        return pod.uid in self._hidden.get(pod.node_name, ())

    def pods_on(self, node_name: str) -> list[Pod]:
        """Bound and booked, as rules see them."""
        return list(self.usage.loads.get(node_name, NO_LOAD).pods.values())

    def all_on(self, node_name: str) -> list[Pod]:
        """Bound and booked, also those that a trial supposes gone."""
        return self.pods_on(node_name) + [self.placed[uid] for uid in sorted(self._hidden.get(node_name, ()))]

    def bound_on(self, node_name: str) -> list[Pod]:
        """As the API has them, whatever a trial supposes."""
        return [pod for pod in self.all_on(node_name) if pod.uid not in self.unbound]

    def take_changes(self) -> Changes:
        changes, self.changes = self.changes, Changes()
        return changes

    def _replace(self, old: Any, new: Any) -> None:
        record = new or old
        if isinstance(record, Namespace):
            if self.index.label_namespace(record.name, new and new.labels):
                self.generation += 1
                self.changes.topology = True
        elif isinstance(record, Grouping):
            self.groupings.replace(old, new)
            self.generation += 1
            self.changes.groupings = True
        elif isinstance(record, Budget):
            if old and not (new and new.uid == old.uid):
                del self.budgets[old.uid]
            if new:
                self.budgets[new.uid] = new
        for state in self._states.values():
            if isinstance(record, state.record_types):
                state.replace(old, new)

    def _put_pod(self, pod: Pod) -> None:
        if pod.resize:
            pod = replace(pod, demand=pod.resize.demand(self.kube_version))
        if pod.finished:
            self._remove_pod(pod)
        elif pod.node_name:
            self._stop_waiting(pod.uid)
            self._place(pod)
        elif self.is_booked(pod.uid):
            self.unbound[pod.uid] = pod
            self._place(replace(pod, node_name=self.placed[pod.uid].node_name))
        else:
            self._displace(pod.uid)  # It can have been bound only before etcd was restored from a backup.
            self.unbound[pod.uid] = pod
        if gang_of(pod) and pod.phase != "Failed":
            self.gang_members[pod.uid] = pod
        elif self.gang_members:
            self.gang_members.pop(pod.uid, None)

    def _remove_pod(self, pod: Pod) -> None:
        self._stop_waiting(pod.uid)
        self._displace(pod.uid)
        # A watch of unfinished pods reports one that has Succeeded as deleted, in its last unfinished state.
        if (member := self.gang_members.get(pod.uid)) and (pod.finished or not member.finished):
            del self.gang_members[pod.uid]

    def _stop_waiting(self, uid: str) -> None:
        if waited := self.unbound.pop(uid, None):
            self._unreserve(waited)

    def _unreserve(self, pod: Pod) -> None:
        for rule in self.reservations.pop(pod.uid, ()):
            rule.unreserve(self, pod)

    def _place(self, pod: Pod) -> None:
        old = self.placed.get(pod.uid)
        was_hidden = old is not None and self.is_hidden(old)
        if old is not None and not was_hidden and _takes_the_same(old, pod):
            self.placed[pod.uid] = self.usage.loads[pod.node_name].pods[pod.uid] = pod
            return
        if old is not None:
            self._displace(pod.uid)
        self.placed[pod.uid] = pod
        tally(self.priorities, pod.shape.priority, 1)
        if pod.terminating:
            self.terminating.add(pod.uid)
        self._load(pod, 1)
        if was_hidden:
            self.hide(pod.uid)

    def _displace(self, uid: str) -> None:
        if uid in self.placed:
            self.unhide(uid)
            pod = self.placed[uid]
            self._load(pod, -1)
            del self.placed[uid]
            tally(self.priorities, pod.shape.priority, -1)
            self.terminating.discard(uid)

    def _stop_hiding(self, pod: Pod) -> bool:
        if not self.is_hidden(pod):
            return False
        self._hidden[pod.node_name].remove(pod.uid)
        if not self._hidden[pod.node_name]:
            del self._hidden[pod.node_name]
        return True

    def _load(self, pod: Pod, change: int) -> None:
        loads = self.usage.loads
        if (load := loads.get(pod.node_name)) is None:
            load = loads[pod.node_name] = Load()
        load.add(pod, change)
        if not load.pods:
            del loads[pod.node_name]
        if (row := self.nodes.rows.get(pod.node_name)) is not None:
            self._count(pod, row, change)
            if change < 0:
                self.changes.rows.add(row)
                self.changes.anti_affinity_left |= bool(pod.shape.anti_affinity)

    def _count(self, pod: Pod, row: int, change: int) -> None:
        self.generation += 1
        self.usage.touch(row)
        if pod.shape.ports:
            self.usage.add_ports(pod, row, change)
        self.index.add(pod, row, change)
        self.changes.note_pod(pod)
        for state in self._states.values():
            state.count(pod, row, change)

    def _put_node(self, node: Node) -> None:
        old = self.nodes.get(node.name)
        relabelled = self.nodes.put(node)
        row = self.nodes.rows[node.name]
        if old is None or old.images != node.images:
            self.images.replace(row, old.images if old else {}, node.images)
        if old is None or relabelled or old.allocatable != node.allocatable:
            self._node_changed(row)
            self.changes.rows.add(row)
            self.changes.topology |= relabelled
        if old is None:
            for pod in self.pods_on(node.name):
                self._count(pod, row, 1)

    def _remove_node(self, name: str) -> None:
        if (row := self.nodes.rows.get(name)) is None:
            return
        for pod in self.pods_on(name):
            self._count(pod, row, -1)
        self.images.replace(row, self.nodes[row].images, {})
        self.nodes.remove(name)
        self._node_changed(row)
        self.changes.topology = True

    def _node_changed(self, row: int) -> None:
        self.generation += 1
        self.usage.touch(row)
        for state in self._states.values():
            state.node_changed(row)


def identity(record: Record) -> Hashable:
    """What an object is known by in the table: a pod by its UID, and any other by its name."""
    if isinstance(record, Pod):
        return record.uid
    return type(record), getattr(record, "kind", ""), getattr(record, "namespace", ""), record.name


def _takes_the_same(old: Pod, new: Pod) -> bool:
    return (
        old.shape is new.shape
        and old.labels is new.labels
        and old.node_name == new.node_name
        and old.terminating == new.terminating
        and old.demand == new.demand
        and old.topology == new.topology
        and old.volcano_group == new.volcano_group
    )
