"""No input holds the loop: the simulation fails any step that does more work than its bound."""

import math

import pytest

from scheduler.service.eviction.evictor import Evictor
from scheduler.service.scheduling import loop as scheduling
from tests.simulation import on_call, storage
from tests.simulation.broken import Broken
from tests.simulation.objects import GANG, GANG_MINIMUM, node, pod, taint

SIZE = 300


def run_a_gang_that_preempts_and_needs_local_volumes(world):
    volumes = storage.Storage(world)
    for number in range(SIZE):
        world.store.create("nodes", node(f"n{number}", cpu=1))
        world.store.create("pods", pod(f"victim-{number}", nodeName=f"n{number}"))
        volumes.add_volume(f"n{number}")
        labels, claim = {GANG: "big", GANG_MINIMUM: str(SIZE)}, volumes.add_claim(storage.LOCAL)
        world.store.create("pods", pod(f"member-{number}", labels=labels, priority=10, **storage.mounting(claim)))
    world.start()
    world.run(60)


def test_a_large_gang_is_placed_in_short_steps(make_world):
    world = make_world(checked=False)
    run_a_gang_that_preempts_and_needs_local_volumes(world)
    assert sorted(world.hosts().values()) == sorted(world.store.nodes)


def test_the_bound_catches_a_loop_that_never_yields(make_world, monkeypatch):
    monkeypatch.setattr(scheduling, "SLICE_WORK", math.inf)
    monkeypatch.setattr(scheduling, "SLICE_STEPS", 10**9)
    with pytest.raises(Broken, match="in one step of its loop"):
        run_a_gang_that_preempts_and_needs_local_volumes(make_world(checked=False))


def test_a_new_leader_and_a_resume_take_up_held_pods_a_few_at_a_time(make_world, monkeypatch):
    world, advance = make_world(checked=False), Evictor._advance
    in_this_turn, counts = [], []

    def counted(evictor, job):
        if not in_this_turn:
            world.loop.call_soon(lambda: (counts.append(len(in_this_turn)), in_this_turn.clear()))
        in_this_turn.append(job)
        return advance(evictor, job)

    monkeypatch.setattr(Evictor, "_advance", counted)
    first = world.start()
    world.run(1)
    on_call.pause(world.store)
    first.kill()
    world.store.create("nodes", node("n1", taints=[taint("oops")]))
    for number in range(1000):
        world.store.create("pods", pod(f"p{number}", cpu=0, nodeName="n1"))
    world.start()
    world.run(20)
    on_call.resume(world.store)
    world.run(5)
    assert len(world.evictions()) == 1000
    assert max(counts) <= 400
