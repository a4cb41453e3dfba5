"""Preemption and gangs under exact faults."""

import pytest

from tests.simulation.link import Fate, once
from tests.simulation.objects import GANG, GANG_MINIMUM, condition, node, pod


@pytest.fixture
def replica(world):
    """It leads two full nodes."""
    for name in ("n1", "n2"):
        world.store.create("nodes", node(name, cpu=1))
        world.store.create("pods", pod(f"on-{name}", nodeName=name))
    replica = world.start()
    world.run(1)
    return replica


def add_gang(world, name, size, **spec):
    for number in range(size):
        world.store.create("pods", pod(f"{name}{number}", labels={GANG: name, GANG_MINIMUM: str(size)}, **spec))


@pytest.mark.parametrize("fate", [Fate.LOST_REPLY, Fate.LOST_REQUEST, Fate.LANDS_LATE, Fate.ERROR_AFTER_STORING])
def test_a_delete_in_doubt_costs_no_second_victim(world, replica, fate):
    replica.link.fate = once(fate, lambda call: call.removes_pod)
    world.store.create("pods", pod("urgent", priority=10))
    world.run(100)
    assert sorted(world.hosts().values()) == ["n1", "n2"]
    assert world.hosts()["urgent"]


def test_a_failover_while_the_victim_terminates_costs_no_second_victim(world, replica):
    world.server.grace = lambda: 25
    world.start()
    world.store.create("pods", pod("urgent", priority=10))
    world.run(1)
    replica.kill()
    world.run(30)
    assert len(world.evictions()) == 1
    assert world.hosts()["urgent"]


def test_another_node_is_tried_only_when_the_victim_outstays_its_grace_and_our_patience(world, replica):
    world.server.grace = iter((10_000, 1)).__next__  # Either says that it needs 5 s.
    world.store.create("pods", pod("urgent", priority=10))
    world.run(40)
    first, second = sorted(world.evictions().values())
    assert second - first == pytest.approx(35.1, abs=0.1)
    assert world.hosts()["urgent"]


def test_nobody_is_preempted_for_a_gang_that_would_still_not_fit(world, replica):
    add_gang(world, "big", 3, priority=10)
    world.run(60)
    assert world.evictions() == {}
    assert condition(world.store.pods["big0"], "PodScheduled")["reason"] == "Unschedulable"


def test_the_next_leader_completes_a_half_bound_gang_before_its_rival(world, replica):
    world.start()
    replica.link.fate = lambda call: Fate.LOST_REQUEST if (call.name, call.action) == ("a1", "binding") else Fate.FINE
    for name in ("on-n1", "on-n2"):
        world.store.remove("pods", name)
    add_gang(world, "a", 2)
    world.run(1)
    assert [name for name, host in world.hosts().items() if host] == ["a0"]
    replica.kill()
    world.store.create("pods", pod("rival", priority=10, preemptionPolicy="Never"))
    world.run(20)
    assert [name for name, host in world.hosts().items() if host] == ["a0", "a1"]


def test_a_gang_decided_as_the_lease_ran_out_is_not_committed(world, replica):
    replica.link.fate = lambda call: Fate.LOST_REQUEST if call.resource == "leases" else Fate.FINE
    for name in ("on-n1", "on-n2"):
        world.store.remove("pods", name)
    world.run(0.1)
    replica.pause(12)
    add_gang(world, "a", 2)
    world.run(13)
    world.store.remove("nodes", "n2")
    world.run(1)
    replica.link.fate = lambda call: Fate.FINE
    world.run(10)
    assert replica.leads
    assert world.hosts() == {"a0": "", "a1": ""}
