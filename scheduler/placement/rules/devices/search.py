"""Choose devices for requests on one node.

kube-scheduler tries the devices in every order. This finds the same first solution, but branches only on alternatives
and on the values of constraints, and leaves the rest to bipartite matching. A problem with limits is searched in order.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce
from operator import or_

from scheduler.model.device_claims import MAX_DEVICES
from scheduler.placement.rules.devices.ordered_search import OrderedSearch
from scheduler.placement.rules.devices.problem import MAX_STEPS, Choice, Option, Problem, SearchTooLong, Solution, bits

_Matching = dict[int, tuple[int, int]]  # For a device's bit: the request that has it, and all that could replace it.


@lru_cache(maxsize=4096)
def is_solvable(problem: Problem) -> bool | None:
    """None if the search was too long. Nodes that are alike pose equal problems."""
    try:
        return (OrderedSearch(problem).solve() if problem.limits else _Search().solve(problem)) is not None
    except SearchTooLong:
        return None


@lru_cache(maxsize=1024)
def first_solution(problem: Problem) -> Solution | None:
    """Each request in turn gets the earliest alternative, then the earliest devices, that leave the rest solvable."""
    search, best = _Search(), None
    try:
        if problem.limits:
            return OrderedSearch(problem).solve()
        if (best := search.solve(problem)) is None:
            return None
        for index, options in enumerate(problem.requests):
            for option in options:
                if option.rank == best[index].rank:
                    break
                if better := search.solve(problem.with_option(index, option)):
                    best = better
                    break
            for device in bits(option.candidates):
                if option.pinned == best[index].devices:
                    break
                pinned = option._replace(pinned=option.pinned | device)
                if device & best[index].devices:
                    option = pinned
                elif better := search.solve(problem.with_option(index, pinned)):
                    option, best = pinned, better
            problem = problem.with_option(index, option._replace(candidates=option.pinned))
    except SearchTooLong:
        pass  # Any solution will do.
    return best


class _Search:
    def __init__(self) -> None:
        self._steps = 0

    def solve(self, problem: Problem) -> Solution | None:
        if not self._has_enough(problem):
            return None
        if (found := self._extend(problem, (), {}, {}, 0)) is None:
            return None
        ranks, matching = found
        chosen = [0] * len(ranks)
        for device, (request, _) in matching.items():
            chosen[request] |= device
        return tuple(map(Choice, ranks, chosen))

    def _has_enough(self, problem: Problem) -> bool:
        """Whether there would be a solution with no constraints, and the least of each request's alternatives."""
        matching: _Matching = {}
        return all(
            options
            and self._match(
                matching,
                index,
                reduce(or_, [option.candidates for option in options]),
                min(option.amount for option in options),
            )
            for index, options in enumerate(problem.requests)
        )

    def _extend(
        self, problem: Problem, ranks: tuple[int, ...], matching: _Matching, values: dict[int, int], in_claim: int
    ) -> tuple[tuple[int, ...], _Matching] | None:
        """`values` has the devices that each settled constraint allows, and `in_claim` counts the last claim's."""
        if (index := len(ranks)) == len(problem.requests):
            return ranks, matching
        if index and problem.claims[index] != problem.claims[index - 1]:
            in_claim = 0
        for option in problem.requests[index]:
            if in_claim + option.amount > MAX_DEVICES:
                continue
            for allowed, settled in self._narrowed(problem, option, option.candidates, option.constraints, values):
                extended = dict(matching)
                if (
                    all(self._match(extended, index, device, 1) for device in bits(option.pinned))
                    and self._match(extended, index, allowed, option.amount - option.pinned.bit_count())
                    and (
                        found := self._extend(
                            problem, (*ranks, option.rank), extended, settled, in_claim + option.amount
                        )
                    )
                ):
                    return found
        return None

    def _narrowed(
        self, problem: Problem, option: Option, allowed: int, constraints: tuple[int, ...], values: dict[int, int]
    ) -> Iterator[tuple[int, dict[int, int]]]:
        """Each way to give the option's constraints a value that leaves it enough devices."""
        self._step()
        if allowed.bit_count() < option.amount or option.pinned & ~allowed:
            return
        if not constraints:
            yield allowed, values
            return
        first = constraints[0]
        for alike in [values[first]] if first in values else problem.value_sets[first]:
            yield from self._narrowed(problem, option, allowed & alike, constraints[1:], values | {first: alike})

    def _match(self, matching: _Matching, request: int, allowed: int, amount: int) -> bool:
        """Give the request more devices, moving others to their replacements where that makes room."""
        used = sum(matching)
        for _ in range(amount):
            # Breadth first. A path is the devices that change hands: the request gets the first.
            paths: list[tuple[int, tuple[int, ...]]] = [(allowed, ())]
            seen = 0
            for wanted, path in paths:
                self._step()
                if free := wanted & ~used:
                    break
                paths += [(matching[device][1], (*path, device)) for device in bits(wanted & ~seen)]
                seen |= wanted
            else:
                return False
            holder = request, allowed
            for device in path:
                holder, matching[device] = matching[device], holder
            matching[free & -free] = holder
            used |= free & -free
        return True

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise SearchTooLong
