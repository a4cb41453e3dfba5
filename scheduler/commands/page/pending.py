"""`explain`'s answers for all that waits, arranged by cause, with one workload's answer in full on request."""

from collections import defaultdict
from typing import Any

from scheduler.advice.explanation import Prospect
from scheduler.commands.explain.query import (
    ExplainQuery,
    Question,
    TargetGroup,
    answer_document,
    fix_texts,
    workload_key,
)
from scheduler.model.errors import UserError
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.sources import Sources


class PendingWorkloads:
    """The answers for one state of the cluster."""

    def __init__(self, sources: Sources, schedulers: Schedulers) -> None:
        self._query = ExplainQuery(sources, schedulers, Question(all_given=True))
        self._groups: dict[str, TargetGroup] = {}  # By an ID that outlasts any one pod.
        self._answers: dict[str, dict[str, Any]] = {}
        seen = defaultdict[str, int](int)
        for group in sorted(self._query.groups(), key=lambda group: (group.answer.cause, group.targets[0].role)):
            key = workload_key(group.targets[0])
            seen[name := f"{key.namespace}/{key}"] += 1
            self._groups[name if seen[name] == 1 else f"{name}/{seen[name]}"] = group

    def document(self) -> dict[str, Any]:
        by_cause: defaultdict[tuple[Prospect, tuple[str, ...]], list[dict[str, Any]]] = defaultdict(list)
        for name, group in sorted(self._groups.items(), key=lambda item: (-len(item[1].targets), item[0])):
            key, answer = workload_key(group.targets[0]), group.answer
            identity = {"id": name, "namespace": key.namespace, "workload": str(key)}
            by_cause[answer.prospect, answer.cause].append(identity | {"pods": len(group.targets), "why": answer.why})
        causes = [
            {"outcome": outcome, "reasons": reasons, "pods": sum(row["pods"] for row in rows), "workloads": rows}
            for (outcome, reasons), rows in by_cause.items()
        ]
        return {"causes": causes} | self._query.remainder()

    def answer(self, name: str) -> dict[str, Any]:
        if name not in self._groups:
            raise UserError(f"{name} is not waiting now.")
        if name not in self._answers:
            first, *others = self._groups[name].targets
            answer, key = self._query.explainer.explain(first), workload_key(first)
            self._answers = {
                name: answer_document(answer)
                | {"title": str(key), "namespace": key.namespace, "pods": 1 + len(others), "nearest": answer.nearest}
                | {
                    "nearestNode": answer.nearest_node or None,
                    "paste": answer.fix and fix_texts(first, answer.fix)._asdict(),
                }
            }
        return self._answers[name]
