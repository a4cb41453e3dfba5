"""A pod's device claims must be allocated where the node can reach them, or be able to get devices there."""

from collections.abc import Hashable, Iterable, Iterator

from msgspec.structs import replace

from scheduler.model.device_claims import FINALIZER, Allocation, ResourceClaim
from scheduler.model.kinds import DEVICE_CLASS, DEVICE_KINDS, RESOURCE_CLAIM, RESOURCE_SLICE, Record
from scheduler.model.pod import KUBE_SCHEDULER, Pod
from scheduler.placement.rule import MAX_SCORE, Block, Feasible, Rule, RuleFailed, Writes, unreadable
from scheduler.placement.rules.devices import extended_resources
from scheduler.placement.rules.devices.allocation import AssumedAllocation
from scheduler.placement.rules.devices.explanation import explain
from scheduler.placement.rules.devices.leftovers import out_of_reach, release_leftovers
from scheduler.placement.rules.devices.node_verdicts import QUICK_LOOK, SCORES_ALTERNATIVES, NodeVerdicts, points_of
from scheduler.placement.rules.devices.pod_claims import Objection, PodClaims, check_needs, pod_claims
from scheduler.placement.rules.devices.state import DeviceState, Reservation
from scheduler.placement.rules.devices.writes import consumer, release_claims, reserve_claims
from scheduler.placement.rules.node_affinity import why_not_selected
from scheduler.placement.state.arrays import Ints, Mask
from scheduler.placement.state.changes import Changes
from scheduler.placement.state.cluster import Cluster

_NOT_AVAILABLE = "resourceclaim not available on the node"


class DynamicResources(Rule):
    name = "DynamicResources"
    kinds = DEVICE_KINDS
    relist_on_take_over = (RESOURCE_CLAIM,)
    state = DeviceState

    def equivalence_key(self, pod: Pod) -> Hashable:
        return pod.device_claims

    def may_admit(self, cluster: Cluster, pod: Pod, row: int) -> bool:
        if not (state := _state_for(cluster, pod)):
            return True
        try:
            claims, verdicts = _judge(state, pod)
        except Objection:
            return False
        node = cluster.nodes[row]
        return all(allocation.nodes.matches(node.name, node.labels) for _, allocation in claims.allocated) and (
            verdicts is None or not _is_nearly_known(state, verdicts) or verdicts.admits(row)
        )

    def queueing_hint(self, cluster: Cluster, pod: Pod, changes: Changes) -> bool:
        if DeviceState not in changes.states:
            return False
        state = cluster.state_of(DeviceState)
        try:
            _, verdicts = _judge(state, pod)
        except Objection:
            return False
        return verdicts is None or not _is_nearly_known(state, verdicts) or verdicts.admits_some()

    def pre_filter(self, cluster: Cluster, pod: Pod) -> Iterator[None] | None:
        state = _state_for(cluster, pod)
        return _judge_in_steps(state, pod) if state else None

    def filter(self, cluster: Cluster, pod: Pod) -> Iterable[Block]:
        state = _state_for(cluster, pod)
        return self._filter(state, pod) if state else ()

    def score(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Ints | None:
        """Nodes that can serve a request's earlier alternatives score higher."""
        if not pod.device_claims or cluster.kube_version < SCORES_ALTERNATIVES:
            return None
        try:
            claims, verdicts = _judge(cluster.state_of(DeviceState), pod)
        except Objection:
            return None
        if verdicts is None:
            return None
        points = verdicts.points() + sum(
            max((points_of(alternatives, device.request) for device in allocation.devices), default=0)
            for claim, allocation in claims.allocated
            for alternatives in claim.spec.requests
        )
        return points * MAX_SCORE // highest if (highest := feasible.highest(points)) else None

    def post_filter(self, cluster: Cluster, pod: Pod) -> Writes | None:
        state = _state_for(cluster, pod)
        return release_leftovers(state, pod) if state else None

    def reserve(self, cluster: Cluster, pod: Pod, row: int) -> bool:
        if not (state := _state_for(cluster, pod)):
            return False
        try:
            claims, verdicts = _judge(state, pod)
        except Objection:
            return True  # With no reservation, `pre_bind` fails.
        node = cluster.nodes[row]
        extended = extended_resources.claim_on(node, state.served(pod))
        unallocated = claims.unallocated
        if extended and claims.needs.served:
            name = extended_resources.claim_name(pod)
            unmade = ResourceClaim("", pod.namespace, name, extended.spec, "", pod.uid, for_extended_resources=True)
            unallocated = [*unallocated, unmade]
        if (picks := verdicts.allocator(row).allocate() if verdicts else []) is None:
            return True
        if not (used := [claim for claim, _ in claims.allocated] + unallocated):
            return False
        for claim in used:
            state.claims.pending_for(claim.key).booked.add(pod.uid)
        for claim, devices in zip(unallocated, picks, strict=True):
            state.claims.assume(claim.key, AssumedAllocation(claim.spec, devices, state.classes, node.name))
        used.sort(key=lambda claim: claim.for_extended_resources)
        state.reservations[pod.uid] = Reservation(tuple(used), extended)
        return True

    def unreserve(self, cluster: Cluster, pod: Pod) -> None:
        state = cluster.state_of(DeviceState)
        for claim in state.reservations.pop(pod.uid, Reservation(())).claims:
            state.claims.pending_for(claim.key).booked.discard(pod.uid)
            state.claims.tidy(claim.key)
        state.announce()

    def pre_bind(self, cluster: Cluster, pod: Pod, node_name: str) -> Writes:
        state = cluster.state_of(DeviceState)
        if (reservation := state.reservations.get(pod.uid)) is None:
            raise RuleFailed("the pod's claims or the node's devices changed in the meantime")
        yield from reserve_claims(state, pod, node_name, reservation)

    def undo_pre_bind(self, cluster: Cluster, pod: Pod, node_name: str) -> Writes:
        state = cluster.state_of(DeviceState)
        return release_claims(state, pod, state.claim_keys(pod))

    def after_pre_bind(self, cluster: Cluster, pod: Pod, node_name: str) -> Iterable[Record]:
        state = cluster.state_of(DeviceState)
        written = []
        for booked in state.reservations.get(pod.uid, Reservation(())).claims:
            claim = state.claims.by_key.get(booked.key) or replace(booked, uid=booked.key)
            if not claim.is_reserved_for(pod.uid):
                claim = replace(claim, reserved_for=(*claim.reserved_for, consumer(pod)))
            finalizers = tuple(dict.fromkeys([*claim.finalizers, FINALIZER]))
            written.append(replace(claim, allocation=state.claims.allocation(claim), finalizers=finalizers))
        return written

    def _filter(self, state: DeviceState, pod: Pod) -> Iterator[Block]:
        cluster = state.cluster
        is_foreign = pod.shape.scheduler_name == KUBE_SCHEDULER  # podberth's own limits then prove nothing.
        # Taint rules are left out: most clusters do not serve them.
        yield from unreadable(self, cluster, "device claims", RESOURCE_CLAIM, DEVICE_CLASS, RESOURCE_SLICE)
        try:
            claims, verdicts = _judge(state, pod)
        except Objection as objection:
            reason, unknown = objection.reason, objection.unsupported and is_foreign
            yield Block(self.name, reason, None, lambda row: reason, gates=objection.gates, unknown=unknown)
            return
        refusals = verdicts.refusals() if verdicts else []
        if verdicts:
            subjects = [*(_subject(pod, claim) for claim in claims.unallocated), "the claim for extended resources"]

            def detail(row: int) -> str:
                return explain(verdicts.allocator(row), subjects, cluster.nodes[row].name)

            for refusal, nodes in refusals:
                unknown = refusal.unsupported and is_foreign
                yield Block(self.name, refusal.reason, nodes, detail, aborts=refusal.aborts, unknown=unknown)
        for claim, allocation in claims.allocated:
            beyond = out_of_reach(cluster, allocation)
            for refusal, nodes in refusals:
                if refusal.aborts:  # kube-scheduler searches a node before it asks what the node can reach.
                    beyond &= ~nodes
            if beyond.any():
                yield self._not_available(cluster, _subject(pod, claim), allocation, beyond)

    def _not_available(self, cluster: Cluster, subject: str, allocation: Allocation, beyond: Mask) -> Block:
        whose = f"{subject} is allocated, and"
        return Block(
            self.name, _NOT_AVAILABLE, beyond, lambda row: why_not_selected(allocation.nodes, cluster.nodes[row], whose)
        )


def needs_devices(cluster: Cluster, pod: Pod) -> bool:
    return _state_for(cluster, pod) is not None


def devices_suffice(cluster: Cluster, pod: Pod, row: int) -> bool:
    """For a pod that `may_admit` has passed: that leaves a node unjudged while most others are."""
    verdicts = _judge(state, pod)[1] if (state := _state_for(cluster, pod)) else None
    return verdicts is None or verdicts.admits(row)


def _state_for(cluster: Cluster, pod: Pod) -> DeviceState | None:
    """None for a pod that needs no device."""
    if pod.device_claims:
        return cluster.state_of(DeviceState)
    if pod.shape.extended_requests and (state := cluster.state_of(DeviceState)).served(pod):
        return state
    return None


def _judge(state: DeviceState, pod: Pod) -> tuple[PodClaims, NodeVerdicts | None]:
    """There are no verdicts if nothing is left to allocate. Raises `Objection`."""
    claims = pod_claims(state, pod)
    if not any(claims.needs):
        return claims, None
    check_needs(state, claims.needs)
    return claims, state.verdicts(claims.needs)


def _judge_in_steps(state: DeviceState, pod: Pod) -> Iterator[None]:
    yield from state.inventory.index_in_steps()
    try:
        _, verdicts = _judge(state, pod)
    except Objection:
        return
    if verdicts:
        yield from verdicts.judge_in_steps()


def _is_nearly_known(state: DeviceState, verdicts: NodeVerdicts) -> bool:
    """If not, a waiting pod is woken, since its attempt can pause and a hint cannot."""
    return state.inventory.unindexed_pools <= QUICK_LOOK and len(verdicts.stale_rows()) <= QUICK_LOOK


def _subject(pod: Pod, claim: ResourceClaim) -> str:
    """A claim from a template goes by the pod's own name for it, which all replicas share."""
    entry = next((item for item in pod.device_claims if item.claim_name == claim.name and item.template_name), None)
    return f"claim {entry.name if entry else claim.name}"
