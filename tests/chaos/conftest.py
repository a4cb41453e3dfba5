"""The long runs use the e2e suite's fixtures."""

import pytest

from tests.e2e.conftest import *  # noqa: F403
from tests.e2e.conftest import _hide_the_users_cluster  # noqa: F401


@pytest.fixture
def report(capsys):
    """Prints at once, while podberth's own log is shown only after a failure."""

    def say(line):
        with capsys.disabled():
            print(f"\n{line}", end="", flush=True)

    return say
