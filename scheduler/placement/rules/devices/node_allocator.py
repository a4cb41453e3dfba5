"""Some claims set against the devices of one node: whether they fit, and which devices they get."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate, takewhile
from operator import or_
from typing import NamedTuple

from scheduler.model.device_claims import MAX_DEVICES, Alternative, ClaimSpec
from scheduler.model.devices import DeviceClass, DeviceId, Property, Value
from scheduler.model.version import MinorVersion
from scheduler.placement.rules.devices.inventory import DeviceGroup
from scheduler.placement.rules.devices.node_limits import NodeLimits
from scheduler.placement.rules.devices.problem import Limits, Option, Problem, Solution, bits
from scheduler.placement.rules.devices.search import first_solution, is_solvable
from scheduler.placement.rules.devices.usage import DeviceUse

CANNOT_ALLOCATE = "cannot allocate all claims"
TOO_LONG = "timed out trying to allocate devices"

_SKIPS_INCOMPLETE_POOLS = (1, 35)
_ONE_SHARE_A_DEVICE = (1, 36)  # Before, a request for several devices may get several shares of one.


class Refusal(NamedTuple):
    """Why a node cannot serve the claims, in words that name no node, pool or device."""

    reason: str
    aborts: bool = False  # kube-scheduler takes it for an error, and gives up on the other nodes too.
    unsupported: bool = False  # kube-scheduler may well use the node.


class DeviceSets(NamedTuple):
    """A node's devices as one alternative sees them. Each field is a set, with a bit for each device."""

    matching: int
    usable: int  # Those that it could have if they were not taken.
    errors: int  # Those for which a selector has no answer.


class Pick(NamedTuple):
    """An allocated device."""

    alternative: Alternative
    group: DeviceGroup
    place: int


class NodeAllocator:
    def __init__(
        self,
        specs: Sequence[ClaimSpec],
        classes: Mapping[str, DeviceClass],
        groups: list[DeviceGroup],
        uses: Mapping[DeviceId, DeviceUse],
        version: MinorVersion,
    ) -> None:
        self.specs = specs
        self.groups = groups
        self.requests = [alternatives for spec in specs for alternatives in spec.requests]
        self._classes = classes
        self._version = version
        self._placed = list(zip(groups, accumulate((len(group.devices) for group in groups), initial=0), strict=False))
        self.taken = sum([group.taken << offset for group, offset in self._placed])
        self.limits = NodeLimits(self._placed, uses)
        self.surveys = {item: self._survey(item) for alternatives in self.requests for item in alternatives}
        self._constraints: list[list[tuple[int, ...]]] = []  # For each alternative of each request.
        self.problem = self._pose()

    def refusal(self) -> Refusal | None:
        if error := self.error():
            return Refusal(error[0], aborts=True)
        if (solvable := is_solvable(self.problem)) is None:
            return Refusal(TOO_LONG, unsupported=True)
        if solvable:
            return None
        for item, survey in self.surveys.items():
            for group, place in self.locate(survey.matching & ~survey.usable & ~self.taken_from(item)):
                if feature := group.devices[place].unsupported:
                    return Refusal(f"{CANNOT_ALLOCATE}, and podberth does not support {feature}", unsupported=True)
        return Refusal(CANNOT_ALLOCATE)

    def allocate(self) -> list[list[Pick]] | None:
        """The devices of each claim."""
        if (solution := first_solution(self.problem)) is None:
            return None
        picks: list[list[Pick]] = [[] for _ in self.specs]
        for claim, alternatives, choice in zip(self.problem.claims, self.requests, solution, strict=True):
            for device in sorted([*bits(choice.devices), *choice.again]):
                picks[claim].append(Pick(alternatives[choice.rank], *next(self.locate(device))))
        return picks

    def taken_from(self, item: Alternative) -> int:
        return 0 if item.admin_access else self.taken

    def locate(self, devices: int) -> Iterator[tuple[DeviceGroup, int]]:
        for group, offset in self._placed if devices else ():
            for device in bits(devices >> offset & (1 << len(group.devices)) - 1):
                yield group, device.bit_length() - 1

    def is_open(self, group: DeviceGroup) -> bool:
        """Whether devices may be allocated from its pool."""
        return not group.pool.duplicate and (group.pool.is_complete or self._version < _SKIPS_INCOMPLETE_POOLS)

    def error(self) -> tuple[str, str] | None:
        """What would end kube-scheduler's search of this node with an error, and the device or pool at fault."""
        asking_for_all = [item for item in self.surveys if item.count is None]
        for item in asking_for_all:
            for pool in (group.pool for group in self.groups if group.pool.duplicate or not group.pool.is_complete):
                state = "invalid" if pool.duplicate else "being updated"
                return f"request {item.name}: asks for all devices, but a resource pool is {state}", f"pool {pool.name}"
            if errors := self.surveys[item].errors:
                return self._selector_error(item, errors)
        if not asking_for_all and not any(survey.errors for survey in self.surveys.values()):
            return None
        for spec in self.specs:
            if (least := sum(min(map(self._amount, alternatives)) for alternatives in spec.requests)) > MAX_DEVICES:
                return too_many(least), "this node"
        return self._error_in_search(first_solution(self.problem))

    def _error_in_search(self, solution: Solution | None) -> tuple[str, str] | None:
        """kube-scheduler looks at a device only if it is free, and no solution has been found before."""
        for index, alternatives in enumerate(self.requests):
            before = self.problem.only(0, index)
            if (first := first_solution(before)) is None:
                break
            for rank, item in enumerate(alternatives):
                errors = self.surveys[item].errors & ~self.taken_from(item)
                for device in bits(errors):
                    # The first way to come to this device, which ends with taking it.
                    way = first_solution(before.followed_by(Option(rank, device, 1)))
                    if way and (solution is None or _comes_before(way, solution)):
                        return self._selector_error(item, device)
                if item.count is None and self._comes_to_a_misfit(index, rank, first, solution):
                    return f"request {item.name}: asks for all devices, but they do not meet a constraint", "this node"
        return None

    def _comes_to_a_misfit(self, index: int, rank: int, first: Solution, solution: Solution | None) -> bool:
        """Whether an alternative that takes all devices in turn comes to one that breaks a constraint.

        That may be for what the earlier requests choose `first`, or once they leave it the devices that differ.
        """
        if (solution is None or first != solution[:index] or rank <= solution[index].rank) and self._up_to_misfit(
            index, rank, first
        ):
            return True
        if not (devices := self._up_to_misfit(index, rank, ())):
            return False
        way = first_solution(self.problem.only(0, index).followed_by(Option(rank, devices, devices.bit_count())))
        return way is not None and (solution is None or _comes_before(way, solution))

    def _up_to_misfit(self, index: int, rank: int, chosen: Solution) -> int:
        """An alternative's devices as far as the first that breaks a constraint. None, if a taken one comes sooner."""
        item, limits = self.requests[index][rank], self.problem.limits or Limits()
        survey, used = self.surveys[item], reduce(or_, (it.devices & ~limits.shareable for it in chosen), self.taken)
        used = 0 if item.admin_access else used
        covered = {
            constraint: reduce(
                or_, (it.devices for at, it in enumerate(chosen) if constraint in self._constraints[at][it.rank]), 0
            )
            for constraint in self._constraints[index][rank]
            if constraint not in limits.distinct
        }
        devices = 0
        for device in takewhile(lambda device: device & survey.usable & ~used, bits(survey.matching)):
            devices |= device
            for constraint, earlier in covered.items():
                if all((earlier | devices) & ~alike for alike in self.problem.value_sets[constraint]):
                    return devices
        return 0

    def _selector_error(self, item: Alternative, errors: int) -> tuple[str, str]:
        group, place = next(self.locate(errors))
        message = group.selected(selectors_of(item, self._classes)).errors[place]
        return f"request {item.name}: CEL runtime error: {message}", f"device {group.devices[place].id}"

    def _survey(self, item: Alternative) -> DeviceSets:
        expressions = selectors_of(item, self._classes)
        matching = usable = errors = 0
        for group, offset in self._placed:
            selected = group.selected(expressions)
            found = selected.matching & group.large_enough(item.capacity) if item.capacity else selected.matching
            matching |= found << offset
            if self.is_open(group):
                usable |= (found & group.usable(item.tolerations)) << offset
                if selected.errors:
                    errors |= sum(1 << place for place in selected.errors) << offset
        if item.count is None:  # To kube-scheduler, all devices are those with enough capacity left.
            matching &= ~sum(self.limits.lacking(item.capacity, with_counters=False))
        return DeviceSets(matching, usable & matching, errors)

    def _amount(self, item: Alternative) -> int:
        return self.surveys[item].matching.bit_count() if item.count is None else item.count

    def _pose(self) -> Problem:
        requests, claims = [], []
        value_sets: list[tuple[int, ...]] = []
        for number, spec in enumerate(self.specs):
            constraints = list(enumerate(spec.constraints, start=len(value_sets)))
            value_sets += [self._value_sets(constraint.attribute) for constraint in spec.constraints]
            for alternatives in spec.requests:
                covering = [
                    tuple([index for index, constraint in constraints if item.is_among(constraint.requests)])
                    for item in alternatives
                ]
                options = [self._option(item, rank, covering[rank]) for rank, item in enumerate(alternatives)]
                self._constraints.append(covering)
                requests.append(tuple(filter(self._may_be_met, options)))
                claims.append(number)
        return Problem(tuple(requests), tuple(claims), tuple(value_sets), self._limits(requests))

    def _option(self, item: Alternative, rank: int, constraints: tuple[int, ...]) -> Option:
        free, shares = self.surveys[item].usable & ~self.taken_from(item), self.limits.shares(item.capacity)
        pinned = free & self.limits.shareable if item.count is None else 0
        return Option(rank, free, self._amount(item), constraints, pinned, shares, item.admin_access)

    def _may_be_met(self, option: Option) -> bool:
        """Even `All` must be at least one."""
        return 0 < option.amount <= option.candidates.bit_count() or bool(option.candidates & self.limits.shareable)

    def _limits(self, requests: list[tuple[Option, ...]]) -> Limits | None:
        """None if the choice is only of which request gets which device."""
        limits, options = self.limits, [option for options in requests for option in options]
        constraints = (constraint for spec in self.specs for constraint in spec.constraints)
        distinct = tuple([index for index, constraint in enumerate(constraints) if constraint.is_distinct])
        tied = limits.shareable | sum(limits.counters)
        if not (distinct or any(option.admin_access or option.candidates & tied for option in options)):
            return None
        may_repeat = self._version < _ONE_SHARE_A_DEVICE
        return Limits(tuple(limits.left), tuple(limits.counters.items()), limits.shareable, distinct, may_repeat)

    def _value_sets(self, attribute: Property) -> tuple[int, ...]:
        found: dict[Value, int] = {}
        for group, offset in self._placed:
            for value, devices in group.by_value(attribute).items():
                found[value] = found.get(value, 0) | devices << offset
        return tuple(found.values())


def _comes_before(way: Solution, solution: Solution) -> bool:
    """Whether a search in order looks at the last device of `way` before it has found the solution."""
    last = len(way) - 1
    first, second = ([(it.rank, list(bits(it.devices))) for it in choices[:last]] for choices in (way, solution))
    return (first, way[last]) < (second, solution[last])


def selectors_of(item: Alternative, classes: Mapping[str, DeviceClass]) -> tuple[str, ...]:
    return classes[item.class_name].selectors + item.selectors


def too_many(amount: int) -> str:
    return f"number of requested devices {amount} exceeds the claim limit of {MAX_DEVICES}"
