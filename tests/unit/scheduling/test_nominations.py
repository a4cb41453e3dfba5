"""What happens between the choice of victims and the preemptor's Binding."""

import pytest

from scheduler.model.wire import Condition
from tests.e2e.support import build, storage
from tests.unit.scheduling.stage import Stage, budget, nodes, nominee, running

DB = {"app": "db"}

PREEMPTED = Condition("DisruptionTarget", "True", "PreemptionByScheduler")


def urgent(name="urgent", cpu="4", priority=100, **options):
    return build.pod(name, cpu=cpu, priority=priority, **options)


@pytest.fixture
def stage():
    """`urgent` has just chosen x. Its next choice would be y, and then z."""
    pods = [running("x", "a", "4", 1), running("y", "b", "4", 2), running("z", "c", "4", 3)]
    stage = Stage(*nodes("abc"), *pods, urgent()).run()
    assert (stage.victims, stage.nominated) == (["x"], {"urgent": "a"})
    return stage


def terminate(stage, name, grace=30):
    return stage.change(name, terminating=True, grace_seconds=grace, disruption=PREEMPTED)


def test_the_preemptor_gets_the_room_and_not_the_victims_replacement(stage):
    terminate(stage, "x").put(build.pod("x2", cpu="4", priority=1)).run(5)
    assert stage.delete("x").run().booked == {"urgent": "a"}
    assert stage.victims == ["x"]


def test_nobody_else_is_preempted_during_a_long_grace_period(stage):
    terminate(stage, "x", grace=600)
    for number in range(62):
        stage.put(running(f"churn{number}", "b", "0")).run(10).delete(f"churn{number}")
    assert (stage.victims, stage.searches) == (["x"], 1)


def test_a_victim_that_never_goes_is_given_up_and_each_wait_is_longer(stage):
    assert terminate(stage, "x").run(59.9).victims == ["x"]
    assert stage.scheduler.next_wakeup <= 60.2
    assert (stage.run(0.1).victims, stage.nominated) == (["x", "y"], {"urgent": "b"})
    assert terminate(stage, "y").run(89).victims == ["x", "y"]
    assert stage.run(1).victims == ["x", "y", "z"]
    assert terminate(stage, "z").run(150).nominated == {}
    assert stage.delete("y").run().booked == {"urgent": "b"}


def test_a_victim_that_cannot_be_deleted_is_spared_for_a_while(stage):
    stage.scheduler.victim_refused(stage.pod("x"), stage.now)
    assert stage.run().victims == ["x"]
    assert stage.run(1).victims == ["x", "y"]
    stage.delete("urgent").run(300).put(urgent("later")).run()
    assert stage.victims == ["x", "y", "x"]


def test_replicas_get_victims_of_their_own(stage):
    stage.put(*(urgent(f"r{i}", labels={"app": "r"}) for i in range(3))).run()
    assert (stage.victims, stage.nominated) == (["x", "y", "z"], {"urgent": "a", "r0": "b", "r1": "c"})
    assert stage.told["r2"].reason == "Unschedulable"


def test_two_small_preemptors_share_one_large_victim():
    pods = [running("x", "a", "4", started=1), running("y", "b", "4", started=0)]
    stage = Stage(*nodes("ab"), *pods, urgent("p", "2"), urgent("q", "2")).run()
    assert (stage.victims, stage.nominated) == (["x"], {"p": "a", "q": "a"})
    assert "default/x" in stage.delete("p").run().scheduler.preemptions.awaiting
    assert stage.delete("x").run().booked == {"q": "a"}


def test_a_burst_of_preemptors_shares_one_budget():
    pods = [running(name, name, "4", 1, labels={"app": "web"}) for name in "ab"] + [running("c", "c", "4", 9)]
    stage = Stage(*nodes("abc"), *pods, budget("web", 1), urgent("p"), urgent("q")).run()
    assert stage.victims == ["a", "c"]


def test_a_victim_is_let_off_if_the_preemptor_goes_or_finds_other_room(stage):
    assert stage.put(build.node("d")).run().booked == {"urgent": "d"}
    assert not stage.scheduler.preemptions.awaiting
    assert stage.put(urgent("next")).run().victims == ["x", "x"]
    assert not stage.delete("next").scheduler.preemptions.awaiting


def test_a_higher_priority_takes_over_the_room_that_is_being_cleared(stage):
    terminate(stage, "x").put(urgent("top", priority=200)).run()
    assert (stage.victims, stage.nominated) == (["x", "y"], {"top": "a", "urgent": "b"})


def test_a_node_that_turns_unfit_is_given_up_at_once(stage):
    terminate(stage, "x").put(build.node("a", taints=["new:NoSchedule"])).run()
    assert stage.nominated == {"urgent": "b"}


def test_the_room_is_kept_while_a_refused_binding_backs_off(stage):
    stage.put(build.pod("x2", cpu="4", priority=1)).delete("x").run()
    stage.scheduler.bookings.release(stage.booking("urgent"), stage.now, failed=True)
    assert stage.run().booked == {}
    assert stage.run(1).booked == {"urgent": "a"}


def test_after_a_restart_the_earlier_victim_is_waited_for():
    waiting = nominee("urgent", "b", "4", 100, schedulerName="podberth")
    stage = Stage(*nodes("ab"), running("x", "a", "4", 1), running("y", "b", "4", 2), waiting)
    terminate(stage, "y").run()
    assert (stage.victims, stage.nominated) == ([], {"urgent": "b"})


def test_a_new_term_deletes_the_victims_that_the_last_did_not_reach(stage):
    stage.scheduler.begin_term()
    assert stage.run().victims == ["x", "x"]


def test_a_stale_nomination_is_cleared_and_frees_its_room():
    stale = nominee("stale", "a", "4", 100, schedulerName="podberth")
    stage = Stage(*nodes("a"), running("x", "a", "1", 100), stale, build.pod("small", cpu="1")).run()
    assert (stage.told["stale"].nominated_node, stage.booked) == ("", {"small": "a"})


def test_a_booked_pod_becomes_a_victim_only_once_it_is_bound():
    stage = Stage(*nodes("a"), build.pod("low", cpu="4")).run().put(urgent()).run()
    assert stage.victims == []
    assert stage.bind("low").run().victims == ["low"]


def test_a_departure_that_makes_preemption_enough_wakes_the_pod():
    stage = Stage(*nodes("a"), running("x", "a", "2"), running("peer", "a", "2", 100), urgent()).run()
    assert stage.victims == []
    assert stage.delete("peer").run().victims == ["x"]


@pytest.mark.parametrize(("priority", "booked"), [(4, {}), (5, {}), (6, {"p": "a"})])
def test_another_schedulers_nomination_keeps_the_room(priority, booked):
    stage = Stage(*nodes("a"), nominee("theirs", "a", "3", 5), build.pod("p", cpu="2", priority=priority)).run()
    assert stage.booked == booked
    if not booked:
        assert stage.told["p"].message.endswith("Nearest miss: a: the room is kept for default/theirs.")
    assert stage.change("theirs", nominated_node="").run().booked == {"p": "a"}


@pytest.mark.parametrize(
    ("theirs", "ours", "booked"),
    [
        ({"affinity": build.away_from("p")}, {}, {}),
        ({}, {"affinity": build.away_from("theirs")}, {}),
        ({}, {"affinity": build.near("theirs")}, {}),
        ({"affinity": build.away_from("other")}, {}, {"p": "a"}),
    ],
)
def test_a_pod_must_fit_both_with_a_nominee_and_without(theirs, ours, booked):
    assert Stage(*nodes("a"), nominee("theirs", "a", "1", 5, **theirs), build.pod("p", **ours)).run().booked == booked


def test_a_pod_that_only_a_nominee_keeps_out_still_preempts():
    foreign = build.pod("foreign", cpu="3", priority=20, schedulerName="other") | {"status": {"nominatedNodeName": "a"}}
    stage = Stage(build.node("a", cpu="5"), running("low", "a", "3", -5), foreign, urgent(cpu="1", priority=0))
    assert stage.run().victims == ["low"]


def test_the_patience_starts_at_the_delete_however_long_that_waits_its_turn(stage):
    assert stage.run(1000).victims == ["x"]
    stage.scheduler.preemptions.note_deleting(stage.pod("x"), stage.now)
    assert stage.run(29).victims == ["x"]
    assert stage.run(1).victims == ["x", "y"]


def test_or_at_the_first_request_that_fails(stage):
    stage.scheduler.preemptions.note_trouble(stage.scheduler.preemptions.of["default/urgent"], stage.now)
    assert stage.run(30).victims == ["x", "y"]


@pytest.mark.parametrize(
    "others", [[], [build.node("b"), running("mid", "b", "4", 50)]], ids=["alone", "beside another"]
)
def test_a_pod_that_waits_for_its_volume_gives_way_and_nobody_is_deleted(others):
    low = build.pod("low", cpu="4", volumes=storage.mounts("data"))
    stage = Stage(*nodes("a"), *others, storage.storage_class("fast"), storage.claim("data", "fast"), low).run()
    assert stage.booked == {"low": "a"}
    assert (stage.put(urgent()).run().booked, stage.victims) == ({"urgent": "a"}, [])
    assert stage.told["low"].reason == "Unschedulable"


def test_but_not_once_its_binding_may_have_been_sent():
    low = build.pod("low", cpu="4", volumes=storage.mounts("data"))
    stage = Stage(*nodes("a"), storage.storage_class("fast"), storage.claim("data", "fast"), low).run()
    assert stage.scheduler.bookings.confirm(stage.booking("low"))
    assert stage.put(urgent()).run().booked == {"low": "a"}


@pytest.mark.parametrize(
    ("others", "booked"), [([], {}), ([running("db-2", "a", "100m", 99, labels=DB)], {"web": "a"})]
)
def test_a_booking_goes_with_the_one_that_alone_met_its_affinity(others, booked):
    stage = Stage(*nodes("a"), *others, build.pod("db", labels=DB), build.pod("web", affinity=build.near("db"))).run()
    assert stage.booked == {"db": "a", "web": "a"}
    stage.scheduler.bookings.release(stage.booking("db"), stage.now, failed=True)
    assert stage.run().booked == booked
