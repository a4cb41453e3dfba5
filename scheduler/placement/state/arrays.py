"""The kinds of column in the cluster table, and a bounded cache for them."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Rows = NDArray[np.intp]

_Value = TypeVar("_Value")


# For a column, or for the plain int of one row, on which numpy is ten times slower.
def at_least(numbers: Any, floor: Any) -> Any:
    return (numbers if numbers > floor else floor) if type(numbers) is int else np.maximum(numbers, floor)


def at_most(numbers: Any, ceiling: Any) -> Any:
    return (numbers if numbers < ceiling else ceiling) if type(numbers) is int else np.minimum(numbers, ceiling)


class Recent(OrderedDict[Hashable, Any]):
    """A cache of the values built last. Rebuilding a popular one now and then costs less than ranking by use."""

    __slots__ = ("_limit",)

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def remember(self, key: Hashable, build: Callable[[], _Value]) -> _Value:
        value: _Value
        try:
            value = self[key]
        except KeyError:
            value = self[key] = build()
            if len(self) > self._limit:
                self.popitem(last=False)
        return value
