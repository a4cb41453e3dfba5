"""Claims, with the real volume controller and a stand-in provisioner."""

import pytest

from tests.e2e.support import build, provisioner, storage
from tests.e2e.support.cluster import condition
from tests.e2e.support.provisioner import claims, provision, provisioning, refuse, selected_node
from tests.e2e.support.storage import mounts
from tests.e2e.support.waiting import consistently, eventually


@pytest.fixture
def standard(cluster):
    """The name of a class like kind's default one."""
    return cluster.create(storage.storage_class(cluster.namespace, provisioner.NAME)).metadata.name


def wait_selected(cluster, name):
    return eventually(lambda: selected_node(claim := claims(cluster)[name]) and claim, f"{name} to get a node")


def node_of_volume(cluster, claim_name):
    volume = cluster.core.read_persistent_volume(claims(cluster)[claim_name].spec.volume_name)
    return volume.spec.node_affinity.required.node_selector_terms[0].match_expressions[0].values[0]


def test_a_stateful_set_gets_volumes_and_its_pods_return_to_them(cluster, podberth, standard):
    cluster.workers(3)
    scratch = {"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": storage.claim("", standard)["spec"]}}}
    workload = build.deployment("db", 3) | {"kind": "StatefulSet"}
    workload["spec"] |= {"podManagementPolicy": "Parallel", "volumeClaimTemplates": [storage.claim("data", standard)]}
    with provisioning(cluster):
        cluster.create(workload)
        cluster.create(build.pod("job", volumes=[scratch]))
        homes = {pod.metadata.name: pod.spec.node_name for pod in cluster.wait_running("db", 3)}
        assert cluster.wait_bound("job") == {node_of_volume(cluster, "job-tmp"): 1}
    assert homes == {name: node_of_volume(cluster, f"data-{name}") for name in homes}

    cluster.taint(homes["db-0"], "busy:PreferNoSchedule")
    before = cluster.pod("db-0").metadata.uid
    cluster.delete_pod("db-0")
    eventually(lambda: (pod := cluster.pod("db-0")) and pod.metadata.uid != before and pod.spec.node_name, "a new db-0")
    assert cluster.pod("db-0").spec.node_name == homes["db-0"]


def test_a_slow_provisioner_holds_up_no_other_pod(cluster, podberth, standard):
    cluster.workers(2)
    names = [f"slow-{number}" for number in range(70)]  # More than Bindings may be in flight.
    for name in names:
        cluster.create(storage.claim(name, standard))
        cluster.create(build.pod(name, labels={"app": "slow"}, volumes=mounts(name)))
    eventually(lambda: all(map(selected_node, claims(cluster).values())), "every claim to get its node", 60)
    cluster.create(build.pod("web"))
    cluster.wait_bound("web")
    assert cluster.placement("slow") == {None: len(names)}

    provision(cluster, last := claims(cluster)[names[-1]])
    assert eventually(lambda: cluster.pod(names[-1]).spec.node_name, "the served pod to be bound") == selected_node(
        last
    )


def test_a_refusal_fails_the_attempt_and_the_pod_is_tried_again(cluster, podberth, standard):
    cluster.workers(2)
    cluster.create(storage.claim("data", standard))
    cluster.create(build.pod("db", volumes=mounts("data")))
    claim = wait_selected(cluster, "data")
    cluster.taint(refusing := selected_node(claim), "full:NoSchedule")
    refuse(cluster, claim)

    scheduled = eventually(lambda: condition(cluster.pod("db"), "PodScheduled"), "the pod to say what happened")
    assert (scheduled.status, scheduled.reason) == ("False", "SchedulerError")
    assert 'provisioning failed for PVC "data"' in scheduled.message
    with provisioning(cluster):
        [node] = cluster.wait_bound("db")
    assert node != refusing


def test_a_volume_made_in_the_wrong_place_moves_the_pod(cluster, podberth, standard):
    nodes = cluster.workers(2)
    cluster.create(storage.claim("data", standard))
    cluster.create(build.pod("db", volumes=mounts("data")))
    claim = wait_selected(cluster, "data")
    [other] = set(nodes) - {selected_node(claim)}
    provision(cluster, claim, on=other)
    assert cluster.wait_bound("db") == {other: 1}


def test_each_existing_volume_serves_one_claim_and_a_new_one_wakes_the_pod_left_over(cluster, podberth):
    first, second = cluster.workers(2)
    local = cluster.create(storage.storage_class(cluster.namespace, storage.NO_PROVISIONER)).metadata.name
    for number in range(2):
        cluster.create(storage.volume(f"{local}-{number}", local, on=first))
    for name in "abc":
        cluster.create(build.pod(name, labels={"app": "db"}, volumes=mounts(name)))
    assert all("not found" in message for message in cluster.wait_unschedulable("db", 3))
    for name in "abc":
        cluster.create(storage.claim(name, local))
    eventually(lambda: cluster.placement("db") == {first: 2, None: 1}, "two pods to be bound")
    consistently(lambda: cluster.placement("db") == {first: 2, None: 1}, "the third to wait")

    cluster.create(storage.volume(f"{local}-2", local, on=second))
    assert cluster.wait_bound("db", 3) == {first: 2, second: 1}
    assert all(cluster.pod(name).spec.node_name == node_of_volume(cluster, name) for name in "abc")
    assert not podberth.logged("binding failed")
