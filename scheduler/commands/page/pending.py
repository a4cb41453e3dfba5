"""`explain`'s answers for all that waits, arranged by cause, with one workload's answer in full on request."""

from collections import defaultdict

from msgspec.structs import asdict

from scheduler.advice.explanation import Prospect
from scheduler.commands.documents import Document, WorkloadName
from scheduler.commands.explain.answer import Answer, answer_document
from scheduler.commands.explain.query import (
    ExplainQuery,
    FixTexts,
    NeverCreated,
    Question,
    TargetGroup,
    fix_texts,
    workload_key,
)
from scheduler.model.errors import UserError
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.sources import Sources


class _Waiting(WorkloadName):
    id: str
    pods: int
    why: str


class _Cause(Document):
    outcome: Prospect
    reasons: tuple[str, ...]
    pods: int
    workloads: list[_Waiting]


class Causes(Document):
    causes: list[_Cause]
    never_created: list[NeverCreated]
    skipped: dict[str, int]


class FullAnswer(Answer):
    title: str
    pods: int
    nearest: str
    nearest_node: str | None
    paste: FixTexts | None


class PendingWorkloads:
    """The answers for one state of the cluster."""

    def __init__(self, sources: Sources, schedulers: Schedulers) -> None:
        self._query = ExplainQuery(sources, schedulers, Question(all_given=True))
        self._groups: dict[str, TargetGroup] = {}  # By an ID that outlasts any one pod.
        self._answers: dict[str, FullAnswer] = {}
        seen = defaultdict[str, int](int)
        for group in sorted(self._query.groups(), key=lambda group: (group.answer.cause, group.targets[0].role)):
            key = workload_key(group.targets[0])
            seen[name := f"{key.namespace}/{key}"] += 1
            self._groups[name if seen[name] == 1 else f"{name}/{seen[name]}"] = group

    def document(self) -> Causes:
        by_cause: defaultdict[tuple[Prospect, tuple[str, ...]], list[_Waiting]] = defaultdict(list)
        for name, group in sorted(self._groups.items(), key=lambda item: (-len(item[1].targets), item[0])):
            key, answer = workload_key(group.targets[0]), group.answer
            row = _Waiting(key.namespace, str(key), name, len(group.targets), answer.why)
            by_cause[answer.prospect, answer.cause].append(row)
        causes = [_Cause(*cause, sum(row.pods for row in rows), rows) for cause, rows in by_cause.items()]
        return Causes(causes, self._query.never_created, self._query.skipped)

    def answer(self, name: str) -> FullAnswer:
        if name not in self._groups:
            raise UserError(f"{name} is not waiting now.")
        if name not in self._answers:
            targets = self._groups[name].targets
            answer = self._query.explainer.explain(targets[0])
            whole = FullAnswer(
                **asdict(answer_document(answer)),
                title=str(workload_key(targets[0])),
                pods=len(targets),
                nearest=answer.nearest,
                nearest_node=answer.nearest_node or None,
                paste=fix_texts(targets[0], answer.fix) if answer.fix else None,
            )
            self._answers = {name: whole}
        return self._answers[name]
