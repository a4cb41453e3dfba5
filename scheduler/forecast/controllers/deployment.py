"""Deployments: they scale their ReplicaSets, one for each revision, by their strategy."""

from collections import defaultdict

from scheduler.forecast.controllers.base import Controller
from scheduler.forecast.controllers.replica_set import ReplicaSet
from scheduler.model.pod import Pod
from scheduler.workloads.fields import scaled
from scheduler.workloads.pod_templates import PodTemplate
from scheduler.workloads.workload import fields_of

_DEFAULT_SHARE = "25%"


class DeploymentController(Controller):
    def adopt(self) -> None:
        self._sets = self._existing_sets()  # By name, oldest first.
        self._new = self._find_new_set()
        if self.replicas != self.had_replicas:
            self._scale(self.had_replicas)

    def rescale(self, replicas: int) -> None:
        had_replicas = self.replicas
        super().rescale(replicas)
        self._scale(had_replicas)

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None and pod.owner is not None
        self._sets[pod.owner.name].observe(old, new)

    def lose(self, pod: Pod) -> None:
        assert pod.owner is not None
        self._sets[pod.owner.name].lose(pod)

    def reconcile(self) -> None:
        while True:
            for replica_set in self._sets.values():
                replica_set.reconcile()
            if self._new is None or self.fields.spec.paused or not self.workload:
                return
            if len(self._sets) == 1 and self._new.replicas == self.replicas:
                return
            step = self._recreate if self.fields.spec.strategy.type == "Recreate" else self._roll
            if not step(self._new, [it for it in self._sets.values() if it is not self._new and it.replicas]):
                return

    def next_template(self) -> PodTemplate | None:
        newest = self._new or next(reversed(self._sets.values()), None)
        return newest.next_template() if newest else None

    @property
    def missing(self) -> int:
        if self.awaited:
            return max(self.replicas - len(self.pods), 0)
        return min(sum(max(it.replicas - len(it.pods), 0) for it in self._sets.values()), self.replicas)

    @property
    def awaited(self) -> list[Pod]:
        """Only a rollout waits. Outside one, a ReplicaSet replaces a terminating pod, whatever the strategy."""
        new, spec = self._new, self.fields.spec
        if spec.strategy.type != "Recreate" or spec.paused or new is None or new.replicas == self.replicas:
            return []
        return [pod for pod in self.api.stuck(self.key) if pod.owner and pod.owner.name != new.name]

    @property
    def newest(self) -> list[Pod]:
        return list(self._new.pods.values()) if self._new else []

    @property
    def outdated(self) -> int:
        return 0 if self.fields.spec.paused else sum(len(it.pods) for it in self._sets.values() if it is not self._new)

    def _existing_sets(self) -> dict[str, ReplicaSet]:
        index, by_owner = self.api.index, defaultdict[str, list[Pod]](list)
        for pod in self.pods.values():
            by_owner[pod.owner.name if pod.owner else ""].append(pod)
        objects = {it.name: it for it in sorted(index.replica_sets(self.key), key=self.age_of)}
        unlisted = sorted(by_owner.keys() - objects.keys(), key=lambda name: (_began(by_owner[name]), name))
        sets = {name: ReplicaSet(self, name, objects.get(name), by_owner[name]) for name in (*objects, *unlisted)}
        if self.key not in index.scales:  # Otherwise an earlier change has left the objects behind.
            for name, workload in objects.items():
                sets[name].replicas = fields_of(workload).spec.replicas or 0
        if len(active := [it for it in sets.values() if it.replicas]) == 1:
            active[0].replicas = max(active[0].replicas, self.had_replicas)
        return sets

    def _find_new_set(self) -> ReplicaSet | None:
        """The one with the Deployment's template. It is made if there is none."""
        index, workload, sets = self.api.index, self.workload, list(self._sets.values())
        active = [it for it in sets if it.replicas]
        newest = next(reversed(active or sets), None)
        if workload is None or (len(active) == 1 and not (self.may_roll or self.fields.spec.paused)):
            found = newest
        else:
            wanted = index.canonical_template(workload)
            found = next((it for it in sets if it.workload and index.canonical_template(it.workload) == wanted), None)
            if found is None and newest and not (newest.workload or self.has_new_template):
                found = newest
        if found:
            if workload and not found.workload:  # Only the pods show this ReplicaSet.
                found.workload = workload
                if grouping := workload.grouping_at(found.name.rpartition("-")[2]):
                    self.api.put(grouping)
        elif workload and not self.fields.spec.paused:
            name = f"{workload.name}-{workload.revision}"
            found = self._sets.setdefault(name, ReplicaSet(self, name, workload, ()))
            found.replicas = 0 if active or self.fields.spec.strategy.type == "Recreate" else self.replicas
        return found

    def _scale(self, had_replicas: int) -> None:
        """A new size comes before a new template. In mid-rollout it is shared out in proportion."""
        active = sorted((it for it in self._sets.values() if it.replicas), key=lambda it: -it.replicas)
        if len(active) <= 1:
            if only := next(iter(active), self._new):
                only.replicas = self.replicas
        elif self.fields.spec.strategy.type != "Recreate":
            allowed = self.replicas + self._fenceposts(self.replicas)[0] if self.replicas else 0
            had_allowed = had_replicas + self._fenceposts(had_replicas)[0]
            to_add = allowed - sum(it.replicas for it in active)
            for replica_set in active:
                share = int(replica_set.replicas * allowed / max(had_allowed, 1) + 0.5) - replica_set.replicas
                share = min(share, to_add) if to_add > 0 else max(share, to_add) if to_add else 0
                replica_set.replicas, to_add = replica_set.replicas + share, to_add - share
            active[0].replicas = max(active[0].replicas + to_add, 0)

    def _recreate(self, new: ReplicaSet, old: list[ReplicaSet]) -> bool:
        for replica_set in old:
            replica_set.replicas = 0
        if old or new.replicas == self.replicas or self.awaited:
            return bool(old)
        self.api.await_termination(self.key)
        new.replicas = self.replicas
        return True

    def _roll(self, new: ReplicaSet, old: list[ReplicaSet]) -> bool:
        """One step of a rolling update. Returns whether any ReplicaSet was scaled."""
        surge, unavailable = self._fenceposts(self.replicas)
        total = new.replicas + sum(it.replicas for it in old)
        wanted = min(self.replicas, new.replicas + max(self.replicas + surge - total, 0))
        if wanted != new.replicas:
            new.replicas = wanted
            return True
        needed = self.replicas - unavailable
        # New pods that are not available do not count, or a bad revision would take the old one down with it.
        if (removable := total - needed - (new.replicas - new.available)) <= 0:
            return False
        for replica_set in old:
            unhealthy = max(min(removable, replica_set.replicas - replica_set.available), 0)
            replica_set.replicas, removable = replica_set.replicas - unhealthy, removable - unhealthy
        spare = max(new.available + sum(it.available for it in old) - needed, 0)
        for replica_set in old:
            taken = min(spare, replica_set.replicas)
            replica_set.replicas, spare = replica_set.replicas - taken, spare - taken
        return new.replicas + sum(it.replicas for it in old) < total

    def _fenceposts(self, replicas: int) -> tuple[int, int]:
        """maxSurge and maxUnavailable as counts. If both round to nothing, one pod may be unavailable."""
        update = self.fields.spec.strategy.rolling_update
        surge = scaled(_DEFAULT_SHARE if update.max_surge is None else update.max_surge, replicas)
        share = _DEFAULT_SHARE if update.max_unavailable is None else update.max_unavailable
        unavailable = scaled(share, replicas, round_up=False)
        return surge, min(unavailable if surge or unavailable else 1, replicas)


def _began(pods: list[Pod]) -> float:
    return min((pod.created.timestamp() for pod in pods if pod.created), default=0)
