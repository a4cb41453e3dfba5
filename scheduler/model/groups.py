"""Objects that group pods: namespaces, Services, controllers, Jobs and disruption budgets."""

from datetime import datetime

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.labels import NAMESPACE_NAME, Selector, equal_to, label_selector


class Namespace(Struct, frozen=True, gc=False):
    uid: str
    name: str
    labels: dict[str, str]


class Grouping(Struct, frozen=True, gc=False):
    """A Service, ReplicationController, ReplicaSet or StatefulSet: its pods are spread by default."""

    uid: str
    kind: str
    namespace: str
    name: str
    selector: Selector


class JobDeadline(Struct, frozen=True, gc=False):
    """What placement reads of a Job."""

    uid: str
    namespace: str
    name: str
    seconds: int | None  # Its activeDeadlineSeconds.
    started: datetime | None


class Budget(Struct, frozen=True, gc=False):
    """A PodDisruptionBudget."""

    uid: str
    namespace: str
    name: str
    selector: Selector
    spec: wire.BudgetSpec
    status: wire.BudgetStatus | None  # None in a manifest that no controller has seen.


def read_namespace(source: wire.Namespace) -> Namespace:
    metadata = source.metadata
    return Namespace(metadata.uid or metadata.name, metadata.name, metadata.labels | {NAMESPACE_NAME: metadata.name})


def read_grouping(kind: str, source: wire.Service | wire.ReplicaSet) -> Grouping:
    given = source.spec.selector
    selector = equal_to(given) if isinstance(given, dict) else label_selector(given)
    uid, namespace, name = identify(source.metadata)
    return Grouping(uid, kind, namespace, name, selector)


def read_job(source: wire.Job) -> JobDeadline:
    return JobDeadline(*identify(source.metadata), source.spec.active_deadline_seconds, source.status.start_time)


def read_budget(source: wire.Budget) -> Budget:
    return Budget(*identify(source.metadata), label_selector(source.spec.selector), source.spec, source.status)


def identify(metadata: wire.Identity) -> tuple[str, str, str]:
    """UID, namespace and name. An object from a manifest has no UID, and its name stands in."""
    namespace = metadata.namespace or "default"
    return metadata.uid or f"{namespace}/{metadata.name}", namespace, metadata.name
