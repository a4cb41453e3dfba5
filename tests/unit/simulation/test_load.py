"""Work and memory stay bounded: under a long backlog, and as pods come and go. Work is counted, never timed."""

from collections import Counter, deque

import pytest

from scheduler.model.labels import Selector
from scheduler.placement.decision import Decision
from scheduler.service.scheduling.conditions import REWRITE_BURST, REWRITES_A_SECOND
from tests.simulation.churn import BUDGETS, Churn
from tests.simulation.link import Fate
from tests.simulation.objects import budget, condition, node, pod, taint, toleration, uid_of

BACKLOG = 10_000
CONTAINERS = dict | list | set | deque


@pytest.fixture
def attempts(monkeypatch):
    """The name of the pod in each decision made."""
    made, decide = [], Decision.__init__

    def counted(decision, cluster, pod, *more, **options):
        made.append(pod.name)
        decide(decision, cluster, pod, *more, **options)

    monkeypatch.setattr(Decision, "__init__", counted)
    return made


@pytest.mark.parametrize("variety", [1, BACKLOG], ids=["replicas", "all different"])
def test_a_backlog_causes_no_storm_and_delays_no_pod_that_fits(make_world, attempts, variety):
    world = make_world(checked=False)
    store, seconds = world.store, 10
    for number in range(5):
        store.create("nodes", node(f"n{number}"))
    for number in range(BACKLOG):
        store.create("pods", pod(f"big-{number}", cpu=100 + number % variety))
    world.start()
    world.run_to(20)
    assert Counter(call.resource for call in world.writes()) == {"pods": BACKLOG, "events": BACKLOG}
    assert len(attempts) == variety

    attempts.clear()
    for second in range(seconds):
        if second % 2:
            store.remove("pods", f"small-{second - 1}")
            store.set_taints("n0", [taint("flap", "NoSchedule")] * (second % 4 == 1))
        else:
            store.create("nodes", node(f"extra-{second}"))
        before = len(attempts)
        store.create("pods", pod(f"small-{second}"))
        world.run(0.02)
        assert store.pods[f"small-{second}"]["spec"].get("nodeName")
        assert attempts.index(f"small-{second}") - before <= 5
        world.run(0.98)
    assert len(attempts) <= 25 * seconds
    rewrites = sum(call.action == "status" for call in world.writes(since=20))
    assert rewrites <= REWRITE_BURST + REWRITES_A_SECOND * seconds + 1


@pytest.mark.parametrize("fate", [Fate.NO_CONNECTION, Fate.THROTTLED, Fate.DENIED, Fate.ERROR])
def test_conditions_that_cannot_be_written_cause_no_storm(make_world, fate):
    world, tries = make_world(checked=False), []
    for number in range(400):
        world.store.create("pods", pod(f"p{number}"))

    def refuse(call):
        if call.action != "status" or world.loop.now > 60:
            return Fate.FINE
        tries.append(world.loop.now)
        return fate

    world.start().link.fate = refuse
    world.run(110)
    assert sum(at > 10 for at in tries) <= REWRITES_A_SECOND * 50 + 1
    assert {condition(each, "PodScheduled").get("reason") for each in world.store.pods.values()} == {"Unschedulable"}


def contents(item, path="service", seen=None):
    """All that podberth's own objects hold, each with the path to it."""
    seen = set() if seen is None else seen
    if id(item) in seen:
        return
    seen.add(id(item))
    yield path, item
    if isinstance(item, CONTAINERS | tuple):
        for each in [*item, *item.values()] if isinstance(item, dict) else item:
            yield from contents(each, f"{path}[]", seen)
    elif type(item).__module__.startswith(("scheduler.", "asyncio.queues")):
        for name in sorted({*getattr(item, "__dict__", ()), *getattr(item, "__slots__", ())}):
            yield from contents(getattr(item, name, None), f"{path}.{name}", seen)


def sizes(replica):
    """Of the containers in service/, eviction/ and kube/. The engine's caches and the metrics' labels are bounded."""
    return {
        f"{path}.{name}": len(value)
        for path, item in contents(replica.service)
        if type(item).__module__.startswith(("scheduler.service", "scheduler.eviction", "scheduler.kube"))
        for name, value in getattr(item, "__dict__", {}).items()
        if isinstance(value, CONTAINERS) and not path.endswith(".metrics")
    }


def test_nothing_is_left_when_pods_have_come_and_gone(make_world):
    world = make_world(respect_pdb=True, evict_rate=5)
    store, churn = world.store, Churn(world)
    store.create(BUDGETS, budget("web", {"app": "web"}, 1))
    replicas = [world.start(), world.start()]
    world.run(5)
    at_first = sizes(next(replica for replica in replicas if replica.leads))
    for replica in replicas:
        replica.link.fate = lambda call: (
            world.rng.choice([*Fate] + [Fate.FINE] * 30) if call.resource == "pods" else Fate.FINE
        )
    for step in range(1200):
        churn.step()
        if step == 600:
            next(replica for replica in replicas if replica.leads).pause(20)
        world.run(0.1)
    store.create("nodes", node("last", labels={"zone": "a"}, taints=[taint("drain")]))
    store.create("pods", pod("counting", nodeName="last", tolerations=[toleration("drain", 3600)]))
    store.create("pods", pod("waiting", cpu=100))
    for replica in replicas:
        replica.link.fate = lambda call: Fate.FINE
    world.run(5)
    for resource in ("pods", "nodes"):
        for name in [*store.objects[resource]]:
            store.remove(resource, name)
    world.run(310)  # A victim that could not be deleted is remembered for five minutes.
    assert sum(call.action == "binding" and call.status == 200 for call in world.calls) > 10
    assert sum(call.removes_pod and call.status == 200 for call in world.calls) > 2
    gone = {uid_of(change.old) for change in store.changes["pods"] if change.old}
    for _ in replicas:  # A deposed leader keeps its last Bindings in mind until it leads again.
        leader = next(replica for replica in world.replicas if replica.leads)
        assert sizes(leader) == at_first
        assert [path for path, item in contents(leader.service) if isinstance(item, str) and item in gone] == []
        leader.service.stop()
        world.run(10)


def test_a_held_pod_is_not_matched_against_every_budget(make_world, monkeypatch):
    world, count, matched, matches = make_world(respect_pdb=True), 100, [], Selector.matches
    world.store.create("nodes", node("n", cpu=count))
    for name in (f"app-{number}" for number in range(count)):
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        world.store.create("pods", pod(name, labels={"app": name}, nodeName="n") | {"status": ready})
        world.store.create(BUDGETS, budget(name, {"app": name}, 0))
    replica = world.start()
    world.run(1)
    monkeypatch.setattr(Selector, "matches", lambda *given: matched.append(1) or matches(*given))
    world.store.set_taints("n", [taint("drain")])
    world.run(20)
    assert len(replica.service.evictor.held()) == count
    assert 0 < len(matched) <= 2 * count
