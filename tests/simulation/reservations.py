"""The fourth promise: a job that fits once others end does start, and no room is held for one that cannot."""

from collections import defaultdict
from typing import NamedTuple

from tests.simulation import objects, on_call, rules
from tests.simulation.broken import hold
from tests.simulation.objects import (
    GANG,
    GANG_MINIMUM,
    NOT_READY,
    RACK,
    UNREACHABLE,
    edited,
    host_of,
    is_finished,
    is_terminating,
    name_of,
    uid_of,
    zone_of,
)

LONGEST_JOB = 5.0
STARTS_WITHIN = 150.0  # Those ahead of it get their turns first, and a new leader may have to take over.
RESUMED_AFTER = 30.0  # A job that has chosen its victims waits for the end of a pause.
_ANYWHERE = [objects.toleration(key) for key in ("drain", "spot", NOT_READY, UNREACHABLE)]


class Held(NamedTuple):
    """One reservation, as a replica has it."""

    hosts: dict  # By the UID of each pod.
    ahead_of: object  # Tells from a UID whether that pod is behind the waiter in the queue.


def may_end(pod):
    is_replaced = any(owner["kind"] == "ReplicaSet" for owner in pod["metadata"].get("ownerReferences", ()))
    return rules.in_scope(pod, "all") and (is_terminating(pod) or not is_replaced)


def check_held(held, pods, nodes, preempt):
    """`pods` are by UID, and `nodes` by name. Each of the waiter's pods must fit beside those that stay for good."""
    staying = defaultdict(list)
    waiting = [pods.get(uid) for uid in held.hosts]
    hold(all(pod and rules.awaits_node(pod) for pod in waiting), f"room is held for {held.hosts}, who do not all wait")
    first = waiting[0]
    for other in pods.values():
        is_victim = rules.may_preempt(first) and rules.priority(other) < rules.priority(first)
        if not (may_end(other) or (is_victim and rules.in_scope(other, preempt))):
            staying[host_of(other)].append(other)
    for pod in waiting:
        host = held.hosts[uid_of(pod)]
        hold(
            host in nodes and rules.fits(pod, nodes[host], staying[host]),
            f"room is held for {name_of(pod)} on {host}, where it cannot fit: {[*map(name_of, staying[host])]} stay",
        )
        staying[host].append(pod)
    if rules.gang_of(first):
        lack = rules.gang_lacks(first, pods.values())
        hold(len(waiting) <= max(lack, 1), f"room is held for {len(waiting)} of a gang that lacks {lack}")
    if RACK in first["metadata"].get("annotations", {}):
        zones = {zone_of(nodes[host]) for host in held.hosts.values()}
        hold(len(zones) == 1, f"room is held for the gang of {name_of(first)} in {zones}")


class Contest:
    """A large job against a stream of small ones. Every pod that may end does so within seconds."""

    def __init__(self, world):
        self._world, self._store, self._rng = world, world.store, world.rng
        self._priority = max([0, *map(rules.priority, self._store.pods.values())])
        self._count = 0
        self._ending = set()

    def play(self):
        world, store, rng = self._world, self._store, self._rng
        self._feed()
        world.run(0.3)
        if not (job := self._large_job()):
            return
        world.note(f"a large job comes: {job}")
        for pod in job:
            store.create("pods", pod)
        began, restart_at = world.loop.now, rng.choice((rng.uniform(0, 6), None, None))
        while not all(host_of(store.pods.get(name_of(pod), job[0])) for pod in job) and self._may_start(job):
            waited = world.loop.now - began
            hold(waited < STARTS_WITHIN, f"{name_of(job[0])} fits once others end, and has starved for {waited:.0f} s")
            if (
                restart_at is not None
                and waited > restart_at
                and (leaders := [it for it in world.replicas if it.leads])
            ):
                restart_at = None
                world.note(f"{leaders[0].name} is restarted")
                leaders[0].service.stop()
                leaders[0].task.add_done_callback(lambda task: world.loop.outside(0.1, world.start))
            if waited > RESUMED_AFTER and on_call.is_holding(store):
                on_call.resume(store)
            self._feed()
            world.run(0.25)

    def _large_job(self):
        """As large as fits."""
        rng = self._rng
        size, spec = rng.choice((1, 1, 2, 3)), {"tolerations": _ANYWHERE, "priority": self._priority}
        spec |= rng.choice(({}, {"preemptionPolicy": "Never"}))
        labels = {GANG: "large", GANG_MINIMUM: str(size)} if size > 1 else {}
        annotations = rng.choice(({}, {RACK: "zone"})) if labels else {}
        for cpu in range(6, 1, -1):
            job = [objects.pod(f"large-{i}", cpu, labels, **spec) for i in range(size)]
            if self._fits(job := [edited(pod, "metadata", annotations=annotations) for pod in job]):
                return job
        return []

    def _may_start(self, job):
        return all(name_of(pod) in self._store.pods for pod in job) and self._fits(job)

    def _fits(self, job):
        lasting = [pod for pod in self._store.pods.values() if not (may_end(pod) or is_finished(pod))]
        seats = defaultdict(int)
        for name, node in self._store.nodes.items():
            # Another scheduler's nominee keeps its room for as long as it exists.
            there = [pod for pod in lasting if host_of(pod) == name] + [
                pod
                for pod in self._store.pods.values()
                if not (rules.is_ours(pod) or host_of(pod)) and pod["status"].get("nominatedNodeName") == name
            ]
            seats[(job[0]["metadata"]["annotations"] and zone_of(node)) or ""] += rules.seats(job[0], node, there)
        return max(seats.values(), default=0) >= len(job)

    def _feed(self):
        store, rng = self._store, self._rng
        for pod in list(store.pods.values()):
            if host_of(pod) and may_end(pod) and uid_of(pod) not in self._ending and "large" not in name_of(pod):
                self._ending.add(uid_of(pod))
                seconds = min(rng.uniform(1, LONGEST_JOB), pod["spec"].get("activeDeadlineSeconds", LONGEST_JOB))
                self._world.loop.outside(seconds, self._end, pod)
        waiting = sum(name.startswith("small-") and not host_of(pod) for name, pod in store.pods.items())
        for _ in range(4 - waiting if self._count else 12):
            self._count += 1
            spec = {"tolerations": _ANYWHERE, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
            spec |= {"priority": self._priority - rng.choice((0, 0, 1)), "preemptionPolicy": "Never"}
            spec |= {"activeDeadlineSeconds": rng.randint(1, 6)} if rng.random() < 0.5 else {}
            store.create("pods", objects.pod(f"small-{self._count}", 1, **spec))

    def _end(self, pod):
        if uid_of(self._store.pods.get(name_of(pod), {"metadata": {"uid": ""}})) == uid_of(pod):
            self._store.remove("pods", name_of(pod))
