"""The garbage collector: the pods of a deleted workload go with it."""

from collections.abc import Sequence

from scheduler.forecast.controllers.base import Controller
from scheduler.workloads.index import WorkloadIndex
from scheduler.workloads.owners import WorkloadKey, by_name, owners_of


class DeletedController(Controller):
    def adopt(self) -> None:
        self.workload = None
        self.rescale(0)

    def reconcile(self) -> None:
        for pod in by_name(self.pods.values()):
            self.api.supersede(pod)


def with_dependents(index: WorkloadIndex, deleted: Sequence[WorkloadKey]) -> list[WorkloadKey]:
    """Also all that is in a deleted namespace, a CronJob's Jobs and a Rollout's ReplicaSets."""
    namespaces = {key.name for key in deleted if key.kind == "Namespace"}
    makers = {key for key in deleted if key.kind in ("CronJob", "Rollout")}
    dependents = (
        key
        for key in index.keys_in(namespaces | {maker.namespace for maker in makers})
        if key.namespace in namespaces or not makers.isdisjoint(owners_of(next(iter(index.pods(key).values()))))
    )
    return list(dict.fromkeys([*deleted, *dependents]))
