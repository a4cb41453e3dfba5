"""What `capacity lose` foresees is what a real outage does, and `plan` is right in the midst of one."""

import json
import os
from collections import Counter
from random import Random

import pytest

from tests.e2e.forecast_differential import changes
from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.conftest import SEEDS
from tests.e2e.forecast_differential.outages import (
    FragileCluster,
    has_overshot,
    start_cluster_with_heartbeats,
    take_down,
)
from tests.e2e.forecast_differential.outcomes import bounds, preempted, shortfall
from tests.e2e.forecast_differential.settling import unattached
from tests.e2e.forecast_differential.test_plan import judge, unannounced

pytestmark = pytest.mark.skipif(SEEDS not in os.environ, reason="a loaded machine misses heartbeats: `make outages`")
LATE_BY_AT_MOST = 4  # Seconds, for the controllers' own work on a busy machine.
ATTEMPTS = 3


@pytest.fixture(scope="module")
def shared_live(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patches,
        start_cluster_with_heartbeats(tmp_path_factory.mktemp("manifests"), patches) as started,
    ):
        yield started


def pods_of_workloads(live):
    return [pod for pod in live.all("Pod") if o.owner(pod)[0] != "DaemonSet"]


def running(live):
    placed = (pod for pod in pods_of_workloads(live) if o.node_of(pod) not in (None, *live.down))
    return [pod for pod in placed if not unattached(live, pod)]


def compare(live, domain, before, short_before):
    """Each fact that differs, as foreseen and as observed: those that no chance excuses, and the others."""
    pods, up = pods_of_workloads(live), running(live)
    new = [pod for pod in pods if o.uid(pod) not in before]
    owned = [pod for pod in pods if o.owner(pod)[0] and o.uid(pod) in before]
    never_evicted = sum(o.node_of(pod) in live.down and bool(o.node_of(before[o.uid(pod)])) for pod in owned)
    failed = {o.name(job) for job in live.all("Job") if not o.replicas(job)}
    counts = {
        ("pending",): sum(not o.node_of(pod) for pod in new),
        ("preempted",): len(preempted(live) & set(map(o.name, before.values()))),
        ("cannotStart",): sum(bool(o.node_of(pod)) and pod not in up for pod in new),
        ("failedJobs",): len(failed),
    }
    if not (failed or short_before):
        counts["notReplaced", "neverCreated"] = never_evicted + shortfall(live).total()
    certain = {}
    for kinds, count in counts.items():
        least, most = map(sum, zip(*(bounds(domain, kind) for kind in kinds), strict=True))
        certain |= {} if least <= count <= most else {kinds: ((least, most), count)}

    had = Counter(o.app(pod) for pod in before.values() if o.node_of(pod) and o.owner(pod)[0] != "DaemonSet")
    kept = Counter(o.app(pod) for pod in up if o.uid(pod) in before and o.node_of(before[o.uid(pod)]))
    has, losses = Counter(map(o.app, up)), {it["workload"].partition("/")[2]: it for it in domain["workloads"]}
    by_workload = {}
    for app in had:
        loss = losses.get(app, {"pods": had[app], "survivors": had[app], "replaced": 0, "backAfterSeconds": 0})
        foreseen = [loss["pods"], loss["survivors"], loss["replaced"], loss["backAfterSeconds"] is not None]
        observed = [had[app], kept[app], has[app] - kept[app], has[app] >= had[app]]
        compared = 2 if app in short_before else 4  # Which of its pods are the replacements is then a matter of words.
        by_workload |= {app: (foreseen, observed)} if foreseen[:compared] != observed[:compared] else {}
    return certain, by_workload


def lateness(live, domain, stopped):
    """By how many seconds the latest workload was back after its foreseen time."""
    bound_at = {}
    for pod, _, seen in live.pod_history:
        if o.node_of(pod):
            bound_at.setdefault(o.uid(pod), seen)
    back = {it["workload"].partition("/")[2]: it["backAfterSeconds"] for it in domain["workloads"]}
    timed = (pod for pod in running(live) if back.get(o.app(pod)) and o.uid(pod) in bound_at)
    return max((bound_at[o.uid(pod)] - stopped - back[o.app(pod)] for pod in timed), default=0)


def play(live, cluster):
    """Returns the forecast, how the outage differs from it, and whether the machine has kept up."""
    cluster.install(live)
    names, flags = cluster.outage()
    _, answer = live.command("capacity", "lose", *flags)
    [domain] = (it for it in answer["domains"] if it["nodes"] == names)
    print(json.dumps(cluster.workloads), live.picture(), json.dumps(domain), sep="\n")
    before = {o.uid(pod): pod for pod in live.all("Pod")}
    short_before = {*shortfall(live), *(o.app(pod) for pod in pods_of_workloads(live) if not o.node_of(pod))}

    live.pod_history.clear()
    stopped = take_down(live, names)
    for quiet in (0.3, 2, 10):  # A disagreement is worth a longer look.
        live.settle(quiet)
        certain, by_workload = compare(live, domain, before, short_before)
        if not (certain or by_workload):
            break

    print("Afterwards:", live.picture(), sep="\n")
    is_late = not by_workload and lateness(live, domain, stopped) > LATE_BY_AT_MOST
    return domain, certain, by_workload, not (is_late or has_overshot(live))


def test_the_outage_is_as_foreseen(live, seed, tally):
    labels = []
    for _ in range(ATTEMPTS):
        cluster = FragileCluster(Random(seed))
        domain, certain, by_workload, has_kept_up = play(live, cluster)
        assert not certain or has_overshot(live), certain
        if has_kept_up:
            break
        labels.append(f"played again for {'too many taints' if has_overshot(live) else 'being late'}")
        live.erase()
    assert has_kept_up, labels
    assert not by_workload or {"pods", "harms"} & {it["kind"] for it in domain["chance"]}, by_workload
    labels += ["workloads differed, as announced" if by_workload else "each workload exact"]
    labels += [f"with {kind}" for kind in domain["harms"]] or ["with no harm"]
    labels += ["with no node tainted"] * (not live.evicting)

    # The stand-in kubelet starts a pod whose volume is not attached, so a rollout of those would go wrong.
    cluster.workloads = [it for it in cluster.workloads if "persistentVolumeClaim" not in json.dumps(it)]
    if any(it["kind"] in ("Deployment", "StatefulSet") for it in cluster.workloads):
        kind = cluster.rng.choice([changes.release, changes.release, changes.scale, changes.dedication])
        for daemon_set in live.all("DaemonSet"):  # A NoSchedule taint alone does not bring its status up to date.
            live.wake(daemon_set)
        live.settle()
        change = kind(live, cluster)
        live.pod_history.clear()
        plan, differences = judge(live, change)
        print(change.title, json.dumps(change.manifests), live.picture(), json.dumps(plan), sep="\n")
        assert not unannounced(plan, differences), unannounced(plan, differences)
        labels += [f"then a plan with {kind}" for kind in plan["harms"]] or ["then a plan with no harm"]
    tally(*labels)
