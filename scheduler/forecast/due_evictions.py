"""Nodes that are down now, whose pods are yet to be evicted: a change must leave room for their replacements."""

from collections import Counter
from collections.abc import Callable, Iterator

from scheduler.forecast.change import Change
from scheduler.forecast.harms import Harm, HarmKind, tally
from scheduler.forecast.result import Forecast, PodImpact, Unchecked
from scheduler.workloads.owners import WorkloadKey

MAX_PLAYED = 10_000  # Evictions. Once a command's forecasts have played so many, its further ones go without.
NOT_PLAYED = Unchecked(
    "downNodes", "nodes that are down", "room for the pods that are yet to leave nodes that are down"
)


class DueEvictions:
    """They happen with or without a change, so only the harm that it adds to theirs counts against it."""

    def __init__(self, impacts: list[PodImpact], play: Callable[[Change], Forecast]) -> None:
        """`impacts` are of the pods on those nodes. `play` must leave the table as it finds it."""
        due = [impact.pod for impact in impacts if impact.seconds is not None]
        self.change = Change(down_nodes=sorted({pod.node_name for pod in due}))
        self._play, self._count, self._played = play, len(due), 0
        self._harms_anyway: list[Harm] | None = None

    def __bool__(self) -> bool:
        return self._count > 0

    def note_before(self) -> None:
        """Call it before the table is first changed."""
        if self._harms_anyway is None:
            self._harms_anyway = self._harms()

    def added_by_change(self) -> Iterator[Harm | Unchecked]:
        """The table must be as the change has left it."""
        if self._played > MAX_PLAYED:
            yield NOT_PLAYED
            return
        self._played += self._count
        before, after = self._harms_anyway or [], self._harms()
        # By kind first: which of two workloads goes short can differ by chance.
        grown = Counter(tally(after)) - Counter(tally(before))
        added = _by_workload(after) - _by_workload(before)
        messages = {(harm.kind, harm.workload): harm.message for harm in after}
        first, *others = self.change.down_nodes
        nodes = f"{first} and {len(others):,} more nodes that are" if others else f"{first}, which is"
        for (kind, workload), count in added.items():
            if count := min(count, grown[kind]):
                grown[kind] -= count
                yield Harm(kind, workload, f"once pods leave {nodes} not Ready, {messages[kind, workload]}", count)

    def _harms(self) -> list[Harm]:
        forecast = self._play(self.change)
        return [harm for harm in forecast.harms + forecast.accepted if harm.kind is not HarmKind.BROKEN_BUDGET]


def _by_workload(harms: list[Harm]) -> Counter[tuple[HarmKind, WorkloadKey]]:
    return Counter(key for harm in harms for key in [(harm.kind, harm.workload)] * harm.count)
