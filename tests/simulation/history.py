"""One seed, one history: churn and faults for a while, then calm until all that is due is done, then a large job."""

import math
from random import Random

from scheduler.eviction.holds import BrakeLimit
from scheduler.eviction.scope import Evict
from scheduler.placement.preemption.victims import Preempt
from tests.simulation.churn import Churn
from tests.simulation.faults import Faults
from tests.simulation.reservations import Contest
from tests.simulation.stock import BuiltInController, SecondScheduler
from tests.simulation.world import LEASE, WEBHOOK, World

# A Binding in doubt holds its room for 90 s. The pod may then land where it is tolerated for 20 s, and be paced.
CALM_SECONDS = 150.0
SPARED_SECONDS = 300.0  # A victim of preemption that could not be deleted is left alone for this long.


def play(seed, trace=None):
    """Returns the world as it ended. A failure says how to replay it."""
    rng = Random(f"settings {seed}")
    elects = rng.random() < 0.8
    settings = {
        "lease": LEASE if elects else None,
        "evict": rng.choice((Evict.OWN, Evict.OWN, Evict.OWN, Evict.ALL, Evict.ALL, Evict.DRY_RUN)),
        "respect_pdb": rng.random() < 0.3,
        "pdb_max_wait": rng.choice((5, math.inf)),
        "evict_rate": rng.choice((math.inf, math.inf, 1)),
        "preempt": rng.choice((Preempt.OWN, Preempt.OWN, Preempt.ALL, Preempt.EXPENDABLE, Preempt.OFF)),
        "evict_brake": rng.choice((None, None, BrakeLimit(1), BrakeLimit(2))) if elects else None,
    }
    settings["reserve_after"] = rng.choice((0, 0.5, 3, 300, 300, math.inf))
    sharing = Random(f"sharing {seed}")
    is_shared = sharing.random() < 0.7
    settings["webhook"] = WEBHOOK if is_shared and sharing.random() < 0.8 else None
    with World(seed, trace=trace, **settings) as world:
        world.note(settings)
        if is_shared:
            world.second_scheduler = SecondScheduler(world, lag=sharing.choice((0.003, 0.2, 2)))
            world.second_scheduler.failure_odds = sharing.choice((0, 0.2))
        if is_shared and sharing.random() < 0.6:
            BuiltInController(world)
        try:
            _play(world, replicas=rng.randint(1, 2) if elects else 1)
        except Exception as failure:
            failure.add_note(
                f"Seed {seed}, at {world.loop.now:.4f} s. Replay: python -m tests.simulation --replay {seed}"
            )
            raise
    return world


def _play(world, replicas):
    rng, churn = world.rng, Churn(world)
    world.latency = rng.choice((0.004, 0.004, 0.1))
    world.cache_age = rng.choice((0, 5, 60))
    world.server.page_size = rng.choice((3, 500))
    world.server.grace = lambda: rng.choice((0.01, 1, 5))
    churn.populate()
    world.run(rng.uniform(0, 30))
    faults = Faults(world, churn, replicas)
    for _ in range(rng.randint(20, 70)):
        world.run(rng.expovariate(1) * rng.choice((0.01, 0.3, 1.5)))
        world.loop.outside(0, faults.step if rng.random() < 0.14 else churn.step)
    world.run(0)
    world.note("the faults stop")
    faults.end()
    world.run(2)  # For the last members of a gang to arrive.
    churn.end()
    world.come_to_rest(CALM_SECONDS)
    world.come_to_rest(SPARED_SECONDS + CALM_SECONDS, preempting=True)
    if world.settings.reserve_after < 10 and rng.random() < 0.25:
        Contest(world).play()
