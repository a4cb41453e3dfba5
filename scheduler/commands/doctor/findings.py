"""What a check reports."""

from enum import StrEnum

from scheduler.commands.documents import Document
from scheduler.kube.api import KubeError


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


class Finding(Document):
    check: str
    status: Status
    summary: str
    items: tuple[str, ...] = ()
    advice: str = ""


class DoctorDocument(Document):
    checks: list[Finding]


def not_checked(check: str, fault: KubeError) -> Finding:
    return Finding(check, Status.WARNING, f"not checked: {fault}")
