import pytest

from scheduler.forecast.harms import tally
from tests.e2e.support import build, storage
from tests.unit.forecast.objects import claim_template, nodes, running, stored, with_image, workload

LOCAL = storage.storage_class("disk", storage.NO_PROVISIONER)
SHARED = [
    stored(storage.claim("d", "disk", bound_to="v")),
    storage.volume("v", "disk", claimRef={"namespace": "default", "name": "d"}),
]


def db(replicas, size="1Gi"):
    spec = {"volumeClaimTemplates": [claim_template("disk", size)], "podManagementPolicy": "Parallel"}
    return workload("StatefulSet", "db", replicas, spec=spec)


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_new_claims_get_only_the_free_volumes_of_a_class_that_provisions_none(forecast, mode):
    volumes = [storage.volume(f"v{number}", "disk", on=f"n{number}") for number in (1, 2)]
    found = forecast([*nodes(3), storage.storage_class("disk", storage.NO_PROVISIONER, mode=mode), *volumes], db(3))
    assert (tally(found.harms), {it.node for it in found.placements}) == ({"pending": 1}, {"n1", "n2", None})


def test_an_immediate_class_provisions_within_its_topologies(forecast):
    only = storage.storage_class("disk", mode="Immediate", only={build.HOSTNAME: ["n2"]})
    found = forecast([*nodes(3), only], db(2))
    assert (tally(found.harms), {it.node for it in found.placements}, found.unmade_claims) == ({}, {"n2"}, 2)


def test_a_claim_of_a_class_that_does_not_exist_waits_unless_the_files_hold_no_class(forecast):
    assert tally(forecast([*nodes(1), storage.storage_class("other")], db(1)).harms) == {"pending": 1}
    found = forecast(nodes(1), db(1))
    assert (tally(found.harms), [item.name for item in found.unchecked]) == ({}, ["StorageClass"])


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_new_volumes_use_up_the_reported_capacity(forecast, mode):
    state = [storage.storage_class("disk", mode=mode), storage.csi_driver(), storage.capacity("c", "disk", {}, "10Gi")]
    assert tally(forecast(nodes(2) + state, db(3, "4Gi")).harms) == {"pending": 1}


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_new_volumes_count_against_the_attach_limit(forecast, mode):
    state = [storage.storage_class("disk", mode=mode), storage.csi_node("n1", {storage.DRIVER: 2})]
    assert tally(forecast(nodes(1) + state, db(3)).harms) == {"pending": 1}


@pytest.mark.parametrize(("attached", "harms"), [(["v"], {}), (["v", "unused"], {"pending": 1})])
def test_a_volume_is_detached_once_its_pod_has_gone(forecast, attached, harms):
    app = workload("Deployment", "app", 1, spec={"strategy": {"type": "Recreate"}}, volumes=storage.mounts("d"))
    state = [*nodes(1), *SHARED, storage.volume("unused", "disk"), storage.csi_node("n1", {storage.DRIVER: 1})]
    state += [*running(app, "n1"), *(storage.attachment(name, "n1") for name in attached)]
    assert tally(forecast(state, with_image(app, "new")).harms) == harms


@pytest.mark.parametrize("kind", ["Pod", "Deployment"])
def test_an_ephemeral_claim_is_made_for_its_pod(forecast, kind):
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_template("disk")["spec"]}}}]
    manifest = build.pod("p", volumes=volumes) if kind == "Pod" else workload(kind, "p", 1, volumes=volumes)
    found = forecast([*nodes(2), LOCAL, storage.volume("v", "disk", on="n2")], manifest)
    assert [it.node for it in found.placements] == ["n2"]


def test_a_released_volume_that_would_suit_is_named(forecast):
    released = storage.volume("v", "disk", claimRef={"namespace": "default", "name": "d", "uid": "old"})
    state = [*nodes(1), LOCAL, released | {"status": {"phase": "Released"}}, storage.claim("d", "disk")]
    [placement] = forecast(state, build.pod("p", volumes=storage.mounts("d"))).placements
    assert "Volume v would suit claim d, but it is Released" in placement.message


def test_a_delayed_claim_never_binds_under_node_name(forecast):
    app = workload("Deployment", "app", 1, nodeName="n1", volumes=storage.mounts("d"))
    found = forecast([*nodes(1), storage.storage_class("disk"), storage.claim("d", "disk")], app)
    assert tally(found.harms) == {"cannotStart": 1}
    assert "nodeName skips the scheduler" in found.findings[0].message


def test_replicas_on_two_nodes_cannot_share_a_volume_that_attaches_to_one(forecast):
    app = workload("Deployment", "app", 2, cpu="1", volumes=storage.mounts("d"))
    assert tally(forecast(nodes(2) + SHARED, app).harms) == {"cannotStart": 1}
    assert tally(forecast(nodes(1) + SHARED, app).harms) == {}
    unattached = storage.csi_driver() | {"spec": {"attachRequired": False}}
    assert tally(forecast([*nodes(2), *SHARED, unattached], app).harms) == {}


def test_a_rolling_update_deadlocks_on_such_a_volume_and_an_eviction_does_not(forecast):
    app = workload("Deployment", "app", 1, cpu="3", volumes=storage.mounts("d"))
    state = nodes(2) + SHARED + running(app, "n1")
    assert tally(forecast(state, with_image(app, "new")).harms) == {"cannotStart": 1, "stalledRollouts": 1}
    assert tally(forecast(state, evict=True, replay=True).harms) == {}
