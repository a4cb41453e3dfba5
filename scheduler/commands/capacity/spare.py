"""Nodes that can all be drained together, with no harm. It is a greedy choice: a larger set may exist."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from scheduler.commands.documents import Document, NodeReason, node_reasons
from scheduler.commands.moving.emptying import DrainPolicy, draining, lacks_only_room
from scheduler.commands.nodes import fullness
from scheduler.commands.plan import chosen_nodes
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Tally, tally
from scheduler.forecast.result import Forecast, Unchecked
from scheduler.model.labels import Selector
from scheduler.model.node import Node, is_control_plane
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY, PODS
from scheduler.workloads.owners import workload_of

# Single nodes are tried on top of those found until so many evictions have been forecast.
_MAX_EVICTIONS_TRIED = 10_000
_MAX_TRIED_ALONE = 10
# The first guess leaves this share of the free room alone, since not all of it can be used.
_MARGIN = 0.03
# Past this many evictions few guesses can be afforded, so each leaves more room than is likely to be needed.
_MANY_EVICTIONS = 5000
_PODS_WASTED = 1.5  # Then each node that stays is taken to have room for so many average pods that none can use.


class SpareNodes(Document):
    nodes: list[str]
    evictions: int
    kept: list[NodeReason]  # The nodes that cannot go even alone.
    accepted: Tally
    unchecked: list[Unchecked]
    warnings: list[str]


def spare_nodes(forecaster: Forecaster, selector: Selector, warnings: list[str]) -> SpareNodes:
    with forecaster.after_manifests():
        search = _Search(forecaster, DrainPolicy(forecaster.accepted))
        found, kept = search.run(chosen_nodes(forecaster, (), selector))
    names, evictions = (
        [node.name for node in found.change.nodes],
        len(found.change.evictions) + len(found.counted),
    )
    return SpareNodes(names, evictions, node_reasons(kept), tally(found.accepted), forecaster.unchecked, warnings)


class _Search:
    def __init__(self, forecaster: Forecaster, policy: DrainPolicy) -> None:
        self._forecaster, self._cluster, self._policy = forecaster, forecaster.cluster, policy
        self._tried, self._harmless = 0, Forecast(Change())
        nodes = list(filter(None, self._cluster.nodes.nodes))
        self._costs = {node.name: self._cost(node) for node in nodes}
        self._free = Counter[str]()
        for node in nodes:
            self._free.update(self._free_on(node))

    def run(self, nodes: Sequence[Node]) -> tuple[Forecast, dict[str, str]]:
        kept = {node.name: why for node in nodes if (why := self._why_kept(node))}
        candidates = sorted((node for node in nodes if node.name not in kept), key=self._order)
        reserve = {name: _MARGIN * amount for name, amount in self._free.items()}
        found = list(self._affordable(candidates, [], reserve))
        if is_large := len(moved := self._evictions(found)) > _MANY_EVICTIONS:
            share = _PODS_WASTED * (len(self._cluster.nodes) - len(found)) / len(moved)
            reserve = {name: max(share * amount, reserve.get(name, 0)) for name, amount in _requests(moved).items()}
            found = list(self._affordable(candidates, [], reserve))
        extra = is_large * len(found) // 100
        while needed := self._needed(found):
            found, extra = [node for node in found[: max(len(found) - extra, 0)] if node.name not in needed], 2 * extra
        if is_large:
            return self._harmless, kept
        names = {node.name for node in found}
        for node in (node for node in candidates if node.name not in names):
            if self._tried > _MAX_EVICTIONS_TRIED:
                break
            if any(self._affordable([node], found, {})):
                if why := next(self._harms(self._ask([node])), ""):
                    kept[node.name] = why
                elif not self._needed([*found, node]):
                    found.append(node)
        # With other ties or races they may not all fit, and then fewer are tried, and at last others alone.
        fewer = [found[:count] for count in range(len(found), 0, -1)]
        alone = [[node] for node in candidates if found and node.name not in kept][:_MAX_TRIED_ALONE]
        forecasts = (self._ask(nodes, replay=True) for nodes in fewer + alone)
        return next((it for it in forecasts if not any(self._harms(it))), Forecast(Change())), kept

    def _affordable(self, nodes: Iterable[Node], gone: list[Node], reserve: Mapping[str, float]) -> Iterator[Node]:
        """Those that can go too, as far as the sums of the cluster's room tell. One node always stays."""
        free = Counter({name: int(amount - reserve.get(name, 0)) for name, amount in self._free.items()})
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
            forecast = self._forecaster.apply(self._draining(nodes), preempts=False, counts=True)
            if not any(self._harms(forecast)):
                self._harmless = forecast
                return set()
            names, crowded_out = {node.name for node in nodes}, list[Pod]()
            needed = {pod.node_name for pod, _ in forecast.blocked}
            needed |= {it.replaces.node_name for it in forecast.placements if it.replaces and it.node in names}
            harmed = {harm.workload for harm in forecast.harms if harm.pod is None}
            needed |= {pod.node_name for pod in forecast.change.evictions if workload_of(pod) in harmed}
            waiting = {it.replaces.uid: it.pod for it in forecast.placements if it.replaces and not it.node}
            for pod in (harm.pod for harm in forecast.harms if harm.pod):
                if pod.uid in waiting and lacks_only_room(self._forecaster, waiting[pod.uid]):
                    crowded_out.append(pod)
                else:
                    needed.add(pod.node_name)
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
        yield from map(str, forecast.harms)
        drained = {node.name for node in forecast.change.nodes}
        yield from (
            f"a pod of {it.workload} would come back"
            for it in forecast.placements
            if it.replaces and it.node in drained
        )

    def _ask(self, nodes: list[Node], *, replay: bool = False) -> Forecast:
        return self._forecaster.ask(self._draining(nodes), preempts=False, replay=replay, counts=True)

    def _draining(self, nodes: list[Node]) -> Change:
        change = draining(
            self._cluster, sorted(nodes, key=lambda node: node.name), self._policy
        )  # As `drain` has them.
        self._tried += len(change.evictions) + len(nodes)
        return change

    def _evictions(self, nodes: list[Node]) -> list[Pod]:
        pods = (pod for node in nodes for pod in self._cluster.pods_on(node.name))
        return [pod for pod in pods if not (pod.terminating or self._policy.why_spared(pod))]

    def _why_kept(self, node: Node) -> str:
        if is_control_plane(node):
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
