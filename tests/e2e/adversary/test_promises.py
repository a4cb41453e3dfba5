"""A few seeds, and a planted bug for each promise. `make adversary` plays many more, and all the bugs."""

import re
from dataclasses import replace

import pytest

from tests.e2e.adversary.bugs import BUGS
from tests.e2e.adversary.scenario import draw
from tests.e2e.adversary.stage import play_all
from tests.e2e.conftest import EXTERNAL_KUBECONFIG

pytestmark = pytest.mark.skipif(bool(EXTERNAL_KUBECONFIG), reason="needs the sandbox")

SEEDS = [1, 4, 23]
KILLED = ["forgets the cordon of a killed run", "keeps a node cordoned that is no longer spare"]
PLANTED = [
    "carries out a stale plan",
    "runs the command on an uncordoned node",
    "deletes in place of evicting",
    "gives up at a lost connection",
]


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    games = {seed: (draw(seed), None) for seed in SEEDS} | {name: (BUGS[name].scenario, name) for name in PLANTED}
    for asks in (False, True):
        games |= {f"killed {name}, {asks=}": (replace(BUGS[name].scenario, asks=asks), None) for name in KILLED}
    return play_all(tmp_path_factory.mktemp("adversary"), games, len(games))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_promises_hold(verdicts, seed):
    assert not verdicts[seed].complaints, verdicts[seed].story
    assert "evictions" in verdicts[seed].tally


@pytest.mark.parametrize("name", KILLED)
@pytest.mark.parametrize("asks", [False, True])
def test_no_cordon_outlasts_the_next_run_after_a_kill(verdicts, name, asks):
    verdict = verdicts[f"killed {name}, {asks=}"]
    assert not verdict.complaints, verdict.story


@pytest.mark.parametrize("name", PLANTED)
def test_the_checker_catches_a_podberth_that(verdicts, name):
    assert any(re.match(BUGS[name].complaint, it) for it in verdicts[name].complaints), verdicts[name].story
