"""Volcano's Job controller makes no pods until a scheduler has taken the Job's PodGroup out of the phase Pending."""

import asyncio
import math

from scheduler.kube.api import MERGE_PATCH, KubeError, Refused
from scheduler.kube.clock import wait_for
from scheduler.model.gang import PodGroup
from scheduler.model.kinds import VOLCANO_POD_GROUP, Record
from scheduler.model.volcano import VolcanoJob
from scheduler.service.context import Context


class VolcanoGroups:
    """Queues the PodGroups of the Jobs that name podberth, at once: it keeps no quotas."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._our_jobs: set[str] = set()
        self._pending: dict[str, PodGroup] = {}  # By UID.
        self._work = asyncio.Event()

    def put(self, record: PodGroup | VolcanoJob) -> None:
        self.remove(record)
        if isinstance(record, PodGroup):
            if record.held_job:
                self._pending[record.uid] = record
        elif not record.scheduler_names.isdisjoint(self._context.settings.profiles):
            self._our_jobs.add(record.uid)
        self._work.set()

    def remove(self, record: Record) -> None:
        self._our_jobs.discard(record.uid)
        self._pending.pop(record.uid, None)

    async def run(self) -> None:
        while True:
            for group in [group for group in self._pending.values() if group.held_job in self._our_jobs]:
                if self._pending.get(group.uid) is group:
                    await self._queue(group)
            await wait_for(self._work, math.inf)

    async def _queue(self, group: PodGroup) -> None:
        context = self._context
        path = f"/apis/{VOLCANO_POD_GROUP.api_version}/namespaces/{group.namespace}/podgroups/{group.name}"
        patch = {"metadata": {"resourceVersion": group.version}, "status": {"phase": "Inqueue"}}
        try:
            async with context.write_priorities.conditions:
                await context.write("PATCH", path, patch, MERGE_PATCH)
        except KubeError as fault:
            if not (isinstance(fault, Refused) and fault.status in (404, 409)):  # Those mean that news is on its way.
                context.log.warning("PodGroup not queued", group=f"{group.namespace}/{group.name}", error=str(fault))
                await context.pause_after(10, fault)
                self._work.set()
                return
        if self._pending.get(group.uid) is group:
            del self._pending[group.uid]
