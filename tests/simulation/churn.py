"""What users, controllers and other schedulers do to a cluster."""

from tests.simulation import objects, on_call, rules, storage
from tests.simulation.objects import (
    GANG,
    GANG_MINIMUM,
    HOST,
    NOT_READY,
    RACK,
    UNREACHABLE,
    edited,
    host_of,
    name_of,
    taint,
    toleration,
)

NODE_NAMES = [f"n{number}" for number in range(4)]
POD_NAMES = [f"p{number}" for number in range(20)]  # Few, so that namesakes are common.
GANG_POD_NAMES = [f"g{number}" for number in range(10)]
ZONES = ("east", "west")
TAINTS = (
    taint("drain"),
    taint("drain", value="hard"),
    taint("spot"),
    taint(NOT_READY),
    taint(UNREACHABLE),
    taint("spot", "NoSchedule"),
)
SECONDS = (None, None, -1, 0, 1, 3, 3, 8, 8, 20, 3600)
MANAGERS = ("kubectl-taint", "kube-controller-manager", "kubelet")
BUDGETS = "poddisruptionbudgets"


class Churn:
    def __init__(self, world):
        self._world, self._store, self._rng = world, world.store, world.rng
        self._priorities = self._rng.choice(((0,), (0, 0, 0, 10), (-5, 0, 10, 20)))
        self._gang_odds = self._rng.choice((0, 0.06))
        self._claim_odds = self._rng.choice((0, 0, 0.3, 0.7))
        self._spread_odds = self._rng.choice((0, 0.5))
        self._topology_keys = self._rng.choice(((HOST,), (HOST, "zone")))
        self._pause_odds = self._rng.choice((0, 0, 0.04))
        self._lasting_odds = self._rng.choice((0, 0.3, 0.7))
        self._foreign_odds = 0.4 if world.second_scheduler else 0.12
        self.storage = storage.Storage(world)
        self.storage.refusal_odds = 0.2
        self.node_edits = [self.toggle_taint] * 5 + [self.swap_failure, self.renew_taints, self.relabel, self.beat]
        self.node_edits += [self.cordon, self.resize, self.replace_node]
        self.pod_edits = [self.delete_pod, self.replace_pod, self.retolerate, self.run_pod, self.run_pod]
        self.pod_edits += [self.finish_pod, self.refuse_pod, self.bind_for_another, self.nominate_for_another]

    def populate(self):
        for name in NODE_NAMES[: self._rng.randint(1, 4)]:
            self.add_node(name)
            for _ in range(self._rng.randint(0, 3) if self._claim_odds else 0):
                self.storage.add_volume(name)
        for name in POD_NAMES[: self._rng.randint(0, 8)]:
            self.add_pod(name)
        self._store.create(BUDGETS, objects.budget("web", {"app": "web"}, 1))

    def step(self):
        rng, store, roll = self._rng, self._store, self._rng.random()
        if on_call.is_holding(store) and rng.random() < 0.1:
            self._world.note("resume")
            on_call.resume(store)
        elif rng.random() < self._pause_odds:
            self.pause()
        elif rng.random() < self._claim_odds / 5:
            self.storage.add_volume(rng.choice(NODE_NAMES)) if roll < 0.6 else self.storage.remove_something()
        elif roll < 0.35:
            name = rng.choice(NODE_NAMES)
            self.edit_node(name) if name in store.nodes else self.add_node(name)
        elif roll < 0.35 + self._gang_odds:
            self.add_gang()
        elif roll < 0.95:
            name = rng.choice(POD_NAMES)
            self.edit_pod(name) if name in store.pods else self.add_pod(name)
        else:
            self.allow_disruptions(rng.randint(0, 2))

    def end(self):
        self.storage.refusal_odds = 0
        if self._world.second_scheduler:
            self._world.second_scheduler.failure_odds = 0
        self.allow_disruptions(1000)

    def pause(self):
        if self._pause_odds:
            self._world.note("podberth pause")
            on_call.pause(self._store)

    def edit_node(self, name):
        self._apply(self.node_edits, self._store.nodes.get(name))

    def edit_pod(self, name):
        self._apply(self.pod_edits, self._store.pods.get(name))

    def allow_disruptions(self, count):
        self._store.update(BUDGETS, edited(self._store.objects[BUDGETS]["web"], "status", disruptionsAllowed=count))

    def add_node(self, name):
        rng = self._rng
        taints = rng.sample(TAINTS, rng.random() < 0.3)
        node = objects.node(name, rng.randint(2, 6), rng.choice((3, 110)), {"zone": rng.choice(ZONES)}, taints)
        self._world.note(f"add {node}")
        self._store.create("nodes", node)

    def add_pod(self, name):
        self._create(self._some_pod(name))

    def add_rival(self, pod):
        """It wants the same room, and goes first."""
        spec = {key: pod["spec"][key] for key in ("tolerations", "nodeSelector") if key in pod["spec"]}
        self._create(objects.pod(self._rng.choice(POD_NAMES), 2, priority=max(self._priorities), **spec))

    def add_gang(self):
        """Its members are alike, and arrive apart. Some may never come."""
        rng, size = self._rng, self._rng.randint(2, 5)
        labels = {GANG: f"gang-{self._store.version}-{rng.getrandbits(16)}", GANG_MINIMUM: str(rng.randint(2, size))}
        spec = {"priority": rng.choice(self._priorities), "tolerations": [self._some_toleration() for _ in range(3)]}
        cpu = rng.randint(1, 2)
        if "zone" in self._topology_keys and rng.random() < 0.5:
            spec["affinity"] = objects.affinity("podAffinity", {GANG: labels[GANG]}, "zone")
        annotations = {RACK: "zone"} if "affinity" not in spec and rng.random() < 0.4 else {}
        storage_class = rng.random() < self._claim_odds and rng.choice((storage.LOCAL, storage.ZONAL))
        for name in rng.sample(POD_NAMES + GANG_POD_NAMES, size):
            spec |= storage.mounting(self.storage.add_claim(storage_class)) if storage_class else {}
            pod = edited(objects.pod(name, cpu, labels, **spec), "metadata", annotations=annotations)
            self._world.loop.outside(rng.choice((0, 0, 2)), self._create, pod)

    def toggle_taint(self, node):
        taints, chosen = node["spec"]["taints"], self._rng.choice(TAINTS)
        if taints and self._rng.random() < 0.55:
            gone = self._rng.choice(taints)
            self._set_taints(node, [each for each in taints if each is not gone])
        else:
            others = [each for each in taints if (each["key"], each["effect"]) != (chosen["key"], chosen["effect"])]
            self._set_taints(node, [*others, chosen])

    def swap_failure(self, node):
        taints = node["spec"]["taints"]
        swapped = taint(UNREACHABLE if taint(NOT_READY) in taints else NOT_READY)
        self._set_taints(node, [*(each for each in taints if each["key"] not in (NOT_READY, UNREACHABLE)), swapped])

    def renew_taints(self, node):
        self._set_taints(node, [])
        self._set_taints(node, node["spec"]["taints"])

    def relabel(self, node):
        labels = node["metadata"]["labels"] | {"zone": self._rng.choice(ZONES)}
        self._store.update("nodes", edited(node, "metadata", labels=labels), self._rng.choice(MANAGERS))

    def beat(self, node):
        self._store.update("nodes", edited(node, "status", heartbeat=self._store.version))

    def cordon(self, node):
        self._store.update("nodes", edited(node, "spec", unschedulable=self._rng.random() < 0.4), "kubectl")

    def resize(self, node):
        room = node["status"]["allocatable"] | {"cpu": str(self._rng.randint(2, 6))}
        self._store.update("nodes", edited(node, "status", allocatable=room))

    def replace_node(self, node):
        self._store.remove("nodes", name_of(node))
        if self._rng.random() < 0.5:
            self._store.create("nodes", node)

    def nominate_for_another(self, pod):
        if not host_of(pod) and pod["spec"]["schedulerName"] != "podberth":
            self._store.update("pods", edited(pod, "status", nominatedNodeName=self._rng.choice(NODE_NAMES)))

    def delete_pod(self, pod):
        self._store.delete_pod(pod, self._world.server.grace())

    def replace_pod(self, pod):
        self._store.remove("pods", name_of(pod))
        self.add_pod(name_of(pod))

    def retolerate(self, pod):
        """The server lets tolerations be added and their seconds be changed, and nothing else."""
        if GANG in pod["metadata"]["labels"]:
            return  # The checker's count of seats needs members that are alike.
        tolerations = [
            {
                key: value
                for key, value in (each | {"tolerationSeconds": self._rng.choice(SECONDS)}).items()
                if value is not None
            }
            if each.get("effect") == "NoExecute"
            else each
            for each in pod["spec"]["tolerations"]
        ]
        tolerations += [self._some_toleration()] if self._rng.random() < 0.5 else []
        self._world.note(f"{name_of(pod)} tolerates {tolerations}")
        self._store.update("pods", edited(pod, "spec", tolerations=tolerations))

    def run_pod(self, pod):
        if not host_of(pod):
            self._store.update("pods", edited(pod, "spec", schedulingGates=[]))
        elif not objects.is_finished(pod):
            pod = objects.with_condition(pod, {"type": "Ready", "status": self._rng.choice(("True", "True", "False"))})
            self._store.update("pods", edited(pod, "status", phase="Running"))

    def finish_pod(self, pod):
        if host_of(pod) and not objects.is_finished(pod):
            self._store.update("pods", edited(pod, "status", phase=self._rng.choice(("Succeeded", "Failed"))))

    def refuse_pod(self, pod):
        """As a kubelet does with a pod that arrives, or that it finds when it restarts."""
        node = self._store.nodes.get(host_of(pod))
        taints = rules.taints_of(node, "NoExecute") if node and not objects.is_finished(pod) else []
        if any(rules.first_toleration(pod, each) is None for each in taints):
            self._store.update("pods", edited(pod, "status", phase="Failed", reason="TaintToleration"))

    def bind_for_another(self, pod):
        if not host_of(pod) and pod["spec"]["schedulerName"] != "podberth":
            self._store.bind(pod, self._rng.choice(NODE_NAMES))

    def _create(self, pod):
        if name_of(pod) not in self._store.pods:
            self._world.note(f"add {pod}")
            self._store.create("pods", pod)

    def _apply(self, edits, item):
        if item:
            edit = self._rng.choice(edits)
            self._world.note(f"{edit.__name__} {name_of(item)}")
            edit(item)

    def _set_taints(self, node, taints):
        self._world.note(f"{name_of(node)} has taints {taints}")
        self._store.set_taints(name_of(node), taints, self._rng.choice(MANAGERS))

    def _some_toleration(self):
        chosen = toleration(self._rng.choice(("drain", "spot", NOT_READY, UNREACHABLE)), self._rng.choice(SECONDS))
        return chosen | {"operator": "Equal", "value": ""} if self._rng.random() < 0.2 else chosen

    def _some_pod(self, name):
        rng = self._rng
        app = rng.choice(("web", "web", "web", "solo", "follower", "port"))
        spec = {"tolerations": [self._some_toleration() for _ in range(rng.choice((0, 2, 4, 6)))]}
        spec["priority"] = rng.choice(self._priorities)
        if rng.random() < 0.15:
            spec["preemptionPolicy"] = "Never"
        key = rng.choice(self._topology_keys)
        if app == "solo":
            spec["affinity"] = objects.affinity("podAntiAffinity", {"app": rng.choice(("solo", "port"))}, key)
        elif app == "follower":
            spec["affinity"] = objects.affinity("podAffinity", {"app": rng.choice(("web", "web", "follower"))}, key)
        elif rng.random() < self._spread_odds:
            spec["topologySpreadConstraints"] = objects.hard_spread({"app": "web"}, key, rng.choice((1, 1, 2)))
        if rng.random() < self._claim_odds:
            spec |= storage.mounting(self.storage.some_claim())
        if rng.random() < 0.25:
            spec["nodeSelector"] = {"zone": rng.choice(ZONES)}
        if rng.random() < self._foreign_odds:
            spec["schedulerName"] = "default-scheduler"
        if (roll := rng.random()) < 0.12:
            spec["nodeName"] = rng.choice(NODE_NAMES)
        elif roll < 0.18:
            spec["schedulingGates"] = [{"name": "hold"}]
        pod = objects.pod(name, rng.choice((1, 1, 2, 3)), {"app": app}, 80 * (app == "port"), **spec)
        if rng.random() < self._lasting_odds:
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": True}
            pod = edited(pod, "metadata", ownerReferences=[owner])
        elif rng.random() < 0.3:
            pod = edited(pod, "spec", restartPolicy="Never", activeDeadlineSeconds=rng.choice((5, 60, 3600)))
        return edited(pod, "metadata", annotations={"kubernetes.io/config.mirror": "1"}) if roll < 0.02 else pod
