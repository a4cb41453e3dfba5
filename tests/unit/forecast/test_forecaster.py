from datetime import UTC, datetime
from random import Random

import pytest
from msgspec.structs import astuple

from scheduler.advice.node_edits import NodeEdit
from scheduler.commands.plan import plan_document, verdict
from scheduler.forecast.admission.quota import Quota
from scheduler.forecast.change import Change
from scheduler.forecast.harms import tally
from scheduler.forecast.scheduler_names import SchedulerNames
from scheduler.model.kinds import POD
from scheduler.model.lease import LEASE
from scheduler.model.storage import Volume, VolumeClaim
from scheduler.placement.state.cluster import Cluster
from scheduler.workloads.owners import WorkloadKey, is_daemon
from tests.e2e.support import build, storage
from tests.e2e.support.budgets import budget
from tests.unit.forecast.objects import claim_template, nodes, quota, running, stored, with_image, workload


def test_empty_dir_data_is_lost_to_an_eviction_but_a_rollout_means_that(forecast):
    tsdb = workload("Deployment", "tsdb", 1, volumes=[{"name": "data", "emptyDir": {}}])
    state = nodes(2) + running(tsdb, "n1")
    assert (
        tally(forecast(state, evict=True).harms)
        == tally(forecast(state, taint="a:NoExecute").harms)
        == {"emptyDirLost": 1}
    )
    assert tally(forecast(state, with_image(tsdb, "new")).harms) == {}


def test_where_the_order_of_arrival_decides_the_plan_shows_a_run_with_harm_and_says_so(forecast):
    state = [build.node("n1", cpu="9"), build.node("n2", cpu="3"), build.node("n3", cpu="2")]
    for name, cpu in (("a", "3"), ("b", "2")):
        state += running(workload("Deployment", name, 1, cpu=cpu), "n1")
    assert tally(forecast(state, taint="out:NoExecute").harms) == {}
    found = forecast(state, taint="out:NoExecute", replay=True)
    assert astuple(found.chance[0])[2:] == ("pending", 0, 1)
    assert verdict(found) == "Harm, by chance: 1 pod left Pending."


def test_a_tie_is_named_and_a_certain_outcome_has_no_chance(forecast):
    web = workload("Deployment", "web", 1)
    assert [chance.kind for chance in forecast(nodes(2), web, replay=True).chance] == ["nodes"]
    assert forecast(nodes(1), web, replay=True).chance == []


@pytest.mark.parametrize(("cpu", "hosts"), [("4", ["n1", "n2"]), ("2", ["n1", "n1"])])
def test_a_tie_between_victims_or_their_nodes_is_named(forecast, cpu, hosts):
    state = [*nodes(len(set(hosts)), cpu="4"), *running(workload("Deployment", "old", 2, cpu=cpu), *hosts)]
    found = forecast(state, workload("Deployment", "urgent", 1, cpu=cpu, priority=9), replay=True)
    assert tally(found.harms)["preempted"] == 1
    assert "pods" in [chance.kind for chance in found.chance]


def test_a_change_too_large_to_replay_says_so(forecast, monkeypatch):
    monkeypatch.setattr("scheduler.forecast.chance.WORK_FOR_REPLAYS", 20)
    assert [it.kind for it in forecast(nodes(1), workload("Deployment", "web", 9), replay=True).chance] == ["order"]


def test_what_is_applied_is_kept_until_the_what_if_ends(load):
    key = WorkloadKey("default", "Deployment", "web")
    forecaster = load([*nodes(1), quota("q", {"pods": "3"}), *running(workload("Deployment", "web", 1), "n1")])
    with forecaster.what_if():
        assert len(forecaster.apply(Change(scales={key: 3})).placements) == 2
        assert (forecaster.replicas(key), tally(forecaster.ask(Change(scales={key: 4})).harms)) == (
            3,
            {"neverCreated": 1},
        )
    assert (forecaster.replicas(key), len(forecaster.pods_of(key)), len(forecaster.cluster.placed)) == (1, 1, 1)


@pytest.mark.parametrize("seed", range(12))
def test_any_question_leaves_the_table_as_it_was_and_overfills_no_node(load, seed, monkeypatch):
    monkeypatch.setattr("scheduler.forecast.chance.MAX_REPLAYS", 4)
    rng = Random(seed)
    state, applied = [*nodes(4), storage.storage_class("disk"), quota("q", {"pods": str(rng.randint(12, 20))})], []
    for kind in ("Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "Job"):
        name, places = kind.lower(), rng.sample(["n1", "n2", "n3", "n4"], 4 if kind == "DaemonSet" else 2)
        options = {"priority": rng.randint(0, 2), "spec": {"parallelism": 2} if kind == "Job" else None}
        replicas = None if kind in ("DaemonSet", "Job") else 2
        state += [
            *running(workload(kind, name, replicas, cpu="700m", **options), *places),
            budget(name, minAvailable=1),
        ]
        if rng.random() < 0.5:
            applied.append(
                workload(kind, name, replicas and rng.randint(0, 5), cpu=rng.choice(["700m", "2"]), **options)
            )
    applied.append(workload("StatefulSet", "db", 2, spec={"volumeClaimTemplates": [claim_template("disk")]}))
    forecaster = load(state, applied)
    cluster = forecaster.cluster
    edit = NodeEdit.parse([rng.choice(["a:NoSchedule", "a:NoExecute"])], [])
    evictions = [pod for pod in cluster.pods_on("n1") if not is_daemon(pod)]
    change = Change(
        nodes=[edit.applied_to(cluster.nodes.get("n1"))], evictions=evictions, lost_nodes=["n4"][: seed % 2]
    )

    def table():
        records = [sorted(cluster.records(kind), key=lambda it: it.name) for kind in (Quota, VolumeClaim, Volume)]
        return (
            dict(cluster.placed),
            dict(cluster.unbound),
            dict(cluster.budgets),
            list(map(cluster.nodes.get, ("n1", "n4"))),
            records,
        )

    before, first = table(), plan_document(forecaster.ask(change))
    with forecaster.what_if():
        forecaster.apply(change)
        assert all(cluster.usage.free(row, "cpu") >= 0 for row in cluster.nodes.rows.values())
    assert table() == before
    assert plan_document(forecaster.ask(change)) == first


NOW = 1_800_000_000


def lease(name, age):
    renewed = datetime.fromtimestamp(NOW - age, UTC).isoformat()
    spec = {"holderIdentity": "a", "renewTime": renewed, "leaseDurationSeconds": 15}
    return LEASE.convert({"metadata": {"name": name, "namespace": "system"}, "spec": spec})


def pod(scheduler, *conditions, **spec):
    return POD.convert(stored(build.pod("p", schedulerName=scheduler, **spec), conditions=conditions))


@pytest.mark.parametrize(
    ("name", "records", "why"),
    [
        ("podberth", [lease("podberth", 1)], ""),
        ("podberth", [lease("podberth", 60), pod("podberth", nodeName="n1")], "system/podberth, has expired"),
        ("podbirth", [lease("podberth", 1)], "has placed no pod; did you mean podberth?"),
        ("other", [pod("other", nodeName="n1")], ""),
        ("other", [pod("other")], "its waiting pods have not been tried"),
        ("other", [pod("other", {"type": "PodScheduled", "status": "False"})], ""),
        ("default-scheduler", [], ""),
        ("default-scheduler", [lease("kube-scheduler", 60)], "has expired"),
    ],
)
def test_a_scheduler_shows_that_it_runs_by_its_lease_or_its_marks(name, records, why):
    found = SchedulerNames(Cluster(records), ["podberth"], [], NOW).why_unserved(name)
    assert why in found if why else not found


def test_from_files_a_misspelt_scheduler_is_harm_and_a_foreign_one_is_unchecked(forecast):
    found = forecast(nodes(1), workload("Deployment", "web", 1, schedulerName="podbirth"))
    assert tally(found.harms) == {"pending": 1, "unservedScheduler": 1}
    found = forecast(nodes(1), workload("Deployment", "web", 1, schedulerName="volcano"))
    assert (tally(found.harms), [(item.kind, item.name) for item in found.unchecked]) == (
        {},
        [("scheduler", "volcano")],
    )


@pytest.mark.parametrize(
    ("hook", "is_named"),
    [
        ({}, True),
        ({"rules": [{"operations": ["*"], "apiGroups": ["apps"], "resources": ["*"]}]}, True),
        ({"rules": [{"operations": ["CREATE"], "apiGroups": [""], "resources": ["secrets"]}]}, False),
        ({"namespaceSelector": {"matchLabels": {"mesh": "on"}}}, False),
        ({"objectSelector": {"matchLabels": {"app": "other"}}}, False),
    ],
)
def test_a_webhook_is_named_only_if_it_would_be_asked(forecast, hook, is_named):
    rules = [{"operations": ["CREATE"], "apiGroups": [""], "resources": ["pods"]}]
    configuration = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    configuration |= {"metadata": {"name": "injector"}, "webhooks": [{"rules": rules} | hook]}
    found = forecast([*nodes(1), stored(configuration)], workload("Deployment", "web", 1))
    assert verdict(found) == (
        "No harm foreseen in what was checked. Not checked: injector." if is_named else "No harm foreseen."
    )


def job_set(replicas, cpu):
    template = workload("Job", "w", cpu=cpu, spec={"parallelism": 2})["spec"]
    jobs = [{"name": "workers", "replicas": replicas, "template": {"spec": template}}]
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": "train"},
        "spec": {"replicatedJobs": jobs},
    }


def test_a_custom_workloads_pods_are_counted_and_applying_it_again_adds_only_the_difference(load):
    forecaster = load(nodes(1), [job_set(1, "1")])
    assert len(forecaster.apply().placements) == 2
    found = forecaster.ask(load(nodes(1), [job_set(3, "1")]).manifests)
    assert (len(found.placements), tally(found.harms), found.superseded, found.unchecked) == (4, {"pending": 2}, [], [])


def test_a_pod_that_is_terminating_gives_up_its_room_unless_a_finalizer_holds_it(forecast):
    for grace, harms in ((30, {}), (0, {"pending": 1})):
        leaving = stored(build.pod("old", cpu="3", nodeName="n1"))
        leaving["metadata"] |= {"deletionTimestamp": "2020-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace}
        assert tally(forecast([*nodes(1), leaving], workload("Deployment", "web", 1, cpu="3")).harms) == harms


def test_a_stateful_pod_on_a_node_that_is_down_is_replaced_only_once_the_node_is_deleted(forecast):
    state = nodes(2) + running(workload("StatefulSet", "db", 1), "n1", unready=[0])
    state[0]["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    assert forecast(state, evict=True).findings[0].message == "db-0 stays Terminating, since n1 is not Ready"
    assert tally(forecast(state, lost_nodes=["n1"]).harms) == {}
