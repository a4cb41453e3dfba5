"""`evictions --since`, on the Events that the real components write."""

import json

import pytest

from scheduler.sandbox.control_plane import free_port
from tests.e2e.support import build
from tests.e2e.support.podberth import run_command
from tests.e2e.support.tools import run_tool
from tests.e2e.support.waiting import eventually

STOCK = {"schedulerName": "default-scheduler"}
CRITICAL = {"priorityClassName": "system-cluster-critical", "cpu": "3"}
BUILT_IN = "taint-eviction-controller"


def on(node):
    return {"nodeSelector": {build.HOSTNAME: node}}


def stateful_set(name, **pod_options):
    manifest = build.deployment(name, 1, **pod_options) | {"kind": "StatefulSet"}
    manifest["spec"]["serviceName"] = name
    return manifest


@pytest.fixture
def cluster(private_cluster):
    return private_cluster(stock_scheduler=True, builtin_taint_eviction=True)


def test_each_way_to_go_is_told_with_its_cause(cluster, start_podberth, tmp_path):
    webhook = f"--webhook-url=https://127.0.0.1:{free_port()}"
    podberth = start_podberth(webhook, "--respect-pdb", kubeconfig=cluster.kubeconfig)
    podberth.wait_for_log("webhook called")
    cluster.add_nodes(*map(build.node, ("tainted", "theirs", "ours", "drained")))
    for manifest in (
        stateful_set("db", **STOCK, **on("tainted")),
        build.deployment("web", 1, **on("tainted")),
        build.pod("stuck", lingers=True, **STOCK, **on("tainted")),
        build.pod("patient", tolerations=[build.toleration("oops", seconds=600)], **STOCK, **on("tainted")),
        build.deployment("batch", 1, cpu="3", **STOCK, **on("theirs")),
        build.deployment("job", 1, cpu="3", **on("ours")),
        build.deployment("api", 1, **on("drained")),
        build.pod("deleted", **on("drained")),
    ):
        cluster.create(manifest)
    for app in ("db", "web", "stuck", "patient", "batch", "job", "api", "deleted"):
        cluster.wait_bound(app)

    def ask(*arguments, kubeconfig=cluster.kubeconfig):
        done = run_command(*arguments, kubeconfig=kubeconfig)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def history(*arguments, **options):
        found = json.loads(ask(*arguments, "-o", "json", **options))["history"]
        keyed = {it["workload"] or it["name"]: it for it in found}
        assert len(keyed) == len(found)
        return keyed

    cluster.delete_pod("deleted")
    run_tool("kubectl", cluster.kubeconfig, "taint", "node", "tainted", "oops:NoExecute")
    cluster.create(build.pod("urgent", **CRITICAL, **STOCK, **on("theirs")))
    cluster.create(build.pod("vital", **CRITICAL, **on("ours")))
    ask("drain", "drained", "--yes")
    for app in ("db", "web", "batch", "job"):
        cluster.wait_unschedulable(app)
    cluster.wait_evicted("stuck")

    def are_written():
        events = cluster.events("TaintManagerEviction") + cluster.events("Preempted")
        found = {f"{it.involved_object.name.partition('-')[0]} {it.message.split()[0]}" for it in events}
        return found >= {"db Marking", "stuck Marking", "web Evicted", "batch Preempted", "job Preempted"}

    eventually(are_written, "the Events")
    own = ("-n", cluster.namespace)
    found = history("evictions", "--since=1h", *own)
    assert {key: (it["cause"], it["reportedBy"], it["node"], it["terminating"]) for key, it in found.items()} == {
        "statefulset/db": ("taint", BUILT_IN, "tainted", False),
        "stuck": ("taint", BUILT_IN, "tainted", True),
        "deployment/web": ("taint", "podberth", "tainted", False),
        "deployment/batch": ("preemption", "default-scheduler", "theirs", False),
        "deployment/job": ("preemption", "podberth", "ours", False),
        "deployment/api": ("command", "podberth", "drained", False),
    }
    assert found["statefulset/db"]["why"] == "a NoExecute taint; the node now has oops:NoExecute"
    assert found["deployment/web"]["why"] == "taint oops:NoExecute, not tolerated; set by kubectl-taint"
    assert found["deployment/batch"]["preemptor"] == f"{cluster.namespace}/urgent"
    assert found["deployment/api"]["why"] == "podberth drain, run by admin: its node is drained"
    assert "Other namespaces have Events of evictions" in ask("evictions", "--since=1h")

    for asked, key in (("deploy/batch", "deployment/batch"), ("db-0", "statefulset/db")):
        assert history("explain", asked, *own) == {key: found[key]}
    assert "1 pod went recently: 1 for a taint." in ask("explain", "sts/db", *own)

    saved = tmp_path / "saved.json"
    saved.write_text(run_tool("kubectl", cluster.kubeconfig, "get", "events,pods,nodes", "-A", "-o", "json"))
    assert history("evictions", "--since=1h", "-f", saved) == found

    # Someone who sees one namespace.
    rights = ("--verb=list", "--resource=pods,events")
    run_tool("kubectl", cluster.kubeconfig, "create", "role", "reader", *rights, *own)
    run_tool("kubectl", cluster.kubeconfig, "create", "rolebinding", "reader", "--role=reader", "--user=dev", *own)
    plane = cluster.plane
    developer = plane.write_kubeconfig("dev", plane.certificate_user("dev"), namespace=cluster.namespace)
    eventually(lambda: run_command("evictions", "--since=1h", kubeconfig=developer).returncode == 0, "the role")
    assert history("evictions", "--since=1h", kubeconfig=developer).keys() == found.keys()
