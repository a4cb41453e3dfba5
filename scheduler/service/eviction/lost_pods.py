"""Notices when something else removes a pod that podberth was holding back."""

import asyncio
from collections.abc import Callable

from scheduler.eviction.countdowns import Countdown
from scheduler.model.pod import Pod
from scheduler.service.eviction.finished_pods import is_refused_for_taint
from scheduler.service.eviction.notices import Notices
from scheduler.service.eviction.removal import DISRUPTION_REASON

_REMEMBERED_SECONDS = 60.0  # For the watch of finished pods to show what became of one.

BUILT_IN = "the built-in taint-eviction-controller"
DAEMON_SET = "the DaemonSet controller"
KUBELET = "the kubelet"


class LostPods:
    """Tells the three who ignore budgets, pacing, pause and the brake from a person who deletes a held pod."""

    def __init__(self, notices: Notices, would_hold: Callable[[Countdown], bool]) -> None:
        self._notices = notices
        self._would_hold = would_hold
        self._left: dict[str, Countdown] = {}
        self._counted: set[str] = set()  # Pods that are still on their node.

    def changed(self, pod: Pod, known: Countdown, *, is_gentle: bool) -> None:
        """`known` has the pod's version before. `is_gentle`: budgets or pacing are on, though they may not hold it."""
        if mark := pod.disruption:
            # Its mark has the same reason as ours. Only the message tells them apart.
            by_built_in = mark.reason == DISRUPTION_REASON and mark.message.startswith("Taint manager:")
            if by_built_in and known.pod.disruption is None and (is_gentle or self._would_hold(known)):
                self._count(known, BUILT_IN)
        elif pod.terminating and pod.owner and pod.owner.kind == "DaemonSet" and self._would_hold(known):
            self._count(known, DAEMON_SET)
        elif _has_ready_condition(known.pod) and not _has_ready_condition(pod) and self._would_hold(known):
            # A kubelet that restarts admits its pods anew. Refusing one whose containers run wipes its conditions,
            # and it later finishes by their exit codes, with no reason.
            self._count(known, KUBELET)

    def left(self, pod: Pod, known: Countdown | None) -> None:
        """The pod has finished or is gone."""
        if pod.uid in self._counted:
            self._counted.remove(pod.uid)
        elif known and known.pod.phase == "Running" and self._would_hold(known):
            self._left[known.pod.uid] = known
            asyncio.get_running_loop().call_later(_REMEMBERED_SECONDS, self._left.pop, known.pod.uid, None)

    def finished(self, pod: Pod) -> None:
        if (known := self._left.pop(pod.uid, None)) and is_refused_for_taint(pod):
            self._notices.lost(*known, KUBELET)

    def _count(self, known: Countdown, by: str) -> None:
        if known.pod.uid not in self._counted:
            self._counted.add(known.pod.uid)
            self._notices.lost(*known, by)


def _has_ready_condition(pod: Pod) -> bool:
    return pod.ready or pod.unready
