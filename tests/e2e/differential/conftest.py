"""`make differential` sets PODBERTH_SEEDS, as FIRST:END, to try more clusters than `make test` does."""

import os

import pytest

from tests.e2e.conftest import EXTERNAL_KUBECONFIG
from tests.e2e.differential.referee import start_referee


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, _, end = os.environ.get("PODBERTH_SEEDS", "0:3").partition(":")
        metafunc.parametrize("seed", range(int(first), int(end)))


@pytest.fixture(scope="package")
def referee():
    if EXTERNAL_KUBECONFIG:
        pytest.skip("needs the sandbox")
    with start_referee() as started:
        yield started
