"""How many of something each node holds, and each topology domain."""

import numpy as np

from scheduler.placement.state.arrays import Ints, Mask
from scheduler.placement.state.nodes import Domains

_DENSE_FROM = 48  # From this many pods on, keeping totals up to date beats adding them up again.
_DENSE_VIEWS = 4


def tally(counts: dict[int, int], row: int, change: int) -> None:
    if count := counts.get(row, 0) + change:
        counts[row] = count
    else:
        del counts[row]


class RowCounts:
    """A count for each row. It is sparse, since a large cluster has thousands, and most touch few nodes."""

    __slots__ = ("_sum", "_totals", "by_row")

    def __init__(self) -> None:
        self.by_row: dict[int, int] = {}
        self._sum = 0
        self._totals: tuple[tuple[Domains, Ints], ...] = ()

    def add(self, row: int, change: int) -> None:
        tally(self.by_row, row, change)
        self._sum += change
        for domains, totals in self._totals:
            # A row past the end means that these domains are out of date, and will not be asked for again.
            if row < len(domains.ids) and (domain := domains.ids[row]):
                totals[domain] += change

    def occupied(self, domains: Domains) -> Mask:
        """Whether each domain holds any. With a domain for each node, that is far less work than their totals."""
        if self._sum >= _DENSE_FROM:
            return self.by_domain(domains) > 0
        held = np.zeros(domains.size, dtype=np.bool_)
        held[domains.ids.take(list(self.by_row))] = True
        held[0] = False
        return held

    def by_domain(self, domains: Domains) -> Ints:
        """Totals, indexed by domain. What lies in no domain is not counted. Do not change the result."""
        for known, totals in self._totals:
            if known is domains:
                return totals
        totals = np.zeros(domains.size, dtype=np.int64)
        if count := len(self.by_row):
            rows = np.fromiter(self.by_row, np.intp, count)
            np.add.at(totals, domains.ids[rows], np.fromiter(self.by_row.values(), np.int64, count))
            totals[0] = 0
        if self._sum >= _DENSE_FROM:
            self._totals = ((domains, totals), *self._totals[: _DENSE_VIEWS - 1])
        return totals
