"""Which nodes can serve some claims, worked out again only for the nodes whose devices have changed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scheduler.model.device_claims import MAX_ALTERNATIVES, Alternative, ClaimSpec
from scheduler.model.devices import DeviceClass
from scheduler.placement.rules.devices.extended_resources import ServedRequest, claim_on
from scheduler.placement.rules.devices.inventory import DeviceGroup, Inventory
from scheduler.placement.rules.devices.node_allocator import NodeAllocator, Refusal, selectors_of
from scheduler.placement.rules.devices.search import first_solution
from scheduler.placement.state.arrays import Ints, Mask, Recent
from scheduler.placement.state.cluster import Cluster

SCORES_ALTERNATIVES = (1, 35)
QUICK_LOOK = 32  # So many nodes can be judged, or pools indexed, without a pause.
_PASSES = 4
_WORK_A_NODE, _WORK_AN_EVALUATION = 30, 100  # As `Cluster.work` counts it.


class DeviceNeeds(NamedTuple):
    """All that a pod needs allocated. The replicas of a workload have equal needs."""

    specs: tuple[ClaimSpec, ...] = ()
    served: tuple[ServedRequest, ...] = ()

    def alternatives(self) -> Iterator[Alternative]:
        yield from (item for spec in self.specs for alternatives in spec.requests for item in alternatives)
        yield from (Alternative(item.request.resource, item.class_name, item.request.amount) for item in self.served)


class NodeVerdicts:
    """Each node's answer to some needs. It holds for as long as the DeviceClasses stay as they are."""

    def __init__(
        self, cluster: Cluster, inventory: Inventory, classes: Mapping[str, DeviceClass], needs: DeviceNeeds
    ) -> None:
        self._cluster = cluster
        self._inventory = inventory
        self._classes = classes
        self._needs = needs
        self._selectors = {selectors_of(item, classes) for item in needs.alternatives()}
        has_alternatives = any("/" in items[0].name for spec in needs.specs for items in spec.requests)
        self._is_scored = has_alternatives and cluster.kube_version >= SCORES_ALTERNATIVES
        self._answers = Recent(64)
        self._numbers: dict[Refusal | None, int] = {None: 0}
        self._refusals: Ints = np.zeros(0, dtype=np.int64)  # Each row's, by its number.
        self._versions: Ints = np.zeros(0, dtype=np.int64)  # The inventory's, when the row was judged.
        self._points: Ints = np.zeros(0, dtype=np.int64)

    def allocator(self, row: int) -> NodeAllocator:
        cluster, specs = self._cluster, self._needs.specs
        if self._needs.served and (extended := claim_on(cluster.nodes[row], self._needs.served)):
            specs = (*specs, extended.spec)
        groups = self._inventory.groups_on(row)
        return NodeAllocator(specs, self._classes, groups, self._inventory.uses, cluster.kube_version)

    def stale_rows(self) -> list[int]:
        versions = self._inventory.versions()
        if (missing := len(versions) - len(self._versions)) > 0:
            self._versions = np.pad(self._versions, (0, missing), constant_values=-1)
            self._refusals, self._points = np.pad(self._refusals, (0, missing)), np.pad(self._points, (0, missing))
        rows: list[int] = ((versions != self._versions) & self._cluster.nodes.present).nonzero()[0].tolist()
        return rows

    def judge_in_steps(self) -> Iterator[None]:
        """A shared device that is taken during a pause calls for another pass."""
        for _ in range(_PASSES):
            rows = self.stale_rows()
            yield from self._judge_in_steps(rows)
            if len(rows) <= QUICK_LOOK:
                return

    def _judge_in_steps(self, rows: list[int]) -> Iterator[None]:
        cluster = self._cluster
        for row in rows:
            for group in self._inventory.groups_on(row) if cluster.nodes.present[row] else ():
                for expressions in self._selectors:
                    for _ in group.select_in_steps(expressions):
                        cluster.work += _WORK_AN_EVALUATION
                        yield
            if cluster.nodes.present[row]:
                self._judge(row)
                yield

    def refusals(self) -> list[tuple[Refusal, Mask]]:
        self._judge_all()
        found = [(refusal, self._refusals == number) for refusal, number in self._numbers.items() if refusal]
        return [(refusal, nodes) for refusal, nodes in found if (nodes & self._cluster.nodes.present).any()]

    def admits(self, row: int) -> bool:
        if row in self.stale_rows():
            self._judge(row)
        return not self._refusals[row]

    def admits_some(self) -> bool:
        self._judge_all()
        return bool((self._cluster.nodes.present & (self._refusals == 0)).any())

    def points(self) -> Ints:
        """For each row that can serve the claims: how early the alternatives are that it would use."""
        self._judge_all()
        return self._points

    def _judge_all(self) -> None:
        for row in self.stale_rows():
            self._judge(row)

    def _judge(self, row: int) -> None:
        """Nodes that reach the same matching devices share an answer: taking one such device concerns them all."""
        groups = [group for group in self._inventory.groups_on(row) if self._matters(group)]
        extended = self._needs.served and claim_on(self._cluster.nodes[row], self._needs.served)
        key = extended, *groups, *[(group.taken, group.changes) for group in groups]
        self._refusals[row], self._points[row] = self._answers.remember(key, lambda: self._answer(row))
        self._versions[row] = self._inventory.versions()[row]
        self._cluster.work += _WORK_A_NODE

    def _matters(self, group: DeviceGroup) -> bool:
        is_sound = group.pool.is_complete and not group.pool.duplicate
        return not is_sound or any(any(group.selected(expressions)) for expressions in self._selectors)

    def _answer(self, row: int) -> tuple[int, int]:
        allocator, points = self.allocator(row), 0
        refusal = allocator.refusal()
        if self._is_scored and not refusal:
            choices = zip(allocator.requests, first_solution(allocator.problem) or (), strict=False)
            points = sum(points_of(items, items[choice.rank].name) for items, choice in choices)
        return self._numbers.setdefault(refusal, len(self._numbers)), points


def points_of(alternatives: tuple[Alternative, ...], chosen: str) -> int:
    """Each later alternative earns one fewer. A request with no `firstAvailable` earns none."""
    names = [item.name for item in alternatives]
    return MAX_ALTERNATIVES - names.index(chosen) if "/" in chosen and chosen in names else 0
