"""Finds many nodes that can be drained together. The sums propose them, and the forecast names those that must stay."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduler.commands.capacity.remainder import Lack, Remainder, Verdict, autoscaled, decisions
from scheduler.commands.capacity.spare_sums import SpareSums
from scheduler.commands.documents import Document
from scheduler.commands.moving.cordons import OF_SPARE
from scheduler.commands.moving.emptying import DrainPolicy, draining, lacks_only_room
from scheduler.commands.moving.pacing import why_budget_holds
from scheduler.commands.moving.pools import Pools
from scheduler.commands.moving.steps import in_steps
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import HarmKind
from scheduler.forecast.result import Forecast
from scheduler.model.labels import HOSTNAME, ZONE
from scheduler.model.node import Node, is_control_plane
from scheduler.model.pod import Pod
from scheduler.model.wire import DRAIN_MARK
from scheduler.placement.scheduling_state import is_placeable
from scheduler.workloads.owners import is_bare, workload_of

# The limits are counts of pods and nodes, not times, so that the answer is repeatable.
_MAX_TRIED = 1000  # For each of the two ways to improve on the first answer.
_MAX_FOR_REPORT = 1500  # For each part of what is left, unless that is a condition.
_PODS_REPLAYED, _MAX_REPLAYS = 4000, 40
_MANY_NODES = 200
_MANY_EVICTIONS = 600  # Past this, few other ties and races can be played, so a share of the free room stays unused.
_MARGIN = 0.02
_MAX_UNCOUNTED = 25_000
_AS_MARGIN = "its room is kept as a margin for ties and races"


class Conditions(NamedTuple):
    survive: Sequence[str] = ()  # Labels.
    at_max: bool = False


class WhatIsLeft(Document):
    survives: dict[str, Verdict]  # By label.
    at_max: Verdict | None  # None if no autoscaler could add a pod.


class Found(NamedTuple):
    forecast: Forecast
    bound: int
    kept: dict[str, str]
    left: WhatIsLeft


class _Confirmed(NamedTuple):
    forecast: Forecast
    left: WhatIsLeft
    afterwards: dict[str, str]  # By node: what is against draining it next.


class SpareSearch:
    def __init__(
        self, forecaster: Forecaster, names: Sequence[str], policy: DrainPolicy, conditions: Conditions
    ) -> None:
        self._forecaster, self._cluster, self._pools = forecaster, forecaster.cluster, Pools(forecaster)
        nodes = list(filter(None, map(self._cluster.nodes.get, sorted(names))))
        self._policy, self._conditions, self._nodes = policy, conditions, {node.name: node for node in nodes}
        waiting = (it for it in self._cluster.unbound.values() if is_placeable(it) and not it.claims)
        self._waiting = {(it.owner, it.shape, it.labels) for it in waiting if it.owner}
        leaving = {node.name: self._leaving(node) for node in nodes}
        self._kept = {name: why for name, pods in leaving.items() if (why := self._why_kept(self._nodes[name], pods))}
        self._pods = {name: pods for name, pods in leaving.items() if name not in self._kept}
        self._sums = SpareSums(forecaster, self._pools, self._pods, *conditions)
        self._is_large = sum(len(self._pods[it]) for it in self._sums.fill([], self._sums.order)) > _MANY_EVICTIONS
        self._tried, self._is_tight = 0, False
        self._overhead = len(self._cluster.unbound)  # The last forecast's decisions for pods that wait anyway.
        self._refused: dict[str, str] = {}  # What the forecast last held against each node.
        self._confirmed: _Confirmed

    def run(self) -> Found:
        sums = self._sums
        if self._is_large:
            best = self._shrink(sums.fill([], sums.order, _MARGIN), thorough=True)
        else:
            best = self._add_singly(self._shrink(self._add_in_batches(), thorough=True))
        forecast, left, afterwards = self._confirmed
        others = sorted(self._pods.keys() - set(best))
        reasons = {name: why for name in others if (why := afterwards.get(name) or self._refused.get(name))}
        reasons |= sums.why_not(best, others)
        margin = sums.fill(best, untried := [name for name in others if name not in reasons])
        reasons |= sums.why_not(best + margin, untried) | dict.fromkeys(margin, _AS_MARGIN)
        return Found(forecast, sums.bound, reasons | self._kept, left)

    def _add_in_batches(self) -> list[str]:
        """Where the forecast keeps some nodes, the sums have room for others."""
        best, untried = list[str](), self._sums.order
        while self._tried < _MAX_TRIED and (added := self._sums.fill(best, untried)):
            untried = [name for name in untried if name not in added]
            best = self._shrink(best + added, thorough=False, least=len(best) + 1) or best
        return best

    def _add_singly(self, best: list[str]) -> list[str]:
        """First those that could be drained after the others, and then any.

        Not where chance has begun to decide: of enough such tries, one would pass its replays by luck.
        """
        untried, last = [name for name in self._sums.order if name not in best], self._tried + _MAX_TRIED
        while self._tried < last and (untried := [name for name in untried if self._sums.fill(best, [name])]):
            promising = [name for name in untried if self._confirmed.afterwards.get(name) == ""]
            if not promising and self._is_tight and best:
                break
            untried.remove(name := (promising or untried)[0])
            more = [*best, name]
            if needed := self._needed(more, thorough=False) or self._needed(more, thorough=True):
                self._refused[name] = needed.get(name) or f"if it went too, then {next(iter(needed.values()))}"
            else:
                best = more
        return best

    def _shrink(self, names: list[str], *, thorough: bool, least: int = 0) -> list[str]:
        """Gives nodes back until the others can go. Empty if fewer than `least` would be left."""
        extra = 0.0
        while len(names) >= least:
            if not (needed := self._needed(names, thorough=thorough)):
                return names
            self._refused |= needed
            if len(names) > _MANY_NODES:  # Its forecast is costly, so each gives back more.
                extra = max(2 * extra, len(names) / 200)
            names = [name for name in names[: max(len(names) - int(extra), 0)] if name not in needed]
        return []

    def _needed(self, names: list[str], *, thorough: bool) -> dict[str, str]:
        """Nothing if these can all go. Otherwise some of them, whose staying should help, and why."""
        forecaster, change = self._forecaster, self._draining(names)
        cost = len(change.evictions) + self._overhead
        replays = min(_PODS_REPLAYED // cost, _MAX_REPLAYS) if thorough and change.evictions else 0
        self._tried += cost + len(names) // 2 + 1
        if harmful := forecaster.harmful_replay(change, replays):
            unplaced = {it.replaces.uid for it in harmful.placements if it.replaces and not it.node}
            self._is_tight = True
            return {name: f"with some ties, {why}" for name, why in self._at_fault(harmful, names, unplaced).items()}
        with forecaster.what_if():
            before = decisions(self._cluster)
            forecast = forecaster.apply(change, preempts=False, counts=len(change.evictions) > _MAX_UNCOUNTED)
            self._overhead = max(decisions(self._cluster) - before - 2 * len(change.evictions), 0)
            if needed := self._at_fault(forecast, names, self._crowded_out(forecast)):
                return needed
            left = WhatIsLeft({}, None)
            for replay in (False, True)[: 1 + thorough]:
                if lack := self._check_conditions(Remainder(forecaster, names, replay=replay), left):
                    if names:
                        return self._helpers(lack, names)
                    break
            if thorough:
                self._report(Remainder(forecaster, names, replay=False), left)
                self._confirmed = _Confirmed(forecast, left, {} if self._is_large else self._drain_each_other(names))
        return {}

    def _draining(self, names: list[str]) -> Change:
        change = draining(self._cluster, [self._nodes[name] for name in sorted(names)], self._policy)
        return in_steps(self._forecaster, self._pools, change)

    def _drain_each_other(self, drained: list[str]) -> dict[str, str]:
        """What is against each further node, if anything, as far as that is quick."""
        found, gone, last = {}, set(drained), decisions(self._cluster) + _MAX_FOR_REPORT
        others = [name for name in self._sums.order if name not in gone]
        too_costly = self._sums.why_not(drained, others)
        for name in (name for name in others if name not in too_costly):
            change = draining(self._cluster, [self._nodes[name]], self._policy)
            if decisions(self._cluster) + len(change.evictions) > last:
                break
            with self._forecaster.what_if():
                forecast = self._forecaster.apply(change, preempts=False)
                why = self._at_fault(forecast, [name], self._crowded_out(forecast)).get(name, "")
            found[name] = why and f"once the spare nodes are drained, {why}"
        return found

    def _check_conditions(self, remainder: Remainder, left: WhatIsLeft) -> Lack | None:
        with self._forecaster.what_if():
            if self._conditions.at_max and autoscaled(self._forecaster):
                left.at_max = remainder.scale_to_max(math.inf)
            for label in self._conditions.survive:
                if not remainder.lack:
                    left.survives[label] = remainder.lose_each(label, math.inf)
        return remainder.lack

    def _report(self, remainder: Remainder, left: WhatIsLeft) -> None:
        """What is no condition is checked as far as that is quick."""
        forecaster = self._forecaster
        with forecaster.what_if():
            if self._conditions.at_max:
                forecaster.apply(Change(scales=autoscaled(forecaster)))
            for label in (HOSTNAME, ZONE, *self._conditions.survive):
                if label not in left.survives and self._cluster.nodes.domains(label).members.any():
                    left.survives[label] = remainder.lose_each(label, _MAX_FOR_REPORT)
            if autoscaled(forecaster):
                left.at_max = remainder.scale_to_max(_MAX_FOR_REPORT)

    def _crowded_out(self, forecast: Forecast) -> set[str]:
        """By UID, the pods whose replacements lack only room."""
        waiting = ((it.replaces, it.pod) for it in forecast.placements if it.replaces and not it.node)
        return {old.uid for old, new in waiting if lacks_only_room(self._forecaster, new)}

    def _at_fault(self, forecast: Forecast, names: list[str], crowded_out: set[str]) -> dict[str, str]:
        """The nodes of the pods that come to harm. For lack of room, only enough of them to hold those pods."""
        drained, needed, room = set(names), dict[str, str](), Counter[str]()
        for name, pod, why in sorted(self._objections(forecast, drained), key=lambda it: it[1].uid in crowded_out):
            requests = dict(pod.demand.requests) if pod.uid in crowded_out else {}
            if name not in needed and not (requests and all(room[it] >= amount for it, amount in requests.items())):
                needed[name] = f"no other node has room for {pod.key}" if pod.uid in crowded_out else why
                room.update(self._nodes[name].allocatable)
                for staying in self._cluster.pods_on(name) + self._pods[name]:
                    room.subtract(dict(staying.demand.requests))
            elif name not in needed:
                room.subtract(requests)
        return needed or {name: str(harm) for name in names[-1:] for harm in forecast.harms[:1]}

    def _objections(self, forecast: Forecast, drained: set[str]) -> Iterator[tuple[str, Pod, str]]:
        """A budget that holds a pod since an earlier replacement is Pending is not the cause."""
        harms = [it for it in forecast.harms if it.kind is not HarmKind.BLOCKING_BUDGET] or forecast.harms
        of_workloads = {harm.workload: harm for harm in harms if harm.pod is None}
        found = [(harm.pod, str(harm)) for harm in harms if harm.pod]
        for pod in forecast.change.evictions if of_workloads else ():
            if (harm := of_workloads.get(workload_of(pod))) and not any(it.pod for it in harms):
                found.append((pod, str(harm)))
        for it in forecast.placements:
            if it.replaces and it.node in drained:
                found.append((it.replaces, f"a pod of {it.workload} would come back past the cordon"))
        return ((pod.node_name, pod, why) for pod, why in found if pod.node_name in drained)

    def _helpers(self, lack: Lack, names: list[str]) -> dict[str, str]:
        """About as many as hold the pods that lack room."""
        if not (helpers := [name for name in names if name in lack.helpers]):  # It may not hold even now.
            return dict.fromkeys(names[len(names) // 2 :], f"even with it, {lack.why}")
        pods_a_node = len(self._cluster.placed) / max(len(self._cluster.nodes) - len(names), 1)
        return dict.fromkeys(helpers[-max(int(lack.pods / max(pods_a_node, 1)), 1) :], f"if it went, then {lack.why}")

    def _leaving(self, node: Node) -> list[Pod]:
        pods = (it for it in self._cluster.pods_on(node.name) if not (it.terminating or self._policy.why_spared(it)))
        return sorted(pods, key=lambda pod: pod.key)

    def _why_kept(self, node: Node, pods: list[Pod]) -> str:
        """What holds whichever other nodes go."""
        if is_control_plane(node):
            return "it is a control plane node"
        if annotation := node.do_not_remove or DRAIN_MARK * OF_SPARE.is_anothers(node):
            return f"it has the annotation {annotation}"
        return next((f"{pod.key}: {why}" for pod in pods if (why := self._why_stays(pod))), "")

    def _why_stays(self, pod: Pod) -> str:
        if why := self._policy.why_refused(pod) or (pod.do_not_evict and f"it has {pod.do_not_evict}"):
            return why
        if why := why_budget_holds(self._forecaster, pod):
            return why
        if (pod.owner, pod.shape, pod.labels) in self._waiting and HarmKind.PENDING not in self._policy.accepted:
            return "a pod just like it is Pending, and would come before its replacement"
        pool = self._pools.masks[self._pools.of(pod)]
        first, row = int(pool.argmax()), self._cluster.nodes.rows[pod.node_name]
        is_alone = not pool[first] or (first == row and not pool[row + 1 :].any())
        return "no other node suits its selector, tolerations and volumes" if is_alone and not is_bare(pod) else ""
