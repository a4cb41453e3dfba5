import contextlib

import pytest

from tests.simulation.world import World


@pytest.fixture
def make_world():
    with contextlib.ExitStack() as worlds:
        yield lambda **options: worlds.enter_context(World(**options))


@pytest.fixture
def world(make_world):
    return make_world()
