"""Gangs on a real control plane."""

import contextlib

from kubernetes import client

from scheduler.model.gang import GROUP_LABEL, MINIMUM_LABEL, NAME_LABEL
from tests.e2e.support import build
from tests.e2e.support.cluster import condition
from tests.e2e.support.waiting import eventually
from tests.e2e.test_preemption import priority_class


def serve(cluster, group, version, kind):
    """Define a custom kind that takes any fields, and wait until it is served."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }
    cluster.create(definition)

    def is_served():
        api = client.CustomObjectsApi(cluster.client)
        with contextlib.suppress(client.ApiException):
            api.list_cluster_custom_object(group, version, plural)
            return any(it.name == plural for it in api.get_api_resources(group, version).resources)

    eventually(is_served, "the API to be served")


def member(cluster, gang, number, minimum, **options):
    labels = {"app": gang, NAME_LABEL: gang, MINIMUM_LABEL: str(minimum)}
    return build.pod(f"{gang}-{number}", labels=labels, cpu=cluster.cpu(1), **options)


def test_two_gangs_take_turns_where_one_fits(cluster, podberth):
    nodes = cluster.workers(3)
    for number in range(3):
        for gang in ("first", "second"):
            cluster.create(member(cluster, gang, number, 3))
    assert cluster.wait_bound("first", 3) == dict.fromkeys(nodes, 1)
    eventually(lambda: all("has room for 0" in text for text in cluster.wait_unschedulable("second", 3)), "the reason")
    assert podberth.metric("podberth_pending_pods", rule="Gang") == 3
    for number in range(3):
        cluster.delete_pod(f"first-{number}")
    assert cluster.wait_bound("second", 3) == dict.fromkeys(nodes, 1)


def test_a_gang_that_was_left_half_bound_is_completed_before_older_pods(cluster, start_podberth):
    nodes = cluster.workers(3)
    for number in range(2):
        cluster.create(member(cluster, "earlier", number, 2))
    cluster.create(member(cluster, "half", 0, 3, nodeName=nodes[0]))
    for number in (1, 2):
        cluster.create(member(cluster, "half", number, 3))
    start_podberth()
    assert cluster.wait_bound("half", 3) == dict.fromkeys(nodes, 1)
    cluster.wait_unschedulable("earlier", 2)


def test_a_gang_preempts_only_once_it_would_fit(cluster, podberth):
    high = priority_class(cluster, 100)
    *nodes, late = cluster.workers(3)
    cluster.cordon(late)
    for number, node in enumerate(nodes):
        cluster.create(build.pod(f"low-{number}", labels={"app": "low"}, cpu=cluster.cpu(1), nodeName=node))
    for number in range(3):
        cluster.create(member(cluster, "gang", number, 3, priorityClassName=high))
    eventually(lambda: all("has room for 0" in text for text in cluster.wait_unschedulable("gang", 3)), "the reason")
    assert podberth.metric("scheduler_preemption_attempts_total") >= 1
    assert (len(cluster.pods("low")), podberth.logged("preempting")) == (2, [])
    cluster.uncordon(late)
    assert len(cluster.wait_bound("gang", 3)) == 3
    assert cluster.pods("low") == []


def test_no_member_is_bound_while_anothers_volume_is_missing(cluster, podberth):
    cluster.workers(2)
    slow = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": cluster.namespace}}
    cluster.create(slow | {"provisioner": "example.com/slow", "volumeBindingMode": "WaitForFirstConsumer"})
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec["storageClassName"] = cluster.namespace
    cluster.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})
    cluster.create(member(cluster, "gang", 0, 2))
    cluster.create(
        member(cluster, "gang", 1, 2, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    )

    def annotations():
        return (
            cluster.core.read_namespaced_persistent_volume_claim("data", cluster.namespace).metadata.annotations or {}
        )

    selected = "volume.kubernetes.io/selected-node"
    eventually(lambda: selected in annotations(), "the claim to get its node")
    cluster.core.delete_namespaced_persistent_volume_claim("data", cluster.namespace)
    eventually(lambda: podberth.logged("binding failed"), "the attempt to fail")
    eventually(lambda: condition(cluster.pod("gang-1"), "PodScheduled"), "the member to be told")
    assert cluster.placement("gang") == {None: 2}


def test_a_pod_group_sets_the_minimum(cluster, start_podberth):
    cluster.workers(1)
    serve(cluster, "scheduling.x-k8s.io", "v1alpha1", "PodGroup")
    start_podberth()
    for number in range(2):
        cluster.create(build.pod(f"gang-{number}", labels={"app": "gang", GROUP_LABEL: "gang"}))
    assert all("has no PodGroup" in text for text in cluster.wait_unschedulable("gang", 2))
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "gang"}}
    client.CustomObjectsApi(cluster.client).create_namespaced_custom_object(
        "scheduling.x-k8s.io", "v1alpha1", cluster.namespace, "podgroups", group | {"spec": {"minMember": 2}}
    )
    cluster.wait_bound("gang", 2)
