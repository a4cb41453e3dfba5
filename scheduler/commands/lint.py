"""`lint`: each pod and pod template of some files, put through the checks of `advice.lint`."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple

from scheduler.advice.lint import TAINTS_OVERWRITTEN, Finding, Linter, Severity
from scheduler.commands.documents import Document
from scheduler.commands.review import Level, Remark, Review, Section
from scheduler.forecast.autoscalers import AUTOSCALER, Autoscaler
from scheduler.forecast.budgets import why_never_evicts
from scheduler.forecast.gangs import why_gang_cannot_start
from scheduler.manifests.documents import Item, Location
from scheduler.model.gang import gang_of
from scheduler.model.groups import Budget
from scheduler.model.kinds import KINDS
from scheduler.model.labels import EVERYTHING, Selector
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.placement.state.cluster import Cluster
from scheduler.snapshot.files import Manifests
from scheduler.snapshot.sources import Sources
from scheduler.workloads.owners import SCALABLE, owners_of
from scheduler.workloads.workload import Workload

LINT_KINDS = (*KINDS, AUTOSCALER)
_PROFILE_NAME = re.compile(rb'schedulerName\\?"?: ?\\?["\']?([-\w.]+)')


class Linted(NamedTuple):
    item: Item
    findings: list[Finding]
    template: str = ""  # Where the template is, in an object of a custom kind.


@dataclass(frozen=True)
class LintReport:
    checked: list[Linted]
    node_count: int
    skipped: Counter[str]  # The objects that were not read and hold no pod template, by kind.
    unread: list[str]  # Empty files, and the directories that were passed over.

    @property
    def counts(self) -> Counter[Severity]:
        return Counter(finding.severity for linted in self.checked for finding in linted.findings)

    @property
    def passed(self) -> bool:
        return self.counts.keys() <= {Severity.NOTE}


def lint_sources(sources: Sources, schedulers: Collection[str], selector: Selector) -> LintReport:
    manifests, cluster = sources.manifests or Manifests(), sources.cluster()
    linter = Linter(cluster, {*schedulers, *_configured_schedulers(manifests)})
    manifests.require_objects(is_live=sources.credentials is not None)
    checked = list(_lint_manifests(manifests, cluster, linter, selector))
    return LintReport(checked, len(cluster.nodes), manifests.skipped_kinds(), [*manifests.empty, *manifests.unread])


class _Finding(Document):
    file: str
    line: int | None
    source: str | None
    kind: str
    namespace: str
    name: str
    template: str | None
    check: str
    severity: Severity
    problem: str
    fix: str


class LintDocument(Document):
    findings: list[_Finding]
    checked: int
    nodes: int
    skipped: dict[str, int]
    unread: list[str]


def lint_document(report: LintReport) -> LintDocument:
    findings = [
        _Finding(
            item.source, *item.location[1:], item.kind, item.namespace, item.name, template or None, **asdict(finding)
        )
        for item, found, template in report.checked
        for finding in found
    ]
    return LintDocument(findings, len(report.checked), report.node_count, dict(report.skipped), report.unread)


def lint_review(report: LintReport, verdict: str) -> Review:
    remarks = [
        Remark(
            Level(it.severity),
            it.check,
            f"{item.kind.lower()}/{item.name}",
            f"{it.problem}. Fix: {it.fix}",
            item.location,
        )
        for item, findings, _ in report.checked
        for it in findings
    ]
    errors, warnings, notes = ([it for it in remarks if it.level is level] for level in Level)
    unread = [
        Remark(Level.NOTE, "unread", name, "it was not read, or holds no object", Location()) for name in report.unread
    ]
    return Review(
        "lint", report.passed, verdict, errors + warnings, [Section("Notes", notes)], [Section("Not read", unread)]
    )


def _configured_schedulers(manifests: Manifests) -> Iterator[str]:
    """The profiles of a scheduler that the files install, whose configuration is usually text in a ConfigMap."""
    for item in manifests.skipped:
        if b"KubeSchedulerConfiguration" in (text := bytes(item.text)):
            yield from (name.decode() for name in _PROFILE_NAME.findall(text))


def _lint_manifests(manifests: Manifests, cluster: Cluster, linter: Linter, selector: Selector) -> Iterator[Linted]:
    """A controller's pods are checked once: through its template if that is given, else through the first."""
    samples = {it: it.pod() for it in (*manifests.workloads, *manifests.custom_workloads) if not it.is_controlled}
    covered = {workload.key for workload in samples}
    gangs = defaultdict(list)
    for workload, pod in samples.items():
        gangs[gang_of(pod)].append(workload)
    for workload, pod in samples.items():
        if selector.matches(pod.labels):
            findings = linter.findings(pod, pinned=bool(pod.node_name))
            if why := why_gang_cannot_start(cluster, workload, gangs[gang_of(pod)]):
                # Other files may hold the rest of the gang, but none can hurry a StatefulSet.
                severity = Severity.WARNING if workload.kind == "StatefulSet" else Severity.NOTE
                findings.append(Finding("incomplete-gang", severity, why, "create all its members at once"))
            yield Linted(workload.item, findings, workload.template_path if workload.role else "")
    seen: set[Hashable] = set()
    budgets = _BudgetCheck(manifests, samples)
    for key, record in manifests.objects.items():
        item = manifests.items.get(key)
        if item and isinstance(record, Pod) and not (record.finished or record.mirror):
            look = (record.namespace, record.owner or record.name, record.shape)
            if look not in seen and selector.matches(record.labels) and covered.isdisjoint(owners_of(record)):
                seen.add(look)
                yield Linted(item, linter.findings(record, pinned=manifests.is_pinned(record)))
        elif item and isinstance(record, Node) and record.taints and not (item.stored or record.version):
            yield Linted(item, [TAINTS_OVERWRITTEN])
        elif item and isinstance(record, Budget) and (why := budgets.why_blocking(record, selector)):
            fix = "allow one pod to go, with `maxUnavailable: 1` or more replicas; until then no drain can finish"
            yield Linted(item, [Finding("blocking-budget", Severity.WARNING, why, fix)])


class _BudgetCheck:
    def __init__(self, manifests: Manifests, samples: dict[Workload, Pod]) -> None:
        self._most = {it.target: it.most for it in manifests.objects.values() if isinstance(it, Autoscaler)}
        self._selected = defaultdict[str, dict[Workload, Pod]](dict)  # By each budget's UID.
        index = BudgetIndex(it for it in manifests.objects.values() if isinstance(it, Budget))
        for workload, pod in samples.items():
            for budget in index.covering(pod):
                self._selected[budget.uid][workload] = pod

    def why_blocking(self, budget: Budget, selector: Selector) -> str:
        """A size that the files do not give may be any. A drain does not evict a DaemonSet's pods."""
        selected = self._selected[budget.uid]
        if not (any(selector.matches(pod.labels) for pod in selected.values()) or selector == EVERYTHING):
            return ""
        sizes = [self._most.get(it.key, it.fields.spec.replicas) for it in selected if it.kind in SCALABLE]
        if selected and (sizes.count(0) == len(sizes)):
            return ""
        is_known = sizes and None not in sizes and all(it.kind in (*SCALABLE, "Job", "CronJob") for it in selected)
        return why_never_evicts(budget.spec, sum(filter(None, sizes)) if is_known else 2**31)
