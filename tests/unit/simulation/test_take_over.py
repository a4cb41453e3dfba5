"""A new leader knows all that the last one bound, and finds that out without a list of pods."""

import pytest

from scheduler.service.scheduling import take_over
from tests.simulation.link import Fate
from tests.simulation.objects import node, pod


@pytest.fixture
def pair(world):
    world.store.create("nodes", node("n1", cpu=1))
    leader = world.start()
    world.run(1)
    standby = world.start()
    world.run(2)
    return leader, standby


def lists_of_pods(world, since):
    reads = [call for call in world.calls if (call.method, call.resource, call.name) == ("GET", "pods", "")]
    return [call for call in reads if call.sent_at >= since and call.query["limit"] != "1"]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_quiet_cluster_costs_no_list_and_no_write(world, pair, ending):
    leader, standby = pair
    leader.kill() if ending == "kill" else leader.service.stop()
    world.run(60)
    assert standby.leads
    assert world.writes() == []
    world.store.create("pods", pod("web"))
    world.run(0.1)
    assert world.hosts() == {"web": "n1"}
    assert lists_of_pods(world, since=3) == []


def test_a_waiting_pod_is_touched_and_bound_with_no_list(world, pair):
    pair[0].kill()
    world.store.create("pods", pod("web"))
    world.run(16)
    assert world.hosts() == {"web": "n1"}
    assert list(world.store.pods["web"]["metadata"]["annotations"]) == ["podberth/caught-up-to"]
    assert lists_of_pods(world, since=3) == []


@pytest.mark.parametrize(("lag", "lists"), [(1.5, 0), (60, 1)])
def test_a_standby_whose_watch_lags_does_not_give_away_room_that_is_taken(world, pair, lag, lists):
    leader, standby = pair
    world.store.create("pods", pod("late", nodeSelector={"pool": "new"}))
    world.run(1)
    standby.link.lag["pods"] = lag
    world.store.create("pods", pod("early"))
    world.run(0.1)
    leader.service.stop()
    world.run(0.1)
    labelled = world.store.nodes["n1"]
    world.store.update("nodes", labelled | {"metadata": labelled["metadata"] | {"labels": {"pool": "new"}}})
    world.run(take_over.PATIENCE_SECONDS + 3)
    assert world.hosts() == {"early": "n1", "late": ""}
    assert len(lists_of_pods(world, since=3)) == lists


def test_the_pods_are_listed_if_the_waiting_one_may_not_be_touched(world, pair):
    leader, standby = pair
    standby.link.fate = lambda call: Fate.DENIED if call.method == "PATCH" else Fate.FINE
    leader.kill()
    world.store.create("pods", pod("web"))
    world.run(16 + take_over.PATIENCE_SECONDS + 1)
    assert world.hosts() == {"web": "n1"}
