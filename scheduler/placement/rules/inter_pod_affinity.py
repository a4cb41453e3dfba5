"""Pod affinity and anti-affinity: the pod's own terms, and the terms of placed pods that select it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scheduler.model.pod import Pod
from scheduler.model.terms import PodTerm
from scheduler.placement.rule import MAX_SCORE, Block, Feasible, Rule
from scheduler.placement.state.arrays import Ints, Mask
from scheduler.placement.state.changes import Changes
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.counts import RowCounts
from scheduler.placement.state.pod_index import Role

_TABULATED_SPAN = 1024  # Up to here, looking scores up beats dividing.

_Located = list[tuple[PodTerm, RowCounts]]


@dataclass(frozen=True)
class InterPodAffinity(Rule):
    name = "InterPodAffinity"
    cross_node = True

    hard_affinity_weight: int = 1

    def filter(self, cluster: Cluster, pod: Pod) -> Iterator[Block]:
        index = cluster.index
        if pod.shape.affinity:
            yield self._affinity_unmet(cluster, pod)
        if own := [(term, index.count(term.pods)) for term in pod.shape.anti_affinity]:
            yield from self._anti_affinity_broken(
                cluster, own, "node(s) didn't match pod anti-affinity rules", "{place} already has a pod with {pods}"
            )
        if theirs := [(held.term, at) for held, at in index.terms_matching(pod) if held.role is Role.ANTI_AFFINITY]:
            reason = "node(s) didn't satisfy existing pods anti-affinity rules"
            yield from self._anti_affinity_broken(
                cluster, theirs, reason, "a pod in {place} keeps out pods with {pods}"
            )

    def queueing_hint(self, cluster: Cluster, pod: Pod, changes: Changes) -> bool:
        terms = pod.shape.affinity + pod.shape.anti_affinity
        return (
            changes.topology
            or changes.anti_affinity_left
            or any(cluster.index.covers(term.pods, *labelled) for term in terms for labelled in changes.pod_labels)
        )

    def depends_on(self, cluster: Cluster, pod: Pod) -> Callable[[Pod], bool]:
        covers, own = cluster.index.covers, pod.shape.affinity + pod.shape.anti_affinity

        def repels(other: Pod) -> bool:
            terms = other.shape.anti_affinity
            return bool(terms) and any(covers(term.pods, pod.namespace, pod.labels) for term in terms)

        def matters(other: Pod) -> bool:
            return any(covers(term.pods, other.namespace, other.labels) for term in own) or repels(other)

        return matters if own else repels

    def score(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Ints | int | None:
        index = cluster.index
        weighted = [(weight, term, index.count(term.pods)) for weight, term in pod.shape.preferred_pods]
        for held, holders in index.terms_matching(pod):
            if held.role is not Role.ANTI_AFFINITY:
                weighted.append(
                    (held.weight if held.role is Role.PREFERRED else self.hard_affinity_weight, held.term, holders)
                )
        by_key: dict[str, Ints] = {}
        for weight, term, counts in weighted:
            if counts.by_row:
                key = term.topology_key
                amounts = counts.by_domain(cluster.nodes.domains(key))
                amounts = amounts if weight == 1 else weight * amounts
                by_key[key] = by_key[key] + amounts if key in by_key else amounts
        if not by_key:
            return None
        first, *others = (amounts.take(cluster.nodes.domains(key).ids) for key, amounts in by_key.items())
        raw: Ints = sum(others, first)
        least, most = feasible.lowest(raw), feasible.highest(raw)
        if most == least:
            return 0
        if most - least > _TABULATED_SPAN:
            return _scaled(raw - least, most - least)
        return _score_table(most - least).take(raw - least, mode="clip")

    def _affinity_unmet(self, cluster: Cluster, pod: Pod) -> Block:
        terms = pod.shape.affinity
        matching = cluster.index.count(*(term.pods for term in terms))
        domains = [cluster.nodes.domains(term.topology_key) for term in terms]
        present = [matching.by_domain(each) > 0 for each in domains]
        # A pod that matches its own terms may go anywhere while no other matches, or its group could never start.
        is_first = not any(each.any() for each in present) and all(
            cluster.index.covers(term.pods, pod.namespace, pod.labels) for term in terms
        )
        met = [each.members if is_first else has.take(each.ids) for each, has in zip(domains, present, strict=True)]

        def detail(row: int) -> str:
            key = next(term.topology_key for term, mask in zip(terms, met, strict=True) if not mask[row])
            if key not in cluster.nodes[row].labels:
                return f"the node has no label {key}"
            wanted = " and ".join(str(term.pods.selector) for term in terms)
            return f"{_place(cluster, row, key)} has no pod with {wanted}"

        return Block(self.name, "node(s) didn't match pod affinity rules", ~np.logical_and.reduce(met), detail)

    def _anti_affinity_broken(self, cluster: Cluster, located: _Located, reason: str, wording: str) -> Iterator[Block]:
        rejected: Mask | None = None
        for term, counts in located:
            if counts.by_row:
                domains = cluster.nodes.domains(term.topology_key)
                occupied = counts.occupied(domains).take(domains.ids)
                rejected = occupied if rejected is None else rejected | occupied

        def detail(row: int) -> str:
            def is_occupied(term: PodTerm, counts: RowCounts) -> bool:
                domains = cluster.nodes.domains(term.topology_key)
                return bool(counts.by_domain(domains)[domains.ids[row]])

            term = next(term for term, counts in located if is_occupied(term, counts))
            return wording.format(place=_place(cluster, row, term.topology_key), pods=term.pods.selector)

        if rejected is not None:
            yield Block(self.name, reason, rejected, detail, preemption_may_help=True)


def _scaled(amounts: Ints, span: int) -> Ints:
    # In floats and in this order, for kube-scheduler's rounding: 29 of 100 gives 28.
    return (MAX_SCORE * (amounts / span)).astype(np.int64)


@lru_cache(maxsize=256)
def _score_table(span: int) -> Ints:
    return _scaled(np.arange(span + 1), span)


def _place(cluster: Cluster, row: int, key: str) -> str:
    return f"{key}={cluster.nodes[row].labels[key]}"
