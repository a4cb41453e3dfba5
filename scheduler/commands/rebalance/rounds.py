"""One round of `--make-room`: the rooms that the search proposes, cut down to those that the forecast confirms."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from scheduler.commands.moving.emptying import DrainPolicy, draining, lacks_only_room, uncordoned
from scheduler.commands.moving.pools import Pools
from scheduler.commands.moving.slots import is_leaving
from scheduler.commands.moving.steps import in_steps
from scheduler.commands.rebalance.movable import Movable
from scheduler.commands.rebalance.move_search import Merit, MoveSearch, Room, merit, merit_of
from scheduler.commands.rebalance.moves import Move
from scheduler.commands.rebalance.waiting import Waiting, lacking_room
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import HarmKind
from scheduler.forecast.result import Forecast
from scheduler.model.pod import Pod
from scheduler.model.taints import CORDON, tolerates
from scheduler.workloads.owners import by_name, is_daemon, workload_of

_MAX_PROPOSALS, _MAX_IMPROVED = 20, 3  # In one round: in all, and once one has held.
_MAX_PREPARED = 4
_MAX_EXPLAINED = 30
_PODS_REPLAYED, _MAX_REPLAYS = 200, 10


class Round(NamedTuple):
    """Rooms that are made together, so that no pod moves from one of them to the next."""

    change: Change  # Closes the nodes, and evicts in steps.
    moves: list[Move]
    openings: list[list[str]]  # The rooms of small pods first, or those could take the others'.
    starts: list[tuple[Pod, str]]

    @property
    def merit(self) -> Merit:
        return merit([pod for pod, _ in self.starts], len(self.moves))


def open_rooms(forecaster: Forecaster, openings: Sequence[Sequence[str]]) -> list[tuple[Pod, str]]:
    """Within a what-if, once the pods have moved. Returns the pods that then start, and where."""
    cluster, waiting = forecaster.cluster, by_name(forecaster.cluster.unbound.values())
    for names in openings:
        nodes = list(filter(None, map(cluster.nodes.get, names)))
        for pod in [pod for node in nodes for pod in cluster.pods_on(node.name) if is_leaving(pod)]:
            cluster.remove(pod)
        forecaster.apply(Change(nodes=list(map(uncordoned, nodes))), preempts=False)
    return [(pod, cluster.placed[pod.uid].node_name) for pod in waiting if pod.uid in cluster.placed]


def play_round(forecaster: Forecaster, planned: Round) -> None:
    forecaster.apply(planned.change, preempts=False)
    open_rooms(forecaster, planned.openings)


class RoundPlanner:
    def __init__(self, forecaster: Forecaster, movable: Movable, waiting: list[Waiting], max_moves: int) -> None:
        cluster = self._cluster = forecaster.cluster
        self._forecaster, self._movable, self._max_moves = forecaster, movable, max_moves
        self._pools, self._staying = Pools(forecaster), dict[str, str]()  # By UID: what the forecast held against it.
        rows = np.logical_or.reduce(list({id(it): it for one in waiting for it in one.nodes}.values())).nonzero()[0]
        pods = by_name(pod for row in rows.tolist() for pod in cluster.pods_on(cluster.nodes[row].name))
        pods = [pod for pod in pods if not (pod.terminating or self._why_stays(pod))]
        self._search = MoveSearch(forecaster, self._pools, waiting, pods, movable.is_only_pod)

    def run(self) -> Round | None:
        """Each proposal is cut down until it holds, and the next one learns from that."""
        best: Round | None = None
        for tries in range(_MAX_PROPOSALS):
            rooms = self._search.choose(self._max_moves, self._staying)
            if not rooms or (best and (tries > _MAX_IMPROVED or merit_of(rooms) <= best.merit)):
                break
            found = self._cut_down(rooms)
            if found and not (best and best.merit >= found.merit):
                best = found
            if best and best.merit >= merit_of(rooms):
                break
        return best

    def _cut_down(self, rooms: list[Room]) -> Round | None:
        is_whole = True
        while rooms and not isinstance(outcome := self._try(rooms), Round):
            failed, crowded_out = outcome
            if crowded_out and is_whole:
                self._search.note_crowded_out(rooms, crowded_out)
            rooms, is_whole = [room for room in rooms if not any(room is it for it in failed)], False
        return outcome if rooms and isinstance(outcome, Round) else None

    def prepare(self) -> Round | None:
        """A round that starts nobody. It makes room for the pods that the next round is to move."""
        for room in self._search.regardless_of_room(self._max_moves - 1, self._staying)[:_MAX_PREPARED]:
            if (first := self._room_for_replacements(room)) is None:
                continue
            with self._forecaster.what_if():
                play_round(self._forecaster, first)
                waiting = list(lacking_room(self._forecaster, room.waiting.pods.__contains__))
                left = self._max_moves - len(first.moves)
                if waiting and RoundPlanner(self._forecaster, self._movable, waiting, left).run():
                    return first
        return None

    def _room_for_replacements(self, room: Room) -> Round | None:
        forecaster = self._forecaster
        with forecaster.what_if():
            placements = forecaster.apply(self._clearing([room]), preempts=False).placements
            unplaced = {it.pod.uid for it in placements if it.replaces and not it.node}
            waiting = list(lacking_room(forecaster, lambda it: it.uid in unplaced))
            if not unplaced or len(waiting) < len(unplaced):
                return None
            inner = RoundPlanner(forecaster, self._movable, waiting, self._max_moves - len(room.leaving))
            rooms = inner._search.choose(inner._max_moves, {it.pod.uid for it in placements})
        if len(rooms) < len(waiting):
            return None
        outcome = self._try([*rooms, room._replace(leaving=[])], must_start=False)
        return outcome if isinstance(outcome, Round) and outcome.moves else None

    def why_stuck(self, waiting: Waiting) -> str:
        """By the node on which the fewest of the pods in the way must stay."""
        pod, usage = waiting.pods[0], self._cluster.usage
        if not self._max_moves:
            return "--max-moves is used up"
        found = []
        for row in waiting.nodes[0].nonzero()[0][:_MAX_EXPLAINED].tolist():
            pods = [it for it in self._cluster.pods_on(self._cluster.nodes[row].name) if not is_daemon(it)]
            staying = {it.uid: (it, why) for it in by_name(pods) if (why := self._why_stays(it))}
            for name, amount in pod.demand.requests:
                if usage.free(row, name) + sum(it.demand.of(name) for it in pods if it.uid not in staying) < amount:
                    in_the_way = [(it, why) for it, why in staying.values() if it.demand.of(name)]
                    found += [(len(in_the_way), f"{it.key} is in the way, but {why}") for it, why in in_the_way[:1]]
                    break
        return min(found)[1] if found else "the pods in its way have nowhere to go, or take over --max-moves"

    def _why_stays(self, pod: Pod) -> str:
        if tolerates(pod.shape.tolerations, CORDON):
            return "its replacement could come back past a cordon"
        return self._staying.get(pod.uid) or self._movable.why_not_for_room(pod)

    def _try(self, rooms: list[Room], *, must_start: bool = True) -> Round | tuple[list[Room], list[Pod]]:
        """Otherwise the rooms that fail, and the moving pods that lacked only room."""
        forecaster, change, rooms = self._forecaster, self._clearing(rooms), sorted(rooms, key=lambda it: it.size)
        last_use = {name: room.size for room in rooms for name in room.nodes}
        openings = [list(it) for _, it in groupby(sorted(last_use, key=last_use.__getitem__), last_use.__getitem__)]
        with forecaster.what_if():
            forecast = forecaster.apply(change, preempts=False)
            if faults := dict(self._faults(forecast, last_use)):
                pending = ((it.replaces, it.pod) for it in forecast.placements if it.replaces and not it.node)
                return self._blame(rooms, faults, [old for old, new in pending if lacks_only_room(forecaster, new)])
            starts = open_rooms(forecaster, openings)
        taken = {node for _, node in starts}
        if idle := [it for it in rooms if must_start and taken.isdisjoint(it.nodes)]:
            for room in idle:
                self._search.barred[room.waiting.pods[0].uid].update(room.nodes)
            return idle, []
        replays = min(_PODS_REPLAYED // max(len(change.evictions), 1), _MAX_REPLAYS)
        if harmful := forecaster.harmful_replay(change, replays):
            unplaced = [it.replaces for it in harmful.placements if it.replaces and not it.node]
            return self._blame(rooms, dict(self._faults(harmful, last_use)), unplaced)
        return Round(change, self._moves(forecast, starts), openings, starts)

    def _clearing(self, rooms: list[Room]) -> Change:
        nodes = filter(None, map(self._cluster.nodes.get, sorted({name for it in rooms for name in it.nodes})))
        policy = DrainPolicy(self._forecaster.accepted, only=frozenset(pod.uid for it in rooms for pod in it.leaving))
        return in_steps(self._forecaster, self._pools, draining(self._cluster, nodes, policy), one_each=True)

    def _faults(self, forecast: Forecast, closed: Collection[str]) -> Iterator[tuple[str, str]]:
        """By the UID of the pod whose move is at fault."""
        landings = {it.replaces.uid: it.node for it in forecast.placements if it.replaces}
        harms = [it for it in forecast.harms if it.kind is not HarmKind.BLOCKING_BUDGET] or forecast.harms
        for harm in harms:
            own = [pod for pod in forecast.change.evictions if workload_of(pod) == harm.workload]
            yield (harm.pod or next(iter(own), None) or forecast.change.evictions[-1]).uid, harm.message
        for pod in forecast.change.evictions if not harms else ():
            if not landings.get(pod.uid) or landings[pod.uid] in closed:
                yield pod.uid, "its replacement would land on no other node"

    def _blame(self, rooms: list[Room], faults: dict[str, str], crowded_out: list[Pod]) -> tuple[list[Room], list[Pod]]:
        """A room that is given up opens a node, which may do for several of the pods that were crowded out."""
        if len(rooms) > 1:
            others = {uid: why for uid, why in faults.items() if uid not in {pod.uid for pod in crowded_out}}
            blamed = {*others, *(pod.uid for pod in crowded_out[: len(crowded_out) // 3 + 1])}
        else:
            others, blamed = faults, set(faults)
        self._staying |= others
        return [it for it in rooms if any(pod.uid in blamed for pod in it.leaving)] or rooms[-1:], crowded_out

    def _moves(self, forecast: Forecast, starts: list[tuple[Pod, str]]) -> list[Move]:
        landings = {it.replaces.uid: it.node for it in forecast.placements if it.replaces}
        takers, change = {node: pod for pod, node in reversed(starts)}, forecast.change
        moves = []
        for pod in sorted(change.evictions, key=lambda it: change.steps[it.uid]):
            why = f"to make room for {takers[pod.node_name].key if pod.node_name in takers else 'another move'}"
            moves.append(Move(pod, str(landings[pod.uid]), why, downtime=self._movable.is_only_pod(pod)))
        return [it._replace(accepted=forecast.accepted) for it in moves[:1]] + moves[1:]
