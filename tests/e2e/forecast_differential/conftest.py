"""`make forecast-differential` sets PODBERTH_FORECAST_SEEDS, as FIRST:END, to try more than `make test` does."""

import os
from collections import Counter
from random import Random

import pytest

from tests.e2e.conftest import EXTERNAL_KUBECONFIG
from tests.e2e.forecast_differential.live import start_live_cluster
from tests.e2e.forecast_differential.random_cluster import RandomCluster

SEEDS = "PODBERTH_FORECAST_SEEDS"
COMMAND_SEEDS_APART = 5  # The tests of drain, capacity and rebalance take every fifth seed.
# `make test` plays these too. In 1245 a large pod takes one of a gang's rooms, and the gang starts with a later one.
KEPT_SEEDS = {"test_the_room_goes_to_the_pending_pods": [1245]}


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, _, end = os.environ.get(SEEDS, "1:3").partition(":")
        every = COMMAND_SEEDS_APART if {"install", "run_twice"} & set(metafunc.fixturenames) else 1
        kept = () if SEEDS in os.environ else KEPT_SEEDS.get(metafunc.function.__name__, ())
        metafunc.parametrize("seed", [*range(int(first), int(end), every), *kept])


@pytest.fixture(scope="package")
def shared_live(tmp_path_factory):
    if EXTERNAL_KUBECONFIG:
        pytest.skip("needs the sandbox")
    with start_live_cluster(tmp_path_factory.mktemp("manifests")) as started:
        yield started


@pytest.fixture(scope="package")
def definitions(shared_live):
    """The API's schema."""
    return shared_live.call("GET", "/openapi/v2")["definitions"]


@pytest.fixture
def live(shared_live):
    yield shared_live
    shared_live.erase()


@pytest.fixture
def install(live, seed):
    """Installs a random cluster in which every pod can be evicted."""

    def installed(**options):
        cluster = RandomCluster(Random(seed), healthy=True, **options)
        cluster.install(live)
        print(live.picture())
        return cluster

    return installed


@pytest.fixture
def healthy(install):
    return install()


@pytest.fixture
def tally(record_property):
    """Counts what a seed came to, so that a long run shows what it covered."""
    return lambda *labels: record_property("tally", labels)


def pytest_terminal_summary(terminalreporter):
    counts = Counter(
        (report.head_line.partition("[")[0], label)
        for report in terminalreporter.getreports("passed")
        for label in dict(report.user_properties).get("tally", ())
    )
    for (test, label), count in sorted(counts.items()) if SEEDS in os.environ else ():
        terminalreporter.write_line(f"{test}: {count} {label}")
