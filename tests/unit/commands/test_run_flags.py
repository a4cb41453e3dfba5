import pytest

from scheduler.cli.run import read_flags, run
from scheduler.eviction.holds import BrakeLimit
from scheduler.model.errors import UserError
from scheduler.service.settings import Flags

DEFAULTS = Flags(None, None, "own", "own", respect_pdb=False, webhook=False, webhook_service=False)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", {}),
        ("podberth run --evict=all --respect-pdb", {"evict": "all", "respect_pdb": True}),
        ("run --scheduler-name b --preempt off", {"scheduler_name": "b", "preempt": "off"}),
        ("python -m scheduler run --from-a-newer-release=1 --no-leader-elect", {"leader_elect": False}),
        ("run --evict=all --evict=off", {"evict": "off"}),
        ("run --evict=$(MODE) --help", {}),
    ],
)
def test_a_containers_command_line_is_read_as_run_reads_it(line, expected):
    assert read_flags(line.split()) == DEFAULTS._replace(**expected)


@pytest.mark.parametrize(("text", "size", "nodes"), [("3", 60, 3), ("5%", 79, 3), ("1%", 4, 1), ("100%", 5000, 500)])
def test_the_brakes_limit(text, size, nodes):
    assert BrakeLimit.parse(text).nodes(size) == nodes


@pytest.mark.parametrize("text", ["", "0", "0%", "-1", "2.5", "101%", "501", "three", "\u0663"])
def test_a_limit_that_makes_no_sense_is_refused(text):
    with pytest.raises(UserError, match="must be 1 to 500 nodes"):
        BrakeLimit.parse(text)


def test_the_brake_needs_a_lease():
    with pytest.raises(UserError, match="needs leader election"):
        run(evict_brake="3", leader_elect=False)
