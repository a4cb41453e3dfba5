from collections import Counter
from itertools import combinations
from random import Random

import pytest

from tests.e2e.support import build
from tests.unit.scheduling.stage import Stage, members, running
from tests.unit.scheduling.test_reservations import job, server, waited

REQUIRED = {"kueue.x-k8s.io/podset-required-topology": "rack"}
PREFERRED = {"kueue.x-k8s.io/podset-preferred-topology": "rack"}
_TERM = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"app": "g"}}}
NEAR = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": _TERM}]}}


def racks(**sizes):
    return [build.node(f"{rack}{i}", labels={"rack": rack}) for rack, size in sizes.items() for i in range(size)]


def gang(count, minimum=None, annotations=REQUIRED, **options):
    return members("g", count, minimum, cpu="4", annotations=annotations, **options)


def used(stage):
    return dict(Counter(node[0] for node in stage.run().booked.values()))


def native(count, name="g", **spec):
    policy = {"schedulingPolicy": {"gang": {"minCount": count}}}
    return {"kind": "PodGroup.scheduling.k8s.io", "metadata": {"name": name}, "spec": policy | spec}


def joining(count, name="g", **options):
    return [build.pod(f"{name}-{i}", cpu="4", schedulingGroup={"podGroupName": name}, **options) for i in range(count)]


@pytest.mark.parametrize("how", ["required", "preferred", "affinity", "native"])
@pytest.mark.parametrize("seed", range(12))
def test_a_gang_takes_the_smallest_rack_that_holds_it_or_else_the_fewest(how, seed):
    rng = Random(seed)
    sizes, count = {rack: rng.randint(1, 6) for rack in "abcde"}, rng.randint(2, 11)
    pods = {
        "required": gang(count),
        "preferred": gang(count, annotations=PREFERRED),
        "affinity": gang(count, annotations={}, affinity=NEAR),
        "native": [*joining(count), native(count, schedulingConstraints={"topology": [{"key": "rack"}]})],
    }[how]
    found = used(Stage(*racks(**sizes), build.node("x-has-no-rack"), *pods))
    if holding := [size for size in sizes.values() if size >= count]:
        assert [sizes[rack] for rack in found] == [min(holding)]
    elif how in ("required", "native"):
        assert found == {}
    else:
        fewest = next(n for n in range(2, 6) if any(sum(it) >= count for it in combinations(sizes.values(), n)))
        assert (len(found), sum(found.values())) == (fewest, count)


def test_the_message_tells_of_the_rack_that_comes_nearest_and_a_new_node_lets_the_gang_in():
    stage = Stage(*racks(a=1, b=2), *gang(3)).run()
    assert stage.told["g-0"].message.startswith("gang g needs 3 pods at once in one rack, and has room for 2.")
    assert used(stage.put(*racks(b=3))) == {"b": 3}


def test_nodes_that_lack_the_label_are_named_and_labelling_them_helps():
    stage = Stage(build.node("a0"), *gang(1)).run()
    assert "1 node(s) didn't have the label rack" in stage.told["g-0"].message
    assert used(stage.put(*racks(a=1))) == {"a": 1}


def test_a_rack_for_all_members_comes_before_one_for_the_minimum():
    assert used(Stage(*racks(a=2, b=4, c=5), *gang(4, 2)).run().bind().run()) == {"b": 2}


@pytest.mark.parametrize(("annotations", "elsewhere"), [(REQUIRED, {}), (PREFERRED, {"b": 1})])
def test_later_members_follow_the_first(annotations, elsewhere):
    stage = Stage(*racks(a=3, b=9), *gang(2, annotations=annotations)).run().bind()
    assert used(stage.put(*gang(1, 2, annotations, first=2))) == {"a": 1}
    assert used(stage.bind().put(*gang(1, 2, annotations, first=3))) == elsewhere


def test_pods_that_kueue_has_pinned_are_left_alone():
    pods = [gang(1, 2, first=i, nodeSelector={build.HOSTNAME: node})[0] for i, node in enumerate(("a0", "b0"))]
    assert used(Stage(*racks(a=2, b=2), *pods)) == {"a": 1, "b": 1}


@pytest.mark.parametrize("annotations", [REQUIRED, PREFERRED])
def test_victims_are_all_in_one_rack(annotations):
    priorities = {"a0": 0, "a1": 5, "b0": 1, "b1": 2}
    pods = [running(node, node, "4", priority) for node, priority in priorities.items()]
    stage = Stage(*racks(a=2, b=2), *pods, *gang(2, annotations=annotations, priority=9)).run()
    assert sorted(stage.victims) == ["b0", "b1"]
    assert used(stage.delete("b0", "b1")) == {"b": 2}


def test_room_is_held_in_the_one_rack_that_frees_up_soonest():
    ends = {"a0": 500, "a1": 5000, "b0": 900, "b1": 1000, "c0": 400}
    pods = [job(node, node, "4", end) for node, end in ends.items()]
    assert waited(*racks(a=2, b=2, c=2), *pods, server("c1", "c1", "1"), *gang(2)).held == {"g": ["b0", "b1"]}


@pytest.mark.parametrize("group_first", [True, False])
@pytest.mark.parametrize(
    ("spec", "own", "victims"),
    [({"priority": 9}, 0, ["old"]), ({"priority": 1}, 9, []), ({"preemptionPolicy": "Never"}, 9, []), ({}, 9, ["old"])],
)
def test_a_native_groups_priority_outranks_its_pods(spec, own, victims, group_first):
    manifests = [native(1, **spec), *joining(1, priority=own)][:: 1 if group_first else -1]
    assert Stage(*racks(a=1), running("old", "a0", "4", 5), *manifests).run().victims == victims


def test_a_running_groups_priority_protects_its_pods():
    stage = Stage(*racks(a=1), *joining(1, nodeName="a0"), native(1, priority=9))
    assert stage.put(build.pod("new", cpu="4", priority=5)).run().victims == []


@pytest.mark.parametrize(
    ("mode", "victims"), [({"all": {}}, 3), ("PodGroup", 3), ({"single": {}}, 1), ("Pod", 1), (None, 1)]
)
def test_a_group_is_preempted_whole_if_its_disruption_mode_says_so(mode, victims):
    pods = [pod | {"spec": pod["spec"] | {"nodeName": f"a{i}"}} for i, pod in enumerate(joining(3))]
    stage = Stage(*racks(a=3), native(2, disruptionMode=mode), *pods, build.pod("new", cpu="4", priority=5)).run()
    assert len(set(stage.victims)) == len(stage.victims) == victims
    stage.put(*racks(a=4), running("single", "a3", "4"), build.pod("next", cpu="4", priority=5)).run()
    assert ("single" in stage.victims) == (victims == 1)  # Otherwise it takes the room of those that are leaving.
