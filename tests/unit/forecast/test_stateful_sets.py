import pytest

from scheduler.forecast.harms import tally
from scheduler.model.gang import MINIMUM_LABEL, NAME_LABEL
from tests.unit.forecast.objects import nodes, running, with_image, workload

PARALLEL = {"podManagementPolicy": "Parallel"}


def db(replicas, spec=None, **options):
    return workload("StatefulSet", "db", replicas, spec=spec, **options)


def placed(found):
    return [(placement.pod.name, placement.node) for placement in found.placements]


def test_no_pod_is_created_after_one_that_is_pending_unless_the_policy_is_parallel(forecast):
    assert tally(forecast(nodes(1), db(4, cpu="3")).harms) == {"pending": 1, "neverCreated": 2}
    assert tally(forecast(nodes(1), db(4, PARALLEL, cpu="3")).harms) == {"pending": 3}


def test_ordinals_begin_where_it_says_and_the_highest_go_first(forecast):
    assert placed(forecast(nodes(1), db(2, {"ordinals": {"start": 5}}))) == [("db-5", "n1"), ("db-6", "n1")]
    found = forecast(nodes(1) + running(db(3), "n1", "n1", "n1"), db(1))
    assert [pod.name for pod in found.superseded] == ["db-2", "db-1"]


def test_an_evicted_pod_does_not_come_back_while_an_earlier_one_is_not_ready(forecast):
    found = forecast(nodes(2) + running(db(2), "n2", "n1", unready=[0]), taint="out:NoExecute")
    assert tally(found.harms) == {"neverCreated": 1}
    assert "until db-0 is Ready" in found.findings[0].message


@pytest.mark.parametrize("policy", [{}, PARALLEL])
def test_a_rollout_goes_from_the_highest_down_and_stops_at_a_pod_that_does_not_fit(forecast, policy):
    found = forecast(nodes(1) + running(db(3, policy, cpu="1"), "n1", "n1", "n1"), db(3, policy, cpu="2"))
    assert placed(found) == [("db-2", "n1"), ("db-1", None)]
    assert tally(found.harms) == {"pending": 1, "stalledRollouts": 1}


@pytest.mark.parametrize(
    ("strategy", "updated"),
    [({}, ["db-2", "db-1", "db-0"]), ({"rollingUpdate": {"partition": 2}}, ["db-2"]), ({"type": "OnDelete"}, [])],
)
def test_the_strategy_says_which_pods_are_updated(forecast, strategy, updated):
    manifest = db(3, {"updateStrategy": strategy})
    found = forecast(nodes(1) + running(manifest, "n1", "n1", "n1"), with_image(manifest, "new"))
    assert ([name for name, _ in placed(found)], tally(found.harms)) == (updated, {})


@pytest.mark.parametrize(
    ("strategy", "node"), [({"rollingUpdate": {"partition": 1}}, "n2"), ({"type": "OnDelete"}, None)]
)
def test_an_evicted_pod_keeps_its_revision_only_below_the_partition(forecast, strategy, node):
    state = running(db(1, {"updateStrategy": strategy}), "n1", currentRevision="old", updateRevision="new")
    state[0]["spec"]["template"] = db(1, cpu="9")["spec"]["template"]
    assert placed(forecast(nodes(2) + state, taint="out:NoExecute")) == [("db-0", node)]


def test_lowering_the_partition_lets_the_rollout_go_on(forecast):
    held = db(2, {"updateStrategy": {"rollingUpdate": {"partition": 2}}})
    state = running(held, "n1", "n1", currentRevision="old", updateRevision="new")
    state[0]["spec"]["template"] = db(2, cpu="9")["spec"]["template"]
    assert tally(forecast(nodes(1) + state, db(2, cpu="9")).harms) == {"pending": 1, "stalledRollouts": 1}


def test_a_gang_never_completes_under_ordered_ready(forecast):
    labels = {NAME_LABEL: "ring", MINIMUM_LABEL: "3"}
    found = forecast(nodes(1), db(3, labels=labels))
    assert tally(found.harms) == {"pending": 1, "neverCreated": 2, "incompleteGangs": 1}
    assert "podManagementPolicy: Parallel" in found.findings[-1].message
    assert tally(forecast(nodes(1), db(3, PARALLEL, labels=labels)).harms) == {}
