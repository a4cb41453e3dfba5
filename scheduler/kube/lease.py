"""Leader election on a Lease, by client-go's rules: expiry is judged on our own clock, never by the Lease's dates."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import msgspec
from structlog.typing import FilteringBoundLogger

from scheduler.kube.api import Api, KubeError, Refused, Unreachable
from scheduler.kube.clock import Clock, wait_for
from scheduler.model.lease import LEASE, Lease, LeaseSpec

LOOK_EVERY = 0.5
REQUEST_TIMEOUT = 3.0


@dataclass(frozen=True)
class LeaseSettings:
    name: str
    namespace: str
    duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0

    @property
    def collection(self) -> str:
        return f"/apis/coordination.k8s.io/v1/namespaces/{self.namespace}/leases"

    @property
    def path(self) -> str:
        return f"{self.collection}/{self.name}"


class LeaseAnnotations(Protocol):
    """State that others keep in the Lease's annotations. The leader saves it with its renewals."""

    unsaved: asyncio.Event  # Set to have the Lease renewed at once.
    lost: Mapping[str, str]  # What a deleted Lease had, and the new one lacks. Any replica puts that back.

    @property
    def is_empty(self) -> bool: ...

    def observe(self, lease: Lease) -> None: ...

    def to_save(self) -> Mapping[str, str]: ...


class LeaseTerm(NamedTuple):
    resumed: bool  # Nobody else has led since we last did.
    others_stopped_at: float  # No earlier leader wrote after this.
    is_first: bool = False  # We made the Lease, and have seen no other. One may just have been deleted.


class _Stored(msgspec.Struct):
    metadata: dict[str, Any]  # Whole, since a renewal writes it back.
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)


class Elector:
    """Acquires, renews and releases the Lease for one replica."""

    def __init__(
        self,
        api: Api,
        clock: Clock,
        log: FilteringBoundLogger,
        settings: LeaseSettings,
        identity: str,
        annotations: LeaseAnnotations | None = None,
    ) -> None:
        self.forbidden = ""  # The server's words, while it refuses us in a way that waiting will not cure.
        self._api = api
        self._clock = clock
        self._log = log
        self._settings = settings
        self._identity = identity
        self._annotations = annotations
        self._lease: _Stored | None = None
        self._last_seen: _Stored | None = None  # The same, but it outlives a deletion.
        self._free_at = -math.inf
        self._valid_until = -math.inf
        self._undisturbed = False  # We have led, and seen nobody else's write since.
        self._is_first = True  # We have not led, and have seen nobody else's write.
        self._last_fault = ""

    def holds(self) -> bool:
        """Asked before every write. It needs no task to have run, so it is right after a pause of any length."""
        return self._clock.now() < self._valid_until

    async def look(self) -> bool:
        try:
            await self._read()
            await self._restore_annotations()
        except KubeError as fault:
            self._complain(fault)
            return False
        return True

    async def acquire(self) -> LeaseTerm:
        while True:
            if await self.look() and self._clock.now() >= self._free_at:
                resumed, released = self._undisturbed, not (self._lease and self._lease.spec.holder_identity)
                try:
                    await self._claim()
                except KubeError as fault:
                    self._complain(fault)
                else:
                    is_first, self._is_first = self._is_first, False
                    return LeaseTerm(resumed, self._free_at if released else self._clock.now(), is_first)
            await asyncio.sleep(LOOK_EVERY)

    async def keep(self, is_healthy: Callable[[], bool]) -> None:
        """Renew for as long as we are healthy, and return when the right to write has ended."""
        pause = self._settings.retry_period
        unsaved = self._annotations.unsaved if self._annotations else asyncio.Event()
        while self.holds():
            await wait_for(unsaved, min(pause, self._valid_until - self._clock.now() + 0.001))
            pause = LOOK_EVERY
            if not (self.holds() and is_healthy()):
                continue
            try:
                await self._claim()
                pause = self._settings.retry_period
            except KubeError as fault:
                self._complain(fault)
                if isinstance(fault, Refused) and fault.status in (404, 409):
                    await self.look()  # Our own lost reply, or another leader.

    async def release(self) -> None:
        self._valid_until = -math.inf
        for _ in range(2):  # A renewal that was cut short may have moved the version on.
            with contextlib.suppress(KubeError):
                await self._read()
                if self._lease and self._lease.spec.holder_identity == self._identity:
                    spec = msgspec.structs.replace(self._lease.spec, holder_identity="", lease_duration_seconds=1)
                    await self._write(spec, self._to_save())
                return

    async def _read(self) -> None:
        try:
            lease = self._decode(await self._api.request("GET", self._settings.path, timeout=REQUEST_TIMEOUT))
        except Refused as fault:
            if fault.status != 404:
                raise
            lease = None
        now, before, self._lease = self._clock.now(), self._lease, lease
        if lease is None:  # If it was deleted, its holder does not know yet, and its time must still run out.
            return
        if lease.spec.holder_identity == self._identity:
            self._free_at = min(self._free_at, now)
        elif before is None or before.spec != lease.spec:
            self._valid_until, self._undisturbed, self._is_first = -math.inf, False, False
            held_for = lease.spec.lease_duration_seconds or self._settings.duration
            self._free_at = now + (held_for if lease.spec.holder_identity else 0)
            self.forbidden = ""
            if lease.spec.holder_identity and (not before or before.spec.holder_identity != lease.spec.holder_identity):
                self._log.info("standing by", leader=lease.spec.holder_identity)

    async def _restore_annotations(self) -> None:
        """A standby does it too, under the last holder's name: it may be the only one who still knows them."""
        kept, last = self._annotations, self._last_seen
        if kept and last and self._lease is None and not kept.is_empty:
            await self._write(last.spec, {**(last.metadata.get("annotations") or {}), **kept.lost})
        elif kept and last and kept.lost:
            await self._write(last.spec, kept.lost)

    async def _claim(self) -> None:
        old = self._lease.spec if self._lease else LeaseSpec(lease_transitions=-1)
        ours, stamp, sent = old.holder_identity == self._identity, self._clock.stamp(), self._clock.now()
        self._undisturbed &= ours
        await self._write(
            LeaseSpec(
                holder_identity=self._identity,
                lease_duration_seconds=math.ceil(self._settings.duration),
                acquire_time=old.acquire_time if ours else stamp,
                renew_time=stamp,
                lease_transitions=(old.lease_transitions or 0) + (not ours),
            ),
            self._to_save(),
        )
        self._valid_until, self._undisturbed = sent + self._settings.renew_deadline, True
        self.forbidden = self._last_fault = ""

    def _to_save(self) -> Mapping[str, str]:
        return self._annotations.to_save() if self._annotations else {}

    async def _write(self, spec: LeaseSpec, annotations: Mapping[str, str]) -> None:
        method, path = ("PUT", self._settings.path) if self._lease else ("POST", self._settings.collection)
        metadata: dict[str, Any] = self._lease.metadata if self._lease else {"name": self._settings.name}
        if annotations:
            metadata = metadata | {"annotations": {**(metadata.get("annotations") or {}), **annotations}}
        body = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
        reply = await self._api.request(method, path, body, timeout=REQUEST_TIMEOUT)
        if self._annotations:
            self._annotations.lost = {}
        self._lease = self._decode(reply)

    def _decode(self, body: bytes) -> _Stored:
        try:
            lease = msgspec.json.decode(body, type=_Stored)
        except msgspec.DecodeError as fault:
            raise Unreachable(f"the reply is not a Lease: {fault}") from fault
        if self._annotations:
            self._annotations.observe(LEASE.decode(body))
        self._last_seen = lease
        return lease

    def _complain(self, fault: KubeError) -> None:
        status = fault.status if isinstance(fault, Refused) else 0
        problem, settings = str(fault), self._settings
        if status == 404 and self._lease is None:  # The answer to creating it.
            problem = (
                f"cannot create the Lease {settings.namespace}/{settings.name}: {problem}. "
                "Create that namespace, or name another in leaderElection.resourceNamespace"
            )
        elif status == 409:  # Another replica was quicker.
            problem = ""
        self.forbidden = "" if fault.is_retriable else problem
        if problem not in ("", self._last_fault):
            self._last_fault = problem
            self._log.warning("lease request failed", error=problem)
