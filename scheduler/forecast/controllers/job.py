"""Jobs: as many pods at once as `parallelism` and the completions still due allow. A CronJob is its next Job."""

from collections import deque
from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from scheduler.forecast.controllers.base import Controller
from scheduler.forecast.controllers.replica_set import first_to_delete
from scheduler.forecast.harms import Caution, Harm, HarmKind
from scheduler.model.pod import Pod
from scheduler.workloads.fields import Status
from scheduler.workloads.owners import by_name
from scheduler.workloads.pod_templates import PodTemplate
from scheduler.workloads.workload import fields_of

_INDEX = "batch.kubernetes.io/job-completion-index"
_DEFAULT_BACKOFF_LIMIT = 6
_FIRST_BACKOFF, _LONGEST_BACKOFF = 10, 600


class JobController(Controller):
    def adopt(self) -> None:
        self._spec = self.fields.spec.of_pods
        # A stored Job's new template was found to be one that the server allows, as it may be while it is suspended.
        needs_deleting = self.applied and self.applied.is_recreated if self.stored else self.pods
        self._is_made_anew = self.key.kind == "Job" and self.has_new_template and bool(needs_deleting)
        self._status = Status() if self._is_made_anew else fields_of(self.stored).status
        self._doomed = by_name(self.pods.values()) if self._is_made_anew else []
        self._failures, self._why_failed, self._backoff = self._status.failed, "", 0
        self._template = self.template_of(self.applied) if self.applied and self.has_new_template else None
        self._lost: deque[tuple[Pod, PodTemplate]] = deque()
        used = set() if self._is_made_anew else {pod.labels.get(_INDEX) for pod in self.pods.values()}
        self._indexes = (index for index in map(str, count()) if index not in used)
        is_idle = self.key.kind == "CronJob" and not (self.is_changed or self.pods)
        fields = replace(self.fields, status=self._status)
        self._wanted = 0 if is_idle else fields.wanted(self.key.kind, self.replicas, len(self.pods))

    def lose(self, pod: Pod) -> None:
        if not (self._spec.replaces_only_failed and self.api.would_stay_terminating(pod)):
            self._note_failure(pod)

    def forget(self, pod: Pod) -> None:
        if self._spec.replaces_only_failed:
            self._note_failure(pod)

    def _note_failure(self, pod: Pod) -> None:
        self._backoff = min(2 * self._backoff or _FIRST_BACKOFF, _LONGEST_BACKOFF)
        self._lost.append((pod, self.template_like(pod, self.workload, ())))
        action = self._action_on_disruption()
        if action == "Ignore" or not self.workload:
            return
        self._failures += 1
        per_index, limit = self._spec.backoff_limit_per_index, self._spec.backoff_limit
        if action == "FailJob":
            self._why_failed = "its podFailurePolicy fails it when a pod is disrupted"
        elif action == "FailIndex" or per_index == 0:
            self._why_failed = "the index of a pod that leaves fails, and is not tried again"
            self._wanted -= 1
            self._lost.pop()
            return
        elif (limit is not None or per_index is None) and self._failures > (
            limit := _or(limit, _DEFAULT_BACKOFF_LIMIT)
        ):
            self._why_failed = f"each pod that leaves counts as a failure, and its backoffLimit is {limit}"
        else:
            return
        self._wanted = 0

    def complete(self, pod: Pod) -> None:
        self._wanted -= 1

    def reconcile(self) -> None:
        while self._doomed:
            if pod := self.api.current(self._doomed.pop()):
                self.api.supersede(pod)
        for pod in first_to_delete(self.api, self.pods.values(), max(len(self.pods) - self._wanted, 0)):
            self.api.supersede(pod)
        awaited = len(self.awaited)
        while self.missing > awaited and self._create():
            pass

    @property
    def missing(self) -> int:
        return max(self._wanted - len(self.pods), 0)

    @property
    def awaited(self) -> list[Pod]:
        return self.api.stuck(self.key) if self._spec.replaces_only_failed and not self._is_made_anew else []

    def findings(self) -> Iterator[Harm | Caution]:
        yield from super().findings()
        if self._why_failed:
            yield Harm(HarmKind.FAILED_JOB, self.key, f"the Job fails: {self._why_failed}")
        if self._is_made_anew and not (self.applied and self.applied.is_recreated):
            message = "a Job's template cannot be changed: this is the plan for deleting it and creating it again"
            yield Caution("immutableTemplate", self.key, message)

    def _action_on_disruption(self) -> str:
        rules = self._spec.pod_failure_policy.rules
        actions = (rule.action for rule in rules for it in rule.on_pod_conditions if it.type == "DisruptionTarget")
        return next(actions, "Count")

    def _create(self) -> bool:
        if self._lost:
            pod, template = self._lost[0]
            return self.create(template, pod, delay=self._backoff) and bool(self._lost.popleft())
        return (added := self.next_template()) is not None and self.create(added)

    def next_template(self) -> PodTemplate | None:
        self._template = self._template or self.first_template(self.pods, self.workload)
        if self._template is None:
            return None
        index, owner = next(self._indexes), self._template.pod.owner
        return self._template.named(f"{owner.name if owner else ''}-{index}", {_INDEX: index})


def _or(number: int | None, default: int) -> int:
    return default if number is None else number
