"""The pods that wait and fit nowhere. A run looks at one only if the change opens a node to it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from scheduler.forecast.node_controller import BARRING
from scheduler.model.gang import gang_of
from scheduler.model.pod import Pod
from scheduler.model.taints import CORDON, tolerates
from scheduler.placement.rule import Rule
from scheduler.placement.rules.node_affinity import NodeAffinity
from scheduler.placement.rules.node_resources_fit import NodeResourcesFit
from scheduler.placement.rules.node_unschedulable import NodeUnschedulable
from scheduler.placement.rules.taint_toleration import TaintToleration
from scheduler.placement.schedulers import Schedulers
from scheduler.placement.scheduling_state import SchedulingState, is_placeable
from scheduler.placement.state.cluster import Cluster

# What these say of a node depends on no other node, and on no other object.
_LOCAL_RULES = (NodeAffinity, NodeUnschedulable, TaintToleration, NodeResourcesFit)
_ROWS_CHECKED_SINGLY = 4


class _Stuck:
    """Like pods, which their local rules keep off every node."""

    def __init__(self, cluster: Cluster, schedulers: Schedulers, pods: list[Pod]) -> None:
        self.pods, self._cluster, self._pod = pods, cluster, pods[0]
        self._rules: list[Rule] = [it for it in schedulers.profile_of(pods[0]).filters if isinstance(it, _LOCAL_RULES)]
        self._needs = dict(need for rule in self._rules for need in rule.needs(pods[0]))

    def may_fit(self, rows: Sequence[int] | None = None) -> bool:
        """On one of these nodes, or on any. A preemptor is taken to be able to clear a node."""
        cluster, pod = self._cluster, self._pod
        may_preempt = min(cluster.priorities, default=2**31) < pod.shape.priority
        if rows is not None and len(rows) <= _ROWS_CHECKED_SINGLY and not may_preempt:
            return any(all(rule.may_admit(cluster, pod, row) for rule in self._rules) for row in rows)
        closed = ~cluster.nodes.present
        for block in (block for rule in self._rules for block in rule.filter(cluster, pod)):
            if block.nodes is None:
                return False
            if block.resource and may_preempt:
                closed |= block.nodes & (
                    cluster.usage.resource(block.resource).allocatable < self._needs[block.resource]
                )
            else:
                closed |= block.nodes
        return not (closed if rows is None else closed[rows]).all()


class Backlog:
    """Its pods stay stuck in whatever becomes of the table, as long as `opened` is told of each node that gains."""

    def __init__(self, cluster: Cluster, schedulers: Schedulers, is_served: Callable[[Pod], bool]) -> None:
        self._cluster = cluster
        nominees = SchedulingState(cluster, schedulers).nominations.node_of  # This also sets up the rules' states.
        alike: defaultdict[Hashable, list[Pod]] = defaultdict(list)
        ignored = []
        for pod in cluster.unbound.values():
            if not (is_placeable(pod) and is_served(pod)):
                ignored.append(pod)
            elif not (gang_of(pod) or pod.uid in nominees):
                alike[pod.shape, pod.demand].append(pod)
        self._stuck = [it for pods in alike.values() if not (it := _Stuck(cluster, schedulers, pods)).may_fit()]
        self._past_cordons = [  # Or past the taint of a node that is down.
            it for it in self._stuck if any(tolerates(it.pods[0].shape.tolerations, bar) for bar in (CORDON, BARRING))
        ]
        # By UID. A what-if puts the earlier set back.
        self.asleep = frozenset(pod.uid for pods in (ignored, *(it.pods for it in self._stuck)) for pod in pods)

    def opened(self, names: Iterable[str]) -> list[str]:
        """Wakes the pods that may now fit one of these nodes, and returns their UIDs."""
        nodes = self._cluster.nodes
        rows = [nodes.rows[name] for name in names if name in nodes.rows]
        open_rows = [row for row in rows if not (nodes[row].unschedulable or BARRING in nodes[row].taints)]
        groups = [(it, open_rows) for it in self._stuck] if open_rows else []
        groups += [(it, rows) for it in self._past_cordons if len(rows) > len(open_rows)]
        woken = {
            pod.uid for it, among in groups if it.pods[0].uid in self.asleep and it.may_fit(among) for pod in it.pods
        }
        self.asleep = self.asleep - woken if woken else self.asleep
        return list(woken)
