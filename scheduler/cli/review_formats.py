"""A review as a pull request's comment, as GitHub's annotations and as SARIF. Users' text stays text in each."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from scheduler.cli import render
from scheduler.cli.text import printable
from scheduler.commands import sarif
from scheduler.commands.review import Level, Remark, Review, Section
from scheduler.manifests.documents import Location
from scheduler.manifests.files import STDIN


class ReviewFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    MARKDOWN = "markdown"
    GITHUB = "github"
    SARIF = "sarif"

    @property
    def is_review(self) -> bool:
        return self not in (ReviewFormat.TABLE, ReviewFormat.JSON)


Output = Annotated[ReviewFormat, typer.Option("-o", "--output", help="The form of the answer.")]

_COMMENT_BYTES = 60_000  # GitHub takes 65,536 characters.
_UNFOLDED = 10
_MOST_CHARACTERS = 600
# Any other word could be markup, a link, an emoji, or a mention that notifies someone.
_PLAIN_WORD = re.compile(
    r"(?!.*(www\.|//|GH-[0-9]))[('\"]?[A-Za-z0-9]([-A-Za-z0-9.,;/=%()'\"]|_(?=[A-Za-z0-9]))*:?", re.I
)


def print_review(review: Review, form: ReviewFormat) -> None:
    if form is ReviewFormat.SARIF:
        render.print_json(_sarif(review))
    else:
        print("\n".join(_markdown(review) if form is ReviewFormat.MARKDOWN else _workflow_commands(review)), flush=True)


def _markdown(review: Review) -> Iterator[str]:
    head = [f"### {':white_check_mark:' if review.passed else ':x:'} podberth {review.command}", ""]
    head += [f"**{_as_text(review.verdict)}**", "", *map(_bullet, review.failures[:_UNFOLDED])]
    yield from head
    sections = [Section("More of these", review.failures[_UNFOLDED:]), *review.others, *review.background]
    sections = [section for section in sections if section.remarks]
    room = _COMMENT_BYTES - len("\n".join(head).encode())
    for left, (title, remarks) in zip(range(len(sections), 0, -1), sections, strict=True):
        lines = list(_bullets(remarks, room // left))
        room -= len("\n".join(lines).encode())
        yield from ["", f"<details><summary>{title} ({len(remarks):,})</summary>", "", *lines, "", "</details>"]


def _bullets(remarks: Sequence[Remark], room: int) -> Iterator[str]:
    for number, remark in enumerate(remarks):
        line = _bullet(remark)
        if (room := room - len(line.encode()) - 1) < 0:
            yield f"- and {len(remarks) - number:,} more: see `-o json`"
            return
        yield line


def _bullet(remark: Remark) -> str:
    where = f" in {_as_code(str(remark.location))}" if remark.location.file else ""
    subject = f"{_as_code(remark.subject)}{where}: " if remark.subject else ""
    return f"- {subject}{_as_text(remark.message if subject else remark.message[:1].upper() + remark.message[1:])}"


def _as_text(text: str) -> str:
    words = (word if _PLAIN_WORD.fullmatch(word) else _as_code(word) for word in printable(text).split())
    kept, size = list[str](), 0
    for word in words:
        if (size := size + len(word.encode()) + 1) > 4 * _MOST_CHARACTERS:
            return " ".join([*kept, "..."])
        kept.append(word)
    return " ".join(kept)


def _as_code(text: str) -> str:
    """GitHub links nothing within code. Markdown still acts there, so each mark is written as its number."""
    escaped = re.sub(r"[^-A-Za-z0-9 .,/=()]", lambda mark: f"&#{ord(mark[0])};", printable(text[:_MOST_CHARACTERS]))
    escaped = re.sub(r"&#58;(?=[0-9])", ":", re.sub(r"(?i)(www)\.", r"\1&#46;", escaped))
    if len(escaped) > 2 * _MOST_CHARACTERS:
        escaped = f"{escaped[: 2 * _MOST_CHARACTERS].rpartition('&')[0]}..."
    return f"<code>{escaped}</code>"


def _workflow_commands(review: Review) -> Iterator[str]:
    def escaped(text: object, marks: str = "") -> str:
        return re.sub(f"[%{marks}]", lambda mark: f"%{ord(mark[0]):02X}", printable(str(text)))

    for remark in review.remarks:
        file, line = _in_repository(remark.location)
        properties = {"file": file, "line": line, "title": f"podberth: {remark.rule}"}
        listed = ",".join(f"{name}={escaped(value, ':,')}" for name, value in properties.items() if value)
        yield f"::{'notice' if remark.level is Level.NOTE else remark.level} {listed}::{escaped(_sentence(remark))}"
    yield printable(review.verdict).replace("##[", "## [")  # The runner's older commands can begin anywhere in a line.


def _sarif(review: Review) -> sarif.Log:
    def result(remark: Remark) -> sarif.Result:
        text = printable(_sentence(remark))
        text = re.sub(r"[\[\]]", r"\\\g<0>", text) if "](" in text else text  # That would be a link.
        file, line = _in_repository(remark.location)
        uri = Path(file).as_uri() if Path(file).is_absolute() else quote(file, errors="replace")
        place = sarif.Place(sarif.Artifact(uri), sarif.Region(line) if line else None)
        return sarif.Result(remark.rule, remark.level, sarif.Text(text), [sarif.ResultLocation(place)] if file else [])

    driver = sarif.Driver("podberth", list(map(sarif.Rule, dict.fromkeys(it.rule for it in review.remarks))))
    about = sarif.Automation(f"podberth-{review.command}/", sarif.Text(printable(review.verdict)))
    return sarif.Log([sarif.Run(sarif.Tool(driver), about, list(map(result, review.remarks)))])


def _in_repository(location: Location) -> tuple[str, int | None]:
    """A line of a pipe is in no file. The template that Helm names may be."""
    return (location.source or "", None) if location.file == STDIN else (location.file or "", location.line)


def _sentence(remark: Remark) -> str:
    source = f" (from {remark.location.source})" if remark.location.source else ""
    return f"{remark.subject}{': ' * bool(remark.subject)}{remark.message}{source}"
