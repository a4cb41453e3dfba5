"""A replica that did not see a taint come dates it by `managedFields`. Here the real API server writes those."""

import json
import time

from scheduler.eviction.clocks import Moment, date_taints
from scheduler.model.kinds import NODE
from tests.e2e.support import build
from tests.e2e.support.stage import PROMISED_SECONDS, at_once, sleep_until, timed

DRAIN = build.taint("drain:NoExecute")
OLDER = build.taint("older:NoSchedule")


def aged_node(stage):
    """Old enough that a date taken from its creation, or from its other taint, would be too early."""
    node = stage.node(taints=["older:NoSchedule"])
    time.sleep(2.5)
    return node


def apply(stage, node, manager, taints=None, labels=None):
    manifest = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": node, "labels": labels or {}}}
    manifest |= {"spec": {"taints": taints}} if taints else {}
    flags = ["--server-side", "--force-conflicts", f"--field-manager={manager}", "--validate=false"]
    stage.kubectl("apply", *flags, "-f", "-", stdin=json.dumps(manifest))


def dated(stage, node):
    """When a podberth that started now would say that the taint began, in Unix seconds."""
    connection = stage.cluster.plane.connection
    record = NODE.decode(connection.request("GET", f"{NODE.path}/{node}"))
    moment = Moment(time.monotonic(), connection.api.server_offset())
    [began] = date_taints(record, None, moment, watched=False).starts.values()
    return began + time.time() - time.monotonic()


def expect_date(stage, node, written):
    sleep_until(written.latest + PROMISED_SECONDS + 0.5)  # So that "now" would be too late.
    stage.cluster.label(node, {"touched": "later"})
    assert written.earliest <= dated(stage, node) <= written.latest + PROMISED_SECONDS


def patch_with(stage, kind, patch):
    node = aged_node(stage)
    expect_date(stage, node, timed(stage.kubectl, "patch", "node", node, f"--type={kind}", "-p", json.dumps(patch)))


@at_once
def test_kubectl_taint(stage):
    node = aged_node(stage)
    expect_date(stage, node, timed(stage.kubectl, "taint", "node", node, "drain:NoExecute"))


@at_once
def test_kubectl_taint_overwriting_a_value(stage):
    node = stage.node()
    sleep_until(timed(stage.kubectl, "taint", "node", node, "drain=a:NoExecute").latest + 2.5)
    expect_date(stage, node, timed(stage.kubectl, "taint", "node", node, "drain=b:NoExecute", "--overwrite"))


@at_once
def test_a_merge_patch(stage):
    patch_with(stage, "merge", {"spec": {"taints": [OLDER, DRAIN]}})


@at_once
def test_a_strategic_patch(stage):
    patch_with(stage, "strategic", {"spec": {"taints": [DRAIN]}})


@at_once
def test_a_json_patch(stage):
    patch_with(stage, "json", [{"op": "add", "path": "/spec/taints/-", "value": DRAIN}])


@at_once
def test_server_side_apply(stage):
    node = aged_node(stage)
    expect_date(stage, node, timed(apply, stage, node, "gitops", [DRAIN]))


@at_once
def test_server_side_apply_by_a_second_owner_that_changes_nothing(stage):
    node = stage.node()
    sleep_until(timed(apply, stage, node, "second", labels={"a": "b"}).latest + 2.5)
    written = timed(apply, stage, node, "first", [DRAIN])
    apply(stage, node, "second", [DRAIN], labels={"a": "b"})
    expect_date(stage, node, written)


@at_once
def test_the_server_keeps_no_date_when_server_side_apply_hands_the_taints_to_an_older_manager(stage):
    """A known limit, stated in docs/eviction.md: here a replica that starts would date the taint too early."""
    node = stage.node()
    sleep_until(timed(apply, stage, node, "second", labels={"a": "b"}).latest + 2.5)
    written = timed(apply, stage, node, "first", [DRAIN])
    apply(stage, node, "second", [DRAIN], labels={"a": "b"})
    apply(stage, node, "first")
    entries = stage.cluster.core.read_node(node).metadata.managed_fields
    [owner] = (entry for entry in entries if "f:taints" in entry.fields_v1.get("f:spec", {}))
    assert owner.manager == "second"
    assert owner.time.timestamp() + 1 < written.earliest


@at_once
def test_a_later_change_to_the_list_makes_the_date_later_never_earlier(stage):
    node = stage.node()
    sleep_until(stage.taint(node).latest + 2.5)
    expect_date(stage, node, timed(stage.kubectl, "taint", "node", node, "other:NoSchedule"))


@at_once
def test_without_managed_fields_the_taint_begins_now(stage):
    node = aged_node(stage)
    stage.cluster.patch_node(node, {"metadata": {"managedFields": [{}]}})
    sleep_until(stage.taint(node).latest + 2.5)
    now = time.time()
    assert dated(stage, node) >= now - 0.01
