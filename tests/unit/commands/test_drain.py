"""How `drain --exec` divides nodes into waves."""

import functools
import operator

import pytest

from scheduler.cli.writing import parse_timeout
from scheduler.commands.drain.marks import DrainMark, Expectation, Step, digest_of, mark_of, marked
from scheduler.model.errors import UserError
from scheduler.model.kinds import NODE
from tests.e2e.support import build
from tests.unit.commands.snapshots import ZONE, answer, budget, nodes, running

ON_N1 = {"nodeSelector": {build.HOSTNAME: "n1"}}


@pytest.fixture
def plan(command):
    def run(state, *flags):
        return answer(command("drain", "-l", ZONE, "--exec", "patch", "--dry-run", "-o", "json", *flags, files=[state]))

    return run


def waves(document):
    return [wave["nodes"] for wave in document["waves"]]


def test_the_emptiest_node_goes_first(plan):
    document = plan([*nodes(3), *running("web", "n1 n1 n1 n2 n3 n3")])
    assert waves(document)[0] == ["n2"]
    assert (sorted(functools.reduce(operator.iadd, waves(document), [])), document["harms"]) == (["n1", "n2", "n3"], {})


def test_a_wave_is_only_as_large_as_the_room_allows(plan):
    state = [*nodes(4), *running("web", "n1 n2 n3 n4 " * 2)]
    assert list(map(len, waves(plan(state, "--max-nodes=4")))) == [2, 2]


def test_pinned_pods_are_named_and_their_budget_keeps_their_nodes_apart(plan):
    state = [*nodes(3), *running("db", "n1 n2 n3", affinity=build.away_from("db")), budget("db", maxUnavailable=1)]
    document = plan(state, "--max-nodes=3")
    assert (waves(document), document["harms"]) == ([["n1"], ["n2"], ["n3"]], {})
    assert document["waves"][0]["pinned"] == [{"namespace": "default", "name": "db-0"}]


BLOCKED = {
    "a budget that never allows": ([*running("db", "n1"), budget("db", minAvailable=1)], "budget"),
    "a pod that lacks only room": ([*running("big", "n1", cpu="4"), *running("web", "n2")], "would stay Pending"),
    "a bare pod": ([build.pod("debug", nodeName="n1")], "--force"),
    "an emptyDir": (running("tsdb", "n1", volumes=[{"name": "d", "emptyDir": {}}]), "--delete-emptydir-data"),
    "a pinned pod whose room another would take": (
        [*running("db", "n1", cpu="3", **ON_N1), *running("older", "-", cpu="3", **ON_N1)],
        "would not get this one back",
    ),
}


@pytest.mark.parametrize(("objects", "why"), BLOCKED.values(), ids=list(BLOCKED))
def test_a_node_is_left_out_for(plan, objects, why):
    document = plan([*nodes(2), *objects])
    assert why in {item["node"]: item["why"] for item in document["blocked"]}["n1"]
    assert "blockedNodes" in document["harms"]


def test_marks_say_where_to_go_on(plan):
    state = nodes(4)
    marks = [f'{{"command":"{digest_of(name)}","step":"done"}}' for name in ("patch", "another")]
    marks.append('{"command":"another","step":"ran","uncordon":true}')
    for node, mark in zip(state, marks, strict=False):
        node["metadata"]["annotations"] = {"podberth/drain": mark}
    state[2]["spec"]["unschedulable"] = True
    document = plan(state)
    assert (document["finished"], waves(document)) == (["n1"], [["n3"], ["n2"], ["n4"]])


def test_the_stored_mark():
    text = '{"command":"e3b0c44298fc","step":"draining","uncordon":true,"workloads":[["shop","Deployment","web",3,1]]}'
    mark = DrainMark(digest_of(""), Step.DRAINING, True, (Expectation("shop", "Deployment", "web", 3, 1),))
    node = NODE.convert(build.node("n1", annotations={"podberth/drain": text}))
    assert (mark_of(node), marked(node, mark).drain_mark) == (mark, text)
    with pytest.raises(UserError, match="kubectl annotate node n1 podberth/drain-"):
        mark_of(NODE.convert(build.node("n1", annotations={"podberth/drain": "yes"})))


def test_without_a_command_it_shows_one_forecast(command):
    state = [*nodes(2), *running("web", "n1 n1 n1 n2 n2 n2")]
    result = command("drain", "n1", "--ignore-daemonsets", "--dry-run", files=[state])
    assert (result.exit_code, "2 pods left Pending" in result.stdout) == (1, True)
    with pytest.raises(UserError, match="add --dry-run"):
        command("drain", "n1", "--yes", files=[state])


def test_time_outs_are_seconds_or_durations():
    assert list(map(parse_timeout, ["0", "0s", "90", "1.5s", "5m", "1h30m"])) == [None, None, 90, 1.5, 300, 5400]
    for text in ("", "soon", "-1", "1.2.3"):
        with pytest.raises(UserError, match="expected seconds"):
            parse_timeout(text)
