"""The index names every command, and the page for incidents shows only flags that exist."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from scheduler.cli.main import build_app

DOCS = Path(__file__).parents[2] / "docs"


def command_for(words):
    """The command, and its name in full."""
    command = typer.main.get_command(build_app(words[0])).commands[words[0]]
    if hasattr(command, "commands"):
        return command.commands[words[1]], " ".join(words[:2])
    return command, words[0]


def test_the_index_is_whole():
    rows = re.findall(r"^\| \[(`.*?`)\]", (DOCS / "commands.md").read_text(), re.MULTILINE)
    listed = {command_for(name.split())[1] for row in rows for name in re.findall("`(.*?)`", row)}
    names = set(typer.main.get_command(build_app()).commands) - {"capacity"}
    questions = typer.main.get_command(build_app("capacity")).commands["capacity"].commands
    assert listed == names | {f"capacity {name}" for name in questions}


def typed_in(text):
    in_blocks = re.findall(
        r"^podberth ([^#\n]+)", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)), re.MULTILINE
    )
    return sorted({line.strip() for line in in_blocks + re.findall(r"`podberth ([^`\n]+)`", text)})


@pytest.mark.parametrize("line", typed_in((DOCS / "troubleshooting.md").read_text()))
def test_what_to_type_in_an_incident_has_no_unknown_flag(line):
    command, _ = command_for(words := shlex.split(line))
    assert {word for word in words if word.startswith("-")} <= {flag for it in command.params for flag in it.opts}
