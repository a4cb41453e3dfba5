import math
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from scheduler.eviction.clocks import Moment
from scheduler.eviction.countdowns import Countdowns
from scheduler.eviction.deadline import arrival, derive_deadline, is_evictable
from scheduler.model.kinds import POD
from scheduler.model.node import Node
from scheduler.model.taints import NO_EXECUTE, NO_SCHEDULE, NOT_READY, Taint, Toleration

A, B, DEAD = (Taint(key, "", NO_EXECUTE) for key in ("a", "b", NOT_READY))
TOLERATES_30 = {"key": "a", "operator": "Exists", "effect": NO_EXECUTE, "tolerationSeconds": 30}
BOUND = POD.convert({"metadata": {"name": "web"}, "spec": {"nodeName": "n1", "tolerations": [TOLERATES_30]}})


def stay(key, seconds=None):
    return Toleration(key, "Exists", seconds=seconds)


# Tolerations, when each taint began, when the pod arrived, and the deadline with its taint.
DEADLINES = {
    "no taint": ([], {}, 0, None),
    "not tolerated": ([], {A: 10}, 0, (10, A)),
    "tolerated for ever": ([stay("a")], {A: 10}, 0, None),
    "from the taint": ([stay("a", 30)], {A: 10}, 0, (40, A)),
    "from a later arrival": ([stay("a", 30)], {A: 10}, 3600, (3630, A)),
    "negative seconds": ([stay("a", -5)], {A: 10}, 0, (10, A)),
    "seconds beyond int64": ([stay("a", 2**64)], {A: 10}, 0, None),
    "the first match, though longer": ([stay("a", 6), stay("a", 2)], {A: 0}, 0, (6, A)),
    "the first match, though shorter": ([stay("a", 2), stay("a")], {A: 0}, 0, (2, A)),
    "each taint has its own clock": ([stay("a", 600), stay("b", 3)], {A: 0, B: 5}, 0, (8, B)),
    "an empty key matches all": ([stay("", 7)], {A: 1, B: 0}, 0, (7, B)),
    "another effect": ([Toleration("a", "Exists", effect=NO_SCHEDULE)], {A: 10}, 0, (10, A)),
    "another value": ([Toleration("a", "Equal", "v")], {A: 10}, 0, (10, A)),
    "an unknown operator may match": ([Toleration("a", "Like", "1", seconds=50), stay("a", 2)], {A: 0}, 0, (50, A)),
    "an unknown operator may not": ([Toleration("a", "Like", "1", seconds=2), stay("a", 50)], {A: 0}, 0, (50, A)),
}


@pytest.mark.parametrize("case", DEADLINES)
def test_deadline(case):
    tolerations, starts, arrived, expected = DEADLINES[case]
    deadline = derive_deadline(tuple(tolerations), starts, arrived)
    assert (deadline and deadline[:2]) == expected


@pytest.mark.parametrize(("starts", "urgent_at"), [({A: 0}, math.inf), ({A: 0, DEAD: 5}, 305)])
def test_only_a_failed_node_makes_a_deadline_urgent(starts, urgent_at):
    deadline = derive_deadline((stay(NOT_READY, 300),), starts, 0)
    assert (deadline.at, deadline.urgent_at) == (0, urgent_at)


@pytest.mark.parametrize(
    ("created", "scheduled", "expected"), [(100, 200, 201), (100, None, 101), (100, 5000, 1000), (None, None, 1000)]
)
def test_arrival(created, scheduled, expected):
    created, scheduled = (time and datetime.fromtimestamp(time, UTC) for time in (created, scheduled))
    assert arrival(replace(BOUND, created=created, scheduled=scheduled), Moment(1000, 0)) == expected


@pytest.mark.parametrize(
    "state", [{"node_name": ""}, {"mirror": True}, {"phase": "Succeeded"}, {"terminating": True}, {"unreadable": True}]
)
def test_pods_that_are_never_evicted(state):
    assert is_evictable(BOUND)
    assert not is_evictable(replace(BOUND, **state))


def test_a_read_that_is_older_than_the_watch_brings_no_deadline_forward():
    countdowns = Countdowns(lambda name: [old], lambda: Moment(1000, 0))
    old = replace(BOUND, created=datetime.fromtimestamp(1, UTC))
    read = Node("uid", "n1", "1", taints=(A,), taints_changed=100)
    countdowns.put_pod(old)
    countdowns.put_node(read, watched=False)
    assert countdowns.deadline_given(old, read).at == 131
    countdowns.put_node(replace(read, version="2", taints=()), watched=True)
    countdowns.put_node(replace(read, version="3", taints_changed=1000), watched=True)
    assert countdowns.deadline_given(old, read).at == 1030
