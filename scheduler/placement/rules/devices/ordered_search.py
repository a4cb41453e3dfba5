"""Tries devices in order, as kube-scheduler does, where counters, shares or admin access tie the choices together."""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

from scheduler.model.device_claims import MAX_DEVICES
from scheduler.placement.rules.devices.problem import (
    MAX_STEPS,
    Choice,
    Cost,
    Limits,
    Option,
    Problem,
    SearchTooLong,
    Solution,
    bits,
)

_DEVICES_A_STEP = 4  # Looking at so many takes about as long as a step of the matching.


class _State(NamedTuple):
    """All of the earlier choices that bears on the later ones."""

    left: tuple[int, ...]
    allowed: tuple[int, ...]  # By each constraint.
    taken: int = 0
    shared: int = 0  # Their counters are paid for.
    in_claim: int = 0  # Those that the present claim has taken,
    results: int = 0  # and how many results it has.


class OrderedSearch:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._limits = problem, problem.limits or Limits()
        self._counters = dict(self._limits.counters)
        self._failed: set[tuple[int, _State]] = set()
        self._steps = 0
        self._end = len(problem.requests)  # The requests from here on are left out.

    def solve(self) -> Solution | None:
        """Raises `SearchTooLong`."""
        start = _State(self._limits.left, tuple(map(_union, self._problem.value_sets)))
        if not self._may_follow(0, start):
            return None
        # A request that fails by itself would otherwise fail again after every choice for those before it.
        for index in range(1, self._end):
            self._end = index + 1
            if self._from(index, start) is None:
                return None
        return self._from(0, start)

    def _from(self, index: int, state: _State) -> Solution | None:
        requests, claims = self._problem.requests, self._problem.claims
        if index == self._end:
            return ()
        if index and claims[index] != claims[index - 1]:
            state = state._replace(in_claim=0, results=0)
        if (index, state) in self._failed:
            return None
        for option in requests[index]:
            for chosen, after in self._ways(index, option, state):
                if (rest := self._from(index + 1, after)) is not None:
                    again = tuple(second for first, second in pairwise(chosen) if first == second)
                    return Choice(option.rank, _union(chosen), again), *rest
        self._failed.add((index, state))
        return None

    def _ways(self, index: int, option: Option, state: _State) -> Iterator[tuple[tuple[int, ...], _State]]:
        """Each choice of the option's devices, earliest first."""

        def extend(chosen: tuple[int, ...], ahead: int, state: _State) -> Iterator[tuple[tuple[int, ...], _State]]:
            if len(chosen) == option.amount:
                yield chosen, state
                return
            ahead = self._fitting(option, ahead, state)
            while self._are_enough(option, ahead, option.amount - len(chosen)):
                device = ahead & -ahead
                after = self._take(option, device, state)
                if self._may_follow(index + 1, after):
                    yield from extend((*chosen, device), ahead & ~device | self._repeatable(option) & device, after)
                ahead &= ~device

        return extend((), option.candidates if state.results + option.amount <= MAX_DEVICES else 0, state)

    def _may_follow(self, index: int, state: _State) -> bool:
        """Whether each request from here on has enough devices left. Without this, a bad first choice shows late."""
        state = state._replace(in_claim=0)
        return all(
            any(self._are_enough(it, self._fitting(it, it.candidates, state), it.amount) for it in options)
            for options in self._problem.requests[index : self._end]
        )

    def _fitting(self, option: Option, devices: int, state: _State) -> int:
        devices &= ~(state.in_claim if option.admin_access else state.taken)
        for constraint in option.constraints:
            devices &= state.allowed[constraint]
        self._step(devices.bit_count())
        left, shares = state.left, dict(option.shares)
        return sum(it for it in bits(devices) if all(n <= left[at] for at, n in self._cost(it, state, shares)))

    def _are_enough(self, option: Option, devices: int, amount: int) -> bool:
        return devices.bit_count() >= amount or bool(devices & self._repeatable(option))

    def _repeatable(self, option: Option) -> int:
        return self._limits.shareable if self._limits.may_repeat and not option.pinned else 0

    def _cost(self, device: int, state: _State, shares: dict[int, Cost]) -> Cost:
        return shares.get(device, ()) + (() if device & state.shared else self._counters.get(device, ()))

    def _take(self, option: Option, device: int, state: _State) -> _State:
        left, allowed, shared = list(state.left), list(state.allowed), device & self._limits.shareable
        for index, amount in self._cost(device, state, dict(option.shares)):
            left[index] -= amount
        for constraint in option.constraints:
            alike = _union(it for it in self._problem.value_sets[constraint] if it & device)
            allowed[constraint] &= ~alike if constraint in self._limits.distinct else alike
        whole = device & ~shared
        return _State(
            tuple(left),
            tuple(allowed),
            state.taken | whole,
            state.shared | shared,
            state.in_claim | whole,
            state.results + 1,
        )

    def _step(self, devices: int) -> None:
        self._steps += 1 + devices // _DEVICES_A_STEP
        if self._steps > MAX_STEPS:
            raise SearchTooLong


def _union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)
