"""The objects by which admission changes a new pod or claim: classes of priority, runtime and storage; limit ranges."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from scheduler.model import wire
from scheduler.model.groups import identify
from scheduler.model.kinds import Kind
from scheduler.model.quantity import thousandths
from scheduler.model.taints import Toleration


class _Policy(wire.Wire):
    metadata: wire.Identity

    @property
    def uid(self) -> str:
        return f"{type(self).__name__}/{identify(self.metadata)[0]}"

    @property
    def name(self) -> str:
        return self.metadata.name


class PriorityClass(_Policy):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class Overhead(wire.Wire):
    pod_fixed: wire.Amounts = field(default_factory=dict)


class Scheduling(wire.Wire):
    node_selector: dict[str, str] = field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(_Policy):
    overhead: Overhead = field(default_factory=Overhead)
    scheduling: Scheduling = field(default_factory=Scheduling)


class Limit(Struct, rename="camel"):
    type: str
    max: wire.Amounts = {}
    min: wire.Amounts = {}
    default: wire.Amounts = {}
    default_request: wire.Amounts = {}
    max_limit_request_ratio: wire.Amounts = {}

    @property
    def default_limits(self) -> wire.Amounts:
        return self.max | self.default

    @property
    def default_requests(self) -> wire.Amounts:
        return self.min | self.default_limits | self.default_request


class LimitRangeSpec(wire.Wire):
    limits: tuple[Limit, ...] = ()


class LimitRange(_Policy):
    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)

    @property
    def namespace(self) -> str:
        return identify(self.metadata)[1]


class _ClassMetadata(wire.Identity):
    annotations: dict[str, str] = field(default_factory=dict)
    creation_timestamp: datetime | None = None


class ClaimDefault(_Policy):
    """A StorageClass, as far as it may be the one for claims that name none."""

    metadata: _ClassMetadata

    @property
    def is_default(self) -> bool:
        names = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
        return "true" in map(self.metadata.annotations.get, names)


def _read_runtime_class(source: RuntimeClass) -> RuntimeClass:
    _parse_all(source.overhead.pod_fixed)
    return source


def _read_limit_range(source: LimitRange) -> LimitRange:
    for limit in source.spec.limits:
        _parse_all(limit.max, limit.min, limit.default, limit.default_request, limit.max_limit_request_ratio)
    return source


def _parse_all(*amounts: wire.Amounts) -> None:
    """So that a bad quantity is blamed on its own object, and not on the first pod."""
    for each in amounts:
        for amount in each.values():
            thousandths(amount)


# List these from a live cluster and pass them to `load` as `known`.
POLICY_KINDS: tuple[Kind[Any], ...] = (
    Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", PriorityClass, lambda it: it, namespaced=False),
    Kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", RuntimeClass, _read_runtime_class, namespaced=False),
    Kind("LimitRange", "v1", "limitranges", LimitRange, _read_limit_range),
    Kind("StorageClass", "storage.k8s.io/v1", "storageclasses", ClaimDefault, lambda it: it, namespaced=False),
)
