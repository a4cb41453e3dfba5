"""How many more replicas of a workload fit with nobody preempted, and what then runs out."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from scheduler.commands.capacity.room import is_countable, take_room, takes_only_room
from scheduler.commands.explain.targets import KIND_BY_WORD
from scheduler.forecast.admission.quota import Quota, Quotas
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.result import FindingKind, Forecast, Unchecked
from scheduler.model.errors import UserError
from scheduler.model.pod import Pod
from scheduler.model.terms import ANY_NODE, PodMatch, Spread
from scheduler.placement.decision import Decision
from scheduler.placement.profile import Profile
from scheduler.placement.rules.node_affinity import selected_nodes
from scheduler.placement.state.arrays import Ints
from scheduler.placement.state.cluster import Cluster
from scheduler.workloads.owners import WorkloadKey

# Where only room decides, so many replicas are played through the forecast, and those before them are counted.
PLAYED = 200
_MAX_STEP = 4096


@dataclass
class Headroom:
    workload: WorkloadKey
    replicas: int  # Now.
    more: int
    runs_out: list[str]  # Resources, rules or "quota", the one that closes the most nodes first.
    why: str  # What the next replica is told.
    unchecked: list[Unchecked]


def parse_workload(text: str) -> tuple[str, str]:
    """The kind and the name in `deploy/web`."""
    word, _, name = text.partition("/")
    if not name or (kind := KIND_BY_WORD.get(word.lower().partition(".")[0])) is None:
        raise UserError(f"{text!r}: expected a workload, such as deployment/web or statefulset/db")
    return kind, name


def more_replicas(forecaster: Forecaster, change: Change, key: WorkloadKey) -> Headroom:
    """`change` is made first, and may be what creates the workload."""
    cluster = forecaster.cluster
    with forecaster.what_if():
        forecaster.apply(change)
        if (replicas := forecaster.replicas(key)) is None:
            raise UserError(f"there is no {key} in namespace {key.namespace}")
        first = forecaster.ask(Change(scales={key: replicas + 1}), preempts=False, replay=False)
        pod = next((it.pod for it in reversed(first.placements) if it.workload == key and it.lasts), None)
        counted = _count_in(cluster, pod, forecaster.schedulers.profile_of(pod)) if pod else 0
        wanted, step = replicas, 1
        while True:
            wanted, step = wanted + step, min(4 * step, _MAX_STEP)
            last = forecaster.apply(Change(scales={key: wanted}), preempts=False)
            failed = [it for it in last.placements if it.workload == key and not it.lasts]
            running = sum(it.uid in cluster.placed for it in forecaster.pods_of(key))
            running -= sum(it.node is not None for it in failed)  # Placed only to be evicted.
            running -= sum(
                it.count for it in last.findings if (it.kind, it.workload) == (FindingKind.CANNOT_START, key)
            )
            if running < wanted:
                more = max(running + counted - replicas, 0)
                return Headroom(key, replicas, more, *_limit(forecaster, last, key), first.unchecked)


def headroom_document(headroom: Headroom) -> dict[str, object]:
    return {
        "namespace": headroom.workload.namespace,
        "workload": str(headroom.workload),
        "replicas": headroom.replicas,
        "more": headroom.more,
        "runsOut": headroom.runs_out,
        "why": headroom.why,
    }


def _limit(forecaster: Forecaster, forecast: Forecast, key: WorkloadKey) -> tuple[list[str], str]:
    cluster = forecaster.cluster
    for pod in forecaster.pods_of(key):
        if pod.uid not in cluster.placed and not pod.node_name:
            decision = Decision(cluster, pod, forecaster.schedulers.profile_of(pod), rank=False)
            if not len(decision.feasible.rows):
                return _what_runs_out(decision), decision.summary()
    if refusal := _quotas(cluster, key.namespace).admit(pods[0]) if (pods := forecaster.pods_of(key)) else "":
        return ["quota"], refusal
    messages = [it.message for it in forecast.findings if it.workload == key]
    messages += [it.message for it in forecast.placements if it.workload == key and it.message]
    return [], messages[0] if messages else "its controller makes no more pods that last"


def _what_runs_out(decision: Decision) -> list[str]:
    """Only the nodes count that the pod could have if they were empty, if there are any."""
    present = decision.cluster.nodes.present
    suitable = present.copy()
    for block in decision.blocks:
        if block.nodes is not None and not block.preemption_may_help:
            suitable &= ~block.nodes
    among, closed = suitable if suitable.any() else present, Counter[str]()
    for block in decision.blocks:
        closed[block.resource or block.rule] += int(
            np.count_nonzero(among if block.nodes is None else among & block.nodes)
        )
    return [name for name, _ in (+closed).most_common()]


def _count_in(cluster: Cluster, pod: Pod, profile: Profile) -> int:
    """Takes room and quota out of the table for replicas that are sure to fit, and returns their number."""
    takes = _sure_to_fit(cluster, pod, profile)
    quotas, count = _quotas(cluster, pod.namespace), int(takes.sum())
    if quotas.count(pod, 0):
        count = next((number for number in range(count) if quotas.admit(pod)), count)
        for quota in list(quotas.updated()):
            cluster.put(quota)
    needs = dict(need for rule in profile.filters for need in rule.needs(pod))
    for row in takes.nonzero()[0].tolist():
        take_room(cluster, row, {name: amount * takes.item(row) for name, amount in needs.items()})
    return count


def _sure_to_fit(cluster: Cluster, pod: Pod, profile: Profile) -> Ints:
    """By row. All zero if a replica can affect the next other than by its requests, or by one spread constraint."""
    nothing = np.zeros(cluster.nodes.size, dtype=np.int64)
    spreads = [it for it in pod.shape.spread if it.hard and it.selector.matches(pod.labels)]
    needs = [need for rule in profile.filters for need in rule.needs(pod)]
    has_own_terms = any(it.pods.selector.matches(pod.labels) for it in pod.shape.affinity + pod.shape.anti_affinity)
    if (
        len(spreads) > 1
        or has_own_terms
        or pod.node_name
        or not (needs and takes_only_room(pod) and is_countable(profile))
    ):
        return nothing
    if spreads:
        others = tuple(it for it in pod.shape.spread if it is not spreads[0])
        pod = replace(pod, shape=replace(pod.shape, spread=others))
    feasible = Decision(cluster, pod, profile, rank=False).feasible.mask
    room: Ints = feasible * np.min([cluster.usage.resource(name).free // amount for name, amount in needs], axis=0)
    if room.sum() <= PLAYED:
        return nothing
    return _evenly(cluster, pod, spreads[0], room) if spreads else _first(room, int(room.sum()) - PLAYED)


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


def _quotas(cluster: Cluster, namespace: str) -> Quotas:
    quotas = [quota for quota in cluster.records(Quota) if quota.namespace == namespace]
    return Quotas(lambda _: quotas)
