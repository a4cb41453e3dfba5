"""What a scheduling cycle finds, and what the scheduler makes of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.placement.preemption.pending import PendingPreemption
from scheduler.placement.preemption.search import Preemption
from scheduler.placement.queue import Diagnosis, QueuedPod
from scheduler.placement.rule import RuleFailed
from scheduler.placement.scheduling_state import Assignment
from scheduler.placement.state.pod_groups import Gang


class CycleResult(NamedTuple):
    """With no diagnosis, the assignments can be booked. With preemptions, they can once the victims have gone."""

    assignments: Sequence[Assignment] = ()  # In the order in which to book them.
    diagnosis: Diagnosis | None = None
    preemptions: Sequence[Preemption] = ()
    searched: bool = False  # For victims.
    failure: RuleFailed | None = None
    needs_expendable: bool = False  # Only another scheduler's pods of negative priority stand in the way.


class Booking(Struct, eq=False):
    """A pod that is counted on its node, until it is seen bound or gone, or the server has definitely refused it."""

    queued: QueuedPod
    assignment: Assignment
    decided_at: float
    keeps_room: bool = False  # If its Binding fails, the pod is nominated for the node while it backs off.
    is_overtaken: bool = False  # Another scheduler has since placed a pod that clashes with it.

    @property
    def pod(self) -> Pod:
        return self.queued.pod

    @property
    def node(self) -> Node:
        return self.assignment.node


class GangBooking(Struct, eq=False):
    """Until the first Binding may be sent, these stand or fall together."""

    gang: Gang
    bookings: list[Booking] = field(default_factory=list)


class Rejection(NamedTuple):
    """A pod or a gang that has no node for now."""

    tried: Pod
    diagnosis: Diagnosis
    to_tell: list[Pod]  # Pods to which the diagnosis is news.
    searched: bool = False  # For victims.
    pending: PendingPreemption | None = None  # Victims to delete.
    nominated: Mapping[str, str] | None = None  # For a gang: its members' nodes, by UID.
    members: Sequence[Pod] = ()  # For a gang: all that were tried.
    failure: RuleFailed | None = None  # With the names that `diagnosis` may hide.

    def diagnosis_for(self, pod: Pod) -> Diagnosis:
        if self.nominated is None:
            return self.diagnosis
        return self.diagnosis._replace(nominated_node=self.nominated.get(pod.uid, ""))
