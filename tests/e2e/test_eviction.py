"""Deadlines on the real control plane, with the built-in taint controller off."""

import re
import time
from datetime import datetime

from kubernetes.client.exceptions import ApiException

from scheduler.sandbox import kubelet
from tests.e2e.support import build
from tests.e2e.support.stage import Span, at_once, sleep_until, timed, tolerating
from tests.e2e.support.waiting import eventually

NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
LEFT_ALONE = {kubelet.ANNOTATION: kubelet.IGNORE}


def one_pod(stage, **seconds):
    stage.share_podberth()
    node = stage.node()
    return node, stage.pod("web", node, tolerating(**seconds))


def set_status(stage, plural, name, status):
    place = "" if plural == "nodes" else f"/namespaces/{stage.name}"
    stage.cluster.plane.connection.request("PATCH", f"/api/v1{place}/{plural}/{name}/status", {"status": status})


@at_once
def test_a_raised_toleration_moves_the_deadline_out(stage):
    node, pod = one_pod(stage, drain=6)
    tainted = stage.taint(node)
    stage.wait_for_log("countdown started", pod)
    stage.retolerate(pod, 11)
    stage.expect_eviction(pod, tainted.plus(11))


@at_once
def test_a_toleration_lowered_below_the_time_gone_evicts_at_once(stage):
    node, pod = one_pod(stage, drain=600)
    tainted = stage.taint(node)
    stage.expect_stay(pod, until=tainted.latest + 6)
    stage.retolerate(pod, 2)
    stage.expect_eviction(pod, tainted.plus(2))


@at_once
def test_a_second_taint_with_less_time_brings_the_deadline_in(stage):
    node, pod = one_pod(stage, first=600, second=3)
    sleep_until(stage.taint(node, "first").latest + 5)
    stage.expect_eviction(pod, stage.taint(node, "second").plus(3))


@at_once
def test_a_removed_taint_ends_its_countdown_and_comes_back_with_a_new_clock(stage):
    node, pod = one_pod(stage, dedicated=None, drain=5)
    stage.taint(node, "dedicated")
    tainted = stage.taint(node)
    stage.wait_for_log("countdown started", pod)
    stage.untaint(node)
    stage.expect_stay(pod, until=tainted.latest + 7)
    stage.expect_eviction(pod, stage.taint(node).plus(5))


@at_once
def test_the_first_matching_toleration_counts(stage):
    stage.share_podberth()
    node = stage.node()
    six, two, for_ever = (tolerating(drain=seconds) for seconds in (6, 2, None))
    late, never = stage.pod("late", node, six + two), stage.pod("never", node, for_ever + two)
    stage.expect_eviction(late, stage.taint(node).plus(6))
    stage.expect_stay(never, until=0)


@at_once
def test_a_pod_that_comes_to_a_tainted_node_gets_its_full_time(stage):
    stage.share_podberth()
    node = stage.node()
    sleep_until(stage.taint(node).latest + 5)
    pod = stage.pod("web", node, tolerating(drain=5))
    stage.expect_eviction(pod, pod.created.plus(5))


@at_once
def test_the_time_that_a_pod_was_pending_is_not_taken_from_it(stage):
    stage.share_podberth()
    node = stage.node(taints=["closed:NoSchedule"])
    stage.taint(node)
    pod = stage.pod("web", tolerations=tolerating(drain=4))
    sleep_until(pod.created.latest + 5)
    opened = timed(stage.cluster.untaint, node, "closed:NoSchedule")
    stage.wait_for_log("bound", pod)
    stage.expect_eviction(pod, Span(opened.earliest, time.time()).plus(4))


@at_once
def test_time_added_is_ignored(stage):
    stage.share_podberth()
    due = {}
    for name, year in (("past", 2001), ("future", 2101)):
        node = stage.node(name)
        pod = stage.pod(name, node, tolerating(drain=4))
        taint = build.taint("drain:NoExecute") | {"timeAdded": f"{year}-01-01T00:00:00Z"}
        due[pod] = timed(stage.cluster.patch_node, node, {"spec": {"taints": [taint]}}).plus(4)
    for pod, span in due.items():
        stage.expect_eviction(pod, span)


@at_once
def test_a_denied_delete_is_reported_as_overdue_and_done_afterwards(stage):
    node, pod = one_pod(stage)
    cluster, head = stage.cluster, {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": stage.name}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": stage.name}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "false", "message": "change freeze"}],
    }
    cluster.create(head | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
    binding = {"policyName": stage.name, "validationActions": ["Deny"]}
    cluster.create(head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})

    def is_frozen():
        try:
            cluster.core.delete_namespaced_pod(pod.name, stage.name, dry_run="All")
        except ApiException as refusal:
            return "change freeze" in refusal.body

    eventually(is_frozen, "the policy to hold")
    tainted = stage.taint(node)
    assert re.search("overdue.*change freeze", stage.wait_for_event("TaintEvictionFailed", pod))
    eventually(lambda: stage.podberth.metric("podberth_evictions_overdue") >= 1, "the overdue gauge")
    stage.expect_stay(pod, until=tainted.latest + 6)
    assert stage.podberth.get("/readyz")[0] == 200  # A policy is not a missing permission.
    cluster.resource(head["apiVersion"], "ValidatingAdmissionPolicyBinding").delete(stage.name)
    stage.witness.wait_until_left(pod.uid, timeout=20)


@at_once
def test_a_job_that_ignores_disruptions_counts_no_failure(stage):
    stage.share_podberth()
    node, cluster = stage.node(), stage.cluster
    template = build.pod("job", annotations=LEFT_ALONE, restartPolicy="Never", **stage.ours)
    del template["apiVersion"], template["kind"], template["metadata"]["name"]
    policy = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    spec = {"backoffLimit": 0, "podFailurePolicy": policy, "template": template}
    cluster.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": spec})
    cluster.wait_bound("job")
    [pod] = (pod.metadata for pod in cluster.pods("job"))

    stage.taint(node)
    stage.witness.wait_until_left(pod.uid)
    mark = [version for version in stage.witness.history(pod.uid) if not version.is_leaving][-1]
    assert mark.condition("DisruptionTarget").items() >= {"status": "True", "reason": "DeletionByTaintManager"}.items()

    set_status(stage, "pods", pod.name, {"phase": "Failed"})  # As its kubelet would.
    eventually(lambda: not stage.witness.history(pod.uid)[-1].pod["metadata"].get("finalizers"), "the Job to count it")
    status = cluster.resource("batch/v1", "Job").get("job", stage.name).status
    assert not (status.failed or status.uncountedTerminatedPods.failed or status.conditions)


@at_once
def test_replicas_go_to_a_clean_node_and_not_round_in_an_eviction_loop(stage):
    stage.share_podberth()
    roomy, clean = stage.node("roomy", cpu="64", memory="256Gi"), stage.node("clean", cpu="1")
    stage.taint(roomy)
    stage.wait_for_log("countdown started", stage.pod("sign", roomy, tolerating(drain=600)))  # It has seen the taint.
    stage.cluster.create(build.deployment("web", 4, cpu="200m", tolerations=tolerating(drain=3), **stage.ours))
    assert stage.cluster.wait_bound("web", 4) == {clean: 4}


@at_once
def test_the_countdown_goes_on_while_the_node_controller_swaps_not_ready_and_unreachable(stage):
    stage.share_podberth()
    node, _ = stage.node(), stage.node("healthy")
    pod = stage.pod("web", node, tolerating(**{NOT_READY: 12, UNREACHABLE: 12}))
    stage.cluster.patch_node(node, {"metadata": {"annotations": LEFT_ALONE}})

    def report(ready, key):
        def no_execute():
            return [taint for taint in stage.cluster.taints(node) if taint.endswith(":NoExecute")]

        set_status(stage, "nodes", node, {"conditions": [{"type": "Ready", "status": ready}]})
        eventually(lambda: no_execute() == [f"{key}:NoExecute"], f"the taint {key}")

    tainted = timed(report, "False", NOT_READY)
    report("Unknown", UNREACHABLE)
    sleep_until(tainted.latest + 4)
    report("False", NOT_READY)
    stage.expect_eviction(pod, tainted.plus(12))


@at_once
def test_finished_and_mirror_pods_are_left_alone(stage):
    node, ordinary = one_pod(stage)
    finished = [stage.pod(name, node, annotations=LEFT_ALONE) for name in ("succeeded", "failed")]
    for pod in finished:
        set_status(stage, "pods", pod.name, {"phase": pod.name.capitalize()})
    mirror = stage.pod("static", node, annotations={"kubernetes.io/config.mirror": "1"})
    stage.wait_for_log("evicted", stage.pod("sign", stage.node("other", taints=["drain:NoExecute"])))  # Caught up.
    stage.expect_eviction(ordinary, stage.taint(node))
    stage.expect_stay(*finished, mirror, until=time.time() + 2)


@at_once
def test_kubectl_describe_shows_each_turn_of_a_countdown(stage):
    stage.share_podberth()
    node = stage.node()
    pod = stage.pod("web", node, tolerating(drain=300), annotations=LEFT_ALONE)  # It will stay, Terminating.

    def expect_event(reason, seconds):
        message = stage.wait_for_event(reason, pod)
        assert "taint drain:NoExecute" in message
        assert re.search(rf"toleration \S*drain.*\b{seconds} ?s", message)
        deadline = datetime.fromisoformat(re.search(r"deadline (\S+Z)", message)[1]).timestamp()
        assert tainted.earliest + seconds - 3 <= deadline <= tainted.latest + seconds + 3

    tainted = stage.taint(node)
    expect_event("TaintCountdownStarted", 300)
    stage.retolerate(pod, 900)
    expect_event("TaintCountdownMoved", 900)
    stage.untaint(node)
    expect_event("TaintCountdownCancelled", 900)
    stage.retolerate(pod, 2)
    tainted = stage.taint(node)
    expect_event("TaintManagerEviction", 2)

    described = stage.kubectl("describe", "pod", pod.name)
    for reason in ("TaintCountdownStarted", "TaintCountdownMoved", "TaintCountdownCancelled", "TaintManagerEviction"):
        assert reason in described
