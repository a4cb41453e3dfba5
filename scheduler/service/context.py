"""What the parts of the running process share, and the one gate through which they write."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from urllib.parse import urlencode

from structlog.typing import FilteringBoundLogger

from scheduler.kube.api import JSON, REQUEST_TIMEOUT, Api, KubeError, Refused
from scheduler.kube.clock import Clock
from scheduler.model.kinds import POD, Kind, RecordT
from scheduler.model.pod import Pod
from scheduler.placement.state.cluster import Cluster
from scheduler.service.settings import Settings
from scheduler.service.telemetry.metrics import Metrics
from scheduler.service.write_priorities import WritePriorities

LONGEST_RETRY_PAUSE = 4.0
FORBIDDEN_REMEMBERED = 30.0


class Deposed(KubeError):
    """We do not lead, so nothing was sent."""

    is_definite = True


@dataclass
class Context:
    api: Api
    clock: Clock
    settings: Settings
    log: FilteringBoundLogger
    rng: Random
    leads: Callable[[], bool]
    cluster: Cluster = field(default_factory=Cluster)
    metrics: Metrics = field(default_factory=Metrics)
    write_priorities: WritePriorities = field(default_factory=WritePriorities)
    beats: dict[str, float] = field(default_factory=dict)  # When each loop that is running last came round.
    is_relisting: Callable[[], bool] = lambda: False  # While so, `cluster` mixes an old list with a new one.
    _forbidden: tuple[float, str] = (-math.inf, "")

    @property
    def forbidden(self) -> str:
        """The server's words, if RBAC has lately refused a write."""
        at, words = self._forbidden
        return words if self.clock.now() < at + FORBIDDEN_REMEMBERED else ""

    @cached_property
    def _signature(self) -> str:
        """By this the API server keeps our own writes away from our webhook."""
        return f"?{urlencode({'fieldManager': self.settings.name})}" if self.settings.webhook else ""

    async def write(
        self, method: str, path: str, body: object, content_type: str = JSON, *, send_within: float | None = None
    ) -> bytes:
        if not self.leads():
            raise Deposed("this replica no longer leads")
        path += "" if method == "DELETE" else self._signature
        try:
            return await self.api.request(method, path, body, content_type=content_type, send_within=send_within)
        except Refused as fault:
            # An admission policy's 403 has the same reason and details: only the words tell RBAC's apart.
            if fault.status == 403 and " cannot " in fault.message and " resource " in fault.message:
                if not self.forbidden:
                    self.log.error("missing permission", error=fault.message)
                self._forbidden = (self.clock.now(), fault.message)
            raise

    async def read(self, kind: Kind[RecordT], path: str, timeout: float = REQUEST_TIMEOUT) -> RecordT | None:
        """The object as the server has it now. None if there is none."""
        try:
            return kind.decode(await self.api.request("GET", path, timeout=timeout))
        except Refused as fault:
            if fault.status == 404:
                return None
            raise
        except ValueError as fault:
            raise KubeError(f"cannot read {path}: {fault}") from fault

    async def read_pod(self, pod: Pod) -> Pod | None:
        """None if it is gone, even if a namesake has come."""
        fresh = await self.read(POD, pod.path)
        return fresh if fresh and fresh.uid == pod.uid else None

    def retry_pause(self, failures: int, fault: KubeError | None = None) -> float:
        asked = fault.retry_after or 0 if isinstance(fault, Refused) else 0
        pause = min(0.1 * 2.0 ** min(failures, 10), LONGEST_RETRY_PAUSE) * self.rng.uniform(0.75, 1)
        return min(max(pause, asked), LONGEST_RETRY_PAUSE)

    async def pause_after(self, failures: int, fault: KubeError) -> None:
        await asyncio.sleep(self.retry_pause(failures, fault))
