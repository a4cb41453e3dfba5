"""The webhook, called by a real API server, beside the built-in taint controller."""

import base64
import http.client
import json
import signal
import ssl
import time
from collections import Counter
from urllib.parse import urlsplit

import pytest
from kubernetes.client.exceptions import ApiException

from scheduler.sandbox.control_plane import ControlPlane, free_port
from scheduler.service.webhook.server import MAX_REVIEW_BYTES
from tests.e2e.conftest import EXTERNAL_KUBECONFIG
from tests.e2e.support import build
from tests.e2e.support.cluster import MERGE_PATCH, Cluster
from tests.e2e.support.podberth import doctor, run_command
from tests.e2e.support.relay import Relay
from tests.e2e.support.versions import only_on_the_followed_release
from tests.e2e.support.waiting import consistently, eventually
from tests.e2e.test_brake import OOPS, SHORT_LEASE, ask, taint_as_kubectl
from tests.unit.devices import objects as devices

THEIRS = {"schedulerName": "another"}
NAME = "podberth.default.podberth"


@pytest.fixture(scope="module")
def managed_plane():
    if EXTERNAL_KUBECONFIG:
        pytest.skip("needs the sandbox")
    with ControlPlane(stock_scheduler=True, builtin_taint_eviction=True) as plane:
        yield plane


@pytest.fixture
def cluster(managed_plane):
    view = Cluster(managed_plane.kubeconfig, managed_plane.folder / "discovery.json", managed_plane)
    yield view
    configurations(view).delete(field_selector=f"metadata.name={NAME}")
    view.clean_up()


@pytest.fixture
def start(cluster, start_podberth):
    """As the admin, since only behind the chart's Service does podberth need no right to create the configuration."""

    def start(*flags, wait="leading", kubeconfig=cluster.kubeconfig):
        url = f"--webhook-url=https://127.0.0.1:{free_port()}"
        podberth = start_podberth(url, *flags, kubeconfig=kubeconfig, wait=wait)
        if wait == "leading":
            podberth.wait_for_log("webhook called")
        return podberth

    return start


def configurations(cluster):
    return cluster.resource("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")


def webhooks(cluster):
    found = configurations(cluster).get(field_selector=f"metadata.name={NAME}").to_dict()["items"]
    return {it["name"].removesuffix(".webhook.podberth"): it for each in found for it in each.get("webhooks", ())}


def refusal(write):
    try:
        write()
    except ApiException as error:
        return json.loads(error.body)["message"].partition("denied the request: ")[2] or error.body
    return ""


def bind(cluster, name, node, **query):
    body = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/{name}/binding"
    return refusal(lambda: cluster.dynamic.request("post", path, body, serialize=False, **query))


def post(client, body, path=None, headers=None):
    """As the API server would, given the webhook's `clientConfig`."""
    url, tls = urlsplit(client["url"]), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=base64.b64decode(client["caBundle"]).decode())
    connection = http.client.HTTPSConnection(url.netloc, context=tls, timeout=10)
    try:
        connection.request("POST", path or url.path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def review_of_binding(pod, node):
    binding = {"metadata": {"name": pod.metadata.name, "uid": pod.metadata.uid}, "target": {"name": node}}
    request = {"uid": "1", "kind": {"kind": "Binding"}, "namespace": pod.metadata.namespace, "object": binding}
    return json.dumps({"request": request})


def test_a_binding_is_refused_only_where_a_pod_of_ours_is_in_the_way(cluster, start):
    ours, theirs = cluster.workers(2)
    podberth = start()
    web = build.pod("web", cpu="3", nodeSelector={build.HOSTNAME: ours})
    web["spec"]["containers"][0]["ports"] = ports = [{"containerPort": 80, "hostPort": 80}]
    cluster.create(web)
    cluster.wait_bound("web")
    same_port = build.pod("same-port", **THEIRS)
    same_port["spec"]["containers"][0]["ports"] = ports
    cluster.create(same_port)
    cluster.create(build.pod("apart", affinity=build.away_from("web"), **THEIRS))
    for name, cpu in {"large": "3", "larger": "3500m", "small": "1"}.items():
        cluster.create(build.pod(name, cpu=cpu, **THEIRS))

    assert bind(cluster, "large", ours) == f"podberth keeps the cpu on {ours} for {cluster.namespace}/web"
    assert "a host port" in bind(cluster, "same-port", ours)
    assert "anti-affinity" in bind(cluster, "apart", ours)
    assert [bind(cluster, "small", ours), bind(cluster, "large", theirs), bind(cluster, "larger", theirs)] == [""] * 3
    assert podberth.metric("podberth_webhook_reviews_total", kind="binding", result="admitted") == 3  # Not its own.
    checks = doctor(cluster.kubeconfig)
    assert (checks["webhook"]["status"], checks["room"]["status"]) == ("ok", "problem")
    assert checks["room"]["items"] == [f"{theirs} has pods that ask for 6.5 cpu, of 4"]

    assert podberth.child.stop(signal.SIGTERM) == 0
    assert not configurations(cluster).get(field_selector=f"metadata.name={NAME}").items


@only_on_the_followed_release
def test_an_allocation_is_refused_for_a_device_of_ours(cluster, start):
    [node] = cluster.workers(1)
    cluster.create(devices.device_class())
    cluster.create(devices.resource_slice(node, 2))
    for name in ("ours", "theirs"):
        cluster.create(devices.claim(name, namespace=cluster.namespace))
    start()
    cluster.create(build.pod("job", resourceClaims=[{"name": "gpu", "resourceClaimName": "ours"}]))
    cluster.wait_bound("job")

    def allocate(device):
        patch, claims = {"status": {"allocation": devices.allocation(node, device)}}, "ResourceClaim"
        status = cluster.resource("resource.k8s.io/v1", claims).status
        return refusal(
            lambda: status.patch(patch, name="theirs", namespace=cluster.namespace, content_type=MERGE_PATCH)
        )

    assert allocate("gpu-0").endswith(f"/gpu-0 for the claim {cluster.namespace}/ours")
    assert allocate("gpu-1") == ""
    cluster.delete_pod("job")


def test_only_the_api_server_is_answered_and_a_standby_passes_bindings_on(cluster, start):
    [node] = cluster.workers(1)
    leader, _ = start(), start(wait="ready")
    pod = cluster.create(build.pod("theirs", cpu="4", **THEIRS))
    registered = webhooks(cluster)
    client, review = registered["bindings"]["clientConfig"], review_of_binding(pod, node)
    assert {(it["failurePolicy"], it["timeoutSeconds"]) for it in registered.values()} == {("Ignore", 2)}
    [standby] = [it["clientConfig"] for it in registered.values() if it["clientConfig"]["url"] != client["url"]]

    assert [post(client, review, path)[0] for path in ("/", "/guess", f"/{'0' * 32}/x")] == [403] * 3
    for body in ("", "{", '{"request": 1}', '{"x":' + "[" * 100_000, review.replace('"target"', '"metadata":1,"x"')):
        assert post(client, body)[0] == 400
    assert post(client, None, headers={"Content-Length": str(MAX_REVIEW_BYTES + 1)})[0] == 413
    assert bind(cluster, "theirs", node, dry_run="All") == ""
    cluster.create(build.pod("web", cpu="3"))
    cluster.wait_bound("web", timeout=9)  # None of these has booked the node.

    status, answer = post(standby, review, urlsplit(client["url"]).path)
    assert (status, json.loads(answer)["response"]["allowed"]) == (200, False)
    assert leader.logged("refused another scheduler")


def test_it_knows_when_it_is_not_called(cluster, start):
    podberth = start()
    assert podberth.metric("podberth_webhook_called") == 1
    # A selector that matches no namespace is an edit that podberth does not undo.
    nowhere = {"matchLabels": {"no": "where"}}
    patch = {"webhooks": [{"name": "bindings.webhook.podberth", "namespaceSelector": nowhere}]}
    configurations(cluster).patch(patch, name=NAME)
    podberth.wait_for_log("webhook not called")
    assert podberth.metric("podberth_webhook_called") == 0
    eventually(lambda: doctor(cluster.kubeconfig)["webhook"]["status"] == "problem", "doctor to say so")
    assert "the API server does not call podberth's webhook" in ask(cluster, "pause")["warnings"][0]

    configurations(cluster).delete(name=NAME)
    eventually(lambda: podberth.metric("podberth_webhook_called"), "it to register anew")


def test_the_brake_holds_the_built_in_controller_across_a_kill(cluster, start, tmp_path):
    nodes = cluster.add_nodes(*(build.node(f"node-{number}") for number in range(60)))
    (config := tmp_path / "config.yaml").write_text(SHORT_LEASE)
    flags = ("--evict-brake=3", f"--config={config}")
    leader, standby = start(*flags), start(*flags, wait="ready")
    for name in nodes:
        cluster.create(build.pod(f"on-{name}", labels={"app": "web"}, nodeName=name))
    cluster.create(build.pod("theirs", nodeName=nodes[-1], **THEIRS))
    notes = ask(cluster, "plan", *nodes, "--taint", OOPS, "--accept=lost")["warnings"]
    assert "podberth alone evicts 60 of these pods, and may hold them back: its brake stops after 3 nodes" in notes[0]

    taint_as_kubectl(cluster, nodes[:2], OOPS)
    eventually(lambda: len(cluster.pods("web")) == 58, "two nodes to be cleared")
    leader.signal(signal.SIGKILL)
    taint_as_kubectl(cluster, nodes[2:], OOPS)
    cluster.wait_evicted("theirs")
    eventually(lambda: standby.metric("podberth_evictions_held") == 57, "the rest to be held")
    refused = {"kind": "eviction", "result": "refused"}
    eventually(lambda: standby.metric("podberth_webhook_reviews_total", **refused) >= 57 * 5, "five tries for each")
    eventually(lambda: len(cluster.pods("web")) == 57, "only a third node to be cleared")
    eventually(lambda: doctor(cluster.kubeconfig)["webhook"]["status"] == "ok", "the new leader's proof")
    listed = ask(cluster, "evictions", "-A")
    assert Counter((it["state"], it["podberthAlone"]) for it in listed["evictions"])["held", True] == 57
    assert listed["warnings"] == []
    assert "--evict own" in ask(cluster, "pause")["warnings"][0]

    # The built-in controller does not come back, so the next podberth must.
    assert standby.child.stop(signal.SIGTERM) == 0
    assert webhooks(cluster) == {}
    assert "no podberth leads" in ask(cluster, "evictions", "-A")["warnings"][0]
    ask(cluster, "resume", "--yes")
    eventually(lambda: len(doctor(cluster.kubeconfig)["eviction"]["items"]) == 57, "doctor to list the overdue pods")
    start()
    eventually(lambda: not cluster.pods("web"), "the rest to go")


def test_a_raised_toleration_holds_and_the_story_is_not_misled(cluster, start):
    [node] = cluster.workers(1)
    start()
    cluster.create(build.pod("web", nodeName=node, tolerations=[build.toleration("drain", seconds=3)]))
    cluster.taint(node, "drain:NoExecute")
    longer = [{"op": "replace", "path": "/spec/tolerations/0/tolerationSeconds", "value": 3600}]
    cluster.core.patch_namespaced_pod("web", cluster.namespace, longer)
    eventually(lambda: cluster.events("BuiltInEvictionRefused", "web"), "the refusal")
    assert "Marking for deletion" in cluster.events("TaintManagerEviction", "web")[-1].message
    assert not cluster.is_evicted("web")
    cluster.delete_pod("web")
    assert ask(cluster, "explain", "web", "-n", cluster.namespace)["gone"]["cause"] == "unknown"


@pytest.mark.parametrize("fault", ["killed", "frozen", "cut off"])
def test_a_dead_node_is_cleared_and_kube_scheduler_binds_without_podberth(cluster, start, fault):
    dead, alive = cluster.workers(2)
    brief = [build.toleration("node.kubernetes.io/unreachable", seconds=0)]
    cluster.create(build.pod("web", nodeName=dead, tolerations=brief))
    with Relay(cluster.plane) as relay:
        podberth = start(kubeconfig=relay.kubeconfig())
        with relay.holding(""):
            if fault == "cut off":
                relay.silence()
            else:
                podberth.signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
            cluster.take_down(dead)
            cluster.wait_evicted("web")
            cluster.create(build.pod("theirs", schedulerName="default-scheduler"))
            assert cluster.wait_bound("theirs") == {alive: 1}
            podberth.signal(signal.SIGKILL)


def test_no_review_is_missed_while_the_certificate_is_renewed(cluster, start):
    [node] = cluster.workers(1)
    podberth = start("--webhook-certificate-seconds=30")
    cluster.create(build.pod("web", cpu="3"))
    cluster.create(build.pod("theirs", cpu="3", **THEIRS))
    cluster.wait_bound("web")
    first, give_up_at = webhooks(cluster)["bindings"]["clientConfig"], time.monotonic() + 60
    while not podberth.logged("webhook certificate renewed") and time.monotonic() < give_up_at:
        assert bind(cluster, "theirs", node)
        time.sleep(0.2)
    consistently(lambda: bind(cluster, "theirs", node), "the refusals going on", 1)
    with pytest.raises(ssl.SSLCertVerificationError):
        post(first, "")
    assert post(webhooks(cluster)["bindings"]["clientConfig"], "")[0] == 400


@pytest.mark.parametrize("url", ["http://127.0.0.1:1", "https://host", "https://0.0.0.0:1", "https://host:1/path"])
def test_a_bad_url_is_refused(url):
    done = run_command("run", "--webhook-url", url)
    assert (done.returncode, "must be https://HOST:PORT" in done.stderr) == (2, True)


def test_a_port_that_is_taken_is_named(cluster):
    url = f"--webhook-url=https://127.0.0.1:{cluster.plane.port}"
    done = run_command("run", url, "--listen=127.0.0.1:0", kubeconfig=cluster.kubeconfig)
    assert (done.returncode, "Choose another --webhook-url" in done.stderr) == (2, True)
