"""What all the forecasts of one cluster share."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from itertools import chain

from scheduler.eviction.clocks import Moment
from scheduler.forecast.admission.quota import Quota, with_usage
from scheduler.forecast.admission.references import References
from scheduler.forecast.autoscalers import Autoscaler
from scheduler.forecast.backlog import Backlog
from scheduler.forecast.budgets import with_status
from scheduler.forecast.scheduler_names import SchedulerNames
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.placement.schedulers import Schedulers
from scheduler.placement.scheduling_state import SchedulingState
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.waiters.planner import standings
from scheduler.workloads.index import WorkloadIndex
from scheduler.workloads.workload import Workload


class Baseline:
    """The cluster before any change, with the indexes that keep the cost of a forecast to what it touches.

    Budgets and quotas that have no status yet are given the one that their controllers would write.
    """

    def __init__(
        self,
        cluster: Cluster,
        workloads: Iterable[Workload],
        schedulers: Schedulers,
        moment: Moment,
        *,
        is_whole: bool,
        limited_namespaces: Collection[str],
        references: References,
    ) -> None:
        """`is_whole` says that what the table lacks does not exist. Files may leave out storage."""
        self.cluster, self.schedulers, self.moment, self.is_whole = cluster, schedulers, moment, is_whole
        self.limited_namespaces = limited_namespaces  # Those with a LimitRange.
        self.references = references
        self.now = datetime.fromtimestamp(moment.now - moment.server_offset, UTC)
        pods = [*cluster.placed.values(), *cluster.unbound.values()]
        self.index = WorkloadIndex(pods, workloads)
        self.scheduler_names = SchedulerNames(
            cluster, schedulers.names, self.index.running_names(), self.now.timestamp() if is_whole else None
        )
        self.backlog = Backlog(cluster, schedulers, self.is_served)
        self.standings = standings(SchedulingState(cluster, schedulers), self.now.timestamp())
        self.reservations = list(dict.fromkeys(it.reservation for it in self.standings.values() if it.reservation))
        self.pods_created = 0  # For their UIDs.
        self.autoscalers = {it.target: it for it in cluster.records(Autoscaler)}

        stored_claims = [claim for claim in cluster.records(VolumeClaim) if claim.version or claim.bound]
        # A pod that runs has its claims, so files that show none have left them out.
        running = () if is_whole or stored_claims else cluster.placed.values()
        self.unknown_claims = {f"{pod.namespace}/{claim.name}" for pod in running for claim in pod.claims}
        counted = chain(
            with_usage(cluster.records(Quota), chain(pods, stored_claims)),
            with_status(cluster.budgets.values(), pods, self.index.replicas),
        )
        for record in list(counted):
            cluster.put(record)
        self.budget_index = BudgetIndex(cluster.budgets.values())
        self._quotas: defaultdict[str, list[Quota]] = defaultdict(list)
        for quota in sorted(cluster.records(Quota), key=lambda quota: quota.name):
            self._quotas[quota.namespace].append(quota)

    def is_served(self, pod: Pod) -> bool:
        return not self.scheduler_names.why_unserved(pod.shape.scheduler_name)

    def quotas_in(self, namespace: str) -> list[Quota]:
        """As the table now has them."""
        return [self.cluster.known(quota) or quota for quota in self._quotas.get(namespace, ())]
