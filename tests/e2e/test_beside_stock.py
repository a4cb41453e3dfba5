"""podberth on an ordinary cluster: the stock scheduler leads under its own Lease, and the taint controller is on."""

import json
import signal

from tests.e2e.support import build
from tests.e2e.support.podberth import run_command
from tests.e2e.support.waiting import eventually

STOCK = {"schedulerName": "default-scheduler"}


def test_each_keeps_working(private_cluster, start_podberth):
    cluster = private_cluster(builtin_taint_eviction=True)
    cluster.plane.start_stock_scheduler(flags=["--leader-elect=true"])
    first, second = cluster.workers(2)
    leases = cluster.resource("coordination.k8s.io/v1", "Lease")
    # In the stock scheduler's own namespace, where a mix-up of Leases would be possible.
    admin = {"token": cluster.plane.admin_token}
    podberth = start_podberth(kubeconfig=cluster.plane.write_kubeconfig("system", admin, namespace="kube-system"))

    cluster.create(build.deployment("ours", 4, cpu="400m"))
    cluster.wait_bound("ours", 4)
    cluster.create(build.deployment("theirs", 4, cpu="400m", **STOCK))
    assert set(cluster.wait_bound("theirs", 4)) == {first, second}
    stock_holder = leases.get("kube-scheduler", "kube-system").spec.holderIdentity

    cluster.create(build.pod("large", cpu="3"))  # It would fit, but for the other scheduler's pods.
    assert "Insufficient cpu" in cluster.wait_unschedulable("large")[0]
    cluster.delete_pod("large")

    # The built-in controller never moves a deadline, so only podberth can evict this pod in time.
    patient = [build.toleration("drain", seconds=3600)]
    for name, scheduler in {"our-patient": {}, "their-patient": STOCK}.items():
        cluster.create(build.pod(name, nodeName=first, tolerations=patient, **scheduler))
    cluster.taint(first, "drain:NoExecute")
    eventually(lambda: cluster.placement("ours") == cluster.placement("theirs") == {second: 4}, "both to move")
    for name in ("their-patient", "our-patient"):
        seconds = [{"op": "replace", "path": "/spec/tolerations/0/tolerationSeconds", "value": 1}]
        cluster.core.patch_namespaced_pod(name, cluster.namespace, seconds)
    podberth.wait_for_log("evicted", pod=f"{cluster.namespace}/our-patient")
    assert not cluster.is_evicted("their-patient")
    cluster.delete_pod("their-patient")  # Or doctor would, in a few seconds, report it as overdue.

    handled = [entry["pod"] for event in ("bound", "evicted") for entry in podberth.logged(event)]
    assert not [pod for pod in handled if "/their" in pod]
    report = json.loads(run_command("doctor", "-o", "json", kubeconfig=cluster.kubeconfig).stdout)
    assert "is at work" in next(check["summary"] for check in report["checks"] if check["check"] == "eviction")

    assert podberth.child.stop(signal.SIGTERM) == 0
    stock = leases.get("kube-scheduler", "kube-system")
    assert (stock.spec.holderIdentity, stock.spec.leaseTransitions or 0) == (stock_holder, 0)
    assert [entry.manager for entry in stock.metadata.managedFields] == ["kube-scheduler"]
    cluster.create(build.pod("after", **STOCK))
    assert cluster.wait_bound("after") == {second: 1}
