import itertools
from random import Random

import pytest

from scheduler.commands.capacity import spare_search
from scheduler.forecast import bulk
from scheduler.model.errors import UserError
from tests.e2e.support import build
from tests.unit.commands.snapshots import ZONE, answer, budget, daemons, nodes, running, spread, stored

HOST = build.HOSTNAME


@pytest.fixture
def spare(command):
    return lambda state, *flags: answer(command("capacity", "spare", *flags, "-o", "json", files=[state]))


def reasons(document):
    return {it["node"]: it["why"] for it in document["kept"]}


def autoscaler(name, most):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name}, "maxReplicas": most}
    return stored(
        {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec}
    )


SPARE = {
    "as many as the room allows": (running("web", "n1 n2 n3 n4 n4"), ["n1", "n2"], "too little cpu"),
    "not the last": ([], ["n1", "n2", "n3"], "no other node would be left"),
    "none that anti-affinity needs": (
        running("db", "n1 n2 n3", cpu="1m", affinity=build.away_from("db")),
        ["n4"],
        "anti-affinity",
    ),
    "none that a budget holds": ([*running("db", "n1 n2"), budget("db", minAvailable=2)], ["n3", "n4"], "the budget"),
    "none with a bare pod": (
        [build.pod("debug", nodeName="n1"), *running("web", "n2 n3 n4")],
        ["n2", "n3", "n4"],
        "no controller",
    ),
    "none that a pod selects": (
        running("db", "n2", nodeSelector={HOST: "n2"}),
        ["n1", "n3", "n4"],
        "no other node suits",
    ),
    "none for lack of room, whatever the budget": (
        [*running("web", "n1 n2 n3 n4 " * 4), budget("web", maxUnavailable=1)],
        [],
        "without it, too little cpu",
    ),
    "none with a pod whose like is Pending": (
        running("db", "n1 n2 -", cpu="1m", nodeSelector={ZONE: "a"}, affinity=build.away_from("db", ZONE)),
        ["n3", "n4"],
        "just like it is Pending",
    ),
    "none whose pod is too large for the gaps": (running("web", "n1 n2 n3 n4", cpu="2100m"), [], "as large as"),
}


@pytest.mark.parametrize(("objects", "names", "why"), SPARE.values(), ids=list(SPARE))
def test_spare_nodes_and_why_each_other_stays(spare, objects, names, why):
    document = spare([*nodes(4), *objects])
    assert document["nodes"] == names
    assert sorted([*names, *reasons(document)]) == ["n1", "n2", "n3", "n4"]
    assert all(why in it for it in reasons(document).values()), document["kept"]


@pytest.mark.parametrize("key", ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"])
def test_an_annotation_keeps_a_node(spare, key):
    state = nodes(3)
    state[0]["metadata"]["annotations"], state[1]["metadata"]["annotations"] = {key: "true"}, {key: "false"}
    assert reasons(spare(state)) == {"n1": f"it has the annotation {key}"}


def test_it_tells_what_is_freed_and_the_bound(spare):
    state = [*nodes(3), *running("db", "n1 n2", cpu="1m", affinity=build.away_from("db"))]
    for node in state[:3]:
        node["status"]["allocatable"] = {"cpu": "4", "memory": "1Gi", "pods": "9", "nvidia.com/gpu": "8"}
    document = spare(state)
    assert (document["freed"], document["atMost"]) == ({"cpu": 4000, "memory": 2**30, "nvidia.com/gpu": 8}, 2)


def can_hold(rooms, sizes):
    return not sizes or any(
        can_hold([*rooms[:at], room - sizes[0], *rooms[at + 1 :]], sizes[1:])
        for at, room in enumerate(rooms)
        if room >= sizes[0]
    )


@pytest.mark.parametrize("seed", range(6))
def test_it_is_within_one_of_the_optimum_and_the_bound_is_one(spare, seed):
    rng, state, sizes = Random(seed), nodes(6, cpu="10"), {}
    for node in (f"n{number}" for number in range(1, 7)):
        sizes[node] = rng.choice([[1, 1], [2, 3], [6], [1, 2, 2], [4], [5, 1], [7]])
        state += [it for at, cpu in enumerate(sizes[node]) for it in running(f"{node}w{at}", node, cpu=str(cpu))]
    optimum = max(
        len(gone)
        for count in range(6)
        for gone in itertools.combinations(sizes, count)
        if can_hold(
            [10 - sum(sizes[it]) for it in sizes if it not in gone],
            sorted(itertools.chain(*map(sizes.get, gone)))[::-1],
        )
    )
    document = spare(state)
    assert optimum - 1 <= len(document["nodes"]) <= optimum <= document["atMost"]


def test_drain_moves_the_large_pods_first_where_only_that_fits(spare, command):
    state = [*nodes(3), *running("a-small", "n1"), *running("large", "n1", cpu="3")]
    state += [build.pod("one", nodeName="n2", cpu="1"), build.pod("three", nodeName="n3", cpu="3")]
    assert spare(state)["nodes"] == ["n1"]
    assert command("plan", "n1", "--taint=a:NoExecute", files=[state]).exit_code == 1
    assert "in 2 steps" in command("drain", "n1", "--dry-run", files=[state]).stdout
    result = command("drain", "--spare", "--dry-run", "-o", "json", files=[state])
    assert (result.exit_code, answer(result)["spare"]["nodes"], answer(result)["plan"]["harms"]) == (0, ["n1"], {})


def test_the_way_for_large_clusters_finds_nodes_that_can_go_together(spare, command, monkeypatch):
    monkeypatch.setattr(bulk, "MAX_PLAYED", 4)
    for name in ("_MAX_UNCOUNTED", "_MANY_EVICTIONS", "_PODS_REPLAYED"):
        monkeypatch.setattr(spare_search, name, 0)
    state = [*nodes(12), *running("web", " ".join(f"n{n % 12 + 1}" for n in range(20)))]
    state += running("db", "n1", nodeSelector={HOST: "n1"})
    document = spare(state)
    assert (len(document["nodes"]), document["unchecked"][-1]["kind"]) == (6, "counted")
    assert command("drain", *document["nodes"], "--dry-run", files=[state]).exit_code == 0


def holds(document):
    left = document["left"]
    return [left["survives"][key]["holds"] for key in (HOST, ZONE)] + [left["atMax"]["holds"]]


CONDITIONS = {
    "": (7, [False, False, False]),
    f"--survive {HOST}": (6, [True, None, True]),
    f"--survive {ZONE}": (6, [True, True, True]),
    "--at-max": (6, [False, False, True]),
    f"--at-max --survive {HOST} --survive {ZONE}": (4, [True, True, True]),
}


@pytest.mark.parametrize("flags", CONDITIONS)
def test_what_is_left_is_told_or_made_a_condition(spare, flags):
    state = [*nodes(9, "abc"), *running("web", "n1 n2 n3 n4 n5 n6 n7 n8"), autoscaler("web", 12)]
    document, (count, expected) = spare(state, *flags.split()), CONDITIONS[flags]
    assert len(document["nodes"]) == count
    assert all(it is None or it == found for it, found in zip(expected, holds(document), strict=True))


def test_survival_keeps_a_node_for_anti_affinity_and_for_a_pool(spare):
    state = [*nodes(6, "aab"), *running("db", "n1 n2", cpu="1m", affinity=build.away_from("db"))]
    assert len(spare(state, "--survive", HOST)["nodes"]) == 3
    state = [*nodes(6, "aab"), *running("db", "n3", cpu="1m", nodeSelector={ZONE: "b"})]
    assert sorted(reasons(spare(state, "--survive", HOST))) == ["n3", "n6"]


def test_a_harm_that_no_room_prevents_is_named_and_keeps_no_node(spare):
    state = [*nodes(6, "abc"), *running("web", "n1 n2 n3 " * 2, topologySpreadConstraints=spread("web"))]
    document = spare([*state, *daemons("agent", "n1 n2 n3 n4 n5 n6", cpu="1m")], "--survive", ZONE)
    assert document["nodes"] == ["n4", "n5", "n6"]
    assert document["left"]["survives"][ZONE]["regardless"].keys() == {"pending"}


def test_a_cluster_that_does_not_survive_now_has_no_spare_node(spare):
    document = spare([*nodes(4, "aaab"), *running("web", "n1 n2 n3 " * 2)], "--survive", ZONE)
    assert (document["nodes"], document["left"]["survives"][ZONE]["holds"]) == ([], False)


def test_what_is_too_large_to_check_is_not_called_safe(spare, monkeypatch):
    monkeypatch.setattr(spare_search, "_MAX_FOR_REPORT", 0)
    state = [*nodes(4, "ab"), *running("web", "n1 n2"), autoscaler("web", 3)]
    assert holds(spare(state, "-l", f"{HOST}=n4")) == [None, None, None]
    assert holds(spare(state)) == [False, False, None]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("capacity spare --survive zone", "no node has the label 'zone'"),
        ("drain n1 --at-max --dry-run", "conditions for --spare"),
        ("drain --spare --exec true --dry-run", "--spare goes without"),
    ],
)
def test_bad_flags_are_refused(command, arguments, complaint):
    with pytest.raises(UserError, match=complaint):
        command(*arguments.split(), files=[nodes(2)])
