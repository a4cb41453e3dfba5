"""What a rolling maintenance leaves to a workload that has no budget: one Ready pod, or of members a majority."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from scheduler.commands.moving.marks import Expectation
from scheduler.commands.moving.pacing import kept_without_budget
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey, is_ready, workload_of


def paced(
    forecaster: Forecaster, pods: Sequence[Pod], expected: Mapping[WorkloadKey, Expectation], gone: Collection[str]
) -> Iterator[Pod]:
    """Those that may go now. `gone` are UIDs that the table may still have. Pinned pods cannot take turns."""
    spare: dict[WorkloadKey, int] = {}
    for pod in pods:
        if (before := expected.get(key := workload_of(pod))) and not before.pinned and _is_unguarded(forecaster, pod):
            if key not in spare:
                ready = sum(is_ready(it) and it.uid not in gone for it in forecaster.pods_of(key))
                wanted = forecaster.index.replicas(key) if key in forecaster.index.objects else before.ready
                spare[key] = ready - kept_without_budget(key, min(before.ready, wanted))
            spare[key] -= 1
            if spare[key] < 0:
                continue
        yield pod


def why_not_together(forecaster: Forecaster, pinned: Sequence[Pod]) -> str:
    """For the pinned pods of one wave, which are all down until it ends."""
    unguarded = [pod for pod in pinned if _is_unguarded(forecaster, pod)]
    for key, count in Counter(map(workload_of, unguarded)).items():
        ready = sum(map(is_ready, forecaster.pods_of(key)))
        if (
            ready - count < kept_without_budget(key, ready)
            and len({it.node_name for it in unguarded if workload_of(it) == key}) > 1
        ):
            return f"{key} has no budget, and would have too many pods down at once"
    return ""


def _is_unguarded(forecaster: Forecaster, pod: Pod) -> bool:
    return is_ready(pod) and not forecaster.budget_index.covering(pod)
