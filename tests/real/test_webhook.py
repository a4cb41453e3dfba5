"""The webhook behind the chart's Service, beside kube-scheduler and the built-in taint controller."""

import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.support import build
from tests.e2e.support.podberth import run_command
from tests.e2e.support.waiting import consistently, eventually

SCHEDULERS = {"ours": "podberth", "theirs": "default-scheduler"}


def contend(cluster, is_done):
    """Keep the workers full and both schedulers with pods waiting, and end pod after pod. Counts those that ran."""
    cluster.workers(3)
    cpu, numbers, ran = cluster.cpu(0.4), itertools.count(), Counter()
    while not is_done():
        pods = cluster.pods()
        assert not [(pod.metadata.name, pod.status.reason) for pod in pods if pod.status.phase == "Failed"]
        waiting = Counter(pod.metadata.labels["app"] for pod in pods if not pod.spec.node_name)
        for app in [app for app in SCHEDULERS if waiting[app] < 2]:
            spec = {"schedulerName": SCHEDULERS[app], "terminationGracePeriodSeconds": 1}
            cluster.create(build.pod(f"{app}-{next(numbers)}", labels={"app": app}, cpu=cpu, **spec))
        running = [pod for pod in pods if pod.status.phase == "Running"]
        if len(running) > 3 and len(waiting) == 2:
            oldest = min(running, key=lambda pod: pod.status.start_time)
            cluster.core.delete_namespaced_pod(oldest.metadata.name, cluster.namespace)
            ran[oldest.metadata.labels["app"]] += 1
        time.sleep(0.3)
    return ran


def test_no_kubelet_refuses_a_pod_across_an_upgrade_and_a_renewal(cluster, installed):
    def upgrade_and_renew():
        time.sleep(15)
        installed.upgrade("webhook.certificateSeconds=45")
        for replica in installed.replicas():
            eventually(
                lambda pod=replica: len(installed.logged("webhook certificate renewed", pod)) > 1, "renewals", 90
            )

    with ThreadPoolExecutor(1) as thread:
        upgrade = thread.submit(upgrade_and_renew)
        ran = contend(cluster, upgrade.done)
        upgrade.result()
    print(ran, installed.logged("refused another scheduler"), installed.logged("webhook not called"))
    assert min(ran[app] for app in SCHEDULERS) >= 0.3 * ran.total() > 6
    assert installed.metric("podberth_webhook_called") == 1
    assert installed.metric("podberth_webhook_reviews_total") > 0


@pytest.mark.parametrize("fault", ["killed", "cut off"])
def test_the_brake_holds_the_built_in_controller_when_the_leader_is_lost(cluster, installed, machines, fault):
    installed.upgrade("evictBrake=1")
    workers, leader = cluster.workers(3), installed.leader()
    nodes = [name for name in workers if name != leader.spec.node_name][:2]
    for name, copy in itertools.product(nodes, range(4)):
        cluster.create(build.pod(f"{name}-{copy}", labels={"app": "web"}, nodeName=name))
    cluster.wait_running("web", 8)
    installed.forget_the_brake()
    if fault == "killed":
        machines.podberth_process(leader).kill()
    else:
        machines.cut(leader.spec.node_name)
    for name in nodes:
        cluster.taint(name, "oops:NoExecute")
    eventually(lambda: len(cluster.pods("web")) <= 4, "one node to be cleared", 60)
    consistently(lambda: list(cluster.placement("web").values()) == [4], "the other node's pods staying", 10)
    for name in nodes:
        cluster.untaint(name, "oops:NoExecute")
    assert run_command("resume", "--yes", kubeconfig=cluster.kubeconfig).returncode == 0


def test_an_uninstall_leaves_no_webhook_and_the_last_release_upgrades(cluster, installed):
    configurations = cluster.resource("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
    assert len(configurations.get().items) == 1
    installed.uninstall()
    assert not configurations.get().items

    installed.install_last_release()
    assert run_command("pause", kubeconfig=cluster.kubeconfig).returncode == 0
    installed.upgrade_to_this_one()
    checks = installed.doctor()
    assert (checks["webhook"]["status"], checks["holds"]["status"]) == ("ok", "problem")
    assert run_command("resume", "--yes", kubeconfig=cluster.kubeconfig).returncode == 0
