"""What podberth shares a cluster with: a second scheduler whose view lags, and the built-in taint controller."""

import math
from collections import defaultdict

from tests.simulation import rules, topology
from tests.simulation.admission import Write
from tests.simulation.objects import (
    condition,
    host_of,
    is_finished,
    is_terminating,
    name_of,
    uid_of,
    with_condition,
)

MARK = {
    "type": "DisruptionTarget",
    "status": "True",
    "reason": "DeletionByTaintManager",
    "message": "Taint manager: deleting due to NoExecute taint",
}


class SecondScheduler:
    """It counts its own decisions at once, and podberth's only when its watch shows them. It ignores nominations."""

    def __init__(self, world, lag):
        self.failure_odds = 0  # That a later step of admission refuses a Binding that podberth has admitted.
        self._world, self._store, self._rng, self._lag = world, world.store, world.rng, lag
        self._view = {"pods": {}, "nodes": {}}
        self._assumed = {}  # Node names, by UID.
        self._backing_off = set()
        for resource in self._view:
            world.store.listeners[resource].append(lambda change, resource=resource: self._later(resource, change))

    def outstanding(self):
        for pod in filter(_waits, self._store.pods.values()):
            if _feasible(pod, self._store.nodes, self._store.pods, {}):
                yield f"{name_of(pod)} fits, and the second scheduler has not been able to bind it"

    def _later(self, resource, change):
        self._world.loop.outside(self._lag, self._see, resource, change)

    def _see(self, resource, change):
        if change.new:
            self._view[resource][name_of(change.new)] = change.new
        else:
            del self._view[resource][name_of(change.old)]
        self._schedule()

    def _schedule(self):
        pods, nodes = self._view["pods"], self._view["nodes"]
        waiting = [it for it in pods.values() if _waits(it) and uid_of(it) not in {*self._assumed, *self._backing_off}]
        for pod in sorted(waiting, key=lambda it: -rules.priority(it)):
            if feasible := _feasible(pod, nodes, pods, self._assumed):
                self._bind(pod, self._rng.choice(feasible))
            elif (stored := self._stored(pod)) and _waits(stored) and not condition(stored, "PodScheduled"):
                told = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
                self._store.update("pods", with_condition(stored, told))

    def _bind(self, pod, node_name):
        self._assumed[uid_of(pod)] = node_name
        metadata = {"name": name_of(pod), "uid": uid_of(pod)}
        write = Write("Binding", {"metadata": metadata, "target": {"name": node_name}})

        def store(is_admitted):
            write.is_over = True
            stored = self._stored(pod)
            if is_admitted and stored and _waits(stored) and self._rng.random() >= self.failure_odds:
                self._world.note(f"the second scheduler binds {name_of(pod)} to {node_name}")
                self._store.bind(stored, node_name)
            else:
                del self._assumed[uid_of(pod)]
                self._backing_off.add(uid_of(pod))
                self._world.loop.outside(self._rng.choice((1, 4, 10)), self._retry, pod)

        def after_review(is_admitted):
            self._world.loop.outside(self._rng.choice((0.002, 0.002, 0.3, 3)), store, is_admitted)

        self._world.admission.ask(write, after_review)

    def _retry(self, pod):
        self._backing_off.remove(uid_of(pod))
        self._schedule()

    def _stored(self, pod):
        stored = self._store.pods.get(name_of(pod))
        return stored if stored and uid_of(stored) == uid_of(pod) else None


def _waits(pod):
    is_held = pod["spec"].get("schedulingGates") or pod["spec"].get("volumes") or is_terminating(pod)
    return not (rules.is_ours(pod) or host_of(pod) or is_held)


def _feasible(pod, nodes, pods, assumed):
    placed = defaultdict(list)
    for other in pods.values():
        if not is_finished(other):
            placed[host_of(other) or assumed.get(uid_of(other))].append(other)
    return [
        name
        for name, node in nodes.items()
        if rules.fits(pod, node, placed[name]) and not topology.objection(pod, node, nodes, placed)
    ]


class BuiltInController:
    """It keeps a pod's first deadline, tries five times, and comes back only when the taints or tolerations change."""

    def __init__(self, world):
        self.deleted = []  # The names of the pods.
        self._world, self._store = world, world.store
        self._timers = {}  # By UID.
        world.store.listeners["nodes"].append(self._on_node)
        world.store.listeners["pods"].append(self._on_pod)

    def _on_node(self, change):
        before, after = (rules.taints_of(node, "NoExecute") if node else [] for node in (change.old, change.new))
        for pod in list(self._store.pods.values()) if change.new and before != after else ():
            if host_of(pod) == name_of(change.new):
                self._judge(pod)

    def _on_pod(self, change):
        before, after = (pod and (host_of(pod), pod["spec"].get("tolerations")) for pod in (change.old, change.new))
        if after and after != before:
            self._judge(change.new)

    def _judge(self, pod):
        node, uid = self._store.nodes.get(host_of(pod)), uid_of(pod)
        stays = [rules.stay(pod, taint) for taint in (rules.taints_of(node, "NoExecute") if node else ())]
        stay = min(stays, default=math.inf)
        if stay in (0, math.inf) and uid in self._timers:
            self._timers.pop(uid).cancel()
        if stay < math.inf and uid not in self._timers:
            self._timers[uid] = self._world.loop.outside(stay + 0.001, self._try, pod, 5)

    def _try(self, pod, tries):
        self._timers.pop(uid_of(pod), None)

        def current():
            stored = self._store.pods.get(name_of(pod))
            return stored if stored and uid_of(stored) == uid_of(pod) else None

        def then(is_admitted):
            if is_admitted and (stored := current()):
                self._world.note(f"the built-in controller deletes {name_of(pod)}")
                self.deleted.append(name_of(pod))
                marked = self._store.update("pods", with_condition(stored, MARK))
                self._store.delete_pod(marked, self._world.server.grace())
            elif tries > 1:
                self._world.loop.outside(0.01, self._try, pod, tries - 1)

        if stored := current():
            self._world.admission.ask(Write("Pod", with_condition(stored, MARK)), then)
