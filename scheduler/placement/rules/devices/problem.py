"""The choice of devices for requests on one node, in numbers. A set of devices is an integer, with a bit for each."""

from collections.abc import Iterator
from typing import NamedTuple

MAX_STEPS = 20_000


class SearchTooLong(Exception):
    """No solution was found, and none was ruled out, within `MAX_STEPS`."""


Cost = tuple[tuple[int, int], ...]  # Each an index into `Limits.left`, and an amount.
Costs = tuple[tuple[int, Cost], ...]  # By a device's bit.


class Limits(NamedTuple):
    """What ties choices together, besides each device going to one request."""

    left: tuple[int, ...] = ()  # Of each counter, and of each capacity of a shareable device.
    counters: Costs = ()  # What a device consumes when it comes into use.
    shareable: int = 0
    distinct: tuple[int, ...] = ()  # The constraints under which no two devices may have the same value.
    may_repeat: bool = False  # Whether one request may have several shares of one device.


class Option(NamedTuple):
    """An alternative, as it stands on one node."""

    rank: int  # Its place among the request's alternatives.
    candidates: int
    amount: int
    constraints: tuple[int, ...] = ()  # Indexes into `Problem.value_sets`.
    pinned: int = 0  # Candidates that it must get.
    shares: Costs = ()
    admin_access: bool = False


class Problem(NamedTuple):
    requests: tuple[tuple[Option, ...], ...]
    claims: tuple[int, ...]  # The number of each request's claim. A claim's requests are adjacent.
    value_sets: tuple[tuple[int, ...], ...] = ()  # For each constraint, the devices that have each value.
    limits: Limits | None = None

    def only(self, first: int, end: int) -> "Problem":
        return self._replace(requests=self.requests[first:end], claims=self.claims[first:end])

    def followed_by(self, option: Option) -> "Problem":
        """With one more request, in a claim of its own."""
        return self._replace(requests=(*self.requests, (option,)), claims=(*self.claims, -1))

    def with_option(self, request: int, option: Option) -> "Problem":
        return self._replace(requests=(*self.requests[:request], (option,), *self.requests[request + 1 :]))


class Choice(NamedTuple):
    rank: int
    devices: int
    again: tuple[int, ...] = ()  # A device's bit, for each share of it past the first.


Solution = tuple[Choice, ...]  # One for each request.


def bits(devices: int) -> Iterator[int]:
    """Each device as a set of one, lowest first."""
    while devices:
        yield (lowest := devices & -devices)
        devices ^= lowest
