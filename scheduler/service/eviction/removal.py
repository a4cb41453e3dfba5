"""The requests that evict one pod. Each is guarded, so that anything we have not seen makes it fail."""

import contextlib
from collections.abc import Callable
from enum import Enum, auto

from scheduler.eviction.deadline import Deadline
from scheduler.kube.api import STRATEGIC_PATCH, KubeError, Refused
from scheduler.model.kinds import NODE, POD
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.service.context import Context
from scheduler.service.eviction.holds import Holds
from scheduler.service.fresh_reads import FreshReads
from scheduler.service.scheduling.conditions import condition_patch

DISRUPTION_REASON = "DeletionByTaintManager"

# Whether a deadline that has passed, by a fresh read of the node, allows the request.
Allows = Callable[[Deadline], bool]


class RemovalResult(Enum):
    EVICTED = auto()
    NOT_DUE = auto()  # By what the server says now.
    GONE = auto()


def is_marked_by(name: str, pod: Pod, reason: str = DISRUPTION_REASON) -> bool:
    mark = pod.disruption
    return mark is not None and mark.reason == reason and mark.message.startswith(f"{name}: ")


def is_denial(fault: KubeError) -> bool:
    """Whether RBAC or a policy said no. 404 and 409 only mean that the pod has gone or changed."""
    return isinstance(fault, Refused) and not fault.is_retriable and fault.status not in (404, 409)


class Removal:
    """Sends the marks, deletes and Evictions, each right after checking its grounds again."""

    def __init__(self, context: Context, holds: Holds, deadline_given: Callable[[Pod, Node], Deadline | None]) -> None:
        self._context = context
        self._holds = holds
        self._deadline_given = deadline_given
        self._nodes = FreshReads(context.api, context.clock, "node", NODE.path, NODE.decode)

    async def read_ahead(self, pod: Pod) -> None:
        self._holds.read_ahead()
        await self._nodes.get(pod.node_name)

    async def delete(self, pod: Pod, allows: Allows, *, was_denied: bool) -> RemovalResult:
        """Mark the pod and delete it. After a denial, a dry run must pass before the pod is marked again."""
        if was_denied:
            await self._context.write("DELETE", pod.path, _guarded(pod) | {"dryRun": ["All"]})
        confirmed = await self._confirm(pod, allows)
        if confirmed and not is_marked_by(self._context.settings.name, pod):
            pod = await self._mark(pod, "True", f"deleting due to NoExecute taint {confirmed[0].taint}")
            confirmed = await self._confirm(pod, allows)
        if confirmed is None:
            if is_marked_by(self._context.settings.name, pod):
                await self.unmark(pod)
            return RemovalResult.NOT_DUE
        try:  # No await between the check and the request.
            await self._context.write("DELETE", pod.path, _guarded(pod), send_within=confirmed[1])
        except Refused as fault:
            if is_denial(fault):
                with contextlib.suppress(KubeError):
                    await self.unmark(pod)
            raise
        return RemovalResult.EVICTED

    async def request_eviction(self, pod: Pod, allows: Allows) -> RemovalResult:
        """Through the Eviction API, which honours budgets and sets the condition itself."""
        if (confirmed := await self._confirm(pod, allows)) is None:
            return RemovalResult.NOT_DUE
        metadata = {"name": pod.name, "namespace": pod.namespace}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": _guarded(pod)}
        await self._context.write("POST", f"{pod.path}/eviction", body, send_within=confirmed[1])
        return RemovalResult.EVICTED

    async def unmark(self, pod: Pod) -> None:
        await self._mark(pod, "False", "the eviction was cancelled")

    async def _confirm(self, pod: Pod, allows: Allows) -> tuple[Deadline, float] | None:
        """The deadline if it has passed, and for how much longer that finding may be acted on."""
        self._holds.read_ahead()
        node, valid_until = await self._nodes.get(pod.node_name)
        unpaused_for = await self._holds.confirm_unpaused()
        deadline = self._deadline_given(pod, node) if node else None
        if deadline is None or deadline.at > self._context.clock.now() or not allows(deadline):
            return None
        left = self._nodes.seconds_left(pod.node_name, valid_until)
        return deadline, min(left, unpaused_for or left)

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
