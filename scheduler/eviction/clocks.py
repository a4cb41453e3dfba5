"""When each NoExecute taint began, on our monotonic clock. Every doubt is settled towards later."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from scheduler.model.node import Node
from scheduler.model.taints import NO_EXECUTE, NOT_READY, UNREACHABLE, Taint

Starts = Mapping[Taint, float]


class Moment(NamedTuple):
    now: float  # Monotonic.
    server_offset: float  # Added to an API time, it gives a monotonic one.

    @property
    def api_now(self) -> float:
        return self.now - self.server_offset

    def no_later_than(self, api_time: float | None) -> float:
        """The latest that something can have happened, which the API dates to that whole second."""
        return self.now if api_time is None else min(self.now, api_time + 1 + self.server_offset)


class TaintOrigin(NamedTuple):
    """The write to a node that a taint was first seen after."""

    version: str = ""  # The node's resourceVersion.
    manager: str = ""
    time: float | None = None  # The API's.
    watched: bool = False  # If not, it is only the last write to the node's list of taints.


class DatedNode(NamedTuple):
    """A version of a node, with its NoExecute taints dated."""

    node: Node
    starts: Starts
    origins: Mapping[Taint, TaintOrigin] = {}
    at: float = -math.inf


def date_taints(node: Node, last: DatedNode | None, moment: Moment, *, watched: bool) -> DatedNode:
    """Date the node's taints. `watched` says that we have seen every version of it since `last`.

    Otherwise the API's date counts, but never for earlier than `last` shows to be possible.
    """
    starts: dict[Taint, float] = {}
    origins: dict[Taint, TaintOrigin] = {}
    running = {_clock(taint): taint for taint in last.starts} if last and last.node.uid == node.uid else {}
    for taint in (taint for taint in node.taints if taint.effect == NO_EXECUTE):
        start = moment.now if watched else moment.no_later_than(node.taints_changed)
        origin = TaintOrigin(node.version, node.taints_manager, node.taints_changed, watched)
        known = running.get(_clock(taint))
        if last and known and (watched or _taints_untouched(last.node, node)):
            start, origin = last.starts[known], last.origins.get(known, origin)
        elif last and known and node.taints_changed == last.node.taints_changed:  # At most renewed within that second.
            start, origin = max(start, last.starts[known]), last.origins.get(known, origin)
        elif last:
            start = max(start, last.at)
        starts[taint], origins[taint] = start, origin
    return DatedNode(node, starts, origins, moment.now)


def _clock(taint: Taint) -> tuple[str, str]:
    # The node controller swaps these two for each other, and the countdown goes on.
    return (NOT_READY, "") if taint.key == UNREACHABLE or taint.key == NOT_READY else (taint.key, taint.value)


def _taints_untouched(before: Node, after: Node) -> bool:
    """Whether no taint can have come and gone in the versions that we missed."""
    if before.version == after.version:
        return True
    if before.taints_changed is None or before.taints_changed != after.taints_changed:
        return False
    # Two changes within one second bear the same time. A version from a later second rules that out.
    return before.last_changed is not None and before.last_changed > before.taints_changed
