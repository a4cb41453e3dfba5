import signal

import pytest

from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.processes import ProcessGroup


def test_closing_ends_even_a_stopped_child_and_removes_the_folder():
    with ProcessGroup() as group:
        child = group.spawn("sleeper", ["sleep", "600"])
        child.process.send_signal(signal.SIGSTOP)
    assert child.process.returncode == -signal.SIGKILL
    assert not group.folder.exists()


def test_one_group_closes_while_a_later_one_lives_on():
    first = ProcessGroup()
    with ProcessGroup() as second:
        survivor = second.spawn("sleeper", ["sleep", "600"])
        first.close()
        assert not first.folder.exists()
        assert survivor.process.poll() is None


def test_a_dead_child_is_reported_with_the_end_of_its_log():
    with ProcessGroup() as group:
        child = group.spawn("broken", ["sh", "-c", 'echo "$WORDS" >&2; exit 3'], {"WORDS": "no such flag"})
        child.process.wait()
        with pytest.raises(SandboxError, match=r"(?s)broken exited with status 3.*no such flag"):
            child.ensure_running()
