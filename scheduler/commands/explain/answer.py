"""The JSON of the answer for one pod."""

from datetime import datetime

from msgspec import UNSET, UnsetType

from scheduler.advice.explanation import Explanation, NodeVerdict, Prospect, Reason
from scheduler.advice.fixes import Fix
from scheduler.advice.kubelet_status import KubeletReason
from scheduler.advice.lint import Finding
from scheduler.commands.documents import (
    Document,
    PodName,
)
from scheduler.placement.preemption.search import Preemption
from scheduler.placement.reservations.standing import PLACES_TOLD, Standing


class _Gang(Document):
    name: str
    running: int


class _Preemption(Document):
    node: str
    victims: list[str]
    past_budget: int
    broken_gangs: list[_Gang] | UnsetType


class _Standing(Document):
    place: int | None
    nodes: list[str]
    in_the_way: list[str]
    starts_by: datetime | None
    why_not: str | None


class _Node(Document, gc=False):
    name: str
    feasible: bool
    reasons: tuple[Reason, ...]
    scores: dict[str, int]
    total: int
    evicts_after_seconds: int | None


class Answer(PodName):
    node: str | None
    outcome: Prospect
    message: str
    why: str
    unserved: str | None
    workload: str | None
    role: str | None
    bound_to: str | None
    kubelet: KubeletReason | None
    gates: tuple[str, ...]
    notes: list[str]
    findings: list[Finding]
    preemptions: list[_Preemption]
    standing: _Standing | None
    fix: Fix | None
    nodes: list[_Node]


def answer_document(answer: Explanation) -> Answer:
    target, pod = answer.target, answer.target.pod
    return Answer(
        *(pod.namespace, pod.name, answer.node, answer.prospect, answer.message, answer.why),
        *(target.unserved or None, target.workload or None, target.role or None, pod.node_name or None),
        *(target.kubelet, pod.shape.gates, answer.notes, answer.findings),
        list(map(_preemption, answer.preemptions)),
        _standing(answer.standing) if answer.standing else None,
        answer.fix,
        list(map(_node, sorted(answer.verdicts, key=lambda verdict: verdict.node))),
    )


def _preemption(it: Preemption) -> _Preemption:
    broken = [_Gang(gang.name, gang.running) for gang in it.broken_gangs]
    return _Preemption(it.node, [pod.key for pod in it.victims], it.cost.violations, broken or UNSET)


def _standing(it: Standing) -> _Standing:
    why_not = it.why_not.name.lower() if it.why_not else None
    return _Standing(it.place if it.place <= PLACES_TOLD else None, it.nodes, it.in_the_way, it.starts_by, why_not)


def _node(it: NodeVerdict) -> _Node:
    stay = None if it.evicts_after is None else int(it.evicts_after)
    return _Node(it.node, not it.reasons, it.reasons, it.scores, it.total, stay)
