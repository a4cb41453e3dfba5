"""Kubernetes Events: the least important writes, kept in a bounded queue and sent when the server has time."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from scheduler.kube.api import KubeError, Refused
from scheduler.model.pod import Pod
from scheduler.service.context import Context

QUEUE_LIMIT = 20_000
NOTE_BYTES = 1024
_WORKERS = 32
_TRIES = 6


class _Event(NamedTuple):
    pod: Pod
    reason: str
    action: str
    note: str
    warning: bool
    time: str
    annotations: Mapping[str, str] | None
    related: Pod | None


class Events:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue: asyncio.Queue[_Event] = asyncio.Queue()

    def emit(
        self,
        pod: Pod,
        reason: str,
        action: str,
        note: str,
        *,
        warning: bool = False,
        annotations: Mapping[str, str] | None = None,
        related: Pod | None = None,
    ) -> None:
        if self._queue.qsize() >= QUEUE_LIMIT:
            self._queue.get_nowait()
            self._queue.task_done()
            self._context.metrics.events_dropped.inc()
        time = self._context.clock.stamp()
        self._queue.put_nowait(_Event(pod, reason, action, note, warning, time, annotations, related))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as workers:
            for _ in range(_WORKERS):
                workers.create_task(self._work())

    async def flush(self) -> None:
        await self._queue.join()

    async def _work(self) -> None:
        while True:
            event = await self._queue.get()
            try:
                self._context.write_priorities.events.insists = self._queue.qsize() > QUEUE_LIMIT // 2
                if not await self._deliver(event):
                    self._context.metrics.events_dropped.inc()
            finally:
                self._queue.task_done()

    async def _deliver(self, event: _Event) -> bool:
        context = self._context
        path, body = f"/apis/events.k8s.io/v1/namespaces/{event.pod.namespace}/events", self._body(event)
        for failures in range(_TRIES):
            try:
                async with context.write_priorities.events:
                    await context.write("POST", path, body)
            except KubeError as fault:
                if isinstance(fault, Refused) and not fault.is_retriable:
                    return fault.status == 409  # An earlier try got through.
                await context.pause_after(failures + 2, fault)
            else:
                return True
        return False

    def _body(self, event: _Event) -> dict[str, object]:
        pod, settings = event.pod, self._context.settings
        note = event.note.encode()
        scheduler = pod.shape.scheduler_name
        # `kubectl describe` shows these in the order of their names.
        suffix = f"{''.join(filter(str.isdigit, event.time))}{self._context.rng.getrandbits(32):08x}"
        metadata: dict[str, object] = {"name": f"{pod.name[:220].rstrip('.-')}.{suffix}"}
        if event.annotations:
            metadata["annotations"] = dict(event.annotations)
        return {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": metadata,
            "eventTime": event.time,
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "action": event.action,
            "note": event.note if len(note) <= NOTE_BYTES else f"{note[: NOTE_BYTES - 4].decode(errors='ignore')} ...",
            "regarding": _reference(pod),
            **({"related": _reference(event.related)} if event.related else {}),
            "reportingController": scheduler if scheduler in settings.profiles else settings.name,
            "reportingInstance": settings.identity[:128],
        }


def _reference(pod: Pod) -> dict[str, str]:
    return {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
