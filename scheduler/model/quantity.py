"""Kubernetes quantities: read exactly, and written for a manifest or for a person."""

import re
from fractions import Fraction
from functools import lru_cache

Quantity = str | int | float

CPU, MEMORY, PODS, EPHEMERAL_STORAGE = "cpu", "memory", "pods", "ephemeral-storage"

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_FORM = re.compile(r"([+-]?(?:\d{1,400}\.?\d{0,400}|\.\d{1,400}))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]?))", re.ASCII)
_VAST = 2**70
# Each unit, with the least amount that it is used for. Terabytes begin late, or a pod's share would read as nothing.
_READABLE_BYTES = (("Ti", 2**40, 2**43), ("Gi", 2**30, 2**30), ("Mi", 2**20, 2**20))
_LARGEST_EXPONENT = 1000  # Far past any real amount; `1e999999999` must not be worked out.


class BadQuantity(ValueError):
    """Text that the API server would not take for a quantity."""


@lru_cache(maxsize=2048)
def thousandths(quantity: Quantity) -> int:
    """The amount in thousandths of a unit, rounded up as the API server does."""
    return -(-exact(quantity) * 1000 // 1)


def exact(quantity: Quantity) -> Fraction:
    form = _FORM.fullmatch(str(quantity).strip())
    if form is None or len(form[2] or "") > 11:
        raise BadQuantity(f"{str(quantity)[:40]!r} is not a quantity such as 500m, 2 or 128Mi")
    number, exponent, suffix = form.groups()
    if suffix in _BINARY:
        scale = Fraction(_BINARY[suffix])
    else:
        power = int(exponent) if exponent else _DECIMAL[suffix]
        scale = Fraction(10) ** max(-_LARGEST_EXPONENT, min(power, _LARGEST_EXPONENT))
    return Fraction(number) * scale


def in_units(resource: str, amount_thousandths: int) -> int:
    """Round up to the unit that scheduling counts in: millicores for cpu, whole units for the rest."""
    return amount_thousandths if resource == CPU else -(-amount_thousandths // 1000)


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, EPHEMERAL_STORAGE, "storage") or resource.startswith("hugepages-")


def show(resource: str, amount: int) -> str:
    """An amount in scheduling units as a quantity, exactly."""
    if amount >= _VAST:
        return f"1e{len(str(amount)) - 1 - 3 * (resource == CPU)} or more"
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if is_bytes(resource) and amount:
        units = {**_BINARY, **{suffix: 10**power for suffix, power in _DECIMAL.items() if power >= 0}}
        return min((f"{amount // size}{suffix}" for suffix, size in units.items() if amount % size == 0), key=len)
    return str(amount)


def readable(resource: str, *amounts: int, round_down: bool = False) -> list[str]:
    """The amounts of one sentence, in one unit. Bytes are rounded, but amounts that differ never read the same."""
    largest = max(amounts)
    if largest >= _VAST:
        return [readable(resource, it)[0] if it < _VAST else show(resource, it) for it in amounts]
    if resource == CPU and largest >= 1000:
        return [_decimal(amount, 3) for amount in amounts]
    units = _READABLE_BYTES if is_bytes(resource) else ()
    if not (unit := next((it for it in units if largest >= it[2]), None)):
        return [show(resource, amount) if resource == CPU else str(amount) for amount in amounts]
    (suffix, size, _), places = unit, 1
    half, figures = 0 if round_down else size // 2, list[int]()
    while len({0, *figures}) < len({0, *amounts}):
        places += 1
        figures = [(amount * 10**places + half) // size for amount in amounts]
    return [_decimal(figure, places) + suffix if figure else "0" for figure in figures]


def _decimal(figure: int, places: int) -> str:
    whole, part = divmod(figure, 10**places)
    return f"{whole}.{part:0{places}}".rstrip("0").removesuffix(".")
