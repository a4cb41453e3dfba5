"""Folders, kustomizations, charts and custom kinds, as a repository holds them."""

import json
import os

import pytest

from scheduler.model.errors import UserError
from scheduler.sandbox.programs import kubernetes_programs
from scheduler.snapshot.files import read
from tests.e2e.support import build

TEMPLATE = {"spec": build.pod("x", cpu="64")["spec"]}
JOB = {"spec": {"parallelism": 3, "completions": 2, "template": TEMPLATE}}


def custom(api_version, kind, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "train"}, "spec": spec}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))


# An object, and the number of pods of each of its templates. None: found, and not counted.
CUSTOM = [
    (custom("argoproj.io/v1alpha1", "Rollout", replicas=4, template=TEMPLATE), {"": 4}),
    (
        custom("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=[{"name": "w", "replicas": 5, "template": JOB}]),
        {"w": 10},
    ),
    (
        custom("jobset.x-k8s.io/v1alpha2", "JobSet", suspend=True, replicatedJobs=[{"name": "w", "template": JOB}]),
        {"w": 0},
    ),
    (
        custom(
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            replicas=2,
            leaderWorkerTemplate={"size": 4, "workerTemplate": TEMPLATE},
        ),
        {"worker": 8},
    ),
    (
        custom(
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            replicas=2,
            leaderWorkerTemplate={"size": 4, "leaderTemplate": TEMPLATE, "workerTemplate": TEMPLATE},
        ),
        {"leader": 2, "worker": 6},
    ),
    (
        custom(
            "ray.io/v1",
            "RayCluster",
            headGroupSpec={"template": TEMPLATE},
            workerGroupSpecs=[{"groupName": "g", "minReplicas": 3, "numOfHosts": 2, "template": TEMPLATE}],
        ),
        {"headgroup": 1, "g": 6},
    ),
    (
        custom("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs={"Worker": {"replicas": 7, "template": TEMPLATE}}),
        {"worker": 7},
    ),
    (
        custom("batch.volcano.sh/v1alpha1", "Job", tasks=[{"name": "ps", "replicas": 2, "template": TEMPLATE}]),
        {"ps": 2},
    ),
    (custom("example.com/v1", "Thing", a={"b": {"podSpec": TEMPLATE["spec"]}}), {"podSpec": None}),
]


@pytest.mark.parametrize(("manifest", "counts"), CUSTOM, ids=[manifest["kind"] for manifest, _ in CUSTOM])
def test_every_template_is_found_and_judged(command, answers, manifest, counts):
    found = read([("f", json.dumps(manifest).encode())])
    assert {it.role: it.replicas if it.counted else None for it in found.custom_workloads} == counts
    assert bool(found.skipped) == (None in counts.values())
    for workload in found.custom_workloads:
        assert workload.owns(workload.pod())

    manifests = [build.node("n1"), manifest]
    for arguments in ([], [f"{manifest['kind'].lower()}/train"])[: 1 if manifest["kind"] == "Job" else 2]:
        assert [pod["outcome"] for pod in answers(manifests, *arguments)] == ["unschedulable"] * len(counts)
    findings = json.loads(command("lint", "-o", "json", files=[manifests]).stdout)["findings"]
    assert [finding["check"] for finding in findings] == ["oversized-request"] * len(counts)


def test_an_operator_may_fill_in_a_template_and_a_policy_is_none(command):
    partial = custom("example.com/v1", "Search", podTemplate={"spec": {"containers": [{"name": "search"}]}})
    policy = custom("kyverno.io/v1", "Policy", pattern={"template": {"spec": {"containers": [{"name": "*"}]}}})
    result = command("lint", "-o", "json", files=[[partial, policy]])
    assert (result.exit_code, result.stderr) == (0, "")
    assert json.loads(result.stdout) == {
        "findings": [],
        "checked": 1,
        "nodes": 0,
        "skipped": {"Policy": 1},
        "unread": [],
    }
    assert "no pod template was found in them: 1 Policy." in command("lint", files=[[policy]]).stdout


def test_a_faulty_template_of_a_known_kind_is_blamed(command):
    rollout = custom("argoproj.io/v1alpha1", "Rollout", template={"spec": build.pod("x", cpu="lots")["spec"]})
    with pytest.raises(UserError, match=r"Rollout default/train: spec\.template\.spec\.containers\[0\]\.resources"):
        command("lint", files=[[rollout]])


def test_recursion_reads_what_is_plain_and_names_what_is_not(command, tmp_path):
    chart = {"chart/Chart.yaml": "name: x", "chart/templates/pod.yaml": "{{ .Values }}"}
    write(tmp_path, chart | {"a/b/pod.yaml": build.pod("deep"), "a/empty.yaml": "# none", ".github/ci.yml": "on: push"})
    with pytest.raises(UserError, match="-R reads those within it"):
        command("lint", tmp_path)
    result = command("lint", "-R", tmp_path, "-o", "json")
    document = json.loads(result.stdout)
    assert (document["checked"], document["unread"]) == (1, [f"{tmp_path}/a/empty.yaml", f"{tmp_path}/chart"])
    assert f"helm template {tmp_path}/chart" in result.stderr
    for raw in ("chart", "chart/templates"):
        with pytest.raises(UserError, match=f"Helm chart: pipe in `helm template {tmp_path}/chart`"):
            command("explain", "-f", tmp_path / raw)


def test_a_kustomization_is_rendered_or_refused(command, tmp_path, monkeypatch):
    base = {"base/kustomization.yaml": "resources: [pod.yaml]", "base/pod.yaml": build.pod("app", schedulerName="typo")}
    write(tmp_path, base | {"overlay/kustomization.yaml": "resources: [../base]\nnamePrefix: prod-"})
    for raw in ("base", "overlay", "overlay/kustomization.yaml"):
        with pytest.raises(UserError, match=r"this is a kustomization: .* pipe in `kubectl kustomize "):
            command("lint", tmp_path / raw)

    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="kubectl cannot be started"):
        command("lint", "-k", tmp_path / "overlay")
    monkeypatch.setenv("PATH", f"{kubernetes_programs()}{os.pathsep}{os.defpath}")
    result = command("lint", "-k", tmp_path / "overlay")
    assert result.exit_code == 1 and "Pod default/prod-app" in result.stdout
    with pytest.raises(UserError, match="kubectl kustomize failed: "):
        command("lint", "-k", tmp_path)
