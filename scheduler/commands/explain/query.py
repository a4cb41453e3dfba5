"""`explain`: finds the pods that are asked about, groups their answers, and gives the JSON document."""

import shlex
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.advice.explain import Explainer
from scheduler.advice.explanation import Explanation, Target, sentence
from scheduler.advice.fixes import Fix
from scheduler.advice.outages import NodesDown
from scheduler.commands.documents import (
    Document,
    RoomOffer,
    WorkloadName,
)
from scheduler.commands.evictions.departures import Departure
from scheduler.commands.explain.answer import Answer, answer_document
from scheduler.commands.explain.stuck.cures import Cause, Stuck
from scheduler.commands.explain.stuck.down_nodes import DownNodes
from scheduler.commands.explain.stuck.search import stuck_workloads
from scheduler.commands.explain.targets import KIND_BY_WORD, NotFound, TargetFinder
from scheduler.forecast.admission.webhooks import WEBHOOK_KINDS
from scheduler.forecast.claims import claim_notes, why_cannot_start
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Caution, Harm, HarmKind
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.manifests.yaml_text import as_yaml
from scheduler.model.labels import EVERYTHING, Selector
from scheduler.model.pod import Pod
from scheduler.placement.schedulers import Schedulers
from scheduler.placement.state.arrays import Recent
from scheduler.snapshot.files import Manifests
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import Sources
from scheduler.workloads.owners import WorkloadKey, owners_of, workload_of

EXPLAIN_KINDS = tuple(kind for kind in FORECAST_KINDS if kind not in WEBHOOK_KINDS)
_MAX_FORECAST_PODS = 2000
_SAID_OTHERWISE = (HarmKind.NEVER_CREATED, HarmKind.UNSERVED_SCHEDULER)
MAX_FIXES = 25

_OfferRoom = Callable[[Forecaster, Callable[[WorkloadKey], bool]], RoomOffer | None]


class Question(NamedTuple):
    name: str = ""  # A pod's, or KIND/NAME. Without one, all that wait.
    namespace: str | None = None  # None means any.
    selector: Selector = EVERYTHING
    all_given: bool = False  # What the files hold counts whatever its namespace.


class NeverCreated(WorkloadName):
    count: int
    message: str


class WaitingPods(WorkloadName):
    count: int


class ExplainDocument(Document):
    pods: list[Answer]
    never_created: list[NeverCreated]
    skipped: dict[str, int]
    history: list[Departure]
    outages: list[NodesDown]
    waiting_for_nodes: list[WaitingPods]  # They would be placed if those nodes were back.
    stuck: list[Stuck]
    elsewhere: dict[str, int]  # By each namespace that was not asked about: the pods that wait there.
    make_room: RoomOffer | None


@dataclass
class TargetGroup:
    """Pods of one controller, or equivalent pods, that meet the same fate."""

    answer: Explanation  # For the first, without the verdicts of the nodes and without a fix.
    targets: list[Target]


class ExplainQuery:
    """The pods that one question is about, on a table of their own."""

    def __init__(
        self, sources: Sources, schedulers: Schedulers, question: Question, offer_room: _OfferRoom | None = None
    ) -> None:
        forecaster = load_forecaster(sources, schedulers)
        self.make_room: RoomOffer | None = None
        if (
            offer_room
            and forecaster.cluster.unbound
            and not (forecaster.manifests.workloads or forecaster.manifests.pods)
        ):
            self.make_room = offer_room(forecaster, _workloads_meant(question, forecaster))
        self.cluster, manifests = forecaster.cluster, sources.manifests or Manifests()
        refused = forecaster.never_created()
        findings = [*refused, *_findings_of_applying(forecaster)]
        self._look_for_causes(forecaster, question, [harm.workload for harm in refused], sources.moment.api_now)
        # To a forecast these are a change. Here they stand in for the cluster's.
        for record in sources.merged.outdated:
            if isinstance(record, Pod):
                self.cluster.remove(record)
        for record in sources.merged.given:
            self.cluster.put(record)
        finder = TargetFinder(forecaster, sources)
        self.targets = self._find_targets(finder, question)
        # No change to such a pod's spec is the cure.
        cured = {(it.namespace, it.workload) for it in self.stuck if it.cures and it.cause is not Cause.NODE_DOWN}
        for target in self.targets:
            if (target.pod.namespace, str(workload_key(target))) in cured:
                target.draft = lambda: None
            _add_context(target, forecaster, findings)
            if not (sources.credentials or len(self.cluster.nodes)):
                target.unjudged = "the files hold no node"
        self.is_live = sources.credentials is not None
        self.explainer = Explainer(self.cluster, forecaster.schedulers, sources.moment.api_now)
        self.skipped = dict(manifests.skipped_kinds())

        asked_about = {workload_key(target) for target in self.targets}
        never_created = {it.workload: it for it in (*finder.refusals, *findings) if it.kind is HarmKind.NEVER_CREATED}
        self.never_created = [
            NeverCreated(key.namespace, str(key), finding.count, finding.message)
            for key, finding in never_created.items()
            if key in asked_about or _covers(question, key, forecaster)
        ]

    def _look_for_causes(
        self, forecaster: Forecaster, question: Question, refused: list[WorkloadKey], now: float
    ) -> None:
        """While the table is still as it was read."""
        is_wanted, down = _workloads_meant(question, forecaster), DownNodes(forecaster)
        self.stuck = stuck_workloads(forecaster, down, refused, is_wanted, now)
        waiting = [it for it in down.waiting().most_common() if not question.name or is_wanted(it[0])]
        self.waiting_for_nodes = [WaitingPods(key.namespace, str(key), count) for key, count in waiting]
        is_hit = waiting or any(it.cause is Cause.NODE_DOWN for it in self.stuck)
        self.outages = down.outages if is_hit or not question.name else []
        others = () if question.name or question.namespace is None else self.cluster.unbound.values()
        waits = (pod for pod in others if pod.namespace != question.namespace and question.selector.matches(pod.labels))
        self.elsewhere = dict(Counter(pod.namespace for pod in waits if not pod.terminating).most_common())

    def _find_targets(self, finder: TargetFinder, question: Question) -> list[Target]:
        if not question.name:
            return finder.waiting(question.namespace, question.selector, all_given=question.all_given)
        try:
            return finder.named(question.name, question.namespace)
        except NotFound:
            if not self.stuck:
                raise
            return []  # Only its pods show the workload, and they are on nodes that are down.

    def groups(self) -> list[TargetGroup]:
        """The pods of an Indexed Job or a StatefulSet differ in their labels, so each is judged, then grouped."""
        by_key: dict[Hashable, TargetGroup] = {}
        by_fate: dict[Hashable, TargetGroup] = {}
        for target in self.targets:
            if (key := self.explainer.likeness(target)) not in by_key:
                answer, pod = self.explainer.explain(target, by_node=False, with_fix=False), target.pod
                # Not the shape: each pod of a DaemonSet has its own.
                kin = (pod.namespace, pod.owner, pod.shape.demand) if pod.owner and not target.workload else key
                by_key[key] = by_fate.setdefault((kin, answer.prospect, answer.cause), TargetGroup(answer, []))
            by_key[key].targets.append(target)
        return list(by_fate.values())

    def pod_documents(self) -> Iterator[Answer]:
        """One at a time: with thousands of nodes, each takes a megabyte."""
        answers = Recent(16)
        with_fix: set[Hashable] = set()

        def answer(target: Target, key: Hashable) -> Answer:
            found = self.explainer.explain(target, with_fix=key in with_fix or len(with_fix) < MAX_FIXES)
            if found.fix_sought:
                with_fix.add(key)
            return answer_document(found)

        for target in self.targets:
            key = self.explainer.answer_key(target)
            shared = answers.remember(key, lambda: answer(target, key))  # noqa: B023 - called at once
            yield replace(shared, namespace=target.pod.namespace, name=target.pod.name)


def _findings_of_applying(forecaster: Forecaster) -> list[Harm | Caution]:
    """What shows only once all the new pods are placed together, as `plan` places them."""
    workloads, pods = forecaster.manifests.workloads, forecaster.manifests.pods
    if not (workloads or pods) or len(pods) + sum(workload.replicas for workload in workloads) > _MAX_FORECAST_PODS:
        return []
    return forecaster.ask(replay=False).findings if len(forecaster.cluster.nodes) else []


def _add_context(target: Target, forecaster: Forecaster, findings: list[Harm | Caution]) -> None:
    pod = target.pod
    if not pod.node_name:
        target.unserved = forecaster.why_unserved(pod)
    if target.pinned and pod.node_name in forecaster.cluster.nodes.rows:
        target.cannot_start = why_cannot_start(forecaster.cluster, pod, ())
    target.notes += [sentence(note) for note in claim_notes(forecaster.cluster, pod) if note != target.cannot_start]
    key = workload_key(target) if target.workload else None
    foreseen = [it.message for it in findings if it.workload == key and it.kind not in _SAID_OTHERWISE]
    target.notes += [sentence(f"once it is applied: {message}") for message in foreseen]


def workload_key(target: Target) -> WorkloadKey:
    kind, _, name = target.workload.partition("/")
    return WorkloadKey(target.pod.namespace, kind, name) if name else workload_of(target.pod)


def _workloads_meant(question: Question, forecaster: Forecaster) -> Callable[[WorkloadKey], bool]:
    if not (question.name or question.selector.requirements):
        return lambda key: question.namespace in (None, key.namespace)
    word, _, name = question.name.rpartition("/")
    kind, cluster = KIND_BY_WORD.get(word.lower().partition(".")[0], word), forecaster.cluster

    def is_meant(pod: Pod) -> bool:
        if not name:
            return question.selector.matches(pod.labels)
        if pod.name == name and kind in ("", "Pod"):
            return True
        is_owned = pod.owner is not None and pod.owner.name.startswith(name)
        return is_owned and any(key.name == name and kind in ("", key.kind) for key in owners_of(pod))

    pods = (*cluster.placed.values(), *cluster.unbound.values())
    meant = (pod for pod in pods if question.namespace in (None, pod.namespace) and is_meant(pod))
    return set(map(forecaster.index.key_of, meant)).__contains__


def _covers(question: Question, key: WorkloadKey, forecaster: Forecaster) -> bool:
    if question.name or question.namespace not in (None, key.namespace):
        return False
    workload = forecaster.index.objects.get(key) if question.selector.requirements else None
    return question.selector.matches(workload.pod().labels if workload else {})


def causes_first(groups: list[TargetGroup]) -> tuple[list[TargetGroup], list[TargetGroup]]:
    """The first group of each distinct cause, and the others. Two selectors differ as causes; two amounts do not."""
    firsts: dict[Hashable, TargetGroup] = {}
    for group in groups:
        answer = group.answer
        named = [reason.detail for reason in answer.miss if reason.rule in ("NodeAffinity", "TaintToleration")]
        firsts.setdefault((answer.prospect, answer.cause, *named), group)
    shown = set(map(id, firsts.values()))
    return list(firsts.values()), [group for group in groups if id(group) not in shown]


class FixTexts(Document):
    """A fix, ready to paste."""

    command: str
    place: str  # Whose spec takes `yaml`.
    yaml: str


def fix_texts(target: Target, fix: Fix) -> FixTexts:
    owner = target.pod.owner
    place = "its pod template" if target.workload or owner else "the pod"
    if owner and owner.kind == "Job" and target.pod.created:
        place += " (a Job has to be made anew for that)"
    command = shlex.join(["kubectl", "uncordon", fix.node]) if fix.uncordon else ""
    return FixTexts(command, place, as_yaml(fix.spec) if fix.spec else "")
