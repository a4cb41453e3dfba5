"""What a check reports."""

from enum import StrEnum
from typing import NamedTuple

from scheduler.kube.api import KubeError


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


class Finding(NamedTuple):
    """The outcome of one check. Its fields are those of the JSON document."""

    check: str
    status: Status
    summary: str
    items: tuple[str, ...] = ()
    advice: str = ""


def not_checked(check: str, fault: KubeError) -> Finding:
    return Finding(check, Status.WARNING, f"not checked: {fault}")
