"""A device's capacities, and what a request takes of them. Amounts are in thousandths."""

from typing import NamedTuple

from scheduler.model import device_wire
from scheduler.model.quantity import MEMORY, Quantity, show, thousandths

Amounts = tuple[tuple[str, int], ...]  # By a capacity's name.


class Capacity(NamedTuple):
    name: str
    value: int
    default: int  # For a request that does not name it.
    # Its `requestPolicy`: one of some values, or steps from the least.
    values: tuple[int, ...] = ()
    least: int = 0
    step: int = 0
    most: int | None = None

    def rounded(self, asked: int | None) -> int | None:
        """The least amount that the policy allows and that is enough. None if there is none."""
        if asked is None:
            return self.default
        if self.values:
            return next((value for value in self.values if value >= asked), None)
        amount = max(asked, self.least)
        amount += (self.least - amount) % self.step if self.step else 0
        return amount if self.most is None or amount <= self.most else None


def share_of(capacities: tuple[Capacity, ...], asked: Amounts) -> Amounts | None:
    """What a request would take of each capacity. None if even an unused device could not serve it."""
    wanted, share = dict(asked), []
    for capacity in capacities:
        amount = capacity.rounded(wanted.pop(capacity.name, None))
        if amount is None or amount > capacity.value:
            return None
        share.append((capacity.name, amount))
    return None if wanted else tuple(share)


def read_capacity(name: str, source: device_wire.Capacity) -> Capacity:
    value = thousandths(source.value)
    if (policy := source.request_policy) is None:
        return Capacity(name, value, value)
    limits = policy.valid_range
    return Capacity(
        name,
        value,
        value if policy.default is None else thousandths(policy.default),
        tuple(map(thousandths, policy.valid_values)),
        thousandths(limits.min),
        thousandths(limits.step),
        None if limits.max is None else thousandths(limits.max),
    )


def read_amounts(source: dict[str, Quantity]) -> Amounts:
    return tuple([(name, thousandths(amount)) for name, amount in sorted(source.items())])


def as_quantity(amount: int) -> str:
    """Exactly, in the shortest form."""
    return f"{amount}m" if amount % 1000 else show(MEMORY, amount // 1000)
