"""Some claims set against the devices of one node: whether they fit, and which devices they get."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

from scheduler.model.device_claims import MAX_DEVICES, Alternative, ClaimSpec
from scheduler.model.devices import DeviceClass, Property, Value
from scheduler.placement.rules.devices.inventory import DeviceGroup
from scheduler.placement.rules.devices.search import Option, Problem, Solution, bits, first_solution, is_solvable

CANNOT_ALLOCATE = "cannot allocate all claims"
TOO_LONG = "timed out trying to allocate devices"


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
        *,
        uses_incomplete_pools: bool,
    ) -> None:
        self.specs = specs
        self.groups = groups
        self.requests = [alternatives for spec in specs for alternatives in spec.requests]
        self._classes = classes
        self._uses_incomplete_pools = uses_incomplete_pools
        self._placed = list(zip(groups, accumulate((len(group.devices) for group in groups), initial=0), strict=False))
        self.taken = sum([group.taken << offset for group, offset in self._placed])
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
        for survey in self.surveys.values():
            for group, place in self.locate(survey.matching & ~survey.usable & ~self.taken):
                if feature := group.devices[place].unsupported:
                    return Refusal(f"{CANNOT_ALLOCATE}, and podberth does not support {feature}", unsupported=True)
        return Refusal(CANNOT_ALLOCATE)

    def allocate(self) -> list[list[Pick]] | None:
        """The devices of each claim."""
        if (solution := first_solution(self.problem)) is None:
            return None
        picks: list[list[Pick]] = [[] for _ in self.specs]
        for claim, alternatives, choice in zip(self.problem.claims, self.requests, solution, strict=True):
            picks[claim] += [Pick(alternatives[choice.rank], *found) for found in self.locate(choice.devices)]
        return picks

    def locate(self, devices: int) -> Iterator[tuple[DeviceGroup, int]]:
        for group, offset in self._placed if devices else ():
            for device in bits(devices >> offset & (1 << len(group.devices)) - 1):
                yield group, device.bit_length() - 1

    def is_open(self, group: DeviceGroup) -> bool:
        """Whether devices may be allocated from its pool."""
        return not group.pool.duplicate and (group.pool.is_complete or self._uses_incomplete_pools)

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
                errors = self.surveys[item].errors & ~self.taken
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
        survey, used = self.surveys[self.requests[index][rank]], self.taken | sum(it.devices for it in chosen)
        covered = {
            constraint: sum(it.devices for at, it in enumerate(chosen) if constraint in self._constraints[at][it.rank])
            for constraint in self._constraints[index][rank]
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
            matching |= selected.matching << offset
            if self.is_open(group):
                usable |= (selected.matching & group.usable(item.tolerations)) << offset
                if selected.errors:
                    errors |= sum(1 << place for place in selected.errors) << offset
        return DeviceSets(matching, usable, errors)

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
                options = [
                    Option(rank, self.surveys[item].usable & ~self.taken, amount, covering[rank])
                    for rank, item in enumerate(alternatives)
                    if (amount := self._amount(item))  # "All" must be at least one.
                ]
                self._constraints.append(covering)
                requests.append(tuple([item for item in options if item.candidates.bit_count() >= item.amount]))
                claims.append(number)
        return Problem(tuple(requests), tuple(claims), tuple(value_sets))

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
