"""Beside another scheduler: which of its Bindings are refused, and whose turn it is."""

import pytest

from scheduler.model.wire import Condition
from scheduler.placement.sharing.foreign_bindings import HOLD_SECONDS
from scheduler.placement.sharing.turns import BURST_SECONDS, LONGEST_WAIT_SECONDS, TURN_SECONDS
from tests.e2e.support import build
from tests.unit.scheduling.stage import Stage, members, nodes, record, running

THEIRS = {"schedulerName": "default-scheduler"}
UNSCHEDULABLE = Condition("PodScheduled", "False", reason="Unschedulable")


def theirs(name="theirs", cpu="4", **options):
    return build.pod(name, cpu=cpu, **THEIRS, **options)


def with_port(pod):
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return pod


def holder(stage, manifest, node="a", gone=()):
    verdict = stage.scheduler.foreign.judge(record(manifest), node, stage.now, gone)
    return verdict.holder and verdict.holder.name


@pytest.mark.parametrize(
    ("there", "newcomer", "refused_for"),
    [
        ([running("ours", "a", "1")], theirs(cpu="3"), None),
        ([running("ours", "a", "1")], theirs(), "ours"),
        ([build.pod("booked", cpu="1")], theirs(), "booked"),
        ([running("other", "a", "1", **THEIRS)], theirs(), None),
        ([running("ours", "a", "1"), running("other", "a", "1", **THEIRS)], theirs(), None),
        ([running("ours", "a", "1"), running("other", "a", "1", **THEIRS)], theirs(cpu="3"), "ours"),
        ([running("ours", "a", "1")], theirs(cpu="1", requests={"example.com/absent": "1"}), None),
        ([with_port(running("ours", "a", "1"))], with_port(theirs(cpu="1")), "ours"),
        ([with_port(running("other", "a", "1", **THEIRS))], with_port(theirs(cpu="1")), None),
        ([running("ours", "a", "1", affinity=build.away_from("theirs"))], theirs(cpu="1"), "ours"),
        ([running("ours", "a", "1")], theirs(cpu="1", affinity=build.away_from("ours")), "ours"),
    ],
)
def test_only_a_pod_of_ours_is_a_reason_to_refuse(there, newcomer, refused_for):
    assert holder(Stage(*nodes("a"), *there).run(), newcomer) == refused_for


def test_anti_affinity_reaches_across_a_zone():
    zones = [build.node(name, labels={"zone": zone}) for name, zone in {"a": "1", "b": "1", "c": "2"}.items()]
    stage, apart = Stage(*zones, running("ours", "b", "1")), theirs(affinity=build.away_from("ours", "zone"))
    assert [holder(stage, apart, node) for node in "ac"] == ["ours", None]
    assert holder(stage, apart, gone={"default/ours"}) is None


def test_podberths_own_replica_is_never_refused():
    replica = theirs(labels={"app.kubernetes.io/name": "podberth"})
    replica["metadata"]["namespace"] = "kube-system"
    assert holder(Stage(*nodes("a"), running("ours", "a", "4")), replica) is None


def test_a_preemptor_keeps_its_room_but_not_for_long_nor_from_a_higher_priority():
    stage = Stage(*nodes("a"), running("x", "a", "2"), running("y", "a", "2"), build.pod("urgent", cpu="4", priority=9))
    stage.run().delete("x").run()
    assert [holder(stage, theirs(cpu="1", priority=priority)) for priority in (9, 10)] == ["urgent", None]
    stage.now += HOLD_SECONDS + 1
    assert holder(stage, theirs(cpu="1")) is None


@pytest.mark.parametrize("dress", [lambda pod: pod, with_port], ids=["cpu", "port"])
def test_an_old_booking_gives_way_and_is_never_sent(dress):
    cpu = "1" if dress is with_port else "4"
    stage, newcomer = Stage(*nodes("a"), dress(build.pod("slow", cpu=cpu))).run(), dress(theirs(cpu=cpu))
    stage.now += HOLD_SECONDS + 1
    assert holder(stage, newcomer) is None
    stage.scheduler.book_foreign(record(newcomer), "a", stage.now)
    assert not stage.scheduler.bookings.confirm(stage.booking("slow"))


@pytest.mark.parametrize("is_watched", [True, False])
def test_an_admitted_binding_holds_the_room_until_it_is_released(is_watched):
    stage = Stage(*nodes("a"), *[theirs()] * is_watched)
    stage.scheduler.book_foreign(record(theirs()), "a", 0)
    assert stage.put(build.pod("ours")).run().booked == {}
    stage.scheduler.release_foreign("default/theirs", 0)
    assert stage.run().booked == {"ours": "a"}
    assert ("default/theirs" in stage.cluster.unbound) == is_watched


def contested(*waiting, is_reviewed=True):
    """The node was full, these came one after another, and it has just been emptied."""
    stage = Stage()
    stage.scheduler.take_turns().bindings_are_reviewed = is_reviewed
    stage.put(*nodes("a"), running("old", "a", "4", 99))
    for manifest in waiting:
        stage.put(manifest).run(1)
        if manifest["spec"]["schedulerName"] != "podberth":
            stage.change(manifest["metadata"]["name"], not_scheduled=UNSCHEDULABLE)
    return stage.run(60).delete("old").run()


OURS = build.pod("ours", cpu="3")


@pytest.mark.parametrize(
    ("waiting", "reviewed", "unreviewed"),
    [
        ([theirs(), OURS], True, True),
        ([OURS, theirs()], False, True),
        ([OURS, theirs(priority=1)], True, True),
        ([theirs(priority=-1), OURS], False, True),
        ([theirs(cpu="1"), OURS], False, False),
        ([theirs("one", "1"), theirs("two", "1"), OURS], False, True),
        ([theirs(cpu="5"), OURS], False, False),
        ([theirs(nodeSelector={"pool": "other"}), OURS], False, False),
        ([with_port(theirs(cpu="1")), with_port(build.pod("ours"))], True, True),
        ([theirs(cpu="1", affinity=build.away_from("ours")), OURS], True, True),
        ([theirs(cpu="1"), *members("gang", 2, cpu="2")], True, True),
    ],
)
def test_who_gives_way_and_only_for_a_while(waiting, reviewed, unreviewed):
    for is_reviewed, gives_way in ((True, reviewed), (False, unreviewed)):
        stage = contested(*waiting, is_reviewed=is_reviewed)
        assert bool(stage.booked) != gives_way
        assert stage.run(TURN_SECONDS).booked


def test_the_wait_ends_when_the_other_pod_goes_elsewhere():
    assert contested(theirs(), OURS).change("theirs", node_name="b").run().booked == {"ours": "a"}


def test_a_scheduler_that_serves_its_youngest_first_does_not_starve_ours():
    stage = contested(theirs("oldest"), OURS, theirs("young"))
    assert stage.change("young", node_name="a").run().booked == {}
    assert stage.run(60).delete("young").run().booked == {"ours": "a"}


def test_room_that_keeps_opening_is_not_left_for_ever():
    stage = contested(theirs(), OURS)
    for _ in range(int(LONGEST_WAIT_SECONDS)):
        assert not stage.booked
        stage.put(running("brief", "a", "0")).delete("brief").run(1)
    assert stage.booked


def test_a_preemptor_does_not_give_away_the_room_that_it_made():
    stage = Stage()
    stage.scheduler.take_turns()
    stage.put(*nodes("a"), running("low", "a", "4"), theirs(priority=5), build.pod("urgent", cpu="4", priority=5)).run()
    assert stage.delete("low").run().booked == {"urgent": "a"}


@pytest.mark.parametrize("is_reviewed", [True, False])
def test_without_reviews_it_waits_for_a_burst_to_end(is_reviewed):
    stage = Stage()
    stage.scheduler.take_turns().bindings_are_reviewed = is_reviewed
    stage.put(*nodes("ab"), with_port(theirs(cpu="1"))).change("theirs", node_name="a")
    assert bool(stage.put(with_port(build.pod("ours"))).run().booked) == is_reviewed
    assert stage.run(BURST_SECONDS).booked == {"ours": "b"}
