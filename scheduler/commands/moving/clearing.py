"""Moves the pods on some closed nodes, whichever those are at each look."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from scheduler.commands.moving.ceiling import Ceiling
from scheduler.commands.moving.emptying import DrainPolicy
from scheduler.commands.moving.evictions import Refusal
from scheduler.commands.moving.loop import Loop, PlanOutdated, Stopped
from scheduler.commands.moving.nodes import read_nodes
from scheduler.commands.moving.readiness import wait_for_ready
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.kube.api import Api
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import CORDON, tolerates
from scheduler.snapshot.listing import pods_on
from scheduler.workloads.owners import WorkloadKey, by_name, is_bare, is_ready, workload_of

# Schedulers learn of a cordon or taint through a watch. Until they have, a replacement could land on that node.
SETTLE_SECONDS = 1.0
_NEXT = Refusal("waiting its turn")
_TERMINATING = Refusal("terminating")
_STUCK_TERMINATING = Refusal("terminating on a node that is not Ready (drain --skip-wait-for-delete-timeout goes on)")


def close_nodes(loop: Loop, names: Iterable[str], edit: Callable[[Node], Node]) -> list[Node]:
    loop.interrupts.check()
    nodes = loop.edit_nodes(names, edit)
    loop.interrupts.sleep(SETTLE_SECONDS)
    return nodes


@dataclass
class Clearing:
    """The nodes must be cordoned, or have the policy's taint. Its tables of pods go by UID."""

    loop: Loop
    names: Collection[str]
    policy: DrainPolicy
    ceiling: Ceiling
    why: str
    select: Callable[[Forecaster, Sequence[Pod]], Sequence[Pod]] = lambda forecaster, pods: pods  # Those to go now.
    steps: Mapping[str, int] = field(default_factory=dict)  # As in a `Change`.
    may_replan: bool = False  # Whether its command would rather plan again than wait for a harm to pass.
    deleted: set[str] = field(default_factory=set)  # Of the nodes.
    _left: dict[str, Pod] = field(default_factory=dict)
    _seen: dict[str, Pod] = field(default_factory=dict)
    _refusals: dict[str, Refusal] = field(default_factory=dict)
    _residents: set[WorkloadKey] = field(default_factory=set)  # Of the first look.
    _returning: set[WorkloadKey] = field(default_factory=set)  # By the forecast.
    _returns: Counter[tuple[str, WorkloadKey]] = field(default_factory=Counter)  # By node.
    _returned: set[str] = field(default_factory=set)
    _step: int = 0
    _ready_before: dict[WorkloadKey, int] = field(default_factory=dict)  # Of the workloads in this step.

    @property
    def remaining(self) -> list[tuple[Pod, str]]:
        """As of the last look, and what keeps each there."""
        return [(pod, self._refusals.get(uid, _NEXT).why) for uid, pod in self._left.items()]

    def run(self, after_step: Callable[[], None] = lambda: None) -> None:
        """After each step, if there are any, it waits until the replacements are Ready."""
        for step in sorted(set(self.steps.values())) or [0]:
            self._step, self._ready_before = step, {}
            self.loop.move(self)
            if self.steps:
                wait_for_ready(self.loop, self._ready_before, {}, must_land=True)
                self.loop.forget()
            after_step()

    def look(self) -> bool:
        found, listed = self.loop.call(self._read)
        nodes = {node.name: node for node in found}
        self._check_closed(found)
        for name in set(self.names) - nodes.keys() - self.deleted:
            self.loop.say(f"Node {name} has been deleted")
            self.deleted.add(name)
        pods = [pod for pod in listed if pod.node_name in nodes and self.policy.must_go(pod, self.loop.now)]
        self._note_new([pod for pod in pods if pod.uid not in self._seen])
        self._left = {pod.uid: pod for pod in pods if pod.uid not in self._returned}
        for pod in pods:
            if pod.terminating:
                self._refusals[pod.uid] = _TERMINATING if nodes[pod.node_name].ready else _STUCK_TERMINATING
        return any(map(self._is_in_step, self._due()))

    def choose(self, forecaster: Forecaster) -> Sequence[Pod]:
        cluster, due = forecaster.cluster, self._due()
        self._check_closed(filter(None, map(cluster.nodes.get, self.names)))
        pods = by_name(cluster.placed[pod.uid] for pod in due if pod.uid in cluster.placed)
        # A budget can open at any moment, so the forecast must hold for the pods that it holds back too.
        forecast = forecaster.ask(Change(evictions=pods, ignores_budgets=True, steps=self.steps), replay=False)
        if harms := self.ceiling.beyond(forecast.harms):
            if self.may_replan:
                raise PlanOutdated(f"the plan has changed: {harms[0]}")
            why = f"not evicted, since the plan did not show this: {harms[0]} (--accept {harms[0].kind} allows it)"
            self._refusals |= {pod.uid: Refusal(why) for pod in due}
            return []
        self._returning |= {it.workload for it in forecast.placements if it.node in self.names}
        self._refusals |= {pod.uid: _NEXT for pod in due}
        pods = list(filter(self._is_in_step, pods))
        for key in {workload_of(pod) for pod in pods if self.steps and not is_bare(pod)}:
            self._ready_before.setdefault(key, sum(map(is_ready, forecaster.pods_of(key))))
        return self.select(forecaster, pods)

    def waiting(self, refusals: Mapping[str, Refusal]) -> str:
        self._refusals |= refusals
        for uid in self._left.keys() & self.loop.evictions.evicted.keys():
            if not self._left[uid].terminating:
                self._refusals[uid] = _TERMINATING
        awaited = [(pod, why) for pod, why in self.remaining if self._is_in_step(pod)]
        reasons = "; ".join(by_reason(awaited)[:3])
        if awaited and all(self._is_stuck(pod.uid) for pod, _ in awaited):
            raise PlanOutdated(reasons)
        total = len(self._seen) - len(self._returned)
        return reasons and f"pods to leave, {total - len(self._left):,} of {total:,} gone; {reasons}"

    async def _read(self, api: Api) -> tuple[list[Node], list[Pod]]:
        pods = await pods_on(api, self.names)
        return await read_nodes(api, self.names), pods

    def _due(self) -> list[Pod]:
        return [pod for uid, pod in self._left.items() if not (pod.terminating or self._is_stuck(uid))]

    def _is_in_step(self, pod: Pod) -> bool:
        return self.steps.get(pod.uid, 0) <= self._step

    def _is_stuck(self, uid: str) -> bool:
        return uid in self._refusals and self._refusals[uid].is_final

    def _check_closed(self, nodes: Iterable[Node]) -> None:
        """A budget can hold us for hours, and in that time someone may have released the node."""
        taint = self.policy.taint
        for node in nodes:
            if taint and taint not in node.taints:
                raise Stopped(f"the taint {taint} has been taken off node {node.name}")
            if not (taint or node.unschedulable):
                raise Stopped(f"node {node.name} has been uncordoned")

    def _note_new(self, pods: Sequence[Pod]) -> None:
        """A replacement that comes back is evicted once more, in case that was a race, unless it is known to."""
        if not pods:
            return
        self._residents = self._residents or set(map(workload_of, pods))
        emptied = {_place(pod) for pod in self._seen.values() if self.loop.evictions.was_sent(pod)}
        self._returns.update(emptied.intersection(map(_place, pods)))
        for pod in pods:
            self._seen[pod.uid], key = pod, workload_of(pod)
            passes_cordons = not self.policy.taint and tolerates(pod.shape.tolerations, CORDON)
            if why := self.policy.why_refused(pod):
                self._refusals[pod.uid] = Refusal(why, is_final=True)
            elif self._returns[_place(pod)] > (0 if passes_cordons or key in self._returning else 1):
                if self.policy.taint or key not in self._residents:
                    why = "it came back in place of an evicted pod: does its template set nodeName?"
                    self._refusals[pod.uid] = Refusal(why, is_final=True)
                else:  # `kubectl drain` leaves it too.
                    self.loop.say(f"{pod.key} came back past the cordon, and stays")
                    self._returned.add(pod.uid)


def _place(pod: Pod) -> tuple[str, WorkloadKey]:
    return pod.node_name, workload_of(pod)


def by_reason(pods: Iterable[tuple[Pod, str]]) -> list[str]:
    """A line for each reason, which names one of its pods."""
    keys: defaultdict[str, list[str]] = defaultdict(list)
    for pod, why in pods:
        keys[why].append(pod.key)
    return [
        f"{min(named)}{f' and {len(named) - 1:,} more' if len(named) > 1 else ''}: {why}"
        for why, named in sorted(keys.items())
    ]
