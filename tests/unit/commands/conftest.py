"""Runs a command in this process, on manifests written to a file."""

import gc
import json
from itertools import count

import pytest
from typer.testing import CliRunner

from scheduler.cli.main import build_app


@pytest.fixture
def command(tmp_path, monkeypatch):
    """`command("plan", "n1", ..., files=[[manifest, ...], ...])`. A `UserError` is raised as it is."""
    empty = tmp_path / "empty.kubeconfig"
    empty.touch()
    monkeypatch.setenv("KUBECONFIG", str(empty))
    numbers = count()

    def run(name, *arguments, files=()):
        for manifests in files:
            path = tmp_path / f"{next(numbers)}.json"
            path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
            arguments += ("-f", path)
        return CliRunner().invoke(build_app(name), [name, *map(str, arguments)], catch_exceptions=False)

    yield run
    gc.unfreeze()
