"""The engine against the real kube-scheduler: feasible nodes, each rule's scores, and messages."""

from scheduler.placement.decision import Decision
from scheduler.placement.rules.node_ports import NodePorts
from scheduler.placement.rules.volumes.state import VolumeState
from scheduler.placement.state.cluster import Cluster
from tests.e2e.differential.random_pods import Dice, cluster_objects
from tests.e2e.differential.random_profiles import example, random_profile
from tests.e2e.differential.random_storage import RandomStorage
from tests.e2e.support.versions import only_on_the_followed_release

pytestmark = only_on_the_followed_release

PODS = 40
PLAIN = {"schedulerName": "podberth"}


def test_pods_without_volumes(referee, seed):
    rng, names, objects = _cluster(seed)
    assert_same(referee, rng, objects, [PLAIN], [rng.pod(f"probe-{i}", names, 1) for i in range(PODS)])


def test_pods_with_volumes(referee, seed):
    rng, names, objects = _cluster(seed + 1_000_000)
    storage = RandomStorage(rng, names)
    pods = [rng.pod(f"probe-{i}", names, 0.15) for i in range(PODS)]
    for resident in objects:
        if resident["kind"] == "Pod" and rng.odds(0.6):
            storage.give_volumes(resident, resident=True)
    for pod in pods:
        storage.give_volumes(pod)
    assert_same(referee, rng, objects + storage.objects, [PLAIN], pods)


def test_profiles(referee, seed):
    rng, names, objects = _cluster(seed + 2_000_000)
    profiles = [example("bin-packing"), example("preferences-first")]
    profiles += [random_profile(rng, f"random-{i}") for i in range(4)]
    assert_same(referee, rng, objects, profiles, [rng.pod(f"probe-{i}", names, 0.6) for i in range(PODS)])


def _cluster(seed):
    rng = Dice(seed)
    names = [f"node-{i}" for i in range(rng.randint(3, 12))]
    return rng, names, cluster_objects(rng, names)


def assert_same(referee, rng, objects, profiles, pods):
    """Some pods stay where stock put them, so that later decisions depend on bookings too."""
    with referee.session(objects, profiles) as session:
        cluster = Cluster(session.records)
        for number, manifest in enumerate(pods):
            profile = profiles[number % len(profiles)]
            manifest["spec"]["schedulerName"] = profile["schedulerName"]
            verdict, stays = session.judge(manifest), rng.odds(0.25)
            decision = Decision(cluster, verdict.pod, session.profiles[profile["schedulerName"]])
            assert_agrees(decision, verdict, f"{manifest}\nunder {profile}")
            # Stock keeps a node's ports as a set. When one of two pods with the same port goes, it takes that for free.
            doubles_a_port = verdict.node and not NodePorts().may_admit(
                cluster, verdict.pod, cluster.nodes.rows[verdict.node]
            )
            if verdict.node and (stays or verdict.pod.claims or doubles_a_port):
                cluster.book(verdict.pod, verdict.node, decision.profile.overriding("reserve"))
                assert_same_volumes(session, cluster.state_of(VolumeState), verdict.pod)
            else:
                session.remove(verdict.pod)


def assert_agrees(decision, verdict, subject):
    nodes = decision.cluster.nodes
    feasible = {nodes[row].name: row for row in decision.feasible.rows.tolist()}
    blocked = {name: [block.detail(row) for block in decision.blocks_on(row)] for name, row in nodes.rows.items()}
    assert sorted(feasible) == verdict.feasible, f"{subject}\nours: {blocked}\nstock: {verdict.message}"
    if verdict.node is None:
        assert verdict.message[: len(decision.summary())] == decision.summary(), subject
        return
    assert feasible[verdict.node] in decision.best, subject
    for name, scores in verdict.scores.items():
        assert _above_zero(decision.scores(feasible[name])) == _above_zero(scores), f"{subject}\non {name}"


def assert_same_volumes(session, storage, pod):
    """kube-scheduler writes what we assumed: the same volume for each delayed claim, or the node."""
    for claim in filter(storage.catalog.is_delayed, storage.catalog.claims_of(pod)):
        assumed = storage.assumed.for_pod(pod.uid)[claim.uid]
        if assumed.volume_name:
            session.wait_for_write(assumed.volume_name, claim.uid)
        else:
            session.wait_for_write(claim.key, f"selected-node:{assumed.node_name}")


def _above_zero(scores):
    return {rule: score for rule, score in scores.items() if score}
