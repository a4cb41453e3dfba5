"""`podberth evictions`: the pods that NoExecute taints will evict, and what holds up those that are due."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from msgspec.structs import replace

from scheduler.commands.documents import Document, PodName
from scheduler.commands.evictions.evictors import acting_leader, why_not_alone
from scheduler.commands.evictions.records import EVENT, Event
from scheduler.eviction.clocks import Moment
from scheduler.eviction.countdowns import Countdowns
from scheduler.eviction.deadline import Deadline
from scheduler.eviction.holds import LEADER, Brake, HoldState, Leader, Pause
from scheduler.model.device_claims import ResourceClaim
from scheduler.model.devices import DeviceTaintRule, ResourceSlice
from scheduler.model.groups import Budget
from scheduler.model.kinds import BUDGET, DEVICE_TAINT_RULE, NODE, POD, RESOURCE_CLAIM, RESOURCE_SLICE, Kind, Record
from scheduler.model.lease import LEASE, Lease
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import NO_EXECUTE
from scheduler.placement.rules.devices.controllers import device_evictions
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.placement.state.cluster import Cluster
from scheduler.workloads.owners import workload_of

OVERDUE_SECONDS = 5  # A taint manager that is at work has acted by then, or has said why not.
NOT_RETRIED = (
    "The built-in taint controller does not come back to a pod once podberth has refused it: "
    "run podberth, or delete the overdue pods"
)

# What a DueList takes, and the queries that leave out what it would ignore.
DUE_KINDS: tuple[Kind[Any], ...] = (
    NODE,
    POD,
    BUDGET,
    EVENT,
    LEASE,
    RESOURCE_SLICE,
    DEVICE_TAINT_RULE,
    RESOURCE_CLAIM,
)
DUE_QUERIES = {
    EVENT.name: {"fieldSelector": "involvedObject.kind=Pod,type=Warning"},
    LEASE.name: {"fieldSelector": "metadata.namespace!=kube-node-lease"},
}


class State(StrEnum):
    COUNTING = "counting"
    DUE = "due"
    HELD = "held"
    FAILING = "failing"
    OVERDUE = "overdue"
    TERMINATING = "terminating"


_HOLD_UPS = {"TaintEvictionHeld": State.HELD, "TaintEvictionFailed": State.FAILING}
_REASONS = {"TaintCountdownStarted", "TaintCountdownMoved", *_HOLD_UPS}


@dataclass(frozen=True)
class Entry:
    pod: Pod
    deadline: Deadline
    seconds_left: float  # Below zero once it is due.
    state: State
    held_by: str = ""
    device: str = ""  # If the taint is a device's. Kubernetes evicts for those, and podberth never does.
    has_podberth: bool = False  # It is in the scope of a podberth that leads.
    podberth_alone: bool = False  # That one keeps the built-in taint controller off it.


class DueList:
    """The countdowns as an onlooker can work them out, from a Reflector or from files."""

    def __init__(self, moment: Callable[[], Moment], records: Iterable[Record] = ()) -> None:
        self.nodes: dict[str, Node] = {}
        self.leases: dict[str, tuple[Lease, HoldState]] = {}  # podberth's, by UID.
        self.why_outdated = ""  # Whoever fills it says so while it may not show the present.
        self._unreadable: set[str] = set()
        self._moment = moment
        self._pods: defaultdict[str, dict[str, Pod]] = defaultdict(dict)  # By node name, then UID.
        self._terminating: set[str] = set()
        self._budgets: dict[str, Budget] = {}
        self._events: dict[str, dict[str, Event]] = {}  # By pod UID, then their own.
        self._device_records: dict[tuple[type, str], Record] = {}
        self._tainting_devices: set[tuple[type, str]] = set()  # Those of them with a NoExecute taint.
        self._countdowns = Countdowns(lambda name: self._pods[name].values(), moment)
        for record in records:
            self.put(record)

    @property
    def has_device_taints(self) -> bool:
        return bool(self._tainting_devices)

    def put(self, record: Record, *, watched: bool = False) -> None:
        match record:
            case Node():
                self.nodes[record.name] = record
                self._countdowns.put_node(record, watched=watched)
            case Pod() if record.node_name:
                if record.terminating:  # Its countdown has ended, but it is of interest until it is gone.
                    self._terminating.add(record.uid)
                    record = replace(record, terminating=False)
                self._pods[record.node_name][record.uid] = record
                self._countdowns.put_pod(record)
            case Budget():
                self._budgets[record.uid] = record
            case Event() if record.reason in _REASONS:
                self._events.setdefault(record.subject.uid, {})[record.uid] = record
            case Lease() if LEADER in record.annotations:
                self.leases[record.uid] = record, HoldState.read(record.annotations)
            case ResourceSlice() | DeviceTaintRule() | ResourceClaim():
                self._device_records[key := (type(record), record.uid)] = record
                (self._tainting_devices.add if _taints_devices(record) else self._tainting_devices.discard)(key)

    def remove(self, record: Record) -> None:
        match record:
            case Node():
                self.nodes.pop(record.name, None)
                self._countdowns.remove_node(record.name)
            case Pod():
                self._pods[record.node_name].pop(record.uid, None)
                self._terminating.discard(record.uid)
                self._events.pop(record.uid, None)
                self._countdowns.remove_pod(record)
            case Budget():
                self._budgets.pop(record.uid, None)
            case Event() if record.subject.uid not in self._countdowns.running:
                self._events.pop(record.subject.uid, None)  # Events expire, but a hold lasts as long as its countdown.
            case Lease():
                self.leases.pop(record.uid, None)
            case _:
                self._device_records.pop(key := (type(record), record.uid), None)
                self._tainting_devices.discard(key)

    def set_readable(self, kind: Kind[Any], readable: bool) -> None:
        if kind in (LEASE, EVENT):
            (self._unreadable.discard if readable else self._unreadable.add)(kind.resource)

    def doubt(self) -> str:
        """Why something may hold an eviction up unseen."""
        return (
            self.why_outdated
            or (self._unreadable and f"you may not list {' or '.join(sorted(self._unreadable))}")
            or ""
        )

    def holds(self) -> list[Lease]:
        """The Leases that are paused, or whose brake is engaged."""
        return [lease for lease, state in self.leases.values() if state.describe()]

    def entries(self) -> list[Entry]:
        """The soonest first."""
        moment, budgets = self._moment(), BudgetIndex(self._budgets.values())
        found = [self._entry(pod, deadline, moment, budgets) for pod, deadline in self._countdowns.running.values()]
        leaders = list(filter(None, (acting_leader(lease, moment.api_now) for lease, _ in self.leases.values())))
        found = [_with_evictors(entry, leaders) for entry in found if entry]
        found += self._device_entries(moment) if self.has_device_taints else ()
        return sorted(filter(None, found), key=lambda entry: (entry.seconds_left, entry.pod.key))

    def warnings(self, entries: Sequence[Entry]) -> list[str]:
        """Where these may not do as their state says."""
        held = [entry.pod for entry in entries if entry.state is State.HELD and not entry.podberth_alone]
        causes = [
            why_not_alone(acting_leader(lease, self._moment().api_now))
            for lease, state in self.leases.values()
            if state.leader and any(map(state.leader.evicts, held))
        ]
        found = [f"the built-in taint controller, if it is on, evicts held pods too: {why}" for why in causes if why]
        is_forgotten = any(it.state is State.OVERDUE and not (it.device or it.has_podberth) for it in entries)
        return found + [NOT_RETRIED] * (is_forgotten and not self.doubt())

    def _entry(self, pod: Pod, deadline: Deadline, moment: Moment, budgets: BudgetIndex) -> Entry | None:
        event = self._last_event(pod, deadline)
        left = deadline.at - moment.now
        # The API dates only the last change to a node's taints. podberth may have seen this one come earlier.
        if event and (announced := event.eviction.deadline):
            left = min(left, announced.timestamp() + 1 + moment.server_offset - moment.now)
        if pod.uid in self._terminating:
            is_evicted = left <= 0 or pod.disruption is not None
            return Entry(pod, deadline, min(left, 0), State.TERMINATING) if is_evicted else None
        if left > 0:
            return Entry(pod, deadline, left, State.COUNTING)
        for _, state in self.leases.values():
            if why := _why_held(state, pod, deadline, moment):
                return Entry(pod, deadline, left, State.HELD, why)
        if (
            event
            and event.reason in _HOLD_UPS
            and not (event.eviction.until_resume and self.leases and not self.holds())
        ):
            return Entry(pod, deadline, left, _HOLD_UPS[event.reason], event.eviction.why)
        if left > -OVERDUE_SECONDS:
            return Entry(pod, deadline, left, State.DUE)
        if doubt := self.doubt():
            return Entry(pod, deadline, left, State.OVERDUE, f"cannot tell why: {doubt}")
        why = "no taint manager is acting"
        spent = [b for b in budgets.covering(pod) if b.status and b.status.disruptions_allowed <= 0]
        if spent and deadline.urgent_at > moment.now:
            why = f"the budget {spent[0].name} allows no disruption, or {why}"
        return Entry(pod, deadline, left, State.OVERDUE, why)

    def _last_event(self, pod: Pod, deadline: Deadline) -> Event | None:
        """podberth's last word on the pod, unless that was about another taint or toleration."""
        event = max(self._events.get(pod.uid, {}).values(), key=lambda event: event.time, default=None)
        terms = (str(deadline.taint), str(deadline.toleration or ""))
        return event if event and (event.eviction.taint, event.eviction.toleration) == terms else None

    def _device_entries(self, moment: Moment) -> Iterator[Entry]:
        users = [pod for pods in self._pods.values() for pod in pods.values()]
        for pod, device, taint, tainted, seconds in device_evictions(Cluster([*self._device_records.values(), *users])):
            at = moment.no_later_than(tainted.timestamp() if tainted else None) + seconds
            left, name = at - moment.now, "/".join(device)
            if pod.uid in self._terminating:
                yield Entry(pod, Deadline(at, taint, None), min(left, 0), State.TERMINATING, device=name)
            elif left > -OVERDUE_SECONDS:
                yield Entry(
                    pod, Deadline(at, taint, None), left, State.COUNTING if left > 0 else State.DUE, device=name
                )
            else:
                why = (
                    f"cannot tell why: {self.why_outdated}"
                    if self.why_outdated
                    else "no device taint controller is acting"
                )
                yield Entry(pod, Deadline(at, taint, None), left, State.OVERDUE, why, name)


class Eviction(PodName):
    workload: str
    node: str
    device: str | None
    taint: str
    toleration: str | None
    seconds_left: float
    state: State
    held_by: str
    podberth_alone: bool


class Hold(Document):
    lease: str
    paused: Pause | None
    brake: Brake | None
    summary: str


class EvictionsDocument(Document):
    evictions: list[Eviction]
    holds: list[Hold]
    leases: list[str]  # podberth's.
    warnings: Sequence[str]


def evictions_document(due_list: DueList, entries: Sequence[Entry], warnings: Sequence[str] = ()) -> EvictionsDocument:
    holds, leases = list(map(hold_document, due_list.holds())), [lease.key for lease, _ in due_list.leases.values()]
    return EvictionsDocument(list(map(entry_document, entries)), holds, leases, warnings)


def entry_document(entry: Entry) -> Eviction:
    pod, deadline = entry.pod, entry.deadline
    where = pod.namespace, pod.name, str(workload_of(pod)), pod.node_name, entry.device or None
    terms = str(deadline.taint), str(deadline.toleration) if deadline.toleration else None
    return Eviction(*where, *terms, round(entry.seconds_left, 1), entry.state, entry.held_by, entry.podberth_alone)


def hold_document(lease: Lease) -> Hold:
    state = HoldState.read(lease.annotations)
    return Hold(lease.key, state.pause, state.brake if state.brake.engaged else None, "; ".join(state.describe()))


def _with_evictors(entry: Entry, leaders: Sequence[Leader]) -> Entry:
    own = [leader for leader in leaders if leader.evicts(entry.pod)]
    return dataclasses.replace(entry, has_podberth=bool(own), podberth_alone=any(it.webhook_called for it in own))


def _why_held(state: HoldState, pod: Pod, deadline: Deadline, moment: Moment) -> str:
    if not (state.leader and state.leader.evicts(pod)):
        return ""
    admits = state.brake_admits(pod.node_name, deadline, moment.now, lambda at: moment.no_later_than(at.timestamp()))
    return str(state.pause or (state.brake if state.brake.engaged and not admits else ""))


def _taints_devices(record: Record) -> bool:
    if isinstance(record, ResourceSlice):
        taints = (taint for devices in record.devices.values() for device in devices for taint, _ in device.taints)
        return any(taint.effect == NO_EXECUTE for taint in taints)
    return isinstance(record, DeviceTaintRule) and record.taint.taint.effect == NO_EXECUTE
