from datetime import UTC, datetime

import msgspec
import pytest

from scheduler.cli.pod_story_view import show_story
from scheduler.commands.evictions.records import Event, Subject
from scheduler.commands.explain.pod_story import tell_story
from scheduler.eviction.event_annotations import EvictionAnnotations
from scheduler.model.kinds import POD

TAINT = EvictionAnnotations(
    "n1", "ReplicaSet/web", "oops:NoExecute", taint_manager="kubectl-taint", taint_time=datetime.fromtimestamp(90, UTC)
)


def event(time, reason, message="", uid="gone", name="web-a", **fields):
    return Event(
        "",
        "default",
        "",
        Subject("Pod", "default", name, uid),
        reason,
        message,
        time,
        **{"reporter": "podberth"} | fields,
    )


def pod(name, created, owner="web", kind="ReplicaSet"):
    metadata = {"name": name, "uid": name, "creationTimestamp": datetime.fromtimestamp(created, UTC).isoformat()}
    owners = [{"kind": kind, "name": owner, "controller": True}]
    return POD.convert({"metadata": metadata | {"ownerReferences": owners}, "spec": {"nodeName": "n2"}})


BUILT_IN = {"uid": "", "reporter": "taint-eviction-controller"}
CAUSES = {
    "ours": ([event(100, "TaintManagerEviction", eviction=TAINT)], "taint", "kubectl-taint"),
    "an older podberth's": ([event(100, "TaintManagerEviction")], "taint", None),
    "built in, after our countdown": (
        [event(95, "TaintCountdownStarted", eviction=TAINT), event(100, "TaintManagerEviction", "Marking", **BUILT_IN)],
        "taint",
        "kubectl-taint",
    ),
    "built in, cancelled": (
        [event(100, "TaintManagerEviction", "Cancelling deletion of", **BUILT_IN)],
        "unknown",
        None,
    ),
    "preempted during a countdown": (
        [event(95, "TaintCountdownStarted", eviction=TAINT), event(100, "Preempted")],
        "preemption",
        None,
    ),
    "only an earlier namesake was evicted": ([event(5, "TaintManagerEviction", uid="older")], "unknown", None),
}


@pytest.mark.parametrize(("events", "cause", "manager"), CAUSES.values(), ids=list(CAUSES))
def test_what_removed_it(events, cause, manager):
    document = msgspec.to_builtins(tell_story("web-a", [*events, event(10, "Scheduled")], []).document().gone)
    assert (document["cause"], document["taintManager"]) == (cause, manager)


def test_a_pod_that_is_still_there_has_no_story():
    assert tell_story("web-a", [event(10, "Scheduled", uid="web-a")], [pod("web-a", 9)]) is None


def test_a_stateful_sets_pod_is_replaced_by_its_namesake():
    pods = [pod(name, 101, "db", "StatefulSet") for name in ("db-0", "db-1")]
    assert tell_story("db-0", [event(100, "Preempted", name="db-0")], pods).replacements == pods[:1]


def test_the_story_in_words(capsys):
    pods = [pod("web-old", 10), pod("web-new", 100), pod("other-new", 100, "other")]
    show_story(tell_story("web-a", [event(100.2, "TaintManagerEviction", eviction=TAINT)], pods))
    assert capsys.readouterr().out.splitlines()[:4] == [
        "default/web-a is gone.",
        "It was evicted from n1 at 1970-01-01T00:01:40Z by podberth, for the taint oops:NoExecute, "
        "which it did not tolerate.",
        "The node's taints were last written by kubectl-taint at 1970-01-01T00:01:30Z.",
        "Its replacement is web-new (on n2).",
    ]
