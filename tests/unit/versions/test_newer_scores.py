"""Scores that changed after 1.34. The figures for balance and storage are those of kube-scheduler's own tests."""

import pytest

from scheduler.model.kinds import KINDS
from scheduler.placement.decision import Decision
from scheduler.placement.profile import DEFAULT_PROFILE, Profile
from scheduler.placement.rules.node_resources_balanced_allocation import NodeResourcesBalancedAllocation
from scheduler.placement.rules.volumes.volume_binding import VolumeBinding
from scheduler.placement.state.cluster import Cluster
from tests.e2e.support import build, storage

KIND = {kind.name: kind for kind in KINDS}
GPU = "example.com/gpu"


def table(version, manifests):
    return Cluster([KIND[manifest["kind"]].convert(manifest) for manifest in manifests], kube_version=version)


def scores(cluster, pod, rule, profile=DEFAULT_PROFILE):
    decision = Decision(cluster, KIND["Pod"].convert(pod), profile)
    return [decision.scores(row).get(rule) for row in decision.feasible.rows]


def asking(name, cpu, memory, gpus=0, **spec):
    return build.pod(name, cpu=f"{cpu}m", memory=memory, requests={GPU: gpus}, **spec)


# The pod's cpu and memory; each node's allocatable and used; the scores from 1.36; and those before.
BALANCE = {
    "empty nodes": ((3000, 5000), [((4000, 10000), (0, 0)), ((6000, 10000), (0, 0))], [68, 75], [87, 100]),
    "used nodes": ((3000, 5000), [((10000, 20000), (3000, 0)), ((10000, 20000), (3000, 5000))], [73, 74], [82, 95]),
    "unlike nodes": ((3000, 5000), [((10000, 20000), (3000, 0)), ((10000, 50000), (3000, 5000))], [73, 70], [82, 80]),
    "the extremes": ((0, 5000), [((3000, 5000), (3000, 0)), ((3000, 5000), (0, 0))], [100, 50], [100, 50]),
    "full nodes": ((3000, 0), [((6000, 10000), (3000, 0)), ((6000, 10000), (3000, 5000))], [62, 62], [50, 75]),
}


@pytest.mark.parametrize(("asked", "nodes", "newer", "older"), BALANCE.values(), ids=list(BALANCE))
def test_from_1_36_the_change_in_balance_is_scored(asked, nodes, newer, older):
    manifests = []
    for name, ((cpu, memory), used) in zip("ab", nodes, strict=True):
        manifests += [build.node(name, cpu=f"{cpu}m", memory=memory), asking(f"on-{name}", *used, nodeName=name)]
    cluster, pod = table((1, 35), manifests), asking("p", *asked)
    assert scores(cluster, pod, "NodeResourcesBalancedAllocation") == older
    cluster.set_kube_version((1, 36))
    assert scores(cluster, pod, "NodeResourcesBalancedAllocation") == newer


def test_the_change_in_balance_of_three_resources_is_kept_up_as_pods_are_placed():
    rule = NodeResourcesBalancedAllocation(("cpu", "memory", GPU))
    profile, pod = Profile((), ((rule, 1),)), asking("p", 0, 0, 1)
    nodes = [build.node(name, cpu="3500m", memory=40000, resources={GPU: 8}) for name in "ab"]
    cluster = table((1, 36), [*nodes, asking("on-b", 3000, 5000, nodeName="b")])
    scores(cluster, pod, rule.name, profile)
    cluster.put(KIND["Pod"].convert(asking("on-a", 3000, 5000, 3, nodeName="a")))
    assert scores(cluster, pod, rule.name, profile) == [75, 76]


@pytest.mark.parametrize(("version", "score"), [((1, 35), 0), ((1, 36), 48), ((1, 37), 24)])
def test_an_image_volume_counts_from_1_36_and_raises_the_ceiling_from_1_37(version, score):
    """1,000 MiB on half of the nodes count as 500, on a scale from 23 to 1,000 for each image."""
    holder = build.node("a")
    holder["status"] = holder["status"] | {"images": [{"names": ["models/large:latest"], "sizeBytes": 1000 * 2**20}]}
    pod = build.pod("p", volumes=[{"name": "weights", "image": {"reference": "models/large"}}])
    assert scores(table(version, [holder, build.node("b")]), pod, "ImageLocality") == [score, 0]


FULLEST = ((0, 0), (100, 10))
STORAGE = [
    *(build.node(name) for name in "abc"),
    *(storage.storage_class(name, storage.NO_PROVISIONER) for name in ("ssd", "hdd")),
    storage.storage_class("dynamic"),
    storage.csi_driver(),
    *(
        storage.volume(f"{of}-{on}", of, size, on=on)
        for of in ("ssd", "hdd")
        for on, size in (("a", "200Gi"), ("b", "100Gi"))
    ),
    *(
        storage.capacity(on, "dynamic", {build.HOSTNAME: on}, size)
        for on, size in (("a", "100Gi"), ("b", "50Gi"), ("c", "10Gi"))
    ),
    storage.claim("ssd", "ssd", "50Gi"),
    storage.claim("hdd", "hdd", "100Gi"),
    storage.claim("new", "dynamic", "10Gi"),
    storage.claim("also-new", "dynamic", "10Gi"),
]
CAPACITY = {
    "an existing volume": (["ssd"], FULLEST, [25, 50]),
    "a shape of three points": (["ssd"], ((0, 0), (50, 3), (100, 5)), [15, 30]),
    "the mean of two classes": (["ssd", "hdd"], FULLEST, [38, 75]),
    "room for a new volume": (["new"], FULLEST, [10, 20, 100]),
    "two new volumes share the room": (["new", "also-new"], FULLEST, [20, 40, 100]),
    "an existing volume hides a new one": (["ssd", "new"], FULLEST, [25, 50]),
}


@pytest.mark.parametrize(("claims", "shape", "expected"), CAPACITY.values(), ids=list(CAPACITY))
def test_storage_is_scored_by_a_profiles_shape(claims, shape, expected):
    rule, pod = VolumeBinding(shape=shape), build.pod("p", volumes=storage.mounts(*claims))
    assert scores(table((1, 34), STORAGE), pod, rule.name, Profile((rule,), ((rule, 1),))) == expected


@pytest.mark.parametrize(("version", "expected"), [((1, 36), [None] * 3), ((1, 37), [90, 80, 0])])
def test_from_1_37_the_roomiest_storage_is_preferred(version, expected):
    assert scores(table(version, STORAGE), build.pod("p", volumes=storage.mounts("new")), "VolumeBinding") == expected


def test_a_driver_that_must_be_installed_keeps_pods_off_nodes_until_it_is():
    driver = storage.csi_driver(reports_capacity=False)
    driver["spec"]["preventPodSchedulingIfMissing"] = True
    cluster = table((1, 37), [*STORAGE, driver, storage.csi_node("a", {"other.example.com": 5})])
    pod = KIND["Pod"].convert(build.pod("p", volumes=storage.mounts("new")))
    assert f"3 {storage.DRIVER} CSI driver is not installed on the node" in Decision(cluster, pod).summary()
    installed = KIND["CSINode"].convert(storage.csi_node("b", {storage.DRIVER: None}))
    cluster.put(installed)
    assert Decision(cluster, pod).choose() == "b"
    cluster.remove(installed)
    assert Decision(cluster, pod).choose() is None


@pytest.mark.parametrize(("version", "count"), [((1, 37), 2), ((1, 38), 1)])
def test_from_1_38_an_empty_spread_selector_counts_every_pod(version, count):
    cluster = table(version, [build.node("n1"), build.node("n2"), build.pod("other", nodeName="n1")])
    spread = {"maxSkew": 1, "topologyKey": build.HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    pod = KIND["Pod"].convert(build.pod("web", topologySpreadConstraints=[spread]))
    assert Decision(cluster, pod).feasible.count == count
