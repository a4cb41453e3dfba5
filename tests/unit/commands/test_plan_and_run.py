"""`plan` and `run`'s scheduler, given the same random cluster, place the same pods and take the same victims."""

import json
from collections import Counter
from random import Random

import pytest

from scheduler.manifests.config.reader import read_config
from scheduler.model.labels import ZONE
from scheduler.placement.outcomes import Rejection
from tests.e2e.support import build, storage
from tests.unit.scheduling.stage import Stage, budget, members, running

# Only the pods' preferences score, and each ranks every node differently: no tie leaves anything to chance.
CONFIG = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: podberth
    plugins: {score: {disabled: [{name: '*'}], enabled: [{name: NodeAffinity}]}}
"""
PRIORITIES = {f"p{value}": value for value in (0, 5, 9)}


def random_cluster(rng):
    names = [f"n{i}" for i in range(rng.randint(4, 9))]
    objects = [build.node(name, labels={ZONE: rng.choice("ab")}, cpu="8") for name in names]
    objects += [storage.storage_class("local", storage.NO_PROVISIONER), storage.storage_class("dynamic")]
    objects += [storage.volume(f"v{i}", "local", on=rng.choice(names)) for i in range(rng.randint(2, 9))]
    objects += [spent := budget("web", 0)]
    spent["spec"]["minAvailable"] = 100  # So that no status that a controller would write allows more.
    gang = members("old", 3, cpu="2")
    for number, name in enumerate(names):
        labels = {"app": rng.choice(["web", "db"])}
        for i in range(rng.randint(0, 2)):
            objects.append(running(f"r{number}-{i}", name, rng.choice("23"), rng.choice([0, 5]), number, labels=labels))
    for pod, name in zip(gang, rng.sample(names, 3), strict=True):
        pod["spec"]["nodeName"] = name
    for pod in (item for item in objects + gang if item["kind"] == "Pod"):
        pod["metadata"] |= {"uid": pod["metadata"]["name"], "resourceVersion": "1"}
    return names, objects + gang


def random_release(rng, names):
    claims, pods = [], []
    for number in range(rng.randint(3, 7)):
        weights = dict(zip(names, rng.sample(range(10, 101, 10), len(names)), strict=True))
        affinity = build.preferred_node_affinity(build.HOSTNAME, weights)
        affinity |= rng.choice([{}, {}, build.near(f"w{number}", ZONE), build.away_from(f"w{number}")])
        name, priority = f"w{number}", rng.choice(list(PRIORITIES))
        options = {"cpu": rng.choice("1357"), "affinity": affinity}
        options |= {"priorityClassName": priority, "priority": PRIORITIES[priority]}
        made = members(name, rng.randint(2, 4), **options) if rng.random() < 0.5 else [build.pod(name, **options)]
        if class_name := rng.choice([None, None, "local", "dynamic"]):
            for pod in made:
                pod["spec"]["volumes"] = storage.mounts(pod["metadata"]["name"])
                claims.append(storage.claim(pod["metadata"]["name"], class_name))
        pods += made
    return claims, pods


def by_run(objects, profile):
    """Victims go promptly. Bindings stay in flight to the end, and volumes assumed, as under a slow API server."""
    stage, victims = Stage(*objects, profile=profile), []
    while stage.scheduler.busy or stage.scheduler.queue.put_off:
        stage.now += not stage.scheduler.busy
        if isinstance(outcome := stage.scheduler.step(stage.now), Rejection) and outcome.pending:
            for victim in list(outcome.pending.awaited.values()):
                victims.append(victim.name)
                stage.scheduler.remove(victim, stage.now)
    return stage.booked, sorted(victims)


@pytest.mark.parametrize("first", [0, 20, 40])
def test_the_same_placements_and_victims(command, tmp_path, monkeypatch, first):
    monkeypatch.setattr("scheduler.forecast.chance.MAX_REPLAYS", 0)  # They shuffle the order of arrival.
    (config := tmp_path / "config.yaml").write_text(CONFIG)
    classes = [{"kind": "PriorityClass", "metadata": {"name": name}, "value": it} for name, it in PRIORITIES.items()]
    versions = {"PriorityClass": "scheduling.k8s.io/v1", "PodDisruptionBudget": "policy/v1"}
    seen = Counter()
    for seed in range(first, first + 20):
        names, objects = random_cluster(rng := Random(seed))
        claims, pods = random_release(rng, names)
        state = [{"apiVersion": versions.get(item["kind"])} | item for item in classes + objects + claims]
        plan = json.loads(command("plan", "--config", config, "-o", "json", files=[state, pods]).stdout)
        placed = {item["name"]: item["node"] for item in plan["placements"] if item["node"]}
        victims = sorted(item["name"] for item in plan["pods"] if item["preempted"])
        assert (placed, victims) == by_run(objects + claims + pods, read_config(config).profiles["podberth"]), seed
        seen.update(victims=len(victims), pending=len(pods) - len(placed), members=sum("-" in name for name in placed))
        seen.update(volumes=sum(claim["metadata"]["name"] in placed for claim in claims))
    assert min(seen.values()) >= 10
