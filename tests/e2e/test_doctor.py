"""`podberth doctor` on healthy and broken set-ups."""

import copy
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.commands.doctor.examination import check_version
from scheduler.sandbox.control_plane import free_port
from tests.e2e.support import build
from tests.e2e.support.cluster import MERGE_PATCH
from tests.e2e.support.podberth import doctor, run_command
from tests.e2e.support.rbac import DEFAULTS, shipped_rbac
from tests.e2e.support.versions import only_on_the_followed_release
from tests.e2e.support.waiting import eventually
from tests.e2e.test_preemption import priority_class


def lease(name, age):
    renewed = (datetime.now(UTC) - timedelta(seconds=age)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": "somebody", "renewTime": renewed, "leaseDurationSeconds": 600}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec}


def test_a_healthy_podberth_passes_under_its_own_service_account(cluster, podberth, podberth_kubeconfig):
    checks = doctor(podberth_kubeconfig)
    holder = cluster.resource("coordination.k8s.io/v1", "Lease").get("podberth", "default").spec.holderIdentity
    assert checks["leader"]["summary"] == f"{holder} (Lease in default)"
    assert {checks[name]["status"] for name in ("cluster", "leader", "permissions", "pending pods")} == {"ok"}
    assert checks["eviction"]["summary"].startswith("not checked")  # It may not read events.

    cluster.create(lease("podberth", age=0))
    assert doctor(cluster.kubeconfig)["leader"]["summary"] == "2 lead as 'podberth'"


def test_an_absent_server_and_a_wrong_token_are_told_apart(plane):
    absent = plane.write_kubeconfig("absent", {"token": "x"}, server=f"https://127.0.0.1:{free_port()}")
    assert "cannot reach" in doctor(absent)["cluster"]["summary"]
    assert "401" in doctor(plane.write_kubeconfig("wrong", {"token": "x"}))["cluster"]["summary"]


def test_each_missing_permission_is_named(cluster, identities):
    objects = copy.deepcopy(shipped_rbac(cluster.namespace, DEFAULTS._replace(scheduler_name="by-hand")))
    rules = objects["ClusterRole"]["rules"]
    rules[:] = [rule for rule in rules if rule["resources"] != ["pods/binding"]]
    objects["Role"]["rules"][1]["verbs"] = ["get"]
    identities.grant(cluster.kubeconfig, objects)
    account = f"{cluster.namespace}/{objects['ServiceAccount']['metadata']['name']}"

    done = run_command(
        "doctor", "--scheduler-name=by-hand", "--service-account", account, kubeconfig=cluster.kubeconfig
    )
    assert done.returncode == 1
    assert "nobody leads: the Lease by-hand does not exist" in done.stdout
    assert [line.strip() for line in done.stdout.splitlines() if line.strip().startswith("- ")] == [
        "- create pods/binding",
        f"- update leases.coordination.k8s.io by-hand in {cluster.namespace}",
    ]


def test_pods_that_no_scheduler_serves_are_listed(cluster):
    cluster.create(build.pod("typo", schedulerName="podbirth"))
    cluster.create(build.pod("odd", schedulerName="a=b,c\x1b"))
    cluster.create(build.pod("gated", schedulerName="podbirth", schedulingGates=[{"name": "example.com/wait"}]))
    for name, age in {"alive": 0, "dead": 700}.items():
        cluster.create(lease(name, age))
        cluster.create(build.pod(name, schedulerName=name))
    cluster.create(build.pod("judged", schedulerName="leaseless"))
    verdict = {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}
    cluster.core.patch_namespaced_pod_status("judged", cluster.namespace, verdict)

    def when_patience_is_over():
        check = doctor(cluster.kubeconfig)["pending pods"]
        return len(check["items"]) >= 3 and check

    check = eventually(when_patience_is_over, "the unserved pods to be listed", 60)
    assert [item.split()[0] for item in check["items"]] == [
        f"{cluster.namespace}/{name}" for name in ("odd", "dead", "typo")
    ]
    assert check["advice"] == "Is 'podbirth' meant to be 'podberth'?"


def test_a_pod_that_waits_behind_expendable_pods_is_named(cluster, podberth):
    [node] = cluster.workers(1)
    spare = {"schedulerName": "default-scheduler", "priorityClassName": priority_class(cluster, -20)}
    cluster.create(build.pod("placeholder", cpu=cluster.cpu(1), nodeName=node, **spare))
    cluster.create(build.pod("web"))
    cluster.create(build.pod("too-large", cpu=cluster.cpu(2)))
    for name in ("web", "too-large"):
        cluster.wait_unschedulable(name)
    check = doctor(cluster.kubeconfig)["pending pods"]
    assert (check["status"], check["items"]) == ("problem", [f"{cluster.namespace}/web needs their room"])
    assert "--preempt expendable" in check["advice"]


def test_permissions_that_only_devices_need_give_a_warning(cluster, identities):
    objects = copy.deepcopy(shipped_rbac(cluster.namespace, DEFAULTS._replace(scheduler_name="by-hand")))
    rules = objects["ClusterRole"]["rules"]
    rules[:] = [rule for rule in rules if rule["apiGroups"] != ["resource.k8s.io"]]
    identities.grant(cluster.kubeconfig, objects)
    account = f"{cluster.namespace}/{objects['ServiceAccount']['metadata']['name']}"
    check = doctor(cluster.kubeconfig, "--scheduler-name=by-hand", "--service-account", account)["permissions"]
    assert (check["status"], check["summary"].endswith("only pods with device claims need")) == ("warning", True)


@only_on_the_followed_release
def test_a_device_that_two_claims_hold_is_a_problem(cluster):
    claims = cluster.resource("resource.k8s.io/v1", "ResourceClaim")
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    for name, device in {"first": "gpu-0", "second": "gpu-0", "third": "gpu-1"}.items():
        cluster.create(
            {"apiVersion": claims.group_version, "kind": claims.kind, "metadata": {"name": name}, "spec": spec}
        )
        result = {"request": "gpu", "driver": "gpu.example.com", "pool": "node", "device": device}
        status = {"status": {"allocation": {"devices": {"results": [result]}}}}
        claims.status.patch(status, name=name, namespace=cluster.namespace, content_type=MERGE_PATCH)
    check = doctor(cluster.kubeconfig)["devices"]
    [sentence] = check["items"]
    assert (check["status"], [word in sentence for word in ("gpu-0", "first", "second")]) == ("problem", [True] * 3)


@pytest.mark.parametrize(("version", "status"), [("v1.34.3", "ok"), ("v1.99.0-gke.1", "warning"), ("None", "warning")])
def test_a_release_that_podberth_does_not_know_gives_a_warning(version, status):
    assert check_version(version, "https://127.0.0.1").status == status


def test_a_bad_service_account_is_refused():
    done = run_command("doctor", "--service-account", "podberth")
    assert (done.returncode, done.stderr) == (
        2,
        "podberth: --service-account 'podberth' is not of the form NAMESPACE/NAME\n",
    )
