"""Other schedulers' Bindings, judged before they are stored and booked until the watch shows them."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS
from scheduler.placement.bookings import Bookings
from scheduler.placement.scheduling_state import SchedulingState
from scheduler.placement.sharing.clashes import clash_on, clashing, share_a_port

# How long room is kept, by refusing others, for a pod that is not yet bound. kube-scheduler chooses that node again
# after each refusal. It is longer than the default grace period, for which a preemptor waits.
HOLD_SECONDS = 45.0


class Verdict(NamedTuple):
    """Empty to admit."""

    contested: str = ""  # What both want, such as "the cpu".
    holder: Pod | None = None  # The pod of ours that has it.
    rests_on: str = ""  # The node whose bound pods decided it, if any. The watch may be behind on those.


class ForeignBindings:
    """Refuses only what a kubelet would reject, or anti-affinity forbids, because of one of our pods."""

    def __init__(self, state: SchedulingState, bookings: Bookings) -> None:
        self.booked: dict[str, float] = {}  # When, by UID.
        self._state = state
        self._cluster = state.cluster
        self._bookings = bookings
        self._unwatched: set[str] = set()  # Those of them that were read directly, and the watch has yet to show.
        self._kept_since: dict[tuple[str, str], float] = {}  # The first refusal, by the nominee's UID and node.

    def judge(self, pod: Pod, node_name: str, now: float, gone: Container[str] = ()) -> Verdict:
        """`gone` are the UIDs of pods that the table has, and the server has not."""
        cluster, schedulers = self._cluster, self._state.schedulers
        if (row := cluster.nodes.rows.get(node_name)) is None or pod.is_podberth(schedulers.namespace):
            return Verdict()
        nominees = [it for it in self._state.nominations.ahead_of(pod, node_name) if self._keeps_room(it, now)]
        rivals = [it for it in clashing(cluster, pod, row) if it.uid not in gone and self.holds_room(it, now)]
        rivals += [it for it in nominees if clash_on(cluster, pod, it, row)]
        if rivals:
            rival = max(rivals, key=lambda it: it.uid in cluster.unbound)  # That one needs no second look.
            what = "a host port" if share_a_port(pod, rival) else "a place that anti-affinity allows only one pod"
            verdict = Verdict(what, rival, "" if rival.uid in cluster.unbound else rival.node_name)
        else:
            verdict = self._judge_room(pod, row, nominees, now, gone)
        if verdict.holder and not verdict.holder.node_name:
            node_of = self._state.nominations.node_of
            self._kept_since = {key: at for key, at in self._kept_since.items() if node_of.get(key[0]) == key[1]}
            for nominee in nominees:
                self._kept_since.setdefault((nominee.uid, node_name), now)
        return verdict

    def holds_room(self, placed: Pod, now: float) -> bool:
        """Whether the pod is ours, and others are refused for its sake."""
        if placed.uid in self._state.reservations.planned:  # A trial has it there, and only for a moment.
            return False
        booking = self._bookings.get(placed.uid)
        return self._state.schedulers.serves(placed) and not (booking and now > booking.decided_at + HOLD_SECONDS)

    def book(self, pod: Pod, node_name: str, now: float) -> None:
        if pod.uid not in self._cluster.unbound:
            self._unwatched.add(pod.uid)
        self._state.nominations.forget(pod.uid)
        self._cluster.book(pod, node_name)
        self.booked[pod.uid] = now
        self.overtake(pod, node_name)

    def overtake(self, pod: Pod, node_name: str) -> None:
        """The pod has come to the node: send no Binding of ours that clashes with it."""
        if self._bookings and (row := self._cluster.nodes.rows.get(node_name)) is not None:
            for other in clashing(self._cluster, pod, row):
                if booking := self._bookings.get(other.uid):
                    booking.is_overtaken = True

    def observe(self, pod: Pod) -> None:
        """The table has taken a new version of a pod that we booked, or has let go of it."""
        self._unwatched.discard(pod.uid)
        if not self._cluster.is_booked(pod.uid):
            del self.booked[pod.uid]
            if self._state.schedulers.own_scope.covers(pod):  # Only now can it be a victim.
                self._cluster.announce(pod.node_name)

    def release(self, uid: str) -> Pod | None:
        """Its Binding was not stored. Returns the pod if the watch has shown it, so that it waits again."""
        del self.booked[uid]
        pod = self._cluster.unbound[uid]
        is_watched = uid not in self._unwatched
        self._unwatched.discard(uid)
        if is_watched:
            self._cluster.release(uid)
        else:
            self._cluster.remove(pod)
        self._bookings.release_followers(pod)
        return pod if is_watched else None

    def _keeps_room(self, nominee: Pod, now: float) -> bool:
        since = self._kept_since.get((nominee.uid, self._state.nominations.node_of[nominee.uid]), now)
        is_ours = self._state.schedulers.serves(nominee) and not self._cluster.is_booked(nominee.uid)
        return is_ours and now <= since + HOLD_SECONDS

    def _judge_room(self, pod: Pod, row: int, nominees: Sequence[Pod], now: float, gone: Container[str]) -> Verdict:
        cluster, serves = self._cluster, self._state.schedulers.serves
        node = cluster.nodes[row]
        here = [it for it in cluster.all_on(node.name) if it.uid != pod.uid and it.uid not in gone]
        ours = [*(it for it in here if self.holds_room(it, now)), *nominees]
        theirs = [it for it in here if not serves(it)] if ours else []
        verdict = Verdict()
        for resource, amount in ((PODS, 1), *pod.demand.requests) if ours else ():
            # A kubelet passes over a resource that its node does not have.
            if (allocatable := node.allocatable.get(resource)) is None:
                continue
            users = [it for it in ours if _takes([it], resource)]
            if users and amount + _takes(users, resource) + _takes(theirs, resource) > allocatable:
                # Their own booked pods excuse nothing: such a Binding may have failed since.
                if amount + _takes([it for it in theirs if it.uid not in cluster.unbound], resource) <= allocatable:
                    what = "the last place for a pod" if resource == PODS else f"the {resource}"
                    return Verdict(what, users[-1], node.name)
                verdict = Verdict(rests_on=node.name)
        return verdict


def _takes(pods: Sequence[Pod], resource: str) -> int:
    return len(pods) if resource == PODS else sum([pod.demand.of(resource) for pod in pods])
