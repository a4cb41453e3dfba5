"""`evictions --since` on files. The kubelet's Events are as its source writes them; the sandbox's stand-in has none."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.model.errors import UserError
from tests.e2e.support import build

NOW = datetime.now(UTC).replace(microsecond=0)
WEB = "web-5d8f7c9b64-x2x7k"
KUBELET = {"component": "kubelet", "host": "n1"}
BUILT_IN = {"component": "taint-eviction-controller"}


def ago(seconds):
    return (NOW - timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def event(age, reason, message="", source=KUBELET, *, name=WEB, uid="gone", kind="Pod", **fields):
    metadata = {"name": f"{name}.{reason}.{age}", "namespace": "default", "uid": f"{name}.{reason}.{age}"}
    about = {"kind": kind, "namespace": "default" * (kind == "Pod"), "name": name, "uid": uid}
    said = {"reason": reason, "message": message, "source": source, "lastTimestamp": ago(age)}
    return {"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": about} | said | fields


def marked(age, **fields):
    return event(age, "TaintManagerEviction", "Marking for deletion Pod", BUILT_IN, name="db-0", uid="", **fields)


def scheduled(age, uid, node):
    message = f"Successfully assigned default/db-0 to {node}"
    return event(age, "Scheduled", message, {"component": "default-scheduler"}, name="db-0", uid=uid)


def pod(name, age, owner=("StatefulSet", "db"), status=None, **metadata):
    manifest = build.pod(name, nodeName="n2")
    owners = [{"apiVersion": "apps/v1", "kind": owner[0], "name": owner[1], "controller": True, "uid": "o"}]
    manifest["metadata"] |= {"uid": "here", "creationTimestamp": ago(age), "ownerReferences": owners, **metadata}
    return manifest | {"status": status or {"phase": "Running"}}


def cordon(age, reason="NodeNotSchedulable"):
    return event(age, reason, name="n1", kind="Node")


STOPPED = event(100, "Killing", "Stopping container main")
LOW = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 50Mi. "
SHUT_DOWN = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
CASES = {
    "the kubelet, short of memory": ([event(101, "Evicted", LOW), STOPPED], [("kubelet", "n1", 101)]),
    "the kubelet, for a critical pod": ([event(100, "Preempting", "Preempted in order")], [("kubelet", "n1", 100)]),
    "the kubelet did not admit it": ([event(100, "OutOfcpu", "Node didn't have enough")], [("kubelet", "n1", 100)]),
    "a node's shutdown leaves only a condition": (
        [
            STOPPED,
            pod("db-0", 9000, status={"phase": "Failed", "conditions": [SHUT_DOWN | {"lastTransitionTime": ago(9)}]}),
        ],
        [("kubelet", "n2", 9)],
    ),
    "Karpenter is no kubelet": (
        [event(101, "Evicted", "Evicted pod: Underutilized", {"component": "karpenter"}), STOPPED],
        [("other", "n1", 101)],
    ),
    "a rollout": ([STOPPED], []),
    "kubectl drain, before the kubelet saw the cordon": ([STOPPED, cordon(92)], [("cordon", "n1", 100)]),
    "kubectl drain, and uncordoned since": (
        [cordon(200), STOPPED, cordon(95, "NodeSchedulable")],
        [("cordon", "n1", 100)],
    ),
    "deleted after the cordon was lifted": ([cordon(300), cordon(200, "NodeSchedulable"), STOPPED], []),
    "deleted long before the cordon": ([STOPPED, cordon(50)], []),
    "too long ago": ([event(700, "Evicted", LOW)], []),
    "marked, and still running": ([marked(100), pod("db-0", 9000)], []),
    "its namesake came in the same second": (
        [marked(100), scheduled(100, "here", "n2"), pod("db-0", 100)],
        [("taint", None, 100)],
    ),
    "only the kubelet tells its node": (
        [marked(100), event(100, "Killing", "Stopping", name="db-0"), pod("db-0", 100)],
        [("taint", "n1", 100)],
    ),
    "two namesakes share one Event": (
        [scheduled(400, "a", "n3"), scheduled(300, "b", "n4"), marked(100, count=2, firstTimestamp=ago(300))],
        [("taint", "n4", 100), ("taint", "n3", 300)],
    ),
    "three share it, and the second went before the third came": (
        [
            *(scheduled(age, node, node) for age, node in ((400, "n3"), (290, "n4"), (190, "n5"))),
            marked(100, count=3, firstTimestamp=ago(300)),
        ],
        [("taint", "n5", 100), ("taint", "n4", 190), ("taint", "n3", 300)],
    ),
    "of three, the second was deleted by hand": (
        [
            *(scheduled(age, node, node) for age, node in ((400, "n3"), (290, "n4"), (190, "n5"))),
            marked(100, count=2, firstTimestamp=ago(300)),
        ],
        [("taint", "n5", 100), ("taint", "n3", 300)],
    ),
    "two within a second": (
        [scheduled(400, "a", "n3"), scheduled(100, "b", "n4"), marked(100, count=2, firstTimestamp=ago(100))],
        [("taint", "n3", 100), ("taint", "n4", 100)],
    ),
    "one pod on a dead node, marked twice": (
        [marked(100, count=2, firstTimestamp=ago(300)), pod("db-0", 9000, deletionTimestamp=ago(270))],
        [("taint", "n2", 300)],
    ),
    "refused, and later deleted by hand": (
        [marked(100), event(98, "BuiltInEvictionRefused", source={"component": "podberth"}, name="db-0")],
        [],
    ),
}


def history(command, manifests):
    since = (datetime.now(UTC) - NOW).seconds + 600  # The cases were dated when the tests were collected.
    return json.loads(command("evictions", f"--since={since}s", "-o", "json", files=[manifests]).stdout)["history"]


@pytest.mark.parametrize(("manifests", "expected"), CASES.values(), ids=list(CASES))
def test_what_went(command, manifests, expected):
    found = [(it["cause"], it["node"], it["at"]) for it in history(command, manifests)]
    assert found == [(cause, node, ago(age)) for cause, node, age in expected]


LONG = "x" * 60


@pytest.mark.parametrize(
    ("name", "owner", "workload"),
    [
        (WEB, ("StatefulSet", "web"), "deployment/web"),
        ("web-db-x2x7k", ("DaemonSet", "web-db"), "daemonset/web-db"),
        ("web-12", ("StatefulSet", "web"), "statefulset/web"),
        ("web-12", ("DaemonSet", "web"), None),
        ("train-3-x2x7k", ("Job", "train"), "job/train"),
        ("backup-29979000-x2x7k", ("Job", "other"), "job/backup-29979000"),
        (f"{LONG[:58]}x2x7k", ("DaemonSet", LONG), f"daemonset/{LONG}"),
        ("debug", ("DaemonSet", "debug"), None),
    ],
)
def test_a_name_tells_whose_pod_it_was(command, name, owner, workload):
    [found] = history(command, [event(5, "Evicted", LOW, name=name), pod("sibling", 900, owner)])
    assert found["workload"] == workload


def test_many_are_grouped_and_counted(command):
    events = [event(5, "Evicted", LOW, name=f"{WEB[:-2]}{a}{b}", uid=a + b) for a in "bcdfgh" for b in "bcdfg"]
    header, row, _, summary = command("evictions", "--since=1h", files=[events]).stdout.splitlines()
    assert header.split()[:3] == ["NAMESPACE", "POD", "NODE"]
    assert row.split()[:7] == ["default", "deployment/web", "(30", "pods)", "n1", ago(5), "kubelet"]
    assert summary.endswith(": 30 by a kubelet.")


def test_it_says_that_events_expire(command):
    assert "older than an hour" in command("evictions", "--since=24h", files=[[STOPPED]]).stderr
    assert not command("evictions", "--since=1h", files=[[STOPPED]]).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--since=soon"], "a duration such as"), (["--since=1h", "-w"], "neither"), (["--since=1h"], "hold no Events")],
)
def test_bad_questions(command, arguments, words):
    with pytest.raises(UserError, match=words):
        command("evictions", *arguments, files=[[build.node("n1")]])
