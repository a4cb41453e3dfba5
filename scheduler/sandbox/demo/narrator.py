"""What the demo has to say, apart from how it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Row:
    """A node, or with `node` None the pods that have none."""

    node: str | None
    pods_by_app: dict[str, int]
    labels: Sequence[str] = ()
    taints: Sequence[str] = ()


class Narrator(Protocol):
    def scenario(self, title: str) -> None: ...

    def step(self, action: str) -> None: ...

    def placement(self, rows: Sequence[Row]) -> None: ...

    def reason(self, text: str) -> None:
        """One of podberth's decisions, taken from its log."""

    def verdict(self, claim: str, holds: bool) -> None: ...
