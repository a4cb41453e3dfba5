"""Nodes that can all be drained together, with no harm. It is a greedy choice: a larger set may exist."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from scheduler.commands.capacity.room import COUNTED, MAX_PLAYED, count_in
from scheduler.commands.moving.emptying import chosen_nodes, draining, lacks_only_room
from scheduler.commands.moving.evicting import DrainPolicy
from scheduler.commands.nodes import fullness
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.result import FindingKind, Forecast, Origin, Unchecked
from scheduler.model.labels import Selector
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY, PODS
from scheduler.model.taints import CORDON, tolerates
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.workloads.owners import is_daemon, workload_of

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
# Single nodes are tried on top of those found until so many evictions have been forecast.
_MAX_EVICTIONS_TRIED = 20_000
# The first guess leaves this share of the free room alone, since not all of it can be used.
_MARGIN = 0.03


@dataclass
class SpareNodes:
    nodes: list[Node] = field(default_factory=list)
    evictions: int = 0
    kept: dict[str, str] = field(default_factory=dict)  # The nodes that cannot go even alone, and why.
    unchecked: list[Unchecked] = field(default_factory=list)


def spare_nodes(forecaster: Forecaster, change: Change, selector: Selector, policy: DrainPolicy) -> SpareNodes:
    """`change` is made first."""
    with forecaster.what_if():
        forecaster.apply(change)
        return _Search(forecaster, policy).run(chosen_nodes(forecaster.cluster, (), selector))


def spare_document(spare: SpareNodes) -> dict[str, object]:
    return {
        "nodes": [node.name for node in spare.nodes],
        "evictions": spare.evictions,
        "kept": [{"node": name, "why": why} for name, why in sorted(spare.kept.items())],
    }


class _Search:
    def __init__(self, forecaster: Forecaster, policy: DrainPolicy) -> None:
        self._forecaster, self._cluster, self._policy = forecaster, forecaster.cluster, policy
        self._budgets = BudgetIndex(self._cluster.budgets.values())
        self._unchecked = dict.fromkeys(forecaster.unchecked)
        self._tried = 0
        nodes = list(filter(None, self._cluster.nodes.nodes))
        self._costs = {node.name: self._cost(node) for node in nodes}
        self._free = Counter[str]()
        for node in nodes:
            self._free.update(self._free_on(node))

    def run(self, nodes: Sequence[Node]) -> SpareNodes:
        kept = {node.name: why for node in nodes if (why := self._why_kept(node))}
        candidates = sorted((node for node in nodes if node.name not in kept), key=self._order)
        found = list(self._affordable(candidates, [], _MARGIN))
        while found and (needed := self._needed(found)):
            found = [node for node in found if node.name not in needed]
        names = {node.name for node in found}
        for node in (node for node in candidates if node.name not in names):
            if self._tried > _MAX_EVICTIONS_TRIED:
                break
            if any(self._affordable([node], found)):
                if why := next(self._harms(self._ask([node])), ""):
                    kept[node.name] = why
                elif not self._needed([*found, node]):
                    found.append(node)
        is_small = len(self._evictions(found)) <= MAX_PLAYED
        while found and is_small and any(self._harms(self._ask(found, replay=True))):
            found.pop()  # With other ties or races, they do not all fit.
        found.sort(key=lambda node: node.name)
        return SpareNodes(found, len(self._evictions(found)), kept, list(self._unchecked))

    def _affordable(self, nodes: Iterable[Node], gone: list[Node], margin: float = 0) -> Iterator[Node]:
        """Those that can go too, as far as the sums of the cluster's room tell. One node always stays."""
        free = Counter({name: int(amount * (1 - margin)) for name, amount in self._free.items()})
        for node in gone:
            free.subtract(self._costs[node.name])
        left = len(self._cluster.nodes) - len(gone)
        for node in nodes:
            cost = self._costs[node.name]
            if left > 1 and all(amount <= free[name] for name, amount in cost.items()):
                free.subtract(cost)
                left -= 1
                yield node

    def _needed(self, nodes: list[Node]) -> set[str]:
        """Nothing if these can all go. Otherwise some of them, whose staying should help."""
        with self._forecaster.what_if():
            forecast = self._forecaster.apply(self._draining(nodes), preempts=False)
            self._unchecked |= dict.fromkeys(forecast.unchecked)
            if not any(self._harms(forecast)):
                return set()
            names, crowded_out = {node.name for node in nodes}, list[Pod]()
            needed = {pod.node_name for pod, _ in forecast.blocked}
            harmed = {
                it.workload for it in forecast.findings if it.is_harm and it.kind is not FindingKind.EMPTY_DIR_LOST
            }
            needed |= {pod.node_name for pod in forecast.change.evictions if workload_of(pod) in harmed}
            for it in forecast.placements:
                if it.replaces and not it.node and lacks_only_room(self._forecaster, it.pod):
                    crowded_out.append(it.replaces)
                elif it.replaces and (not it.lasts or it.node in names):
                    needed.add(it.replaces.node_name)
        # For lack of room, only enough of these pods' nodes stay to hold them all.
        lacking, sources = _requests(crowded_out), {pod.node_name for pod in crowded_out}
        for node in sorted(
            (node for node in reversed(nodes) if node.name in sources), key=lambda it: it.name not in needed
        ):
            if +lacking:
                needed.add(node.name)
                lacking.subtract(self._costs[node.name])
        return needed & names or {nodes[-1].name}

    def _harms(self, forecast: Forecast) -> Iterator[str]:
        drained = {node.name for node in forecast.change.nodes}
        yield from (f"{pod.key}: {why}" for pod, why in forecast.blocked)
        for it in forecast.placements:
            if it.origin is not Origin.WAITING and not is_daemon(it.pod) and (not it.lasts or it.node in drained):
                yield f"a pod of {it.workload} would find no other node"
        for finding in forecast.findings:
            if finding.is_harm and finding.kind is not FindingKind.EMPTY_DIR_LOST:
                yield f"{finding.workload}: {finding.message}"

    def _ask(self, nodes: list[Node], *, replay: bool = False) -> Forecast:
        with self._forecaster.what_if():
            return self._forecaster.ask(self._draining(nodes), preempts=False, replay=replay)

    def _draining(self, nodes: list[Node]) -> Change:
        """For a large drain it changes the table: call it within a what-if."""
        names, pods = [node.name for node in nodes], self._evictions(nodes)
        self._tried += len(pods) + len(nodes)
        if len(pods) > MAX_PLAYED:
            count_in(self._cluster, self._forecaster.schedulers, filter(self._is_let_go, pods), set(names))
            self._unchecked[COUNTED] = None
        return draining(self._cluster, names, self._policy)

    def _is_let_go(self, pod: Pod) -> bool:
        """Whether its budget is sure to let it go in its turn, and the cordon to keep its replacement away."""
        if tolerates(pod.shape.tolerations, CORDON):
            return False
        budgets = self._budgets.covering(pod)
        return len(budgets) <= 1 and all(it.status and it.status.disruptions_allowed for it in budgets)

    def _evictions(self, nodes: list[Node]) -> list[Pod]:
        pods = (pod for node in nodes for pod in self._cluster.pods_on(node.name))
        return [pod for pod in pods if not (pod.terminating or self._policy.why_spared(pod))]

    def _why_kept(self, node: Node) -> str:
        if CONTROL_PLANE in node.labels:
            return "it is a control plane node"
        for pod in self._evictions([node]):
            if why := self._policy.why_refused(pod) or (pod.do_not_evict and f"it has {pod.do_not_evict}"):
                return f"{pod.key}: {why}"
        return ""

    def _order(self, node: Node) -> tuple[float, str]:
        """The emptiest first."""
        return fullness(node, _requests(self._evictions([node]))), node.name

    def _cost(self, node: Node) -> Counter[str]:
        """What the cluster's free room shrinks by if the node goes."""
        cost = _requests(self._evictions([node]))
        cost.update(self._free_on(node))
        return cost

    def _free_on(self, node: Node) -> dict[str, int]:
        row = self._cluster.nodes.rows[node.name]
        names = () if node.unschedulable else (CPU, MEMORY, PODS)
        return {name: max(self._cluster.usage.free(row, name), 0) for name in names}


def _requests(pods: list[Pod]) -> Counter[str]:
    return Counter({name: sum(pod.demand.of(name) for pod in pods) for name in (CPU, MEMORY)} | {PODS: len(pods)})
