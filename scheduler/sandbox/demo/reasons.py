"""Turns podberth's log of decisions into a few lines for people."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from scheduler.sandbox.connection import Object


def summarize(entries: Iterable[Object]) -> list[str]:
    """One line for each app and kind of decision, in the order in which they first came."""
    groups: defaultdict[tuple[str, str], list[Object]] = defaultdict(list)
    for entry in entries:
        if entry.get("event") in ("bound", "unschedulable", "evicted"):
            groups[app_of(entry["pod"]), entry["event"]].append(entry)
    return [f"{app} {_describe(event, group)}" for (app, event), group in groups.items()]


def app_of(pod: str) -> str:
    """The demo's apps have no hyphen in their names; a Deployment adds two to those of its pods."""
    return pod.rpartition("/")[2].partition("-")[0]


def _describe(event: str, entries: Sequence[Object]) -> str:
    first = entries[0]
    if event == "unschedulable":
        return f"waits: {entries[-1]['message']}"
    if event == "evicted":
        return f"was evicted from {', '.join(sorted({entry['node'] for entry in entries}))} for {first['taint']}"
    if first["feasible"] == 1:
        return f"went to {first['node']}, the only node that fits"
    ranked = sorted(first["scores"].items(), key=lambda pair: -pair[1])
    scores = ", ".join(f"{rule} {score}" for rule, score in ranked if score)
    went = "went" if len(entries) == 1 else "went first"
    return f"{went} to {first['node']}, the best of {first['feasible']} that fit: {scores}"
