import json

from scheduler.advice.message import unschedulable_message
from scheduler.placement.decision import Decision
from scheduler.placement.state.cluster import Cluster
from scheduler.snapshot.files import read
from tests.e2e.support import build

GPU = "nvidia.com/gpu"


def message(manifests, **options):
    cluster = Cluster(read([("f", "".join(map(json.dumps, manifests)).encode())]).records)
    [pod] = cluster.unbound.values()
    return unschedulable_message(Decision(cluster, pod), **options)


def pools():
    others = [
        build.node(f"a{n}", labels={"pool": f"p{n % 5}"}, taints=[f"pool=p{n % 5}:NoSchedule"]) for n in range(18)
    ]
    gpus = [
        build.node(f"gpu-{n}", labels={"pool": "gpu"}, taints=["pool=gpu:NoSchedule"], resources={GPU: 4}) for n in "12"
    ]
    users = [build.pod(f"user-{n}", requests={GPU: 1}, nodeName=f"gpu-{n}") for n in "12"]
    wants = {"nodeSelector": {"pool": "gpu"}, "tolerations": [build.toleration("pool", "gpu")]}
    return [*others, *gpus, *users, build.pod("trainer", requests={GPU: 4}, **wants)]


def test_twenty_nodes_in_six_pools_lead_to_the_missing_gpu():
    assert message(pools()) == (
        f"0/20 nodes are available: 18 node(s) had untolerated taint(s), 2 Insufficient {GPU}. "
        f"Nearest miss: gpu-1 (and 1 more like it): needs 4 {GPU}, 3 of 4 free."
    )


def test_the_order_in_which_nodes_were_seen_changes_nothing():
    assert message(pools()[::-1]) == message(pools())


def test_the_smallest_shortage_is_the_nearest():
    nodes = [build.node(name, cpu=cpu) for name, cpu in (("a", "1"), ("b", "3"), ("c", "2"))]
    assert "Nearest miss: b " in message([*nodes, build.pod("web", cpu="4")])


def test_names_can_be_hidden():
    node = build.node("secret-node", taints=["secret-taint:NoSchedule"])
    other = build.pod("secret-pod", labels={"app": "web"}, nodeName="secret-node")
    text = message([node, other, build.pod("web", cpu="4", affinity=build.away_from("web"))], hide_names=True)
    assert "secret" not in text
    assert "Nearest miss: a node: node(s) had untolerated taint(s); needs 4 cpu" in text


def test_it_fits_an_event():
    node = build.node("n1", taints=[f"{'é' * 60}{n}:NoSchedule" for n in range(30)])
    text = message([node, build.pod("web")])
    assert text.startswith("0/1 nodes are available: 1 node(s) had") and 990 < len(text.encode()) < 1000


def test_without_a_node_to_name_it_is_stocks_sentence():
    assert message([build.pod("web")]) == "no nodes available to schedule pods"
