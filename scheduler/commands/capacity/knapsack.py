"""As many items as fit in several measures at once."""

from collections.abc import Iterable, Sequence

import numpy as np

from scheduler.commands.moving.slots import Amounts

_ROUNDS = 120
_EFFORT_WEIGHT = 0.1
_LEAST_WEIGHT = 1e-9


class Knapsack:
    """Prices each measure by how scarce it proves (multiplicative weights), and ranks the items by those prices."""

    def __init__(self, costs: Amounts, limits: Amounts, effort: Amounts) -> None:
        """`costs` are by item and measure. Of items that cost about the same, those of less `effort` come first."""
        self.costs, self.limits = costs, limits
        items = np.flatnonzero((costs <= limits).all(axis=1))
        can_run_out = costs[items].sum(axis=0) > limits.clip(0)
        shares = (costs[np.ix_(items, can_run_out)] / limits[can_run_out]).astype(np.float32)
        self.bound = len(items)  # No choice has more.
        prices = self._prices(shares) if shares.size else np.zeros(len(items))
        ranks = prices / (prices.sum() or 1) + _EFFORT_WEIGHT * effort[items] / (effort[items].sum() or 1)
        self.order: list[int] = items[np.argsort((ranks * len(items)).round(5), kind="stable")].tolist()

    def fill(self, chosen: Sequence[int], others: Iterable[int], margin: float = 0) -> list[int]:
        """Those of the others that fit too, in turn. `margin` is a share of each limit that stays unused."""
        left, added = self.limits * (1 - margin) - self.costs[list(chosen)].sum(axis=0), []
        for item in others:
            if (self.costs[item] <= left).all():
                left -= self.costs[item]
                added.append(item)
        return added

    def _prices(self, shares: np.ndarray) -> np.ndarray:
        """What fits in every measure fits in any weighted mean of them, so each round also gives a bound."""
        weights = np.full(shares.shape[1], 1 / shares.shape[1], dtype=np.float32)
        total = np.zeros(len(shares))
        for number in range(1, _ROUNDS + 1):
            prices = shares @ weights
            cheapest = prices.argsort(kind="stable")
            count = int(np.searchsorted(prices[cheapest].cumsum(dtype=float), 1 + 1e-5, side="right"))
            self.bound, total = min(self.bound, count), total + prices
            used = shares[cheapest[: count + 1]].sum(axis=0)
            weights *= np.exp(3 / number**0.5 * (used - 1).clip(max=1))
            weights = weights.clip(_LEAST_WEIGHT) / weights.sum()
        return total
