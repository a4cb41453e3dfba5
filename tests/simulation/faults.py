"""What goes wrong. Each seed draws its own mix, since a fault that is always there hides others."""

from tests.simulation.link import Fate
from tests.simulation.objects import host_of
from tests.simulation.storage import CLAIMS, VOLUMES

_FATES = [fate for fate in Fate if fate is not Fate.FINE]


class Faults:
    def __init__(self, world, churn, replicas):
        self._world, self._rng, self._churn = world, world.rng, churn
        self._wanted = replicas
        self._over = False
        self._outages = {}  # By link: until when, and what becomes of requests.
        rng = self._rng
        self._fates = rng.sample(_FATES, rng.randint(1, len(_FATES)))
        self._odds = rng.choice((0.03, 0.15, 0.4))
        self._lease_odds = rng.choice((0, 0.03, self._odds))
        self._meddling = rng.choice((0, 0.2, 0.5))
        kinds = [self.cut_watch, self.silence_watch, self.lag_watch, self.expire_watch, self.outage]
        kinds += [self.step_server_clock, self.step_own_clock, self.pause, self.crash, self.shut_down]
        kinds += [self.block_reviews] if world.settings.webhook else []
        self._review_odds = rng.choice((0, 0, 0.2)) if world.settings.webhook else 0
        self._unreachable_until = {}  # By replica: the API server cannot call it.
        world.admission.delay = self._review_delay
        self._kinds = rng.sample(kinds, rng.randint(2, len(kinds))) + [self.pause] * (replicas > 1)
        world.meddle = self._meddle
        self.replace_replicas()

    def step(self):
        if replicas := self._world.replicas:
            leaders = [replica for replica in replicas if replica.leads]
            replica, fault = self._rng.choice(replicas + leaders), self._rng.choice(self._kinds)
            self._world.note(f"{fault.__name__} {replica.name}")
            fault(replica)

    def end(self):
        self._over = True
        for replica in self._world.replicas:
            replica.link.lag.clear()
            self._world.loop.thaw(replica)

    def replace_replicas(self):
        while len(self._world.replicas) < self._wanted:
            replica = self._world.start()
            replica.link.fate = self._fate
            if self.lag_watch in self._kinds and not self._over and self._rng.random() < 0.4:
                self.lag_watch(replica)

    def cut_watch(self, replica):
        replica.link.break_watches(self._resource())

    def silence_watch(self, replica):
        replica.link.break_watches(self._resource(), silently=True)

    def lag_watch(self, replica):
        replica.link.troubled_at = self._world.loop.now
        replica.link.lag[self._resource()] = self._rng.choice((0, 0.5, 3, 15, 60))

    def expire_watch(self, replica):
        self._world.store.compact()
        self.cut_watch(replica)

    def outage(self, replica):
        fate = self._rng.choice((Fate.NO_CONNECTION, Fate.LOST_REQUEST, Fate.LOST_REPLY, Fate.LANDS_LATE, Fate.ERROR))
        self._outages[replica.link] = (self._world.loop.now + self._rng.uniform(1, 22), fate)
        if self._rng.random() < 0.5:
            replica.link.break_watches(silently=fate is not Fate.NO_CONNECTION)

    def block_reviews(self, replica):
        self._unreachable_until[replica] = self._world.loop.now + self._rng.uniform(1, 22)

    def step_server_clock(self, replica):
        self._world.store.step_clock(self._rng.choice((-3600, -7.3, 4.6, 3600)))

    def step_own_clock(self, replica):
        replica.wall_skew += self._rng.uniform(-7200, 7200)

    def pause(self, replica):
        seconds = self._rng.choice((1.5, 8, 13, 17, 17))
        if not replica.link.dead:  # One that was killed this instant would outlast the call that replaces it.
            replica.pause(seconds)

    def crash(self, replica):
        replica.kill()
        self._world.loop.outside(self._rng.uniform(0.1, 10), self.replace_replicas)

    def shut_down(self, replica):
        replica.service.stop()
        replica.task.add_done_callback(lambda task: self._world.loop.outside(1, self.replace_replicas))

    def _review_delay(self, replica):
        if not self._over and self._world.loop.now < self._unreachable_until.get(replica, 0):
            return None
        if not self._over and self._rng.random() < self._review_odds:
            return self._rng.choice((None, 0.5, 1.9, 3, 15))
        return 0.001 + self._rng.random() * self._world.latency

    def _resource(self):
        return self._rng.choice(("pods", "nodes") * 3 + (CLAIMS, VOLUMES))

    def _fate(self, call):
        if self._over:
            return Fate.FINE
        until, fate = self._outages.get(call.sender, (0, None))
        if self._world.loop.now < until:
            return fate
        if call.action == "binding" and self._rng.random() < self._meddling / 3:
            return self._rng.choice((Fate.LANDS_LATE, Fate.LANDS_LATE, Fate.LOST_REPLY))
        is_often_hit = call.resource in ("pods", "nodes") or call.method == "PATCH"
        odds = self._lease_odds if call.resource == "leases" else self._odds if is_often_hit else 0.02
        return self._rng.choice(self._fates) if self._rng.random() < odds else Fate.FINE

    def _meddle(self, call):
        """Races are rare by chance, so aim changes and faults at requests that are on their way."""
        if call.resource == "pods" and call.method != "GET" and self._rng.random() < self._meddling:
            self._world.loop.outside(self._rng.choice((0, 0, 0.005, 0.5)), self._race_with, call)
        elif call.resource == VOLUMES and call.method != "GET" and self._rng.random() < self._meddling / 2:
            self._world.loop.outside(0, self._churn.storage.take_for_another, call.name)

    def _race_with(self, call):
        churn, pod = self._churn, self._world.store.pods.get(call.name)
        if self._over or pod is None:
            return
        node = call.body["target"]["name"] if call.action == "binding" else host_of(pod)
        races = [lambda: churn.edit_pod(call.name), lambda: churn.edit_node(node)]
        if call.action == "binding":
            races += [lambda: churn.add_rival(pod), lambda: churn.add_rival(pod), self.step]
        elif call.removes_pod:
            races += [lambda: churn.replace_pod(pod), lambda: churn.replace_pod(pod), self.step]
        self._rng.choice([*races, churn.pause] if host_of(pod) else races)()
