"""`dedicate`, and `drain` without a command: all the nodes are closed, and then emptied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from scheduler.commands.documents import HeldPod, PodName, held_pods, pod_names
from scheduler.commands.moving.ceiling import Ceiling, if_budgets_open
from scheduler.commands.moving.clearing import Clearing, close_nodes
from scheduler.commands.moving.emptying import DrainPolicy, emptying
from scheduler.commands.moving.loop import Loop, Stopped
from scheduler.commands.moving.pools import Pools
from scheduler.commands.moving.steps import in_steps
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import HarmKind
from scheduler.model.node import Node

_MAY_BE_FOR_ROOM = (HarmKind.PENDING, HarmKind.PREEMPTED)


class Outcome(NamedTuple):
    done: bool = False
    stopped: str = ""
    evicted: Sequence[PodName] = ()
    remaining: Sequence[HeldPod] = ()


class AtOnce:
    """The plan, and the carrying out of it."""

    def __init__(
        self,
        forecaster: Forecaster,
        nodes: Sequence[Node],
        close: Callable[[Node], Node],
        policy: DrainPolicy,
        *,
        may_order: bool = True,
    ) -> None:
        """`close` cordons a node, or gives it the policy's taint. Pods go in steps if only that does no harm."""
        self.names, self.policy, self._close = [node.name for node in nodes], policy, close
        self._steps: Mapping[str, int] = {}
        change = self._change(forecaster, nodes)
        self.forecast = forecaster.ask(change)
        if may_order and not policy.taint and any(it.kind in _MAY_BE_FOR_ROOM for it in self.forecast.harms):
            ordered = in_steps(forecaster, Pools(forecaster), change)
            if not (forecaster.ask(ordered, replay=False).harms or (forecast := forecaster.ask(ordered)).harms):
                change, self.forecast, self._steps = ordered, forecast, ordered.steps
        harms = if_budgets_open(forecaster, change, self.forecast).harms
        self.if_budgets_open = Ceiling(self.forecast.harms).beyond(harms)
        self._ceiling = Ceiling(self.forecast.harms, harms)
        self._clearing: Clearing | None = None

    def turns(self, max_nodes: int | None) -> list[list[str]]:
        size = max_nodes or len(self.names)
        return [self.names[start : start + size] for start in range(0, len(self.names), size)]

    def carry_out(self, loop: Loop, why: str, max_nodes: int | None = None) -> None:
        """All are closed first, so that no pod moves from one of them to the next."""
        if loop.has_asked:
            loop.persist(lambda: self._check_plan(loop.forecaster()))
        close_nodes(loop, self.names, self._close)
        for turn in self.turns(max_nodes):
            self._clearing = Clearing(loop, turn, self.policy, self._ceiling, why, steps=self._steps)
            self._clearing.run()

    def outcome(self, loop: Loop) -> Outcome:
        remaining = self._clearing.remaining if self._clearing else ()
        return Outcome(not loop.stopped, loop.stopped, pod_names(loop.evictions.evicted.values()), held_pods(remaining))

    def _change(self, forecaster: Forecaster, nodes: Sequence[Node]) -> Change:
        return replace(emptying(forecaster.cluster, list(map(self._close, nodes)), self.policy), steps=self._steps)

    def _check_plan(self, forecaster: Forecaster) -> None:
        nodes = list(filter(None, map(forecaster.cluster.nodes.get, self.names)))
        if harms := self._ceiling.beyond(forecaster.ask(self._change(forecaster, nodes), replay=False).harms):
            raise Stopped(f"the plan has changed, so nothing was done: {harms[0]}")
