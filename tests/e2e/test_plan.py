"""`plan` against a real control plane: it says what then happens."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.e2e.support import build
from tests.e2e.support.budgets import protect
from tests.e2e.support.cluster import condition
from tests.e2e.support.podberth import run_command
from tests.e2e.support.waiting import eventually

TAINT = "maintenance=disk:NoExecute"


def plan(cluster, *arguments, stdin="", kubeconfig=None):
    result = run_command("plan", *arguments, "-o", "json", kubeconfig=kubeconfig or cluster.kubeconfig, stdin=stdin)
    assert result.returncode in (0, 1), result.stderr
    return result.returncode, json.loads(result.stdout)


def versions(cluster):
    return {item.metadata.uid: item.metadata.resource_version for item in cluster.pods()}


def test_plan_predicts_what_then_happens(cluster, podberth):
    tainted = cluster.add_nodes(build.node("a"), build.node("b"))
    tolerations = {
        "web": [],
        "patient": [build.toleration("maintenance", seconds=2)],
        "keeper": [build.toleration("maintenance")],
    }
    for app, replicas, cpu in (("web", 6, "900m"), ("patient", 2, "50m"), ("keeper", 2, "50m")):
        cluster.create(build.deployment(app, replicas, cpu=cpu, tolerations=tolerations[app]))
        cluster.wait_running(app, replicas)
    cluster.create(build.pod("debug"))
    cluster.wait_running("debug")
    cluster.add_nodes(build.node("c"))
    protect(cluster, "web", 6, maxUnavailable=1)
    before, untouched = {pod.metadata.name for pod in cluster.pods()}, versions(cluster)

    status, foreseen = plan(cluster, *tainted, "--taint", TAINT)

    assert (status, foreseen["harms"]) == (1, {"brokenBudgets": 1, "lost": 1, "pending": 2})
    assert (versions(cluster), cluster.taints("a")) == (untouched, [])
    leaving = {pod["name"] for pod in foreseen["pods"] if pod["leaves"] != "never"}
    landing = sorted((item["workload"], item["node"] or "") for item in foreseen["placements"])

    cluster.taint("a", "maintenance=disk:NoSchedule")  # So that no replacement lands on a node between the two writes.
    cluster.taint("b", "maintenance=disk:NoSchedule")
    for name in tainted:
        cluster.taint(name, TAINT)

    def happened():
        pods = cluster.pods()
        new = [pod for pod in pods if pod.metadata.name not in before]
        places = sorted((f"deployment/{pod.metadata.labels['app']}", pod.spec.node_name or "") for pod in new)
        evicted = before - {pod.metadata.name for pod in pods}
        return all(condition(pod, "PodScheduled") for pod in new) and (evicted, places) == (leaving, landing)

    eventually(happened, "the plan to come true")
    assert len(leaving) == 9
    assert cluster.placement()[None] == foreseen["harms"]["pending"]


def test_a_manifest_is_planned_against_the_live_cluster(cluster, podberth):
    cluster.add_nodes(build.node("a"), build.node("b"))
    cluster.create(build.deployment("web", 2, cpu="3"))
    cluster.wait_running("web", 2)

    def applying(replicas):
        manifest = json.dumps(build.deployment("web", replicas, cpu="3"))
        return plan(cluster, "-f", "-", "--live", "-n", cluster.namespace, stdin=manifest)

    status, same = applying(2)
    assert (status, same["placements"]) == (0, [])
    status, larger = applying(3)
    assert (status, larger["harms"], len(larger["superseded"])) == (1, {"pending": 1}, 2)


def test_kinds_that_may_not_be_listed_give_warnings_unless_they_are_pods(cluster, plane):
    [node] = cluster.workers(1)

    def user_who_lists(name, *resources):
        api, kind = "rbac.authorization.k8s.io", "ClusterRole"
        head = {"apiVersion": f"{api}/v1", "metadata": {"name": name}}
        cluster.create(head | {"kind": kind, "rules": [{"apiGroups": [""], "resources": resources, "verbs": ["list"]}]})
        binding = {
            "roleRef": {"apiGroup": api, "kind": kind, "name": name},
            "subjects": [{"kind": "User", "name": name}],
        }
        cluster.create(head | {"kind": f"{kind}Binding", **binding})
        return plane.write_kubeconfig(name, plane.certificate_user(name))

    limited, blind = user_who_lists("limited", "nodes", "pods"), user_who_lists("blind", "nodes")
    status, found = plan(cluster, node, "--taint", TAINT, kubeconfig=limited)
    assert status == 0
    assert "you may not list poddisruptionbudgets, so the answer may miss disruption budgets" in found["warnings"]
    refused = run_command("plan", node, "--taint", TAINT, kubeconfig=blind)
    assert refused.returncode == 2
    assert refused.stderr.startswith("podberth: cannot list the cluster's pods")


def test_it_works_as_a_kubectl_plugin(cluster, plane):
    [node] = cluster.workers(1)
    env = os.environ | {"PATH": str(Path(sys.executable).parent), "KUBECONFIG": str(cluster.kubeconfig)}
    arguments = [plane.programs / "kubectl", "podberth", "nodes", "-o", "json"]
    result = subprocess.run(arguments, env=env, capture_output=True, text=True, check=True)
    assert [item["name"] for item in json.loads(result.stdout)["nodes"]] == [node]
