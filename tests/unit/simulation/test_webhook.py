"""Reviews at exact moments: behind a watch that lags, for a write that never comes, and without the server."""

import pytest

from tests.simulation.admission import Write
from tests.simulation.link import Fate
from tests.simulation.objects import NOT_READY, node, pod, taint, uid_of
from tests.simulation.stock import BuiltInController
from tests.simulation.world import WEBHOOK
from tests.unit.devices.objects import allocation, claim, consumer
from tests.unit.devices.simulated import CLAIMS, DeviceWorld, devices_of


@pytest.fixture
def world(make_world):
    world = make_world(webhook=WEBHOOK)
    world.store.create("nodes", node("n"))
    world.start()
    world.run(10)
    return world


def is_admitted(world, write):
    verdicts = []
    world.admission.ask(write, verdicts.append)
    world.run(0.5)
    write.is_over = True
    return verdicts[0]


def binding_of(world, name, **spec):
    made = world.store.create("pods", pod(name, 4, schedulerName="default-scheduler", **spec))
    return Write("Binding", {"metadata": {"name": name, "uid": uid_of(made)}, "target": {"name": "n"}})


def test_a_pod_that_the_watch_has_not_shown_is_read_and_one_that_has_gone_is_no_reason(world):
    world.store.create("pods", pod("ours", 4))
    world.run(1)
    world.replicas[0].link.lag["pods"] = 15
    assert not is_admitted(world, binding_of(world, "first"))
    world.store.remove("pods", "ours")
    assert is_admitted(world, binding_of(world, "second"))


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_booking_ends_only_if_its_binding_was_not_stored(world, is_stored):
    write = binding_of(world, "theirs")
    world.store.create("pods", pod("ours", 4))
    world.run(0.1)
    world.replicas[0].link.lag["pods"] = 19
    assert is_admitted(world, write)
    if is_stored:
        world.store.bind(world.store.pods["theirs"], "n")
    world.run(40)
    assert bool(world.hosts()["ours"]) != is_stored


def test_a_pod_that_the_watch_brings_while_its_read_hangs_is_judged(world):
    world.store.create("pods", pod("ours", 4))
    world.run(1)
    link, verdicts = world.replicas[0].link, []
    link.lag["pods"] = 0.3
    link.fate = lambda call: Fate.LANDS_LATE if call.name == "theirs" else Fate.FINE
    link.lateness = lambda: 5
    world.admission.ask(binding_of(world, "theirs"), verdicts.append)
    world.run(1.5)
    assert verdicts == [False]


def test_a_binding_that_was_not_reviewed_ends_the_trust_for_a_while(world):
    probe = world.replicas[0].service.probe
    assert probe.is_called
    world.store.bind(world.store.create("pods", pod("theirs", schedulerName="default-scheduler")), "n")
    world.run(9)
    assert not probe.is_called
    world.run(5)
    assert probe.is_called


@pytest.mark.parametrize(("key", "deleted"), [(NOT_READY, ["web"]), ("oops", [])])
def test_a_replica_that_cannot_reach_the_server_lets_only_a_failed_node_be_cleared(world, key, deleted):
    built_in = BuiltInController(world)
    world.store.create("pods", pod("web", nodeName="n"))
    world.replicas[0].link.fate = lambda call: Fate.LOST_REQUEST if call.method != "WATCH" else Fate.FINE
    world.store.set_taints("n", [taint(key)])
    world.run(10)
    assert built_in.deleted == deleted


def test_devices_are_kept_both_ways():
    def allocating(name, *device):
        return Write(
            "ResourceClaim", world.store.create(CLAIMS, claim(name)) | {"status": {"allocation": allocation(*device)}}
        )

    with DeviceWorld(webhook=WEBHOOK) as world:
        for name in ("n1", "n2"):
            world.store.remove("resourceslices", name)
        leader = world.start()
        world.run(10)
        assert is_admitted(world, allocating("never-stored", "n0", "gpu-0"))
        leader.link.fate = lambda call: Fate.LANDS_LATE if call.resource == CLAIMS and call.action else Fate.FINE
        leader.link.lateness = lambda: 5
        world.add_pod("job", 3)
        world.run(1)
        assert not is_admitted(world, allocating("rival", "n0", "gpu-1"))
        leader.link.fate = lambda call: Fate.FINE
        world.add_pod("last")
        world.run(25)
        assert devices_of(world.claims["job"]) == [("n0", f"gpu-{number}") for number in (1, 2, 3)]
        assert devices_of(world.claims["last"]) == [("n0", "gpu-0")]


def test_a_pod_is_booked_although_the_watch_still_shows_its_gate(world):
    write = binding_of(world, "theirs", schedulingGates=[{"name": "hold"}])
    world.run(1)
    assert is_admitted(world, write)
    world.store.create("pods", pod("ours", 4))
    world.run(7)
    assert not world.hosts()["ours"]


@pytest.mark.parametrize("is_stored", [False, True])
def test_another_scheduler_may_not_give_one_device_to_two_pods(is_stored):
    def allocating(name, *consumers):
        status = {"allocation": allocation("n0", "gpu-0"), "reservedFor": [consumer(it, it) for it in consumers]}
        return Write("ResourceClaim", world.store.create(CLAIMS, claim(name)) | {"status": status})

    with DeviceWorld(webhook=WEBHOOK) as world:
        world.start()
        world.run(10)
        first = allocating("first")
        assert is_admitted(world, first)
        if is_stored:
            world.store.update(CLAIMS, first.item)
        world.run(1)
        assert not is_admitted(world, allocating("second", "its-pod"))
        assert is_admitted(world, allocating("by-hand"))
