"""Seeded random histories of gangs, preemptions and failed Bindings, after which the scheduler must settle rightly."""

from collections import Counter
from random import Random

import pytest

from scheduler.model.gang import MINIMUM_LABEL, gang_of
from scheduler.placement.cycle import Cycle
from scheduler.placement.scheduling_state import SchedulingState
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.steps import finish
from scheduler.placement.waiters.planner import Planner
from tests.e2e.support import build
from tests.unit.scheduling.stage import Stage, members, nodes
from tests.unit.scheduling.test_nominations import terminate


class History:
    def __init__(self, seed):
        self.rng, self.stage, self.count = Random(seed), Stage(*nodes("abcd")), 0

    def any_of(self, pods):
        return self.rng.sample(sorted(pod.name for pod in pods), min(len(pods), 1))

    def arrive(self):
        rng, self.count = self.rng, self.count + 1
        options = {"cpu": rng.choice("1234"), "priority": rng.choice([0, 0, 5, 9])}
        options |= {"affinity": build.away_from("web")} if rng.random() < 0.2 else {}
        if rng.random() < 0.4:
            gang = rng.choice("gh")
            self.stage.put(*members(gang, rng.randint(1, 3), 3, first=10 * self.count, **options))
        else:
            self.stage.put(build.pod(f"p{self.count}", labels={"app": rng.choice(["web", "db"])}, **options))

    def depart(self):
        self.stage.delete(*self.any_of((self.stage.cluster.placed | self.stage.cluster.unbound).values()))

    def retaint(self):
        self.stage.put(build.node(self.rng.choice("abcd"), taints=self.rng.choice([[], [], ["x:NoSchedule"]])))

    def send(self, fails=False):
        scheduler = self.stage.scheduler
        for name in self.any_of([booking.pod for booking in scheduler.bookings.values()]):
            booking = self.stage.booking(name)
            if (outdated := not scheduler.bookings.confirm(booking)) or fails:
                scheduler.bookings.release(booking, self.stage.now, failed=not outdated)
            else:
                self.stage.bind(name)

    def refuse(self):
        self.send(fails=True)

    def delete_victim(self):
        stage = self.stage
        for name in self.any_of([stage.cluster.placed[uid] for uid in stage.scheduler.preemptions.awaiting]):
            stage.delete(name) if stage.pod(name).terminating else terminate(stage, name)

    def decide(self):
        scheduler, before = self.stage.scheduler, set(self.stage.booked)
        self.stage.run(self.rng.choice([0, 0, 1, 20]))
        placed = Counter(gang_of(pod) for pod in scheduler.cluster.placed.values() if not pod.terminating)
        for pod in map(self.stage.pod, set(self.stage.booked) - before):
            assert placed[gang_of(pod)] >= int(pod.labels.get(MINIMUM_LABEL, 0))
        assert all(scheduler.cluster.usage.free(row, "cpu") >= 0 for row in scheduler.cluster.nodes.rows.values())

    def settle(self):
        stage = self.stage
        stage.delete(*(pod.name for pod in stage.cluster.placed.values() if pod.terminating))
        stage.run(400)
        for _ in range(2000):
            if not (stage.run(0.5).booked or stage.scheduler.preemptions.awaiting or stage.scheduler.queue.backing_off):
                return
            self.send()
            self.delete_victim()
        raise AssertionError("preemption never ends")


@pytest.mark.parametrize("seed", [*range(10), 28, 29, 34, 50, 56])
def test_in_the_end_nobody_waits_who_could_be_placed_and_no_room_is_kept(seed):
    history = History(seed)
    moves = [history.arrive, history.decide, history.send] * 4 + [history.delete_victim] * 2
    moves += [history.depart, history.retaint, history.refuse, history.stage.scheduler.begin_term]
    for _ in range(150):
        history.rng.choice(moves)()
    for _ in range(3):
        history.settle()
    cluster = history.stage.cluster
    assert history.stage.scheduler.state.nominations.node_of == {}
    assert len(history.stage.scheduler.queue) == len(cluster.unbound)
    records = [*filter(None, cluster.nodes.nodes), *cluster.placed.values(), *cluster.unbound.values()]
    state = SchedulingState(Cluster(records), history.stage.scheduler.state.schedulers)
    fresh, planner = Cycle(state, str), Planner(state)
    planner.since = history.stage.scheduler.reviews.planner.since
    finish(planner.review(history.stage.now, 0))  # Room may be held for those who have waited long.
    for pod in cluster.unbound.values():
        assert history.stage.told[pod.name].nominated_node == ""
        assert not fresh.predict(pod).assignments, pod.name
