"""`drain` and `rebalance` against a real control plane: what they write, and where they stop."""

import hashlib
import json
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from scheduler.commands.moving.marks import digest_of
from scheduler.sandbox import kubelet
from tests.e2e.support import build
from tests.e2e.support.background import in_background
from tests.e2e.support.budgets import protect
from tests.e2e.support.podberth import run_command
from tests.e2e.support.waiting import eventually

BIN_PACKING = Path(__file__).parents[2] / "examples/profiles/bin-packing.yaml"


def cordoned(cluster):
    return {node.metadata.name for node in cluster.core.list_node().items if node.spec.unschedulable}


def marked(cluster):
    nodes = cluster.core.list_node().items
    return {node.metadata.name for node in nodes if "podberth/drain" in (node.metadata.annotations or {})}


def test_it_refuses_what_kubectl_refuses(cluster):
    [node] = cluster.add_nodes(build.node("a"))
    cluster.create(build.pod("debug", nodeName=node, volumes=[{"name": "d", "emptyDir": {}}]))

    for flags, needed in (([], "--force"), (["--force"], "--delete-emptydir-data")):
        refused = run_command("drain", node, "--yes", *flags, kubeconfig=cluster.kubeconfig)
        assert (refused.returncode, needed in refused.stderr, cordoned(cluster)) == (2, True, set())
    done = run_command(
        "drain", node, "-y", "--force", "--delete-emptydir-data", "-o", "json", kubeconfig=cluster.kubeconfig
    )
    report = json.loads(done.stdout)
    assert (report["done"], report["waves"], cordoned(cluster), cluster.pods()) == (True, [{"nodes": ["a"]}], {"a"}, [])


def test_a_rolling_drain_stops_resumes_and_leaves_anothers_cordon(cluster, tmp_path):
    names = cluster.add_nodes(build.node("a"), build.node("b"), build.node("c"))
    cluster.patch_node("c", {"spec": {"unschedulable": True}})
    log, mended, released = tmp_path / "log", tmp_path / "mended", tmp_path / "released"
    script = f"echo $NODE | tee -a {log}; [ $NODE = a ] && exit; [ -e {mended} ] || exit 3; "
    script += f"until [ -e {released} ]; do sleep 0.05; done"
    arguments = ["drain", *names, "--exec", script, "--yes"]

    failed = run_command(*arguments, "-o", "json", kubeconfig=cluster.kubeconfig)
    assert (failed.returncode, json.loads(failed.stdout)["stopped"]) == (1, "the command for b exited with status 3")
    assert cordoned(cluster) == {"b", "c"}

    mended.touch()
    with in_background(*arguments, kubeconfig=cluster.kubeconfig) as process:
        eventually(lambda: log.read_text().split() == ["a", "b", "b"], "the command to run again for b")
        process.send_signal(signal.SIGINT)
        next(line for line in process.stdout if "Waiting for the command" in line)
        released.touch()
        assert (process.wait(), cordoned(cluster)) == (130, {"b", "c"})

    assert run_command(*arguments, kubeconfig=cluster.kubeconfig).returncode == 0
    assert (log.read_text().split(), cordoned(cluster), marked(cluster)) == (["a", "b", "b", "c"], {"c"}, set())


def test_the_marks_of_format_1_resume(cluster, tmp_path):
    """As 2a17b43 leaves them: a is done, b has had the command, c is cordoned and its workload not back, d is to do."""
    script = f"echo $NODE >> {tmp_path}/log"
    digest = hashlib.sha256(script.encode()).hexdigest()[:12]
    marks = {
        "a": '"step":"done"',
        "b": '"step":"ran","uncordon":true',
        "c": f'"step":"draining","uncordon":true,"workloads":[["{cluster.namespace}","Deployment","web",1,0]]',
    }
    names = cluster.add_nodes(*map(build.node, "abcd"))
    for name, mark in marks.items():
        metadata = {"annotations": {"podberth/drain": f'{{"command":"{digest}",{mark}}}'}}
        cluster.patch_node(name, {"metadata": metadata, "spec": {"unschedulable": name != "a"}})
    cluster.create(build.deployment("web", 1, nodeName="a", annotations={kubelet.ANNOTATION: kubelet.IGNORE}))

    with in_background("drain", *names, "--exec", script, "--yes", kubeconfig=cluster.kubeconfig) as process:
        next(line for line in process.stdout if "Waiting for deployment/web" in line)
        assert not (tmp_path / "log").exists()
        [pod] = eventually(cluster.pods)
        cluster.core.patch_namespaced_pod(
            pod.metadata.name, cluster.namespace, {"metadata": {"annotations": {kubelet.ANNOTATION: None}}}
        )
        assert process.wait() == 0
    assert ((tmp_path / "log").read_text().split(), cordoned(cluster), marked(cluster)) == (["c", "d"], set(), set())


def test_a_command_on_another_machine_is_waited_for_until_its_mark_is_old(cluster, tmp_path):
    script = f"touch {tmp_path}/ran"
    [node] = cluster.add_nodes(build.node("a"))
    for age, status in ((0, 1), (61, 0)):
        at = (datetime.now(UTC) - timedelta(seconds=age)).isoformat()
        mark = {"command": digest_of(script), "step": "draining", "uncordon": True, "at": at, "running": "elsewhere"}
        metadata = {"annotations": {"podberth/drain": json.dumps(mark)}}
        cluster.patch_node(node, {"metadata": metadata, "spec": {"unschedulable": True}})
        result = run_command("drain", node, "--exec", script, "--timeout=500ms", "-y", kubeconfig=cluster.kubeconfig)
        assert (result.returncode, (tmp_path / "ran").exists()) == (status, not status), result.stdout


def test_the_server_judges_a_dry_run_and_a_delete_leaves_an_event(cluster):
    [node] = cluster.add_nodes(build.node("a"))
    cluster.create(build.pod("db", nodeName=node))
    cluster.create(build.pod("web", nodeName=node))
    protect(cluster, "db", 1, minAvailable=1)

    dry = run_command("drain", node, "--force", "--dry-run=server", kubeconfig=cluster.kubeconfig)
    assert f"Cannot evict {cluster.namespace}/db" in dry.stdout
    assert (dry.returncode, cordoned(cluster), len(cluster.pods())) == (1, set(), 2)

    done = run_command("drain", node, "--force=true", "--disable-eviction", "-y", kubeconfig=cluster.kubeconfig)
    assert (done.returncode, cluster.pods()) == (0, [])
    [event] = cluster.events("EvictedByCommand", "db")
    assert event.message == "Evicted from a by podberth drain, for admin: its node is drained"
    assert {key: event.metadata.annotations[f"podberth/{key}"] for key in ("command", "user", "node")} == {
        "command": "drain",
        "user": "admin",
        "node": "a",
    }


def test_it_can_go_on_without_the_pods_of_a_dead_node(cluster):
    [node] = cluster.add_nodes(build.node("a"))
    cluster.create(build.pod("web", nodeName=node, terminationGracePeriodSeconds=1))
    cluster.wait_running("web")
    cluster.take_down(node)
    flags = ["--force", "--skip-wait-for-delete-timeout=1", "--timeout=30s", "-y"]
    assert run_command("drain", node, *flags, kubeconfig=cluster.kubeconfig).returncode == 0
    assert cluster.pod("web").metadata.deletion_timestamp


@pytest.mark.parametrize(("replicas", "waits_for"), [(1, "deployment/web"), (3, "pods to leave, 2 of 3 gone")])
def test_the_last_ready_pod_and_the_command_wait_for_replacements(cluster, podberth, tmp_path, replicas, waits_for):
    cluster.add_nodes(build.node("a"))
    cluster.create(build.deployment("web", replicas))
    cluster.wait_running("web", replicas)
    cluster.add_nodes(build.node("b"))
    cluster.patch_node("b", {"metadata": {"annotations": {kubelet.ANNOTATION: kubelet.IGNORE}}})  # It starts no pod.

    flags = ["--exec", f"touch {tmp_path}/ran", "--timeout", "3s", "--yes"]
    result = run_command("drain", "a", *flags, kubeconfig=cluster.kubeconfig)

    assert f"timed out waiting for {waits_for}" in result.stdout
    assert (result.returncode, cordoned(cluster), (tmp_path / "ran").exists()) == (1, {"a"}, False)


def test_rebalance_stops_if_a_replacement_lands_no_better(cluster, start_podberth):
    """The scheduler packs nodes, and `rebalance` is not told so."""
    start_podberth("--config", str(BIN_PACKING))
    cluster.add_nodes(build.node("a"))
    cluster.create(build.deployment("web", 6, cpu="500m", memory="2Gi", terminationGracePeriodSeconds=0))
    cluster.wait_running("web", 6)
    cluster.add_nodes(build.node("b"))

    result = run_command("rebalance", "--even", "--yes", "-o", "json", kubeconfig=cluster.kubeconfig)

    report = json.loads(result.stdout)
    assert (result.returncode, [(move["from"], move["to"]) for move in report["moves"]]) == (1, [("a", "a")])
    assert "the forecast was wrong" in report["stopped"]
