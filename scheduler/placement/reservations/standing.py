"""What a waiter is told."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from scheduler.placement.reservations.held import Reservation, Waiter, listed

PLACES_TOLD = 100  # Each start would otherwise rewrite the message of a whole backlog.
_LAST_DATE = 253402300799  # A deadline can lie beyond the year 9999.


class WhyNot(StrEnum):
    """Why no room is held."""

    SHARE = "those ahead of it hold as much as may be held"
    LASTING = "it would not fit even if every pod that runs to an end had ended"
    STALLED = "the pods in its way have run for too long to wait for"


class Standing(NamedTuple):
    """Of a pod or gang that has waited for `--reserve-after`, and lacks nothing but room."""

    waiter: Waiter
    place: int  # From 1, among the like.
    reservation: Reservation | None = None
    why_not: WhyNot | None = None

    @property
    def nodes(self) -> list[str]:
        return sorted(self.reservation.pods_on) if self.reservation else []

    @property
    def in_the_way(self) -> list[str]:
        """The pods that have the rest of its room, each with its namespace."""
        return sorted(pod.key for pod in self.reservation.in_the_way) if self.reservation else []

    @property
    def starts_by(self) -> datetime | None:
        seconds = self.reservation.starts_by if self.reservation else None
        return None if seconds is None else datetime.fromtimestamp(min(int(seconds), _LAST_DATE), UTC)

    def describe(self, *, hide_names: bool = False) -> str:
        def named(names: list[str], noun: str) -> str:
            return f"{len(names):,} {noun}(s)" if hide_names else listed(names)

        place = f"number {self.place}" if self.place <= PLACES_TOLD else f"behind the first {PLACES_TOLD}"
        text = f"It is {place} in the queue for room."
        if self.reservation is None:
            return f"{text} None is held for it: {self.why_not}."
        text += f" Room is held for it on {named(self.nodes, 'node')}"
        text += f", and it waits for {named(self.in_the_way, 'pod')} to end." if self.in_the_way else "."
        if starts_by := self.starts_by:
            text += f" By their deadlines it should start by {starts_by:%Y-%m-%dT%H:%M:%SZ}."
        return f"{text} Pods of higher priority, and other schedulers' pods, can still take the room."
