"""Who may write, and what becomes of a leader that cannot work."""

import asyncio

import pytest

from scheduler.placement.scheduler import Scheduler
from scheduler.service.scheduling import loop as scheduling
from tests.simulation.link import Fate, once
from tests.simulation.loop import PROCESS
from tests.simulation.objects import node, pod, taint, toleration


@pytest.fixture
def pair(world):
    world.store.create("nodes", node("n1", cpu=100))
    leader = world.start()
    world.run(1)
    standby = world.start()
    world.run(2)
    assert (leader.leads, standby.leads) == (True, False)
    return leader, standby


def renewals(world, replica):
    return [call.sent_at for call in world.calls if call.sender is replica.link and call.method == "PUT"]


def test_a_deciding_loop_that_dies_ends_the_process_and_the_standby_takes_over(world, pair, monkeypatch):
    leader, standby = pair
    step = Scheduler.step
    monkeypatch.setattr(Scheduler, "step", lambda *given: 1 / 0 if PROCESS.get() is leader else step(*given))
    leader.may_fail = True
    world.store.create("pods", pod("web"))
    world.run(17)
    assert leader.task.exception().subgroup(ZeroDivisionError)
    assert max(renewals(world, leader)) < 3.01
    assert standby.leads
    assert world.hosts() == {"web": "n1"}


def test_a_deciding_loop_that_hangs_is_unhealthy_and_loses_the_lease_for_good(world, pair, monkeypatch):
    leader, standby = pair
    wait_for = scheduling.wait_for
    monkeypatch.setattr(
        scheduling, "wait_for", lambda *given: asyncio.Event().wait() if PROCESS.get() is leader else wait_for(*given)
    )
    leader.may_fail = True
    world.run(3)
    world.store.create("pods", pod("web"))
    world.run_to(26)
    assert leader.service.why_unhealthy() == "stuck: scheduling"
    world.run_to(42)
    assert max(renewals(world, leader)) < 25.01
    assert "stuck: scheduling" in repr(leader.task.exception())
    assert standby.leads
    assert world.hosts() == {"web": "n1"}


@pytest.mark.parametrize("seconds", [17, 60, 86_400 / 100])
def test_a_leader_paused_past_its_lease_writes_nothing(world, pair, seconds):
    leader, standby = pair
    leader.link.fate = lambda call: Fate.THROTTLED if call.resource in ("pods", "events") else Fate.FINE
    world.store.create("nodes", node("n2", taints=[taint("drain")]))
    world.store.create("pods", pod("to-evict", nodeName="n2"))
    world.store.create("pods", pod("to-bind"))
    world.store.create("pods", pod("to-tell", cpu=1000))
    world.run(1)
    assert {call.name for call in world.writes()} >= {"to-evict", "to-bind", "to-tell"}
    leader.link.fate = lambda call: Fate.FINE
    leader.pause(seconds)
    world.run(seconds + 30)
    assert [str(call) for call in world.calls if call.sender is leader.link and call.sent_at > 4 and call.body] == []
    assert (leader.leads, standby.leads, leader.service.why_unhealthy()) == (False, True, "")
    assert world.hosts() == {"to-bind": "n1", "to-tell": ""}


def test_a_lone_replica_leads_again_after_a_long_pause(world):
    world.store.create("nodes", node("n1"))
    replica = world.start()
    world.run(1)
    replica.pause(100)
    world.store.create("pods", pod("web"))
    world.run(101)
    assert world.hosts() == {"web": "n1"}


def test_a_shutdown_hands_over_within_a_second(world, pair):
    leader, standby = pair
    leader.service.stop()
    world.run(1)
    assert leader.task.result() is None
    assert standby.leads


def test_a_shutdown_with_a_binding_in_doubt_lets_the_lease_run_out(world, pair):
    leader, standby = pair
    leader.link.fate = once(Fate.LOST_REQUEST, lambda call: call.action == "binding")
    world.meddle = lambda call: call.action == "binding" and leader.link.lag.update(pods=60)
    world.store.create("pods", pod("web"))
    world.run(0.003)
    leader.link.fate = lambda call: Fate.FINE if call.resource == "leases" else Fate.LOST_REQUEST
    leader.service.stop()
    world.run(15)
    assert leader.task.done()
    assert not standby.leads
    world.run(7)
    assert world.hosts() == {"web": "n1"}


def test_a_countdown_carries_on_through_a_failover(world, pair):
    world.store.create("pods", pod("web", nodeName="n1", tolerations=[toleration("drain", 30)]))
    world.store.set_taints("n1", [taint("drain")])
    world.run(10)
    pair[0].kill()
    world.run(30)
    assert world.evictions() == {"web": pytest.approx(33.02, abs=0.02)}


def test_a_replica_that_hears_nothing_says_why_it_is_not_ready(world):
    replica = world.start()
    world.run(5)
    assert replica.service.why_unready() == ""
    replica.link.fate = lambda call: Fate.NO_CONNECTION
    world.run(60)
    assert replica.service.why_unready() == "no connection"
    replica.link.fate = lambda call: Fate.FINE
    world.run(5)
    assert replica.service.why_unready() == ""
