"""Held room, and Volcano's kinds, on a real control plane."""

from kubernetes import client

from tests.e2e.support import build
from tests.e2e.support.cluster import condition
from tests.e2e.support.waiting import eventually
from tests.e2e.test_gangs import serve


def test_a_large_pod_gets_its_node_though_small_ones_come_and_podberth_restarts(cluster, start_podberth):
    [node] = cluster.workers(1)
    flags = ("--reserve-after=2", "--no-leader-elect")
    podberth, quarter = start_podberth(*flags), {"cpu": cluster.cpu(0.25), "restartPolicy": "Never"}

    def message(name):
        return getattr(condition(cluster.pod(name), "PodScheduled"), "message", None) or ""

    cluster.create(build.pod("old", activeDeadlineSeconds=3600, **quarter))
    cluster.wait_bound("old")
    cluster.create(build.pod("large", cpu=cluster.cpu(0.9)))
    eventually(lambda: f"Room is held for it on {node}" in message("large"), "the room to be held")
    assert f"{cluster.namespace}/old to end. By their deadlines it should start by" in message("large")
    assert not cluster.pod("large").status.nominated_node_name
    assert (podberth.metric("podberth_reserved_nodes"), podberth.metric("podberth_waiters", state="held")) == (1, 1)
    assert podberth.metric("podberth_reserved_idle", resource="cpu") > 0

    podberth.child.stop()
    cluster.create(build.pod("small", **quarter))
    cluster.create(build.pod("short", activeDeadlineSeconds=600, **quarter))
    podberth = start_podberth(*flags)
    cluster.wait_bound("short")
    eventually(lambda: f"held for {cluster.namespace}/large" in message("small"), "the small pod to be told")
    cluster.delete_pod("old")
    cluster.delete_pod("short")
    assert cluster.wait_bound("large") == {node: 1}
    assert podberth.metric("podberth_wait_seconds_count", reserved="true") == 1


def test_a_volcano_job_that_names_podberth_is_queued_and_starts_whole(cluster, start_podberth):
    """It plays Volcano's Job controller, which makes the pods once the PodGroup has left the phase Pending."""
    cluster.workers(1)
    groups = "scheduling.volcano.sh", "v1beta1", cluster.namespace, "podgroups"
    jobs = "batch.volcano.sh", "v1alpha1", cluster.namespace, "jobs"
    serve(cluster, groups[0], groups[1], "PodGroup")
    serve(cluster, jobs[0], jobs[1], "Job")
    start_podberth()
    api = client.CustomObjectsApi(cluster.client)

    def create(where, kind, metadata, spec):
        body = {"apiVersion": "/".join(where[:2]), "kind": kind, "metadata": metadata, "spec": spec}
        return api.create_namespaced_custom_object(*where, body)

    def phase(name):
        return api.get_namespaced_custom_object(*groups, name).get("status", {}).get("phase")

    for name in ("volcano", "podberth"):
        job = create(jobs, "Job", {"name": name}, {"schedulerName": name, "tasks": [{"replicas": 2}]})
        owner = {"apiVersion": job["apiVersion"], "kind": "Job", "name": name, "uid": job["metadata"]["uid"]}
        create(groups, "PodGroup", {"name": name, "ownerReferences": [owner]}, {"minMember": 2})
    eventually(lambda: phase("podberth") == "Inqueue", "the PodGroup to be queued")
    member = {"labels": {"app": "job"}, "annotations": {"scheduling.k8s.io/group-name": "podberth"}}
    cluster.create(build.pod("job-0", **member))
    assert "needs 2 pods at once" in cluster.wait_unschedulable("job")[0]
    cluster.create(build.pod("job-1", **member))
    cluster.wait_bound("job", 2)
    assert phase("volcano") is None
