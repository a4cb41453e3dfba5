"""Topology spread: keep the number of matching pods even across zones, nodes or any other label."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler.model.labels import EVERYTHING, HOSTNAME, ZONE, equal_to
from scheduler.model.pod import Pod
from scheduler.model.terms import ANY_NODE, PodMatch, Spread
from scheduler.placement.rule import MAX_SCORE, Block, Feasible, Rule
from scheduler.placement.rules.node_affinity import selected_nodes
from scheduler.placement.rules.taint_toleration import barred_nodes
from scheduler.placement.state.arrays import Ints, Mask, Rows
from scheduler.placement.state.changes import Changes
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.counts import RowCounts
from scheduler.placement.state.nodes import Domains, NodeTable

SYSTEM_DEFAULTS = (Spread(HOSTNAME, 3, EVERYTHING), Spread(ZONE, 5, EVERYTHING))

_EMPTY_SELECTOR_COUNTS = (1, 38)  # Before, kube-scheduler counts no pod for an empty selector.
_SKEWED = "node(s) didn't match pod topology spread constraints"


class _Topology(NamedTuple):
    ids: Rows  # Each node's domain.
    counted: Domains  # The same, but only for the nodes whose pods count.
    eligible: Rows  # The domains that have such a node.
    unlabelled: Mask


@dataclass(frozen=True)
class PodTopologySpread(Rule):
    name = "PodTopologySpread"
    cross_node = True

    # For a pod with no constraints of its own. Their selector is that of its Services and its controller.
    defaults: tuple[Spread, ...] = SYSTEM_DEFAULTS

    def filter(self, cluster: Cluster, pod: Pod) -> Iterator[Block]:
        constraints = self._constraints(cluster, pod, hard=True)
        keys = tuple(constraint.topology_key for constraint in constraints)
        for constraint in constraints:
            yield from self._blocks_of(cluster, pod, constraint, keys)

    def queueing_hint(self, cluster: Cluster, pod: Pod, changes: Changes) -> bool:
        if changes.topology or (changes.groupings and not pod.shape.spread):
            return True
        return any(
            namespace == pod.namespace and constraint.selector.matches(labels)
            for constraint in self._constraints(cluster, pod, hard=True)
            for namespace, labels in changes.pod_labels
        )

    def depends_on(self, cluster: Cluster, pod: Pod) -> Callable[[Pod], bool] | None:
        if not (selectors := [constraint.selector for constraint in self._constraints(cluster, pod, hard=True)]):
            return None
        return lambda other: other.namespace == pod.namespace and any(it.matches(other.labels) for it in selectors)

    def score(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Ints | int | None:
        if not (constraints := self._constraints(cluster, pod, hard=False)):
            return None
        nodes = cluster.nodes
        # Under the system's defaults a node may lack a key. Otherwise such a node is ignored, and scores 0.
        lenient = not pod.shape.spread and self.defaults is SYSTEM_DEFAULTS
        keys = () if lenient else tuple(constraint.topology_key for constraint in constraints)
        scored = Feasible(feasible.mask & _labelled(nodes, keys)) if keys else feasible
        if not scored.count:
            return 0
        penalties = np.full(nodes.size, 0.0)
        for constraint in constraints:
            topology, counts = _topology(nodes, pod, constraint, keys), _count(cluster, pod, constraint)
            if constraint.topology_key == HOSTNAME:
                counted = nodes.one_domain_each()
                ids, size = counted.ids, scored.count
            else:
                counted, ids = topology.counted, topology.ids
                size = int(np.count_nonzero(np.bincount(scored.of(ids))))
            penalty = (counts.by_domain(counted) * math.log(size + 2) + (constraint.max_skew - 1)).take(ids)
            penalty[topology.unlabelled] = 0
            penalties += penalty
        raw = (penalties + 0.5).astype(np.int64)
        least, most = scored.lowest(raw), scored.highest(raw)
        score = MAX_SCORE * (most + least - raw) // most if most else np.full(nodes.size, MAX_SCORE)
        return score * scored.mask if keys else score

    def _constraints(self, cluster: Cluster, pod: Pod, *, hard: bool) -> list[Spread]:
        if pod.shape.spread:
            return [_with_own_labels(item, pod) for item in pod.shape.spread if item.hard == hard]
        defaults = [item for item in self.defaults if item.hard == hard]
        if not defaults or not (selector := cluster.groupings.siblings(pod)).requirements:
            return []
        return [replace(item, selector=selector) for item in defaults]

    def _blocks_of(self, cluster: Cluster, pod: Pod, constraint: Spread, keys: tuple[str, ...]) -> Iterator[Block]:
        key = constraint.topology_key
        topology = _topology(cluster.nodes, pod, constraint, keys)
        counts = _count(cluster, pod, constraint).by_domain(topology.counted)
        enough_domains = len(topology.eligible) >= max(constraint.min_domains, 1)
        floor = int(counts.take(topology.eligible).min()) if enough_domains else 0
        own = constraint.selector.matches(pod.labels)
        skewed = (counts > floor + constraint.max_skew - own).take(topology.ids)

        def detail(row: int) -> str:
            count = int(counts[topology.ids[row]]) + own
            against = (
                f"the emptiest has {floor}" if enough_domains else f"minDomains {constraint.min_domains} is not met"
            )
            return (
                f"{key}={cluster.nodes[row].labels[key]} would have {count} with {constraint.selector}, {against}, "
                f"and maxSkew is {constraint.max_skew}"
            )

        missing = f"{_SKEWED} (missing required label)"
        yield Block(self.name, missing, topology.unlabelled, lambda row: f"the node has no label {key}")
        yield Block(self.name, _SKEWED, skewed & ~topology.unlabelled, detail, preemption_may_help=True)


def _with_own_labels(constraint: Spread, pod: Pod) -> Spread:
    own = {key: pod.labels[key] for key in constraint.match_label_keys if key in pod.labels}
    return replace(constraint, selector=constraint.selector & equal_to(own)) if own else constraint


def _count(cluster: Cluster, pod: Pod, constraint: Spread) -> RowCounts:
    if not constraint.selector.requirements and cluster.kube_version < _EMPTY_SELECTOR_COUNTS:
        return RowCounts()
    return cluster.index.count(PodMatch(constraint.selector, frozenset({pod.namespace})), terminating_too=False)


def _labelled(nodes: NodeTable, keys: tuple[str, ...]) -> Mask:
    masks = (nodes.domains(key).members for key in keys)
    return nodes.derived(("labelled", keys), lambda: reduce(and_, masks, nodes.present))


def _topology(nodes: NodeTable, pod: Pod, constraint: Spread, required_keys: tuple[str, ...]) -> _Topology:
    key = constraint.topology_key
    selection = pod.shape.nodes if constraint.honors_affinity else ANY_NODE
    tolerations = pod.shape.tolerations if constraint.honors_taints else None

    def build() -> _Topology:
        column = nodes.label(key)
        unlabelled = column.ids == 0
        # Where a missing label is allowed at all, kube-scheduler reads it as "".
        ids = np.where(unlabelled, column.id_of.get("", len(column.id_of)), column.ids)
        counted = _labelled(nodes, required_keys) & selected_nodes(nodes, selection)
        if tolerations is not None:
            counted &= ~barred_nodes(nodes, tolerations)
        return _Topology(
            ids, Domains(ids * counted, len(column.id_of) + 1), np.bincount(ids[counted]).nonzero()[0], unlabelled
        )

    return nodes.derived((PodTopologySpread.name, key, required_keys, selection, tolerations), build)
