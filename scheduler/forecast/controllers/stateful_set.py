"""StatefulSets: each pod keeps its name and claims, and they come, go and are updated in order."""

from bisect import bisect_left
from itertools import chain, count, islice

from scheduler.forecast.controllers.base import Controller
from scheduler.model.pod import Pod
from scheduler.workloads.fields import MAX_UNAVAILABLE_SINCE, scaled
from scheduler.workloads.owners import is_ready
from scheduler.workloads.pod_templates import PodTemplate
from scheduler.workloads.template_changes import is_made_from
from scheduler.workloads.workload import Workload, fields_of

_REVISION = "controller-revision-hash"


class StatefulSetController(Controller):
    def adopt(self) -> None:
        spec, status = self.fields.spec, fields_of(self.stored).status
        self._by_ordinal = {ordinal: pod for pod in self.pods.values() if (ordinal := _ordinal(pod)) is not None}
        self._is_ordered = spec.pod_management_policy != "Parallel"
        self._partition = spec.ordinals.start + spec.update_strategy.rolling_update.partition
        self._rolls = spec.update_strategy.type != "OnDelete"

        revisions = [pod.labels.get(_REVISION, "") for _, pod in sorted(self._by_ordinal.items())] or [""]
        self._current_revision = status.current_revision or revisions[0]
        self._update_revision = status.update_revision or revisions[-1]
        if self.applied and self.has_new_template:
            self._update_revision = self._revision_of(self.applied)
            self.assumes_rollback = bool(self.pods) and self._update_revision == self._current_revision
        elif self.key in self.api.index.scales:  # An earlier change has left the status behind.
            self._current_revision, self._update_revision = revisions[0], revisions[-1]
        self._templates: dict[str, PodTemplate | None] = {}  # By revision.
        self._lost: dict[int, Pod] = {}
        self._sort_ordinals()

    def rescale(self, replicas: int) -> None:
        super().rescale(replicas)
        self._sort_ordinals()

    def _sort_ordinals(self) -> None:
        start = self.fields.spec.ordinals.start
        self._wanted = range(start, start + self.replicas)
        # Each is a list of ordinals, in order.
        self._unavailable = [it for it in self._wanted if not self._is_available(it)]
        self._condemned = sorted(it for it in self._by_ordinal if it not in self._wanted)
        self._outdated = sorted(it for it, pod in self._by_ordinal.items() if self._is_outdated(it, pod))

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or (ordinal := _ordinal(pod)) is None:
            return
        if new:
            self._by_ordinal[ordinal] = new
        else:
            self._by_ordinal.pop(ordinal, None)
        _mark(self._unavailable, ordinal, ordinal in self._wanted and not self._is_available(ordinal))
        _mark(self._condemned, ordinal, new is not None and ordinal not in self._wanted)
        _mark(self._outdated, ordinal, new is not None and self._is_outdated(ordinal, new))

    def lose(self, pod: Pod) -> None:
        if (ordinal := _ordinal(pod)) is not None:
            self._template(ordinal)
            self._lost[ordinal] = pod

    def reconcile(self) -> None:
        taken = set(map(_ordinal, self.api.stuck(self.key)))
        for ordinal in self._unavailable[: 1 if self._is_ordered else None]:
            if ordinal not in self._by_ordinal and ordinal not in taken and not self._create(ordinal):
                return
        if self._is_ordered and self._unavailable:
            return
        while self._condemned:
            if self._is_ordered and any((_ordinal(it) or 0) > self._condemned[-1] for it in self.awaited):
                return
            last = self._condemned[-1]
            is_held = not self._is_available(last) and not all(map(self._is_available, self._condemned[:-1]))
            if self._is_ordered and is_held:
                return
            self.api.supersede(self._by_ordinal[last])
        for ordinal in self._due_for_update() if self._outdated and not (self._is_ordered and self.awaited) else ():
            self._template(ordinal)
            self.api.supersede(self._by_ordinal[ordinal])

    def _due_for_update(self) -> list[int]:
        """Before 1.37 the server stores a maxUnavailable only if its feature gate is on."""
        most = self.fields.spec.update_strategy.rolling_update.max_unavailable
        is_new_release = self.api.cluster.kube_version >= MAX_UNAVAILABLE_SINCE
        if most is None and not is_new_release:
            return [] if self._unavailable and self._unavailable[-1] > self._outdated[-1] else self._outdated[-1:]
        spare = max(scaled(most or 1, self.replicas, round_up=False), 1) - len(self._unavailable)
        # Those that are down already cost nothing.
        down = {it for it in self._unavailable if is_new_release and it in self._outdated}
        return [*sorted(down), *islice((it for it in reversed(self._outdated) if it not in down), max(spare, 0))]

    @property
    def missing(self) -> int:
        return sum(ordinal not in self._by_ordinal for ordinal in self._unavailable)

    @property
    def outdated(self) -> int:
        return len(self._outdated)

    @property
    def awaited(self) -> list[Pod]:
        stuck = self.api.stuck(self.key)
        return stuck if self._is_ordered else [pod for pod in stuck if _ordinal(pod) in self._wanted]

    @property
    def never_updated(self) -> list[Pod]:
        nodes = self.api.cluster.nodes
        return [
            pod
            for ordinal in (self._unavailable if self._is_ordered or not self._rolls else ())
            if (pod := self._by_ordinal.get(ordinal)) and pod.labels.get(_REVISION, "") != self._revision_for(ordinal)
            if (node := nodes.get(pod.node_name)) is None or node.ready
        ]

    def why_missing(self) -> str:
        if self._is_ordered and not self.awaited and (first := self._by_ordinal.get(self._unavailable[0])):
            return f"a StatefulSet with OrderedReady creates no later pod until {first.name} is Ready"
        return super().why_missing()

    def _revision_of(self, applied: Workload) -> str:
        """In mid-rollout, a template that would make the older pods is taken to be a rollback to their revision."""
        older = [pod for pod in self.pods.values() if pod.labels.get(_REVISION) == self._current_revision]
        if older and self._current_revision != self._update_revision and is_made_from(older, applied):
            return self._current_revision
        return self.api.index.first_pod(applied).labels[_REVISION]

    def next_template(self) -> PodTemplate | None:
        due = self._outdated[-1:] if self.has_new_template else []
        return self._named(next(chain(due, (it for it in count(self._wanted.start) if it not in self._by_ordinal))))

    def _create(self, ordinal: int) -> bool:
        template = self._named(ordinal)
        if is_created := template is not None and self.create(template, self._lost.get(ordinal)):
            self._lost.pop(ordinal, None)
        return is_created

    def _named(self, ordinal: int) -> PodTemplate | None:
        name, template = f"{self.key.name}-{ordinal}", self._template(ordinal)
        labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
        return template and template.named(name, labels)

    def _revision_for(self, ordinal: int) -> str:
        """Pods below the partition come back at the revision that they had."""
        return self._current_revision if self._rolls and ordinal < self._partition else self._update_revision

    def _template(self, ordinal: int) -> PodTemplate | None:
        revision = self._revision_for(ordinal)
        if revision not in self._templates:
            pods = {uid: pod for uid, pod in self.pods.items() if pod.labels.get(_REVISION, "") == revision}
            is_latest = revision == self._update_revision
            self._templates[revision] = self.first_template(pods, self.workload if is_latest or not pods else None)
        return self._templates[revision]

    def _is_available(self, ordinal: int) -> bool:
        return ordinal in self._by_ordinal and is_ready(self._by_ordinal[ordinal])

    def _is_outdated(self, ordinal: int, pod: Pod) -> bool:
        is_due = self._rolls and ordinal >= self._partition and ordinal in self._wanted
        return is_due and not self.api.is_new(pod) and pod.labels.get(_REVISION, "") != self._update_revision


def _ordinal(pod: Pod) -> int | None:
    digits = pod.name.rpartition("-")[2]
    return int(digits) if digits.isascii() and digits.isdecimal() and len(digits) < 10 else None


def _mark(ordinals: list[int], ordinal: int, belongs: bool) -> None:
    place = bisect_left(ordinals, ordinal)
    is_there = ordinals[place : place + 1] == [ordinal]
    if belongs and not is_there:
        ordinals.insert(place, ordinal)
    elif is_there and not belongs:
        del ordinals[place]
