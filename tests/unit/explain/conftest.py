import json

import pytest

from tests.unit.commands.conftest import command

__all__ = ["command"]


@pytest.fixture
def answers(command):
    """The pods of `explain -o json` for some manifests."""

    def run(manifests, *arguments):
        result = command("explain", *arguments, "-o", "json", files=[manifests])
        assert result.exit_code == 0
        return json.loads(result.stdout)["pods"]

    return run
