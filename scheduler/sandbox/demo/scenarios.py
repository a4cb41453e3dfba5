"""Four things that operators do with taints and affinity every day, one that they do by mistake, and a race."""

import time

from scheduler.sandbox.connection import Object
from scheduler.sandbox.demo.stage import PENDING, Stage
from scheduler.sandbox.nodes import HOSTNAME

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def dedicated_node(stage: Stage) -> None:
    tolerations = [{"key": "role", "value": "master", "effect": "NoSchedule"}]
    selector = {"dedicated": "prod"}
    nodes = {"master": selector, "worker-1": {}, "worker-2": {}}
    with stage.scenario("A dedicated node", nodes):
        stage.taint("master", "role", "master", "NoSchedule")

        stage.step("Deploy 5 replicas with the toleration and the selector")
        stage.deploy("prod", 5, tolerations=tolerations, nodeSelector=selector)
        stage.expect("all 5 are on the dedicated node", lambda: stage.where("prod") == {"master": 5})
        stage.remove_workloads()

        stage.step("Now with the selector alone")
        stage.deploy("prod", 5, nodeSelector=selector)
        stage.expect("all 5 are Pending", lambda: stage.where("prod") == {PENDING: 5})
        stage.remove_workloads()

        stage.step("Now with the toleration alone, which permits but does not attract")
        stage.deploy("prod", 5, tolerations=tolerations)
        stage.expect("all three nodes are used", lambda: _fills(stage, "prod", 5, set(nodes)))


def storage_nodes(stage: Stage) -> None:
    storage = ["storage-1", "storage-2", "storage-3"]
    key, value = "storage-node/ceph", "with_ssd"
    nodes = {**{name: {"ceph-mon": "enabled"} for name in storage}, "worker": {}}
    with stage.scenario("Clearing nodes for storage", nodes):
        stage.step("Deploy web, and ceph with a toleration that names no effect and a required ceph-mon In [enabled]")
        stage.deploy("web", 4)
        stage.wait_until(lambda: _fills(stage, "web", 4, set(nodes)))
        stage.deploy("ceph", 3, tolerations=[{"key": key, "value": value}], affinity=_require("ceph-mon", "enabled"))
        stage.expect(
            "web is everywhere, and ceph on the storage nodes",
            lambda: _fills(stage, "web", 4, set(nodes)) and _fills(stage, "ceph", 3, set(storage)),
        )
        ceph = stage.pod_names("ceph")

        stage.step("Taint the storage nodes NoExecute")
        for name in storage:
            stage.taint(name, key, value, "NoExecute")
        stage.expect(
            "web has left and ceph stays",
            lambda: stage.where("web") == {"worker": 4} and stage.pod_names("ceph") == ceph,
        )
        placed = len(stage.bindings("web"))

        stage.step("Add NoSchedule, take NoExecute away, and scale web to 6")
        for name in storage:
            stage.taint(name, key, value, "NoSchedule")
            stage.untaint(name, key, "NoExecute")
        stage.scale("web", 6)
        stage.expect(
            "no web pod slips back in",
            lambda: stage.bindings("web")[placed:] == ["worker"] * 2 and stage.pod_names("ceph") == ceph,
        )


def three_effects(stage: Stage) -> None:
    key, value, seconds = "maintenance", "planned", 5
    with stage.scenario("The three effects of a taint, while the other node is down", {"node-1": {}, "node-2": {}}):
        stage.take_down("node-2")

        stage.step(f"PreferNoSchedule. Deploy web, and patient, which tolerates NoExecute for {seconds} s")
        stage.taint("node-1", key, value, "PreferNoSchedule")
        stage.deploy("web", 2)
        toleration = {"key": key, "value": value, "effect": "NoExecute", "tolerationSeconds": seconds}
        stage.deploy("patient", 1, tolerations=[toleration])
        stage.expect(
            "pods still land", lambda: stage.where("web") == {"node-1": 2} and stage.where("patient") == {"node-1": 1}
        )

        stage.step("NoSchedule. Scale web to 3")
        stage.taint("node-1", key, value, "NoSchedule")
        stage.scale("web", 3)
        stage.expect("pods stay, but no new one lands", lambda: stage.where("web") == {"node-1": 2, PENDING: 1})

        stage.step("NoExecute")
        tainted_at = time.monotonic()
        stage.taint("node-1", key, value, "NoExecute")
        stage.expect(
            "web leaves at once",
            lambda: stage.where("web") == {PENDING: 3} and stage.where("patient") == {"node-1": 1},
        )

        stage.step("Wait")
        stage.wait_until(lambda: "node-1" not in stage.where("patient"))
        waited = time.monotonic() - tainted_at
        stage.expect(
            f"patient leaves after its {seconds} s (it took {waited:.1f})",
            lambda: seconds <= waited < 2 * seconds and stage.where("patient") == {PENDING: 1},
        )


def affinity(stage: Stage) -> None:
    nodes = {"fast": {"disktype": "ssd"}, "plain": {}, "slow": {"disktype": "hdd"}}
    with stage.scenario("Selectors, affinity and a pod that names its node", nodes):
        stage.step("Ask for disktype=ssd by selector, by required affinity, and by preference (ssd 80, hdd 20)")
        stage.deploy("selects", 2, nodeSelector={"disktype": "ssd"})
        stage.deploy("requires", 2, affinity=_require("disktype", "ssd"))
        stage.deploy("prefers", 1, affinity=_prefer("disktype", {"ssd": 80, "hdd": 20}))
        wanted = {"selects": {"fast": 2}, "requires": {"fast": 2}, "prefers": {"fast": 1}}
        stage.expect("all are on the ssd node", lambda: {app: stage.where(app) for app in wanted} == wanted)
        stage.remove_workloads()

        stage.step("Deploy target, then friend, which must be beside it, and rival, which must not")
        stage.deploy("target", 1, nodeSelector={"disktype": "hdd"})
        stage.wait_until(lambda: stage.where("target") == {"slow": 1})
        beside_target = {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "target"}}, "topologyKey": HOSTNAME}]}
        stage.deploy("friend", 2, affinity={"podAffinity": beside_target})
        stage.deploy("rival", 4, affinity={"podAntiAffinity": beside_target})
        stage.expect(
            "friend is drawn to target, and rival is kept from it",
            lambda: stage.where("friend") == {"slow": 2} and _fills(stage, "rival", 4, {"fast", "plain"}),
        )
        stage.remove_workloads()

        stage.step("Taint a node NoSchedule, and create a pod whose nodeName is that node")
        stage.taint("plain", "retired", "true", "NoSchedule")
        stage.create_pod("pinned", nodeName="plain")
        stage.expect(
            "it is there, and no scheduler was asked",
            lambda: stage.where("pinned") == {"plain": 1} and not stage.bindings("pinned"),
        )

        stage.step("Taint that node NoExecute")
        stage.taint("plain", "retired", "true", "NoExecute")
        stage.expect("podberth evicts it all the same", lambda: not stage.where("pinned"))


def two_schedulers(stage: Stage) -> None:
    whole_node = [{"name": "main", "image": "nginx", "resources": {"requests": {"cpu": "4"}}}]
    with stage.scenario("Two schedulers, and room for one pod", {"node": {}}):
        stage.step("Each scheduler has pods that need the whole node. Free it four times: both wake at once")
        for number in range(6):
            app, scheduler = ("theirs", "default-scheduler") if number % 2 else ("ours", "podberth")
            stage.create_pod(f"{app}-{number}", schedulerName=scheduler, containers=whole_node)
        ran: list[list[str]] = []
        for _ in range(4):
            ran.append(stage.settled_on("node"))
            stage.delete_pods(ran[-1])
        ran.append(stage.settled_on("node"))
        stage.expect(
            f"the node never had two pods, and the schedulers took turns: {', '.join(map('+'.join, ran))}",
            lambda: all(len(names) == 1 for names in ran) and len({name[0] for (name,) in ran}) == 2,
        )


def mistaken_taint(stage: Stage) -> None:
    nodes = [f"node-{number}" for number in range(1, 5)]
    with stage.scenario("The brake: a NoExecute taint on every node, by mistake", {name: {} for name in nodes}):
        stage.deploy("web", 4)
        stage.wait_until(lambda: _fills(stage, "web", 4, set(nodes)))
        before = stage.pod_names("web")

        stage.step("Taint all four nodes")
        for name in nodes:
            stage.taint(name, "oops", "true", "NoExecute")
        stage.expect(
            "one node is cleared, and the brake holds the rest", lambda: len(before & stage.pod_names("web")) == 3
        )

        stage.step("Take the taint off again")
        for name in nodes:
            stage.untaint(name, "oops", "NoExecute")
        stage.expect(
            "no more pods were lost",
            lambda: len(before & stage.pod_names("web")) == 3 and set(stage.where("web")) <= set(nodes),
        )


# By the flags of the `podberth run` that serves them.
SCENARIOS = {
    (): (dedicated_node, storage_nodes, three_effects, affinity, two_schedulers),
    ("--evict-brake=1",): (mistaken_taint,),
}


def _fills(stage: Stage, app: str, replicas: int, nodes: set[str]) -> bool:
    """Whether the app's replicas are on all of these nodes and on no other."""
    found = stage.where(app)
    return found.total() == replicas and set(found) == nodes


def _term(key: str, value: str) -> Object:
    return {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}


def _require(key: str, value: str) -> Object:
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [_term(key, value)]}}}


def _prefer(key: str, weights: dict[str, int]) -> Object:
    terms = [{"weight": weight, "preference": _term(key, value)} for value, weight in weights.items()]
    return {"nodeAffinity": {PREFERRED: terms}}
