"""The chart, its policies, the plain manifests and the monitoring stack on the real API server. No container runs."""

import subprocess

import pytest
from kubernetes.client.exceptions import ApiException

from deploy.render import CHART
from deploy.tools import tool
from scheduler.sandbox.control_plane import ControlPlane
from tests.e2e.conftest import EXTERNAL_KUBECONFIG
from tests.e2e.support import build
from tests.e2e.support.cluster import CONTROL_PLANE_LABEL, Cluster
from tests.e2e.support.podberth import doctor
from tests.e2e.support.tools import run_tool
from tests.e2e.support.versions import IS_THE_FOLLOWED_RELEASE, only_on_the_followed_release
from tests.e2e.support.waiting import consistently, eventually

DEPLOY = CHART.parent
RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
MASTER = build.node("master", labels={CONTROL_PLANE_LABEL: ""}, taints=[f"{CONTROL_PLANE_LABEL}:NoSchedule"])
MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)


@pytest.fixture(scope="module")
def managed_plane():
    """Like a managed cluster's: kube-scheduler and the built-in taint controller both run."""
    if EXTERNAL_KUBECONFIG:
        pytest.skip("needs the sandbox")
    flags = MUTATING_POLICIES if IS_THE_FOLLOWED_RELEASE else ()
    with ControlPlane(stock_scheduler=True, builtin_taint_eviction=True, api_server_flags=flags) as plane:
        yield plane


@pytest.fixture
def cluster(managed_plane):
    view = Cluster(managed_plane.kubeconfig, managed_plane.folder / "discovery.json", managed_plane)
    yield view
    view.clean_up()


@pytest.fixture
def helm(cluster):
    """Runs a command on the release `podberth`, in the test's namespace. It is uninstalled afterwards."""

    def run(command, *arguments):
        return run_tool("helm", cluster.kubeconfig, f"--namespace={cluster.namespace}", command, "podberth", *arguments)

    yield run
    run("uninstall", "--ignore-not-found")


def running_replicas(cluster, namespace, flag="run"):
    def settled():
        pods = cluster.core.list_namespaced_pod(namespace, label_selector="app.kubernetes.io/name=podberth").items
        pods = [pod for pod in pods if not pod.metadata.deletion_timestamp]
        states = [(pod.status.phase, flag in pod.spec.containers[0].args) for pod in pods]
        return states == [("Running", True)] * 2 and pods

    return eventually(settled, f"two replicas to run with {flag}", 60)


def test_the_chart_installs_upgrades_past_dead_nodes_and_leaves_nothing(cluster, helm):
    workers, namespace = cluster.workers(3), cluster.namespace
    cluster.add_nodes(MASTER)
    cluster.core.patch_namespace(namespace, {"metadata": {"labels": RESTRICTED}})

    assert "WARNING" not in helm("install", CHART)
    pods = running_replicas(cluster, namespace)
    assert len({pod.spec.node_name for pod in pods} & set(workers)) == 2
    assert {(pod.spec.scheduler_name, pod.spec.priority) for pod in pods} == {("default-scheduler", 1_000_000_000)}
    assert doctor(cluster.kubeconfig)["permissions"]["summary"].startswith(
        f"service account {namespace}/podberth has all"
    )
    cluster.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "podberth"}})

    helm("upgrade", CHART, "--set=nodeSelector.pool=absent")
    checks = eventually(lambda: (found := doctor(cluster.kubeconfig))["rollout"]["items"] and found, "a stuck rollout")
    assert (checks["deployment"]["status"], checks["rollout"]["status"]) == ("ok", "problem")
    assert "has no node: 0/4 nodes are available" in checks["rollout"]["items"][0]

    for node in workers[:2]:
        cluster.take_down(node)
    cluster.taint(workers[2], "oops:NoExecute")
    values = "--set=evict=all,respectPdb=true,config.profiles[0].schedulerName=podberth"
    assert "BEFORE you uninstall" in helm("upgrade", CHART, values)
    assert {pod.spec.node_name for pod in running_replicas(cluster, namespace, "--evict=all")} == {"master", workers[2]}
    eventually(lambda: doctor(cluster.kubeconfig)["rollout"]["status"] == "ok", "doctor to see the rollout end")

    def what_is_left():
        kinds = "clusterroles,clusterrolebindings,priorityclasses,flowschemas,leases,validatingwebhookconfigurations"
        names = run_tool("kubectl", cluster.kubeconfig, "get", kinds, "-oname", "-n", namespace).split()
        return [name for name in names if "/podberth" in name]

    assert len(what_is_left()) == 7
    helm("uninstall")
    assert what_is_left() == []


def test_its_requests_get_the_priority_levels_of_kube_scheduler(cluster, helm):
    helm("install", CHART, "--set=replicas=0")
    levels = cluster.resource("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration").get().items
    names = {level.metadata.uid: level.metadata.name for level in levels}

    def level_of(verb, path):
        headers = {"Impersonate-User": f"system:serviceaccount:{cluster.namespace}:podberth"}
        try:
            reply = cluster.dynamic.request(verb, path, header_params=headers, serialize=False).headers
        except ApiException as refusal:
            reply = refusal.headers
        return names[reply["X-Kubernetes-Pf-Prioritylevel-Uid"]]

    lease = f"/apis/coordination.k8s.io/v1/namespaces/{cluster.namespace}/leases/podberth"
    eventually(lambda: level_of("get", lease) == "leader-election", "the Lease's level")
    eventually(lambda: level_of("get", "/api/v1/nodes") == "workload-high", "the level of the rest")
    assert level_of("delete", f"/api/v1/namespaces/{cluster.namespace}/pods/absent") == "workload-high"


def test_the_guard_refuses_a_persons_taint_and_a_dead_node_is_still_cleared(cluster, helm):
    first, dead, _ = nodes = cluster.workers(3)
    cluster.taint(first, "old=1:NoExecute")
    tolerations = [build.toleration("old"), build.toleration("node.kubernetes.io/unreachable", seconds=1)]
    for node in nodes:
        cluster.create(build.pod(node, nodeName=node, tolerations=tolerations))
    helm(
        "install",
        CHART,
        "--set=replicas=0,taintGuard.enabled=true,taintGuard.exemptUsers={o'neil},taintGuard.exemptGroups={sre}",
    )

    def refusal(*arguments):
        argv = [tool("kubectl"), f"--kubeconfig={cluster.kubeconfig}", "taint", "nodes", *arguments]
        return subprocess.run(argv, capture_output=True, text=True).stderr

    def is_allowed(taints, user="admin", groups=("system:masters",)):
        headers = {"Impersonate-User": user, "Impersonate-Group": groups[0]}
        patch = {"spec": {"taints": [build.taint(text) for text in taints]}}
        try:
            cluster.core.patch_node(first, patch, dry_run="All", _headers=headers)
        except ApiException as error:
            assert "podberth plan" in error.body
            return False
        return True

    eventually(lambda: not is_allowed(["oops:NoExecute"]), "the guard to hold")
    message = refusal("--all", "oops=true:NoExecute")
    for node in nodes:
        assert f"`podberth plan {node} --taint oops=true:NoExecute`" in message
        assert f"`kubectl taint node {node} oops=true:NoSchedule --overwrite`" in message
    consistently(lambda: len(cluster.pods()) == 3, "every pod staying", 0.5)

    assert not is_allowed(["old=2:NoExecute"])
    assert not is_allowed(["oops:NoSchedule", "oops:NoExecute"])  # Both in one step is no second thought.
    assert not is_allowed(["oops:NoExecute"], "system:admin")
    assert is_allowed([]) and is_allowed(["old=1:NoExecute", "new:NoSchedule"])
    for user in (
        "o'neil",
        "cluster-autoscaler",
        "system:serviceaccount:karpenter:karpenter",
        "system:kube-controller-manager",
    ):
        assert is_allowed(["oops:NoExecute"], user), user
    assert not refusal(
        first, "oops:NoExecute", "--dry-run=server", "--as=ann", "--as-group=sre", "--as-group=system:masters"
    )

    cluster.take_down(dead)
    cluster.wait_evicted(dead)
    cluster.taint(first, "meant:NoSchedule")
    assert not is_allowed(["meant:NoSchedule", "meant=typo:NoExecute"])
    cluster.taint(first, "meant:NoExecute")
    cluster.wait_evicted(first)


@only_on_the_followed_release
def test_a_labelled_namespace_is_adopted(cluster, helm):
    helm("install", CHART, "--set=replicas=0,adoptNamespaces.enabled=true")
    ours, others = (cluster.add_namespace({"podberth/adopt": name}) for name in ("podberth", "another-release"))

    def scheduler_of(namespace, **options):
        pod = build.pod("web", **{"schedulerName": None} | options)
        return cluster.core.create_namespaced_pod(namespace, pod, dry_run="All").spec.scheduler_name

    eventually(lambda: scheduler_of(ours) == "podberth", "the policy to hold")
    assert scheduler_of(ours, schedulerName="volcano") == "volcano"
    assert {
        scheduler_of(cluster.namespace),
        scheduler_of(others),
        scheduler_of(ours, labels={"app.kubernetes.io/name": "podberth"}),
        scheduler_of(ours, labels={"podberth/adopt": "false"}),
        scheduler_of(ours, annotations={"kubernetes.io/config.mirror": "x"}, nodeName="node"),
    } == {"default-scheduler"}


def test_the_plain_manifests_and_the_monitoring_stack_apply(cluster):
    def kubectl(*arguments, **options):
        return run_tool("kubectl", cluster.kubeconfig, *arguments, **options)

    cluster.workers(2)
    cluster.add_nodes(MASTER)
    kubectl("apply", "-k", DEPLOY / "manifests")
    assert len({pod.spec.node_name for pod in running_replicas(cluster, "podberth")}) == 2
    kubectl(
        "apply", "-f", "-", stdin=kubectl("kustomize", "--load-restrictor=LoadRestrictionsNone", DEPLOY / "monitoring")
    )
    kubectl("-n", "podberth", "wait", "deployments", "--all", "--for=condition=Available")
    kubectl("delete", "-k", DEPLOY / "manifests", "--wait=false")
