"""A scheduler with the API server's part played by hand."""

from random import Random

from msgspec.structs import replace

from scheduler.advice.message import unschedulable_message
from scheduler.model.gang import MINIMUM_LABEL, NAME_LABEL
from scheduler.model.kinds import KINDS
from scheduler.placement.outcomes import Rejection
from scheduler.placement.preemption.victims import Preempt
from scheduler.placement.profile import DEFAULT_PROFILE
from scheduler.placement.scheduler import Scheduler
from scheduler.placement.schedulers import RESERVE_AFTER_SECONDS, Schedulers
from scheduler.placement.state.cluster import Cluster
from tests.e2e.support import build

KIND_NAMED = {kind.name: kind for kind in KINDS}


def record(manifest):
    return KIND_NAMED[manifest["kind"]].convert(manifest)


def nodes(names, cpu="4"):
    return [build.node(name, cpu=cpu) for name in names]


def running(name, node, cpu, priority=0, started=0, **options):
    status = {"phase": "Running", "startTime": f"2025-01-01T00:00:{started:02}Z"}
    return build.pod(name, cpu=cpu, nodeName=node, priority=priority, **options) | {"status": status}


def nominee(name, node, cpu, priority, **options):
    options = {"schedulerName": "default-scheduler"} | options
    return build.pod(name, cpu=cpu, priority=priority, **options) | {"status": {"nominatedNodeName": node}}


def budget(app, allowed, **status):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app},
        "spec": {"selector": {"matchLabels": {"app": app}} if app else {}},
        "status": {"disruptionsAllowed": allowed, **status},
    }


def members(gang, count, minimum=None, first=0, **options):
    labels = {"app": gang, NAME_LABEL: gang, MINIMUM_LABEL: str(minimum or count)}
    return [build.pod(f"{gang}-{i}", labels=labels, **options) for i in range(first, first + count)]


class Stage:
    def __init__(self, *manifests, preempt=Preempt.OWN, profile=DEFAULT_PROFILE, reserve_after=RESERVE_AFTER_SECONDS):
        self.cluster, self.now = Cluster(), 0.0
        schedulers = Schedulers({"podberth": profile}, preempt, "kube-system", reserve_after)
        self.scheduler = Scheduler(self.cluster, schedulers, Random(0), unschedulable_message)
        self.told = {}  # The last diagnosis, by name.
        self.victims = []  # The names of all victims so far.
        self.searches = 0
        self.put(*manifests)

    def put(self, *manifests):
        for item in map(record, manifests):
            if diagnosis := self.scheduler.put(item, self.now):
                self.told[item.name] = diagnosis
        return self

    def pod(self, name):
        return self.cluster.unbound.get(f"default/{name}") or self.cluster.placed[f"default/{name}"]

    def change(self, name, **fields):
        self.scheduler.put(replace(self.pod(name), **fields), self.now)
        return self

    def delete(self, *names):
        for name in names:
            self.scheduler.remove(self.pod(name), self.now)
            self.told.pop(name, None)
        return self

    def run(self, seconds=0):
        """Decide until there is nothing left to do."""
        self.now += seconds
        for _ in range(100_000):
            outcome = self.scheduler.step(self.now)
            if isinstance(outcome, Rejection):
                self.searches += outcome.searched
                self.told |= {pod.name: outcome.diagnosis_for(pod) for pod in outcome.to_tell}
                for preemption in outcome.pending.preemptions if outcome.pending else ():
                    self.victims += [victim.name for victim in preemption.victims]
            if not self.scheduler.busy:
                return self
        raise AssertionError("the scheduler never comes to rest")

    def booking(self, name):
        return self.scheduler.bookings[f"default/{name}"]

    def bind(self, *names):
        """By default, all that is booked."""
        for name in names or list(self.booked):
            assert self.scheduler.bookings.confirm(self.booking(name))
            self.change(name, node_name=self.booking(name).node.name)
        return self

    @property
    def booked(self):
        return {booking.pod.name: booking.node.name for booking in self.scheduler.bookings.values()}

    def standing(self, name):
        return self.scheduler.reviews.planner.standings.get(f"default/{name}")

    @property
    def held(self):
        """The nodes, by the name of each pod or gang."""
        reservations = self.scheduler.state.reservations.of.values()
        return {it.waiter.name.rpartition("/")[2]: sorted(it.pods_on) for it in reservations}

    @property
    def nominated(self):
        return {name: it.nominated_node for name, it in self.told.items() if it.nominated_node}
