"""The fields of workloads that their controllers act on, apart from the pod template."""

import math
import re
from datetime import datetime

import msgspec
from msgspec import field

from scheduler.model.kinds import without_nulls
from scheduler.model.wire import Amounts, Condition, OwnerReference, Wire

MAX_UNAVAILABLE_SINCE = (1, 37)  # The release from which a StatefulSet has it by default.

_JOB_ENDS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
_PERCENTAGE = re.compile(r"[0-9]{1,9}%")


class RollingUpdate(Wire):
    max_surge: int | str | None = None
    max_unavailable: int | str | None = None
    partition: int = 0

    def __post_init__(self) -> None:
        for amount in (self.max_surge, self.max_unavailable):
            scaled(amount or 0, 0)


class Strategy(Wire):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = field(default_factory=RollingUpdate)


class Ordinals(Wire):
    start: int = 0


class TemplateSpec(Wire):
    node_name: str = ""
    service_account_name: str = ""
    priority_class_name: str = ""
    runtime_class_name: str = ""
    # Admission fills these in from the classes.
    priority: int = 0
    preemption_policy: str = "PreemptLowerPriority"
    overhead: Amounts = field(default_factory=dict)
    service_account: str = ""  # The older name of serviceAccountName.

    def __post_init__(self) -> None:
        self.service_account_name = self.service_account_name or self.service_account


class Template(Wire):
    spec: TemplateSpec = field(default_factory=TemplateSpec)


class FailureRule(Wire):
    action: str = ""
    on_pod_conditions: tuple[Condition, ...] = ()


class FailurePolicy(Wire):
    rules: tuple[FailureRule, ...] = ()


class JobTemplate(Wire):
    spec: "Spec | None" = None


class Spec(Wire):
    """Each kind has some of these."""

    template: Template = field(default_factory=Template)
    replicas: int | None = None
    paused: bool = False
    strategy: Strategy = field(default_factory=Strategy)
    update_strategy: Strategy = field(default_factory=Strategy)
    pod_management_policy: str = "OrderedReady"
    ordinals: Ordinals = field(default_factory=Ordinals)
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: FailurePolicy = field(default_factory=FailurePolicy)
    pod_replacement_policy: str = ""
    job_template: JobTemplate = field(default_factory=JobTemplate)

    @property
    def replaces_only_failed(self) -> bool:
        """Of a Job: whether a pod that is terminating still counts as one of its pods."""
        return self.pod_replacement_policy == "Failed" or bool(self.pod_failure_policy.rules)

    @property
    def of_pods(self) -> "Spec":
        """The spec that has the pod template: for a CronJob, that of its Jobs."""
        return self.job_template.spec or self

    @property
    def switches(self) -> tuple[object, ...]:
        """What can start or stop pods, though the template and the number stay the same."""
        return self.paused, self.suspend, self.ordinals.start, self.strategy, self.update_strategy


class Status(Wire):
    current_revision: str = ""
    update_revision: str = ""
    succeeded: int = 0
    failed: int = 0
    completion_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()


class Annotations(Wire):
    template_generation: str = field(default="", name="deprecated.daemonset.template.generation")


class Metadata(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    annotations: Annotations = field(default_factory=Annotations)
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    owner_references: tuple[OwnerReference, ...] = ()


class WorkloadFields(Wire):
    metadata: Metadata = field(default_factory=Metadata)
    spec: Spec = field(default_factory=Spec)
    status: Status = field(default_factory=Status)

    def size(self, kind: str) -> int | None:
        """The number that scaling sets, if it is given."""
        return self.spec.of_pods.parallelism if kind in ("Job", "CronJob") else self.spec.replicas

    def wanted(self, kind: str, size: int | None = None, active: int = 0) -> int:
        """How many pods run at once, at its own size or at this one. A DaemonSet's depend on the nodes: this is 0."""
        size = self.size(kind) if size is None else size
        size, spec, status = 1 if size is None else size, self.spec.of_pods, self.status
        if kind not in ("Job", "CronJob"):
            return 0 if kind == "DaemonSet" else size
        has_ended = status.completion_time or any(c.type in _JOB_ENDS and c.status == "True" for c in status.conditions)
        if has_ended or spec.suspend or self.spec.suspend:
            return 0
        if spec.completions is not None:
            return max(min(size, spec.completions - status.succeeded), 0)
        # In a work queue, the first success means that the work is done, and no pod is started after it.
        return active if status.succeeded else size


_decode = msgspec.json.Decoder(WorkloadFields).decode


def decode_fields(text: msgspec.Raw | bytes) -> WorkloadFields:
    try:
        return _decode(text)
    except msgspec.ValidationError:
        return msgspec.convert(without_nulls(msgspec.json.decode(text)), WorkloadFields)


def scaled(amount: int | str, whole: int, *, round_up: bool = True) -> int:
    """A number, or a percentage of `whole`."""
    if isinstance(amount, str) and _PERCENTAGE.fullmatch(amount):
        return (math.ceil if round_up else math.floor)(int(amount[:-1]) * whole / 100)
    if isinstance(amount, str) or amount < 0:
        raise ValueError(f"{str(amount)[:40]!r} is neither a count nor a percentage")
    return amount
