"""When a taint began. It is 1000 on our clock, and the server's reads 5000 more."""

import pytest
from msgspec.structs import replace

from scheduler.eviction.clocks import DatedNode, Moment, date_taints
from scheduler.model.node import Node
from scheduler.model.taints import NO_EXECUTE, NO_SCHEDULE, NOT_READY, UNREACHABLE, Taint

NOW = 1000
MOMENT = Moment(NOW, server_offset=-5000)
DRAIN = Taint("drain", "", NO_EXECUTE)
NODE = Node("uid", "n1", "7", taints=(DRAIN,), taints_changed=5100, last_changed=5200)
SEEN_AT = 100.25


@pytest.mark.parametrize(
    ("api_time", "expected"),
    [(5100, 101), (5999, NOW), (6000, NOW), (9999, NOW), (None, NOW)],
    ids=["a second is added", "the last second", "this second", "the future", "no time"],
)
def test_a_taint_found_by_a_list_is_dated_by_the_server(api_time, expected):
    assert date_taints(replace(NODE, taints_changed=api_time), None, MOMENT, watched=False).starts == {DRAIN: expected}


def test_a_taint_that_we_watch_appear_begins_now():
    assert date_taints(NODE, None, MOMENT, watched=True).starts == {DRAIN: NOW}


def test_only_no_execute_has_a_clock():
    assert (
        date_taints(replace(NODE, taints=(Taint("drain", "", NO_SCHEDULE),)), None, MOMENT, watched=True).starts == {}
    )


# What differed when we last saw the node, what differs now, whether we watched it change, and the starts.
LATER = {
    "watched: another taint comes": ({}, {"taints": (DRAIN, Taint("b", "", NO_EXECUTE))}, True, [SEEN_AT, NOW]),
    "watched: the value changes": ({}, {"taints": (Taint("drain", "v", NO_EXECUTE),)}, True, [NOW]),
    "watched: a namesake node": ({}, {"uid": "other"}, True, [NOW]),
    "gap: the same version": ({"last_changed": 5100}, {"version": "7"}, False, [SEEN_AT]),
    "gap: the taints have the same date": ({}, {}, False, [SEEN_AT]),
    "gap: the taints have a later date": ({}, {"taints_changed": 5500}, False, [501]),
    "gap: they may have changed twice in that second": ({"last_changed": 5100}, {}, False, [101]),
    "gap: they have no date": ({"taints_changed": None}, {"taints_changed": None}, False, [NOW]),
    "gap: a namesake node": ({}, {"uid": "other"}, False, [101]),
}


@pytest.mark.parametrize("case", LATER)
def test_a_later_sighting(case):
    then, now, watched, starts = LATER[case]
    last = DatedNode(replace(NODE, **then), {DRAIN: SEEN_AT})
    node = replace(NODE, **{"version": "9", **now})
    assert list(date_taints(node, last, MOMENT, watched=watched).starts.values()) == starts


@pytest.mark.parametrize(("before", "after"), [(NOT_READY, UNREACHABLE), (UNREACHABLE, NOT_READY)])
def test_not_ready_and_unreachable_share_a_clock(before, after):
    old, new = Taint(before, "", NO_EXECUTE), Taint(after, "", NO_EXECUTE)
    last = DatedNode(replace(NODE, taints=(old,)), {old: SEEN_AT})
    assert date_taints(replace(NODE, version="9", taints=(new,)), last, MOMENT, watched=True).starts == {new: SEEN_AT}
