"""Deadlines across restarts, dead watches and outages. Each scenario has a podberth of its own."""

import contextlib
import signal
import time

from scheduler.sandbox import kubelet
from tests.e2e.support.relay import POD_DELETES, WATCHES
from tests.e2e.support.stage import at_once, sleep_until, tolerating
from tests.e2e.support.waiting import eventually

NODE_READS = r"^GET /api/v1/nodes/"  # No eviction gets past a hold on these, however slow the test's next step is.


def counting_down(stage, seconds):
    node = stage.node()
    pod = stage.pod("web", node, tolerating(drain=seconds))
    tainted = stage.taint(node)
    stage.wait_for_log("countdown started", pod)
    return node, pod, tainted


def is_marked(stage, pod):
    return stage.witness.history(pod.uid)[-1].condition("DisruptionTarget").get("status") == "True"


@at_once
def test_a_deadline_outlives_kill_and_restart(stage):
    first = stage.start("--no-leader-elect")
    _, pod, tainted = counting_down(stage, 600)
    sleep_until(tainted.latest + 5)
    first.child.stop(signal.SIGKILL)
    stage.retolerate(pod, 12)  # Only now, so that the first cannot have evicted it.
    stage.start("--no-leader-elect")
    stage.expect_eviction(pod, tainted.plus(12))


@at_once
def test_a_deadline_outlives_failover_to_a_replica_that_never_saw_the_taint_come(stage):
    leader = stage.start()
    _, pod, tainted = counting_down(stage, 600)
    sleep_until(tainted.latest + 5)
    stage.start(wait="ready")
    assert leader.child.stop(signal.SIGTERM) == 0
    stage.retolerate(pod, 12)
    stage.expect_eviction(pod, tainted.plus(12))


@at_once
def test_a_namesake_survives_the_delete_that_was_meant_for_its_forerunner(stage):
    stage.start_behind_relay()
    tainted, clean = stage.node("tainted"), stage.node("clean")
    stage.pod("web-0", tainted)
    with stage.relay.holding(POD_DELETES):
        stage.taint(tainted)
        delete = stage.relay.wait_for(POD_DELETES)[0]
        stage.cluster.delete_pod("web-0")
        namesake = stage.pod("web-0", clean)
    assert eventually(lambda: delete.status, "the server's answer") == 409
    stage.expect_stay(namesake, until=time.time() + 2)
    assert not is_marked(stage, namesake)


@at_once
def test_queued_evictions_are_dropped_when_the_taint_goes(stage):
    node = stage.node(pods="250")
    pods = [stage.pod(f"web-{number}", node, annotations={kubelet.ANNOTATION: kubelet.IGNORE}) for number in range(200)]
    stage.start_behind_relay()
    with stage.relay.holding(POD_DELETES):
        stage.taint(node)
        stage.relay.wait_for(POD_DELETES)
        removed = stage.untaint(node)
        stage.wait_for_log("countdown cancelled", pods[-1])
    sleep_until(time.time() + 2)
    sent = stage.relay.seen(POD_DELETES)
    assert 0 < len(sent) < 100
    assert max(request.at for request in sent) <= removed.latest + 2  # A second, and time to reach the relay.
    spared = [pod for pod in pods if not stage.relay.seen(f"{POD_DELETES}{pod.name}$")]
    eventually(lambda: not any(is_marked(stage, pod) for pod in spared), "the marks to be taken back")
    stage.expect_stay(*spared, until=0)


@at_once
def test_a_taint_removed_during_an_outage_evicts_nothing(stage):
    stage.start_behind_relay()
    with contextlib.ExitStack() as watches:
        with stage.relay.outage(NODE_READS):
            node, pod, tainted = counting_down(stage, 3)
            watches.enter_context(stage.relay.outage(WATCHES))  # They come back last: it will act on stale knowledge.
            with stage.relay.outage():
                stage.untaint(node)
                sleep_until(tainted.latest + 4)
        stage.relay.wait_for(NODE_READS)
        stage.expect_stay(pod, until=time.time() + 1)
    stage.wait_for_log("countdown cancelled", pod)
    stage.expect_stay(pod, until=time.time() + 1)
    assert not stage.relay.seen(POD_DELETES)
    assert not is_marked(stage, pod)


@at_once
def test_a_toleration_raised_behind_a_dead_watch_holds(stage):
    stage.start_behind_relay()
    with stage.relay.outage(NODE_READS):
        _, pod, _ = counting_down(stage, 3)
        stage.exits.enter_context(stage.relay.muting(WATCHES))
        stage.retolerate(pod, 600)
    stage.relay.wait_for(f"^(GET|PATCH) .*/pods/{pod.name}")  # The old deadline has come.
    stage.expect_stay(pod, until=time.time() + 3)
    assert not stage.relay.seen(POD_DELETES)


@at_once
def test_a_taint_removed_and_added_again_behind_a_dead_watch_has_a_new_clock(stage):
    stage.start_behind_relay()
    with stage.relay.outage(NODE_READS):
        node, pod, tainted = counting_down(stage, 6)
        stage.exits.enter_context(stage.relay.muting(WATCHES))
        stage.untaint(node)
        sleep_until(tainted.latest + 4)
        again = stage.taint(node)
    assert stage.witness.wait_until_left(pod.uid) >= again.earliest + 6


@at_once
def test_a_delete_whose_connection_breaks_is_not_sent_again_on_old_knowledge(stage):
    stage.start_behind_relay()
    node = stage.node()
    pod = stage.pod("web", node)
    with stage.relay.holding(POD_DELETES):
        stage.taint(node)
        stage.relay.wait_for(POD_DELETES)
        removed = stage.untaint(node)
        sleep_until(removed.latest + 1.5)
        stage.relay.hang_up(POD_DELETES)
        eventually(
            lambda: stage.relay.seen("^PATCH")[1:] and not is_marked(stage, pod), "the mark to be taken back", 60
        )
    assert not stage.relay.seen(POD_DELETES, since=removed.latest + 1.5)
    stage.expect_stay(pod, until=time.time() + 1)
