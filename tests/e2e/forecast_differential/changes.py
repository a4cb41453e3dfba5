"""Random changes. Each can be put to a command, and made on the cluster without podberth."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.random_cluster import GANG, TAINT_KEY
from tests.e2e.support import build


@dataclass
class Change:
    title: str
    make: Callable[[], list | None]  # Returns the pods that the Eviction API holds.
    arguments: tuple = ("plan",)
    manifests: list = field(default_factory=list)
    edited: list | None = None  # Those of the manifests that may differ from what is stored, if not all.
    refusal: str = ""  # Once it is made: why the server has refused it.


def random_change(live, cluster):
    kinds = {taint: 3, dedication: 4, release: 5, new_workload: 2, scale: 3, new_node: 2, relabelling: 1}
    [kind] = cluster.rng.choices(list(kinds), list(kinds.values()))
    return kind(live, cluster)


def some_nodes(cluster):
    return sorted(map(o.name, cluster.rng.sample(cluster.nodes, cluster.rng.choice([1, 1, 2]))))


def taint(live, cluster):
    # Without NoSchedule, a pod that tolerates it for a while would come and go for ever.
    names, taints = some_nodes(cluster), [f"{TAINT_KEY}=a:NoSchedule", f"{TAINT_KEY}=a:NoExecute"]

    def make():
        for text in taints:
            for name in names:
                live.add_taints(name, text)
            live.settle(quiet=0.05)

    return Change(f"taint {names}", make, ("plan", *names, *(f"--taint={text}" for text in taints)))


def dedication(live, cluster):
    names, text = some_nodes(cluster), f"{TAINT_KEY}=a:NoSchedule"

    def must_go(pod):
        is_there = o.node_of(pod) in names
        return is_there and o.owner(pod)[0] != "DaemonSet" and not o.tolerations(pod, build.taint(text))

    def make():
        for name in names:
            live.add_taints(name, text)
        live.settle()
        return live.evict_all(must_go)

    return Change(f"dedicate {names}", make, ("dedicate", *names, f"--taint={text}", "--force", "--dry-run"))


def release(live, cluster):
    rng = cluster.rng
    manifest = copy.deepcopy(rng.choice([item for item in cluster.workloads if item["kind"] != "Job"]))
    spec = manifest["spec"]["template"]["spec"]
    [container] = spec["containers"]
    container["image"] = "example.com/app:2"
    if cluster.chance(0.3):
        container["resources"]["requests"]["cpu"] = rng.choice(["500m", "2", "3"])
    elif cluster.chance(0.2):
        spec["nodeSelector"] = {"pool": rng.choice("xyz")}
    elif cluster.chance(0.2) and "replicas" in manifest["spec"]:
        manifest["spec"]["replicas"] = rng.randint(1, 6)
    return _applying(live, "release", manifest)


def new_workload(live, cluster):
    manifest = cluster.workload(cluster.rng.choice(o.WORKLOADS), "new")
    template = manifest["spec"]["template"]
    if cluster.chance(0.15):
        template["spec"]["schedulerName"] = "absent"
    elif cluster.chance(0.2):
        template["spec"]["nodeSelector"] = {"pool": "z"}
    elif cluster.scheduler == "podberth" and manifest["kind"] != "DaemonSet":
        template["metadata"]["labels"] |= {f"{GANG}/name": "new", f"{GANG}/min-available": str(o.replicas(manifest))}
    return _applying(live, "create", manifest)


def growth(live, cluster):
    return scale(live, cluster, steps=[8, 14, 20])


def scale(live, cluster, steps=(-2, -1, 1, 2, 3, 5)):
    manifest = copy.deepcopy(cluster.rng.choice([item for item in cluster.workloads if item["kind"] != "DaemonSet"]))
    count = max(o.replicas(manifest) + cluster.rng.choice(steps), 0)
    manifest["spec"]["parallelism" if manifest["kind"] == "Job" else "replicas"] = count
    return _applying(live, f"scale to {count}", manifest)


def new_node(live, cluster):
    return _applying(live, "add", cluster.node("added"))


def relabelling(live, cluster):
    node, pool = cluster.rng.choice(cluster.nodes), cluster.rng.choice("xy")
    return Change(
        f"label {o.name(node)} pool={pool}",
        lambda: live.patch(node, {"metadata": {"labels": {"pool": pool}}}),
        ("plan", o.name(node), f"--label=pool={pool}"),
    )


def _applying(live, verb, manifest):
    return Change(f"{verb} {manifest['kind']} {o.name(manifest)}", lambda: live.apply(manifest), manifests=[manifest])
