"""Clears up after pods that have finished: deletes those that a taint made the kubelet refuse, and unmarks the rest."""

import asyncio

from scheduler.kube.api import STRATEGIC_PATCH, KubeError, Refused
from scheduler.model.pod import Pod
from scheduler.placement.preemption.victims import PREEMPTION_REASON
from scheduler.service.context import Context
from scheduler.service.eviction.holds import Holds, Paused
from scheduler.service.eviction.notices import Notices
from scheduler.service.eviction.removal import DISRUPTION_REASON, is_denial, is_marked_by
from scheduler.service.scheduling.conditions import condition_patch


def is_refused_for_taint(pod: Pod) -> bool:
    return pod.phase == "Failed" and pod.reason == "TaintToleration"


class FinishedPods:
    """The finished pods that need a write. A pod never starts again, so neither write needs a fresh read of it."""

    def __init__(self, context: Context, holds: Holds, notices: Notices) -> None:
        self._context = context
        self._holds = holds
        self._notices = notices
        self._unsettled: dict[str, Pod] = {}
        self._new: dict[str, None] = {}  # Those of them that no task has in hand.
        self._wake = asyncio.Event()

    def put(self, pod: Pod) -> None:
        if pod.terminating or not (self._is_to_be_deleted(pod) or self._bears_our_mark(pod)):
            self.remove(pod)
            return
        if pod.uid not in self._unsettled:
            self._new[pod.uid] = None
            self._wake.set()
        self._unsettled[pod.uid] = pod

    def remove(self, pod: Pod) -> None:
        self._unsettled.pop(pod.uid, None)
        self._new.pop(pod.uid, None)

    async def run(self) -> None:
        self._new = dict.fromkeys(self._unsettled)
        async with asyncio.TaskGroup() as tasks:
            while True:
                new, self._new = self._new, {}
                for uid in new:
                    tasks.create_task(self._settle(uid))
                self._wake.clear()
                await self._wake.wait()

    def _is_to_be_deleted(self, pod: Pod) -> bool:
        return is_refused_for_taint(pod) and self._context.settings.evicts(pod)

    def _bears_our_mark(self, pod: Pod) -> bool:
        names, reasons = self._context.settings.profiles, (DISRUPTION_REASON, PREEMPTION_REASON)
        return any(is_marked_by(name, pod, reason) for name in names for reason in reasons)

    async def _settle(self, uid: str) -> None:
        context, failures = self._context, 0
        while pod := self._unsettled.get(uid):
            try:
                async with context.write_priorities.conditions:
                    await (self._delete(pod) if self._is_to_be_deleted(pod) else self._unmark(pod))
                self.remove(pod)
            except Paused:
                await self._holds.resumed()
            except KubeError as fault:
                if isinstance(fault, Refused) and fault.status == 404:
                    self.remove(pod)
                elif is_denial(fault) and not failures:
                    context.log.warning("finished pod not cleared up", pod=pod.key, error=str(fault))
                failures += 1
                await context.pause_after(failures, fault)

    async def _delete(self, pod: Pod) -> None:
        within = await self._holds.confirm_unpaused()
        await self._context.write("DELETE", pod.path, {"preconditions": {"uid": pod.uid}}, send_within=within)
        self._notices.refused_pod_deleted(pod)

    async def _unmark(self, pod: Pod) -> None:
        """Or a Job's podFailurePolicy would take the pod's own failure for a disruption."""
        condition: dict[str, object] = {
            "type": "DisruptionTarget",
            "status": "False",
            "message": f"{self._context.settings.name}: the pod finished before it was deleted",
            "lastTransitionTime": self._context.clock.stamp(),
        }
        await self._context.write("PATCH", f"{pod.path}/status", condition_patch(pod, condition), STRATEGIC_PATCH)
