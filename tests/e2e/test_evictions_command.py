"""`evictions` against a real control plane."""

import json
import time

from tests.e2e.support import build
from tests.e2e.support.background import in_background, interrupt, on_terminal
from tests.e2e.support.budgets import protect
from tests.e2e.support.podberth import run_command
from tests.e2e.support.waiting import eventually


def evictions(cluster, *arguments):
    result = run_command("evictions", *arguments, "-o", "json", kubeconfig=cluster.kubeconfig)
    assert result.returncode == 0, result.stderr
    return {entry["name"]: entry for entry in json.loads(result.stdout)["evictions"]}


def test_it_shows_podberths_deadline_and_the_budget_that_holds_a_pod(cluster, start_podberth):
    start_podberth("--respect-pdb")
    [node] = cluster.workers(1)
    cluster.create(build.pod("web"))
    cluster.create(build.pod("patient", tolerations=[build.toleration("drain", seconds=600)]))
    cluster.create(build.pod("keeper", tolerations=[build.toleration("drain")]))
    cluster.wait_running("patient")
    protect(cluster, "web", 1, minAvailable=1)
    before = time.monotonic()
    cluster.taint(node, "drain:NoExecute")
    eventually(lambda: cluster.events("TaintEvictionHeld") and cluster.events("TaintCountdownStarted"), "the Events")
    tainted = time.monotonic()
    time.sleep(3)
    cluster.taint(node, "other:PreferNoSchedule")  # From now on the node's own date for its taints is too late.

    asked = time.monotonic()
    found = evictions(cluster, "-n", cluster.namespace)
    assert set(found) == {"web", "patient"}
    assert 600 - (time.monotonic() - before) - 1 <= found["patient"]["secondsLeft"] <= 600 - (asked - tainted) + 2.5
    assert found["patient"]["toleration"] == "drain Exists:NoExecute for 600s"
    assert found["web"]["state"] == "held"
    assert "budget" in found["web"]["heldBy"]
    with on_terminal("evictions", "-w", "-n", cluster.namespace, kubeconfig=cluster.kubeconfig) as (_, expect):
        expect("9m")
        cluster.untaint(node, "drain:NoExecute")
        expect("is to be evicted")


def test_watch_follows_a_countdown_that_nobody_acts_on(cluster):
    [node] = cluster.workers(1)
    cluster.create(build.pod("web", nodeName=node, tolerations=[build.toleration("drain", seconds=600)]))
    with in_background("evictions", "--watch", "-A", "-o", "json", kubeconfig=cluster.kubeconfig) as process:
        states = ([entry["state"] for entry in json.loads(line)["evictions"]] for line in process.stdout)
        assert next(states) == []
        cluster.taint(node, "drain:NoExecute")
        assert next(states) == ["counting"]
        cluster.taint(node, "now:NoExecute")
        assert next(states) in (["due"], ["overdue"])
        cluster.untaint(node, "now:NoExecute")
        assert ["counting"] in states
        cluster.delete_pod("web")
        assert next(states) == []
        assert interrupt(process) == (0, "")
