"""Everything that a decision reads, listed once with the user's own credentials."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace

from scheduler.forecast.admission.webhooks import WEBHOOK_KINDS
from scheduler.kube.api import Api, KubeError, Refused
from scheduler.kube.listing import list_batches
from scheduler.model.kinds import BUDGET, KINDS, NAMESPACE, NODE, POD, Kind, Record
from scheduler.model.lease import Lease
from scheduler.model.pod import Pod
from scheduler.workloads.workload import WORKLOAD_KINDS

# Told a resource's name and how many of it have been read so far.
OnProgress = Callable[[str, int], None]

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_AT_A_TIME = 8
_NODES_ASKED_SINGLY = 500  # Past this, one list of all pods is less work for the server.

_MAY_MISS = {
    NAMESPACE.name: "affinity terms that select namespaces by label",
    "Event": "what podberth has said of deadlines and of what holds them up",
    BUDGET.name: "disruption budgets",
    "Service": "the default spreading of replicas",
    "ResourceQuota": "pods that a quota refuses",
    "ServiceAccount": "pods that are refused for lack of one",
    "HorizontalPodAutoscaler": "the limits that they set to replicas",
    "Lease": "a scheduler that is not running",
    **dict.fromkeys(WORKLOAD_KINDS, "what their controllers do"),
    **{kind.name: "what admission does to new pods" for kind in WEBHOOK_KINDS},
}
_QUERIES = {"Lease": {"fieldSelector": "metadata.namespace!=kube-node-lease"}}  # Each node has one there.


@dataclass
class Listing:
    records: list[Record] = field(default_factory=list)
    missing: list[Kind[Any]] = field(default_factory=list)  # Forbidden, or not served.
    gaps: dict[str, str] = field(default_factory=dict)  # By kind: why it was not read in full.
    began: float = field(default_factory=time.monotonic)

    @property
    def warnings(self) -> list[str]:
        return list(self.gaps.values())


async def list_kinds(
    api: Api,
    kinds: Iterable[Kind[Any]] = KINDS,
    on_progress: OnProgress = lambda resource, count: None,
    queries: Mapping[str, Mapping[str, str]] | None = None,
) -> Listing:
    """Nodes and pods must be readable. Any other kind that is not gives a warning. `queries` go by kind."""
    by_kind = {**_QUERIES, **(queries or {})}
    parts = await in_parallel(lambda kind: _list(api, kind, by_kind.get(kind.name), on_progress), kinds)
    whole = Listing()
    for part in parts:
        whole.records += _renewed(part) if part.records and isinstance(part.records[0], Lease) else part.records
        whole.gaps |= part.gaps
        whole.missing += part.missing
    return whole


async def select_pods(api: Api, fields: str, labels: Mapping[str, str] | None = None) -> list[Pod]:
    query = {"fieldSelector": fields} | ({"labelSelector": ",".join(map("=".join, labels.items()))} if labels else {})
    return [pod async for batch in list_batches(api, POD, query) for pod in batch.records]


async def pods_on(api: Api, node_names: Collection[str]) -> list[Pod]:
    wanted = set(node_names)
    selectors = [f"spec.nodeName={name}" for name in node_names] if len(wanted) <= _NODES_ASKED_SINGLY else [""]
    listed = await in_parallel(lambda it: select_pods(api, it), selectors)
    return [pod for pods in listed for pod in pods if pod.node_name in wanted]


async def in_parallel(work: Callable[[_Item], Awaitable[_Result]], items: Iterable[_Item]) -> list[_Result]:
    """A few at a time. The first failure ends the rest, and is raised as it is."""
    slots = asyncio.Semaphore(_AT_A_TIME)

    async def one(item: _Item) -> _Result:
        async with slots:
            return await work(item)

    tasks = [asyncio.create_task(one(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _renewed(leases: Listing) -> list[Record]:
    """A large cluster's other lists take longer than a Lease lasts. One that was held when it was read still counts."""
    age = time.monotonic() - leases.began
    return [
        replace(it, held_until=it.held_until + age) if isinstance(it, Lease) and it.holder else it
        for it in leases.records
    ]


async def _list(api: Api, kind: Kind[Any], query: Mapping[str, str] | None, on_progress: OnProgress) -> Listing:
    part = Listing()
    unreadable: list[str] = []
    try:
        async for batch in list_batches(
            api, kind, query, on_unreadable=lambda name, why: unreadable.append(f"{name}: {why}")
        ):
            part.records += batch.records
            on_progress(kind.resource, len(part.records))
    except Refused as refusal:
        if refusal.status not in (403, 404):
            raise
        if kind.name in (NODE.name, POD.name):
            raise KubeError(f"cannot list the cluster's {kind.resource}: {refusal.message}") from refusal
        if kind.optional and refusal.status == 404:  # Common, and the pods that need it say so themselves.
            return Listing(missing=[kind])
        cause = "you may not list" if refusal.status == 403 else "the cluster does not serve"
        missed = _MAY_MISS.get(kind.name, "what pods need of them")
        return Listing(missing=[kind], gaps={kind.name: f"{cause} {kind.resource}, so the answer may miss {missed}"})
    if unreadable:
        part.gaps[kind.name] = f"{len(unreadable)} of the {kind.resource} cannot be read, such as {unreadable[0]}"
    return part
