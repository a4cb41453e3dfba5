"""The kinds of object that a forecast reads."""

from functools import partial
from typing import Any

from msgspec import Raw, Struct

from scheduler.forecast.admission.quota import QUOTA
from scheduler.forecast.admission.references import SERVICE_ACCOUNT
from scheduler.forecast.admission.webhooks import WEBHOOK_KINDS
from scheduler.forecast.autoscalers import AUTOSCALER
from scheduler.manifests.documents import Item
from scheduler.manifests.policies import POLICY_KINDS
from scheduler.model.kinds import CLAIM_TEMPLATE, KINDS, Kind
from scheduler.model.lease import LEASE
from scheduler.workloads.fields import decode_fields
from scheduler.workloads.workload import WORKLOAD_KINDS


class ListedWorkload(Struct, frozen=True, gc=False):
    """A workload from a live cluster, kept as JSON until it is needed."""

    uid: str
    kind: str
    namespace: str
    name: str
    item: Item | None  # None for the empty ReplicaSets that a Deployment keeps as its history.


def _read_workload(kind: str, text: Raw) -> ListedWorkload:
    fields = decode_fields(text)
    namespace, name = fields.metadata.namespace, fields.metadata.name
    is_history = kind == "ReplicaSet" and fields.spec.replicas == 0 and fields.metadata.owner_references
    api_version = WORKLOAD_KINDS[kind].api_version
    item = None if is_history else Item("the cluster", "", api_version, kind, namespace, name, "", True, text.copy())
    return ListedWorkload(fields.metadata.uid or f"{kind}/{namespace}/{name}", kind, namespace, name, item)


_WORKLOADS = tuple(
    Kind(name, kind.api_version, kind.resource, Raw, partial(_read_workload, name))
    for name, kind in WORKLOAD_KINDS.items()
)

# The policies come before `KINDS`: both have a StorageClass, and files are read by the later.
FORECAST_KINDS: tuple[Kind[Any], ...] = (
    *POLICY_KINDS,
    *KINDS,
    *_WORKLOADS,
    CLAIM_TEMPLATE,
    QUOTA,
    AUTOSCALER,
    LEASE,
    SERVICE_ACCOUNT,
    *WEBHOOK_KINDS,
)
