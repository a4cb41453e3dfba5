"""The page, in Chromium, on a real control plane."""

import json
import re

from tests.e2e.support import build
from tests.e2e.support.podberth import run_command
from tests.e2e.web.looking import copied, expect, saved, tile
from tests.unit.commands.test_reservations import cluster as starved

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_each_view_follows_the_cluster(cluster, start_podberth, visit):
    cluster.needs_stand_in()
    start_podberth()
    cluster.add_nodes(build.node("n1"))
    cluster.create(build.deployment("web", 3, cpu="1"))
    cluster.wait_running("web", 3)
    cluster.add_nodes(build.node("n2", cpu="2"), build.node("n3", taints=["pool=y:NoSchedule"]))
    cluster.create(build.pod("brief", nodeName="n2", tolerations=[build.toleration("soon", seconds=4)]))
    page = visit("--kubeconfig", cluster.kubeconfig)
    panel = page.locator("#panel")

    expect(tile(page, "n1")).to_contain_text("75%")
    expect(tile(page, "n3")).to_contain_text("empty")
    page.fill("#search", "deployment/web")
    expect(page.locator("#matches")).to_have_text("1 node, 3 pods")
    page.keyboard.press("Escape")
    tile(page, "n1").click()
    expect(panel.locator("tbody tr")).to_have_count(3)

    # What if, beside `plan`.
    panel.get_by_text("What if it were").click()
    page.fill("#taint", "out=1:NoExecute")
    page.keyboard.press("Enter")
    done = run_command("plan", "n1", "--taint", "out=1:NoExecute", "-o", "json", kubeconfig=cluster.kubeconfig)
    plan = json.loads(done.stdout)
    assert (plan["harms"], [item["node"] for item in plan["placements"]].count("n2")) == ({"pending": 2}, 1)
    expect(panel.locator(".verdict")).to_have_text(plan["verdict"])
    expect(tile(page, "n1")).to_contain_text("3 would leave")
    expect(tile(page, "n2")).to_contain_text("1 would land")
    for action in ("Drain", "Lose"):
        page.get_by_role("button", name=action).click()
        expect(panel).to_contain_text("Stay Pending (2)")
    assert cluster.taints("n1") == [] and cluster.placement("web") == {"n1": 3}

    # A waiting workload, its blockers and its fix.
    cluster.create(build.deployment("large", 2, cpu="3"))
    page.keyboard.press("2")
    panel.get_by_role("button", name=re.compile("large.*2 pods")).click()
    expect(tile(page, "n3")).to_contain_text("pool=y:NoSchedule is not tolerated")
    assert copied(panel) == 'tolerations:\n- key: pool\n  operator: Equal\n  value: "y"\n  effect: NoSchedule\n'
    page.reload()
    expect(panel).to_contain_text("It then fits on n3.")
    cluster.add_nodes(build.node("n4", cpu="8"))
    expect(panel.locator(".verdict")).to_have_text("It no longer waits. It is on n4.")

    # A taint appears, and its countdown ends.
    page.keyboard.press("3")
    expect(panel).to_contain_text("No pod is to be evicted")
    cluster.taint("n2", "soon:NoExecute")
    expect(tile(page, "n2")).to_contain_text("soon:NoExecute")
    expect(panel.locator(".lane")).to_contain_text(re.compile(r"brief.*in \ds"))
    cluster.wait_evicted("brief")
    expect(panel).to_contain_text("No pod is to be evicted")
    expect(page.locator("#brake")).to_contain_text("the brake is off")

    page.ui.terminate()
    expect(page.locator("#doubt")).to_contain_text("podberth ui does not answer")


def test_it_follows_the_api_server_through_a_restart(private_cluster, visit):
    cluster = private_cluster(controller_manager=False, kubelet=False)
    plane = cluster.plane
    cluster.add_nodes(build.node("n1", taints=["soon:NoExecute"]), build.node("n2"))
    cluster.create(build.pod("brief", nodeName="n1"))
    page = visit("--kubeconfig", cluster.kubeconfig)
    panel = page.locator("#panel")
    expect(tile(page, "n1")).to_be_visible()
    page.keyboard.press("3")
    expect(panel.locator(".lane")).to_contain_text("brief")

    plane.stop("kube-apiserver")
    expect(page.locator("#doubt")).to_contain_text("Lost touch, so this may be out of date")
    expect(panel.locator(".lane")).to_contain_text("Cannot tell why: the page has lost touch with the cluster")
    expect(page.locator("#brake")).to_have_text(re.compile("^Whether evictions are held is not known: [^.]*.$"))

    plane.start_api_server()
    plane.wait_until_ready()
    cluster.add_nodes(build.node("late"))
    cluster.delete_pod("brief")
    cluster.core.delete_node("n2")
    expect(tile(page, "late")).to_be_visible(timeout=60_000)
    expect(tile(page, "n2")).to_have_count(0)
    expect(panel).to_contain_text("No pod is to be evicted", timeout=60_000)
    expect(page.locator("#connection")).to_have_text("Live")


def test_without_the_leases_it_blames_no_taint_manager(cluster, plane, visit):
    name, rbac = cluster.namespace, {"apiVersion": "rbac.authorization.k8s.io/v1"}
    rule = {"apiGroups": [""], "resources": ["nodes", "pods", "events"], "verbs": ["list", "watch"]}
    cluster.create(rbac | {"kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule]})
    granted = {"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": name}]}
    cluster.create(rbac | {"kind": "ClusterRoleBinding", "metadata": {"name": name}} | granted)
    cluster.add_nodes(build.node("n1", taints=["soon:NoExecute"]))
    cluster.create(build.pod("held", nodeName="n1", lingers=True))
    viewer = plane.write_kubeconfig(name, plane.certificate_user(name))
    page = visit("--kubeconfig", viewer)
    expect(tile(page, "n1")).to_be_visible()
    page.keyboard.press("3")
    expect(page.locator(".lane")).to_contain_text("Cannot tell why: you may not list leases")
    said = run_command("evictions", "-A", kubeconfig=viewer).stdout
    assert "cannot tell why: you may not list leases" in said and "delete the overdue pods" not in said


def test_manifests_beside_a_cluster_that_changes(cluster, visit, tmp_path):
    cluster.add_nodes(build.node("n1"), build.node("n2", cpu="1"), build.node("n3", cpu="1"))
    cluster.create(build.pod("other", cpu="9"))
    app = saved(tmp_path, build.deployment("web", 3, cpu="3", schedulerName="default-scheduler"))
    page = visit("-f", app, "--live", "--kubeconfig", cluster.kubeconfig)
    panel = page.locator("#panel")
    expect(tile(page, "n1")).to_be_visible()
    page.keyboard.press("2")
    expect(panel.locator("h2")).to_have_text("1 pod waiting, 3 pods in the files")
    page.fill("#search", "web")
    expect(panel.locator(".cause")).to_have_text(
        [re.compile("Would wait: Insufficient cpu.*web.*2 pods"), re.compile("Would fit.*web.*1 pod")]
    )
    expect(tile(page, "n1")).to_be_visible()
    panel.get_by_role("button", name=re.compile("2 pods")).click()
    expect(panel).to_contain_text("1 of its 3 new pods get a node")
    expect(tile(page, "n1")).to_contain_text("needs 3 cpu, 1 of 4 free")

    # A press that lasts through a change is still a click, and a node that goes leaves the selection.
    page.keyboard.press("4")
    for name in ("n2", "n3"):
        tile(page, name).click()
    page.get_by_role("button", name="Drain").click()
    expect(panel).to_contain_text("this command does not apply them")
    page.get_by_role("button", name="Clear").hover()
    page.mouse.down()
    button = page.get_by_role("button", name="Clear").element_handle()
    cluster.label("n1", {"changed": "yes"})
    expect(panel.get_by_role("button", name="Ask again")).to_be_visible()
    assert button.evaluate("(it) => it.isConnected")
    page.mouse.up()
    expect(page.locator("#selection")).to_contain_text("Select nodes on the map")
    for name in ("n2", "n3"):
        tile(page, name).click()
    cluster.core.delete_node("n3")
    expect(panel).to_contain_text("there is no such node any more: n3")
    expect(panel.locator("pre")).to_contain_text("podberth drain n2 --")


def test_a_deleted_workload_is_forgotten(cluster, visit):
    cluster.add_nodes(build.node("n1"))
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
    cluster.create(quota)
    cluster.create(build.deployment("web", 50))
    page = visit("--kubeconfig", cluster.kubeconfig)
    expect(tile(page, "n1")).to_be_visible()
    page.keyboard.press("2")
    expect(page.locator("#panel")).to_contain_text("deployment/web")
    cluster.apps.delete_namespaced_deployment("web", cluster.namespace)
    expect(page.locator("#panel")).to_contain_text("No pod is waiting")


def test_a_job_that_waits_is_shown_its_place_and_the_held_room(visit, tmp_path):
    page = visit("-f", saved(tmp_path, *starved(minutes=6), build.pod("small", cpu="1")))
    panel = page.locator("#panel")
    page.get_by_role("link", name="Pending").click()
    expect(panel.locator("button.row").first).to_contain_text(re.compile("large.*Number 1 in the queue.*held on n1"))
    expect(panel.locator("button.row").last).to_contain_text(re.compile("small.*held for default/large"))
    panel.locator("button.row").first.click()
    expect(panel).to_contain_text("it waits for default/old to end")
    expect(tile(page, "n1")).to_contain_text("held for it")


def test_a_user_who_may_not_list_is_told_what_to_do(plane, visit, tmp_path):
    page = visit("--kubeconfig", plane.write_kubeconfig("nobody", plane.certificate_user("nobody")))
    expect(page.locator("#notice")).to_contain_text(re.compile("Cannot read the cluster.*forbidden.*list and watch"))


def test_markup_stays_text_and_the_keyboard_is_enough(visit, tmp_path):
    nodes = [build.node(name, labels={"pool": MARKUP}, taints=[f"a={MARKUP}:NoExecute"]) for name in ("n1", "n2")]
    pods = [build.pod("on-it", nodeName="n2"), build.pod("waits", nodeSelector={"disk": MARKUP})]
    page = visit("-f", saved(tmp_path, *nodes, *pods))
    panel = page.locator("#panel")

    expect(page.locator(".group h2")).to_have_text(MARKUP)
    tile(page, "n1").focus()
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(panel.locator("h2")).to_have_text("n2")
    for key in "123":
        page.keyboard.press(key)
        expect(panel).to_contain_text(MARKUP)
        assert page.locator("img, b:text-is('bold')").count() == 0
    for key in ("4", "Space"):
        page.keyboard.press(key)
    expect(tile(page, "n2")).to_have_attribute("aria-selected", "true")
    page.fill("#taint", MARKUP)
    page.keyboard.press("Enter")
    expect(panel.locator(".verdict")).to_contain_text(MARKUP)

    assert page.goto(page.ui.url.partition("?")[0]).status == 401
    expect(page.locator("body")).to_contain_text("with its token")
