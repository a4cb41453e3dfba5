"""The pods that are counted on a node and not yet seen bound."""

from collections.abc import Sequence

from scheduler.model.pod import Pod
from scheduler.placement.outcomes import Booking, GangBooking
from scheduler.placement.preemption.contention import Contention, needs_on
from scheduler.placement.queue import Queue, QueuedPod
from scheduler.placement.scheduling_state import Assignment, SchedulingState
from scheduler.placement.state.nodes import admission_terms
from scheduler.placement.state.pod_groups import Gang
from scheduler.placement.state.trial import Trial

_FIRST_IN_LINE = 2**32  # Above every priority.


class Bookings(dict[str, Booking]):
    """Each booking, by the pod's UID. A gang's are open until its first Binding, and until then roll back together."""

    def __init__(self, state: SchedulingState, queue: Queue) -> None:
        super().__init__()
        self._state = state
        self._cluster = state.cluster
        self._queue = queue
        self._open: dict[Gang, GangBooking] = {}
        self._open_of: dict[str, GangBooking] = {}  # The same, by the UID of each pod.
        self._attracted: dict[str, Booking] = {}  # Those with required pod affinity, until they are committed.
        self._outranked: set[str] = set()  # Pods that a parked pod may preempt once they are bound.

    def book(self, queued: QueuedPod, assignment: Assignment, now: float) -> Booking:
        pod = queued.pod
        self._cluster.book(pod, assignment.node.name, self._state.reservers(pod))
        if pod.uid in self._cluster.reservations:  # Its Binding may be minutes away.
            self._state.victims.cancellable[pod.uid] = pod.shape.priority
        booking = self._add(queued, assignment, now)
        self._count_in_gang(pod.uid, booked=True)
        return booking

    def adopt_gang(self, gang: Gang, members: Sequence[tuple[QueuedPod, Assignment]], now: float) -> GangBooking:
        """The table has them booked already."""
        booked = self._open[gang] = GangBooking(gang, [self._add(*member, now) for member in members])
        uids = [booking.pod.uid for booking in booked.bookings]
        self._open_of.update(dict.fromkeys(uids, booked))
        self._state.victims.cancellable.update(dict.fromkeys(uids, gang.rank))
        return booked

    def holds(self, booking: Booking) -> bool:
        return self.get(booking.pod.uid) is booking

    def is_open(self, gang: Gang) -> bool:
        return gang in self._open

    def confirm(self, booking: Booking) -> bool:
        """Ask right before sending a Binding. False if the node has changed, or another scheduler has taken the room.

        The first to ask for a gang is answered for all its members, and True commits the gang: from then on, a member
        that fails is placed again, and the others go ahead.
        """
        booked = self._open_of.get(booking.pod.uid)
        if any(map(self._has_lost_its_node, booked.bookings if booked else (booking,))):
            return False
        self.commit(booking)
        return True

    def commit(self, booking: Booking) -> None:
        """From now on it cannot be cancelled for a preemptor, nor rolled back with its gang."""
        self._end_cancellable(booking.pod.uid)
        if booked := self._open_of.get(booking.pod.uid):
            self._close(booked, committed=True)

    def overfills(self, pod: Pod, node_name: str) -> bool:
        """Whether the node, with this pod counted on it, lacks something that the pod needs."""
        cluster, profile = self._cluster, self._state.schedulers.profile_of(pod)
        if (row := cluster.nodes.rows.get(node_name)) is None:
            return False
        return any(cluster.usage.free(row, resource) < 0 for resource, _ in needs_on(cluster, pod, profile, row))

    def release(self, booking: Booking, now: float, *, failed: bool) -> None:
        """Give the room back and queue the pod again. Only for a pod that is known not to be bound."""
        if not self.holds(booking):
            return
        self._drop(booking.pod.uid)
        if not failed:
            self._queue.readmit(booking.queued)
            return
        self._queue.back_off(booking.queued, now)
        if booking.keeps_room:
            self._state.nominations.nominate(booking.pod, booking.node.name)

    def forget(self, uid: str) -> bool:
        """The pod is bound or gone. Returns whether it was booked."""
        if uid not in self:
            return False
        if uid in self._outranked and (bound := self._cluster.placed.get(uid)):
            self._cluster.announce(bound.node_name)
        self._drop(uid)
        return True

    def release_followers(self, unbooked: Pod) -> None:
        """Take back the bookings whose required affinity this pod alone had met."""
        cluster = self._cluster
        for booking in list(self._attracted.values()):
            pod, row = booking.pod, cluster.nodes.rows.get(booking.node.name)
            asks = any(
                cluster.index.covers(term.pods, unbooked.namespace, unbooked.labels) for term in pod.shape.affinity
            )
            if asks and row is not None and pod.uid in self._attracted:
                with Trial(cluster) as trial:
                    trial.take_out(cluster.placed[pod.uid])
                    is_met = Contention(cluster, pod, self._state.schedulers.profile_of(pod)).rules_admit(row)
                if not is_met:
                    self.release(booking, booking.decided_at, failed=False)

    def wake_when_bound(self, rejected: Pod) -> None:
        """A pod whose Binding is on its way cannot be a victim yet. Have `rejected` look again once it is bound."""
        if self and self._state.may_preempt(rejected):
            priority = rejected.shape.priority
            self._outranked.update([uid for uid, it in self.items() if it.queued.pod.shape.priority < priority])

    def requeue(self, gang: Gang) -> None:
        """Its members or its minimum have changed."""
        gang.changes += 1
        # Bindings cannot be taken back. A gang that is partly bound holds room for nothing, so nobody goes before it.
        gang.rank = _FIRST_IN_LINE if gang.bound or gang.binding else gang.priority
        if gang.queued_together != self._state.pod_groups.is_short(gang):
            gang.queued_together = not gang.queued_together
            for uid in gang.waiting:
                self._queue.refile(uid)
        self._queue.wake_gang(gang)

    def roll_back_gangs(self) -> None:
        for booked in list(self._open.values()):
            self.roll_back_gang_of(booked.bookings[0].pod.uid)

    def roll_back_gang_of(self, uid: str) -> None:
        """Release what is booked together with this pod, if no Binding can have been sent for any of it."""
        if (booked := self._open_of.get(uid)) is None:
            return
        self._close(booked, committed=False)
        for booking in filter(self.holds, booked.bookings):
            self._unbook(booking.pod.uid)
            if booking.keeps_room:
                self._state.nominations.nominate(booking.pod, booking.node.name)
            self._queue.readmit(booking.queued)
        for pod in {booking.pod.labels: booking.pod for booking in booked.bookings}.values():
            self.release_followers(pod)

    def _add(self, queued: QueuedPod, assignment: Assignment, now: float) -> Booking:
        uid = queued.pod.uid
        booking = self[uid] = Booking(queued, assignment, now, keeps_room=uid in self._state.nominations.node_of)
        if queued.pod.shape.affinity:
            self._attracted[uid] = booking
        self._queue.take(uid)
        return booking

    def _drop(self, uid: str) -> None:
        pod = self[uid].pod
        self._unbook(uid)
        self.roll_back_gang_of(uid)
        self._count_in_gang(uid, booked=False)
        if uid not in self._cluster.placed:
            self.release_followers(pod)

    def _unbook(self, uid: str) -> None:
        del self[uid]
        self._outranked.discard(uid)
        self._end_cancellable(uid)
        self._cluster.release(uid)

    def _end_cancellable(self, uid: str) -> None:
        self._state.victims.cancellable.pop(uid, None)
        self._attracted.pop(uid, None)

    def _close(self, booked: GangBooking, *, committed: bool) -> None:
        del self._open[booked.gang]
        for booking in booked.bookings:
            del self._open_of[booking.pod.uid]
            if committed:
                self._end_cancellable(booking.pod.uid)
                booking.keeps_room = True
                booked.gang.binding.add(booking.pod.uid)
        self.requeue(booked.gang)

    def _count_in_gang(self, uid: str, *, booked: bool) -> None:
        if (gang := self._state.pod_groups.of.get(uid)) is not None:
            (gang.binding.add if booked else gang.binding.discard)(uid)
            self.requeue(gang)

    def _has_lost_its_node(self, booking: Booking) -> bool:
        then, now = booking.node, self._cluster.nodes.get(booking.node.name)
        if now is None or booking.is_overtaken:
            return True
        if now is not then and (now.uid, admission_terms(now)) != (then.uid, admission_terms(then)):
            return True
        return self.overfills(booking.pod, now.name)
