"""The third promise: what is still to be done in a cluster, in words. Nothing, once it has come to rest."""

from collections import defaultdict

from tests.simulation import rules
from tests.simulation.objects import condition, host_of, is_finished, is_terminating, name_of

_OUTLASTS_THE_RUN = 1000


def outstanding(store, settings, *, preempting):
    pods = [pod for pod in store.pods.values() if not is_finished(pod)]
    for pod in pods:
        if host_of(pod):
            yield from _for_bound(pod, store.nodes.get(host_of(pod)), settings)
        elif rules.awaits_node(pod):
            yield from _for_waiting(pod, pods, store.nodes, settings.preempt if preempting else "off")


def _for_bound(pod, node, settings):
    taints = rules.taints_of(node, "NoExecute") if node and rules.in_scope(pod, settings.evict) else []
    mark = condition(pod, "DisruptionTarget")
    if is_terminating(pod):
        yield f"{name_of(pod)} is terminating"
    elif any(rules.stay(pod, taint) < _OUTLASTS_THE_RUN for taint in taints):
        yield f"{name_of(pod)} has not been evicted from {host_of(pod)}"
    elif (mark.get("status"), mark.get("reason")) == ("True", "DeletionByTaintManager"):
        yield f"{name_of(pod)} is marked for an eviction that is not due"


def _for_waiting(pod, pods, nodes, preempt):
    if condition(pod, "PodScheduled").get("reason") != "Unschedulable":
        yield f"{name_of(pod)} has not been told why it waits"
    if pod["status"].get("nominatedNodeName"):
        yield f"{name_of(pod)} is still nominated"
    needed = max(rules.gang_lacks(pod, pods), 1) if rules.gang_of(pod) else 1
    if needed > 1 and needed > sum(rules.gang_of(it) == rules.gang_of(pod) and not host_of(it) for it in pods):
        return
    if _seats(pod, pods, nodes, lambda other: True) >= needed:
        yield f"{name_of(pod)} fits and is not bound"

    def stays(other):
        return rules.priority(other) >= rules.priority(pod) or not rules.in_scope(other, preempt)

    if rules.may_preempt(pod) and _seats(pod, pods, nodes, stays) >= needed:
        yield f"{name_of(pod)} would fit by preempting, and is not bound"


def _seats(pod, pods, nodes, stays):
    """Another scheduler's nominee keeps its room against pods of no higher priority, and attracts nobody."""
    bound, nominees = defaultdict(list), defaultdict(list)
    for other in pods:
        if host_of(other):
            bound[host_of(other)] += [other] * stays(other)
        elif not rules.is_ours(other) and rules.priority(other) >= rules.priority(pod):
            nominees[other["status"].get("nominatedNodeName")].append(other)
    return sum(
        min(rules.seats(pod, node, bound[name]), rules.seats(pod, node, bound[name] + nominees[name]))
        for name, node in nodes.items()
    )
