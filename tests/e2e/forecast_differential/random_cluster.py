"""A small, crowded cluster from a seed: nodes, workloads, volumes, budgets and quotas."""

from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.settling import URGENT_ONLY
from tests.e2e.support import budgets, build, storage

TAINT_KEY = "team"
GANG = "pod-group.scheduling.sigs.k8s.io"


class RandomCluster:
    def __init__(self, rng, *, healthy=False, preempts=True):
        """A `healthy` one has more room. Each of its pods has a controller, turns Ready, and can be evicted."""
        self.rng = rng
        self.healthy, self.preempts = healthy, preempts
        self.scheduler = "podberth" if self.chance(0.25) else "default-scheduler"
        # Where pods of one size compete for room, the order of their arrival decides less.
        self.sizes = rng.choice([["1"], ["1"], ["500m", "1"], ["500m", "1", "2"]])
        self.nodes = [self.node(f"n{number}") for number in range(rng.randint(3, 6) + 2 * healthy)]
        kinds = ["Deployment", *rng.choices(o.WORKLOADS, [5, 3, 1, 1], k=rng.randint(2, 4))]
        self.workloads = [self.workload(kind, f"{kind[:3].lower()}{number}") for number, kind in enumerate(kinds)]

    def chance(self, probability):
        return self.rng.random() < probability

    def install(self, live, apply=None, *, with_autoscalers=False):
        """`apply` takes the place of plain API calls, for workloads and their limits."""
        apply = apply or live.apply
        live.apply(*self.nodes, *self._storage())
        live.settle(quiet=0.05)
        # Agents come first, as on a real node.
        for is_agent in (True, False):
            if batch := [item for item in self.workloads if (item["kind"] == "DaemonSet") == is_agent]:
                apply(*batch)
                live.settle()
        if not self.healthy:
            self._add_trouble(live)
        apply(*self.budgets(), *self._quotas(live), *(self.autoscalers() if with_autoscalers else ()))
        live.settle()

    def node(self, name):
        labels = {o.ZONE: self.rng.choice("ab"), "pool": self.rng.choice("xxy")}
        return build.node(name, labels=labels, cpu=self.rng.choice(["3", "4", "4", "6"]))

    def workload(self, kind, name):
        rng = self.rng
        manifest = build.deployment(name, rng.randint(1, 5), labels={"tier": "all"}, **self._pod_options(kind, name))
        manifest["kind"] = kind
        manifest["metadata"]["namespace"] = "agents" if kind == "DaemonSet" else rng.choice(["shop", "shop", "data"])
        spec = manifest["spec"]
        if kind == "Deployment":
            spec["strategy"] = self._strategy()
        elif kind == "StatefulSet":
            spec |= self._stateful_fields(name)
        elif kind == "DaemonSet":
            del spec["replicas"]
            if self.chance(0.3):
                spec["updateStrategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
        else:
            manifest["apiVersion"] = "batch/v1"
            spec["template"]["spec"]["restartPolicy"] = "Never"
            manifest["spec"] = {"parallelism": min(spec["replicas"], 3), "completions": 99, "backoffLimit": 99}
            manifest["spec"]["template"] = spec["template"]
        return manifest

    def _pod_options(self, kind, name):
        rng = self.rng
        options = {"cpu": rng.choice(self.sizes), "schedulerName": self.scheduler}
        if self.chance(0.25):
            options["nodeSelector"] = {"pool": rng.choice("xxy")}
        if self.chance(0.25):
            effect = rng.choice([{}, {}, {"effect": "NoSchedule"}, {"seconds": 1}])
            options["tolerations"] = [build.toleration(TAINT_KEY, **effect)]
        if kind == "DaemonSet":
            return options | {"cpu": self.sizes[0], "priorityClassName": "agent"}
        if self.chance(0.2):
            options["affinity"] = build.away_from(name)
        elif self.chance(0.2):
            spread = {"maxSkew": 1, "topologyKey": o.ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            options["topologySpreadConstraints"] = [spread | {"labelSelector": {"matchLabels": {"app": name}}}]
        if self.chance(0.1) and self.preempts:
            options["priorityClassName"] = "urgent"
        if self.chance(0.08):
            options["volumes"] = [{"name": "scratch", "emptyDir": {}}]
        if self.chance(0.5):  # It is gone as soon as it is deleted, and never seen terminating.
            options["terminationGracePeriodSeconds"] = 0
        return options

    def _strategy(self):
        if self.chance(0.2):
            return {"type": "Recreate"}
        surge, unavailable = self.rng.choice([("25%", "25%"), ("25%", "25%"), (1, 0), (0, 1), (2, 1), ("100%", 0)])
        return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}

    def _stateful_fields(self, name):
        rng = self.rng
        fields = {
            "serviceName": name,
            "replicas": rng.randint(1, 3),
            "podManagementPolicy": rng.choice(["OrderedReady", "Parallel"]),
            "updateStrategy": rng.choice([{}, {}, {}, {"type": "OnDelete"}, {"rollingUpdate": {"partition": 1}}]),
        }
        if self.chance(0.7):
            fields["volumeClaimTemplates"] = [storage.claim("data", rng.choice(["local", "zonal", "shared"]))]
        return fields

    def _storage(self):
        rng, names = self.rng, list(map(o.name, self.nodes))
        yield storage.storage_class("local", storage.NO_PROVISIONER)
        yield storage.storage_class("zonal", only={o.ZONE: ["a"]} if self.chance(0.2) else None)
        yield storage.storage_class("shared", storage.NO_PROVISIONER, mode="Immediate")
        for number in range(rng.randint(2, 4)):
            yield storage.volume(f"local-{number}", "local", on=rng.choice(names))
            yield storage.volume(f"shared-{number}", "shared")
        if self.chance(0.2):
            yield from (storage.csi_node(name, {storage.DRIVER: 1}) for name in names)

    def _add_trouble(self, live):
        if self.chance(0.15):
            bare = build.pod("bare", cpu=self.sizes[0], schedulerName=self.scheduler)
            bare["metadata"]["namespace"] = "data"
            live.apply(bare)
        # The stand-in kubelet leaves an unready pod alone, and so would never finish its termination.
        running = [p for p in live.all("Pod") if o.is_ready(p) and p["spec"]["terminationGracePeriodSeconds"] == 0]
        if self.chance(0.25) and running:
            live.make_unready(self.rng.choice(sorted(running, key=lambda pod: (o.app(pod), o.node_of(pod)))))
        if self.chance(0.15):
            live.patch(self.rng.choice(self.nodes), {"spec": {"unschedulable": True}})

    def budgets(self):
        for workload in self.workloads:
            if workload["kind"] in ("Deployment", "StatefulSet") and self.chance(0.5):
                limits = [
                    {"maxUnavailable": 1},
                    {"maxUnavailable": "50%"},
                    {"minAvailable": max(o.replicas(workload) - 1, 0)},
                ]
                if not self.healthy:
                    limits += [{"minAvailable": 1}, {"minAvailable": "60%"}, {"maxUnavailable": 0}]
                policy = self.rng.choice(["IfHealthyBudget", "IfHealthyBudget", "AlwaysAllow"])
                budget = budgets.budget(o.name(workload), unhealthyPodEvictionPolicy=policy, **self.rng.choice(limits))
                budget["metadata"]["namespace"] = o.key(workload)[0]
                yield budget
        if not self.healthy and self.chance(0.08):  # It overlaps the others.
            budget = budgets.budget("all", selector={"matchLabels": {"tier": "all"}}, minAvailable=1)
            budget["metadata"]["namespace"] = "shop"
            yield budget

    def autoscalers(self):
        for workload in self.workloads:
            if workload["kind"] in ("Deployment", "StatefulSet") and self.chance(0.15):
                target = {"apiVersion": "apps/v1", "kind": workload["kind"], "name": o.name(workload)}
                spec = {
                    "scaleTargetRef": target,
                    "minReplicas": self.rng.randint(1, 3),
                    "maxReplicas": self.rng.randint(3, 5),
                }
                yield {
                    "apiVersion": "autoscaling/v2",
                    "kind": o.AUTOSCALER,
                    "metadata": workload["metadata"],
                    "spec": spec,
                }

    def _quotas(self, live):
        if not self.chance(0.35):
            return
        pods, spec = [pod for pod in live.all("Pod") if o.key(pod)[0] == "shop"], {}
        if self.chance(0.25):
            pods = [pod for pod in pods if pod["spec"].get("priorityClassName") == "urgent"]
            spec["scopeSelector"] = URGENT_ONLY
        spare = self.rng.choice([0, 0, 1, 2] if self.healthy else [-1, 0, 0, 1, 2])
        limits = {"pods": max(len(pods) + spare, 0), "requests.cpu": f"{max(sum(map(o.cpu, pods)) + 1000 * spare, 0)}m"}
        spec["hard"] = dict([self.rng.choice(list(limits.items()))])
        yield quota(spec)


def quota(spec):
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "limit", "namespace": "shop"},
        "spec": spec,
    }
