"""The chart, the plain manifests and the monitoring stack on the real API server. No container runs."""

import json

from deploy.render import CHART
from tests.e2e.support import build
from tests.e2e.support.cluster import CONTROL_PLANE_LABEL
from tests.e2e.support.podberth import run_command
from tests.e2e.support.tools import run_tool
from tests.e2e.support.waiting import eventually

DEPLOY = CHART.parent
RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


def running_replicas(cluster, namespace):
    def settled():
        pods = cluster.core.list_namespaced_pod(namespace, label_selector="app.kubernetes.io/name=podberth").items
        return [pod.status.phase for pod in pods] == ["Running"] * 2 and pods

    return eventually(settled, "two replicas to run", 60)


def doctor(cluster):
    report = json.loads(run_command("doctor", "-o", "json", kubeconfig=cluster.kubeconfig).stdout)
    return {check["check"]: check for check in report["checks"]}


def test_the_chart_and_the_plain_manifests_install_where_pod_security_is_restricted(private_cluster):
    cluster = private_cluster(stock_scheduler=True)
    workers = cluster.workers(3)
    master = build.node("master", labels={CONTROL_PLANE_LABEL: ""}, taints=[f"{CONTROL_PLANE_LABEL}:NoSchedule"])
    cluster.add_nodes(master)
    namespace = cluster.add_namespace(RESTRICTED)

    def helm(*arguments):
        return run_tool("helm", cluster.kubeconfig, f"--namespace={namespace}", *arguments)

    assert "WARNING" not in helm("install", "podberth", CHART)
    pods = running_replicas(cluster, namespace)
    assert len({pod.spec.node_name for pod in pods} & set(workers)) == 2
    assert {(pod.spec.scheduler_name, pod.spec.priority) for pod in pods} == {("default-scheduler", 1_000_000_000)}
    assert doctor(cluster)["permissions"]["summary"].startswith(f"service account {namespace}/podberth has all")

    values = "--set=evict=all,respectPdb=true,config.profiles[0].schedulerName=podberth"
    assert "BEFORE you uninstall" in helm("upgrade", "podberth", CHART, values)
    eventually(
        lambda: all("--evict=all" in pod.spec.containers[0].args for pod in running_replicas(cluster, namespace))
    )
    nodes = [pod.spec.node_name for pod in running_replicas(cluster, namespace)]
    assert nodes.count("master") == 1

    def cluster_wide_objects():
        kinds, release = "clusterroles,clusterrolebindings,priorityclasses", "app.kubernetes.io/instance=podberth"
        return run_tool("kubectl", cluster.kubeconfig, "get", kinds, "-oname", "-l", release).split()

    assert len(cluster_wide_objects()) == 3
    helm("uninstall", "podberth")
    assert not cluster_wide_objects()

    run_tool("kubectl", cluster.kubeconfig, "apply", "-k", DEPLOY / "manifests")
    assert len({pod.spec.node_name for pod in running_replicas(cluster, "podberth")}) == 2

    stack = run_tool(
        "kubectl", cluster.kubeconfig, "kustomize", "--load-restrictor=LoadRestrictionsNone", DEPLOY / "monitoring"
    )
    run_tool("kubectl", cluster.kubeconfig, "apply", "-f", "-", stdin=stack)
    run_tool(
        "kubectl", cluster.kubeconfig, "-n", "podberth", "wait", "deployments", "--all", "--for=condition=Available"
    )
