"""No device is given twice or leaked, under lost replies, late writes and failover. `PODBERTH_SEEDS` is FIRST:END."""

import os

import pytest

from scheduler.model.device_claims import FINALIZER
from scheduler.placement.rules.devices import writes
from scheduler.placement.rules.devices.state import DOUBLE_ALLOCATION, DeviceState
from tests.simulation.broken import Broken
from tests.simulation.link import Fate
from tests.simulation.objects import edited, uid_of
from tests.unit.devices.objects import allocation, claim, consumer, pod, request
from tests.unit.devices.simulated import CLAIMS, DEVICES_A_NODE, DeviceWorld, consumers_of, devices_of, play

SEEDS = range(*map(int, os.environ.get("PODBERTH_SEEDS", "0:20").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_device_is_given_twice_or_leaked(seed):
    calls = play(seed).calls
    assert any(call.resource == CLAIMS and call.action == "status" and call.status == 200 for call in calls)


def without_the_check_for_other_claims(monkeypatch):
    monkeypatch.setattr(DeviceState, "rival", lambda *_: None)


def without_releasing(monkeypatch):
    monkeypatch.setattr(writes, "_next_release", lambda *_: None)


@pytest.mark.parametrize("fault", [without_the_check_for_other_claims, without_releasing])
def test_the_simulation_notices_a_scheduler(fault, monkeypatch):
    fault(monkeypatch)
    with pytest.raises(Broken):
        for seed in range(100):
            play(seed)


def _started(world, applies, fate):
    """One node with devices, a standby, and a leader whose requests meet `fate` where it applies."""
    world.store.remove("resourceslices", "n1")
    world.store.remove("resourceslices", "n2")
    leader = world.start()
    leader.link.fate, leader.link.lateness = (lambda call: fate if applies(call) else Fate.FINE), lambda: 50
    world.run(5)
    world.start()
    return leader


def _is_allocation(call):
    return call.resource == CLAIMS and call.action == "status"


def test_an_allocation_that_a_dead_leader_sent_cannot_land_on_devices_given_since():
    with DeviceWorld() as world:
        leader = _started(world, _is_allocation, Fate.LANDS_LATE)
        world.add_pod("first", DEVICES_A_NODE)
        world.run(1)
        leader.kill()
        world.add_pod("urgent", DEVICES_A_NODE, priority=10)
        world.run(90)
        assert world.hosts() == {"first": "", "urgent": "n0"}
        assert not devices_of(world.claims["first"])


def test_a_release_that_a_dead_leader_sent_cannot_land_after_the_binding():
    with DeviceWorld() as world:
        leader = _started(world, lambda call: call.action == "binding", Fate.DENIED)
        denial = leader.link.fate

        def fate(call):
            if _is_allocation(call) and not consumers_of(call.body):
                world.loop.outside(0.5, leader.kill)
                return Fate.LANDS_LATE
            return denial(call)

        leader.link.fate = fate
        world.add_pod("job")
        world.run(90)
        assert world.hosts() == {"job": "n0"}
        assert devices_of(world.claims["job"])


def test_a_new_leader_whose_claims_lag_catches_up_before_it_allocates():
    with DeviceWorld() as world:
        leader = _started(world, lambda call: False, Fate.FINE)
        world.store.create(CLAIMS, claim("second", request(DEVICES_A_NODE)))
        world.run(3)
        world.replicas[-1].link.lag[CLAIMS] = 60
        world.add_pod("first", DEVICES_A_NODE)
        world.run(1)
        leader.kill()
        world.store.create("pods", pod("second", "second"))
        world.run(200)
        assert world.hosts() == {"first": "n0", "second": ""}
        assert not [call for call in world.calls if _is_allocation(call) and call.name == "second"]


def test_a_refused_binding_leaves_the_claim_as_it_was():
    with DeviceWorld() as world:
        leader = world.start()
        leader.link.fate = lambda call: Fate.DENIED if call.action == "binding" else Fate.FINE
        world.add_pod("job")
        world.run(0.9)
        assert any(call.action == "binding" for call in world.calls)
        assert (world.claims["job"]["status"], world.claims["job"]["metadata"].get("finalizers")) == ({}, None)


def test_podberth_gives_way_when_kube_scheduler_takes_the_device_first():
    with DeviceWorld() as world:
        world.has_rival = True

        def race(call):
            if _is_allocation(call) and len(world.claims) == 1:
                world.allocate_as_kube_scheduler(*devices_of(call.body)[0])

        world.meddle = race
        world.start()
        world.add_pod("job")
        world.run(10)
        assert world.hosts()["job"]
        assert len({device for held in world.claims.values() for device in devices_of(held)}) == 2


def test_devices_come_back_after_an_undoing_that_ran_out_of_time():
    with DeviceWorld() as world:
        leader = _started(world, _is_allocation, Fate.LOST_REQUEST)
        world.add_pod("gone", DEVICES_A_NODE)
        world.run(1)
        leader.link.fate = lambda call: Fate.ERROR if call.resource == CLAIMS and call.method == "PATCH" else Fate.FINE
        world.store.remove("pods", "gone")
        world.run(200)
        leader.link.fate = lambda call: Fate.FINE
        world.add_pod("next", DEVICES_A_NODE)
        world.run(10)
        assert world.hosts() == {"next": "n0"}


def test_a_claim_that_may_not_be_written_holds_up_no_other():
    with DeviceWorld() as world:
        world.store.create(CLAIMS, edited(claim("guarded"), "metadata", finalizers=[FINALIZER]))
        world.store.create("pods", pod("guarded", "guarded"))
        world.add_pod("job")
        world.start().link.fate = lambda call: Fate.DENIED if call.name == "guarded" else Fate.FINE
        world.run(10)
        assert world.hosts()["job"]


@pytest.mark.parametrize(("writes_after", "is_double"), [(4, False), (15, True)])
def test_an_allocation_waits_a_while_for_what_kube_scheduler_may_have_chosen(writes_after, is_double):
    with DeviceWorld() as world:
        world.has_rival = True
        _started(world, lambda call: False, Fate.FINE)
        theirs = world.add_pod("theirs", schedulerName="default-scheduler")
        world.add_pod("job")
        world.run(writes_after)
        status = {
            "allocation": allocation("n0", "gpu-0"),
            "reservedFor": [consumer("theirs", uid_of(theirs))],
        }
        world.store.update(CLAIMS, world.claims["theirs"] | {"status": status})
        world.run(5)
        assert world.hosts()["job"]
        assert (devices_of(world.claims["job"]) == devices_of(world.claims["theirs"])) == is_double
        events = [event["reason"] for event in world.server.events.values()]
        assert (DOUBLE_ALLOCATION in events) == is_double


@pytest.mark.parametrize("extended", [0, 1])
@pytest.mark.parametrize(("held", "hosts"), [(1, {"urgent": "n0"}), (DEVICES_A_NODE, {"low": "n0", "urgent": ""})])
def test_a_pod_preempts_for_cpu_only_where_a_device_is_free(held, hosts, extended):
    with DeviceWorld() as world:
        _started(world, lambda call: False, Fate.FINE)
        world.add_pod("low", held, cpu=4)
        world.run(2)
        if extended:
            world.store.create("pods", pod("urgent", extended=extended, priority=10))
        else:
            world.add_pod("urgent", priority=10)
        world.run(20)
        assert world.hosts() == hosts
