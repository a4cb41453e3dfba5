"""Partitions, shares and admin access, where kube-scheduler 1.34 cannot be the judge."""

import pytest

from scheduler.placement.rules.devices import controllers
from scheduler.placement.rules.devices.foreign_allocations import taken_device
from scheduler.placement.rules.devices.state import DeviceState
from tests.unit.devices.objects import (
    DRIVER,
    EXTENDED,
    allocation,
    claim,
    consumer,
    device,
    device_class,
    partition,
    pod,
    request,
    resource_slice,
    share,
    shareable,
    taint_rule,
    with_counters,
)
from tests.unit.devices.test_rule import bind, book, fits, record, table, why_not

HALVES = [partition("whole", "left", "right"), partition("left", "left"), partition("right", "right")]


def holding(allocated):
    return claim("other") | {"status": {"allocation": allocated, "reservedFor": [consumer("other", "other")]}}


def given(cluster):
    book(cluster, pod("p", "c"), "n1")
    return [it.id.name for it in cluster.state_of(DeviceState).claims.pending["default/c"].assumed.allocation.devices]


def test_counters_in_a_slice_of_their_own_count_for_the_whole_pool():
    counters = with_counters(resource_slice("n1", [], "counters", slices=3), "left", "right")
    parts = [resource_slice("n1", HALVES[:1], "a", slices=3), resource_slice("n1", HALVES[1:], "b", slices=3)]
    assert given(table(counters, *parts, holding(allocation("n1", "left")), claim("c"), version=(1, 36))) == ["right"]
    assert why_not(table(counters, *parts, holding(allocation("n1", "whole")), claim("c"), version=(1, 36))) == [
        "claim c needs 1 of class gpu; n1 has 0 free (1 in use, 1 short of gpu's left, 1 short of gpu's right)"
    ]


def test_a_device_that_consumes_an_unpublished_counter_is_not_given():
    assert fits(table(resource_slice("n1", HALVES), claim("c"))) == []


def test_a_device_with_a_share_is_not_given_whole_once_it_is_no_longer_shareable():
    cluster = table(resource_slice("n1", [shareable("a", 4)]), holding(share("n1", "a")), claim("c"))
    assert fits(cluster) == ["n1"]
    cluster.put(record(resource_slice("n1", [device("a")])))
    assert fits(cluster) == []


def test_a_device_that_was_given_whole_is_not_shared_once_it_is_shareable():
    assert fits(table(resource_slice("n1", [shareable("a", 4)]), holding(allocation("n1", "a")), claim("c"))) == []


def test_the_shares_of_a_partition_consume_its_counters_once():
    devices = [shareable("whole", 2, consumesCounters=HALVES[0]["consumesCounters"]), *HALVES[1:]]
    state = [with_counters(resource_slice("n1", devices), "left", "right"), holding(share("n1", "whole"))]
    assert given(table(*state, claim("c"))) == ["whole"]
    assert fits(table(*state, claim("c", request(2)))) == []


@pytest.mark.parametrize(("version", "names"), [((1, 35), ["a", "a"]), ((1, 36), ["a", "b"])])
def test_from_1_36_a_request_gets_one_share_of_a_device(version, names):
    devices = resource_slice("n1", [shareable("a", 4), shareable("b", 4)])
    assert given(table(devices, claim("c", request(2)), version=version)) == names


def test_distinct_attribute():
    devices = resource_slice("n1", [device("a"), device("b"), device("c", numa=1)])
    apart = {"constraints": [{"distinctAttribute": f"{DRIVER}/numa"}]}
    assert given(table(devices, claim("c", request(2), **apart))) == ["a", "c"]
    assert why_not(table(devices, claim("c", request(3), **apart))) == [
        "claim c needs 3 of class gpu with a different numa; n1 has 3 free, but not 3 that can be had together"
    ]


@pytest.mark.parametrize(
    ("devices", "wanted", "is_refused"),
    [
        (HALVES, allocation("n1", "left"), True),
        (HALVES[1:], allocation("n1", "right"), False),
        (HALVES, allocation("n1", "whole", adminAccess=True), False),
        ([shareable("a", 4)], share("n1", "a", "3Gi"), False),
        ([shareable("a", 4)], share("n1", "a", "4Gi"), True),
    ],
)
def test_another_scheduler_is_refused_only_what_podberths_allocation_leaves_no_room_for(devices, wanted, is_refused):
    cluster = table(with_counters(resource_slice("n1", devices), "left", "right"), claim("c"))
    book(cluster, pod("p", "c"), "n1")
    assert bool(taken_device(cluster.state_of(DeviceState), record(holding(wanted)), lambda pod: True)) == is_refused


def test_a_rule_with_no_selector_keeps_claims_off_every_device_before_1_38_and_evicts_nobody():
    cluster = table(resource_slice("n1", 2), claim("c"), claim("running"))
    bind(cluster, pod("running", "running"), "n1")
    rule = taint_rule("NoExecute")
    del rule["spec"]["deviceSelector"]
    cluster.put(record(rule))
    assert (fits(cluster), controllers.device_evictions(cluster)) == ([], [])
    cluster.kube_version = (1, 38)
    assert fits(cluster) == ["n1"]


@pytest.mark.parametrize(("version", "count"), [((1, 37), 0), ((1, 38), 1)])
def test_a_pod_with_an_extended_resource_is_evicted_for_a_device_taint_from_1_38(version, count):
    cluster = table(resource_slice("n1", 1), device_class(extendedResourceName=EXTENDED), version=version)
    bind(cluster, pod("p", extended=1), "n1")
    cluster.put(record(taint_rule("NoExecute")))
    assert len(controllers.device_evictions(cluster)) == count
