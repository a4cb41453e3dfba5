"""Two replicas, and what happens when the leader goes."""

import signal
import time

from tests.e2e.support import build
from tests.e2e.support.waiting import consistently


def read_lease(cluster):
    return cluster.resource("coordination.k8s.io/v1", "Lease").get("podberth", "default").spec


def test_sigterm_hands_over_without_waiting_for_the_lease_to_expire(cluster, start_podberth):
    cluster.workers(2)
    leader = start_podberth()
    standby = start_podberth(wait="ready")
    before = read_lease(cluster)
    cluster.create(build.pod("first"))
    cluster.wait_bound("first")
    assert (leader.metric("podberth_leader"), standby.metric("podberth_leader")) == (1, 0)
    assert standby.get("/healthz")[0] == 200
    assert not standby.logged("bound")

    cluster.create(build.deployment("web", 40))
    stopped = time.monotonic()
    leader.signal(signal.SIGTERM)
    standby.wait_for_log("leading")
    assert time.monotonic() - stopped < before.leaseDurationSeconds - 3
    assert leader.child.process.wait(30) == 0

    cluster.create(build.pod("last"))
    cluster.wait_bound(None, 42)
    standby.wait_for_log("bound", pod=f"{cluster.namespace}/last")
    after = read_lease(cluster)
    assert after.holderIdentity != before.holderIdentity
    assert after.leaseTransitions == (before.leaseTransitions or 0) + 1
    bound = [entry["pod"] for replica in (leader, standby) for entry in replica.logged("bound")]
    assert len(bound) == len(set(bound))


def test_after_kill_the_standby_waits_out_the_lease_and_keeps_the_countdown(cluster, start_podberth):
    tainted, clean = cluster.workers(2)
    leader = start_podberth()
    standby = start_podberth(wait="ready")
    cluster.create(build.pod("patient", nodeName=tainted, tolerations=[build.toleration("drain", seconds=20)]))
    duration = read_lease(cluster).leaseDurationSeconds

    began = time.monotonic()
    cluster.taint(tainted, "drain:NoExecute")
    leader.child.stop(signal.SIGKILL)
    cluster.create(build.pod("web"))
    consistently(lambda: not standby.logged("leading"), "the standby holding back", duration / 2)
    assert cluster.wait_bound("web") == {clean: 1}
    took_over = time.monotonic()

    cluster.wait_evicted("patient")
    assert began + 20 <= time.monotonic() < took_over + 17  # A countdown begun anew would take 20.


def test_a_leader_paused_past_its_lease_writes_nothing_when_it_wakes(cluster, start_podberth):
    [node] = cluster.workers(1)
    deposed = start_podberth()
    # The successor evicts nothing, so any eviction would be the old leader's.
    successor = start_podberth("--evict=off", wait="ready")
    cluster.create(build.pod("stays", nodeName=node))
    cluster.wait_running("stays")

    deposed.signal(signal.SIGSTOP)
    cluster.taint(node, "drain:NoExecute")
    cluster.create(build.pod("web", tolerations=[build.toleration("drain")]))
    cluster.wait_bound("web", timeout=60)  # The Lease must run out first.
    holder = read_lease(cluster).holderIdentity
    deposed.signal(signal.SIGCONT)

    consistently(lambda: not cluster.is_evicted("stays"), "the pod staying", 3)
    assert not deposed.logged("bound")
    assert read_lease(cluster).holderIdentity == holder
    assert successor.metric("podberth_leader") == 1
