"""What a scheduling cycle supposes while it searches, set up in the table so that the ordinary rules can judge it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

from msgspec.structs import replace

from scheduler.model.pod import Pod
from scheduler.placement.state.changes import Changes
from scheduler.placement.state.cluster import Cluster, Reserver

_UNDONE_A_STEP = 100


class Trial:
    """Pods supposed gone, and pods supposed booked. All is undone when the `with` block ends.

    Unlike a `WhatIf`, it may stay open while watch events change the table, and those changes last. No waiting pod is
    woken by a trial. Trials can be nested.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._undo: dict[str, Callable[[str], None]] = {}  # By UID.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._undo:
            self.undo(next(reversed(self._undo)))

    def take_out(self, placed: Pod) -> None:
        self._undo[placed.uid] = self._cluster.unhide
        self._quietly(lambda: self._cluster.hide(placed.uid))

    def add_nominee(self, pod: Pod, node_name: str) -> None:
        """Count a copy of the pod on a node. Unlike a booking, this reserves nothing."""
        copy = replace(pod, uid=f"nominee {pod.uid}", node_name=node_name)
        self._undo[copy.uid] = lambda uid: self._cluster.remove(copy)
        self._quietly(lambda: self._cluster.put(copy))

    def book(self, uid: str, node_name: str, reservers: Sequence[Reserver]) -> None:
        """Does nothing for a pod that has been bound or deleted since the cycle began."""
        if (pod := self._cluster.unbound.get(uid)) is not None:
            self._undo[uid] = self._cluster.release
            self._quietly(lambda: self._cluster.book(pod, node_name, reservers))

    def suppose(self, what: object, change: Callable[[], None], undo: Callable[[], None]) -> None:
        """Any other change. Each `what` is supposed once."""
        if (key := repr(what)) not in self._undo:
            self._undo[key] = lambda key: undo()
            change()

    def undo(self, uid: str) -> None:
        if undo := self._undo.pop(uid, None):
            self._quietly(lambda: undo(uid))

    def undo_in_steps(self) -> Iterator[None]:
        for number, uid in enumerate(reversed(list(self._undo)), start=1):
            self.undo(uid)
            if number % _UNDONE_A_STEP == 0:
                yield

    def keep(self) -> None:
        """The bookings are real from now on."""
        cluster = self._cluster
        for uid in filter(cluster.is_booked, self._undo):
            cluster.changes.note_pod(cluster.placed[uid])
        cluster.generation += 1
        self._undo.clear()

    def _quietly(self, change: Callable[[], None]) -> None:
        cluster = self._cluster
        before = cluster.changes, cluster.generation
        cluster.changes = Changes()
        try:
            change()
        finally:
            cluster.changes, cluster.generation = before
