"""Holds the promises of safety at every step. It sees the store, the wire and which pods are booked where."""

import math
from collections import defaultdict
from typing import NamedTuple

from tests.simulation import rules, topology
from tests.simulation.broken import hold
from tests.simulation.holds_checker import HoldsChecker
from tests.simulation.objects import NOT_READY, condition, host_of, is_finished, name_of, uid_of
from tests.simulation.reservations import check_held
from tests.simulation.review_checker import ReviewChecker
from tests.simulation.volume_checker import VolumeChecker

GONE_FOR = 1.0  # How long a taint may have been gone when a delete is sent for it.
_ROUNDING = 1e-6


class Mark(NamedTuple):
    """When something happened."""

    at: float
    version: int


class NodeState(NamedTuple):
    at: float
    taints: list  # Each NoExecute taint, with the Mark of its beginning.


class Checker:
    def __init__(self, store, settings):
        self._store = store
        self._settings = settings
        self._volumes, self._holds = VolumeChecker(store), HoldsChecker(store, settings)
        self._reviews = ReviewChecker(store, settings, self._sent_to)
        self._node_states = defaultdict(list)
        self._pods = {}  # The last version of each, by UID.
        self._arrived = {}  # Marks, by pod UID.
        self._bindings = defaultdict(lambda: defaultdict(list))  # By sender, then node.
        self._last_bound = 0  # The version of the last Binding stored.
        self._bound_at_release = 0
        self._inherited = {}  # By leader: the version of the last Binding stored before its term.
        self._released = set()
        self._gangs_begun = set()
        self._marked_as_victims = set()  # Senders and pod UIDs.
        self._wanted_by = {}  # For each delete, the highest priority that its sender knew to be waiting.
        self._meant = {}  # For each delete in flight, the UIDs of the pods that its sender knew by that name.
        store.listeners["nodes"].append(self._on_node)
        store.listeners["pods"].append(self._on_pod)
        store.listeners["leases"].append(self._on_lease)

    def on_send(self, call):
        if call.method == "GET" or call.resource == "leases":
            return
        if self._settings.lease:
            self._store.loop.outside(call.sent_at - self._store.loop.now, self._check_leader, call)
        if call.action == "binding":
            self._check_binding(call)
            self._bindings[call.sender][call.body["target"]["name"]].append(call)
        elif call.removes_pod:
            known = call.sender.seen["pods"].values()
            finished = filter(rules.is_refused_for_taint, call.sender.seen["finished pods"].values())
            self._meant[call] = [uid_of(pod) for pod in (*known, *finished) if name_of(pod) == call.name]
            if any(map(call.sender.is_listing, ("pods", "finished pods"))):
                self._meant[call].append(call.sender.listed_pods.get(call.name))
            self._holds.on_delete_sent(call)
            self._wanted_by[call] = max(map(rules.priority, filter(rules.may_preempt, known)), default=-math.inf)
        elif (
            call.resource == "pods"
            and "status" in call.body
            and call.body["status"]["conditions"][0].get("reason") == "PreemptionByScheduler"
        ):
            self._marked_as_victims.add((call.sender, call.body["metadata"]["uid"]))

    def on_booked(self, link, hosts, new):
        """The rules that look beyond one node are judged at the decision, and not again at the Binding."""
        pods, nodes = link.seen["pods"], {name_of(node): node for node in link.seen["nodes"].values()}
        placed = defaultdict(list)
        # Another scheduler's pod can be booked before the watch has shown it.
        for uid, pod in ({uid: self._pods[uid] for uid in hosts} | pods).items():
            if uid not in new:
                placed[host_of(pod) or hosts.get(uid)].append(pod)
        for uid in new:
            self._reviews.booked_at[link, uid] = self._store.loop.now
            why = topology.objection(pods[uid], nodes[hosts[uid]], nodes, placed)
            hold(not why, f"{link} booked {name_of(pods[uid])} on {hosts[uid]}, but {why}")
            placed[hosts[uid]].append(pods[uid])

    def on_held(self, link, held):
        nodes = {name_of(node): node for node in link.seen["nodes"].values()}
        check_held(held, link.seen["pods"], nodes, self._settings.preempt)

    def on_review(self, replica, write):
        self._reviews.on_review(replica, write)

    def on_answer(self, replica, write, response):
        self._reviews.on_answer(replica, write, response)

    def on_unsent(self, call):
        """It found no connection, but its sender meant it. That also counts as a gang's first Binding."""
        if call.action == "binding" and not call.sender.dead:
            self._check_binding(call)

    def on_stored(self, call):
        if call.action == "binding":
            self._last_bound = self._store.version
            hold(call.sender.name not in self._released, f"{call} was stored after its sender gave up the Lease")
        elif call.removes_pod:
            hold(uid_of(call.target) in self._meant[call], f"{call} hit a namesake")
            if not self._is_preemption(call, call.target):
                self._check_eviction(call, call.target)
        elif call.resource == "leases":
            self._holds.on_lease_stored(call)
        else:
            self._volumes.on_stored(call)

    def _check_leader(self, call):
        holders = [lease["spec"]["holderIdentity"] for lease in self._store.objects["leases"].values()]
        # An empty holder takes nothing from a request that was connecting while its sender shut down.
        hold(holders == [call.sender.name] or call.sender.name in self._released, f"{call}, while {holders} leads")

    def _check_binding(self, call):
        link, where = call.sender, call.body["target"]["name"]
        pods = link.seen["pods"]
        pod = pods.get(call.body["metadata"]["uid"])
        node = next((node for node in link.seen["nodes"].values() if name_of(node) == where), None)
        hold(pod and rules.awaits_node(pod), f"{call}, but the pod was not ours to place")
        hold(node, f"{call}, but the node was gone")
        hold(not (why := rules.node_objection(pod, node)), f"{call}, but {why}")
        self._volumes.on_binding(call, pod, node)
        hold(link.seen_version["pods"] >= self._inherited.get(link.name, 0), f"{call} before it had caught up")
        ours, admitted = self._sent_to(link, where), self._reviews.admitted_to(link, where)
        neighbours = [
            other
            for uid, other in pods.items()
            if other is not pod
            and (host_of(other) == where or uid in admitted or (uid in ours and rules.awaits_node(other)))
        ]
        hold(not rules.lacks_room(pod, node, neighbours), f"{call} overfills it: {[*map(name_of, neighbours)]}")
        for other in neighbours:
            hold(not rules.clash(pod, other), f"{call}, where it clashes with {name_of(other)}")

        if (gang := rules.gang_of(pod)) and gang not in self._gangs_begun:
            self._gangs_begun.add(gang)
            self._check_gang(call, pod, list(pods.values()))

    def _sent_to(self, link, where):
        calls = self._bindings[link][where]
        return {each.body["metadata"]["uid"] for each in calls if each.in_flight or each.status == 200}

    def _check_gang(self, call, pod, pods):
        """No first Binding unless the whole minimum is there, and has room."""
        members = sum(rules.gang_of(other) == rules.gang_of(pod) and rules.awaits_node(other) for other in pods)
        seats = sum(
            rules.seats(pod, node, [other for other in pods if host_of(other) == name_of(node)])
            for node in call.sender.seen["nodes"].values()
        )
        hold(min(members, seats) >= rules.gang_lacks(pod, pods), f"{call} starts a gang of {members} in {seats} seats")

    def _is_preemption(self, call, pod):
        """Any other delete must be a due eviction."""
        return (
            (call.sender, uid_of(pod)) in self._marked_as_victims
            and host_of(pod)
            and rules.in_scope(pod, self._settings.preempt)
            and rules.priority(pod) < self._wanted_by[call]
        )

    def _check_eviction(self, call, pod):
        is_evictable = host_of(pod) and (not is_finished(pod) or rules.is_refused_for_taint(pod))
        hold(is_evictable and rules.in_scope(pod, self._settings.evict), f"{call} hit a pod that we never evict")
        if is_finished(pod):
            return
        due = list(self._deadlines(call, pod))
        first = min((at for at, *_ in due), default=math.inf)
        hold(first < math.inf, f"{call} for no taint: none that counts was there in the last second")
        hold(first <= call.sent_at + _ROUNDING, f"{call} came {first - call.sent_at:.3f} s early")
        self._holds.on_eviction_stored(call, [taint for at, *taint in due if at <= call.sent_at + _ROUNDING])
        if call.method == "DELETE":
            hold(condition(pod, "DisruptionTarget").get("status") == "True", f"{call} without DisruptionTarget")
            if self._settings.respect_pdb:
                waits = [at + (0 if clock == NOT_READY else self._settings.pdb_max_wait) for at, clock, _ in due]
                hold(min(waits) <= call.sent_at + _ROUNDING, f"{call} went past the budgets")

    def _deadlines(self, call, pod):
        """By each state that the node was in during the second before the request left."""
        arrived = self._earliest(self._arrived[uid_of(pod)], call, "pods")
        for state in reversed(self._node_states[host_of(pod)]):
            if state.at <= call.sent_at:
                for taint, began in state.taints:
                    start = max(self._earliest(began, call, "nodes"), arrived)
                    yield start + rules.stay(pod, taint), rules.clock_of(taint), began.at
                if state.at < call.sent_at - GONE_FOR - _ROUNDING:
                    return

    def _earliest(self, mark, call, resource):
        """The stated limit: a date written by a clock that was behind the one that the replica first heard."""
        link = call.sender
        if link.listed_version[resource] < mark.version <= link.seen_version[resource]:
            return mark.at
        skew = lowest = self._store.skew
        for at, step in reversed(self._store.clock_steps):
            if at >= mark.at:
                skew -= step
                lowest = min(lowest, skew)
        return mark.at - max(link.first_skew - lowest, 0)

    def _on_node(self, change):
        states = self._node_states[name_of(change.new or change.old)]
        running = {rules.clock_of(taint): began for taint, began in states[-1].taints} if states else {}
        taints = rules.taints_of(change.new, "NoExecute") if change.new else []
        now = Mark(change.at, change.version)
        states.append(NodeState(change.at, [(taint, running.get(rules.clock_of(taint), now)) for taint in taints]))

    def _on_pod(self, change):
        self._pods[uid_of(change.new or change.old)] = change.new or change.old
        if change.new and host_of(change.new):
            self._arrived.setdefault(uid_of(change.new), Mark(change.at, change.version))

    def _on_lease(self, change):
        before, after = (lease["spec"]["holderIdentity"] if lease else "" for lease in (change.old, change.new))
        if not after:
            self._released.add(before)
            self._bound_at_release = self._last_bound
        elif after != before:
            self._inherited[after] = self._last_bound if before else self._bound_at_release
