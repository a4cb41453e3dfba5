import json
from copy import deepcopy

import pytest

from scheduler.forecast.harms import tally
from scheduler.model.errors import UserError
from scheduler.workloads.owners import WorkloadKey
from tests.e2e.support import build
from tests.unit.forecast.objects import nodes, running, with_image, workload

WEB = WorkloadKey("default", "Deployment", "web")


def web(replicas, surge=None, unavailable=None, *, spec=None, **options):
    update = {"maxSurge": surge, "maxUnavailable": unavailable}
    return workload("Deployment", "web", replicas, spec=spec or {"strategy": {"rollingUpdate": update}}, **options)


def names(pods):
    return sorted(pod.name for pod in pods)


def test_scaling_down_removes_only_the_difference_even_from_a_cordoned_node(forecast):
    [node] = nodes(1)
    node["spec"]["unschedulable"] = True
    found = forecast([node, *running(web(3, cpu="1"), "n1", "n1", "n1")], web(2, cpu="1"), replay=True)
    assert (tally(found.harms), found.placements, len(found.superseded)) == ({}, [], 1)
    assert [chance.kind for chance in found.chance] == ["pods"]


def test_scaling_down_takes_the_pending_then_the_unready_then_the_cheap_then_the_doubled_up(forecast):
    state = running(web(6), "n1", "n2", "n2", "n3", "n4", "", unready=[4])
    state[-3]["metadata"]["annotations"] = {"controller.kubernetes.io/pod-deletion-cost": "-1"}
    found = forecast(nodes(4) + state, scales={WEB: 1})
    assert [pod.name for pod in found.superseded] == ["web-5", "web-4", "web-3", "web-1", "web-2"]


@pytest.mark.parametrize("known", [slice(None), slice(1, None), slice(2, None)], ids=["all", "its sets", "its pods"])
def test_scaling_up_adds_only_the_difference_however_much_of_the_deployment_is_known(forecast, known):
    found = forecast(nodes(1) + running(web(2, cpu="1"), "n1", "n1")[known], web(5, cpu="1"))
    assert (tally(found.harms), len(found.placements), found.superseded) == ({"pending": 1}, 3, [])
    assert bool(found.unchecked) == (known.start == 2)


@pytest.mark.parametrize(
    ("strategy", "stalls"),
    [
        ({}, True),
        ({"rollingUpdate": {"maxUnavailable": 1}}, False),
        ({"rollingUpdate": {"maxUnavailable": "33%"}}, True),
        ({"rollingUpdate": {"maxUnavailable": "34%"}}, False),
        ({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "1%"}}, False),
        ({"type": "Recreate"}, False),
    ],
)
def test_a_rollout_with_one_replica_on_each_node_needs_leave_to_take_one_down(forecast, strategy, stalls):
    manifest = web(3, spec={"strategy": strategy}, affinity=build.away_from("web"))
    found = forecast(nodes(3) + running(manifest, "n1", "n2", "n3"), with_image(manifest, "new"), replay=True)
    assert tally(found.harms) == ({"pending": 1, "stalledRollouts": 1} if stalls else {})
    assert len(found.superseded) == (0 if stalls else 3)


def test_a_revision_that_fits_nowhere_takes_down_only_max_unavailable(forecast):
    found = forecast(nodes(1) + running(web(10, 3, 2), *["n1"] * 10), web(10, 3, 2, cpu="9"))
    assert (tally(found.harms), len(found.superseded)) == ({"pending": 5, "stalledRollouts": 1}, 2)
    assert "8 old pods stay" in found.findings[0].message


def test_unready_old_pods_do_not_hold_up_a_rollout(forecast):
    manifest = web(2, cpu="2")
    found = forecast(nodes(1) + running(manifest, "n1", "n1", unready=[0, 1]), with_image(web(2, 1, 1, cpu="2"), "new"))
    assert (tally(found.harms), names(found.superseded)) == ({}, ["web-0", "web-1"])


def test_a_new_size_is_reached_with_the_old_template_first(forecast):
    found = forecast(nodes(1) + running(web(1, 1, 0, cpu="1"), "n1"), web(3, 1, 0, cpu="9"))
    assert sorted(placement.node or "" for placement in found.placements) == ["", "n1", "n1"]


def test_a_paused_deployment_rolls_out_only_when_it_is_resumed(forecast):
    paused = web(1, spec={"paused": True})
    state = nodes(1) + running(paused, "n1")
    assert forecast(state, web(1, spec={"paused": True}, cpu="9")).placements == []
    state[1]["spec"]["template"] = web(1, cpu="9")["spec"]["template"]
    assert tally(forecast(state, web(1, cpu="9")).harms) == {"pending": 1, "stalledRollouts": 1}


def test_what_the_server_fills_in_is_no_new_template_but_any_edit_is(forecast):
    typed = web(1, cpu="3000m")
    container = typed["spec"]["template"]["spec"]["containers"][0]
    container |= {"ports": [{"containerPort": 80}], "readinessProbe": {"httpGet": {"port": 80}}}
    served = deepcopy(typed)
    template = served["spec"]["template"]
    template["metadata"]["annotations"] = {"kubectl.kubernetes.io/restartedAt": "2020"}
    template["spec"] |= {"dnsPolicy": "ClusterFirst", "securityContext": {}, "terminationGracePeriodSeconds": 30}
    filled = template["spec"]["containers"][0]
    filled["resources"]["requests"]["cpu"], filled["ports"][0]["protocol"] = "3", "TCP"
    filled |= {"imagePullPolicy": "IfNotPresent", "terminationMessagePolicy": "File"}
    filled["readinessProbe"] = {"httpGet": {"port": 80, "path": "/", "scheme": "HTTP"}, "periodSeconds": 10}
    state = nodes(1) + running(served, "n1")
    assert forecast(state, typed).placements == []
    container["env"] = [{"name": "MODE", "value": "fast"}]
    assert "stalledRollouts" in tally(forecast(state, typed).harms)


def test_a_replacement_keeps_the_node_name_of_its_template(forecast):
    found = forecast(nodes(2) + running(web(1, nodeName="n1"), "n1"), taint="out:NoExecute")
    assert (found.placements[0].node, tally(found.harms)) == ("n1", {"evictedAgain": 1})


def test_a_replica_set_gives_a_new_template_only_to_new_pods(forecast):
    state = nodes(1) + running(workload("ReplicaSet", "web", 1), "n1")
    found = forecast(state, workload("ReplicaSet", "web", 2, cpu="9"))
    assert (tally(found.harms), found.superseded) == ({"pending": 1}, [])


def test_a_strategy_that_is_no_number_is_refused(forecast):
    with pytest.raises(UserError, match=r"Deployment default/web: .*'many' is neither"):
        forecast(nodes(1), web(1, "many"))


def test_a_replica_set_that_was_edited_replaces_a_pod_from_its_new_template(forecast):
    state = running(workload("ReplicaSet", "web", 1), "n1")
    state[0]["spec"]["template"] = web(1, cpu="9")["spec"]["template"]
    assert tally(forecast(nodes(2) + state, evict=True).harms) == {"pending": 1}


def test_what_others_added_to_the_template_outlasts_kubectl_apply_but_what_they_changed_does_not(forecast):
    typed = web(1)
    served = web(1, nodeSelector={build.HOSTNAME: "n1"})
    served["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(typed)}
    assert forecast(nodes(1) + running(served, "n1"), typed).superseded == []
    assert len(forecast(nodes(1) + running(with_image(served, "hotfix"), "n1"), typed).superseded) == 1
