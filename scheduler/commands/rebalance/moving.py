"""Carries moves out, a few at a time, and holds each landing against the forecast."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from scheduler.commands.moving.evicting import evict
from scheduler.commands.moving.polling import CATCH_UP_SECONDS, wait_until
from scheduler.commands.moving.readiness import lacking_ready, read_workload
from scheduler.commands.rebalance.moves import Move, RebalancePlan
from scheduler.kube.api import Api, Refused
from scheduler.kube.credentials import Credentials
from scheduler.model.pod import Pod
from scheduler.snapshot.sources import on_cluster
from scheduler.workloads.owners import WorkloadKey, workload_of

AT_A_TIME = 5
# A replacement can be unschedulable for a moment, until the scheduler has seen the evicted pod go.
PENDING_SECONDS = 10.0
_MAX_IDLE_ROUNDS = 2


@dataclass
class Rebalance:
    """One run. After each few moves it waits until the replacements are Ready, and plans again."""

    max_moves: int
    timeout: float | None  # For each wait.
    say: Callable[[str], None]
    moves: list[Move] = field(default_factory=list)  # Made so far, each with the node that its replacement got.
    stopped: str = ""

    def run(
        self, credentials: Credentials, plan: RebalancePlan, replan: Callable[[int], RebalancePlan]
    ) -> RebalancePlan:
        """`replan` is told how many moves are left. Returns the last plan."""
        idle = 0
        while plan.moves and not self.stopped:
            count = len(self.moves)
            held = on_cluster(credentials, partial(self._move_some, plan.moves[:AT_A_TIME]))
            idle = 0 if len(self.moves) > count else idle + 1
            if idle > _MAX_IDLE_ROUNDS:
                self.stopped = held
            if not self.stopped:
                expected, left = len(plan.moves) > len(self.moves) - count, self.max_moves - len(self.moves)
                time.sleep(CATCH_UP_SECONDS if idle else 0)
                plan = replan(left)
                if expected and not plan.moves:
                    time.sleep(CATCH_UP_SECONDS)
                    plan = replan(left)
        return plan

    async def _move_some(self, moves: Sequence[Move], api: Api) -> str:
        """Each waits for the landing of the one before, as in the forecast. Returns why an eviction was refused."""
        ready, held = dict[WorkloadKey, int](), ""
        for move in moves:
            key = workload_of(move.pod)
            before = (await read_workload(api, key)).pods
            try:
                await evict(api, move.pod)
            except Refused as refusal:
                if refusal.status not in (404, 409, 429):
                    raise
                held = f"cannot evict {move.pod.key}: {refusal}"
                break
            ready.setdefault(key, sum(pod.ready for pod in before))
            node = await self._landing(api, move, before)
            self.moves.append(move._replace(to=node))
            if self.stopped:
                return ""
            self.say(f"Moved {move.pod.key} from {move.pod.node_name} to {node}")
            if node != move.to:  # A tie fell otherwise, and the later moves rest on this one.
                break
        if lacking := await wait_until(lambda: lacking_ready(api, ready, {}), self.timeout):
            self.stopped = f"timed out waiting for {lacking}"
        return held

    async def _landing(self, api: Api, move: Move, before: list[Pod]) -> str:
        """The replacement's node. If that is no better, or there is none, the run is stopped."""
        old, known = move.pod, {pod.uid for pod in before}
        found: Pod | None = None
        deadline: float | None = None

        async def lacking() -> str:
            nonlocal found, deadline
            state = await read_workload(api, workload_of(old))
            new = (pod for pod in state.pods if pod.uid not in known)
            found = max(new, key=lambda pod: pod.node_name, default=None)
            if found and not found.node_name and found.not_scheduled and old.uid not in state.terminating:
                deadline = deadline or time.monotonic() + PENDING_SECONDS
            is_settled = found and (found.node_name or (deadline and time.monotonic() > deadline))
            return "" if is_settled else f"the replacement of {old.key}"

        if waited_for := await wait_until(lacking, self.timeout):
            self.stopped = f"timed out waiting for {waited_for}"
        node = found.node_name if found else ""
        if not waited_for and (node in ("", old.node_name) or (move.better and node not in move.better)):
            outcome = f"landed on {node}" if node else "stays Pending"
            self.stopped = (
                f"the forecast was wrong: the replacement of {old.key} {outcome}, and was to land on {move.to}"
            )
        return node
