"""The stage's clock starts at 0, which is also the API server's time."""

import math
from datetime import UTC, datetime
from random import Random

import pytest
from msgspec.structs import replace

from scheduler.placement.reservations.standing import WhyNot
from scheduler.placement.rules.devices.dynamic_resources import DynamicResources
from tests.e2e.support import build
from tests.unit.devices import objects as devices
from tests.unit.scheduling.stage import Stage, members, nodes, record

AFTER = 300
PATIENCE = 48 * AFTER
QUICK = {"terminationGracePeriodSeconds": 0}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def job(name, node, cpu, deadline=None, started=0, **options):
    options = QUICK | {"restartPolicy": "Never", "activeDeadlineSeconds": deadline} | options
    return build.pod(name, cpu=cpu, nodeName=node, **options) | {"status": {"startTime": stamp(started)}}


def owned(pod, kind, name="owner", api_version="apps/v1"):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "controller": True}
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}}


def server(name, node, cpu, **options):
    return owned(build.pod(name, cpu=cpu, nodeName=node, **options), "ReplicaSet")


def small(name="small", **options):
    return build.pod(name, **({"cpu": "1"} | QUICK | options))


def waited(*manifests, **options):
    return Stage(*manifests, **options).run().run(AFTER)


def test_room_is_held_only_once_the_pod_has_waited():
    stage = Stage(*nodes("a"), job("old", "a", "1"), build.pod("large", cpu="4")).run().run(AFTER - 1)
    assert stage.put(small("early")).run().bind().held == {}
    assert stage.scheduler.next_wakeup <= AFTER
    assert stage.run(1).put(small()).run().held == {"large": ["a"]}
    assert stage.booked == {}
    assert "1 node(s) were held for pods that are ahead in the queue. That room is held for default/large." in (
        stage.told["small"].message
    )
    assert (stage.told["large"].reason, stage.nominated) == ("Unschedulable", {})
    assert stage.delete("old").run().booked == {}
    assert stage.delete("early").run().booked == {"large": "a"}
    assert stage.bind().delete("large").run().booked == {"small": "a"}


def test_off_holds_nothing():
    stage = waited(*nodes("a"), job("old", "a", "1"), build.pod("large", cpu="4"), reserve_after=math.inf)
    assert stage.run(1e6).put(small()).run().booked == {"small": "a"}


def test_the_room_is_free_again_when_the_waiter_goes():
    stage = waited(*nodes("a"), job("old", "a", "1"), build.pod("large", cpu="4")).put(small()).run()
    assert stage.delete("large").run().booked == {"small": "a"}


@pytest.mark.parametrize(
    ("on_a", "on_b"),
    [
        ([job("x", "a", "1"), job("y", "a", "1")], [job("z", "b", "2")]),
        ([job("x", "a", "3")], [job("z", "b", "1")]),
        ([job("x", "a", "1", 2000)], [job("y", "b", "2", 1000), job("z", "b", "2", 1500)]),
        ([job("x", "a", "1")], [job("z", "b", "4", 9000)]),
        ([job("x", "a", "1", restartPolicy="Always")], [job("y", "b", "2"), job("z", "b", "2")]),
        ([server("x", "a", "1")], [job(name, "b", "1") for name in "ywvz"]),
    ],
)
def test_it_holds_the_node_that_frees_up_soonest(on_a, on_b):
    assert waited(*nodes("ab"), *on_a, *on_b, build.pod("large", cpu="4")).held == {"large": ["b"]}


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "DaemonSet", "SomeDatabase"])
def test_nothing_is_held_behind_pods_that_stay(kind):
    stage = waited(*nodes("a"), owned(build.pod("web", cpu="1", nodeName="a"), kind), build.pod("large", cpu="4"))
    assert stage.standing("large").why_not is WhyNot.LASTING
    assert stage.put(small()).run().booked == {"small": "a"}


@pytest.mark.parametrize("lack", [{"cpu": "5"}, {"cpu": "4", "nodeSelector": {"no": "such"}}])
def test_nothing_is_held_for_a_pod_that_lacks_more_than_room(lack):
    stage = waited(*nodes("a"), job("old", "a", "1"), build.pod("large", **lack))
    assert (stage.held, stage.standing("large")) == ({}, None)


def test_only_the_room_that_the_waiter_needs_is_held():
    stage = waited(*nodes("a", cpu="8"), job("old", "a", "6"), build.pod("large", cpu="7"))
    assert stage.put(small("one"), small("two")).run().booked == {"one": "a"}


@pytest.mark.parametrize(("priority", "booked"), [(0, {}), (-1, {"small": "a"})])
def test_what_is_left_over_is_first_a_nominee_s(priority, booked):
    nominee = build.pod("nominee", cpu="1", schedulerName="other", priority=priority)
    nominee["status"] = {"nominatedNodeName": "a"}
    stage = waited(*nodes("a", cpu="8"), job("old", "a", "5"), nominee, build.pod("large", cpu="7"))
    assert stage.put(small()).run().booked == booked


def test_a_pod_of_higher_priority_or_an_older_one_takes_the_room():
    older = build.pod("older", cpu="1", affinity=build.near("friend"))
    stage = Stage(*nodes("a"), job("old", "a", "1"), older).run(1).put(build.pod("large", cpu="4")).run().run(AFTER)
    stage.put(small("friend", priority=1, preemptionPolicy="Never"), small("later")).run()
    assert stage.booked == {"friend": "a", "older": "a"}


def test_a_pod_of_no_higher_priority_preempts_nobody_for_held_room():
    pods = [job("old", "a", "2", priority=5), job("low", "a", "2", priority=-1)]
    stage = waited(*nodes("a"), *pods, build.pod("large", cpu="4", priority=5, preemptionPolicy="Never"))
    assert stage.put(small(priority=5)).run().victims == []
    assert stage.put(small("urgent", priority=6)).run().victims == ["low"]


@pytest.mark.parametrize("clash", ["port", "its anti-affinity", "their anti-affinity"])
def test_a_pod_that_would_clash_with_the_waiter_keeps_off(clash):
    def clashing(pod, other):
        if clash == "port":
            pod["spec"]["containers"][0]["ports"] = [{"hostPort": 80}]
        elif (other == "web") == (clash == "its anti-affinity"):
            pod["spec"]["affinity"] = build.away_from(other)
        return pod

    old = clashing(job("old", "a", "1", labels={"app": "web"}), "large")
    stage = waited(*nodes("a"), old, clashing(small("large"), "web"))
    assert stage.standing("large").in_the_way == ["default/old"]
    stage.put(clashing(small("next", labels={"app": "web"}, priority=0), "large"), small("other")).run()
    assert stage.delete("old").run().booked == {"large": "a", "other": "a"}


def test_backfill_by_the_pods_own_deadline_with_its_grace_period():
    stage = waited(*nodes("a"), job("old", "a", "1", 1000), build.pod("large", cpu="4"))
    stage.put(small("long", activeDeadlineSeconds=701), small("none"), small("short", activeDeadlineSeconds=700))
    stage.put(small("slow-to-stop", activeDeadlineSeconds=700, terminationGracePeriodSeconds=30))
    assert stage.run().booked == {"short": "a"}
    assert stage.standing("large").describe() == (
        "It is number 1 in the queue for room. Room is held for it on a, and it waits for default/old and "
        "default/short to end. By their deadlines it should start by 1970-01-01T00:16:40Z. Pods of higher "
        "priority, and other schedulers' pods, can still take the room."
    )
    assert "on 1 node(s), and it waits for 2 pod(s) to end" in stage.standing("large").describe(hide_names=True)


def test_a_jobs_deadline_counts_from_the_jobs_start():
    def batch(name, seconds, started):
        spec, status = {"activeDeadlineSeconds": seconds}, {"startTime": stamp(started)}
        return {"kind": "Job", "metadata": {"name": name}, "spec": spec, "status": status}

    def of_job(pod):
        return owned(pod, "Job", pod["metadata"]["name"], "batch/v1")

    stage = waited(*nodes("a"), batch("old", 900, 100), of_job(job("old", "a", "1")), build.pod("large", cpu="4"))
    assert stage.standing("large").starts_by.timestamp() == 1000
    stage.put(batch("late", 800, 250), batch("early", 800, 150), of_job(small("late")), of_job(small("early")))
    assert stage.run().booked == {"early": "a"}


@pytest.mark.parametrize("policy", ["PreemptLowerPriority", "Never"])
def test_backfill_by_a_pod_that_the_waiter_may_preempt(policy):
    large = build.pod("large", cpu="4", priority=5, preemptionPolicy=policy)
    stage = waited(*nodes("a"), job("old", "a", "1", priority=5), large)
    stage.put(owned(small("low"), "ReplicaSet"), small("equal", priority=5)).run()
    assert stage.booked == ({} if policy == "Never" else {"low": "a"})
    assert stage.held == {"large": ["a"]}
    stage.bind().delete("old").run()
    assert stage.delete(*stage.victims).run().booked == {"large": "a"}


def test_a_quarter_of_the_pool_is_held_at_most_but_the_first_gets_all_it_needs():
    pool = [build.node(f"gpu-{i}", labels={"pool": "gpu"}) for i in range(8)]
    busy = [job(f"old-{i}", f"gpu-{i}", "1") for i in range(8)]
    options = {"cpu": "4", "nodeSelector": {"pool": "gpu"}}
    cluster = [*pool, *nodes("abcdefghijklmnop"), *busy]
    stage = waited(*cluster, *(build.pod(f"large-{i}", **options) for i in range(5)))
    assert stage.held == {"large-0": ["gpu-0"], "large-1": ["gpu-1"]}
    assert (stage.standing("large-4").place, stage.standing("large-4").why_not) == (5, WhyNot.SHARE)
    assert stage.delete("old-1").run().booked == {"large-0": "gpu-1"}
    assert stage.held == {"large-1": ["gpu-0"], "large-2": ["gpu-2"]}
    stage = waited(*cluster, *members("g", 7, **options), build.pod("large", **options))
    assert {name: len(held) for name, held in stage.held.items()} == {"g": 7}


def test_a_pod_that_does_not_end_is_given_up_on_and_later_ones_get_longer():
    stage = waited(*nodes("a"), job("old", "a", "1"), build.pod("large", cpu="4")).put(small()).run(PATIENCE - 1)
    assert stage.booked == {}
    assert stage.run(1).booked == {"small": "a"}
    assert stage.standing("large").why_not is WhyNot.STALLED
    stage.bind().change("small", started=datetime.fromtimestamp(stage.now, UTC)).delete("old")
    assert stage.run(2 * PATIENCE - 1).held == {"large": ["a"]}
    assert stage.run(1).held == {}


def test_a_deadline_is_waited_for_however_far_off():
    stage = waited(*nodes("a"), job("old", "a", "1", 10 * PATIENCE), build.pod("large", cpu="4"))
    assert stage.run(10 * PATIENCE).held == {"large": ["a"]}
    assert stage.run(PATIENCE).held == {}


# It may have been made at the very start of its second, and the server's clock may read almost a second behind.
@pytest.mark.parametrize("now", [AFTER - 0.99, AFTER, AFTER + 1])
def test_a_new_leader_holds_the_room_before_it_places_anything(now):
    large = build.pod("large", cpu="4")
    large["metadata"]["creationTimestamp"] = stamp(0)
    large["status"] = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
    stage = Stage()
    stage.now = now
    assert stage.put(*nodes("a"), small(), large, job("old", "a", "1")).run().booked == {}
    assert stage.delete("old").run().booked == {"large": "a"}


def test_a_refused_binding_does_not_cost_the_room_unless_it_keeps_being_refused():
    stage = waited(*nodes("a"), job("old", "a", "1"), build.pod("large", cpu="4")).put(small()).delete("old")
    for _ in range(4):
        assert stage.run(10).booked == {"large": "a"}
        stage.scheduler.bookings.release(stage.booking("large"), stage.now, failed=True)
        stage.run()
    assert stage.booked == {"small": "a"}


def test_a_gang_keeps_the_nodes_that_it_has_until_it_has_all():
    stage = waited(
        *nodes("abc"), job("x", "a", "4"), job("y", "b", "4"), server("z", "c", "1"), *members("g", 2, cpu="4")
    )
    stage.delete("x").put(*(small(f"small-{i}") for i in range(4))).run()
    assert set(stage.booked.values()) == {"c"}
    assert "held for gang default/g" in stage.told["small-3"].message
    stage.bind().delete("y").run()
    assert {stage.booked[name] for name in ("g-0", "g-1")} == {"a", "b"}


@pytest.mark.parametrize("gang", [members("g", 2, 3, cpu="2"), members("g", 3, cpu="1", affinity=build.away_from("g"))])
def test_nothing_is_held_for_a_gang_that_could_not_start(gang):
    assert waited(*nodes("ab"), job("x", "a", "4"), job("y", "b", "4"), *gang).held == {}


@pytest.mark.parametrize("seed", range(3))
def test_the_first_in_the_queue_starts_by_every_time_that_it_is_told(seed):
    rng, stage, ends, promised, backfilled = Random(seed), Stage(*nodes("abcd"), reserve_after=5), {}, {}, 0
    for tick in range(150):
        options = {"cpu": rng.choice("1111124"), "activeDeadlineSeconds": rng.choice((2, 3, 10, 30))} | QUICK
        is_gang = rng.random() < 0.08
        stage.put(*(members(f"g{tick}", rng.randint(2, 4), **options) if is_gang else [small(f"p{tick}", **options)]))
        stage.delete(*(name for name, end in ends.items() if end == tick))
        held = {node for nodes_held in stage.held.values() for node in nodes_held}
        for name, node in stage.run().booked.items():
            assert tick <= promised.pop(name, tick)
            backfilled += node in held and stage.standing(name) is None
            deadline = stage.pod(name).shape.deadline
            ends[name] = tick + rng.choice((deadline, rng.randint(1, deadline)))
            stage.bind(name).change(name, started=datetime.fromtimestamp(tick, UTC))
        for uid, standing in stage.run().scheduler.reviews.planner.standings.items():
            if standing.place == 1 and standing.starts_by and (name := uid.partition("/")[2]) not in ends:
                promised[name] = min(promised.get(name, math.inf), standing.starts_by.timestamp())
        assert all(tick < time for time in promised.values())
        stage.now += 1
    assert backfilled


class WithDevices(Stage):
    """Two nodes of two devices. It plays the claim controller too."""

    def __init__(self):
        super().__init__(*nodes("ab"), devices.device_class(), *(devices.resource_slice(name, 2) for name in "ab"))

    def add(self, name, count=1, **options):
        self.put(devices.claim(name, devices.request(count)))
        return self.put(build.pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": name}], **options))

    def start(self):
        for name, node in self.run().booked.items():
            for claim in DynamicResources().after_pre_bind(self.cluster, self.pod(name), node):
                self.scheduler.put(claim, self.now)
        return self.bind().run()

    def release(self, name):
        self.scheduler.put(replace(record(devices.claim(name)), allocation=None), self.now)
        return self


def test_devices_are_held_also_while_a_claim_outlasts_its_pod():
    stage = WithDevices()
    for name, node in zip("wxyz", "aabb", strict=True):
        stage.add(name, nodeSelector={build.HOSTNAME: node}).start()
    stage.add("large", 2, priority=9).run().run(AFTER)
    assert (stage.held, stage.standing("large").in_the_way) == ({"large": ["a"]}, ["default/w", "default/x"])
    assert stage.delete("w").run().standing("large").in_the_way == ["default/x"]
    assert stage.release("w").add("small").put(small("no-device", nodeSelector={build.HOSTNAME: "a"})).run().booked == {
        "no-device": "a"
    }
    assert stage.bind().delete("x").run().booked == {}
    assert stage.release("x").run().booked == {"large": "a"}
