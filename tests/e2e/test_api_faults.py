"""`podberth run` on the real API server, behind a relay that breaks the connection in each of the ways seen."""

import json
import secrets
import time
from urllib.parse import parse_qs

from tests.e2e.support import build
from tests.e2e.support.relay import BINDINGS, POD_LIST, POD_WATCH, WATCHES
from tests.e2e.support.stage import at_once
from tests.e2e.support.tokens import Account, Plugin
from tests.e2e.support.waiting import consistently, eventually


def resumed_from(request):
    return int(parse_qs(request.line.partition("?")[2])["resourceVersion"][0])


def expect_work_to_go_on(stage, *tokens):
    stage.wait_for_log("bound", stage.pod(f"web-{secrets.token_hex(2)}"))
    shown = stage.podberth.log + "".join(stage.podberth.get(path)[1] for path in ("/metrics", "/readyz", "/healthz"))
    for token in tokens:
        assert token.rpartition(".")[2] not in shown


@at_once
def test_a_lost_binding_reply_behind_a_lagging_watch_overfills_nothing(stage):
    node, relay = stage.node(cpu="1"), stage.relay
    stage.start_behind_relay()
    with relay.holding(BINDINGS):
        first = stage.pod("first", cpu="600m")
        relay.wait_for(BINDINGS)
        stage.pod("second", cpu="600m")
        stage.cluster.wait_unschedulable("second")
        relay.silence(POD_WATCH)
        relay.lose_reply(BINDINGS)
    stage.wait_for_log("bound", first)
    stage.cluster.label(node, {"wakes": "the-second-pod"})
    consistently(lambda: stage.cluster.placement() == {node: 1, None: 1}, "one pod being bound", 3)

    lost, repeated = relay.seen(BINDINGS)
    assert (lost.status, repeated.status) == (201, 409)
    assert lost.body == repeated.body
    assert json.loads(lost.body)["metadata"]["uid"] == first.uid
    assert relay.seen(r"^GET .*/pods/first$", since=repeated.at)
    assert len(stage.podberth.logged("bound")) == 1


@at_once
def test_silent_sockets_are_replaced_within_30_seconds_without_a_list(stage):
    stage.node()
    stage.start_behind_relay()
    stage.relay.wait_for(POD_WATCH)
    silenced = time.time()
    stage.relay.silence()
    pod = stage.pod("web")
    assert stage.relay.wait_for(POD_WATCH, since=silenced, timeout=60)[0].at < silenced + 30
    stage.wait_for_log("bound", pod)
    assert not stage.relay.seen(POD_LIST, since=silenced)


@at_once
def test_a_watch_that_is_hung_up_on_resumes_from_its_last_version(stage):
    stage.node()
    stage.start_behind_relay()
    began = time.time()
    for number in range(4):
        pod = stage.pod(f"web-{number}")
        stage.wait_for_log("bound", pod)
        created = int(eventually(lambda pod=pod: stage.witness.history(pod.uid))[0].pod["metadata"]["resourceVersion"])
        cut = time.time()
        stage.relay.hang_up(WATCHES)
        assert resumed_from(stage.relay.wait_for(POD_WATCH, since=cut, timeout=10)[0]) >= created
    assert not stage.relay.seen(POD_LIST, since=began)
    assert {request.status for request in stage.relay.seen(BINDINGS)} == {201}


@at_once
def test_a_rotated_token_file_is_read_again(stage):
    stage.node()
    account, file = Account(stage.cluster), stage.cluster.plane.folder / f"{stage.name}.token"
    old, new = account.issue(), account.issue()
    file.write_text(old)
    stage.start_behind_relay("--log-level=debug", user={"tokenFile": str(file)}, elect=True)
    file.write_text(f"{new}\n")
    account.revoke(old)
    eventually(lambda: stage.relay.requests[-1].headers["authorization"] == f"Bearer {new}", "the new token")
    expect_work_to_go_on(stage, old, new)


@at_once
def test_an_exec_plugin_that_fails_for_a_while_is_named_and_tried_again(stage):
    stage.node()
    account, plugin = Account(stage.cluster), Plugin(stage.cluster.plane.folder)
    old, new = account.issue(), account.issue()
    plugin.hand_out(token=old)
    podberth = stage.start_behind_relay("--log-level=debug", user=plugin.user, elect=True)
    plugin.fail()
    account.revoke(old)
    eventually(lambda: "exec plugin sh exited with status 1" in podberth.log, "the plugin to be blamed")
    plugin.hand_out(token=new)
    expect_work_to_go_on(stage, old, new)


def test_where_an_optional_api_is_not_served_only_the_pods_that_need_it_wait(private_cluster, start_podberth):
    flags = ["--runtime-config=storage.k8s.io/v1/storageclasses=false"]
    flags += ["--disable-admission-plugins=DefaultStorageClass,PersistentVolumeClaimResize"]  # They would wait for it.
    cluster = private_cluster(controller_manager=False, api_server_flags=flags)
    [node] = cluster.workers(1)
    podberth = start_podberth(kubeconfig=cluster.kubeconfig)
    claim = {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}
    cluster.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim})
    cluster.create(build.pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
    cluster.create(build.pod("web"))
    assert cluster.wait_bound("web") == {node: 1}
    [message] = cluster.wait_unschedulable("db")
    assert "storageclasses" in message.lower()
    assert podberth.get("/readyz")[0] == 200
