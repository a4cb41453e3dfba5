"""Each command that the page offers is copied, and run in a shell that knows no cluster."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

from deploy.tools import tool
from tests.e2e.support import build
from tests.e2e.support.podberth import run_command
from tests.e2e.support.waiting import eventually
from tests.e2e.web.looking import copied, expect, saved, tile

SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}


def run_as_copied(within, start):
    """On a terminal, where any question is answered with yes."""
    expect(within.locator("pre").first).to_contain_text(start)
    path = os.pathsep.join([str(Path(sys.executable).parent), str(tool("kubectl").parent), os.defpath])
    user, terminal = pty.openpty()
    os.write(user, b"y\n")
    with os.fdopen(user), os.fdopen(terminal) as keyboard:
        shell = {"shell": True, "env": os.environ | {"PATH": path, "KUBECONFIG": os.devnull}, "cwd": "/"}
        done = subprocess.run(copied(within), stdin=keyboard, capture_output=True, text=True, timeout=120, **shell)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_runs_on_the_cluster_that_is_shown(cluster, podberth, visit, monkeypatch):
    cluster.add_nodes(build.node("n1"), build.node("n2"))
    cluster.create(build.pod("bare", nodeName="n1"))
    cluster.create(build.deployment("cache", 1, nodeSelector={build.HOSTNAME: "n1"}, **SCRATCH))
    cluster.wait_running("cache")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([os.environ["KUBECONFIG"], str(cluster.kubeconfig)]))
    page = visit()
    panel = page.locator("#panel")
    expect(tile(page, "n1")).to_be_visible()
    page.keyboard.press("4")

    def try_taint(text):
        page.fill("#taint", text)
        expect(panel.locator(".verdict")).to_have_count(0)
        page.keyboard.press("Enter")

    tile(page, "n2").click()
    try_taint("team=a:NoSchedule")
    run_as_copied(panel, "kubectl taint nodes n2 team=a:NoSchedule")
    assert cluster.taints("n2") == ["team=a:NoSchedule"]
    expect(tile(page, "n2")).to_contain_text("team=a:NoSchedule")
    tile(page, "n1").click()
    try_taint("team-")
    run_as_copied(panel, "kubectl taint nodes n2 team-")
    assert cluster.taints("n2") == []

    tile(page, "n2").click()
    page.get_by_role("button", name="Lose").click()
    expect(panel).to_contain_text("Lost for good (1)")
    expect(panel.locator("pre")).to_have_count(0)
    page.get_by_role("button", name="Drain").click()
    expect(panel).to_contain_text("--force evicts the pods that have no controller")
    run_as_copied(panel, "podberth drain n1 --force --delete-emptydir-data")
    assert cluster.pod("bare") is None and cluster.placement() == {None: 1}

    page.keyboard.press("2")
    panel.get_by_role("button", name=re.compile("cache")).click()
    run_as_copied(panel, "kubectl uncordon n1")
    expect(panel.locator(".verdict")).to_have_text("It no longer waits. It is on n1.")

    assert run_command("pause", kubeconfig=cluster.kubeconfig).returncode == 0
    page.keyboard.press("3")
    run_as_copied(panel, "podberth resume")
    expect(page.locator("#brake")).to_contain_text("Evictions are not paused")

    page.keyboard.press("4")
    page.get_by_role("button", name="Delete").click()
    run_as_copied(panel, "kubectl delete node n1")
    expect(panel).to_contain_text("there is no such node any more: n1")


def test_an_outage_is_named_and_its_commands_run(cluster, podberth, visit):
    def zoned(name, zone):
        return build.node(name, labels={"topology.kubernetes.io/zone": zone})

    cluster.add_nodes(zoned("c1", "c"))
    for app in ("db", "kv"):
        cluster.create(build.deployment(app, 1, terminationGracePeriodSeconds=1) | {"kind": "StatefulSet"})
        cluster.wait_running(app)
    cluster.add_nodes(zoned("a1", "a"))
    cluster.take_down("c1")
    cluster.create(build.pod("zonal", nodeSelector={"topology.kubernetes.io/zone": "c"}))
    page = visit("--kubeconfig", cluster.kubeconfig)
    panel, banner = page.locator("#panel"), page.locator("#outages")
    expect(banner).to_contain_text("Zone c: 1 of 1 node not Ready.")
    expect(tile(page, "c1")).to_contain_text("not Ready")

    banner.get_by_role("link", name="What waits?").click()
    expect(panel.locator(".verdict")).to_contain_text("Because nodes are down, 1 pod cannot be placed: pod/zonal")
    stuck = panel.locator(f'[data-key="{cluster.namespace}/statefulset/db"]')
    stuck.get_by_text("Or: delete the pod by force").click()
    run_as_copied(stuck.locator("details").last, "kubectl delete pod db-0")
    eventually(lambda: cluster.placement("db") == {"a1": 1}, "db to move")
    expect(stuck).to_have_count(0)

    page.keyboard.press("4")
    tile(page, "c1").click()
    page.get_by_role("button", name="Drain").click()
    run_as_copied(panel, "podberth drain c1 --skip-wait-for-delete-timeout")
    assert cluster.is_evicted("kv-0")

    page.keyboard.press("2")
    expect(panel).to_contain_text("kv-0 stays Terminating")
    panel.get_by_text("Cure: mark the node out of service").click()
    expect(panel.get_by_text("First make sure that the machine is off").first).to_be_visible()
    run_as_copied(panel, "kubectl taint nodes c1")
    assert "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute" in cluster.taints("c1")
    cluster.bring_up("c1")
    expect(banner).to_be_hidden()


def test_files_get_no_command(visit, tmp_path):
    closed = build.node("n1") | {"spec": {"unschedulable": True}}
    page = visit("-f", saved(tmp_path, closed, build.pod("waits")))
    panel = page.locator("#panel")
    tile(page, "n1").click()
    panel.get_by_text("What if it were").click()
    for action in ("Delete", "Taint", "Drain"):
        page.get_by_role("button", name=action).click()
        expect(panel.locator(".totals")).to_be_visible()
        expect(panel.locator("pre")).to_have_count(0)
    expect(panel).to_contain_text("No command is offered")
    page.keyboard.press("2")
    panel.get_by_role("button", name=re.compile("waits")).click()
    expect(panel).to_contain_text("It then fits on n1.")
    expect(panel.locator("pre")).to_have_count(0)
