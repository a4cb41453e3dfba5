import operator
from random import Random

import pytest

from scheduler.forecast import bulk
from scheduler.model.errors import UserError
from tests.e2e.support import build
from tests.unit.commands.snapshots import ZONE, answer, daemons, nodes, running, spread, stored


@pytest.fixture
def ask(command):
    return lambda *arguments, files: answer(command("capacity", *arguments, "-o", "json", files=files))


def quota(**hard):
    return stored({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": hard}})


REPLICAS = {
    "cpu": (running("web", "n1"), 11, ["cpu"]),
    "pod slots": (running("web", "n1", cpu="1m"), 329, ["pods"]),
    "a quota": ([*running("web", "n1", cpu="1m"), quota(pods=50)], 49, ["quota"]),
    "anti-affinity": (running("web", "n1", affinity=build.away_from("web")), 2, ["InterPodAffinity"]),
    "the smaller zone": (
        running("web", "n1", topologySpreadConstraints=spread("web")),
        8,
        ["PodTopologySpread", "cpu"],
    ),
    "pods that it could preempt": ([*running("web", "n1", priority=9), *running("low", "n2 n3", cpu="4")], 3, ["cpu"]),
    "replicas that are Pending": (running("web", "n1 n2 n3 -", cpu="3"), 0, ["cpu"]),
}


@pytest.mark.parametrize(("objects", "more", "runs_out"), REPLICAS.values(), ids=list(REPLICAS))
def test_replicas_are_limited_by(ask, objects, more, runs_out):
    document = ask("replicas", "rs/web", files=[[*nodes(3, "ab"), *objects]])
    assert (document["more"], sorted(document["runsOut"])) == (more, runs_out)


@pytest.mark.parametrize("seed", range(12))
def test_counted_replicas_equal_played_ones(ask, monkeypatch, seed):
    rng = Random(seed)
    state = [
        stored(
            build.node(
                f"n{n}", labels={ZONE: rng.choice("abc")}, cpu=rng.choice("234"), taints=["t:NoSchedule"] * (n == 5)
            )
        )
        for n in range(rng.randint(3, 6))
    ]
    constraints = rng.choice([[], spread("web", skew=rng.randint(1, 3)), spread("web", build.HOSTNAME)])
    placement = " ".join(rng.choices(["n0", "n1"], k=rng.randint(1, 6)))
    state += running("web", placement, cpu="200m", topologySpreadConstraints=constraints)
    state += [quota(pods=rng.choice([12, 40, 999]))]

    def more(played):
        monkeypatch.setattr(bulk, "LAST_REPLICAS", played)
        return ask("replicas", "rs/web", files=[state])["more"]

    assert more(played=2) == more(played=10**6)


def test_replicas_of_a_new_manifest_and_of_nothing(ask):
    release = [build.deployment("web", 3, cpu="1", schedulerName="default-scheduler")]
    assert ask("replicas", "deploy/web", files=[nodes(2), release])["more"] == 5
    for target, complaint in (("web", "expected a workload"), ("deploy/api", "there is no deployment/api")):
        with pytest.raises(UserError, match=complaint):
            ask("replicas", target, files=[nodes(2)])


@pytest.mark.parametrize(("cpu", "more"), [("1", 6), ("10m", 218)], ids=["played", "counted"])
def test_replicas_of_a_bare_pod_are_its_copies(ask, cpu, more):
    pod = build.pod("debug", cpu=cpu, schedulerName="default-scheduler")
    state = [*nodes(2), *running("web", "n1")]
    for files in ([state, [pod]], [[*state, stored(pod | {"spec": pod["spec"] | {"nodeName": "n2"}})]]):
        document = ask("replicas", "pod/debug", files=files)
        assert (document["workload"], document["replicas"], document["more"]) == ("pod/debug", 1, more)
    assert ask("replicas", "pod/web-0", files=[state])["workload"] == "replicaset/web"


def test_lose_counts_survivors_and_what_stays_pending(command):
    state = [*nodes(3, "ab"), *running("web", "n1 n1 n2 n3 n3"), *daemons("agent", "n1 n2 n3", cpu="500m")]
    result = command("capacity", "lose", "--by", ZONE, "-o", "json", files=[state])
    a, b = answer(result)["domains"]
    assert (result.exit_code, a["value"], a["pending"], b["pending"]) == (1, "a", 2, 0)
    assert [(it["workload"], it["survivors"], it["replaced"]) for it in a["workloads"]] == [("replicaset/web", 1, 2)]
    assert "Pods stay Pending without a." in command("capacity", "lose", "--by", ZONE, files=[state]).stdout


@pytest.mark.parametrize("seed", range(8))
def test_counted_replacements_leave_no_fewer_pending_than_played_ones(ask, monkeypatch, seed):
    rng = Random(seed)
    slots = iter(rng.sample([f"n{number % 6 + 1}" for number in range(24)], 24))
    state = nodes(6, "abc")
    for name, options in (("web", {}), ("api", {}), ("zoned", {"nodeSelector": {ZONE: "a"} if seed % 2 else {}})):
        state += running(name, " ".join(next(slots) for _ in range(rng.randint(4, 8))), **options)

    def answer_with(played):
        monkeypatch.setattr(bulk, "MAX_PLAYED", played)
        domains = ask("lose", "--by", ZONE, files=[state])["domains"]
        return [(domain["pending"], sum(it["replaced"] for it in domain["workloads"])) for domain in domains]

    counted, played = answer_with(played=0), answer_with(played=100)
    assert list(map(sum, counted)) == list(map(sum, played))
    assert all(
        map(operator.ge if seed % 2 else operator.eq, counted, played)
    )  # Where order matters, it takes the worst.


ADD = {
    "nothing waits": ([], 0),
    "a backlog": (running("web", "n1 " * 4 + "- " * 9), 3),
    "a DaemonSet takes its share": ([*daemons("agent", "n1", cpu="2"), *running("web", "n1 n1" + " -" * 9)], 5),
    "one a node": (running("db", "n1 - - -", affinity=build.away_from("db")), 3),
    "too large for such a node": (running("big", "-", cpu="8"), None),
    "some can be helped": ([*running("big", "-", cpu="8"), *running("web", "n1 " * 4 + "- " * 5)], 2),
}


@pytest.mark.parametrize(("objects", "count"), ADD.values(), ids=list(ADD))
def test_nodes_to_add(ask, objects, count):
    assert ask("add", "--like", "n1", files=[[*nodes(1), *objects]])["count"] == count


def test_a_release_needs_nodes_for_its_own_pods(command):
    state = [*nodes(1), *running("big", "-", cpu="8")]
    release = [build.deployment("web", 10, cpu="1", schedulerName="default-scheduler")]
    result = command("capacity", "add", "--like", "n1", files=[state, release])
    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "Add 2 nodes like n1, for deployment/web.")
