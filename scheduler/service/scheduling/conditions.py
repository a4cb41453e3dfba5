"""Tells pods why they have no node: `PodScheduled=False` and a FailedScheduling event."""

import asyncio
from collections import OrderedDict

from scheduler.kube.api import STRATEGIC_PATCH, KubeError, Refused
from scheduler.kube.clock import wait_for
from scheduler.model.pod import Pod
from scheduler.placement.queue import SCHEDULING_GATED, UNSCHEDULABLE, Diagnosis
from scheduler.service.context import Context
from scheduler.service.telemetry.events import Events

# A pod's first diagnosis goes out at once. Rewrites are paced, or each change to a cluster would rewrite its backlog.
REWRITES_A_SECOND = 10.0
REWRITE_BURST = 200.0
_WORKERS = 16


def condition_patch(pod: Pod, condition: dict[str, object], **status: object) -> dict[str, object]:
    """A patch of `pods/status` that conflicts if the pod has changed since we saw it."""
    return {
        "metadata": {"uid": pod.uid, "resourceVersion": pod.version},
        "status": {"conditions": [condition], **status},
    }


class Conditions:
    """Holds at most one unwritten diagnosis for each pod: the latest."""

    def __init__(self, context: Context, events: Events) -> None:
        self._context = context
        self._events = events
        self._wanted: dict[str, Diagnosis] = {}
        self._first: OrderedDict[str, None] = OrderedDict()
        self._rewrites: OrderedDict[str, None] = OrderedDict()
        self._writing: set[str] = set()
        self._work = asyncio.Event()
        self._rewrite_at = 0.0

    def tell(self, pod: Pod, diagnosis: Diagnosis) -> None:
        self._wanted[pod.uid] = diagnosis
        self.check(pod)

    def amend(self, uid: str, standing: str) -> bool:
        """For a pod that has been told that it is unschedulable. Returns whether that is news."""
        told = self._wanted.get(uid)
        if told is None or told.reason != UNSCHEDULABLE or told.standing == standing:
            return False
        self.tell(self._context.cluster.unbound[uid], told._replace(standing=standing))
        return True

    def check(self, pod: Pod) -> None:
        """Queue a write if the pod does not say what it should. Called again for each new version of it."""
        if (diagnosis := self._wanted.get(pod.uid)) is None or _says(pod, diagnosis):
            return
        is_rewrite = pod.not_scheduled is not None and pod.not_scheduled.reason != SCHEDULING_GATED
        (self._rewrites if is_rewrite else self._first)[pod.uid] = None
        self._work.set()

    def forget(self, uid: str) -> None:
        if self._wanted.pop(uid, None):
            self._first.pop(uid, None)
            self._rewrites.pop(uid, None)

    async def run(self) -> None:
        for told in self._wanted:  # An earlier term may have ended in mid-write.
            self.check(self._context.cluster.unbound[told])
        async with asyncio.TaskGroup() as writes:
            while True:
                if len(self._writing) < _WORKERS and (uid := self._next()):
                    self._writing.add(uid)
                    writes.create_task(self._write(uid))
                else:
                    await wait_for(self._work, 1 / REWRITES_A_SECOND if self._rewrites else 60)

    def _next(self) -> str | None:
        now = self._context.clock.now()
        for waiting in (self._first, self._rewrites):
            while waiting and (waiting is self._first or now >= self._rewrite_at):
                uid, _ = waiting.popitem(last=False)
                if uid not in self._writing and not _says(self._context.cluster.unbound[uid], self._wanted[uid]):
                    if waiting is self._rewrites:
                        earliest = now - REWRITE_BURST / REWRITES_A_SECOND
                        self._rewrite_at = max(self._rewrite_at, earliest) + 1 / REWRITES_A_SECOND
                    return uid
        return None

    async def _write(self, uid: str) -> None:
        context, trouble = self._context, None
        try:
            async with context.write_priorities.conditions:
                if uid not in self._wanted:
                    return
                pod, diagnosis = context.cluster.unbound[uid], self._wanted[uid]
                await context.write("PATCH", f"{pod.path}/status", self._patch(pod, diagnosis), STRATEGIC_PATCH)
            self._events.emit(pod, "FailedScheduling", "Scheduling", diagnosis.whole_message, warning=True)
        except KubeError as fault:
            if not (isinstance(fault, Refused) and fault.status in (404, 409)):  # Those mean that news is on its way.
                context.log.warning("condition not written", pod=pod.key, error=str(fault))
                trouble = fault
            if _is_general(fault):  # Any other pod would fare the same, so this worker rests too.
                await context.pause_after(10, fault)
        finally:
            self._writing.discard(uid)
            self._work.set()
        if trouble and not _is_general(trouble):
            await self._try_again_slowly(uid, trouble)
        elif uid in self._wanted and (trouble or context.cluster.unbound[uid] is not pod):
            self.check(context.cluster.unbound[uid])

    async def _try_again_slowly(self, uid: str, fault: KubeError) -> None:
        """A policy may refuse this write for a whole backlog, and for good."""
        await self._context.pause_after(10, fault)
        if uid in self._wanted:
            self._rewrites[uid] = None
            self._work.set()

    def _patch(self, pod: Pod, diagnosis: Diagnosis) -> dict[str, object]:
        condition: dict[str, object] = {
            "type": "PodScheduled",
            "status": "False",
            "reason": diagnosis.reason,
            "message": diagnosis.whole_message,
        }
        if pod.generation:
            condition["observedGeneration"] = pod.generation
        # We cannot see what an unreadable pod says. With no date, a second write changes nothing, and is the last.
        if pod.not_scheduled is None and not pod.unreadable:
            condition["lastTransitionTime"] = self._context.clock.stamp()
        return condition_patch(pod, condition, nominatedNodeName=diagnosis.nominated_node or None)


def _is_general(fault: KubeError) -> bool:
    """A 5xx is worth a retry too, but a webhook can give it for some pods and not for others."""
    return fault.is_retriable and (fault.is_definite or not isinstance(fault, Refused))


def _says(pod: Pod, diagnosis: Diagnosis) -> bool:
    said = pod.not_scheduled
    return (
        said is not None
        and (said.reason, said.message) == (diagnosis.reason, diagnosis.whole_message)
        and pod.nominated_node == diagnosis.nominated_node
    )
