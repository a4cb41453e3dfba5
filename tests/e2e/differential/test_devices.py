"""Device claims against the real kube-scheduler: feasible nodes, messages, and the allocations themselves."""

import contextlib
import json

from kubernetes.utils import parse_quantity

from scheduler.model.kinds import POD, RESOURCE_CLAIM
from scheduler.placement.decision import Decision
from scheduler.placement.rules.devices.state import DeviceState
from scheduler.placement.state.cluster import Cluster
from tests.e2e.differential.random_devices import EXTENDED, RandomDevices
from tests.e2e.differential.random_pods import Dice
from tests.e2e.differential.random_shared_devices import RandomSharedDevices
from tests.e2e.differential.referee import ALPHA_DEVICE_FEATURES, SHARED_DEVICE_FEATURES, address, collection
from tests.e2e.differential.test_decisions import PLAIN, assert_agrees
from tests.e2e.support.versions import only_on_the_followed_release

pytestmark = only_on_the_followed_release

PODS = 30
CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"


def test_pods_with_device_claims(referee, seed):
    """Each pod that is placed stays, so later ones get what kube-scheduler's allocations have left."""
    rng, alpha = Dice(seed + 4_000_000), seed % 2 == 1
    nodes = [rng.node(f"node-{number}") for number in range(rng.randint(4, 12))]
    devices = RandomDevices(rng, [node["metadata"]["name"] for node in nodes], alpha)
    with (
        _without_claims_after(referee),
        referee.session(nodes + devices.objects, [PLAIN], [ALPHA_DEVICE_FEATURES] * alpha) as session,
    ):
        taken = set()
        for decision, node_name in _placed_pods(referee, session, rng, devices, extended_odds=0.15 * alpha):
            node, ours_taken = decision.cluster.nodes.get(node_name), set(taken)
            for ours, claim in _allocations(referee, decision, node_name):
                devices.assert_valid(claim, ours, node, ours_taken)
                devices.assert_valid(claim, claim["status"]["allocation"], node, taken)
                # kube-scheduler 1.34 goes through pools and slices in no fixed order.
                if sum(bool(spec["devices"]) for spec in devices.slices_on(node)) == 1:
                    assert _comparable(ours) == _comparable(claim["status"]["allocation"]), json.dumps(claim)


def test_partitions_shares_and_admin_access(referee, seed):
    rng, compared = Dice(seed + 5_000_000), 0
    nodes = [rng.node(f"node-{number}") for number in range(rng.randint(3, 8))]
    devices = RandomSharedDevices(rng, [node["metadata"]["name"] for node in nodes])
    with (
        _without_claims_after(referee),
        referee.session(nodes + devices.objects, [PLAIN], [SHARED_DEVICE_FEATURES]) as session,
    ):
        for decision, node_name in _placed_pods(referee, session, rng, devices):
            for ours, claim in _allocations(referee, decision, node_name):
                assert _comparable(ours) == _comparable(claim["status"]["allocation"]), json.dumps(claim)
                trial = {"metadata": {"name": "trial"}, "spec": claim["spec"]}
                made = referee.call("POST", CLAIMS, trial)
                referee.call("PUT", f"{CLAIMS}/trial/status?dryRun=All", made | {"status": {"allocation": ours}})
                referee.call("DELETE", f"{CLAIMS}/trial")
                compared += 1
    assert compared


def _placed_pods(referee, session, rng, devices, extended_odds=0):
    """Puts random pods to both schedulers, and yields podberth's decision with the node that kube-scheduler chose."""
    cluster, claims = Cluster(session.records), []
    cluster.state_of(DeviceState)
    for number in range(PODS):
        new = [] if extended_odds and rng.odds(extended_odds) else rng.some(devices.claim, 1, rng.choice([1, 1, 1, 2]))
        if sum(len(claim["spec"]["devices"]["requests"]) for claim in new) > 4:
            del new[1:]  # Or kube-scheduler's search can outlast its time-out.
        allocated = [name for name in claims if _claim(cluster, name).allocation]
        shared = [rng.choice(allocated)] if new and allocated and rng.odds(0.2) else []
        for claim in new:
            claims.append(claim["metadata"]["name"])
            cluster.put(RESOURCE_CLAIM.convert(referee.call("POST", collection(claim), claim)))
        manifest = _pod(rng, f"probe-{number}", shared + [claim["metadata"]["name"] for claim in new])
        verdict = session.judge(manifest)
        decision = Decision(cluster, verdict.pod, session.profiles["podberth"])
        subject = json.dumps([manifest["spec"], *(claim["spec"] for claim in new)])
        if verdict.message.startswith('running "DynamicResources" filter plugin'):
            assert decision.choose() is None, f"{subject}\nkube-scheduler: {verdict.message}"
        elif "timed out trying to allocate" not in verdict.message:  # After 10 s it gives a node up, unjudged.
            assert_agrees(decision, verdict, subject)
        if verdict.node:
            yield decision, verdict.node
        else:
            session.remove(verdict.pod)


def _allocations(referee, decision, node_name):
    """Yields podberth's allocation of each claim, and the claim as kube-scheduler left it. Then the table has those."""
    cluster = decision.cluster
    cluster.book(decision.pod, node_name, decision.profile.overriding("reserve"))
    pod = referee.call("GET", decision.pod.path)
    told = pod["status"].get("extendedResourceClaimStatus")
    state = cluster.state_of(DeviceState)
    reservation = state.reservations.get(decision.pod.uid)
    assert bool(told) == bool(reservation and reservation.extended)
    stored = []
    for claim in reservation.claims if reservation else ():
        stored.append(
            theirs := referee.call("GET", claim.path if claim.uid else f"{CLAIMS}/{told['resourceClaimName']}")
        )
        if assumed := state.claims.pending[claim.key].assumed:
            yield assumed.document(claim), theirs
    if told:
        assert {tuple(item.values()) for item in told["requestMappings"]} == set(reservation.extended.mappings)
    cluster.put(POD.convert(pod))
    for claim in stored:
        cluster.put(RESOURCE_CLAIM.convert(claim))


def _comparable(allocation):
    """kube-scheduler 1.34 repeats a claim's configuration for each request that it names, and copies no toleration."""
    results = [
        (
            *map(item.get, ("request", "pool", "device", "adminAccess")),
            "shareID" in item,
            {name: parse_quantity(amount) for name, amount in item.get("consumedCapacity", {}).items()},
        )
        for item in allocation["devices"].get("results", ())
    ]
    config = [
        json.dumps([item["source"], item.get("requests", []), item["opaque"]], sort_keys=True)
        for item in allocation["devices"].get("config", ())
    ]
    terms = allocation.get("nodeSelector", {}).get("nodeSelectorTerms", ())
    return results, list(dict.fromkeys(config)), [{key: it for key, it in term.items() if it} for term in terms]


def _claim(cluster, name):
    return cluster.state_of(DeviceState).claims.by_key[f"default/{name}"]


def _pod(rng, name, claim_names):
    """One with no claim asks for the extended resource, which some nodes offer through a device plugin."""
    containers = [{"name": f"c{number}", "image": "app:1"} for number in range(rng.randint(1, 2))]
    for container in containers:
        limits = {} if claim_names else {EXTENDED: rng.choice(["1", "1", "2"])}
        container["resources"] = {"requests": {"cpu": rng.choice(["100m", "500m"])}, "limits": limits}
    spec = {
        "schedulerName": "podberth",
        "containers": containers,
        "tolerations": [{"operator": "Exists"}] if rng.odds(0.7) else [],
        "nodeSelector": rng.labels({"disk": ["ssd", "hdd"]}, 0.15),
        "resourceClaims": [{"name": claim, "resourceClaimName": claim} for claim in claim_names],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec}


@contextlib.contextmanager
def _without_claims_after(referee):
    try:
        yield
    finally:
        for claim in referee.call("GET", CLAIMS)["items"]:
            if claim["metadata"].get("finalizers"):
                referee.patch(address(claim | {"kind": "ResourceClaim"}), {"metadata": {"finalizers": None}})
        referee.call("DELETE", CLAIMS)
