"""What the cluster can still take once some nodes are drained: the loss of a domain, and its autoscalers' maximum."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.commands.capacity.lose import MAX_REPLAYED, avoidable, losing
from scheduler.commands.documents import Document
from scheduler.commands.moving.emptying import nodes_but_for_room
from scheduler.commands.nodes import domains_of, fullness
from scheduler.forecast.autoscalers import Autoscaler
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Harm, HarmKind, Tally, tally
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, MEMORY
from scheduler.model.taints import CORDON, Toleration
from scheduler.placement.decision import DECISION_WORK
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.usage import NO_LOAD
from scheduler.workloads.owners import SCALABLE, WorkloadKey, is_daemon, workload_of

_FOR_ROOM = (HarmKind.PENDING, HarmKind.PREEMPTED)


class Verdict(Document):
    holds: bool | None  # None if it is too large to check in full.
    why: str
    regardless: Tally  # The harm that no spare node would prevent.


class Lack(NamedTuple):
    """Pods that would have run if spare nodes had stayed."""

    why: str
    pods: int
    helpers: set[str]  # The spare nodes that would take the first of them.


def decisions(cluster: Cluster) -> int:
    """A measure of the work so far. Pods that wait may be decided again and again."""
    return cluster.work // DECISION_WORK


def autoscaled(forecaster: Forecaster) -> dict[WorkloadKey, int]:
    """The maximum of each workload that is below it. An autoscaler leaves one alone that is scaled to 0."""
    scalable = (it for it in forecaster.cluster.records(Autoscaler) if it.target.kind in SCALABLE)
    return {it.target: it.most for it in scalable if 0 < (forecaster.replicas(it.target) or 0) < it.most}


def is_replaced_at_once(pod: Pod) -> bool:
    """After an outage, in which it stays Terminating."""
    return workload_of(pod).kind in ("Deployment", "ReplicaSet") and not pod.claims


class Remainder:
    """For use within the what-if in which the spare nodes have been drained. They stay in the table, cordoned."""

    def __init__(self, forecaster: Forecaster, spare: Collection[str], *, replay: bool) -> None:
        self._forecaster, self._cluster, self._spare, self._replay = forecaster, forecaster.cluster, set(spare), replay
        self.lack: Lack | None = None  # Behind the last verdict that does not hold.

    def scale_to_max(self, most_played: float) -> Verdict:
        """The new pods stay in the table."""
        forecaster, scales = self._forecaster, autoscaled(self._forecaster)
        if (added := sum(most - forecaster.index.replicas(key) for key, most in scales.items())) > most_played:
            return Verdict(None, f"{added:,} pods are too many to try without --at-max", {})
        regardless = self._play(Change(scales=scales), "with every autoscaler at maxReplicas", self._replay)
        return Verdict(not self.lack, self.lack.why if self.lack else "", tally(regardless))

    def lose_each(self, label: str, most_played: float) -> Verdict:
        """The fullest domain first, until one is not survived."""
        domains = [
            (value, nodes)
            for value, nodes in domains_of(self._forecaster.nodes(), label).items()
            if value is not None and any(node.name not in self._spare for node in nodes)
        ]
        domains.sort(key=lambda it: -sum(fullness(node, self._requested(node)) for node in it[1]))
        worst: Tally = {}
        last = decisions(self._cluster) + most_played
        for number, (value, nodes) in enumerate(domains):
            when, names = f"without {value}", sorted(node.name for node in nodes)
            if decisions(self._cluster) + number + len(list(self._pods_on(names))) + len(names) > last:
                if resource := self._short_resource(names):
                    return Verdict(False, f"{when}, too little {resource} is left", worst)
                tried = f"only the fullest {number:,} of {len(domains):,} were tried" if number else "too many pods"
                return Verdict(None, f"{tried}; --survive {label} tries all", worst)
            with self._forecaster.what_if():
                found = tally(self._play(losing(names), when, self._replay and len(domains) <= MAX_REPLAYED))
            worst |= {kind: max(count, worst.get(kind, 0)) for kind, count in found.items()}
            if self.lack:
                return Verdict(False, self.lack.why, worst)
        return Verdict(True, "", worst)

    def _play(self, change: Change, when: str, replay: bool) -> list[Harm]:
        """Sets `lack`, and returns the other harms."""
        chances = self._forecaster.ask(change).chance if replay else []
        forecast = self._forecaster.apply(change, counts=True)
        unplaced = {(it.replaces or it.pod).uid: it.pod for it in forecast.placements if not it.node}
        lacking: list[tuple[str, set[str]]] = []
        regardless, by_workload = [], dict[WorkloadKey, set[str]]()
        for harm in avoidable(forecast.harms):
            open_to = self._spare if harm.kind is HarmKind.PREEMPTED else set()
            if harm.kind is HarmKind.PENDING and harm.pod and harm.pod.uid in unplaced:
                if harm.workload not in by_workload or harm.pod.claims:
                    by_workload[harm.workload] = self._open_to(unplaced[harm.pod.uid])
                open_to = by_workload[harm.workload]
            if open_to or harm.kind is HarmKind.PREEMPTED:
                why = f"{harm.pod.key} finds no room" if harm.pod and harm.kind is HarmKind.PENDING else str(harm)
                lacking.append((why, open_to))
            else:
                regardless.append(harm)
        for it in forecast.placements:
            if it.node in self._spare and not is_daemon(it.pod):
                lacking.append((f"a pod of {it.workload} would land on {it.node}, past its cordon", {it.node}))
        known = tally(forecast.harms)
        for chance in chances:
            if chance.harm in _FOR_ROOM and (chance.most or 0) > known.get(chance.harm, 0):
                lacking.append((f"chance decides {chance.message}", self._spare))
        self.lack = None
        if lacking:
            helpers = lacking[0][1] & self._spare - set(change.down_nodes)
            self.lack = Lack(f"{when}, {lacking[0][0]}", len(lacking), helpers)
        return regardless

    def _open_to(self, pod: Pod) -> set[str]:
        """The nodes that only room or a cordon keeps it off."""
        tolerations = (*pod.shape.tolerations, Toleration(CORDON.key, "Exists"))
        mask = nodes_but_for_room(self._forecaster, replace(pod, shape=replace(pod.shape, tolerations=tolerations)))
        return {self._cluster.nodes[row].name for row in mask.nonzero()[0].tolist()}

    def _short_resource(self, lost: Sequence[str]) -> str:
        """By the sums alone."""
        rows, pods = self._cluster.nodes.rows, list(filter(is_replaced_at_once, self._pods_on(lost)))
        left = [rows[name] for name in rows.keys() - self._spare - set(lost)]
        for name in (CPU, MEMORY):
            if sum(pod.demand.of(name) for pod in pods) > self._cluster.usage.resource(name).free[left].clip(0).sum():
                return name
        return ""

    def _pods_on(self, names: Sequence[str]) -> Iterator[Pod]:
        return (pod for name in names for pod in self._cluster.pods_on(name) if not is_daemon(pod))

    def _requested(self, node: Node) -> dict[str, int]:
        return self._cluster.usage.loads.get(node.name, NO_LOAD).requested
