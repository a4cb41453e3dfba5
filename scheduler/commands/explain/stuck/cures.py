"""What is told of a stuck workload. A cure is put to the forecast before it is offered."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from scheduler.commands.documents import Document, WorkloadName
from scheduler.forecast.harms import HarmKind
from scheduler.forecast.result import Forecast
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey

MAX_TRIED = 25  # Of the workloads whose cure takes a forecast of its own.
_KEEPS_SHORT = (HarmKind.NEVER_CREATED, HarmKind.CANNOT_START, HarmKind.FAILED_JOB)


class Cause(StrEnum):
    NODE_DOWN = "nodeDown"
    OVERDUE = "overdue"
    OLD_REVISION = "oldRevision"
    ROLLOUT = "rollout"
    BROKEN_GANG = "brokenGang"


class Cure(Document):
    says: str
    commands: list[list[str]]  # Each as its words.
    risk: str = ""


class Stuck(WorkloadName):
    cause: Cause
    pods: list[str]  # Those that are in the way.
    message: str
    cures: list[Cure]  # Any one of them will do.


def stuck(key: WorkloadKey, cause: Cause, pods: Iterable[Pod], message: str, cures: Iterable[Cure] = ()) -> Stuck:
    return Stuck(key.namespace, str(key), cause, [pod.name for pod in pods], message, list(cures))


def delete_command(pods: Sequence[Pod], *flags: str) -> list[str]:
    return ["kubectl", "delete", "pod", *(pod.name for pod in pods), "-n", pods[0].namespace, *flags]


def some(names: Iterable[str]) -> str:
    first, *rest = sorted(set(names))
    return " and ".join([first, *rest]) if len(rest) < 2 else f"{first} and {len(rest):,} more"


def setbacks(forecast: Forecast) -> dict[WorkloadKey, str]:
    """By workload: why the change would leave it short."""
    found = {it.workload: it.message for it in forecast.harms if it.kind in _KEEPS_SHORT}
    unplaced = (it for it in forecast.placements if not it.node)
    return found | {it.workload: f"its new pod would stay Pending: {it.message}" for it in unplaced}
