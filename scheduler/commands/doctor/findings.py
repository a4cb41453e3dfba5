"""What a check reports."""

from enum import StrEnum

from scheduler.commands.documents import Document
from scheduler.kube.api import KubeError


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


class Check(Document):
    check: str
    status: Status
    summary: str
    items: tuple[str, ...] = ()
    advice: str = ""


class DoctorDocument(Document):
    checks: list[Check]


def not_checked(check: str, fault: KubeError) -> Check:
    return Check(check, Status.WARNING, f"not checked: {fault}")
