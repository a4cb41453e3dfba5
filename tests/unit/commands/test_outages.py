"""`capacity lose`, `plan` and `drain` where nodes are down and stay in the API."""

import pytest

from scheduler.forecast import bulk, chance, due_evictions
from scheduler.model.errors import UserError
from scheduler.model.taints import OUT_OF_SERVICE, UNREACHABLE
from tests.e2e.support import build, storage
from tests.unit.commands.snapshots import ZONE, answer, budget, nodes, spread
from tests.unit.forecast.objects import quota, running, stored, with_image, workload

AT_ONCE = {"terminationGracePeriodSeconds": 0}
ONLY_FAILED = {"parallelism": 1, "podReplacementPolicy": "Failed"}
RECREATE = {"strategy": {"type": "Recreate"}}


def app(kind, name, replicas=None, seconds=300, **options):
    tolerations = [build.toleration(UNREACHABLE, effect="NoExecute", seconds=seconds)]
    return workload(kind, name, replicas, **{"tolerations": tolerations, "cpu": "1"} | options)


def down(node, *, evicts=True):
    node["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    node["spec"] = {"taints": [{"key": UNREACHABLE, "effect": it} for it in ("NoSchedule", "NoExecute")[: 1 + evicts]]}


def stuck(pod):
    pod["metadata"] |= {"deletionTimestamp": "2020-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30}
    pod["status"]["conditions"][0]["status"] = "False"


def with_disk(manifest, name="data"):
    """Mounts a ReadWriteOnce volume. Returns its objects."""
    manifest["spec"]["template"]["spec"]["volumes"] = [{"name": "d", "persistentVolumeClaim": {"claimName": name}}]
    claim = stored(storage.claim(name, "disk", volumeName=name), phase="Bound")
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    return [claim, storage.volume(name, "disk", claimRef={"namespace": "default", "name": name})]


@pytest.fixture(autouse=True)
def _few_replays(monkeypatch):
    monkeypatch.setattr(chance, "MAX_REPLAYS", chance.MIN_REPLAYS)


@pytest.fixture
def lose(command):
    def ask(state, *flags):
        result = command("capacity", "lose", *(flags or ("-l", f"{build.HOSTNAME}=n1")), "-o", "json", files=[state])
        domain = answer(result)["domains"][0]
        assert result.exit_code == bool(domain["harms"].keys() - {"failedJobs", "lost"}) or "--by" in flags
        return domain | {"back": {it["workload"].split("/")[1]: it["backAfterSeconds"] for it in domain["workloads"]}}

    return ask


def test_a_zone_that_is_down_still_counts_for_a_hard_spread_and_a_deleted_one_does_not(lose):
    web = app("Deployment", "web", 6, topologySpreadConstraints=spread("web"))
    state = [*nodes(3, "abc"), *running(web, *["n1", "n2", "n3"] * 2)]
    found = lose(state, "--by", ZONE)
    assert (found["harms"], found["back"]) == ({"pending": 2}, {"web": None})
    assert "nodeTaintsPolicy: Honor" in found["workloads"][0]["why"]
    found = lose(state, "--by", ZONE, "--deleted")
    assert (found["harms"], found["back"]) == ({}, {"web": 80})


@pytest.mark.parametrize(
    ("manifest", "back", "harms"),
    [
        (app("Deployment", "it", 1), 360, {}),
        (app("Deployment", "it", 1, seconds=20), 80, {}),
        (app("Deployment", "it", 1, tolerations=[]), 60, {}),
        (app("Deployment", "it", 1, seconds=None), None, {"notReplaced": 1}),
        (app("Deployment", "it", 1, spec=RECREATE), 360, {}),
        (app("StatefulSet", "it", 1), None, {"notReplaced": 1}),
        (app("StatefulSet", "it", 1, **AT_ONCE), 360, {}),
        (app("Job", "it", spec={"parallelism": 1}), 370, {}),
        (app("Job", "it", spec={"parallelism": 1, "backoffLimit": 0}), None, {"failedJobs": 1}),
        (app("Job", "it", spec=ONLY_FAILED | {"backoffLimit": 0}), None, {"notReplaced": 1}),
        (app("Job", "it", spec=ONLY_FAILED, **AT_ONCE), None, {"notReplaced": 1}),
    ],
)
def test_when_each_kind_of_workload_is_back(lose, manifest, back, harms):
    found = lose([*nodes(2), *running(manifest, "n1")])
    assert (found["back"], found["harms"]) == ({"it": back}, harms)
    assert bool(found["workloads"][0]["why"]) == (back is None)


@pytest.mark.parametrize(
    ("total", "lost", "zones", "back"),
    [
        (8, 4, "ab", 50 + 2 * 10 + 300),  # Half of each zone.
        (8, 4, "aaaabbbb", 50 + 4 * 10 + 300),  # One whole zone.
        (3, 2, "a", 50 + 2 * 10 + 300),
        (5, 3, "a", None),
        (50, 28, "a", None),
        (51, 29, "a", 50 + 29 * 100 + 300),
        (2, 2, "ab", None),
    ],
)
def test_the_node_controller_slows_down_or_stops_where_most_of_a_zone_is_down(lose, total, lost, zones, back):
    state = nodes(total, zones)
    for node in state[:lost]:
        node["metadata"]["labels"]["rack"] = "1"
    found = lose([*state, *running(app("Deployment", "web", 1), "n1")], "-l", "rack=1")
    assert (found["value"], found["back"], found["pending"]) == ("rack=1", {"web": back}, 0)


def test_nodes_that_are_down_already_count_towards_the_node_controllers_stop(lose):
    state = [*nodes(5), *running(app("Deployment", "web", 1), "n1")]
    down(state[3]), down(state[4])
    assert "while 3 of the 5 nodes of its zone are not Ready" in lose(state)["workloads"][0]["why"]
    state[4]["metadata"]["labels"]["node.kubernetes.io/exclude-disruption"] = ""
    assert lose(state)["back"] == {"web": 360}


@pytest.mark.parametrize(("options", "back"), [({}, None), (AT_ONCE, 360 + 360)])
def test_a_volume_stays_attached_while_its_pod_is_there_and_six_minutes_more(lose, options, back):
    manifest = app("Deployment", "db", 1, spec=RECREATE, **options)
    found = lose([*nodes(2), *with_disk(manifest), *running(manifest, "n1")])
    assert (found["back"], found["harms"]) == ({"db": back}, {} if back else {"cannotStart": 1})


def test_a_full_quota_delays_the_replacement(lose):
    state = [*nodes(2), stored(quota("q", {"pods": "1"})), *running(app("Deployment", "web", 1), "n1")]
    assert lose(state)["back"] == {"web": 360 + 660}


def test_a_parallel_stateful_set_replaces_what_it_can_and_an_ordered_one_waits(lose):
    for policy, replaced in (("Parallel", 1), ("OrderedReady", 0)):
        state = [*nodes(2), *running(app("StatefulSet", "db", 2, spec={"podManagementPolicy": policy}), "n1", "n1")]
        state[-1]["spec"] |= AT_ONCE
        assert lose(state)["workloads"][0]["replaced"] == replaced


def test_counted_pods_are_back_at_the_same_time_and_only_if_they_are_evicted(lose, monkeypatch):
    state = [*nodes(2), *running(app("Deployment", "web", 1), "n1")]
    state += running(app("Deployment", "stays", 1, seconds=None), "n1")
    monkeypatch.setattr(bulk, "MAX_PLAYED", 0)
    assert lose(state)["back"] == {"web": 360, "stays": None}


def test_scores_are_left_out_only_where_they_cannot_take_a_pods_room(command):
    def first_loss(*sizes):
        state = [*nodes(29), stored(build.node("roomy", cpu="64"))]
        for number, cpu in enumerate(sizes):
            state += running(app("Deployment", f"app{number}", 1, cpu=cpu), "n1")
        found = answer(command("capacity", "lose", "--by", build.HOSTNAME, "-o", "json", files=[state]))
        return found["domains"][0]["pending"], [it["kind"] for it in found["unchecked"]]

    assert first_loss("2", "2") == (0, ["counted"])
    assert first_loss("2", "63") == (1, [])  # The small pod goes to the emptiest node, which the large one needs.


def test_in_a_long_queue_a_workloads_pods_still_leave_one_by_one(lose):
    web = app("Deployment", "web", 6, topologySpreadConstraints=spread("web", skew=2))
    state = [*nodes(36, "abc"), *running(web, *(f"n{number}" for number in range(1, 7)))]
    # While one is left in the zone, it raises the floor of the spread, and lets the first replacement in.
    assert lose(state, "--by", ZONE)["pending"] == lose(state[:6] + state[36:], "--by", ZONE)["pending"] == 1


def test_a_harm_that_every_failure_does_hides_no_pod_that_chance_leaves_pending(lose, monkeypatch):
    monkeypatch.setattr(chance, "MAX_REPLAYS", 40)
    state = [*nodes(2), stored(build.node("small", cpu="1")), budget("a-big", maxUnavailable=0)]
    state += running(app("Deployment", "a-big", 1, cpu="3"), "n1") + running(app("Deployment", "b", 1, cpu="2"), "n2")
    state += [stored(build.node("n3", cpu="3")), *running(app("Deployment", "c", 1, cpu="1"), "n1")]
    assert lose(state)["pending"] == 1  # If c comes first, it takes the only node that a-big fits.


def test_it_must_be_told_what_is_lost_and_names_a_control_plane_that_may_not_survive(command):
    state = nodes(3, "aab")
    with pytest.raises(UserError, match="--by LABEL"):
        command("capacity", "lose", files=[state])
    with pytest.raises(UserError, match="no node matches"):
        command("capacity", "lose", "-l", "no=such", files=[state])
    for node in state:
        node["metadata"]["labels"]["node-role.kubernetes.io/control-plane"] = ""
    found = answer(command("capacity", "lose", "--by", ZONE, "-o", "json", files=[state]))
    assert [(it["kind"], it["name"]) for it in found["unchecked"]] == [("controlPlane", "a")]


@pytest.mark.parametrize(
    ("manifest", "harms"),
    [
        (app("Deployment", "it", 2), {}),
        (app("Deployment", "it", 2, spec=RECREATE), {"notReplaced": 2}),
        (app("StatefulSet", "it", 2), {"notReplaced": 1, "stalledRollouts": 1}),
        (app("DaemonSet", "it"), {"stalledRollouts": 1}),
    ],
)
@pytest.mark.parametrize("is_evicted", [True, False])
def test_a_release_meets_the_pod_on_a_node_that_is_down(command, manifest, harms, is_evicted):
    state = [*nodes(2), *running(manifest, "n2", "n1", unready=[1])]
    down(state[0])
    if is_evicted:
        stuck(state[-1])
    found = answer(command("plan", "-o", "json", files=[state, [with_image(manifest, "new")]]))
    assert found["harms"].keys() <= harms.keys() and bool(found["harms"]) == bool(harms)
    assert found["harms"] == harms or not is_evicted


@pytest.mark.parametrize(("policy", "harms"), [("Parallel", {}), ("OrderedReady", {"notReplaced": 2})])
def test_scaling_up_is_not_blamed_for_the_pod_that_is_stuck_already(command, policy, harms):
    one, three = (app("StatefulSet", "db", count, spec={"podManagementPolicy": policy}) for count in (1, 3))
    state = [*nodes(2), *running(one, "n1")]
    down(state[0]), stuck(state[-1])
    assert answer(command("plan", "-o", "json", files=[state, [three]]))["harms"] == harms


def test_a_budget_cannot_count_on_pods_that_stay_terminating(command):
    state = [*nodes(2), budget("web", minAvailable=2), *running(app("Deployment", "web", 3), "n2", "n2", "n2", "n1")]
    down(state[0]), stuck(state[-1])
    found = answer(command("plan", "-o", "json", files=[state, [app("Deployment", "web", 2)]]))
    assert found["harms"] == {"blockingBudgets": 1}


@pytest.mark.parametrize("manifest", [app("StatefulSet", "it", 1), app("Job", "it", spec=ONLY_FAILED)])
def test_the_out_of_service_taint_brings_a_stuck_workload_back(command, manifest):
    state = [*nodes(2), *running(manifest, "n1")]
    down(state[0]), stuck(state[-1])
    for taint, landed in ((f"{OUT_OF_SERVICE}=nodeshutdown:NoExecute", ["n2"]), ("other:NoExecute", [])):
        found = answer(command("plan", "n1", "--taint", taint, "-o", "json", files=[state]))
        assert [it["node"] for it in found["placements"]] == landed


@pytest.mark.parametrize("is_tainted_yet", [True, False])
def test_a_change_must_leave_room_for_the_pods_that_are_yet_to_leave_a_down_node(command, monkeypatch, is_tainted_yet):
    state = [*nodes(3), *running(app("Deployment", "web", 3), "n1", "n1", "n1", unready=range(3))]
    state += running(app("Deployment", "api", 2), "n2", "n2") + running(app("StatefulSet", "db", 1), "n1", unready=[0])
    down(state[0], evicts=is_tainted_yet)

    def plan(replicas):
        return answer(command("plan", "-o", "json", files=[state, [app("Deployment", "new", replicas)]]))

    assert (plan(3)["harms"], plan(4)["harms"]) == ({}, {"pending": 1})
    assert "once pods leave n1, which is not Ready, its replacement would stay" in plan(4)["findings"][0]["message"]
    drain = answer(command("drain", "n2", "--dry-run", "-o", "json", files=[state]))
    assert drain["plan"]["harms"] == {"pending": 1}
    assert answer(command("capacity", "replicas", "deploy/api", "-o", "json", files=[state]))["more"] == 3
    monkeypatch.setattr(due_evictions, "MAX_PLAYED", -1)
    assert [it["kind"] for it in plan(4)["unchecked"]] == ["downNodes"]


@pytest.mark.parametrize(("scheduler", "is_open"), [("default-scheduler", True), ("podberth", False)])
def test_chance_decides_which_waiting_pod_kube_scheduler_gives_late_room(lose, monkeypatch, scheduler, is_open):
    monkeypatch.setattr(chance, "MAX_REPLAYS", 40)
    old, web = (app("Deployment", name, 1, 0, schedulerName=scheduler) for name in ("old", "web"))
    job = app("Job", "job", seconds=60, spec={"parallelism": 2, "backoffLimit": 0}, **AT_ONCE)
    state = [build.node("n1", cpu="2"), build.node("n2", cpu="1"), *running(old, ""), *running(web, "n1")]
    found = lose([*state, *running(job, "n1", "n2")])
    assert (found["harms"]["pending"], "pending" in [it.get("harm") for it in found["chance"]]) == (1, is_open)


def test_a_spread_may_let_a_pod_preempt_between_one_node_s_evictions_and_the_next_s(lose, monkeypatch):
    monkeypatch.setattr(chance, "MAX_REPLAYS", 40)
    web = app("Deployment", "web", 12, priority=9, topologySpreadConstraints=spread("web"))
    low = app("Deployment", "low", 1)
    zones = {"n1": "a", "n2": "b", "n3": "a", "n4": "c"}
    state = [build.node(name, cpu="4", labels={ZONE: zone}) for name, zone in zones.items()]
    state += [*running(web, *["n1", "n2", "n4"] * 4), *running(low, "n3")]
    found = lose(state, "-l", f"{build.HOSTNAME} in (n1,n2,n4)")
    assert "preempted" in [*found["harms"], *(it.get("harm") for it in found["chance"])]
