import json
from datetime import UTC, datetime

import pytest

from scheduler.advice.eviction_board import Board, Notice
from scheduler.eviction.clocks import Moment
from scheduler.model.kinds import BUDGET, NODE, POD
from tests.e2e.support import build
from tests.e2e.support.budgets import budget

TAINTED = 1_000_000  # By the server's clock, which here is ours too.


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def node():
    manifest = build.node("n1", taints=["drain:NoExecute"])
    manifest["metadata"]["managedFields"] = [{"time": stamp(TAINTED), "fieldsV1": {"f:spec": {"f:taints": {}}}}]
    return manifest


def pod(name="web", seconds=60, **metadata):
    manifest = build.pod(name, nodeName="n1", tolerations=[build.toleration("drain", seconds=seconds)])
    manifest["metadata"] |= {"uid": name, "creationTimestamp": stamp(0), **metadata}
    return manifest


def notice(reason, deadline, seconds=60, end=""):
    terms = f"taint drain:NoExecute, with toleration drain Exists:NoExecute for {seconds}s, deadline {stamp(deadline)}"
    return Notice("event", "event", "web", reason, f"Eviction for {terms}{end}", 0)


def entry(after, *records, **metadata):
    board = Board(lambda: Moment(TAINTED + after, 0))
    for record in (NODE.convert(node()), POD.convert(pod(**metadata)), *records):
        board.put(record)
    [found] = board.entries()
    return found.state, found.seconds_left, found.held_by


SPENT = BUDGET.convert(budget("web", minAvailable=1) | {"status": {"disruptionsAllowed": 0}})


@pytest.mark.parametrize(
    ("after", "records", "expected"),
    [
        (21, [], ("counting", 40, "")),
        (21, [notice("TaintCountdownStarted", TAINTED + 30)], ("counting", 10, "")),
        (21, [notice("TaintCountdownStarted", TAINTED + 30, seconds=30)], ("counting", 40, "")),
        (62, [], ("due", -1, "")),
        (71, [], ("overdue", -10, "no taint manager is acting")),
        (71, [SPENT], ("overdue", -10, "the budget web allows no disruption, or no taint manager is acting")),
        (71, [notice("TaintEvictionFailed", TAINTED + 60, end=" is overdue: denied")], ("failing", -10, "denied")),
    ],
)
def test_time_left_and_what_holds_a_pod(after, records, expected):
    assert entry(after, *records) == expected


def test_an_evicted_pod_is_shown_until_it_is_gone():
    assert entry(71, deletionTimestamp=stamp(TAINTED + 61))[0] == "terminating"


def test_namespaces_and_selectors_choose_the_pods(command):
    state = [node(), pod("a", namespace="default"), pod("b", namespace="default"), pod("c", namespace="other")]

    def shown(*arguments):
        result = command("evictions", *arguments, "-o", "json", files=[state])
        return [item["name"] for item in json.loads(result.stdout)["evictions"]]

    assert (shown(), shown("-n", "other"), shown("-A", "-l", "app!=a")) == (["a", "b"], ["c"], ["b", "c"])
    assert command("evictions", files=[state]).stdout.endswith("Other namespaces have 1: see -A.\n")
