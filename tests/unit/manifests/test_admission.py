"""Typed objects get the API server's defaults and its refusals, and stored ones get neither again."""

import json
import re
from copy import deepcopy
from random import Random

import pytest

from scheduler.model.errors import UserError
from scheduler.model.pod import Pod
from scheduler.placement.state.cluster import Cluster
from scheduler.snapshot.files import read
from tests.e2e.support import build
from tests.unit.manifests import pod_cases as cases


def loaded(*objects, **options):
    return read([("f.json", json.dumps({"kind": "List", "items": objects}).encode())], **options)


def admitted(manifest, *others):
    return next(record for record in loaded(manifest, *cases.POLICIES, *others).records if isinstance(record, Pod))


def shape(name):
    return admitted(cases.ACCEPTED[name][0]).shape


def stored(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"uid": "u1", "namespace": "default"}}


def workload(kind, **spec):
    manifest = build.deployment("db", 2) | {"kind": kind}
    manifest["spec"] |= spec
    return manifest


@pytest.mark.parametrize("name", cases.ACCEPTED | cases.WITHIN_RANGE)
def test_requests(name):
    manifest, requests = (cases.ACCEPTED | cases.WITHIN_RANGE)[name]
    assert dict(admitted(manifest, *[cases.LIMIT_RANGE] * (name in cases.WITHIN_RANGE)).demand.requests) == requests


@pytest.mark.parametrize("name", cases.REFUSED | cases.OUT_OF_RANGE)
def test_a_refusal_names_the_file_the_object_and_the_field(name):
    manifest, complaint = (cases.REFUSED | cases.OUT_OF_RANGE)[name]
    with pytest.raises(UserError, match=rf"^f\.json: Pod default/p: (?=spec\.).*{re.escape(complaint)}"):
        admitted(manifest, *[cases.LIMIT_RANGE] * (name in cases.OUT_OF_RANGE))


def test_other_defaults():
    assert list(map(str, shape("host network").ports)) == ["80/TCP"]
    assert str(shape("label keys").anti_affinity[0].pods.selector) == "rev=2, app NotIn [web]"
    assert [item.seconds for item in shape("nothing").tolerations] == [300, 300]
    assert len(shape("tolerates all").tolerations) == 1
    assert str(shape("runtime class").nodes.selector) == "a=b, runtime=walled"
    assert [str(item) for item in shape("runtime class").tolerations if item.key == "walled"] == ["walled Exists"]
    assert (shape("priority class").priority, shape("priority class").may_preempt) == (700, False)
    assert shape("empty names").scheduler_name == "default-scheduler"


def test_the_global_default_priority_and_classes_that_are_not_given():
    assert admitted(cases.pod(), cases.POLICIES[0] | {"globalDefault": True}).shape.priority == 700
    found = loaded(cases.pod(priorityClassName="high", runtimeClassName="other"))
    assert [text.split(": ")[2].split(" was")[0] for text in found.warnings] == [
        "PriorityClass high",
        "RuntimeClass other",
    ]


def test_a_stored_pod_is_taken_as_it_is():
    manifest = cases.pod(runtimeClassName="walled", affinity=cases.apart(matchLabelKeys=["rev"]))
    pod = admitted(stored(manifest), cases.LIMIT_RANGE)
    assert (pod.demand.requests, pod.shape.tolerations) == ((), ())
    assert str(pod.shape.anti_affinity[0].pods.selector) == "anything"


def test_a_stored_pod_that_was_edited_badly():
    with pytest.raises(UserError, match=re.escape("Pod default/p: spec.containers[0].resources.requests[memory]: ")):
        loaded(stored(cases.REFUSED["not a quantity"][0]))
    [warning] = loaded(stored(cases.REFUSED["unknown effect"][0])).warnings
    assert "spec.tolerations[0].effect" in warning


def test_replicas_are_read_as_each_would_be_alone():
    def replica(name, labels, **spec):
        return cases.pod(affinity=cases.apart(matchLabelKeys=["rev"]), **spec) | {
            "metadata": {"name": name, "labels": labels}
        }

    ephemeral = [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]
    pods = [replica(f"{node}-{rev}", {"rev": rev}, nodeName=node) for node in ("n1", "n2") for rev in "12"]
    pods += [replica(name, {}, volumes=ephemeral) for name in "ab"]
    assert loaded(*pods).records == [record for pod in pods for record in loaded(pod).records]
    gates = {"schedulingGates": [{"name": "g"}]}
    with pytest.raises(UserError, match=r"Pod default/b: spec\.nodeName"):
        loaded(replica("a", {}, **gates), replica("b", {}, nodeName="n1", **gates))


def test_a_node_has_its_capacity_unless_it_says_otherwise():
    node = build.node("n")
    node["status"] = {"capacity": {"cpu": 2, "pods": 9}}
    assert loaded(node).records[0].allocatable == {"cpu": 2000, "pods": 9}
    node["status"]["allocatable"] = {"cpu": 1}
    assert loaded(node).records[0].allocatable == {"cpu": 1000}


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (build.node("n", taints=["a:Never"]), "Node n: spec.taints[0].effect: must be one of"),
        (build.node("n", labels={"gpu": True}), "Node n: metadata.labels[gpu]: must be text, not true; put it in"),
        (build.node("n", cpu="four"), "Node n: status.capacity[cpu]: 'four' is not a quantity"),
        (workload("Deployment", selector={"matchLabels": {"a": "b"}}), "spec.selector: wants a=b"),
        (workload("Deployment", tolerations=[]), "spec.tolerations: unknown field here"),
        (workload("Deployment", replicas="2"), "spec.replicas: must be a whole number"),
        (build.deployment("db", 1, cpu="x"), "Deployment default/db: spec.template.spec.containers[0].resources"),
        (workload("Deployment") | {"apiVersion": "extensions/v1beta1"}, "apiVersion: must be apps/v1"),
        (workload("Deploymnet"), "kind: must be spelled Deployment"),
        (workload("Dépôt"), "kind: must be made of ASCII"),
        (workload("deployment"), "kind: must be spelled Deployment"),
        (cases.pod() | {"metadata": {}}, "Pod at document 1, items[0]: metadata.name: is required"),
    ],
)
def test_refusals_of_other_kinds(manifest, complaint):
    with pytest.raises(UserError, match=re.escape(complaint)):
        loaded(manifest)


def test_a_deployments_pods_are_spread_by_default():
    [found] = loaded(build.deployment("web", 3)).workloads
    pod = found.pod()
    siblings = Cluster([found.grouping]).groupings.siblings(pod)
    assert found.owns(pod) and len(siblings.requirements) == 2 and siblings.matches(pod.labels)


def test_a_statefulsets_pods_have_numbers_and_claims_of_the_default_class():
    default = {"name": "fast", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    storage_class = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": default, "provisioner": "x"}
    claims = [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Ki"}}}}]
    [found] = loaded(
        workload("StatefulSet", ordinals={"start": 5}, volumeClaimTemplates=claims), storage_class
    ).workloads
    assert (found.pod().name, found.pod().claims[0].name) == ("db-5", "data-db-5")
    assert [(claim.name, claim.storage_class, claim.size) for claim in found.claims()] == [("data-db-5", "fast", 1024)]


def test_an_ephemeral_volume_gets_a_claim_that_its_pod_owns():
    claim, pod = loaded(cases.pod(volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}])).records
    assert (claim.name, claim.controller_uid) == ("p-v", pod.uid)


def test_a_daemonsets_pod_tolerates_a_cordon_and_a_failed_node_for_ever():
    tolerations = loaded(workload("DaemonSet")).workloads[0].pod().shape.tolerations
    assert "node.kubernetes.io/unschedulable" in [item.key for item in tolerations]
    assert {item.seconds for item in tolerations} == {None}


def test_a_job_runs_no_more_pods_than_it_needs():
    job = {"spec": {"parallelism": 5, "completions": 3, "template": {"spec": cases.pod()["spec"]}}}
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "c"}, "spec": {"jobTemplate": job}}
    [found] = loaded(cron).workloads
    assert (found.replicas, found.pod().owner.kind, found.grouping) == (3, "Job", None)


def test_a_wrong_value_anywhere_is_read_or_refused_and_never_a_crash():
    def places(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    rng = Random(1)
    claims = [{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}}]
    samples = [manifest for manifest, _ in cases.ACCEPTED.values()] + [*cases.POLICIES, cases.LIMIT_RANGE]
    samples += [build.node("n", taints=["a=b:NoExecute"]), workload("DaemonSet"), workload("Deployment")]
    samples += [workload("StatefulSet", volumeClaimTemplates=claims)]
    refused = 0
    for _ in range(1500):
        manifest = deepcopy(rng.choice([stored, dict])(rng.choice(samples)))
        holder, key = rng.choice(list(places(manifest)))
        holder[key] = rng.choice([None, True, -1, 1.5, 10**30, "", "x", [], [None], [[]], {}, {"a": None}])
        try:
            found = loaded(manifest, *cases.POLICIES[: rng.choice([0, 2])], cases.pod() | {"metadata": {"name": "q"}})
            cluster = Cluster(found.records)
            for each in found.workloads:
                cluster.put(each.pod())
        except UserError:
            refused += 1
    assert 500 < refused < 1400
