"""`explain`'s answers for all that waits, arranged by cause, with one workload's answer in full on request."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import asdict

from scheduler.advice.explain import Explainer
from scheduler.advice.explanation import Explanation, Prospect
from scheduler.commands.documents import Document, WorkloadName
from scheduler.commands.explain.answer import Answer, answer_document
from scheduler.commands.explain.query import (
    ExplainQuery,
    FixTexts,
    NeverCreated,
    Question,
    WaitingPods,
    fix_texts,
    workload_key,
)
from scheduler.commands.explain.stuck.cures import Stuck
from scheduler.commands.page.offers import Offers
from scheduler.eviction.holds import show_time
from scheduler.forecast.result import Origin, Placement
from scheduler.placement.reservations.held import listed
from scheduler.placement.reservations.standing import Standing
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import Sources
from scheduler.workloads.owners import WorkloadKey, workload_of


class _Waiting(WorkloadName):
    id: str
    pods: int
    why: str
    standing: str  # Its place in the queue for room, and what is held for it.


class _Cause(Document):
    outcome: Prospect
    reasons: tuple[str, ...]
    from_files: bool  # These pods do not exist yet.
    pods: int
    workloads: list[_Waiting]


class _Cure(Document):
    says: str
    risk: str
    commands: list[str]


class _Stuck(WorkloadName):
    message: str
    cures: list[_Cure]


class Causes(Document):
    waiting_for_nodes: list[WaitingPods]
    stuck: list[_Stuck]
    causes: list[_Cause]
    never_created: list[NeverCreated]
    skipped: dict[str, int]


class FullAnswer(Answer):
    title: str
    pods: int
    nearest: str
    nearest_node: str | None
    paste: FixTexts | None


class NoLongerWaiting(Document):
    title: str
    placed_on: list[str]  # The nodes that have its pods.


class _Row(NamedTuple):
    """Pods of one workload that meet the same fate."""

    answer: Explanation  # For the first, in brief.
    pods: int
    explainer: Explainer
    names: str = ""  # Of the pods, to search in.

    @property
    def place(self) -> float:
        return self.answer.standing.place if self.answer.standing else math.inf


class PendingWorkloads:
    """The answers for one state of the cluster."""

    def __init__(self, sources: Sources, schedulers: Schedulers, offers: Offers) -> None:
        self._offers = offers
        self._query = query = ExplainQuery(sources, schedulers, Question(all_given=True))
        rows = [
            _Row(it.answer, len(it.targets), query.explainer, " ".join(target.pod.name for target in it.targets))
            for it in query.groups()
        ]
        if any(row.answer.target.workload for row in rows) and len(query.cluster.nodes):
            rows = list(_once_applied(rows, sources, schedulers))
        self._rows: dict[str, _Row] = {}  # By an ID that outlasts any one pod.
        self._last: tuple[str, Document] | None = None
        seen = defaultdict[str, int](int)
        for row in sorted(rows, key=lambda row: (row.answer.cause, row.answer.target.role)):
            seen[name := _id_of(workload_key(row.answer.target))] += 1
            self._rows[name if seen[name] == 1 else f"{name}/{seen[name]}"] = row

    def document(self, search: str = "") -> Causes:
        """`search` looks in the names of namespaces, workloads and pods, and in the reasons."""
        wanted = search.lower()
        by_cause: defaultdict[tuple[Prospect, tuple[str, ...], bool], list[_Waiting]] = defaultdict(list)
        for name, row in sorted(self._rows.items(), key=lambda item: (item[1].place, -item[1].pods, item[0])):
            key, answer = workload_key(row.answer.target), row.answer
            if wanted in " ".join((name, row.names, answer.why, *answer.cause)).lower():
                waiting = _Waiting(key.namespace, str(key), name, row.pods, answer.why, _in_brief(answer.standing))
                by_cause[answer.prospect, answer.cause, bool(answer.target.workload)].append(waiting)
        causes = [_Cause(*cause, sum(row.pods for row in rows), rows) for cause, rows in by_cause.items()]

        def is_found(it: WorkloadName, *texts: str) -> bool:
            return wanted in " ".join((f"{it.namespace}/{it.workload}", *texts)).lower()

        query, told = self._query, {(it.namespace, it.workload) for it in self._query.stuck}
        return Causes(
            list(filter(is_found, query.waiting_for_nodes)),
            [self._stuck(it) for it in query.stuck if is_found(it, it.message, *it.pods)],
            causes,
            [it for it in query.never_created if is_found(it, it.message) and (it.namespace, it.workload) not in told],
            query.skipped,
        )

    def answer(self, name: str) -> Document:
        if not self._last or self._last[0] != name:
            first = "/".join(name.split("/")[:3])
            row = self._rows.get(name) or self._rows.get(first)
            self._last = name, self._in_full(row) if row else self._where_is(first)
        return self._last[1]

    def _in_full(self, row: _Row) -> FullAnswer:
        target = row.answer.target
        answer = row.explainer.explain(target)
        paste = fix_texts(target, answer.fix) if answer.fix else None
        if paste:
            paste.command = self._offers.command(paste.command.split())
        return FullAnswer(
            **asdict(answer_document(answer)),
            title=str(workload_key(target)),
            pods=row.pods,
            nearest=answer.nearest,
            nearest_node=answer.nearest_node or None,
            paste=paste,
        )

    def _stuck(self, it: Stuck) -> _Stuck:
        cures = [_Cure(c.says, c.risk, list(filter(None, map(self._offers.command, c.commands)))) for c in it.cures]
        return _Stuck(it.namespace, it.workload, it.message, cures)

    def _where_is(self, name: str) -> NoLongerWaiting:
        namespace, _, title = name.partition("/")
        pods = (pod for pod in self._query.cluster.placed.values() if pod.namespace == namespace)
        return NoLongerWaiting(title, sorted({pod.node_name for pod in pods if str(workload_of(pod)) == title}))


def _in_brief(standing: Standing | None) -> str:
    if standing is None:
        return ""
    held = f"room is held on {listed(standing.nodes)}" if standing.nodes else "no room is held for it"
    starts = f"; it should start by {show_time(standing.starts_by)}" if standing.starts_by else ""
    return f"Number {standing.place:,} in the queue; {held}{starts}"


def _id_of(key: WorkloadKey) -> str:
    return f"{key.namespace}/{key}"


def _once_applied(rows: list[_Row], sources: Sources, schedulers: Schedulers) -> Iterator[_Row]:
    """`explain` judges one pod of a manifest. This places them all, as `plan` does, and judges one that is left."""
    forecaster = load_forecaster(sources, schedulers)
    applied, stored = {it.key for it in forecaster.manifests.workloads}, set(forecaster.index.objects)
    applied.update(forecaster.manifests.unchanged)
    new: defaultdict[WorkloadKey, list[Placement]] = defaultdict(list)
    for placement in forecaster.apply().placements:
        if placement.origin is Origin.NEW:
            new[placement.workload].append(placement)
    explainer = Explainer(forecaster.cluster, forecaster.schedulers, sources.moment.api_now)
    for row in rows:
        target, key = row.answer.target, workload_key(row.answer.target)
        own = [it for it in new[key] if not target.role or it.pod.shape == target.pod.shape]
        if not (target.workload and own):
            if not (target.workload and key in applied and key in stored):  # Or applying it makes no pod.
                yield row
            continue
        target.notes = [note for note in target.notes if not note.startswith("This is the first of")]
        left = [it.pod for it in own if not it.node]
        if not left or row.answer.prospect not in (Prospect.FITS, Prospect.PREEMPTS):
            yield row._replace(pods=len(own))
            continue
        if len(left) < len(own):
            yield row._replace(pods=len(own) - len(left))
        note = f"Once the files are applied, {len(own) - len(left):,} of its {len(own):,} new pods get a node."
        following = dataclasses.replace(target, pod=left[0], notes=[note, *target.notes])
        yield _Row(explainer.explain(following, by_node=False, with_fix=False), len(left), explainer)
