import pytest

from scheduler.model.gang import MINIMUM_LABEL, NAME_LABEL
from tests.e2e.support import build
from tests.unit.commands.snapshots import ZONE, answer, budget, nodes, running

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
LARGE = running("large", "-", cpu="4")


@pytest.fixture
def plan(command):
    def run(state, *flags):
        document = answer(command("rebalance", "--make-room", "--dry-run", "-o", "json", *flags, files=[state]))
        moves = sorted(move["from"] for move in document["moves"])
        return moves, sorted(it["node"] for it in document["starts"]), [it["why"] for it in document["stuck"]]

    return run


def gang(name, size, **options):
    items = running(name, "- " * size, labels={NAME_LABEL: name, MINIMUM_LABEL: str(size)}, **options)
    for spec in (items[0]["spec"]["template"]["spec"], *(pod["spec"] for pod in items[1:])):
        spec["schedulerName"] = "podberth"
    return items


def edited(items, kind="ReplicaSet", annotations=None):
    for pod in items[1:]:
        pod["metadata"] |= {"annotations": annotations or {}}
        pod["metadata"]["ownerReferences"] = [pod["metadata"]["ownerReferences"][0] | {"kind": kind}]
    return items[1:]


MOVES = {
    "the fewest pods": ([*running("web", "n1 n1 n2 n3 n3 n4 n4"), *LARGE], ["n2"], ["n2"]),
    "only as many as are in the way": (
        [*running("web", "n1 n2 n3 n4 " * 2), *running("three", "-", cpu="3")],
        ["n1"],
        ["n1"],
    ),
    "none for a pod that fits": ([*running("web", "n1 n2 n3"), *LARGE], [], []),
    "none for a pod that lacks more than room": (
        [*running("web", "n1 n2 n3 n4"), *running("far", "-", nodeSelector={"no": "node"})],
        [],
        [],
    ),
    "within its selector": (
        [*running("web", "n1 n2 n2 n3 n4 n4 n4"), *running("large", "-", cpu="4", nodeSelector={ZONE: "b"})],
        ["n2", "n2"],
        ["n2"],
    ),
    "two small pods, if the one large has nowhere to go": (
        [*running("big", "n1 n3 n4", cpu="3"), *running("web", "n2 n2"), *LARGE],
        ["n2", "n2"],
        ["n2"],
    ),
    "a small pod first, to make room for the one in the way": (
        [
            *running("big", "n1", cpu="3"),
            *running("web", "n2 n3"),
            build.pod("full", nodeName="n4", cpu="4"),
            *(build.pod(f"bare-{node}", nodeName=node, cpu="1") for node in ("n2", "n3")),
            *LARGE,
        ],
        ["n1", "n2"],
        ["n1"],
    ),
    "never from one room to the next": (
        [*running("web", "n1 n2 n3 n3 n4 n4"), *running("large", "- -", cpu="4")],
        ["n1", "n2"],
        ["n1", "n2"],
    ),
    "for a whole gang": (
        [*running("web", "n1 n2 n3 n3 n4 n4"), *gang("train", 2, cpu="4")],
        ["n1", "n2"],
        ["n1", "n2"],
    ),
    "for a gang in one zone": (
        [*running("web", "n1 n2 n3 n3 n4 n4 n4"), *gang("train", 2, cpu="4", affinity=build.near("train", ZONE))],
        ["n1", "n3", "n3"],
        ["n1", "n3"],
    ),
    "for the more important pod": (
        [
            *running("web", "n1 n2 n2 n3 n3 n4 n4 n4", priority=9),
            *running("low", "- -", cpu="4"),
            *running("high", "-", cpu="4", priority=5, nodeSelector={build.HOSTNAME: "n4"}),
        ],
        ["n1", "n4", "n4", "n4"],
        ["n1", "n4"],
    ),
}


@pytest.mark.parametrize(("objects", "moves", "starts"), MOVES.values(), ids=list(MOVES))
def test_it_moves(plan, objects, moves, starts):
    assert plan([*nodes(4, "ab"), *objects])[:2] == (moves, starts)


STUCK = {
    "a closed budget": ([*running("web", "n1 n2"), budget("web", minAvailable=2)], "allows no eviction"),
    "a Job's work": (edited(running("web", "n1 n2"), "Job"), "would lose its work"),
    "an annotation": (edited(running("web", "n1 n2"), annotations={SAFE: "false"}), SAFE),
    "a replacement that would wait": (running("web", "n1 n2", cpu="3"), "nowhere to go"),
    "anti-affinity": (running("web", "n1 n2", affinity=build.away_from("web")), "anti-affinity"),
    "a workload that is short": (running("web", "n1 n2 -"), "only 2 of"),
    "a pod that would come back": (running("web", "n1 n2", tolerations=[{"operator": "Exists"}]), "past a cordon"),
}


@pytest.mark.parametrize(("objects", "why"), STUCK.values(), ids=list(STUCK))
def test_it_moves_nothing_past(plan, objects, why):
    moves, _, [told] = plan([*nodes(2), *objects, *LARGE])
    assert (moves, why in told) == ([], True), told


def test_work_that_is_safe_to_evict_moves(plan):
    assert plan([*nodes(2), *edited(running("web", "n1 n2"), "Job", {SAFE: "true"}), *LARGE])[0] == ["n1"]


def test_yes_moves_an_only_pod_only_by_leave(plan):
    state = [*nodes(2), *running("a", "n1"), *running("b", "n2"), *LARGE]
    assert "--allow-downtime" in plan(state, "--yes")[2][0]
    assert plan(state)[0] == plan(state, "--yes", "--allow-downtime")[0] == ["n1"]
    assert plan([*nodes(3), *running("a", "n1"), *running("web", "n2 n3"), *LARGE])[0] == ["n2"]


def test_it_begins_no_room_that_it_cannot_finish(plan):
    state = [*nodes(3), *running("web", "n1 n1 n2 n2 n3 n3"), *LARGE]
    assert [len(plan(state, f"--max-moves={most}")[0]) for most in (1, 2)] == [0, 2]
    assert plan([*nodes(3), *running("web", "n1 n1 n2 n2 n3"), *gang("train", 2, cpu="4")])[0] == []


def test_capacity_add_mentions_the_move(command):
    state = [*nodes(2), *running("web", "n1 n2"), *LARGE]
    document = answer(command("capacity", "add", "--like=n1", "-o", "json", files=[state]))
    assert (document["count"], document["makeRoom"]["moves"]) == (1, [{"namespace": "default", "name": "web-0"}])
    assert "rebalance --make-room" in command("capacity", "add", "--like=n1", files=[state]).stdout


def test_explain_mentions_the_move_for_the_pod_that_it_helps(command):
    state = [*nodes(2), *running("web", "n1 n2"), *LARGE, *running("vast", "-", cpu="9")]
    assert "Moving default/web-0 would let default/large-0 start" in command("explain", files=[state]).stdout
    offers = [
        answer(command("explain", name, "-o", "json", files=[state]))["makeRoom"] for name in ("large-0", "vast-0")
    ]
    assert offers == [
        {"moves": [{"namespace": "default", "name": "web-0"}], "starts": [{"namespace": "default", "name": "large-0"}]},
        None,
    ]
