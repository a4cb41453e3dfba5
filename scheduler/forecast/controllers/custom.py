"""Controllers that are not modelled: each is taken to keep its pods' number, and to replace them all at once."""

from collections import deque
from collections.abc import Iterator, Sequence

from scheduler.forecast.controllers.base import Controller
from scheduler.forecast.controllers.replica_set import first_to_delete
from scheduler.forecast.pod_api import MAX_NEW_PODS, PodApi
from scheduler.forecast.result import Unchecked
from scheduler.model.errors import UserError
from scheduler.model.pod import Pod
from scheduler.workloads.custom import CustomWorkload
from scheduler.workloads.owners import WorkloadKey
from scheduler.workloads.pod_templates import PodTemplate
from scheduler.workloads.template_changes import is_made_from

_KEEP_THEIR_PODS = ("StatefulSet", "RayCluster", "CloneSet")


class ReplacingController(Controller):
    """For pods of an unknown controller, or of a StatefulSet whose object is not known."""

    def adopt(self) -> None:
        self._to_create: deque[tuple[PodTemplate, Pod | None]] = deque()
        self._has_lost = False

    def lose(self, pod: Pod) -> None:
        self._to_create.append((self.template_like(pod, None, self.pods.values()), pod))
        self._has_lost = True

    def reconcile(self) -> None:
        taken = {pod.name for pod in self.awaited}
        held = [item for item in self._to_create if item[0].pod.name in taken] if taken else []
        if held:
            self._to_create = deque(item for item in self._to_create if item[0].pod.name not in taken)
        while self._to_create and self.create(*self._to_create[0]):
            self._to_create.popleft()
        self._to_create += held

    @property
    def awaited(self) -> list[Pod]:
        return self.api.stuck(self.key) if self.key.kind == "StatefulSet" else []

    @property
    def missing(self) -> int:
        return len(self._to_create)

    def unchecked(self) -> Iterator[Unchecked]:
        if self._has_lost and self.key.kind not in _KEEP_THEIR_PODS:
            message = f"what the controller of {self.key} does when a pod leaves: it is taken to make another like it"
            yield Unchecked("controller", f"{self.key.namespace}/{self.key}", message)


class CustomController(ReplacingController):
    """For an applied object of a custom kind, whose templates have each a known number of pods."""

    def __init__(self, api: PodApi, key: WorkloadKey, templates: Sequence[CustomWorkload]) -> None:
        super().__init__(api, key)
        if sum(template.replicas for template in templates) > MAX_NEW_PODS:
            raise UserError(f"{templates[0].item}: a plan may have at most {MAX_NEW_PODS:,} new pods")
        self.is_changed, self._templates, self._rolls = True, templates, False
        self._surplus: list[Pod] = []
        present = api.index.pods_in(key.namespace)
        for workload in templates:
            self._compare(workload, list(filter(workload.owns, present)))

    def reconcile(self) -> None:
        while self._surplus:
            if pod := self.api.current(self._surplus.pop()):
                self.api.supersede(pod)
        super().reconcile()

    def unchecked(self) -> Iterator[Unchecked]:
        gaps = dict.fromkeys(it.template.unmodelled for it in self._templates if it.template.unmodelled)
        if self._rolls:
            gaps["its update strategy: all its pods are taken to be replaced at once"] = None
        for gap in gaps:
            yield Unchecked("controller", f"{self.key.namespace}/{self.key}", f"{self.key}: {gap}")

    def _compare(self, workload: CustomWorkload, pods: list[Pod]) -> None:
        is_same = is_made_from(pods, workload)
        self._rolls |= not is_same
        kept = min(len(pods), workload.replicas) if is_same else 0
        self._surplus += first_to_delete(self.api, pods, len(pods) - kept)
        template = self.template_of(workload)
        self._to_create += ((template.numbered(index), None) for index in range(kept, workload.replicas))
