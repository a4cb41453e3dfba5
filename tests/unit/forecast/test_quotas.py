import pytest

from scheduler.forecast.harms import tally
from tests.e2e.support import build, storage
from tests.unit.forecast.objects import claim_template, nodes, quota, running, stored, with_image, workload


def web(replicas, **options):
    return workload("Deployment", "web", replicas, cpu="1", **options)


def test_a_quota_admits_one_pod_of_three(forecast):
    found = forecast([*nodes(1), quota("cpu", {"requests.cpu": "1"})], web(3))
    assert tally(found.harms) == {"neverCreated": 2}
    assert found.findings[0].message == (
        "exceeded quota: cpu, requested: requests.cpu=1, used: requests.cpu=1, limited: requests.cpu=1"
    )


def test_the_servers_count_is_trusted_and_without_one_the_pods_are_counted(forecast):
    state = nodes(1) + running(web(1), "n1")
    assert tally(forecast([*state, quota("q", {"pods": "3"})], web(4)).harms) == {"neverCreated": 1}
    assert tally(forecast([*state, stored(quota("q", {"pods": "3"}), used={"pods": "2"})], web(4)).harms) == {
        "neverCreated": 2
    }


def test_a_quota_on_limits_wants_each_container_to_state_one(forecast):
    state, manifest = [*nodes(1), quota("q", {"limits.cpu": "5"})], web(3)
    assert forecast(state, manifest).findings[0].message == "failed quota: q: must specify limits.cpu for: main"
    manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "2"}
    assert tally(forecast(state, manifest).harms) == {"neverCreated": 1}


def by_class(operator, *values):
    return {
        "scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": values}]}
    }


@pytest.mark.parametrize(
    ("scope", "options", "is_covered"),
    [
        ({"scopes": ["BestEffort"]}, {}, False),
        ({"scopes": ["NotBestEffort"]}, {}, True),
        ({"scopes": ["Terminating"]}, {}, False),
        ({"scopes": ["Terminating"]}, {"activeDeadlineSeconds": 5}, True),
        ({"scopes": ["NotTerminating", "BestEffort"]}, {}, False),
        ({"scopes": ["CrossNamespacePodAffinity"]}, {"affinity": build.away_from("a")}, False),
        (by_class("In", "system-node-critical"), {"priorityClassName": "system-node-critical"}, True),
        (by_class("In", "high"), {}, False),
        (by_class("NotIn", "high"), {}, True),
    ],
)
def test_a_quota_covers_only_the_pods_in_its_scopes(forecast, scope, options, is_covered):
    found = forecast([*nodes(1), quota("q", {"pods": "0"}, **scope)], build.pod("p", **options))
    assert tally(found.harms) == ({"neverCreated": 1} if is_covered else {})


def test_a_full_quota_stalls_a_rollout_that_must_surge_but_not_an_eviction(forecast):
    state = [*nodes(2), quota("q", {"cpu": "2"}), *running(web(2), "n1", "n1")]
    assert tally(forecast(state, with_image(web(2), "new")).harms) == {"neverCreated": 1, "stalledRollouts": 1}
    assert tally(forecast(state, evict=True, replay=True).harms) == {}


def test_a_quota_younger_than_the_pods_can_refuse_their_replacements(forecast):
    state = [*nodes(2), stored(quota("q", {"cpu": "1"})), *running(web(2), "n1", "n2")]
    assert tally(forecast(state, evict=True).harms) == {"neverCreated": 1}


def test_a_limit_range_younger_than_the_pods_applies_to_their_replacements(forecast):
    limits = {"limits": [{"type": "Container", "max": {"cpu": "500m"}}]}
    limit_range = stored({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": limits})
    found = forecast([*nodes(2), limit_range, *running(web(1), "n1")], evict=True)
    assert tally(found.harms) == {"neverCreated": 1}


def test_a_shortfall_from_before_is_no_harm_and_is_made_good_when_quota_is_freed(load, forecast):
    other = workload("Deployment", "other", 1, cpu="1")
    state = [*nodes(1), stored(quota("q", {"cpu": "2"})), *running(web(3), "n1"), *running(other, "n1")]
    assert [(it.workload.name, it.count) for it in load(state).never_created()] == [("web", 2)]
    assert tally(forecast(state, web(2)).harms) == {}
    found = forecast(state, workload("Deployment", "other", 0, cpu="1"))
    assert ([(it.workload.name, it.origin) for it in found.placements], tally(found.harms)) == (
        [("web", "waiting")],
        {},
    )


@pytest.mark.parametrize(
    "hard",
    [
        {"requests.storage": "2Gi"},
        {"persistentvolumeclaims": "2"},
        {"fast.storageclass.storage.k8s.io/requests.storage": "2Gi"},
    ],
)
def test_a_stateful_pod_is_not_created_if_its_claim_is_refused(forecast, hard):
    db = workload("StatefulSet", "db", 3, spec={"volumeClaimTemplates": [claim_template("fast")]})
    found = forecast([*nodes(1), storage.storage_class("fast"), quota("q", hard)], db)
    assert tally(found.harms) == {"neverCreated": 1}
    assert found.findings[0].message.startswith("claim data-db-2 is refused: exceeded quota")
