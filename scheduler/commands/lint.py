"""`lint`: each pod and pod template of some files, put through the checks of `advice.lint`."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import asdict, dataclass
from typing import NamedTuple

from scheduler.advice.lint import TAINTS_OVERWRITTEN, Finding, Linter, Severity
from scheduler.commands.documents import Document
from scheduler.forecast.gangs import why_gang_cannot_start
from scheduler.manifests.documents import Item
from scheduler.model.gang import gang_of
from scheduler.model.labels import Selector
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.placement.state.cluster import Cluster
from scheduler.snapshot.files import Manifests
from scheduler.snapshot.sources import Sources
from scheduler.workloads.owners import owners_of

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
    unread: list[str]  # Empty files, and the charts and kustomizations that -R passed over.

    @property
    def counts(self) -> Counter[Severity]:
        return Counter(finding.severity for linted in self.checked for finding in linted.findings)

    @property
    def passed(self) -> bool:
        return self.counts.keys() <= {Severity.NOTE}


def lint_sources(sources: Sources, schedulers: Collection[str], selector: Selector) -> LintReport:
    manifests, cluster = sources.manifests or Manifests(), sources.cluster()
    linter = Linter(cluster, {*schedulers, *_configured_schedulers(manifests)})
    checked = list(_lint_manifests(manifests, cluster, linter, selector))
    return LintReport(checked, len(cluster.nodes), manifests.skipped_kinds(), manifests.empty + manifests.unrendered)


class _Finding(Document):
    file: str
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
        _Finding(item.source, item.kind, item.namespace, item.name, template or None, **asdict(finding))
        for item, found, template in report.checked
        for finding in found
    ]
    return LintDocument(findings, len(report.checked), report.node_count, dict(report.skipped), report.unread)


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
    for key, record in manifests.objects.items():
        item = manifests.items.get(key)
        if item and isinstance(record, Pod) and not (record.finished or record.mirror):
            look = (record.namespace, record.owner or record.name, record.shape)
            if look not in seen and selector.matches(record.labels) and covered.isdisjoint(owners_of(record)):
                seen.add(look)
                yield Linted(item, linter.findings(record, pinned=manifests.is_pinned(record)))
        elif item and isinstance(record, Node) and record.taints and not (item.stored or record.version):
            yield Linted(item, [TAINTS_OVERWRITTEN])
