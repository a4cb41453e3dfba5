"""What chance decides: a change is played again with other ties and races, and the runs are compared."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from scheduler.forecast.harms import describe, tally
from scheduler.forecast.result import Chance, Forecast

MAX_REPLAYS = 40
MIN_REPLAYS = 4
WORK_FOR_REPLAYS = 6000  # About a second on a large cluster. A count, not a time, so that the answer is repeatable.

TIES = Chance("nodes", "which node a pod gets, where several are equally good or pods arrive in another order")
NOT_REPLAYED = Chance(
    "order",
    "the order in which pods arrive, which can matter where they compete for the last room; "
    "this change is too large to try other orders",
)


def replays_for(work: int) -> int:
    replays = min(WORK_FOR_REPLAYS // work, MAX_REPLAYS)
    return replays if replays >= MIN_REPLAYS else 0


def differences(runs: Sequence[Forecast], has_ties: bool) -> Iterator[Chance]:
    harms = [tally(run.harms) for run in runs]
    for harm in dict.fromkeys(name for counts in harms for name in counts):
        amounts = [counts.get(harm, 0) for counts in harms]
        if (least := min(amounts)) != (most := max(amounts)):
            yield Chance("harms", f"the harm: between {least:,} and {describe({harm: most})}", harm, least, most)
    if len({_removed(run) for run in runs}) > 1:
        yield Chance("pods", "which pods are removed, preempted or held back, and which wait")
    if has_ties or len({_nodes(run) for run in runs}) > 1:
        yield TIES


def _removed(run: Forecast) -> Hashable:
    gone = [*run.superseded, *(impact.pod for impact in run.leaving)]
    waiting = Counter(placement.workload for placement in run.placements if placement.node is None)
    landed = Counter(placement.workload for placement in run.placements if placement.node)
    findings = frozenset((finding.kind, finding.workload, finding.count) for finding in run.findings)
    return frozenset(pod.uid for pod in gone), frozenset(waiting.items()), frozenset(landed.items()), findings


def _nodes(run: Forecast) -> Hashable:
    return frozenset(Counter((placement.workload, placement.node) for placement in run.placements).items())
