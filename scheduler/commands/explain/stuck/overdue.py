"""StatefulSets whose pod does not finish terminating, although its node is Ready."""

from collections.abc import Callable, Iterator

from scheduler.commands.explain.stuck.cures import Cause, Stuck, stuck
from scheduler.forecast.forecaster import Forecaster
from scheduler.workloads.owners import WorkloadKey, by_name

_OVERDUE_SECONDS = 60  # Past its grace period.


def overdue_pods(forecaster: Forecaster, is_wanted: Callable[[WorkloadKey], bool], now: float) -> Iterator[Stuck]:
    """There is no cure to offer: whatever holds such a pod may have a good reason."""
    cluster = forecaster.cluster
    for pod in by_name(map(cluster.placed.__getitem__, cluster.terminating)):
        key, node = forecaster.index.key_of(pod), cluster.nodes.get(pod.node_name)
        overdue = now - pod.deletion_time.timestamp() if pod.deletion_time else 0
        if key.kind == "StatefulSet" and is_wanted(key) and node and node.ready and overdue > _OVERDUE_SECONDS:
            holder = f"the kubelet of {node.name} has not stopped it" if pod.grace_seconds else "a finalizer holds it"
            message = (
                f"{pod.name} is still Terminating {overdue // 60:,.0f} min after its grace period: {holder}. "
                "The StatefulSet makes no replacement for a pod that is still there."
            )
            yield stuck(key, Cause.OVERDUE, [pod], message)
