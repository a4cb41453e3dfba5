"""ReplicaSets and ReplicationControllers: they add or remove the difference."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Iterable

from scheduler.forecast.controllers.base import Controller
from scheduler.forecast.pod_api import PodApi
from scheduler.model.errors import UserError
from scheduler.model.pod import Pod
from scheduler.workloads.owners import by_name, is_ready
from scheduler.workloads.pod_templates import PodTemplate
from scheduler.workloads.workload import Workload

_PHASES = {"Pending": 0, "Unknown": 1}


class ReplicaSet:
    """A number of like pods, which stand alone or are one revision of a Deployment."""

    def __init__(self, controller: Controller, name: str, workload: Workload | None, pods: Iterable[Pod]) -> None:
        self.name, self.workload = name, workload
        self.pods = {pod.uid: pod for pod in pods}
        self.replicas = len(self.pods)
        self.available = sum(map(is_ready, self.pods.values()))
        self.template: PodTemplate | None = None  # Made when first needed, or before its pods go.
        self.copies_lost_pods = True  # False if its template is no longer the one that they were made from.
        self._controller = controller
        self._lost: deque[tuple[Pod, PodTemplate]] = deque()
        self._names = {pod.name for pod in self.pods.values()}
        self._numbered = 0
        self._to_delete: deque[Pod] = deque()

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self.available -= is_ready(self.pods.pop(old.uid))
        if new:
            self.pods[new.uid] = new
            self._to_delete.clear()
            self.available += is_ready(new)

    def lose(self, pod: Pod) -> None:
        self._to_delete.clear()
        if self.copies_lost_pods or self.template is None:
            self.template = self._controller.template_like(pod, self.workload, self.pods.values())
        self._lost.append((pod, self.template.named(pod.name)))

    def reconcile(self) -> None:
        controller = self._controller
        if (surplus := len(self.pods) - self.replicas) > 0:
            self._load_template()
            if len(self._to_delete) < surplus:  # A large set that shrinks by ones is not ranked again for each.
                count = surplus + len(self.pods) // 100
                self._to_delete = deque(
                    first_to_delete(controller.api, self.pods.values(), count, controller.pods.values())
                )
            for pod in [self._to_delete.popleft() for _ in range(surplus)]:
                controller.api.supersede(pod)
        while len(self.pods) < self.replicas and self._create():
            pass

    def _create(self) -> bool:
        if self._lost:
            pod, template = self._lost[0]
            return self._controller.create(template, pod) and bool(self._lost.popleft())
        return (added := self.next_template()) is not None and self._controller.create(added)

    def next_template(self) -> PodTemplate | None:
        if (first := self._load_template()) is None:
            return None
        while (name := f"{self.name}-{self._numbered}") in self._names:
            self._numbered += 1
        self._names.add(name)
        return first.named(name).owned_by(self.name)

    def _load_template(self) -> PodTemplate | None:
        self.template = self.template or self._controller.first_template(self.pods, self.workload)
        return self.template


class ReplicaSetController(Controller):
    """A new template applies only to the pods that are created from then on."""

    def adopt(self) -> None:
        self._set = ReplicaSet(self, self.key.name, self.workload, self.pods.values())
        self._set.replicas = self.replicas
        if self.has_new_template or self._has_outdated_pods():
            self._set.template, self._set.copies_lost_pods = self.first_template({}, self.workload), False

    def rescale(self, replicas: int) -> None:
        super().rescale(replicas)
        self._set.replicas = replicas

    def _has_outdated_pods(self) -> bool:
        """Whether the stored template was edited after its pods were made. A webhook's sidecar is no sign of that."""
        if not self.workload or self.fields.metadata.owner_references:
            return False
        try:
            made = self.api.index.first_pod(self.workload).shape
        except UserError:
            return False
        shapes = {pod.shape for pod in self.pods.values() if len(pod.shape.images) == len(made.images)}
        return any(
            (it.images, it.nodes) != (made.images, made.nodes)
            or not set(made.demand.requests) <= set(it.demand.requests)
            for it in shapes
        )

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        self._set.observe(old, new)

    def lose(self, pod: Pod) -> None:
        self._set.lose(pod)

    def reconcile(self) -> None:
        self._set.reconcile()

    def next_template(self) -> PodTemplate | None:
        return self._set.next_template()

    @property
    def missing(self) -> int:
        return max(self.replicas - len(self.pods), 0)


def first_to_delete(api: PodApi, pods: Iterable[Pod], count: int, related: Iterable[Pod] = ()) -> list[Pod]:
    """The unbound, the unready, the cheap, those that share a node with most `related` pods, and then the young."""
    crowd, now = Counter(pod.node_name for pod in related), api.baseline.now

    def rank(pod: Pod) -> tuple[object, ...]:
        age = max((now - since).total_seconds(), 0) if (since := pod.started or pod.created) else math.inf
        if api.rng:  # Kubernetes compares ages only by their power of two, and then goes by UID.
            age = (age + 30) * api.rng.uniform(1, 4) if age < math.inf else api.rng.random()
        phase = 2 if is_ready(pod) else _PHASES.get(pod.phase, 2)
        return bool(pod.node_name), phase, is_ready(pod), pod.deletion_cost, -crowd[pod.node_name], age, pod.name

    return heapq.nsmallest(count, by_name(pods), key=rank)
