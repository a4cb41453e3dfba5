"""Counting in place of deciding: where very many pods need only room, arithmetic finds it, and the rest are played."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace as edited

import numpy as np
from msgspec.structs import replace

from scheduler.forecast.admission.quota import Quotas
from scheduler.forecast.baseline import Baseline
from scheduler.forecast.change import Change
from scheduler.forecast.node_controller import BARRING
from scheduler.forecast.outage import ORPHANS_DELETED_AFTER, Outage
from scheduler.forecast.result import PodImpact, Unchecked
from scheduler.model.demand import Demand
from scheduler.model.gang import gang_of
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.model.taints import CORDON, tolerates
from scheduler.model.terms import ANY_NODE, PodMatch, Spread
from scheduler.placement.decision import Decision
from scheduler.placement.profile import DEFAULT_PROFILE
from scheduler.placement.rules.node_affinity import selected_nodes
from scheduler.placement.rules.pod_topology_spread import PodTopologySpread
from scheduler.placement.rules.taint_eviction import stays
from scheduler.placement.state.arrays import Ints, Mask
from scheduler.placement.state.cluster import Cluster
from scheduler.workloads.owners import is_ready

MAX_PLAYED = 5000  # Where more pods leave, only those are played that need more than room, or that find none.
LAST_REPLICAS = 200  # Of the replicas that fit, so many are played.
COUNTED = Unchecked("counted", "scores", "scores for the replicas that need only room, since so many move")

_BUILT_IN = frozenset(map(type, DEFAULT_PROFILE.filters))
_NOTHING: Mapping[str, int] = {}


def is_countable(baseline: Baseline, pod: Pod) -> bool:
    """Whether a like pod is sure to be placed and to start, and takes nothing but room. Callers judge its spread."""
    shape, profile = pod.shape, baseline.schedulers.profile_of(pod)
    defaults = (it for rule in profile.filters if isinstance(rule, PodTopologySpread) for it in rule.defaults)
    return (
        is_ready(pod)
        and baseline.is_served(pod)
        and not (pod.claims or pod.disks or pod.device_claims or shape.ports or gang_of(pod) or pod.unsupported)
        and not any(term.pods.selector.matches(pod.labels) for term in shape.affinity + shape.anti_affinity)
        and baseline.cluster.delegated_resources.isdisjoint(name for name, _ in pod.demand.requests)
        and all(type(rule) in _BUILT_IN for rule in profile.filters)
        and not any(it.hard for it in defaults)
    )


def count_replicas(baseline: Baseline, pod: Pod, most: int) -> int:
    """Takes room and quota out of the table for further pods like this one, if `most` is no limit to them."""
    cluster, spreads = baseline.cluster, [it for it in pod.shape.spread if it.hard and it.selector.matches(pod.labels)]
    needs = dict(baseline.schedulers.profile_of(pod).needs(pod))
    if len(spreads) > 1 or not (needs and is_countable(baseline, pod)):
        return 0
    pod = replace(pod, shape=replace(pod.shape, spread=tuple(it for it in pod.shape.spread if it not in spreads)))
    fitting = np.min([cluster.usage.resource(name).free // amount for name, amount in needs.items()], axis=0)
    room: Ints = _lasting_nodes(baseline, pod) * fitting.clip(0)
    if not LAST_REPLICAS < room.sum() <= most:
        return 0
    takes = _evenly(cluster, pod, spreads[0], room) if spreads else _first(room, int(room.sum()) - LAST_REPLICAS)
    quotas, count = Quotas(baseline.quotas_in), int(takes.sum())
    if quotas.count(pod, 0):
        count = next((number for number in range(count) if quotas.admit(pod)), count)
        for quota in list(quotas.updated()):
            cluster.put(quota)
    takes = _first(takes, count)
    for row in takes.nonzero()[0].tolist():
        _take_room(cluster, row, {name: amount * takes.item(row) for name, amount in needs.items()})
    return count


def count_replacements(
    baseline: Baseline, change: Change, makes_like: Callable[[Pod], bool]
) -> tuple[Change, list[PodImpact]]:
    """For nodes that are lost, down or cordoned. Gives what is left to play, and the pods that it has moved."""
    cluster = baseline.cluster
    leaving = [*change.evictions, *(pod for name in change.lost_nodes for pod in cluster.pods_on(name))]
    if len(leaving) + sum(len(cluster.pods_on(name)) for name in change.down_nodes) <= MAX_PLAYED:
        return change, []
    due = {it.pod.uid: it for it in Outage(baseline, change.down_nodes).impacts() if it.seconds is not None}
    leaving += [impact.pod for impact in due.values()]
    evicted = {pod.uid for pod in change.evictions}
    closed = {*change.lost_nodes, *change.down_nodes, *(it.name for it in change.nodes)}
    kinds: dict[Hashable, bool] = {}
    alike: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for pod in leaving:
        if (kind := (pod.owner, pod.shape, pod.labels, pod.claims, is_ready(pod), pod.empty_dir)) not in kinds:
            kinds[kind] = (
                is_countable(baseline, pod)
                and _is_simply_replaced(baseline, pod, pod.uid in evicted)
                and makes_like(pod)
            )
        if kinds[kind] and not pod.resize:
            shape = pod.shape
            alike[shape.priority, baseline.schedulers.profile_of(pod), shape.tolerations, shape.nodes].append(pod)

    def suitable_rows(pod: Pod) -> list[int]:
        rows = _lasting_nodes(baseline, replace(pod, demand=Demand())).nonzero()[0]
        return [row for row in rows.tolist() if cluster.nodes[row].name not in closed]

    taken, counted = defaultdict[int, Counter[str]](Counter), list[Pod]()
    # They come in no fixed order, so take the worst: those with many nodes to choose from crowd those with few.
    groups = [(suitable_rows(group[0]), group) for group in alike.values()]
    for rows, group in sorted(groups, key=lambda pair: (-pair[1][0].shape.priority, -len(pair[0]))):
        counted += _spread(cluster, group, rows, taken)
    for pod in counted:
        cluster.remove(pod)
    for row, amounts in taken.items():
        _take_room(cluster, row, amounts)
    seconds = ORPHANS_DELETED_AFTER if change.lost_nodes else 0
    impacts = [due.get(pod.uid) or PodImpact(pod, seconds, "") for pod in counted]
    return edited(change, evictions=[pod for pod in change.evictions if pod.uid in cluster.placed]), impacts


def _is_simply_replaced(baseline: Baseline, pod: Pod, is_evicted: bool) -> bool:
    """Whether it goes with no harm and may be made again, and its place matters to no other pod."""
    key, quotas = baseline.index.key_of(pod), baseline.quotas_in(pod.namespace)
    budgets = [baseline.cluster.budgets[it.uid].status for it in baseline.budget_index.covering(pod) if is_evicted]
    return (
        key.kind in ("Deployment", "ReplicaSet")
        and not (
            pod.empty_dir or pod.shape.affinity or pod.shape.anti_affinity or any(it.hard for it in pod.shape.spread)
        )
        and not any(baseline.cluster.index.terms_matching(pod))
        and not tolerates(pod.shape.tolerations, CORDON if is_evicted else BARRING)
        and len(budgets) <= 1
        and all(status and status.disruptions_allowed for status in budgets)
        and not (quotas and Quotas(baseline.quotas_in).admit(pod))
    )


def _lasting_nodes(baseline: Baseline, pod: Pod) -> Mask:
    """Those that admit a pod like this one, hold no room against it, and would not evict it."""
    cluster = baseline.cluster
    mask = Decision(cluster, replace(pod, node_name=""), baseline.schedulers.profile_of(pod), rank=False).feasible.mask
    held = [name for it in baseline.reservations for name in it.pods_on] if baseline.schedulers.serves(pod) else []
    mask = mask & ~cluster.nodes.names().among(held) if held else mask
    return mask & found.unbounded if (found := stays(cluster.nodes, pod.shape.tolerations)) else mask


def _take_room(cluster: Cluster, row: int, amounts: Mapping[str, int]) -> None:
    node = cluster.nodes[row]
    less = {name: node.allocatable.get(name, 0) - amount for name, amount in amounts.items()}
    cluster.put(replace(node, allocatable=node.allocatable | less))


def _evenly(cluster: Cluster, pod: Pod, spread: Spread, room: Ints) -> Ints:
    """As many in each domain, which leaves the skew as it is."""
    domains = cluster.nodes.domains(spread.topology_key)
    selected = selected_nodes(cluster.nodes, pod.shape.nodes if spread.honors_affinity else ANY_NODE)
    eligible = np.unique(domains.ids[selected & domains.members])
    takes = np.zeros_like(room)
    if len(eligible) >= max(spread.min_domains, 1):
        matching = cluster.index.count(PodMatch(spread.selector, frozenset({pod.namespace})), terminating_too=False)
        # The fullest domain gets no replica until the others have caught up.
        each = int(np.bincount(domains.ids, room).take(eligible).min() - matching.by_domain(domains).max()) - 1
        for domain in eligible.tolist() if each > 0 else ():
            takes += _first(room * (domains.ids == domain), each)
    return takes


def _first(room: Ints, count: int) -> Ints:
    """Of `count` replicas, how many each row gets if the rows are filled in order."""
    before: Ints = room.cumsum() - room
    return np.clip(count - before, 0, room)


def _spread(cluster: Cluster, pods: list[Pod], rows: list[int], taken: defaultdict[int, Counter[str]]) -> list[Pod]:
    """Each goes to the node with the largest share left, as the scheduler would have it, if it fits there."""
    names = {PODS, *(name for pod in pods for name, _ in pod.demand.requests)}
    free = {name: cluster.usage.resource(name).free.tolist() for name in names}

    def entry(row: int) -> tuple[float, int]:
        room, used = cluster.nodes[row].allocatable, taken.get(row, _NOTHING)
        return -min((free[name][row] - used.get(name, 0)) / (room.get(name) or 1) for name in names), row

    emptiest, placed = sorted(map(entry, rows)), []
    for pod in pods if emptiest else ():
        row, needs = emptiest[0][1], {PODS: 1, **dict(pod.demand.requests)}
        if all(amount <= free[name][row] - taken[row][name] for name, amount in needs.items()):
            taken[row].update(needs)
            heapq.heapreplace(emptiest, entry(row))
            placed.append(pod)
    return placed
