import pytest

from scheduler.advice.node_edits import NodeEdit
from scheduler.commands.plan import editing
from scheduler.forecast.change import Change
from scheduler.forecast.harms import tally
from scheduler.model.kinds import NODE
from tests.e2e.support import build
from tests.unit.forecast.objects import nodes, running, stored, with_image, workload


def agent(strategy=None, **options):
    return workload("DaemonSet", "agent", spec={"updateStrategy": strategy or {}}, **options)


def kinds(found):
    return [finding.kind for finding in found.findings]


@pytest.mark.parametrize("known", [slice(None), slice(1, None)], ids=["the object", "only its pods"])
def test_an_added_node_gets_its_daemon_pod_before_a_waiting_pod(load, known):
    big = stored(build.pod("big", cpu="3"), conditions=[{"type": "PodScheduled", "status": "False"}])
    forecaster = load([*nodes(1), *running(agent(cpu="1500m"), "n1")[known], big])
    found = forecaster.ask(Change(nodes=[NODE.convert(build.node("n2"))]))
    assert {(it.pod.name, it.node) for it in found.placements} == {("agent-n2", "n2"), ("big", None)}
    assert (tally(found.harms), bool(found.unchecked)) == ({}, known.start == 1)
    assert [(chance.harm, chance.least, chance.most) for chance in found.chance if chance.harm] == [("pending", 0, 1)]


@pytest.mark.parametrize(("priority", "harm"), [(0, "pending"), (9, "preempted")])
def test_a_waiting_pod_can_take_the_room_between_the_old_pod_and_the_new(forecast, priority, harm):
    manifest, web = agent(cpu="1", priority=priority), workload("Deployment", "web", 4, cpu="1")
    state = [*nodes(1), *running(manifest, "n1"), *running(web, "n1", "n1", "n1", "")]
    found = forecast(state, with_image(manifest, "new"), replay=True)
    assert tally(found.harms)[harm] == 1


def test_a_label_brings_a_daemon_pod_and_its_removal_takes_it_away(forecast):
    manifest = agent(nodeSelector={"disk": "ssd"})
    assert [it.node for it in forecast(nodes(2) + running(manifest), label="disk=ssd").placements] == ["n1"]
    found = forecast(nodes(2, labels={"disk": "ssd"}) + running(manifest, "n1", "n2"), label="disk-")
    assert ([impact.when for impact in found.impacts], kinds(found), tally(found.harms)) == (
        ["now"],
        ["daemonPodRemoved"],
        {},
    )


def test_a_label_change_warns_of_the_running_pods_that_select_it(forecast):
    web = workload("Deployment", "web", 1, nodeSelector={"disk": "ssd"})
    found = forecast(nodes(1, labels={"disk": "ssd"}) + running(web, "n1"), label="disk=hdd")
    assert (kinds(found), tally(found.harms), found.leaving) == (["brokenSelector"], {}, [])


def test_a_no_schedule_taint_strands_a_daemon_set_that_does_not_tolerate_it(forecast):
    found = forecast(nodes(1) + running(agent(), "n1"), evict=True)
    assert tally(found.harms) == {"strandedDaemonSets": 1}
    assert "its next rollout removes its pod from n1 for good" in found.findings[0].message
    assert (
        tally(forecast(nodes(1) + running(agent(tolerations=[{"operator": "Exists"}]), "n1"), evict=True).harms) == {}
    )


def test_a_daemon_set_whose_pod_is_about_to_leave_is_not_stranded(load):
    forecaster = load(nodes(1) + running(agent(tolerations=[build.toleration("a", seconds=1)]), "n1"))
    tainted = editing(forecaster.nodes(), NodeEdit.parse(["a:NoSchedule", "a:NoExecute"], []))
    assert [it.kind for it in forecaster.ask(tainted).findings] == ["daemonPodRemoved"]


def test_a_daemon_set_that_was_stranded_before_is_harmed_only_by_its_rollout(forecast):
    state = [build.node("n1", taints=["a:NoSchedule"]), build.node("n2"), *running(agent(), "n1", "n2")]
    assert tally(forecast(state, taint="b:NoSchedule").harms) == {}
    found = forecast(state, with_image(agent(), "new"))
    assert (tally(found.harms), [it.node for it in found.placements]) == ({"strandedDaemonSets": 1}, ["n2"])


@pytest.mark.parametrize(
    ("options", "why"), [({}, "gpu=present:NoSchedule"), ({"nodeSelector": {"a": "b"}}, "it selects no node")]
)
def test_a_daemon_set_that_gets_no_node_is_harm(forecast, options, why):
    found = forecast(nodes(2, taints=["gpu=present:NoSchedule"]), agent(**options))
    assert tally(found.harms) == {"daemonSetsWithoutNode": 1}
    assert why in found.findings[0].message


@pytest.mark.parametrize(
    ("strategy", "cpu", "removed", "harms"),
    [
        ({}, "3", 3, {}),
        ({}, "9", 1, {"pending": 1, "stalledRollouts": 1}),
        ({"rollingUpdate": {"maxUnavailable": "50%"}}, "9", 2, {"pending": 2, "stalledRollouts": 1}),
        ({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, "1", 3, {}),
        ({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, "3", 0, {"pending": 1, "stalledRollouts": 1}),
        ({"type": "OnDelete"}, "9", 0, {}),
    ],
)
def test_a_rollout_follows_its_strategy(forecast, strategy, cpu, removed, harms):
    found = forecast(nodes(3) + running(agent(strategy, cpu="2"), "n1", "n2", "n3"), agent(strategy, cpu=cpu))
    assert (len(found.superseded), tally(found.harms)) == (removed, harms)


def test_a_lost_node_takes_its_daemon_pod_along_and_the_rest_are_replaced(forecast):
    state = nodes(2) + running(agent(), "n1", "n2") + running(workload("Deployment", "web", 1), "n1")
    found = forecast(state, lost_nodes=["n1"])
    assert ([(it.pod.name, it.node) for it in found.placements], found.findings) == ([("web-0", "n2")], [])
