"""One seed, one history: churn and faults for a while, then calm until all that is due is done."""

import math
from random import Random

from scheduler.placement.preemption.prey import Preempt
from scheduler.service.settings import Evict
from tests.simulation.churn import Churn
from tests.simulation.faults import Faults
from tests.simulation.world import LEASE, World

# A Binding in doubt holds its room for 90 s. The pod may then land where it is tolerated for 20 s, and be paced.
CALM_SECONDS = 150.0
SPARED_SECONDS = 300.0  # A victim of preemption that could not be deleted is left alone for this long.


def play(seed, trace=None):
    """Returns the world as it ended. A failure says how to replay it."""
    dice = Random(f"settings {seed}")
    elects = dice.random() < 0.8
    settings = {
        "lease": LEASE if elects else None,
        "evict": dice.choice((Evict.OWN, Evict.OWN, Evict.OWN, Evict.ALL, Evict.ALL, Evict.DRY_RUN)),
        "respect_pdb": dice.random() < 0.3,
        "pdb_max_wait": dice.choice((5, math.inf)),
        "evict_rate": dice.choice((math.inf, math.inf, 1)),
        "preempt": dice.choice((Preempt.OWN, Preempt.OWN, Preempt.ALL, Preempt.OFF)),
    }
    with World(seed, trace=trace, **settings) as world:
        world.note(settings)
        try:
            _play(world, replicas=dice.randint(1, 2) if elects else 1)
        except Exception as failure:
            failure.add_note(
                f"Seed {seed}, at {world.loop.now:.4f} s. Replay: python -m tests.simulation --replay {seed}"
            )
            raise
    return world


def _play(world, replicas):
    dice, churn = world.dice, Churn(world)
    world.latency = dice.choice((0.004, 0.004, 0.1))
    world.cache_age = dice.choice((0, 5, 60))
    world.server.page_size = dice.choice((3, 500))
    world.server.grace = lambda: dice.choice((0.01, 1, 5))
    churn.populate()
    world.run(dice.uniform(0, 30))
    faults = Faults(world, churn, replicas)
    for _ in range(dice.randint(20, 70)):
        world.run(dice.expovariate(1) * dice.choice((0.01, 0.3, 1.5)))
        world.loop.outside(0, faults.step if dice.random() < 0.14 else churn.step)
    world.run(0)
    world.note("the faults stop")
    faults.end()
    world.run(2)  # For the last members of a gang to arrive.
    churn.allow_disruptions(1000)
    world.come_to_rest(CALM_SECONDS)
    world.come_to_rest(SPARED_SECONDS + CALM_SECONDS, preempting=True)
