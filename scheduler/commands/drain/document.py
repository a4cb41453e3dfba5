"""The answer of a drain without a command."""

from collections.abc import Sequence

from scheduler.commands.capacity.spare import SpareNodes, SparePlan
from scheduler.commands.documents import Document, HeldPod, PodName
from scheduler.commands.moving.at_once import AtOnce, Outcome
from scheduler.commands.plan import PlanDocument, plan_document
from scheduler.forecast.harms import Tally, tally


class _Turn(Document):
    nodes: Sequence[str]


class DrainDocument(Document):
    cluster: str | None
    plan: PlanDocument
    if_budgets_open: Tally
    waves: list[_Turn]
    done: bool
    stopped: str
    evicted: Sequence[PodName]
    remaining: Sequence[HeldPod]


class SpareDrainDocument(DrainDocument):
    spare: SpareNodes
    given_back: list[str]


def drain_document(cluster: str | None, plan: AtOnce, max_nodes: int | None, outcome: Outcome) -> DrainDocument:
    turns = list(map(_Turn, plan.turns(max_nodes)))
    return DrainDocument(cluster, plan_document(plan.forecast), tally(plan.if_budgets_open), turns, *outcome)


def spare_document(cluster: str | None, plan: SparePlan, given_back: list[str], outcome: Outcome) -> SpareDrainDocument:
    turns = [_Turn(plan.answer.nodes)]
    return SpareDrainDocument(cluster, plan_document(plan.forecast), {}, turns, *outcome, plan.answer, given_back)
