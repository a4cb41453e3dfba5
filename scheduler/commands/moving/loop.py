"""The one loop that moves pods: look, read the cluster again, forecast, and evict what that forecast allows."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Protocol, TypeVar

from scheduler.commands.moving.evictions import Evictions, Refusal
from scheduler.commands.moving.interrupts import Interrupts
from scheduler.commands.moving.nodes import edit_nodes
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.kube.api import Api, KubeError
from scheduler.kube.patient import PatientClient
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.snapshot.forecasting import Snapshot

SHORTEST_PAUSE = 0.25
LONGEST_PAUSE = 5.0  # As `kubectl drain` waits after a refused eviction.
PATIENCE = 60.0  # Without a time-out, for what may never come.
GRACE = 10.0  # For a controller to make a pod that it may not mean to make.
# A reading of the cluster is used for a second, or on a large one for a second per so many pods: some times its cost.
PODS_A_SECOND = 2000
# A replacement can be unschedulable for a moment, until the scheduler has seen the evicted pod go.
PENDING_SECONDS = 10.0
MAX_IDLE_ROUNDS = 3  # Plans in a row that move nothing.

_Result = TypeVar("_Result")


class Stopped(Exception):
    """The command cannot go on. What it has done stays, and running it again goes on from there."""


class TimedOut(Stopped):
    """A wait is over, and what it waited for has not come."""


class PlanOutdated(Stopped):
    """What was planned no longer holds. A command that chooses its own moves may plan again."""


class Moves(Protocol):
    """Some pods that a command is to evict."""

    why: str  # For their Events.

    def look(self) -> bool:
        """Reads only what concerns them. Returns whether any is yet to be evicted."""

    def choose(self, forecaster: Forecaster) -> Sequence[Pod]:
        """Those that may go now: the forecast shows no more than the user has confirmed."""

    def waiting(self, refusals: Mapping[str, Refusal]) -> str:
        """What is left to wait for, if anything. `refusals` are this turn's, by UID."""


class Loop:
    """One run of `dedicate`, `drain` or `rebalance` on a live cluster."""

    def __init__(
        self,
        snapshot: Snapshot,
        evictions: Evictions,
        timeout: float | None,
        say: Callable[..., None],
        ask: Callable[[], bool] | None,
    ) -> None:
        """`timeout` is for each wait. Without `ask`, the answer to every question is yes."""
        assert snapshot.sources.credentials is not None
        self.credentials, self.evictions, self.say = snapshot.sources.credentials, evictions, say
        self.patience = PATIENCE if timeout is None else timeout
        self.accepted = snapshot.forecaster.accepted
        self.interrupts = Interrupts()
        self.has_asked = ask is not None
        self.stopped = ""  # Why it ended short of its goal.
        self._snapshot, self._ask, self._timeout = snapshot, ask, math.inf if timeout is None else timeout
        self._fresh_until = self._grace_until = -math.inf
        self._runner = asyncio.Runner()
        self._api: Api
        if not self.has_asked:  # What was read before an answer is not used after it.
            self._note_reading()

    @contextmanager
    def running(self) -> Iterator[None]:
        """A `Stopped` ends the block, and is kept in `stopped`."""
        with self.interrupts.caught(), self._runner:
            self._api = client = self._runner.run(PatientClient(self.credentials).__aenter__())
            try:
                yield
                with suppress(TimedOut):
                    self.persist(lambda: self.call(self.evictions.record), self.patience)
            except Stopped as stop:
                self.stopped = str(stop)
            finally:
                self._record_evictions()
                if self.evictions.unrecorded:
                    self.say(f"There is no Event for {self.evictions.unrecorded}")
                self._runner.run(client.__aexit__())

    def asks_again(self) -> bool:
        self.forget()
        with self.interrupts.idle():
            return self._ask is None or self._ask()

    def call(self, work: Callable[[Api], Awaitable[_Result]]) -> _Result:
        async def run() -> _Result:
            return await work(self._api)

        return self._runner.run(run())

    @property
    def now(self) -> float:
        """By the API server's clock."""
        return time.monotonic() - self._api.server_offset()

    @property
    def gives_grace(self) -> bool:
        """True in the first seconds of a wait."""
        return time.monotonic() < self._grace_until

    def forecaster(self) -> Forecaster:
        """Of the cluster as it is now. Do not keep it: the next one must take its place in memory."""
        if time.monotonic() > self._fresh_until:
            self._snapshot.read_again()
            self._note_reading()
        return self._snapshot.forecaster

    def forget(self) -> None:
        """The cluster has changed since it was read."""
        self._fresh_until = -math.inf

    def note(self, change: Change) -> None:
        """The cluster has changed just as forecast, which spares a large one the next reading."""
        if time.monotonic() < self._fresh_until:
            self._snapshot.forecaster.apply(change)

    def move(self, moves: Moves, limit: float | None = None) -> None:
        def turn() -> str:
            refusals: Mapping[str, Refusal] = {}
            self.interrupts.check()
            is_due = moves.look()
            if is_due and time.monotonic() > self._fresh_until:
                self.forecaster()
                is_due = moves.look()  # Reading a large cluster takes a while.
            if is_due:
                refusals = self._evict(moves.choose(self._snapshot.forecaster), moves.why)
            return moves.waiting(refusals)

        self.until(turn, limit)

    def until(self, lacking: Callable[[], str], limit: float | None = None) -> None:
        """Asks, through outages, until nothing is `lacking`, and says what is. Raises `TimedOut`."""
        limit = self._timeout if limit is None else limit
        began, pause, last = time.monotonic(), SHORTEST_PAUSE, ""
        self._grace_until = began + min(GRACE, limit / 2)
        while True:
            asked = time.monotonic()
            try:
                if not (what := lacking()):
                    return
                self._record_evictions()
            except KubeError as fault:
                if not fault.is_retriable:
                    raise
                what = f"the API server: {fault}"
            if what != last:
                self.say(f"Waiting for {what}")
            if (now := time.monotonic()) >= began + limit:
                raise TimedOut(f"timed out waiting for {what}")
            # Once a second, unless asking is costly or the wait has been long.
            longest = min(max(1, 10 * (now - asked), (now - began) / 30), LONGEST_PAUSE)
            pause, last = min(2 * pause, longest) if what == last else SHORTEST_PAUSE, what
            self.interrupts.sleep(min(pause, began + limit - now))

    def persist(self, attempt: Callable[[], _Result], limit: float | None = None) -> _Result:
        """Tries again through an outage."""
        results: list[_Result] = []

        def lacking() -> str:
            results.append(attempt())
            return ""

        self.until(lacking, limit)
        return results[-1]

    def edit_nodes(self, names: Iterable[str], edit: Callable[[Node], Node]) -> list[Node]:
        """`edit` must leave an edited node as it is. Returns them as they are now, without the deleted."""
        self.forget()
        return self.persist(partial(self.call, partial(edit_nodes, names=list(names), edit=edit)))

    def _note_reading(self) -> None:
        self._lasts = max(len(self._snapshot.forecaster.cluster.placed) / PODS_A_SECOND, 1)
        self._fresh_until = self._snapshot.sources.moment.now + self._lasts

    def _evict(self, pods: Sequence[Pod], why: str) -> Mapping[str, Refusal]:
        """What cannot be sent soon is left for the next turn."""
        budgets, deadline = self._snapshot.forecaster.budget_index, time.monotonic() + self._lasts + 1

        def may_send() -> bool:
            return not self.interrupts.received and time.monotonic() < deadline

        refusals = self.call(lambda api: self.evictions.send(api, pods, budgets, why, may_send))
        self._record_evictions()
        return refusals

    def _record_evictions(self) -> None:
        with suppress(KubeError):
            self.call(self.evictions.record)
