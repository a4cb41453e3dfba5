"""`plan` and `explain` know of held room, and of Volcano's Jobs."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.e2e.support import build
from tests.unit.commands.test_plan import running, waiting


def cluster(minutes):
    large = waiting("large", owner=None, cpu="4")
    large["metadata"]["creationTimestamp"] = (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()
    old = running("old", "n1", owner=None, cpu="1")
    old["status"]["startTime"] = old["metadata"]["creationTimestamp"]
    return [build.node("n1"), old, large]


@pytest.fixture
def plan(command):
    return lambda *files: command("plan", "-o", "json", files=files)


@pytest.mark.parametrize(("minutes", "is_held"), [(1, False), (6, True), (600, False)])
def test_a_release_is_kept_off_held_room(plan, minutes, is_held):
    result = plan(cluster(minutes), [build.deployment("web", 1, cpu="1")])
    assert (result.exit_code, "That room is held for default/large" in result.stdout) == (is_held, is_held)


def test_explain_tells_the_waiter_and_those_behind_it(command):
    state = cluster(6)
    state[1]["spec"]["activeDeadlineSeconds"] = 2_000_000_000
    second = state[2] | {"metadata": state[2]["metadata"] | {"name": "second", "uid": "second"}}
    state += [second, waiting("small", owner=None, cpu="1") | {"status": {}}]
    pods = {it["name"]: it for it in json.loads(command("explain", "-o", "json", files=[state]).stdout)["pods"]}
    held = {"nodes": ["n1"], "inTheWay": ["default/old"], "startsBy": "2083-05-18T03:33:50Z", "whyNot": None}
    assert pods["large"]["standing"] == {"place": 1} | held
    assert (pods["second"]["standing"]["place"], pods["second"]["standing"]["whyNot"]) == (2, "share")
    assert (pods["small"]["node"], "held for default/large" in pods["small"]["message"]) == (None, True)
    assert "Room is held for it on n1" in " ".join(command("explain", "large", files=[state]).stdout.split())


def test_the_room_is_free_once_a_new_node_has_taken_the_waiter(plan):
    assert plan(cluster(6), [build.node("n2"), build.deployment("web", 3, cpu="1")]).exit_code == 0


def test_another_schedulers_pods_can_take_held_room(plan):
    result = plan(cluster(6), [build.deployment("web", 1, cpu="1", schedulerName="default-scheduler")])
    assert json.loads(result.stdout)["harms"] == {}


@pytest.mark.parametrize(("workers", "pending"), [(3, 0), (4, 5)])
def test_a_volcano_job_is_a_gang(plan, workers, pending):
    template = {"spec": {"containers": build.pod("any", cpu="1")["spec"]["containers"], "restartPolicy": "Never"}}
    tasks = [{"name": name, "replicas": count, "template": template} for name, count in (("ps", 1), ("work", workers))]
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "train"}}
    result = plan([build.node("n1")], [job | {"spec": {"schedulerName": "podberth", "tasks": tasks}}])
    assert (result.exit_code, "gang train needs 5 pods at once" in result.stdout) == (bool(pending), bool(pending))
    assert json.loads(result.stdout)["harms"].get("pending", 0) == pending
