"""The cluster table together with who waits for room in it."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from scheduler.model.gang import GroupKind, PodGroup, as_member
from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.placement.decision import Decision
from scheduler.placement.preemption.allowance import DisruptionAllowance
from scheduler.placement.preemption.gang_losses import GangLosses
from scheduler.placement.preemption.nominations import Nominations
from scheduler.placement.preemption.search import Disruptions, Preemption, VictimSearch
from scheduler.placement.preemption.victims import Preempt, VictimIndex, VictimScope
from scheduler.placement.reservations.held import Reservations
from scheduler.placement.rule import Block, Rule
from scheduler.placement.schedulers import Schedulers
from scheduler.placement.state.arrays import Mask
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.pod_groups import Gang, PodGroupIndex
from scheduler.placement.state.trial import Trial
from scheduler.placement.steps import Steps
from scheduler.placement.topology import keep_in_domain


class Assignment(NamedTuple):
    """A node chosen for a pod, and what the log tells of that choice."""

    pod: Pod
    node: Node  # As it was when it was chosen.
    feasible: int = 0
    scores: dict[str, int] | None = None
    runner_up: tuple[str, int] | None = None  # The next best node, and by how many points it trailed.


def is_placeable(pod: Pod) -> bool:
    return not (pod.node_name or pod.shape.gates or pod.terminating or pod.finished)


class SchedulingState:
    """All that a scheduling cycle reads: the table, nominations, reservations, gangs, and the victims that are leaving.

    Making one costs little, whatever the table's size. From then on, change the table only through it.
    """

    def __init__(self, cluster: Cluster, schedulers: Schedulers) -> None:
        self.cluster = cluster
        self.schedulers = schedulers
        self.nominations = Nominations(cluster)
        self.reservations = Reservations(cluster)
        self.victims = VictimIndex(cluster)
        self.pod_groups = PodGroupIndex()
        for profile in (*schedulers.profiles.values(), schedulers.kube_scheduler):
            for rule in profile.rules:
                if rule.state:
                    cluster.state_of(rule.state)
        for group in cluster.records(PodGroup):
            self.pod_groups.put_group(group)
        for pod in list(cluster.gang_members.values()):
            if pod.shape.pod_group and not cluster.is_booked(pod.uid) and (member := self.as_member(pod)) is not pod:
                cluster.put(member)
            self._update_gang(pod.uid)
        for pod in cluster.unbound.values():
            if pod.nominated_node:
                self.nominations.observe(pod)

    def as_member(self, pod: Pod) -> Pod:
        """With what its native PodGroup says in its place. Give `put` the result."""
        if not (name := pod.shape.pod_group):
            return pod
        return as_member(pod, self.cluster.named(PodGroup, pod.namespace, name, GroupKind.NATIVE))

    def put(self, record: Record) -> list[Gang]:
        """Returns the gangs whose prospects have changed."""
        self.cluster.put(record)
        if isinstance(record, Pod):
            self.victims.observe(record)
            self.nominations.observe(record)
            return self._update_gang(record.uid)
        return self.pod_groups.put_group(record) if isinstance(record, PodGroup) else []

    def remove(self, record: Record) -> list[Gang]:
        self.cluster.remove(record)
        if isinstance(record, Pod):
            self.victims.forget(record.uid)
            self.nominations.forget(record.uid)
            return self._update_gang(record.uid)
        return self.pod_groups.remove_group(record) if isinstance(record, PodGroup) else []

    def decide(self, pod: Pod, also: Callable[[], Block] | None = None, *, rank: bool = True) -> Decision:
        """The decision of the pod's profile, less the nodes that `also` or its gang rejects, or that are others'."""
        decision = Decision(self.cluster, pod, self.schedulers.profile_of(pod), rank=False)
        if also:
            decision.reject(also())
        self.nominations.keep_out(decision)
        if self.reservations.of:
            self._keep_off_held_room(decision, decision.feasible.mask)
        if pod.topology and pod.uid in self.pod_groups.of:
            keep_in_domain(decision, pod.topology)
        if rank:
            decision.rank()
        return decision

    def decide_in_steps(
        self, pod: Pod, also: Callable[[], Block] | None = None, *, rank: bool = True
    ) -> Steps[Decision]:
        """As `decide`, pausing while a slow rule works. The decision is made after the last pause."""
        cluster, profile = self.cluster, self.schedulers.profile_of(pod)
        for rule in profile.overriding("pre_filter"):
            yield from rule.pre_filter(cluster, pod) or ()
        if rank and (slow := profile.overriding("pre_score")):
            feasible = self.decide(pod, also, rank=False).feasible
            for rule in slow:
                yield from rule.pre_score(cluster, pod, feasible) or ()
        return self.decide(pod, also, rank=rank)

    def choose(self, decision: Decision, rng: Random | None = None) -> Assignment | None:
        """As in kube-scheduler, a pod's nominated node wins whatever its score."""
        nodes, pod = self.cluster.nodes, decision.pod
        row = nodes.rows.get(self.nominations.node_of.get(pod.uid, "")) if self.nominations.node_of else None
        if row is not None and decision.feasible.mask[row]:
            return Assignment(pod, nodes[row], decision.feasible.count, decision.scores(row))
        if (name := decision.choose(rng)) is None:
            return None
        row = nodes.rows[name]
        return Assignment(pod, nodes[row], decision.feasible.count, decision.scores(row), decision.runner_up(row))

    def is_allowed_to_preempt(self, pod: Pod) -> bool:
        schedulers = self.schedulers
        is_on = schedulers.profile_of(pod).preempts and schedulers.scope_of(pod).mode is not Preempt.OFF
        return pod.shape.may_preempt and is_on

    def may_preempt(self, pod: Pod) -> bool:
        """Whether the pod is allowed to, and outranks any pod that could be a victim."""
        priority = pod.shape.priority
        return (
            min(self.cluster.priorities, default=priority) < priority
            and self.is_allowed_to_preempt(pod)
            and self.victims.usage(self.schedulers.scope_of(pod)).lowest < priority
        )

    def disruptions(self) -> Disruptions:
        cluster, victims = self.cluster, self.victims
        return Disruptions(
            DisruptionAllowance(cluster.budgets.values(), victims.undeleted()),
            GangLosses(self.pod_groups, victims.leaving, cluster.nodes),
        )

    def find_victims(
        self,
        decision: Decision,
        disruptions: Disruptions,
        scope: VictimScope | None = None,
        enough: int | None = None,
        settle_after: float = math.inf,
    ) -> Steps[Preemption | None]:
        """By default, within the scope of the pod's scheduler. `VictimSearch.run` explains the bounds."""
        scope = scope or self.schedulers.scope_of(decision.pod)
        gang = self.pod_groups.of.get(decision.pod.uid)
        if self.reservations.of:
            self._keep_off_held_room(decision, self.cluster.nodes.present)
        search = VictimSearch(decision, self.nominations, self.victims, scope, disruptions, gang.bound if gang else ())
        return search.run(enough, settle_after)

    def reservers(self, pod: Pod) -> Sequence[Rule]:
        return self.schedulers.profile_of(pod).overriding("reserve")

    def book_in(self, trial: Trial, assignment: Assignment) -> None:
        trial.book(assignment.pod.uid, assignment.node.name, self.reservers(assignment.pod))

    def short_gang(self, pod: Pod) -> Gang | None:
        """The pod's gang, unless it has none or that has its minimum, so that the pod is placed by itself."""
        gang = self.pod_groups.of.get(pod.uid)
        return gang if gang and pod.uid in gang.waiting and self.pod_groups.is_short(gang) else None

    def _keep_off_held_room(self, decision: Decision, among: Mask) -> None:
        """Not another scheduler's pod, nor a gang that is partly bound: that holds room for nothing meanwhile."""
        pod, gang = decision.pod, self.short_gang(decision.pod)
        if pod.uid in self.reservations.planned:
            self.reservations.close_nodes(decision)
        elif self.schedulers.serves(pod) and not (gang and (gang.bound or gang.binding)):
            self.reservations.keep_out(decision, among, self.nominations.node_of.get(pod.uid, ""))

    def _update_gang(self, uid: str) -> list[Gang]:
        if (member := self.cluster.gang_members.get(uid)) is None:
            return self.pod_groups.remove(uid) if uid in self.pod_groups.of else []
        return self.pod_groups.put(member, waits=is_placeable(member) and self.schedulers.serves(member))
