import json
from datetime import UTC, datetime

import pytest

from scheduler.commands.evictions.due import DueList
from scheduler.commands.evictions.records import EVENT
from scheduler.eviction.clocks import Moment
from scheduler.model.kinds import BUDGET, NODE, POD
from scheduler.model.lease import LEASE
from tests.e2e.support import build
from tests.e2e.support.budgets import budget
from tests.unit.devices import objects as devices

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


def event(reason, at=0, message="words", **annotations):
    metadata = {
        "uid": "event",
        "annotations": {f"podberth/{key.replace('_', '-')}": it for key, it in annotations.items()},
    }
    about = {"involvedObject": {"uid": "web"}, "reason": reason, "message": message, "eventTime": stamp(TAINTED + at)}
    return EVENT.convert({"metadata": metadata} | about)


def annotated(reason, deadline, seconds=60, **more):
    toleration = f"drain Exists:NoExecute for {seconds}s"
    return event(reason, taint="drain:NoExecute", toleration=toleration, deadline=stamp(TAINTED + deadline), **more)


def lease(evict="own", **annotations):
    leader = f'{{"identity":"a","evict":"{evict}","schedulerNames":["podberth"],"namespace":"podberth"}}'
    annotations = {f"podberth/{key}": value for key, value in (annotations | {"leader": leader}).items()}
    return LEASE.convert({"metadata": {"name": "podberth", "annotations": annotations}})


PAUSED = '{"by":"alice","at":"2027-01-15T03:00:00Z","reason":"bad taint"}'
UNSIGNED = "paused by an unknown user at"
BRAKED = '{"by":"a","at":"2027-01-15T03:00:00Z","nodes":{"n9":"2027-01-15T02:59:59Z"},"engaged":true}'
RESUMED = f'{{"by":"bob","at":"2027-01-15T03:10:00Z","nodesVersion":7,"taintsChanged":"{stamp(TAINTED)}"}}'


def entry(after, *records, **metadata):
    due_list = DueList(lambda: Moment(TAINTED + after, 0))
    for record in (NODE.convert(node()), POD.convert(pod(**metadata)), *records):
        due_list.put(record)
    [found] = due_list.entries()
    return found.state, found.seconds_left, found.held_by


SPENT = BUDGET.convert(budget("web", minAvailable=1) | {"status": {"disruptionsAllowed": 0}})


@pytest.mark.parametrize(
    ("after", "records", "expected"),
    [
        (21, [], ("counting", 40, "")),
        (21, [annotated("TaintCountdownStarted", 30)], ("counting", 10, "")),
        (21, [annotated("TaintCountdownStarted", 30, seconds=30)], ("counting", 40, "")),
        (62, [], ("due", -1, "")),
        (71, [], ("overdue", -10, "no taint manager is acting")),
        (71, [SPENT], ("overdue", -10, "the budget web allows no disruption, or no taint manager is acting")),
        (71, [annotated("TaintEvictionFailed", 60, why="denied")], ("failing", -10, "denied")),
        (71, [lease(paused=PAUSED)], ("held", -10, "paused by alice at 2027-01-15T03:00:00Z (bad taint)")),
        (71, [lease(paused="yes")], ("held", -10, "paused by an unknown user at an unknown time")),
        (
            71,
            [lease(brake=BRAKED)],
            ("held", -10, "the brake was engaged by a at 2027-01-15T03:00:00Z, after evictions began on 1 node"),
        ),
        (62, [lease(brake=BRAKED.replace('n9":"2027-01-15T02:59:59Z', f'n1":"{stamp(TAINTED)}'))], ("due", -1, "")),
        (71, [lease(paused='{"at":"0001-01-01T00:00:00+01:00"}')], ("held", -10, f"{UNSIGNED} {stamp(0)}")),
        (71, [lease(paused='{"at":"0001-01-01T00:00:00"}')], ("held", -10, f"{UNSIGNED} an unknown time")),
        (71, [lease(paused='{"x":' + "[" * 100_000)], ("held", -10, f"{UNSIGNED} an unknown time")),
        (62, [lease(brake=BRAKED, resumed=RESUMED)], ("due", -1, "")),
        (62, [lease("off", paused=PAUSED)], ("due", -1, "")),
        (62, [annotated("TaintEvictionHeld", 60, why="paused", until_resume="true")], ("held", -1, "paused")),
        (62, [annotated("TaintEvictionHeld", 60, why="paused", until_resume="true"), lease()], ("due", -1, "")),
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


def test_a_pod_whose_device_is_tainted_is_listed(command):
    user = devices.pod("trainer", "gpu", nodeName="n1") | {"apiVersion": "v1", "kind": "Pod"}
    user["metadata"]["uid"] = "trainer"
    status = {"allocation": devices.allocation("n1", "gpu-0"), "reservedFor": [devices.consumer("trainer", "trainer")]}
    state = [build.node("n1"), devices.resource_slice("n1", 1), devices.claim("gpu") | {"status": status}, user]

    def shown(*more):
        return json.loads(command("evictions", "-o", "json", files=[[*state, *more]]).stdout)["evictions"]

    assert shown() == []
    [found] = shown(devices.taint_rule("NoExecute"))
    assert (found["name"], found["state"], found["device"].split("/")[1:]) == ("trainer", "due", ["n1", "gpu-0"])
