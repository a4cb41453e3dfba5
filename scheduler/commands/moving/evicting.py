"""Evicts pods from cordoned or tainted nodes through the Eviction API, and waits until they are gone.

Each round starts from a fresh list of the pods on the nodes, so a run that was cut short can simply be repeated.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

from scheduler.commands.moving.polling import Poller
from scheduler.forecast.harms import Accepted, HarmKind
from scheduler.kube.api import DISRUPTION_BUDGET, NAMESPACE_TERMINATING, Api, KubeError, Refused
from scheduler.model.errors import UserError
from scheduler.model.kinds import NODE
from scheduler.model.labels import EVERYTHING, Selector
from scheduler.model.pod import Pod
from scheduler.model.taints import Taint, tolerates
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.snapshot.listing import in_parallel, pods_on
from scheduler.workloads.owners import is_bare, is_daemon

# Schedulers learn of the cordon or taint through a watch. Until they have, a replacement could land on these nodes.
SETTLE_SECONDS = 1.0
TERMINATING = "terminating"


@dataclass(frozen=True)
class DrainPolicy:
    """Which pods leave a node. The fields other than `taint` are `kubectl drain`'s flags."""

    taint: Taint | None = None  # Closes the node in place of a cordon. The pods that tolerate it stay.
    force: bool = False
    delete_emptydir_data: bool = False
    pod_selector: Selector = EVERYTHING
    grace_period: int = -1  # Below zero, each pod's own.

    @classmethod
    def accepting(cls, accepted: Accepted, pod_selector: Selector = EVERYTHING, grace_period: int = -1) -> Self:
        """A pod is evicted if what that loses is accepted."""
        return cls(None, HarmKind.LOST in accepted, HarmKind.EMPTY_DIR_LOST in accepted, pod_selector, grace_period)

    def why_spared(self, pod: Pod) -> str:
        """Empty if the pod must go."""
        if pod.unreadable:
            return "cannot be read"
        if self.taint and tolerates(pod.shape.tolerations, self.taint):
            return "tolerates the taint"
        if not self.pod_selector.matches(pod.labels):
            return "not selected"
        if pod.finished:
            return "finished"
        if pod.mirror:
            return "a mirror pod"
        return "a DaemonSet pod, left as kubectl drain leaves it" if is_daemon(pod) else ""

    def why_refused(self, pod: Pod) -> str:
        """For a pod that must go: what its eviction would lose, without the flag that accepts the loss."""
        if is_bare(pod) and not self.force:
            return "it has no controller, and only --force evicts such a pod"
        if pod.empty_dir and not self.delete_emptydir_data:
            return "it has an emptyDir, and only --delete-emptydir-data evicts such a pod"
        return ""


@dataclass
class DrainProgress:
    evicted: dict[str, Pod] = field(default_factory=dict)  # By UID.
    waiting: list[tuple[Pod, str]] = field(default_factory=list)  # Still there, and what for.
    stuck: dict[str, tuple[Pod, str]] = field(default_factory=dict)  # By UID. Waiting would not help.
    gone: int = 0
    outage: str = ""

    @property
    def remaining(self) -> list[tuple[Pod, str]]:
        return [*self.stuck.values(), *self.waiting]

    @property
    def is_done(self) -> bool:
        return not (self.remaining or self.outage)


class Drain:
    """The emptying of some nodes, which must be cordoned or have the policy's taint already."""

    def __init__(self, api: Api, nodes: Sequence[str], policy: DrainPolicy, budgets: BudgetIndex) -> None:
        self.progress = DrainProgress()
        self._api = api
        self._nodes = nodes
        self._policy = policy
        self._budgets = budgets
        self._seen: set[str] = set()
        self._returned: set[str] = set()  # Replacements that came past a cordon. `kubectl drain` leaves them too.
        self._disturbed: set[Hashable] = set()  # The controllers that have lost a pod to us.
        self._checked: set[str] = set()  # The nodes that this round has found still closed.

    async def run(self, on_round: Callable[[DrainProgress], None], timeout: float | None = None) -> DrainProgress:
        """Goes on until nothing is left to wait for, or the time is up."""
        progress, poller = self.progress, Poller(timeout)
        await asyncio.sleep(SETTLE_SECONDS)
        while True:
            try:
                await self._round()
                progress.outage = ""
            except KubeError as fault:
                if not fault.is_retriable:
                    raise
                progress.outage = str(fault)
            on_round(progress)
            if not (
                (progress.waiting or progress.outage) and await poller.pause((progress.gone, len(progress.evicted)))
            ):
                return progress

    async def _round(self) -> None:
        progress = self.progress
        pods = [pod for pod in await pods_on(self._api, self._nodes) if not self._policy.why_spared(pod)]
        for pod in pods:
            if pod.uid not in self._seen and not pod.terminating:
                self._note_new(pod)
        present = {pod.uid for pod in pods}
        self._seen |= present
        progress.gone = len(self._seen - present)
        progress.stuck = {uid: entry for uid, entry in progress.stuck.items() if uid in present}
        progress.waiting = [(pod, TERMINATING) for pod in pods if pod.terminating]
        # Pods that the Eviction API judges alike go one after another: once one is held, so would the rest be.
        rows: defaultdict[Hashable, list[Pod]] = defaultdict(list)
        for pod in pods:
            if not (pod.terminating or pod.uid in progress.stuck or pod.uid in self._returned):
                budgets = tuple(budget.uid for budget in self._budgets.covering(pod))
                rows[budgets or (pod.namespace, pod.labels), pod.ready, pod.phase].append(pod)
        self._checked.clear()
        await in_parallel(self._evict_in_turn, rows.values())

    def _note_new(self, pod: Pod) -> None:
        if why := self._policy.why_refused(pod):
            self.progress.stuck[pod.uid] = pod, why
        elif pod.owner and (pod.namespace, pod.owner) in self._disturbed:
            if self._policy.taint:
                why = "it came in place of an evicted pod, past the taint: does its template set nodeName?"
                self.progress.stuck[pod.uid] = pod, why
            else:
                self._returned.add(pod.uid)

    async def _check_closed(self, name: str) -> None:
        """A budget can hold us for hours, and in that time someone may have released the node."""
        if name in self._checked:
            return
        node, taint = NODE.decode(await self._api.request("GET", f"{NODE.path}/{name}")), self._policy.taint
        if taint and taint not in node.taints:
            raise UserError(f"stopped evicting: the taint {taint} has been taken off node {name}")
        if not (taint or node.unschedulable):
            raise UserError(f"stopped evicting: node {name} has been uncordoned")
        self._checked.add(name)

    async def _evict_in_turn(self, pods: list[Pod]) -> None:
        progress = self.progress
        for position, pod in enumerate(pods):
            await self._check_closed(pod.node_name)
            try:
                await evict(self._api, pod, self._policy.grace_period)
            except Refused as refusal:
                budgets = self._budgets.covering(pod)
                if refusal.status == 429:
                    is_named = budgets and refusal.has_cause(DISRUPTION_BUDGET)
                    why = f"held by the budget {pod.namespace}/{budgets[0].name}" if is_named else str(refusal)
                    progress.waiting += [(held, why) for held in pods[position:]]
                    return
                # Gone, replaced under the same name, or going with its namespace. The next list will tell.
                if refusal.status in (404, 409) or refusal.has_cause(NAMESPACE_TERMINATING):
                    progress.waiting.append((pod, TERMINATING))
                elif not refusal.is_retriable or (refusal.status == 500 and len(budgets) > 1):
                    progress.stuck[pod.uid] = pod, str(refusal)
                else:
                    progress.waiting.append((pod, str(refusal)))
            except KubeError as fault:
                progress.waiting.append((pod, str(fault)))
            else:
                progress.evicted[pod.uid] = pod
                progress.waiting.append((pod, TERMINATING))
                self._disturbed.add((pod.namespace, pod.owner))


async def evict(api: Api, pod: Pod, grace_period: int = -1) -> None:
    """The UID keeps a later pod of the same name safe."""
    grace = {"gracePeriodSeconds": grace_period} if grace_period >= 0 else {}
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}, **grace},
    }
    await api.request("POST", f"{pod.path}/eviction", eviction)
