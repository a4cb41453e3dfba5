"""Ties what a plan finds to the manifests: each harm and warning, with the file and line that it comes of."""

from collections.abc import Iterator

from scheduler.commands.review import Level, Remark, Review, Section
from scheduler.forecast.autoscalers import AUTOSCALER, Autoscaler
from scheduler.forecast.harms import Harm, HarmKind, describe
from scheduler.forecast.result import Forecast
from scheduler.manifests.documents import Location
from scheduler.snapshot.applying import key_of
from scheduler.snapshot.release import Release
from scheduler.workloads.owners import WorkloadKey, workload_of


class Locator:
    """A finding is put at its own object, if that changes. Otherwise at the change that is most likely behind it."""

    def __init__(self, forecast: Forecast, release: Release) -> None:
        self._places = {key_of(edit.item): edit.item.location for edit in release.edits}
        victims = {workload_of(it.pod): it.preemptor for it in forecast.impacts if it.preemptor}
        autoscalers = (it for it in forecast.change.objects if isinstance(it, Autoscaler))
        scaled = {it.target: WorkloadKey(it.namespace, AUTOSCALER.name, it.name) for it in autoscalers}
        self._causes = victims | scaled
        # By namespace, and under None for all: the first change that moves a pod, else the first.
        moving = {it.workload for it in forecast.placements} | set(map(workload_of, forecast.superseded))
        ordered = sorted(self._places, key=lambda key: key not in moving)
        self._first = {space: key for key in reversed(ordered) for space in (key.namespace, None)}

    def __call__(self, key: WorkloadKey) -> Location:
        candidates = key, self._causes.get(key), self._first.get(key.namespace), self._first.get(None)
        return next((self._places[it] for it in candidates if it in self._places), Location())


def other_harms(forecast: Forecast) -> list[Harm]:
    """Those that are not among its findings, as one for each workload and kind."""
    listed, rest = set(map(id, forecast.findings)), dict[tuple[WorkloadKey, str], Harm]()
    for harm in (it for it in (*forecast.harms, *forecast.accepted) if id(it) not in listed):
        first = rest.get(key := (harm.workload, harm.kind))
        rest[key] = Harm(harm.kind, harm.workload, (first or harm).message, harm.count + (first.count if first else 0))
    return list(rest.values())


def plan_review(forecast: Forecast, release: Release, verdict: str, *, strict: bool) -> Review:
    harmful, locate = {harm.kind for harm in forecast.harms}, Locator(forecast, release)
    harms, accepted, warnings = list[Remark](), list[Remark](), list[Remark]()
    for finding in (*other_harms(forecast), *forecast.findings):
        message, level, group = finding.message, Level.WARNING, warnings
        if isinstance(finding, Harm):
            why = message.partition(": ")[2] if finding.kind is HarmKind.PENDING else message  # It says so too.
            message = f"{describe({finding.kind: finding.count})}: {why}"
            level, group = (Level.ERROR, harms) if finding.kind in harmful else (Level.NOTE, accepted)
        group.append(Remark(level, finding.kind, _subject(finding.workload), message, locate(finding.workload)))
    first = release.edits[0].item.location if release.edits else Location()
    unchecked = [
        Remark(
            Level.ERROR if strict else Level.WARNING,
            f"unchecked/{it.kind}",
            "",
            f"not checked: {it.message}",
            Location(it.file, it.line, it.source) if it.file else first,
        )
        for it in forecast.unchecked
    ]
    failures = harms + unchecked * strict
    chance = [Remark(Level.NOTE, it.kind, "", f"chance decides {it.message}", Location()) for it in forecast.chance]
    return Review(
        "plan",
        not failures,
        verdict,
        failures,
        [
            Section("Warnings", warnings),
            Section("Accepted", accepted),
            Section("Not checked", unchecked * (not strict)),
        ],
        [Section("Changes", list(_changes(release))), Section("Chance", chance)],
    )


def _changes(release: Release) -> Iterator[Remark]:
    for edit in release.edits:
        message = f"{edit.action} ({', '.join(edit.fields)})" if edit.fields else edit.action
        yield Remark(Level.NOTE, edit.action, _subject(key_of(edit.item)), message, edit.item.location)


def _subject(key: WorkloadKey) -> str:
    return f"{key.namespace}/{key}" if key.namespace else str(key)
