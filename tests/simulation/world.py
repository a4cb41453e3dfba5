"""A simulated cluster with replicas of the real `Service` in it."""

import contextlib
import contextvars
import logging
import math
from dataclasses import replace
from random import Random

import structlog

from scheduler.kube.clock import Clock
from scheduler.kube.lease import LeaseSettings
from scheduler.model.gang import gang_of
from scheduler.placement.profile import DEFAULT_PROFILE
from scheduler.service.service import Service
from scheduler.service.settings import Settings, WebhookSettings
from tests.simulation import on_call
from tests.simulation.admission import Admission
from tests.simulation.broken import Broken
from tests.simulation.checker import Checker
from tests.simulation.link import Link
from tests.simulation.loop import PROCESS, VirtualLoop
from tests.simulation.objects import host_of
from tests.simulation.reservations import Held
from tests.simulation.rest import outstanding
from tests.simulation.server import Server
from tests.simulation.store import EPOCH, Store

LEASE = LeaseSettings("podberth", "podberth")
WEBHOOK = WebhookSettings("simulated", 0)  # `Admission` hands the reviews over, with no server between.
MAX_STEP_WORK = 60_000  # As `Cluster.work` counts it, in about microseconds: nothing may hold the loop for 0.1 s.
_SILENT = structlog.make_filtering_bound_logger(logging.CRITICAL)


class Replica:
    def __init__(self, world, name):
        self.name = name
        self.wall_skew = 0.0
        self.may_fail = False
        self._world = world
        loop, booted = world.loop, world.rng.uniform(1, 100_000)
        clock = Clock(lambda: loop.now + booted, lambda: EPOCH + loop.now + self.wall_skew)
        self.link = Link(world, name, clock)
        wrapper = structlog.make_filtering_bound_logger(logging.INFO) if world.trace else _SILENT
        log = wrapper(structlog.ReturnLogger(), [self._narrate], {})
        settings = replace(world.settings, identity=name)
        self.service = Service(self.link, self.link, clock, settings, log, Random(world.rng.random()))
        self._cluster, self._work, self._bookings = self.service.context.cluster, 0, {}
        self._reservations, self._was_reviewing = {}, False
        self._context = contextvars.Context()
        self._context.run(PROCESS.set, self)
        self._reviews = set()
        self.task = loop.create_task(self.service.run(), context=self._context.copy())
        self.task.add_done_callback(self._on_exit)

    @property
    def leads(self):
        return self.service.context.leads()

    def held(self):
        """Its reservations."""
        return list(map(self._as_held, self.service.scheduling.scheduler.state.reservations.of.values()))

    def spawn(self, function, *arguments):
        if not self.link.dead:
            task = self._world.loop.create_task(function(*arguments), context=self._context.copy())
            self._reviews.add(task)
            task.add_done_callback(self._on_reviewed)

    def pause(self, seconds):
        self.link.troubled_at = self._world.loop.now
        self._world.loop.freeze(self)
        self._world.loop.outside(seconds, self._world.loop.thaw, self)

    def kill(self):
        """As SIGKILL does: requests that are out still land, and nothing more is sent."""
        self.link.dead = True
        self._world.loop.thaw(self)
        self.task.cancel()

    def after_step(self):
        """Bound the step's work, and show the checker what it has booked and held. None of that is on the wire."""
        if work := self._cluster.work - self._work:
            self._work += work
            if work > MAX_STEP_WORK:
                self._world.loop.fail(Broken(f"{self.name} did {work} units of work in one step of its loop"))
            before, self._bookings = self._bookings, dict(self.service.scheduling.scheduler.bookings)
            hosts = {uid: booking.node.name for uid, booking in self._bookings.items()}
            hosts |= {
                uid: self._cluster.placed[uid].node_name for uid in self.service.scheduling.scheduler.foreign.booked
            }
            if new := [uid for uid, booking in self._bookings.items() if before.get(uid) is not booking]:
                self._world.on_booked(self.link, hosts, new)
            scheduler = self.service.scheduling.scheduler
            known, self._reservations = self._reservations, dict(scheduler.state.reservations.of)
            for key, reservation in self._reservations.items():
                if known.get(key) is not reservation and not self._was_reviewing:  # Or it rests on an earlier view.
                    self._world.on_held(self.link, self._as_held(reservation))
            self._was_reviewing = scheduler.reviews.is_under_way

    def _as_held(self, reservation):
        places = self.service.scheduling.scheduler.state.reservations.places

        def is_ahead_of(uid):
            pod = self._cluster.unbound.get(uid)
            return places[reservation.waiter.key] < places.get(uid, places.get(pod and gang_of(pod), math.inf))

        return Held({pod.uid: host for host, pods in reservation.pods_on.items() for pod in pods}, is_ahead_of)

    def _on_reviewed(self, task):
        self._reviews.remove(task)
        if not task.cancelled() and task.exception():
            self._world.loop.fail(task.exception())

    def _on_exit(self, task):
        self.link.dead = True
        for review in self._reviews:
            review.cancel()
        self._world.replicas.remove(self)
        if not task.cancelled() and task.exception() and not self.may_fail:
            self._world.loop.fail(task.exception())

    def _narrate(self, logger, level, entry):
        self._world.note(f"{self.name} logs {entry}")
        raise structlog.DropEvent


class World(contextlib.AbstractContextManager):
    """`trace` is called with each line of the history. Other keywords are podberth's `Settings`."""

    def __init__(self, seed=0, *, trace=None, checked=True, lease=LEASE, **settings):
        self.rng = Random(seed)
        self.trace = trace
        self.latency = 0.004
        self.cache_age = 0.0  # Of a list that need not be consistent.
        self.settings = Settings({"podberth": DEFAULT_PROFILE}, "podberth", "", lease, **settings)
        self.loop = VirtualLoop()
        self.store = Store(self.loop)
        self.server = Server(self.store)
        self.checker = Checker(self.store, self.settings) if checked else None
        self.admission = Admission(self)
        self.second_scheduler = None
        self.replicas = []
        self.calls = []
        self.meddle = lambda call: None  # Hears of each request as it leaves.
        self._started = 0

    def __exit__(self, failed, *_):
        self.checker = self.trace = None
        for replica in self.replicas:
            replica.kill()
        with contextlib.suppress(Exception if failed else ()):
            self.loop.run_for(0)

    def start(self):
        self._started += 1
        self.replicas.append(Replica(self, f"replica-{self._started}"))
        return self.replicas[-1]

    def run(self, seconds):
        self.loop.run_for(seconds)

    def run_to(self, moment):
        self.loop.run_for(moment - self.loop.now)

    def come_to_rest(self, within, *, preempting=False):
        """The third promise."""
        began = self.loop.now
        while left := next(self._outstanding(preempting), None):
            if (waited := self.loop.now - began) > within:
                raise Broken(f"{waited:.0f} s after the last fault, {left}")
            if on_call.is_holding(self.store):
                on_call.resume(self.store)
            self.run(1 + waited / 10)

    def hosts(self):
        return {name: host_of(pod) for name, pod in self.store.pods.items()}

    def writes(self, since=0):
        """All but those to the Lease."""
        return [
            call for call in self.calls if call.method != "GET" and call.resource != "leases" and call.sent_at >= since
        ]

    def evictions(self):
        """When each pod's eviction was sent, by name."""
        return {call.name: call.sent_at for call in self.calls if call.removes_pod and call.status == 200}

    def note(self, words):
        if self.trace:
            self.trace(f"{self.loop.now:9.4f}  {words}")

    def on_send(self, call, fate):
        self.calls.append(call)
        if self.trace:
            self.note(f"{call} is sent: {fate.name}")
        self._check(Checker.on_send, call)
        self.meddle(call)

    def on_booked(self, link, hosts, new):
        self._check(Checker.on_booked, link, hosts, new)

    def on_held(self, link, held):
        self._check(Checker.on_held, link, held)

    def on_review(self, replica, write):
        self._check(Checker.on_review, replica, write)

    def on_answer(self, replica, write, response):
        if not write.dry_run:
            self.note(f"{replica.name} answers {response} to {write.kind} {write.item['metadata']['name']}")
        self._check(Checker.on_answer, replica, write, response)

    def on_unsent(self, call):
        self._check(Checker.on_unsent, call)

    def on_land(self, call, *, changed):
        if self.trace:
            self.note(f"{call} lands: {call.status}")
        if changed:
            self._check(Checker.on_stored, call)

    def _outstanding(self, preempting):
        held = [each for replica in self.replicas if replica.leads for each in replica.held()]
        yield from outstanding(self.store, self.settings, held, preempting=preempting)
        yield from self.second_scheduler.outstanding() if self.second_scheduler else ()

    def _check(self, step, *arguments):
        try:
            if self.checker:
                step(self.checker, *arguments)
        except Broken as failure:  # Not through podberth's own code, which could swallow it.
            self.loop.fail(failure)
