"""The third promise: what is still to be done in a cluster, in words. Nothing, once it has come to rest."""

from collections import defaultdict

from tests.simulation import rules, storage, topology
from tests.simulation.broken import Broken
from tests.simulation.objects import RACK, condition, host_of, is_finished, is_terminating, name_of, uid_of, zone_of
from tests.simulation.reservations import check_held

_OUTLASTS_THE_RUN = 1000


def outstanding(store, settings, held, *, preempting):
    """`held` are the leader's reservations."""
    pods = [pod for pod in store.pods.values() if not is_finished(pod)]
    by_uid = {uid_of(pod): pod for pod in pods}
    for each in held:
        try:
            check_held(each, by_uid, store.nodes, settings.preempt)
        except Broken as failure:
            yield str(failure)
    for pod in store.pods.values():
        if host_of(pod):
            yield from _for_bound(pod, store.nodes.get(host_of(pod)), settings)
        elif rules.awaits_node(pod):
            closed = {
                host
                for each in held
                for uid, host in each.hosts.items()
                if each.ahead_of(uid_of(pod)) and rules.priority(by_uid[uid]) >= rules.priority(pod)
            }
            yield from _for_waiting(store, pod, pods, closed, settings.preempt if preempting else "off")


def _for_bound(pod, node, settings):
    in_scope = rules.in_scope(pod, settings.evict)
    taints = rules.taints_of(node, "NoExecute") if node and in_scope and not is_finished(pod) else []
    mark = condition(pod, "DisruptionTarget")
    if is_terminating(pod):
        yield f"{name_of(pod)} is terminating"
    elif any(rules.stay(pod, taint) < _OUTLASTS_THE_RUN for taint in taints):
        yield f"{name_of(pod)} has not been evicted from {host_of(pod)}"
    elif in_scope and rules.is_refused_for_taint(pod):
        yield f"{name_of(pod)} was failed for a taint, and has not been deleted"
    elif (mark.get("status"), mark.get("reason")) == ("True", "DeletionByTaintManager"):
        yield f"{name_of(pod)} is marked for an eviction that is not due"


def _for_waiting(store, pod, pods, closed, preempt):
    """On the `closed` nodes, room is held for pods that are ahead of this one."""
    if condition(pod, "PodScheduled").get("reason") != "Unschedulable":
        yield f"{name_of(pod)} has not been told why it waits"
    if pod["status"].get("nominatedNodeName"):
        yield f"{name_of(pod)} is still nominated"
    needed = max(rules.gang_lacks(pod, pods), 1) if rules.gang_of(pod) else 1
    if needed > 1:
        members = [it for it in pods if rules.gang_of(it) == rules.gang_of(pod) and not host_of(it)]
        # Seats can be counted only for members that are alike.
        if needed > len(members) or not all(storage.is_untouched(store, it) for it in members):
            return
    if _seats(store, pod, pods, closed, lambda other: True) >= needed:
        yield f"{name_of(pod)} fits and is not bound"

    def stays(other):
        return rules.priority(other) >= rules.priority(pod) or not rules.in_scope(other, preempt)

    if preempt != "off" and rules.may_preempt(pod) and _seats(store, pod, pods, closed, stays) >= needed:
        yield f"{name_of(pod)} would fit by preempting, and is not bound"


def _seats(store, pod, pods, closed, stays):
    """Another scheduler's nominee keeps its room against pods of no higher priority, and attracts nobody."""
    bound, nominees = defaultdict(list), defaultdict(list)
    for other in pods:
        if host_of(other):
            bound[host_of(other)].append(other)
        elif not rules.is_ours(other) and rules.priority(other) >= rules.priority(pod):
            nominees[other["status"].get("nominatedNodeName")].append(other)

    def seats_on(node, neighbours):
        seats = min(rules.seats(pod, node, neighbours), storage.seats(store, pod, node))
        return seats and not topology.objection(pod, node, store.nodes, bound | {name_of(node): neighbours}) and seats

    by_zone = defaultdict(int)
    for name, node in store.nodes.items():
        staying = list(filter(stays, bound[name]))
        by_zone[zone_of(node)] += name not in closed and min(
            seats_on(node, staying), seats_on(node, staying + nominees[name])
        )
    # A gang's affinity is to itself, by zone.
    is_in_one_zone = rules.terms_of(pod, "podAffinity") or RACK in pod["metadata"].get("annotations", {})
    return max(by_zone.values(), default=0) if is_in_one_zone else sum(by_zone.values())
