"""Who acts first in one run of a forecast."""

from collections import defaultdict
from collections.abc import Iterable
from random import Random
from typing import TypeVar

from scheduler.model.pod import Pod

_Item = TypeVar("_Item")


class Races:
    """Without `rng` there are none: all keep their order, act in full, and pods stop at once."""

    def __init__(self, rng: Random | None) -> None:
        self._rng = rng
        self._likelihood = rng.choice((0, 0.1, 0.5, 1)) if rng else 0  # Some runs are calm, and some are not.
        self.has_grace_periods = rng is not None and rng.random() < 0.5

    def shuffled(self, items: Iterable[_Item]) -> list[_Item]:
        listed = list(items)
        if self._rng:
            self._rng.shuffle(listed)
        return listed

    def perhaps_shuffled(self, items: list[_Item]) -> list[_Item]:
        return self.shuffled(items) if self.is_race() else items

    def take(self, items: list[_Item]) -> list[_Item]:
        """Takes them all out of the list or, in a race, some of them."""
        listed, count = self.shuffled(items), len(items)
        if self._rng and items and self.is_race():
            count = self._rng.randint(1, max(count // 2, 1))
        items[:] = listed[count:]
        return listed[:count]

    def perhaps_by_node(self, pods: list[Pod]) -> list[list[Pod]]:
        """All at once or, in a race, one node's before the next's: nodes are tainted one by one."""
        if not self.is_race():
            return [pods]
        on: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in pods:
            on[pod.node_name].append(pod)
        return self.shuffled(on.values())

    def is_race(self) -> bool:
        return self._rng is not None and self._rng.random() < self._likelihood
