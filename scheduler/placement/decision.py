"""One pod against every node: which are blocked and why, how the rest score, and which is best."""

import math
from collections import Counter
from random import Random

import numpy as np

from scheduler.model.pod import Pod
from scheduler.placement.profile import DEFAULT_PROFILE, Profile
from scheduler.placement.rule import Block, Feasible, RuleFailed
from scheduler.placement.rules.taint_eviction import stays
from scheduler.placement.state.arrays import Ints, Mask, Rows
from scheduler.placement.state.cluster import Cluster

SCHEDULER_ERROR = "SchedulerError"
DECISION_WORK = 200  # As `Cluster.work` counts it.

_NO_ROWS: Rows = np.zeros(0, dtype=np.intp)


class Decision:
    """The filters and scores of one profile, applied to one pod.

    It reads the cluster's own columns, so ask it everything before the cluster changes.
    """

    def __init__(self, cluster: Cluster, pod: Pod, profile: Profile = DEFAULT_PROFILE, *, rank: bool = True) -> None:
        cluster.work += DECISION_WORK
        self.cluster = cluster
        self.pod = pod
        self.profile = profile
        self.blocks: list[Block] = []
        self.failure: RuleFailed | None = None  # Why a rule could not judge the pod.
        self.best: Rows = _NO_ROWS  # The rows that tie for first place.
        self.totals: Ints | None = None  # By row, less what all nodes get alike. Only the feasible rows mean anything.
        self._scores: list[tuple[str, int, Ints | int]] = []
        try:
            self.feasible = self._filter()
        except RuleFailed as failure:
            self._fail(failure)
        if rank:
            self.rank()

    @property
    def error(self) -> str:
        return str(self.failure or "")

    def reject(self, block: Block) -> None:
        """Rule out more nodes, before `rank`."""
        self.blocks.append(block)
        self.feasible = Feasible(self.feasible.mask & (block.nodes is not None and ~block.nodes))

    def rank(self) -> None:
        try:
            if self.feasible.count:
                self.best = self._rank()
        except RuleFailed as failure:
            self._fail(failure)

    def choose(self, rng: Random | None = None) -> str | None:
        """The best node. A tie is settled at random, as by kube-scheduler, or without `rng` by name."""
        nodes = self.cluster.nodes
        if not len(self.best):
            return None
        if rng is None:
            return min(nodes[row].name for row in self.best.tolist())
        return nodes[self.best[rng.randrange(len(self.best))]].name

    def runner_up(self, row: int) -> tuple[str, int] | None:
        """The best node other than this one, and by how many points it trails."""
        if (totals := self.totals) is None or self.feasible.count < 2:
            return None
        if len(best := self.best) > 1:
            second = best.item(0 if best.item(0) != row else 1)
        else:
            own, totals[row] = totals.item(row), -1
            second = _highest_row(totals, self.feasible.mask)
            totals[row] = own
        return self.cluster.nodes[second].name, totals.item(row) - totals.item(second)

    def scores(self, row: int) -> dict[str, int]:
        """Each rule's weighted score for a feasible node."""
        return {
            rule: weight * (score if isinstance(score, int) else score.item(row))
            for rule, weight, score in self._scores
        }

    def blocks_on(self, row: int) -> list[Block]:
        return [block for block in self.blocks if block.nodes is None or block.nodes[row]]

    def evicts_after(self, row: int) -> float | None:
        """The seconds after which this node's taints would evict the pod, if they would."""
        found = stays(self.cluster.nodes, self.pod.shape.tolerations)
        return found.seconds.item(row) if found and found.seconds[row] < math.inf else None

    def blocking_rules(self) -> frozenset[str]:
        present = self.cluster.nodes.present
        return frozenset(block.rule for block in self.blocks if block.nodes is None or (block.nodes & present).any())

    def summary(self, *, hide_names: bool = False) -> str:
        """kube-scheduler's first sentence for a pod that fits nowhere, and the blocks' notes."""
        if self.failure:
            return self.failure.describe(hide_names=hide_names)
        if not (count := len(self.cluster.nodes)):
            return "no nodes available to schedule pods"
        whole = next((block.reason for block in self.blocks if block.nodes is None), None)
        reasons = whole or ", ".join(sorted(f"{nodes} {reason}" for reason, nodes in self._first_reasons().items()))
        notes = [block.note for block in self.blocks if block.note and not hide_names]
        return " ".join([f"0/{count} nodes are available: {reasons}.", *notes])

    def _fail(self, failure: RuleFailed) -> None:
        self.failure = failure
        self.blocks.append(Block(SCHEDULER_ERROR, str(failure), None, lambda row: str(failure)))
        self.feasible = Feasible(np.zeros_like(self.cluster.nodes.present))

    def _filter(self) -> Feasible:
        cluster, pod = self.cluster, self.pod
        rejected = ~cluster.nodes.present
        aborting: tuple[Block, ...] = ()
        for rule in self.profile.filters:
            for block in rule.filter(cluster, pod):
                self.blocks.append(block)
                if block.nodes is None:  # The pod may be too complex for the other rules: do not ask them.
                    return Feasible(np.zeros_like(rejected))
                if block.aborts:
                    aborting += (block,)
                else:
                    rejected |= block.nodes
        for block in aborting:
            if block.nodes is not None and (block.nodes & ~rejected).any():
                block.nodes = None
                return Feasible(np.zeros_like(rejected))
        return Feasible(~rejected)

    def _rank(self) -> Rows:
        cluster, pod, feasible = self.cluster, self.pod, self.feasible
        total: Ints | None = None
        for rule, weight in self.profile.scorers:
            if (score := rule.score(cluster, pod, feasible)) is None:
                continue
            self._scores.append((rule.name, weight, score))
            if isinstance(score, int):  # What all nodes get alike changes no rank.
                continue
            if total is None:
                total = score.copy() if weight == 1 else weight * score
            else:
                total += score if weight == 1 else weight * score
        self.totals = total = np.zeros(cluster.nodes.size, dtype=np.int64) if total is None else total
        contenders = feasible.mask
        if found := stays(cluster.nodes, pod.shape.tolerations):
            lasting = contenders & found.unbounded
            contenders = lasting if lasting.any() else contenders
        is_best: Mask = total == total.item(_highest_row(total, contenders))
        is_best &= contenders
        return is_best.nonzero()[0]

    def _first_reasons(self) -> Counter[str]:
        """kube-scheduler stops at a node's first blocker, except that it names every resource that is short."""
        reasons: Counter[str] = Counter()
        unexplained = self.cluster.nodes.present.copy()
        reached = unexplained
        previous = None
        for block in sorted(self.blocks, key=lambda block: not block.narrows):
            if block.nodes is not None:
                if not (previous and previous.rule == block.rule and (block.resource or block.alongside)):
                    reached = unexplained
                reasons[block.reason] += int(np.count_nonzero(reached & block.nodes))
                unexplained, previous = unexplained & ~block.nodes, block
        return +reasons


def _highest_row(totals: Ints, among: Mask) -> int:
    row = int(totals.argmax())  # Quick to find, and often one of those asked for.
    return row if among[row] else int(np.where(among, totals, -2).argmax())
