"""What a forecast is asked about."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from scheduler.forecast.harms import Caution, Harm
from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey
from scheduler.workloads.workload import Workload


@dataclass(frozen=True)
class Change:
    """Things that are done to a cluster at one time."""

    nodes: Sequence[Node] = ()  # Edited or added, as they would be afterwards.
    lost_nodes: Sequence[str] = ()  # Deleted, and their pods with them.
    evictions: Sequence[Pod] = ()  # Put to the Eviction API again and again, until all have gone or none can.
    spared: Mapping[str, str] = field(default_factory=dict)  # By UID: why a pod on those nodes is not evicted.
    workloads: Sequence[Workload] = ()  # Applied.
    pods: Sequence[Pod] = ()  # Created.
    scales: Mapping[WorkloadKey, int] = field(default_factory=dict)
    objects: Sequence[Record] = ()  # Other applied objects, such as claims and quotas. The table has them already.
    ignores_budgets: bool = False  # The evictions are plain deletes.
    _: KW_ONLY
    down_nodes: Sequence[str] = ()  # They stop answering, and stay in the API.
    # By UID, counted from 1: such an eviction waits until those of lower steps, or of none, have been replaced.
    steps: Mapping[str, int] = field(default_factory=dict)
    unchanged: Sequence[WorkloadKey] = ()  # Applied to no effect.
    deletions: Sequence[WorkloadKey] = ()  # Of workloads, pods and namespaces.
    # A release's hooks, in order. Each runs to its end, before all the rest or after it.
    first: Sequence["Change"] = ()
    last: Sequence["Change"] = ()
    findings: Sequence[Harm | Caution] = ()  # What is known without playing it, such as what the API server refuses.

    @property
    def node_names(self) -> list[str]:
        return [*(node.name for node in self.nodes), *self.lost_nodes, *self.down_nodes]

    def __add__(self, other: "Change") -> "Change":
        """Both at once. Where both edit a node, the other has the last word."""
        return Change(
            list({node.name: node for node in (*self.nodes, *other.nodes)}.values()),
            [*self.lost_nodes, *other.lost_nodes],
            [*self.evictions, *other.evictions],
            {**self.spared, **other.spared},
            [*self.workloads, *other.workloads],
            [*self.pods, *other.pods],
            {**self.scales, **other.scales},
            [*self.objects, *other.objects],
            self.ignores_budgets or other.ignores_budgets,
            down_nodes=[*self.down_nodes, *other.down_nodes],
            steps={**self.steps, **other.steps},
            unchanged=[*self.unchanged, *other.unchanged],
            deletions=[*self.deletions, *other.deletions],
            first=[*self.first, *other.first],
            last=[*self.last, *other.last],
            findings=[*self.findings, *other.findings],
        )


NO_CHANGE = Change()
