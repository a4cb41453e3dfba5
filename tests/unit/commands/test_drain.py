"""How `drain --exec` divides nodes into waves."""

import functools
import json
import operator
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.cli.kubectl_style import parse_duration
from scheduler.commands.moving.marks import DrainMark, Expectation, Step, digest_of, mark_of, marked
from scheduler.model.errors import UserError
from scheduler.model.kinds import NODE
from tests.e2e.support import build
from tests.unit.commands.snapshots import ZONE, answer, budget, daemons, nodes, running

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
    later = ',"daemons":[["ops","DaemonSet","agent"]],"selection":"5e",'
    later += '"at":"2030-01-01T00:00:00Z","running":"a-b","last":true}'
    node = NODE.convert(build.node("n1", annotations={"podberth/drain": text[:-1] + later}))
    assert marked(node, mark_of(node)).drain_mark == text[:-1] + later
    with pytest.raises(UserError, match="kubectl annotate node n1 podberth/drain-"):
        mark_of(NODE.convert(build.node("n1", annotations={"podberth/drain": "yes"})))


def test_without_a_command_it_shows_one_forecast(command):
    state = [*nodes(2), *running("web", "n1 n1 n1 n2 n2 n2")]
    result = command("drain", "n1", "--ignore-daemonsets", "--dry-run", files=[state])
    assert (result.exit_code, "2 pods left Pending" in result.stdout) == (1, True)
    with pytest.raises(UserError, match="add --dry-run"):
        command("drain", "n1", "--yes", files=[state])


def test_durations_are_seconds_or_kubectls():
    texts = ["0", "0s", "90", "1.5s", "500ms", "5m", "1h30m", "1m0.5s"]
    assert [parse_duration("--timeout", text) for text in texts] == [0, 0, 90, 1.5, 0.5, 300, 5400, 60.5]
    for text in ("", "soon", "-1", "1.2.3", "5d", "m"):
        with pytest.raises(UserError, match="expected seconds"):
            parse_duration("--timeout", text)


def test_kubectls_flags_are_taken_as_kubectl_writes_them(command):
    state = [*nodes(2), build.pod("debug", nodeName="n1"), *running("db", "n1"), budget("db", minAvailable=1)]

    def harms(*flags):
        document = answer(command("drain", "n1", "-o", "json", "--dry-run=client", *flags, files=[state]))["plan"]
        return document["harms"], document["accepted"]

    others = ["--ignore-daemonsets=true", "--request-timeout=500ms", "--chunk-size=0", "--wide=false"]
    assert harms("--force=false", *others) == ({"blockingBudgets": 1, "lost": 1}, {})
    assert harms("--force=true", "--disable-eviction") == ({}, {"brokenBudgets": 1, "lost": 1})
    with pytest.raises(UserError, match="expected true or false"):
        harms("--force=perhaps")


def down(node):
    node["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]


def blocked(document):
    return {item["node"]: item["why"] for item in document["blocked"]}


def test_the_control_plane_goes_one_at_a_time_and_only_while_the_rest_is_ready(plan):
    state = nodes(5)
    for node in state[:3]:
        node["metadata"]["labels"]["node-role.kubernetes.io/control-plane"] = ""
    assert waves(plan(state, "--max-nodes=3")) == [["n1", "n4", "n5"], ["n2"], ["n3"]]
    down(state[2])
    document = plan(state, "--max-nodes=3")
    assert (waves(document), sorted(blocked(document))) == ([["n4", "n5"]], ["n1", "n2", "n3"])
    assert "n3, which is not Ready" in blocked(document)["n1"]


def test_a_node_that_is_not_ready_is_named_and_left_out(plan, command):
    state = [*nodes(3), *running("web", "n1")]
    down(state[0])
    assert list(blocked(plan(state))) == ["n1"]
    assert not blocked(plan(state, "--skip-wait-for-delete-timeout=1"))
    result = command("drain", "n1", "--dry-run", files=[state])
    assert (result.exit_code, "n1 is not Ready" in result.stdout) == (1, True)


def owned_by(api_version, kind, items):
    """The pods, with another controller."""
    items[1]["metadata"]["ownerReferences"][0] |= {"apiVersion": api_version, "kind": kind}
    return items[1:]


def test_without_a_budget_pinned_pods_leave_a_workload_one_pod_and_a_quorum_its_majority(plan):
    web = running("web", "n1 n2 n3", affinity=build.away_from("web"))
    assert waves(plan([*nodes(3), *web], "--max-nodes=3")) == [["n1", "n2"], ["n3"]]
    members = owned_by("db.example.com/v1", "Cluster", running("db", "n1 n2 n3", affinity=build.away_from("db")))
    assert waves(plan([*nodes(3), *members], "--max-nodes=3")) == [["n1"], ["n2"], ["n3"]]


def test_only_a_closed_budget_is_tried_last_and_room_is_blamed_first(plan):
    closed = plan([*nodes(2), *running("db", "n1", **ON_N1), budget("db", minAvailable=1)])
    assert (waves(closed), closed["triedLast"]) == ([["n2"]], ["n1"])
    full = plan([*nodes(2), *running("web", "n1 n2 " * 4), budget("web", maxUnavailable=1)])
    assert (["would stay Pending" in why for why in blocked(full).values()], full["triedLast"]) == ([True, True], [])


def test_the_plan_says_what_a_budget_hides(command):
    state = [*nodes(2), *running("db", "n1", **ON_N1), budget("db", minAvailable=1)]
    document = answer(command("drain", "n1", "--dry-run", "-o", "json", files=[state]))
    assert (document["plan"]["harms"], document["ifBudgetsOpen"]) == ({"blockingBudgets": 1}, {"pending": 1})


@pytest.mark.parametrize(("priority", "left_out"), [(-10, 0), (0, 3)])
def test_placeholders_give_up_their_room(plan, priority, left_out):
    state = [*nodes(3), *running("web", "n1 n2 n3 " * 2), *running("spare", "n1 n2 n3", priority=priority)]
    assert len(blocked(plan(state))) == left_out


@pytest.mark.parametrize(("api_version", "evictions"), [("apps/v1", 0), ("apps.kruise.io/v1alpha1", 1)])
def test_only_the_daemon_sets_of_apps_are_spared(plan, api_version, evictions):
    agent = owned_by(api_version, "DaemonSet", daemons("agent", "n1", tolerations=[{"operator": "Exists"}], **ON_N1))
    [wave] = plan([*nodes(1), *agent])["waves"]
    assert (wave["evictions"], len(wave["returning"])) == (evictions, evictions)


AGES = {
    "an hour ago": ([1, 1, None], 2),
    "a month ago": ([720, 720, None], 0),
    "a maintenance of two days, with no long rest": ([45, 30, 15, None], 3),
    "last month's, beside today's": ([720, 1, None], 1),
    "all, by another command line": ([1, 1], 0),
}


@pytest.mark.parametrize(("hours", "finished"), AGES.values(), ids=list(AGES))
def test_done_marks_count_for_a_while(plan, hours, finished):
    state = nodes(len(hours))
    for node, age in zip(state, filter(None, hours), strict=False):
        at = (datetime.now(UTC) - timedelta(hours=age)).isoformat()
        mark = {"command": digest_of("patch"), "step": "done", "selection": "another", "at": at}
        node["metadata"]["annotations"] = {"podberth/drain": json.dumps(mark)}
    document = plan(state)
    assert (len(document["finished"]), len(waves(document))) == (finished, len(hours) - finished)
