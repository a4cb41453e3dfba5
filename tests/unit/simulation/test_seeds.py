"""The promises hold through seeded histories, and the checker notices when they do not."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.kube.api import KubeError
from scheduler.kube.lease import Elector
from scheduler.kube.watch import Reflector
from scheduler.placement.reservations import ends
from scheduler.placement.reservations.held import Reservations
from scheduler.placement.rules.inter_pod_affinity import InterPodAffinity
from scheduler.placement.rules.pod_topology_spread import PodTopologySpread
from scheduler.placement.scheduler import Scheduler
from scheduler.placement.sharing.foreign_bindings import ForeignBindings, Verdict
from scheduler.placement.waiters import search
from scheduler.service.eviction import removal
from scheduler.service.eviction.holds import Holds
from scheduler.service.fresh_reads import FreshReads
from scheduler.service.scheduling import take_over
from scheduler.service.scheduling.binder import Binder
from scheduler.service.scheduling.rule_writes import RuleWrites
from scheduler.service.webhook.evictions import EvictionReviews
from tests.simulation.broken import Broken
from tests.simulation.history import play
from tests.simulation.loop import PROCESS

SEEDS = 200
SEEDS_TO_CATCH_A_BUG = 500
AT_A_TIME = 20


@pytest.mark.parametrize("first", range(0, SEEDS, AT_A_TIME))
def test_the_promises_hold(first):
    done = [call for seed in range(first, first + AT_A_TIME) for call in play(seed).calls if call.status == 200]
    assert sum(call.action == "binding" for call in done) > 30
    assert sum(call.removes_pod for call in done) > 10


def test_a_seed_replays_the_same_history_in_another_process():
    history = []
    play(7, trace=history.append)
    replay = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--replay", "7"],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(history) > 100
    assert replay.stdout.splitlines() == history


def no_preconditions(monkeypatch):
    """The version goes too: on its own it would still tell a namesake apart."""
    monkeypatch.setattr(removal, "_guarded", lambda pod: {})


def booking_released_on_time_out(monkeypatch):
    attempt = Binder._attempt

    async def give_up(binder, job):
        try:
            await attempt(binder, job)
        except KubeError as fault:
            if fault.is_definite:
                raise
            binder._release(job.booking, failed=True)

    monkeypatch.setattr(Binder, "_attempt", give_up)


def no_fresh_read(monkeypatch):
    async def from_the_cache(reads, name):
        if reads._noun != "node":
            return await get(reads, name)
        return PROCESS.get().service.context.cluster.nodes.get(name), reads._clock.now() + 1

    get = FreshReads.get
    monkeypatch.setattr(FreshReads, "get", from_the_cache)


def no_catching_up(monkeypatch):
    monkeypatch.setattr(take_over, "catch_up", lambda *given: asyncio.sleep(0))


def a_standby_that_does_not_wait(monkeypatch):
    read = Elector._read

    async def impatiently(elector):
        await read(elector)
        elector._free_at = elector._clock.now()

    monkeypatch.setattr(Elector, "_read", impatiently)


def no_list_after_410(monkeypatch):
    monkeypatch.setattr(Reflector, "_note_fault", lambda reflector, fault: asyncio.sleep(0, 1.0))


def no_look_at_the_pause(monkeypatch):
    monkeypatch.setattr(Holds, "pause", None)


def no_brake(monkeypatch):
    monkeypatch.setattr(Holds, "brake_admits", lambda *given: True)


def no_spread(monkeypatch):
    monkeypatch.setattr(PodTopologySpread, "filter", lambda *given: ())


def no_pod_affinity(monkeypatch):
    monkeypatch.setattr(InterPodAffinity, "filter", lambda *given: ())


def held_room_is_open_to_all(monkeypatch):
    monkeypatch.setattr(Reservations, "keep_out", lambda *given: None)


def every_pod_ends(monkeypatch):
    monkeypatch.setattr(ends, "may_end", lambda pod: True)
    monkeypatch.setattr(search, "may_end", lambda pod: True)


def no_wait_for_volumes(monkeypatch):
    monkeypatch.setattr(RuleWrites, "pre_bind", lambda *given: asyncio.sleep(0))


def every_binding_admitted(monkeypatch):
    monkeypatch.setattr(ForeignBindings, "judge", lambda *given: Verdict())


def every_binding_refused(monkeypatch):
    monkeypatch.setattr(ForeignBindings, "judge", lambda foreign, pod, *given: Verdict("the node", pod))


def no_booking_for_others(monkeypatch):
    monkeypatch.setattr(Scheduler, "book_foreign", lambda *given: None)


def every_eviction_admitted(monkeypatch):
    monkeypatch.setattr(EvictionReviews, "review", lambda *given: asyncio.sleep(0, ""))


def evictions_refused_while_cut_off(monkeypatch):
    monkeypatch.setattr(EvictionReviews, "_is_in_contact", lambda *given: asyncio.sleep(0, True))


# Where the search begins, for the bugs that few seeds show. It only saves time.
FIRST_SEEDS = {no_catching_up: 574, no_look_at_the_pause: 43, held_room_is_open_to_all: 15, no_fresh_read: 19}


@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (no_preconditions, "hit a namesake"),
        (booking_released_on_time_out, "overfills it"),
        (no_fresh_read, "for no taint"),
        (no_catching_up, "before it had caught up"),
        (a_standby_that_does_not_wait, "leads"),
        (no_list_after_410, "after the last fault"),
        (no_look_at_the_pause, "had seen the pause"),
        (no_brake, "the brake had not counted"),
        (no_spread, "the skew by"),
        (no_pod_affinity, "that its affinity asks for"),
        (held_room_is_open_to_all, "has starved"),
        (every_pod_ends, "where it cannot fit"),
        (no_wait_for_volumes, "before its claim"),
        (every_binding_admitted, "where it does not fit beside"),
        (every_binding_refused, "for no pod of ours"),
        (no_booking_for_others, "overfills it"),
        (every_eviction_admitted, "let the built-in controller evict"),
        (evictions_refused_while_cut_off, "could not reach the server"),
    ],
)
def test_the_checker_catches_a_planted_bug(monkeypatch, plant, complaint):
    plant(monkeypatch)
    first = FIRST_SEEDS.get(plant, 0)
    for seed in range(first, first + SEEDS_TO_CATCH_A_BUG):
        try:
            play(seed)
        except Broken as failure:
            if complaint in str(failure):
                assert f"--replay {seed}" in failure.__notes__[0]
                return
    pytest.fail(f"{SEEDS_TO_CATCH_A_BUG} seeds did not catch it")
