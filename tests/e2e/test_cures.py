"""Each piece of `explain`'s advice is followed as it is given, and the workload recovers."""

import gc
import json
import subprocess
import time

import pytest
from typer.testing import CliRunner

from deploy.tools import tool
from scheduler.cli.main import build_app
from scheduler.model.taints import UNREACHABLE
from scheduler.sandbox import kubelet
from tests.e2e.support import build, storage
from tests.e2e.support.cluster import CONTROL_PLANE_LABEL, MERGE_PATCH, condition
from tests.e2e.support.podberth import doctor
from tests.e2e.support.waiting import eventually

ZONE = "topology.kubernetes.io/zone"
GANG = "pod-group.scheduling.sigs.k8s.io"
GPU = "nvidia.com/gpu"


@pytest.fixture
def explain(cluster):
    def ask(*arguments):
        words = ["explain", *arguments, "-n", cluster.namespace, f"--kubeconfig={cluster.kubeconfig}"]
        result = CliRunner().invoke(build_app("explain"), words, catch_exceptions=False)
        gc.unfreeze()
        assert result.exit_code == 0
        return json.loads(result.stdout) if "json" in arguments else result.stdout

    return ask


@pytest.fixture
def follow(cluster):
    cluster.needs_stand_in()

    def run(cure):
        for program, *words in cure["commands"]:
            command = [tool(program), *words, f"--kubeconfig={cluster.kubeconfig}"]
            subprocess.run(command, check=True, timeout=120)

    return run


def stuck(explain, count):
    """By name, once there are so many."""

    def found():
        listed = explain("-o", "json")["stuck"]
        if len(listed) == count:
            return {it["workload"].partition("/")[2]: it for it in listed}
        return time.sleep(1)  # Each look reads the whole cluster.

    return eventually(found, f"{count} stuck workloads", 90)


def workload(kind, name, replicas=1, *, spec=None, **options):
    manifest = build.deployment(name, replicas, **options) | {"kind": kind}
    if kind == "Job":
        manifest["spec"]["template"]["spec"]["restartPolicy"] = "Never"
        manifest |= {"apiVersion": "batch/v1", "spec": {"template": manifest["spec"]["template"]}}
    manifest["spec"] |= spec or {}
    return manifest


def edit_template(cluster, kind, name, spec):
    patch = {"spec": {"template": {"spec": spec}}}
    cluster.resource("apps/v1", kind).patch(patch, name=name, namespace=cluster.namespace, content_type=MERGE_PATCH)


def runs_on(cluster, app):
    return sorted(pod.spec.node_name for pod in cluster.pods(app) if pod.status.phase == "Running")


def spread(app, key):
    constraint = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [constraint | {"labelSelector": {"matchLabels": {"app": app}}}]}


def test_the_workloads_of_a_dead_zone(cluster, podberth, explain, follow):
    managed = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
    cluster.add_nodes(build.node("c1", labels={ZONE: "c"}, annotations=managed))
    briefly = {"tolerations": [build.toleration(UNREACHABLE, seconds=0)]}
    volume = f"disk-{cluster.namespace}"
    cluster.create(storage.volume(volume, "disk"))
    cluster.create(storage.claim("disk", "disk", volumeName=volume))
    unstarted = {"annotations": {kubelet.ANNOTATION: kubelet.IGNORE}}  # The stand-in waits for no volume.
    for manifest in (
        workload("StatefulSet", "forced", **briefly),
        workload("StatefulSet", "db", **briefly),
        workload("StatefulSet", "patient", tolerations=[{"operator": "Exists", "effect": "NoExecute"}]),
        workload("Job", "batch", spec={"podReplacementPolicy": "Failed"}, **briefly),
        workload("Deployment", "stays", tolerations=[build.toleration(UNREACHABLE, effect="NoExecute")]),
        workload("Deployment", "files", volumes=storage.mounts("disk"), **briefly, **unstarted),
    ):
        cluster.create(manifest)
    for app in ("forced", "db", "patient", "batch", "stays"):
        cluster.wait_running(app)
    attachments = cluster.resource("storage.k8s.io/v1", "VolumeAttachment")

    def attached():
        found = [it for it in attachments.get().items if it.spec.source.persistentVolumeName == volume]
        for it in found:
            attachments.status.patch({"status": {"attached": True}}, name=it.metadata.name, content_type=MERGE_PATCH)
        return [it.spec.nodeName for it in found]

    eventually(lambda: attached() == ["c1"], "the volume to be attached")
    in_use = {"volumesInUse": [f"kubernetes.io/csi/{storage.DRIVER}^{volume}"]}
    cluster.core.patch_node_status("c1", {"status": in_use})
    [holder] = cluster.pods("files")
    state = {"name": "main", "image": "x", "imageID": "", "ready": True, "restartCount": 0, "state": {"running": {}}}
    status = {"status": {"phase": "Running", "containerStatuses": [state]}}
    cluster.core.patch_namespaced_pod_status(holder.metadata.name, cluster.namespace, status)
    cluster.add_nodes(build.node("a1", labels={ZONE: "a"}, annotations=managed))
    cluster.create(workload("Deployment", "web", 2, **briefly, **spread("web", ZONE)))
    cluster.wait_running("web", 2)

    cluster.take_down("c1")
    eventually(lambda: cluster.placement("web")[None] and cluster.placement("files")["a1"], "the replacements", 60)
    eventually(lambda: any(condition(pod, "PodScheduled") for pod in cluster.pods("web") if not pod.spec.node_name))
    found = stuck(explain, 6)
    assert attached() == ["c1"]
    assert explain().splitlines()[:2] == [
        "zone c: 1 of 1 node not Ready: c1.",
        f"Because of that, 1 pod waits for a node: deployment/web in {cluster.namespace} (1).",
    ]
    first = next(iter(doctor(cluster.kubeconfig).values()))
    assert (first["status"], first["summary"], len(first["items"])) == ("problem", "zone c: 1 of 1 node not Ready", 7)

    [pending] = explain("deploy/web", "-o", "json")["pods"]
    assert "nodeTaintsPolicy: Honor" in pending["fix"]["steps"][0]
    edit_template(cluster, "Deployment", "web", pending["fix"]["spec"])
    follow(found["forced"]["cures"][1])
    follow(found["stays"]["cures"][0])
    for app, count in (("web", 2), ("forced", 1), ("stays", 1)):
        eventually(lambda app=app, count=count: runs_on(cluster, app) == ["a1"] * count, f"{app} to recover", 60)

    assert len(found["batch"]["cures"]) == 1
    assert found["db"]["cures"][0] == found["batch"]["cures"][0] == found["files"]["cures"][0]
    assert found["patient"]["cures"][0]["commands"][0] == found["db"]["cures"][0]["commands"][0]
    follow(found["patient"]["cures"][0])
    for app in ("db", "patient", "batch"):
        eventually(lambda app=app: runs_on(cluster, app) == ["a1"], f"{app} to recover", 120)
    eventually(lambda: attached() == ["a1"], "the volume to follow")


def test_rollouts_that_cannot_go_on(cluster, podberth, explain, follow):
    cluster.needs_stand_in()
    cluster.workers(2)
    tainted = {"labels": {CONTROL_PLANE_LABEL: ""}, "taints": [f"{CONTROL_PLANE_LABEL}:NoSchedule"]}
    cluster.add_nodes(build.node("cp", **tainted))
    cluster.create(workload("StatefulSet", "db"))
    cluster.create(workload("Deployment", "single", cpu="3", nodeSelector={build.HOSTNAME: "node-1"}))
    cluster.create(workload("Deployment", "pair", 2, affinity=build.away_from("pair")))
    cluster.create(workload("Deployment", "web", 4, **spread("web", build.HOSTNAME)))
    for app, count in (("db", 1), ("single", 1), ("pair", 2)):
        cluster.wait_running(app, count)
    edit_template(cluster, "StatefulSet", "db", {"nodeSelector": {"no": "node"}})
    cluster.wait_unschedulable("db")
    edit_template(cluster, "StatefulSet", "db", {"nodeSelector": None})
    for app in ("single", "pair"):
        edit_template(cluster, "Deployment", app, {"hostname": "new"})

    found = stuck(explain, 3)
    assert "Recreate" in found["single"]["cures"][0]["says"] and "Recreate" not in found["pair"]["cures"][0]["says"]
    for it in found.values():
        follow(it["cures"][0])
    eventually(lambda: cluster.placement("web") == {"node-1": 1, "node-2": 1, None: 2}, "two to be held back")
    fix = explain("deploy/web", "-o", "json")["pods"][0]["fix"]
    assert list(fix["spec"]) == ["topologySpreadConstraints"]
    edit_template(cluster, "Deployment", "web", fix["spec"])

    cluster.wait_running("db")
    assert {pod.spec.node_name for pod in cluster.wait_running("web", 4)} == {"node-1", "node-2"}
    for app, count in (("single", 1), ("pair", 2)):
        assert [pod.spec.hostname for pod in cluster.wait_running(app, count)] == ["new"] * count


@pytest.mark.parametrize("has_other_rack", [True, False])
def test_the_survivors_of_a_broken_gang(cluster, podberth, explain, follow, has_other_rack):
    def add_rack(rack):
        cluster.add_nodes(*(build.node(f"{rack}{n}", labels={"rack": rack}, resources={GPU: "8"}) for n in (1, 2)))

    add_rack("a")
    labels = {f"{GANG}/name": "train", f"{GANG}/min-available": "2"}
    options = {"labels": labels, "requests": {GPU: "8"}, "affinity": build.near("train", "rack")}
    if has_other_rack:
        cluster.create(workload("Deployment", "train", 2, **options))
    else:
        cluster.create(workload("Job", "train", spec={"parallelism": 2, "backoffLimit": 1}, **options))
    lost = next(pod for pod in cluster.wait_running("train", 2) if pod.spec.node_name == "a2")
    cluster.cordon("a2")
    cluster.core.delete_namespaced_pod(lost.metadata.name, cluster.namespace)
    if has_other_rack:
        add_rack("b")
    else:
        cluster.create(build.pod("next", requests={GPU: "8"}))
    eventually(lambda: cluster.placement("train")[None], "the replacement", 60)

    [found] = stuck(explain, 1).values()
    assert f"The survivors hold 8 {GPU}." in found["message"]
    follow(found["cures"][0])

    if has_other_rack:
        eventually(lambda: runs_on(cluster, "train") == ["b1", "b2"], "the gang to start again", 60)
    else:
        cluster.wait_running("next")
        jobs = cluster.resource("batch/v1", "Job")
        conditions = eventually(lambda: jobs.get("train", cluster.namespace).status.conditions, "the Job's status")
        assert [it.type for it in conditions] == ["Suspended"]
