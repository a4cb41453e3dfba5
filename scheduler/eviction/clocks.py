"""When each NoExecute taint began, on our monotonic clock. Every doubt is settled towards later."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.model.node import Node
from scheduler.model.taints import NO_EXECUTE, NOT_READY, UNREACHABLE, Taint

Starts = Mapping[Taint, float]


class Moment(NamedTuple):
    now: float  # Monotonic.
    server_offset: float  # Added to an API time, it gives a monotonic one.

    def no_later_than(self, api_time: float | None) -> float:
        """The latest that something can have happened, which the API dates to that whole second."""
        return self.now if api_time is None else min(self.now, api_time + 1 + self.server_offset)


class Sighting(NamedTuple):
    node: Node
    starts: Starts


def sight(node: Node, last: Sighting | None, moment: Moment, *, unbroken: bool) -> Sighting:
    """Date the node's taints. `unbroken` says that we have seen every version of it since `last`."""
    taints = [taint for taint in node.taints if taint.effect == NO_EXECUTE]
    if not taints:
        return Sighting(node, {})
    if last is not None and last.node.uid != node.uid:
        last = None
    carries_on = last is not None and (unbroken or _taints_untouched(last.node, node))
    running = {_clock(taint): start for taint, start in last.starts.items()} if last and carries_on else {}
    new = moment.now if unbroken else moment.no_later_than(node.taints_changed)
    return Sighting(node, {taint: running.get(_clock(taint), new) for taint in taints})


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
