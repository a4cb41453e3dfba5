"""A drain without a command: all the nodes are cordoned, and then emptied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scheduler.commands.documents import (
    Document,
    HeldPod,
    PodName,
    held_pods,
    pod_names,
)
from scheduler.commands.moving.emptying import cordoned, draining, edit_nodes
from scheduler.commands.moving.evicting import Drain, DrainPolicy, DrainProgress
from scheduler.commands.plan import PlanDocument, plan_document
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.result import Forecast
from scheduler.kube.api import Api
from scheduler.model.node import Node
from scheduler.placement.state.budget_index import BudgetIndex


class _Turn(Document):
    nodes: Sequence[str]


class DrainDocument(Document):
    cluster: str | None
    done: bool
    plan: PlanDocument
    waves: list[_Turn]
    evicted: list[PodName]
    remaining: list[HeldPod]


@dataclass
class DrainPlan:
    forecast: Forecast
    turns: list[list[str]]
    policy: DrainPolicy
    budgets: BudgetIndex

    async def carry_out(
        self, api: Api, on_round: Callable[[DrainProgress], None], timeout: float | None
    ) -> DrainProgress:
        """All are cordoned first, so that no pod moves from one of them to the next."""
        await edit_nodes(api, [name for turn in self.turns for name in turn], cordoned)
        progress = DrainProgress()
        for turn in self.turns:
            earlier, progress = progress, await Drain(api, turn, self.policy, self.budgets).run(on_round, timeout)
            progress.evicted = earlier.evicted | progress.evicted
            if not progress.is_done:
                break
        return progress

    def document(self, cluster: str | None, progress: DrainProgress | None = None) -> DrainDocument:
        """Without `progress`, of a dry run."""
        is_done, progress = bool(progress and progress.is_done), progress or DrainProgress()
        evicted, remaining = pod_names(progress.evicted.values()), held_pods(progress.remaining)
        return DrainDocument(
            cluster, is_done, plan_document(self.forecast), list(map(_Turn, self.turns)), evicted, remaining
        )


def plan_drain(forecaster: Forecaster, nodes: Sequence[Node], policy: DrainPolicy, max_nodes: int | None) -> DrainPlan:
    names, size = [node.name for node in nodes], max_nodes or len(nodes)
    turns = [names[start : start + size] for start in range(0, len(names), size)]
    forecast = forecaster.ask(draining(forecaster.cluster, nodes, policy))
    return DrainPlan(forecast, turns, policy, BudgetIndex(forecaster.cluster.budgets.values()))
