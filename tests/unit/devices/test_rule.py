"""DynamicResources on the cluster table: what fits, what is said, and what Kubernetes' controllers then do."""

import math

import pytest
from msgspec.structs import replace

from scheduler.model.device_claims import ResourceClaim, ResourceClaimTemplate
from scheduler.model.kinds import CLAIM_TEMPLATE, DEVICE_KINDS, NODE, POD, RESOURCE_SLICE
from scheduler.placement.decision import Decision
from scheduler.placement.profile import DEFAULT_PROFILE
from scheduler.placement.rules.devices import controllers, reports
from scheduler.placement.rules.devices.dynamic_resources import DynamicResources
from scheduler.placement.rules.devices.state import DOUBLE_ALLOCATION, DeviceState
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.what_if import WhatIf
from tests.simulation.objects import edited, node
from tests.unit.devices.objects import (
    DRIVER,
    EXTENDED,
    allocation,
    claim,
    consumer,
    device,
    device_class,
    pod,
    request,
    resource_slice,
    selectors,
    taint_rule,
    template,
)

KINDS = {kind.name: kind for kind in (*DEVICE_KINDS, CLAIM_TEMPLATE)}
BIG = selectors(f'device.capacity["{DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0')
SAME_NUMA = [{"matchAttribute": f"{DRIVER}/numa"}]


def record(item):
    return (KINDS[item["kind"]] if "kind" in item else POD if "containers" in item["spec"] else NODE).convert(item)


def table(*items, version=(1, 34)):
    cluster = Cluster()
    cluster.kube_version = version
    cluster.state_of(DeviceState)
    for item in (node("n1"), node("n2"), device_class(), *items):
        cluster.put(record(item))
    return cluster


def decide(cluster, manifest=None):
    return Decision(cluster, record(manifest or pod("p", "c")))


def fits(cluster, manifest=None):
    return [cluster.nodes[row].name for row in decide(cluster, manifest).feasible.rows]


def why_not(cluster, node_name="n1"):
    row = cluster.nodes.rows[node_name]
    return [block.detail(row) for block in decide(cluster).blocks_on(row)]


def book(cluster, manifest, node_name):
    cluster.book(booked := record(manifest), node_name, DEFAULT_PROFILE.overriding("reserve"))
    return booked


def bind(cluster, manifest, node_name):
    booked = book(cluster, manifest, node_name)
    for written in DynamicResources().after_pre_bind(cluster, booked, node_name):
        cluster.put(written)
    cluster.put(bound := replace(booked, node_name=node_name))
    return bound


def held(name, node_name, *device_names, **result):
    status = {
        "allocation": allocation(node_name, *device_names, **result),
        "reservedFor": [consumer(name, f"default/{name}")],
    }
    return claim(name) | {"status": status}


EXPLAINED = {
    "too few are free": (
        [resource_slice("n1", [device("a"), device("b"), device("c", "16Gi")]), held("other", "n1", "a")],
        claim("c", request(2, selectors=BIG)),
        "claim c needs 2 of class gpu with memory of at least 40Gi; n1 has 1 free (1 in use)",
    ),
    "there are none": ([], claim("c"), "claim c needs 1 of class gpu; n1 has no devices"),
    "all cannot be had": (
        [resource_slice("n1", 2), held("other", "n1", "gpu-0")],
        claim("c", request("All")),
        "claim c needs all of class gpu; n1 has 1 free (1 in use)",
    ),
    "they are not alike": (
        [resource_slice("n1", [device("a"), device("b", numa=1)])],
        claim("c", request(2), constraints=SAME_NUMA),
        "claim c needs 2 of class gpu with the same numa; n1 has 2 free, but not 2 that are alike",
    ),
    "a rule taints them": (
        [resource_slice("n1", 1), taint_rule("NoSchedule", pool="n1")],
        claim("c"),
        "claim c needs 1 of class gpu; n1 has 0 free (1 with the taint bad:NoSchedule)",
    ),
    "the requests compete": (
        [resource_slice("n1", 2)],
        claim("c", request(1, "a"), request(2, "b")),
        "claim c needs 1 of class gpu and 2 of class gpu; "
        "n1 has free devices for each request, but not for all together",
    ),
    "the pool lists a device twice": (
        [resource_slice("n1", 1, slices=2), resource_slice("n1", 1, name="again", slices=2)],
        claim("c"),
        f"claim c needs 1 of class gpu; n1 has 0 free (2 in pool {DRIVER}/n1, which lists gpu-0 twice)",
    ),
}


@pytest.mark.parametrize(("objects", "wanted", "words"), EXPLAINED.values(), ids=EXPLAINED)
def test_a_node_that_cannot_serve_a_claim_is_explained(objects, wanted, words):
    assert why_not(table(*objects, wanted)) == [words]


LEFT_OUT = {
    "other than matchAttribute": (claim("c", constraints=[{}]), {}),
    "reference to 'url'": (claim("c", request(selectors=selectors("url('a') == url('b')"))), {}),
    "binding conditions": (claim("c"), {"bindingConditions": ["Attached"]}),
}


@pytest.mark.parametrize("feature", LEFT_OUT)
def test_a_feature_that_is_left_out_keeps_the_pod_pending_by_name(feature):
    wanted, fields = LEFT_OUT[feature]
    decision = decide(table(resource_slice("n1", [device("a", **fields)]), wanted))
    assert decision.choose() is None
    assert feature in decision.summary()


def test_a_pod_whose_claim_is_not_there_yet_is_gated():
    for manifest in (pod("p", "absent"), pod("p", from_template="one")):
        assert decide(table(), manifest).blocks[-1].gates


def test_a_claim_that_was_made_for_another_pod_is_not_used():
    manifest = edited(
        pod("p", from_template="one"), "status", resourceClaimStatuses=[{"name": "own", "resourceClaimName": "c"}]
    )
    assert "pod is not owner" in decide(table(resource_slice("n1", 1), claim("c")), manifest).summary()


def test_a_booking_holds_its_devices_until_it_is_released():
    cluster = table(resource_slice("n1", 1), claim("c"), claim("first"))
    booked = book(cluster, pod("first", "first"), "n1")
    assert fits(cluster) == []
    cluster.release(booked.uid)
    assert fits(cluster) == ["n1"]


def test_a_pod_follows_a_claim_that_is_only_assumed_for_another():
    cluster = table(resource_slice("n1", 1), resource_slice("n2", 1), claim("c"))
    book(cluster, pod("first", "c"), "n2")
    assert fits(cluster) == ["n2"]


def test_a_claim_takes_no_more_than_256_pods():
    full = held("c", "n1", "gpu-0")
    full["status"]["reservedFor"] = [consumer(f"p{number}", str(number)) for number in range(255)]
    cluster = table(full)
    assert fits(cluster) == ["n1"]
    book(cluster, pod("last", "c"), "n1")
    assert "in use by 256 pods" in decide(cluster).summary()


def test_a_device_that_all_nodes_reach_is_taken_for_all():
    cluster = table(resource_slice("fabric", 1, allNodes=True), claim("c"), claim("first"))
    assert fits(cluster) == ["n1", "n2"]
    book(cluster, pod("first", "first"), "n2")
    assert fits(cluster) == []


def test_admin_access_by_another_claim_takes_no_device():
    assert fits(table(resource_slice("n1", 1), held("watcher", "n1", "gpu-0", adminAccess=True), claim("c"))) == ["n1"]


def test_answers_follow_changes_to_slices_classes_and_labels():
    in_zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]}
    cluster = table(resource_slice("zonal", [device("a", "16Gi")], nodeSelector=in_zone), claim("c"))
    steps = [
        (node("n2", labels={"zone": "a"}), ["n2"]),
        (device_class(selectors=BIG), []),
        (resource_slice("n1", 1), ["n1"]),
        (resource_slice("n1", 0, name="newer", generation=2), []),
        (resource_slice("n3", 1), []),
        (node("n3"), ["n3"]),
    ]
    assert fits(cluster) == []
    for change, expected in steps:
        cluster.put(record(change))
        assert fits(cluster) == expected


@pytest.mark.parametrize(("version", "expected"), [((1, 34), ["n1"]), ((1, 35), [])])
def test_an_incomplete_pool_serves_counts_only_before_1_35(version, expected):
    assert fits(table(resource_slice("n1", 1, slices=2), claim("c"), version=version)) == expected


@pytest.mark.parametrize(("version", "scores"), [((1, 34), [0, 0]), ((1, 35), [174, 200])])
def test_earlier_alternatives_score_higher_from_1_35(version, scores):
    alternatives = [
        {"name": "big", "deviceClassName": "gpu", "selectors": BIG},
        {"name": "any", "deviceClassName": "gpu"},
    ]
    wanted = claim("c", {"name": "gpu", "firstAvailable": alternatives})
    decision = decide(
        table(resource_slice("n1", [device("a", "16Gi")]), resource_slice("n2", 1), wanted, version=version)
    )
    assert [decision.scores(row).get("DynamicResources", 0) for row in (0, 1)] == scores


def test_a_device_plugin_serves_an_extended_resource_where_there_is_one():
    with_plugin = edited(node("n3"), "status", allocatable={"cpu": "4", "pods": "9", EXTENDED: "1"})
    cluster = table(
        device_class(extendedResourceName=EXTENDED), resource_slice("n1", 2), resource_slice("n3", 2), with_plugin
    )
    assert fits(cluster, pod("p", extended=1)) == ["n1", "n3"]
    assert fits(cluster, pod("p", extended=2)) == ["n1"]
    bound = bind(cluster, pod("first", extended=2), "n1")
    assert fits(cluster, pod("p", extended=1)) == ["n3"]
    controllers.free_claims(cluster, bound)
    assert fits(cluster, pod("p", extended=2)) == ["n1"]


def test_an_init_container_borrows_the_devices_of_later_containers():
    manifest = pod("p", extended=2)
    manifest["spec"]["initContainers"] = [{"name": "init", "resources": {"requests": {EXTENDED: "3"}}}]
    cluster = table(device_class(extendedResourceName=EXTENDED), resource_slice("n1", 3))
    extended = cluster.state_of(DeviceState).reservations[book(cluster, manifest, "n1").uid].extended
    assert [(item.name, item.count) for (item,) in extended.spec.requests] == [
        ("container-0-request-0", 1),
        ("container-1-request-1", 2),
    ]
    assert sorted(item.request for item in extended.mappings if item.container == "init") == [
        "container-0-request-0",
        "container-1-request-1",
    ]


def test_claims_come_from_templates_and_go_with_their_pods():
    cluster = table(resource_slice("n1", 1), template("one"), claim("c"))
    made_for, [made] = controllers.claims_from_templates(
        record(pod("p", from_template="one")), cluster.records(ResourceClaimTemplate)
    )
    with WhatIf(cluster):
        cluster.put(made)
        cluster.book(made_for, "n1", DEFAULT_PROFILE.overriding("reserve"))
        assert fits(cluster) == []
        controllers.free_claims(cluster, made_for)
        assert [item.name for item in cluster.records(ResourceClaim)] == ["c"]
    assert fits(cluster) == ["n1"]


def test_a_shared_claim_is_freed_with_its_last_pod():
    cluster = table(resource_slice("n1", 1), claim("shared"), claim("c"))
    for bound, expected in [
        (bind(cluster, pod(name, "shared"), "n1"), nodes) for name, nodes in (("a", []), ("b", ["n1"]))
    ]:
        controllers.free_claims(cluster, bound)
        assert fits(cluster) == expected


def test_a_node_like_another_gets_free_devices_of_its_own():
    cluster = table(resource_slice("n1", 1), held("other", "n1", "gpu-0"), claim("c"))
    for item in controllers.slices_like(cluster, "n1", "n2"):
        cluster.put(item)
    assert fits(cluster) == ["n2"]


@pytest.mark.parametrize(
    ("effect", "seconds", "expected"),
    [("NoExecute", [], [0]), ("NoExecute", [60, 30], [30]), ("NoExecute", [60, math.inf], []), ("NoSchedule", [], [])],
)
def test_a_device_taint_evicts_after_the_shortest_toleration_unless_one_is_for_ever(effect, seconds, expected):
    tolerations = [
        {"operator": "Exists", "effect": "NoExecute"} | ({} if math.isinf(item) else {"tolerationSeconds": item})
        for item in seconds
    ]
    running = pod("c", "c", nodeName="n1")
    cluster = table(
        resource_slice("n1", 1), held("c", "n1", "gpu-0", tolerations=tolerations), running, taint_rule(effect)
    )
    assert [item.seconds for item in controllers.device_evictions(cluster)] == expected


def test_a_device_that_two_claims_have_is_reported():
    cluster = table(held("a", "n1", "gpu-0"), pod("a", "a", nodeName="n1"), held("b", "n1", "gpu-0"))
    [(reason, message, pods)] = cluster.warnings
    assert (reason, [item.name for item in pods]) == (DOUBLE_ALLOCATION, ["a"])
    assert f"{DRIVER}/n1/gpu-0 is allocated to the claims default/a and default/b" in message
    assert reports.double_allocations(cluster.records(ResourceClaim)) == [message]


def test_a_list_that_shows_the_next_holder_before_the_last_has_gone_is_no_double():
    assert not table(held("a", "n1", "gpu-0"), held("b", "n1", "gpu-0"), claim("a")).warnings


def test_slices_that_cannot_be_listed_are_not_taken_for_none():
    cluster = table(resource_slice("n1", 1), claim("c"))
    cluster.set_readable(RESOURCE_SLICE, False)
    assert "cannot list resourceslices" in decide(cluster).summary()


def test_the_first_look_at_many_devices_pauses_often():
    unique = selectors(f'device.attributes["{DRIVER}"].numa >= -17')
    slices = [resource_slice(f"m{n}", [device(f"d{i}", numa=8 * n + i) for i in range(8)]) for n in range(50)]
    cluster = table(*(node(f"m{n}") for n in range(50)), *slices, claim("c", request(selectors=unique)))
    assert len(list(DynamicResources().pre_filter(cluster, record(pod("p", "c"))))) >= 400
    work = cluster.work
    assert len(fits(cluster)) == 50
    assert cluster.work - work < 1000


ECC = selectors(f'device.attributes["{DRIVER}"].ecc')
WITH_ECC = device("with") | {"attributes": {"ecc": {"bool": True}}}
ERRORS = {
    "before a device that matches": ([device("a"), WITH_ECC], [request(selectors=ECC)], []),
    "after one": ([WITH_ECC, device("a")], [request(selectors=ECC)], ["n1", "n2"]),
    "on a device that an earlier request must take": (
        [device("a")],
        [request(1, "any"), request(selectors=ECC)],
        ["n2"],
    ),
    "on one that it need not take": ([device("a"), device("b")], [request(1, "any"), request(selectors=ECC)], []),
}


@pytest.mark.parametrize(("on_n1", "requests", "expected"), ERRORS.values(), ids=ERRORS)
def test_a_selector_that_fails_stops_the_pod_only_where_kube_scheduler_comes_to_it(on_n1, requests, expected):
    on_n2 = [WITH_ECC, WITH_ECC | {"name": "too"}]
    assert fits(table(resource_slice("n1", on_n1), resource_slice("n2", on_n2), claim("c", *requests))) == expected


def test_all_devices_that_break_a_constraint_stop_the_pod_once_earlier_requests_leave_them():
    unlike = [device("a"), device("b", numa=1), device("small", "16Gi")]
    wanted = claim(
        "c", request(1, "any"), request("All", selectors=BIG), constraints=[SAME_NUMA[0] | {"requests": ["gpu"]}]
    )
    cluster = table(resource_slice("n1", unlike), resource_slice("n2", unlike[1:]), wanted)
    assert "they do not meet a constraint" in decide(cluster).summary()
