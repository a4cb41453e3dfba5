"""Pause and the brake."""

import json

import pytest

from scheduler.eviction.holds import BrakeLimit
from tests.simulation import on_call
from tests.simulation.link import Fate, once
from tests.simulation.objects import NOT_READY, condition, edited, node, pod, taint

NODES = [f"n{number}" for number in range(8)]


@pytest.fixture
def world(make_world):
    world = make_world(evict_brake=BrakeLimit(3))
    for name in NODES:
        world.store.create("nodes", node(name))
        world.store.create("pods", pod(f"on-{name}", nodeName=name))
    world.start()
    world.run(2)
    return world


def taint_all(world, names=NODES, key="oops"):
    for name in names:
        world.store.set_taints(name, [taint(key)] if key else [])


def annotations(world):
    return on_call.annotations_of(world.store.objects["leases"]["podberth"])


def test_the_brake_holds_the_fourth_node_until_resume(world):
    taint_all(world)
    world.run(2000)
    assert len(world.evictions()) == 3
    on_call.resume(world.store)
    world.run(3)
    assert len(world.evictions()) == len(NODES)


def test_the_brakes_stored_format(world):
    taint_all(world, NODES[:3])
    world.run(0.1)
    taint_all(world, NODES[3:])
    world.run(0.1)
    brake = json.loads(annotations(world)["podberth/brake"])
    begun, at = brake["nodes"]["n0"], brake["at"]
    assert {begun, at} <= {"2027-01-15T08:00:01Z", "2027-01-15T08:00:02Z"}
    assert {key: json.loads(value) for key, value in annotations(world).items()} == {
        "podberth/brake": {"by": "replica-1", "at": at, "nodes": dict.fromkeys(NODES[:3], begun), "engaged": True},
        "podberth/leader": {
            "identity": "replica-1",
            "evict": "own",
            "schedulerNames": ["podberth"],
            "namespace": "podberth",
            "brakeNodes": 3,
        },
    }


@pytest.mark.parametrize(("gap", "evicted"), [(590, 3), (610, 6)])
def test_nodes_count_for_ten_minutes_also_across_a_restart(world, gap, evicted):
    taint_all(world, NODES[:3])
    world.run(5)
    world.replicas[0].kill()
    world.start()
    world.run(gap - 5)
    taint_all(world, NODES[3:6])
    world.run(5)
    assert len(world.evictions()) == evicted


def test_resume_releases_only_the_taints_that_are_there(world):
    taint_all(world, NODES[:4])
    world.run(5)
    on_call.resume(world.store)
    world.run(5)
    taint_all(world, key=None)
    for name in NODES[:4]:
        world.store.create("pods", pod(f"again-{name}", nodeName=name))
    taint_all(world)
    world.run(5)
    assert len(world.evictions()) == 4 + 3


def test_a_failed_node_is_cleared_despite_the_brake_but_not_during_a_pause(world):
    taint_all(world, NODES[:4])
    world.run(5)
    taint_all(world, ["n6"], NOT_READY)
    world.run(1)
    on_call.pause(world.store)
    world.run(1)
    taint_all(world, ["n7"], NOT_READY)
    world.run(100)
    assert list(world.evictions())[3:] == ["on-n6"]


def test_a_node_that_has_recovered_no_longer_passes_the_brake(world):
    taint_all(world, NODES[:3])
    world.run(5)
    taint_all(world, ["n6"])
    world.run(5)
    world.replicas[0].link.fate = once(Fate.LOST_REQUEST, lambda call: call.method == "GET" and "nodes/n6" in str(call))
    world.store.set_taints("n6", [taint("oops"), taint(NOT_READY)])
    world.run(1)
    taint_all(world, ["n6"])
    world.run(100)
    assert len(world.evictions()) == 3


def test_pods_are_placed_during_a_pause(world):
    on_call.pause(world.store)
    world.run(3)
    world.store.create("pods", pod("new"))
    world.run(1)
    assert world.hosts()["new"]


def test_a_pause_between_the_mark_and_the_delete_takes_the_mark_back(world):
    world.replicas[0].link.fate = once(Fate.LOST_REQUEST, lambda call: call.removes_pod)
    taint_all(world, ["n0"])
    world.run(1)
    on_call.pause(world.store)
    world.run(30)
    assert condition(world.store.pods["on-n0"], "DisruptionTarget")["status"] == "False"


def test_a_pause_outlives_renewals_a_failover_and_the_deletion_of_the_lease(world):
    world.start()
    on_call.pause(world.store)
    world.run(1)
    taint_all(world)
    world.replicas[0].kill()
    world.run(30)
    world.store.remove("leases", "podberth")
    world.run(60)
    assert world.evictions() == {}
    assert world.replicas[0].leads
    assert on_call.PAUSED in annotations(world)


def test_a_pause_holds_a_preemption_until_resume(world):
    on_call.pause(world.store)
    world.run(0.7)
    world.store.create("pods", pod("urgent", cpu=4, priority=10))
    world.run(200)
    assert world.evictions() == {}
    assert not any(condition(each, "DisruptionTarget") for each in world.store.pods.values())
    assert "PreemptionHeld" in [event["reason"] for event in world.server.events.values()]
    on_call.resume(world.store)
    world.run(10)
    assert list(world.evictions()) == [f"on-{world.hosts()['urgent']}"]


@pytest.mark.parametrize("hold", ["pause", "brake"])
def test_a_hold_outlives_a_newcomer_that_makes_the_deleted_lease_anew(world, hold):
    if hold == "pause":
        on_call.pause(world.store)
        world.run(3)
    taint_all(world)
    world.run(5.1)  # Just after a renewal, so that the newcomer is first.
    evicted, before = world.evictions(), annotations(world)
    world.checker = None  # A deleted Lease gives two leaders for a moment.
    world.store.remove("leases", "podberth")
    newcomer = world.start()
    world.run(60)
    assert newcomer.leads
    assert world.evictions() == evicted
    assert annotations(world) | {"podberth/leader": ""} == before | {"podberth/leader": ""}
    on_call.resume(world.store)
    world.run(5)
    assert len(world.evictions()) == len(NODES)


@pytest.mark.parametrize("date", ["0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59-01:00", "0001-01-01T00:00:00"])
@pytest.mark.parametrize("key", [on_call.PAUSED, on_call.BRAKE])
def test_a_date_at_the_end_of_the_calendar_holds_and_crashes_nothing(world, key, date):
    lease = world.store.objects["leases"]["podberth"]
    value = json.dumps({"at": date, "engaged": True, "nodes": {"other": date}})
    world.store.update("leases", edited(lease, "metadata", annotations=annotations(world) | {key: value}))
    world.run(3)
    taint_all(world)
    world.run(30)
    assert world.evictions() == {}
    on_call.resume(world.store)
    world.run(5)
    assert len(world.evictions()) == len(NODES)


def test_a_standby_restores_a_paused_lease_that_is_deleted_after_its_leader_has_died(world):
    world.start()
    on_call.pause(world.store)
    world.run(3)
    before = annotations(world)
    world.replicas[0].kill()
    world.checker = None
    world.store.remove("leases", "podberth")
    world.run(1)
    assert annotations(world) == before
    assert not world.replicas[0].leads
