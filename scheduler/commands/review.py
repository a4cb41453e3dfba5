"""What `plan` and `lint` tell the reviewer of a pull request, whatever the format."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from scheduler.manifests.documents import Location


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Remark(NamedTuple):
    level: Level
    rule: str  # A kind of harm, a check, and the like.
    subject: str
    message: str
    location: Location


class Section(NamedTuple):
    title: str
    remarks: Sequence[Remark]


class Review(NamedTuple):
    command: str
    passed: bool
    verdict: str
    failures: Sequence[Remark]  # What fails the command.
    others: Sequence[Section]
    background: Sequence[Section] = ()  # No reason to mark a line.

    @property
    def remarks(self) -> list[Remark]:
        return [*self.failures, *(remark for section in self.others for remark in section.remarks)]
