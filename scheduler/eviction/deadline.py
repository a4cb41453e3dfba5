"""When a pod must leave its node. A deadline is derived from present state, and never kept as a timer."""

import math
from typing import NamedTuple

from scheduler.eviction.clocks import Moment, Starts, TaintOrigin
from scheduler.model.pod import Pod
from scheduler.model.taints import NOT_READY, OUT_OF_SERVICE, UNREACHABLE, Taint, Toleration, governing, stay_seconds

NODE_FAILURES = frozenset({NOT_READY, UNREACHABLE, OUT_OF_SERVICE})


class Deadline(NamedTuple):
    at: float
    taint: Taint
    toleration: Toleration | None
    # When a taint that marks a failed node falls due. From then on neither budgets nor pacing hold the pod.
    urgent_at: float = math.inf
    origin: TaintOrigin = TaintOrigin()  # The taint's.

    def is_urgent(self, now: float) -> bool:
        """Whether a failed node's taint is due, or will be by the deadline."""
        return self.urgent_at <= max(now, self.at)


def is_evictable(pod: Pod) -> bool:
    return bool(pod.node_name) and not (pod.mirror or pod.finished or pod.terminating or pod.unreadable)


def arrival(pod: Pod, moment: Moment) -> float:
    """When a bound pod came to its node: by the API's account, or now if that is earlier."""
    stamp = pod.scheduled or pod.created
    return moment.no_later_than(stamp.timestamp() if stamp else None)


def derive_deadline(tolerations: tuple[Toleration, ...], starts: Starts, arrived: float) -> Deadline | None:
    deadlines = []
    for taint, began in starts.items():
        toleration = governing(tolerations, taint)
        if (stay := stay_seconds(toleration)) < math.inf:
            deadlines.append(Deadline(max(began, arrived) + stay, taint, toleration))
    if not deadlines:
        return None
    urgent_at = min((item.at for item in deadlines if item.taint.key in NODE_FAILURES), default=math.inf)
    return min(deadlines, key=lambda item: item.at)._replace(urgent_at=urgent_at)
