"""`explain` and its reading of manifests, held to a real API server."""

import json

import pytest
from kubernetes.client.exceptions import ApiException
from msgspec.structs import asdict

from scheduler.model.kinds import POD
from scheduler.snapshot.files import read
from tests.e2e.support import build
from tests.e2e.support.podberth import run_command
from tests.e2e.support.versions import only_on_the_followed_release
from tests.e2e.support.waiting import eventually
from tests.unit.manifests import pod_cases as cases


def on_server(cluster, manifest):
    """The pod as the server would store it, or None if it refuses."""
    try:
        options = {"namespace": cluster.namespace, "query_params": [("dryRun", "All"), ("fieldValidation", "Strict")]}
        return POD.convert(cluster.resource("v1", "Pod").create(manifest, **options).to_dict())
    except ApiException as refusal:
        if refusal.status not in (400, 403, 422):
            raise
        return None


def parsed(pod):
    return asdict(pod.shape) | {"encoded": None}


@only_on_the_followed_release
@pytest.mark.parametrize("ranged", [False, True], ids=["plain", "with a LimitRange"])
def test_defaults_and_refusals_are_the_api_servers(cluster, ranged):
    policies = [cases.LIMIT_RANGE] if ranged else cases.POLICIES
    accepted, refused = (cases.WITHIN_RANGE, cases.OUT_OF_RANGE) if ranged else (cases.ACCEPTED, cases.REFUSED)
    for policy in policies:
        cluster.create(policy)
    probe = cases.pod() if ranged else cases.pod(priorityClassName="patient", runtimeClassName="walled")
    eventually(lambda: (pod := on_server(cluster, probe)) and pod.demand.requests, "admission to see the policies")
    for name, (manifest, _) in accepted.items():
        [ours] = read([("f", "".join(map(json.dumps, [*policies, manifest])).encode())], cluster.namespace).records
        assert parsed(ours) == parsed(on_server(cluster, manifest)), name
    assert [name for name, (manifest, _) in refused.items() if on_server(cluster, manifest)] == []


def test_a_live_workload_is_explained_and_its_fix_works(cluster):
    [node] = cluster.workers(1)
    for name in (one.metadata.name for one in cluster.core.list_node().items):  # So that no other is a nearer miss.
        if name != node:
            cluster.cordon(name)
        cluster.taint(name, "role=master:NoSchedule")
        cluster.create(build.pod(f"db-{name}", labels={"app": "db", "rev": "2"}, nodeName=name))
    affinity = cases.apart(
        labelSelector={"matchLabels": {"app": "db"}}, topologyKey=build.HOSTNAME, matchLabelKeys=["rev"]
    )
    cluster.create(build.deployment("web", 1, labels={"rev": "2"}, affinity=affinity))
    cluster.create(build.deployment("idle", 0, tolerations=[build.toleration("role")]))
    [pod] = eventually(lambda: cluster.pods("web"), "the pod")

    def explain(*arguments, **options):
        result = run_command(
            "explain", *arguments, "-n", cluster.namespace, "-o", "json", kubeconfig=cluster.kubeconfig, **options
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["pods"]

    [waiting] = explain("deploy/web")
    assert (waiting["name"], waiting["node"]) == (pod.metadata.name, None)
    assert "role=master:NoSchedule is not tolerated" in waiting["message"]
    assert waiting["fix"]["steps"] == [
        "tolerate role=master:NoSchedule",
        f"make the pod anti-affinity by {build.HOSTNAME} a preference",
    ]

    fixed = build.pod("fixed", labels=pod.metadata.labels, **waiting["fix"]["spec"])
    assert on_server(cluster, fixed)
    [after] = explain("fixed", "-f", "-", "--live", stdin=json.dumps(fixed))
    assert after["node"] == node
    assert [(one["workload"], one["node"]) for one in explain("deploy/idle")] == [("Deployment/idle", node)]
