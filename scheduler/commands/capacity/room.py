"""Counts pods in by arithmetic, where a large question would take the forecast too long."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping

from msgspec.structs import replace

from scheduler.forecast.result import Unchecked
from scheduler.model.demand import Demand
from scheduler.model.gang import gang_of
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.placement.decision import Decision
from scheduler.placement.profile import DEFAULT_PROFILE, Profile
from scheduler.placement.rules.pod_topology_spread import PodTopologySpread
from scheduler.placement.schedulers import Schedulers
from scheduler.placement.state.cluster import Cluster

# Of more pods than this, the forecast plays only those that need more than room, or that find none.
MAX_PLAYED = 5000
COUNTED = Unchecked("counted", "scores", "scores and quotas for the replicas that need only room, since so many move")

_BUILT_IN = frozenset(map(type, DEFAULT_PROFILE.filters))
_NOTHING: Mapping[str, int] = {}


def takes_only_room(pod: Pod) -> bool:
    """Whether its requests are all that it takes from a node."""
    return not (pod.claims or pod.disks or pod.device_claims or pod.shape.ports or gang_of(pod))


def is_countable(profile: Profile) -> bool:
    """Whether it adds no rule of its own by which one pod could keep out another."""
    defaults = (it for rule in profile.filters if isinstance(rule, PodTopologySpread) for it in rule.defaults)
    return all(type(rule) in _BUILT_IN for rule in profile.filters) and not any(it.hard for it in defaults)


def take_room(cluster: Cluster, row: int, amounts: Mapping[str, int]) -> None:
    node = cluster.nodes[row]
    less = {name: node.allocatable.get(name, 0) - amount for name, amount in amounts.items()}
    cluster.put(replace(node, allocatable=node.allocatable | less))


def count_in(cluster: Cluster, schedulers: Schedulers, pods: Iterable[Pod], lost: Collection[str]) -> list[Pod]:
    """Removes the ReplicaSet pods that need only room and find some, and takes that room from the other nodes."""
    countable = {profile: is_countable(profile) for profile in (*schedulers.profiles.values(), DEFAULT_PROFILE)}
    alike: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for pod in pods:
        shape, profile = pod.shape, schedulers.profile_of(pod)
        has_terms = shape.affinity or shape.anti_affinity or any(it.hard for it in shape.spread)
        is_replica = pod.owner is not None and pod.owner.kind == "ReplicaSet"
        if (
            is_replica
            and countable[profile]
            and takes_only_room(pod)
            and not (has_terms or any(cluster.index.terms_matching(pod)))
        ):
            alike[shape.priority, profile, shape.tolerations, shape.nodes].append(pod)

    def suitable_rows(pod: Pod) -> list[int]:
        weightless = replace(pod, node_name="", demand=Demand())
        rows = Decision(cluster, weightless, schedulers.profile_of(pod), rank=False).feasible.rows
        return [row for row in rows.tolist() if cluster.nodes[row].name not in lost]

    taken, counted = defaultdict[int, Counter[str]](Counter), list[Pod]()
    # They come in no fixed order, so take the worst: those with many nodes to choose from crowd those with few.
    groups = [(suitable_rows(group[0]), group) for group in alike.values()]
    for rows, group in sorted(groups, key=lambda pair: (-pair[1][0].shape.priority, -len(pair[0]))):
        counted += _spread(cluster, group, rows, taken)
    for pod in counted:
        cluster.remove(pod)
    for row, amounts in taken.items():
        take_room(cluster, row, amounts)
    return counted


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
