"""The requests that evict one pod. Each is guarded, so that anything we have not seen makes it fail."""

import asyncio
from collections.abc import Callable
from enum import Enum, auto

from scheduler.eviction.deadline import Deadline
from scheduler.kube.api import STRATEGIC_PATCH, KubeError, Refused
from scheduler.model.kinds import NODE, POD
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.service.conditions import condition_patch
from scheduler.service.context import Context

DISRUPTION_REASON = "DeletionByTaintManager"
FRESH_SECONDS = 1.0  # A delete leaves at most this long after a read of the node was asked for.
_REUSE_SECONDS = 0.6


class Outcome(Enum):
    EVICTED = auto()
    NOT_DUE = auto()  # By what the server says now.
    GONE = auto()


def is_marked_by(name: str, pod: Pod) -> bool:
    mark = pod.disruption
    return mark is not None and mark.reason == DISRUPTION_REASON and mark.message.startswith(f"{name}: ")


class NodeReads:
    """Direct reads of nodes. One serves all the evictions that need it within its short life."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._reads: dict[str, tuple[float, asyncio.Task[Node | KubeError | None]]] = {}

    async def fresh(self, name: str) -> tuple[Node | None, float]:
        """The node, and when it was asked for."""
        if name not in self._reads:
            self._reads[name] = (self._context.clock.now(), asyncio.create_task(self._read(name)))
            asyncio.get_running_loop().call_later(_REUSE_SECONDS, self._reads.pop, name)
        asked_at, read = self._reads[name]
        if isinstance(result := await asyncio.shield(read), KubeError):
            raise KubeError(f"cannot read node {name}: {result}")
        return result, asked_at

    async def _read(self, name: str) -> Node | KubeError | None:
        try:
            return NODE.decode(await self._context.api.request("GET", f"{NODE.path}/{name}"))
        except KubeError as fault:
            return None if isinstance(fault, Refused) and fault.status == 404 else fault
        except ValueError as fault:
            return KubeError(str(fault))


class Removal:
    def __init__(self, context: Context, deadline_given: Callable[[Pod, Node], Deadline | None]) -> None:
        self.nodes = NodeReads(context)
        self._context = context
        self._deadline_given = deadline_given

    async def delete(self, pod: Pod, *, overriding: Callable[[Deadline], bool]) -> Outcome:
        """Mark the pod and delete it, if `overriding` holds for its deadline by a fresh read."""
        if (confirmed := await self._confirm(pod, overriding)) is None:
            return Outcome.NOT_DUE
        if not is_marked_by(self._context.settings.name, pod):
            pod = await self._mark(pod, "True", f"deleting due to NoExecute taint {confirmed[0].taint}")
            if (confirmed := await self._confirm(pod, overriding)) is None:
                await self.unmark(pod)
                return Outcome.NOT_DUE
        # No await between the check and the request.
        await self._context.write("DELETE", pod.path, _guarded(pod), send_within=confirmed[1])
        return Outcome.EVICTED

    async def request_eviction(self, pod: Pod) -> Outcome:
        """Through the Eviction API, which honours budgets and sets the condition itself."""
        if (confirmed := await self._confirm(pod, lambda deadline: True)) is None:
            return Outcome.NOT_DUE
        metadata = {"name": pod.name, "namespace": pod.namespace}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": _guarded(pod)}
        await self._context.write("POST", f"{pod.path}/eviction", body, send_within=confirmed[1])
        return Outcome.EVICTED

    async def unmark(self, pod: Pod) -> None:
        await self._mark(pod, "False", "the eviction was cancelled")

    async def _confirm(self, pod: Pod, applies: Callable[[Deadline], bool]) -> tuple[Deadline, float] | None:
        """The deadline if it has passed, and for how much longer that finding may be acted on."""
        node, asked_at = await self.nodes.fresh(pod.node_name)
        deadline = self._deadline_given(pod, node) if node else None
        now = self._context.clock.now()
        if deadline is None or deadline.at > now or not applies(deadline):
            return None
        if (left := asked_at + FRESH_SECONDS - now) <= 0.01:
            raise KubeError(f"reading node {pod.node_name} took too long for the answer to be relied on")
        return deadline, left

    async def _mark(self, pod: Pod, status: str, words: str) -> Pod:
        context = self._context
        condition: dict[str, object] = {
            "type": "DisruptionTarget",
            "status": status,
            "reason": DISRUPTION_REASON,
            "message": f"{context.settings.name}: {words}",
            "lastTransitionTime": context.clock.stamp(),
        }
        reply = await context.write("PATCH", f"{pod.path}/status", condition_patch(pod, condition), STRATEGIC_PATCH)
        try:
            return POD.decode(reply)
        except ValueError as fault:
            raise KubeError(f"cannot read pod {pod.key}: {fault}") from fault


def _guarded(pod: Pod) -> dict[str, object]:
    return {"preconditions": {"uid": pod.uid, "resourceVersion": pod.version}}
