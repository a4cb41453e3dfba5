"""`dedicate` against a real control plane."""

import asyncio
import json
from collections import Counter

import pytest
import yaml

from scheduler.commands.dedicate import Dedication
from scheduler.commands.moving.evictions import Evictions
from scheduler.commands.moving.nodes import edit_nodes
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.model.kinds import POD
from scheduler.model.taints import Taint
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.sandbox import kubelet
from tests.e2e.support import build
from tests.e2e.support.background import in_background, interrupt, on_terminal
from tests.e2e.support.budgets import protect
from tests.e2e.support.podberth import run_command
from tests.e2e.support.relay import Relay
from tests.e2e.support.waiting import eventually

CEPH = "storage-node/ceph"


def dedicate(cluster, *arguments):
    return run_command("dedicate", *arguments, kubeconfig=cluster.kubeconfig)


def names(cluster, app=None):
    return {pod.metadata.name for pod in cluster.pods(app)}


def with_api(cluster, work):
    async def connected():
        async with Client(Credentials.load(cluster.kubeconfig)) as api:
            return await work(api)

    return asyncio.run(connected())


def pod_history(cluster, since):
    """Every change to the namespace's pods after that version, as the API server recorded it."""
    pods = cluster.resource("v1", "Pod")
    return [(e["type"], e["raw_object"]) for e in pods.watch(cluster.namespace, resource_version=since, timeout=1)]


def test_storage_nodes_are_cleared_within_the_budget(cluster, podberth):
    *storage, plain = cluster.workers(3)
    cluster.cordon(plain)
    for node in storage:
        cluster.label(node, {"ceph-mon": "enabled"})
    needs = {"tolerations": [build.toleration(CEPH, "with_ssd")]}
    cluster.create(build.deployment("ceph", 3, affinity=build.required_node_affinity("ceph-mon", "enabled"), **needs))
    cluster.create(build.deployment("web", 6))
    cluster.wait_running("ceph", 3)
    cluster.wait_running("web", 6)
    protect(cluster, "web", 6, maxUnavailable=2)
    cluster.uncordon(plain)
    ceph, web = names(cluster, "ceph"), names(cluster, "web")
    since = cluster.core.list_namespaced_pod(cluster.namespace).metadata.resource_version

    result = dedicate(cluster, *storage, "--taint", f"{CEPH}=with_ssd", "--label", "role=storage", "--yes")

    assert result.returncode == 0, result.stdout + result.stderr
    assert "they leave in turns" in result.stdout
    assert cluster.wait_bound("web", 6) == {plain: 6}
    assert names(cluster, "ceph") == ceph
    healthy, evicted = set(web), set()
    for change, pod in pod_history(cluster, since):
        name = pod["metadata"]["name"]
        if change == "DELETED" or "deletionTimestamp" in pod["metadata"]:
            healthy.discard(name)
            evicted.add(name)
        elif pod["metadata"]["labels"]["app"] == "web" and pod["status"]["phase"] == "Running":
            healthy.add(name)
        assert len(healthy) >= 4
    assert evicted == web  # No storage pod, and no replacement.

    cluster.create(build.deployment("osd", 2, **yaml.safe_load(result.stdout.partition("pod spec:")[2])))
    assert set(cluster.wait_bound("osd", 2)) <= set(storage)


def test_it_waits_for_a_budget_survives_an_interruption_and_is_undone(cluster, podberth):
    node, other = cluster.workers(2)
    cluster.cordon(other)
    cluster.taint(node, "other=x:PreferNoSchedule")
    labels = cluster.core.read_node(node).metadata.labels
    cluster.create(build.deployment("web", 1))
    cluster.wait_running("web")
    protect(cluster, "web", 1, minAvailable=1)
    cluster.uncordon(other)
    web, arguments = names(cluster), [node, "--taint", "team=ml", "--label", "team=ml", "--yes"]

    with in_background("dedicate", *arguments, kubeconfig=cluster.kubeconfig) as process:
        assert f"held by the budget {cluster.namespace}/web" in next(line for line in process.stdout if " gone" in line)
        status, rest = interrupt(process)
    assert (status, names(cluster)) == (130, web)
    assert "Run the same command again" in rest

    timed_out = dedicate(cluster, *arguments, "--timeout", "0", "-o", "json")
    report = json.loads(timed_out.stdout)
    assert (timed_out.returncode, report["plan"]["harms"]) == (1, {"blockingBudgets": 1})
    assert {pod["name"] for pod in report["remaining"]} == web

    cluster.resource("policy/v1", "PodDisruptionBudget").delete("web", cluster.namespace)
    assert dedicate(cluster, *arguments).returncode == 0
    assert cluster.wait_bound("web") == {other: 1}
    assert cluster.taints(node) == ["other=x:PreferNoSchedule", "team=ml:NoSchedule"]

    assert dedicate(cluster, *arguments, "--undo").returncode == 0
    assert cluster.taints(node) == ["other=x:PreferNoSchedule"]
    assert cluster.core.read_node(node).metadata.labels == labels


def test_daemon_mirror_and_bare_pods_are_treated_as_drain_treats_them(cluster):
    [node] = cluster.add_nodes(build.node("a"))
    daemons = build.deployment("agent", 1, nodeName=node) | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    cluster.create(daemons)
    cluster.create(build.pod("static", nodeName=node, annotations={"kubernetes.io/config.mirror": "x"}))
    cluster.create(build.pod("debug", nodeName=node))
    cluster.wait_running("agent")
    before = names(cluster)

    refused = dedicate(cluster, node, "--taint", "a=b", "--yes")
    assert (refused.returncode, cluster.taints(node), names(cluster)) == (2, [], before)
    assert f"{cluster.namespace}/debug" in refused.stderr
    assert dedicate(cluster, node, "--taint", "a=b", "--yes", "--force").returncode == 0
    assert names(cluster) == before - {"debug"}


def test_it_stops_evicting_when_someone_releases_the_node(cluster):
    [node] = cluster.workers(1)
    cluster.create(build.pod("web", nodeName=node))
    protect(cluster, "web", 1, minAvailable=1)

    with in_background("dedicate", node, "--taint=a=b", "--force", "-y", kubeconfig=cluster.kubeconfig) as process:
        next(line for line in process.stdout if " gone" in line)
        cluster.untaint(node, "a=b:NoSchedule")
        assert f"taken off node {node}" in process.stdout.read()
        assert (process.wait(), names(cluster)) == (1, {"web"})


def test_a_pod_that_returns_past_the_taint_is_not_evicted_again(cluster):
    [node] = cluster.workers(1)
    # It lingers while it terminates, so that its replacement is there before `dedicate` could finish.
    cluster.create(build.deployment("pinned", 1, nodeName=node, lingers=True))
    cluster.wait_able_to_linger("pinned")

    report = json.loads(dedicate(cluster, node, "--taint=a=b", "--timeout=2", "-y", "-o", "json").stdout)

    assert len(report["evicted"]) == 1
    assert {pod["name"] for pod in report["remaining"] if "nodeName" in pod["why"]} == names(cluster)


def test_a_pod_made_again_under_the_same_name_survives_an_old_eviction(cluster):
    node, other = cluster.workers(2)
    old = POD.convert(cluster.create(build.pod("db-0", nodeName=node)).to_dict())
    cluster.delete_pod("db-0")
    cluster.create(build.pod("db-0", nodeName=other))

    evictions = Evictions("dedicate")
    refusals = with_api(cluster, lambda api: evictions.send(api, [old], BudgetIndex([]), "", lambda: True))

    assert (refusals, evictions.evicted, cluster.placement()) == ({}, {}, {other: 1})


@pytest.mark.parametrize(
    ("answer", "ending", "status", "taints"), [("y", "Done", 0, ["a=b:NoSchedule"]), ("", "Nothing was changed", 1, [])]
)
def test_it_names_the_cluster_and_asks(cluster, answer, ending, status, taints):
    [node] = cluster.workers(1)
    arguments = ["dedicate", node, "--taint", "a=b"]
    with on_terminal(*arguments, kubeconfig=cluster.kubeconfig, typed=f"{answer}\n") as (process, expect):
        expect(f"Go ahead on {Credentials.load(cluster.kubeconfig).context}?")
        expect(ending)
        assert (process.wait(), cluster.taints(node)) == (status, taints)


def test_it_changes_nothing_without_consent_or_over_anothers_taint(cluster):
    nodes = cluster.workers(2)
    cluster.taint(nodes[1], "team=db:NoSchedule")
    for arguments, complaint in ((nodes[:1], "--yes"), ([*nodes, "--yes"], "--overwrite")):
        result = dedicate(cluster, *arguments, "--taint", "team=ml")
        assert (result.returncode, complaint in result.stderr) == (2, True)
    assert [cluster.taints(node) for node in nodes] == [[], ["team=db:NoSchedule"]]


def test_concurrent_writers_lose_no_taint(cluster):
    [node] = cluster.workers(1)
    dated = {"key": "old", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}
    cluster.patch_node(node, {"spec": {"taints": [dated]}})
    taints = [Taint(f"writer-{number}", "", "NoSchedule") for number in range(8)]

    async def write(api):
        await asyncio.gather(*(edit_nodes(api, [node], Dedication(taint, {}).reserve) for taint in taints))
        return api.replies["PATCH", 409]

    assert with_api(cluster, write) > 0
    assert Counter(cluster.taints(node)) == Counter(["old:NoExecute", *map(str, taints)])
    assert cluster.resource("v1", "Node").get(node).to_dict()["spec"]["taints"][0] == dated


def test_it_backs_off_from_a_budget_that_never_allows(cluster):
    [node] = cluster.add_nodes(build.node("a", taints=["a=b:NoSchedule"]))
    for number in range(10):
        cluster.create(build.pod(f"db-{number}", labels={"app": "db", "index": str(number)}, nodeName=node))
    protect(cluster, "db", 10, minAvailable=10)

    with Relay(cluster.plane) as relay:
        flags = ["--taint=a=b", "--force", "--timeout=2", "-y", "-o", "json"]
        report = json.loads(run_command("dedicate", node, *flags, kubeconfig=relay.kubeconfig()).stdout)

    assert len(report["remaining"]) == 10
    assert (
        1 <= len(relay.seen("^POST .*/eviction")) <= 5
    )  # After 0, 0.25, 0.75 and 1.75 s, and at the end: one each time.


def test_the_plan_names_a_blocked_unready_pod_lost_data_and_a_stranded_daemon_set(cluster):
    [node] = cluster.add_nodes(build.node("a"))
    daemons = build.deployment("plugin", 1, schedulerName="default-scheduler") | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    cluster.create(daemons)
    cluster.create(
        build.deployment("tsdb", 1, schedulerName="default-scheduler", volumes=[{"name": "d", "emptyDir": {}}])
    )
    cluster.create(build.deployment("sick", 1, annotations={kubelet.ANNOTATION: kubelet.IGNORE}))
    for pod in eventually(lambda: len(cluster.pods()) == 3 and cluster.pods()):
        binding = {"metadata": {"name": pod.metadata.name}, "target": {"name": node}}
        cluster.core.create_namespaced_pod_binding(
            pod.metadata.name, cluster.namespace, binding, _preload_content=False
        )
    [sick] = names(cluster, "sick")
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
    cluster.core.patch_namespaced_pod_status(sick, cluster.namespace, {"status": status})
    protect(cluster, "sick", 0, minAvailable=1)
    cluster.add_nodes(build.node("b"))

    result = dedicate(cluster, node, "--taint", "team=x", "--dry-run", "-o", "json")

    plan = json.loads(result.stdout)["plan"]
    assert (result.returncode, plan["harms"]) == (1, {"blockingBudgets": 1, "emptyDirLost": 1, "strandedDaemonSets": 1})
    assert [pod["name"] for pod in plan["blocked"]] == [sick]


def test_its_pod_spec_can_be_pasted_and_undo_mentions_another_effect(cluster):
    [node] = cluster.add_nodes(build.node("a", taints=["gpu=y:NoExecute"]))
    assert 'value: "y"' in dedicate(cluster, node, "--taint", "gpu=y", "--yes").stdout
    released = dedicate(cluster, node, "--taint", "gpu=y", "--yes", "--undo")
    assert "The taint gpu=y:NoExecute stays on a" in released.stdout
    assert cluster.taints(node) == ["gpu=y:NoExecute"]
