"""What a pod that cannot be placed is told, and how soon it is placed once it can be."""

from scheduler.sandbox import kubelet
from tests.e2e.support import build
from tests.e2e.support.cluster import condition
from tests.e2e.support.waiting import consistently, eventually


def test_a_pod_is_bound_when_the_pod_that_repelled_it_goes(cluster, podberth):
    [node] = cluster.workers(1)
    cluster.create(build.pod("a", nodeName=node, affinity=build.away_from("b")))
    cluster.create(build.pod("b"))
    cluster.wait_unschedulable("b")
    cluster.delete_pod("a")
    assert cluster.wait_bound("b") == {node: 1}


def test_a_repelled_pod_is_bound_when_a_new_node_turns_ready(cluster, podberth):
    cluster.needs_stand_in()
    [node] = cluster.workers(1)
    cluster.create(build.pod("a", nodeName=node))
    cluster.create(build.pod("b", affinity=build.away_from("a")))
    cluster.wait_unschedulable("b")
    late = build.node("late", annotations={kubelet.ANNOTATION: kubelet.IGNORE})
    late["status"]["conditions"] = [{"type": "Ready", "status": "False"}]  # Or the node controller lifts its taint.
    cluster.create(late)
    eventually(lambda: "untolerated taint" in cluster.wait_unschedulable("b")[0], "the new node to be judged")
    cluster.bring_up("late")
    assert cluster.wait_bound("b") == {"late": 1}


def test_the_condition_is_exact_clears_a_stale_nomination_and_is_written_once(cluster, start_podberth):
    [node] = cluster.workers(1)
    cluster.create(build.pod("large", cpu=cluster.cpu(2)))
    cluster.core.patch_namespaced_pod_status("large", cluster.namespace, {"status": {"nominatedNodeName": node}})
    podberth = start_podberth()
    cluster.wait_unschedulable("large")
    pod = cluster.pod("large")
    assert pod.status.nominated_node_name is None

    def attempts():
        return podberth.metric("scheduler_schedule_attempts_total", result="unschedulable")

    before = attempts()
    cluster.label(node, {"changed": "yes"})
    eventually(lambda: attempts() > before, "another attempt")
    version = pod.metadata.resource_version
    consistently(lambda: cluster.pod("large").metadata.resource_version == version, "the pod staying as it is", 0.5)


def test_a_gated_pod_is_left_alone_until_its_last_gate_goes(cluster, podberth):
    [node] = cluster.workers(1)
    cluster.create(build.pod("gated", schedulingGates=[{"name": "one"}, {"name": "two"}]))

    def set_gates(*names):
        patch = [{"op": "replace", "path": "/spec/schedulingGates", "value": [{"name": name} for name in names]}]
        return cluster.core.patch_namespaced_pod("gated", cluster.namespace, patch).metadata.resource_version

    version = set_gates("two")
    cluster.create(build.pod("later"))
    eventually(lambda: cluster.events("Scheduled", "later"), "a later pod to be dealt with")
    pod = cluster.pod("gated")
    assert (pod.metadata.resource_version, condition(pod, "PodScheduled").reason) == (version, "SchedulingGated")
    assert cluster.events("FailedScheduling") == []
    set_gates()
    assert cluster.wait_bound("gated") == {node: 1}


def test_a_race_lost_to_another_scheduler_is_counted_and_logged(cluster, podberth):
    [node] = cluster.workers(1)
    cluster.create(build.pod("ours", cpu=cluster.cpu(0.75)))
    cluster.wait_bound("ours")
    cluster.create(build.pod("theirs", cpu=cluster.cpu(0.75), nodeName=node, schedulerName="default-scheduler"))
    assert podberth.wait_for_log("node overfull")["ours"] == [f"{cluster.namespace}/ours"]
    assert podberth.metric("podberth_overfull_nodes_total") == 1
