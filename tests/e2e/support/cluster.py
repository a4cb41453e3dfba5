"""One test's view of a cluster, through the official client: a namespace of its own, and the nodes that it asks for."""

import contextlib
import secrets
from collections import Counter

import pytest
from kubernetes import client, config, dynamic
from kubernetes.client.exceptions import ApiException
from kubernetes.utils import parse_quantity

from scheduler.sandbox import kubelet
from tests.e2e.support import build
from tests.e2e.support.waiting import eventually

MERGE_PATCH = "application/merge-patch+json"
CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
LIFECYCLE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
CORDON_TAINT = "node.kubernetes.io/unschedulable:NoSchedule"
# Admission reads these from a cache, and refuses a pod that names one which it has yet to see.
_NAMED_BY_PODS = {"PriorityClass": "priorityClassName"}


class Cluster:
    """`plane` is the `ControlPlane`, or None for a cluster with real nodes, which are borrowed and put back."""

    def __init__(self, kubeconfig, discovery_cache, plane=None):
        self.kubeconfig = kubeconfig
        self.plane = plane
        self.client = config.new_client_from_config(str(kubeconfig), persist_config=False)
        self.core = client.CoreV1Api(self.client)
        self.apps = client.AppsV1Api(self.client)
        self.dynamic = dynamic.DynamicClient(self.client, cache_file=str(discovery_cache))
        self._created = []
        self._borrowed = [] if plane else self.resource("v1", "Node").get().to_dict()["items"]
        self._has_controllers = plane is None or plane.controller_manager
        self.namespace = self.add_namespace()

    # Any object

    def resource(self, api_version, kind):
        return self.dynamic.resources.get(api_version=api_version, kind=kind)

    def create(self, manifest):
        """Create an object, by default in the test's namespace. It is deleted after the test."""
        resource = self.resource(manifest["apiVersion"], manifest["kind"])
        namespace = manifest["metadata"].get("namespace", self.namespace) if resource.namespaced else None
        created = resource.create(manifest, namespace=namespace)
        self._created.append((resource, namespace, created.metadata.name))
        if field := _NAMED_BY_PODS.get(manifest["kind"]):
            eventually(
                lambda: self._admits(build.pod("trial", **{field: created.metadata.name})), "admission to see it"
            )
        return created

    def _admits(self, pod):
        with contextlib.suppress(dynamic.exceptions.ForbiddenError):
            return self.resource("v1", "Pod").create(pod, namespace=self.namespace, dry_run="All")

    def add_namespace(self, labels=None):
        name = f"test-{secrets.token_hex(4)}"
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}})
        if self._has_controllers:
            eventually(lambda: self.core.list_namespaced_service_account(name).items, "the default service account")
        return name

    def events(self, reason, name=None):
        selector = f"reason={reason}" + (f",involvedObject.name={name}" if name else "")
        return self.core.list_namespaced_event(self.namespace, field_selector=selector).items

    # Nodes

    def workers(self, count):
        """The names of `count` plain nodes, the only ones that take pods. Works on every kind of cluster."""
        if self.plane:
            return self.add_nodes(*(build.node(f"node-{number}") for number in range(1, count + 1)))
        names = [node.metadata.name for node in self._worker_nodes()]
        if len(names) < count:
            pytest.skip(f"needs {count} worker nodes")
        self.cordon(*names[count:])
        return names[:count]

    def cpu(self, share):
        """A request for this share of the CPU that a worker has free for tests. Call `workers` first."""
        free = {node.metadata.name: parse_quantity(node.status.allocatable["cpu"]) for node in self._worker_nodes()}
        for pod in self.core.list_pod_for_all_namespaces(field_selector="metadata.namespace=kube-system").items:
            if pod.spec.node_name in free:
                requests = (one.resources.requests or {} for one in pod.spec.containers)
                free[pod.spec.node_name] -= sum(parse_quantity(one.get("cpu", 0)) for one in requests)
        return f"{int(int(min(free.values()) * 1000) * share)}m"

    def add_nodes(self, *manifests):
        """Create nodes, wait until they are Ready and return their names. Skips the test where nodes are real."""
        self.needs_stand_in()
        names = [self.create(manifest).metadata.name for manifest in manifests]
        for manifest, name in zip(manifests, names, strict=True):
            is_served = kubelet.ANNOTATION not in manifest["metadata"].get("annotations", {})
            if self.plane.kubelet and is_served:
                self.wait_until_up(name)
        return names

    def patch_node(self, name, patch):
        self.resource("v1", "Node").patch(patch, name=name, content_type=MERGE_PATCH)

    def cordon(self, *names):
        self._set_unschedulable(names, True)

    def uncordon(self, *names):
        self._set_unschedulable(names, False)

    def label(self, name, labels):
        """A value of None removes the label."""
        self.patch_node(name, {"metadata": {"labels": labels}})

    def taints(self, name):
        return [
            f"{one.key}{f'={one.value}' if one.value else ''}:{one.effect}"
            for one in self.core.read_node(name).spec.taints or []
        ]

    def taint(self, name, text):
        """Add a taint in kubectl's notation, in place of any with the same key and effect."""
        self._replace_taint(name, build.taint(text), [build.taint(text)])

    def untaint(self, name, text):
        self._replace_taint(name, build.taint(text), [])

    def take_down(self, name):
        """The node turns unreachable. As in any cluster, it gets the NoExecute taint only while another is Ready."""
        self.needs_stand_in()
        self.patch_node(name, {"metadata": {"annotations": {kubelet.ANNOTATION: kubelet.DOWN}}})
        eventually(lambda: "node.kubernetes.io/unreachable:NoSchedule" in self.taints(name), f"{name} to be tainted")

    def bring_up(self, name):
        self.patch_node(name, {"metadata": {"annotations": {kubelet.ANNOTATION: None}}})
        self.wait_until_up(name)

    def wait_until_up(self, name, timeout=30):
        def is_up():
            node = self.core.read_node(name)
            ready = condition(node, "Ready")
            is_tainted = any(one.key in LIFECYCLE_TAINTS for one in node.spec.taints or [])
            return ready and ready.status == "True" and not (is_tainted and self._has_controllers)

        eventually(is_up, f"{name} to be Ready", timeout)

    def needs_stand_in(self):
        if not self.plane:
            pytest.skip("needs the sandbox's stand-in nodes")

    # Pods. `app` is the label that `build.pod` and `build.deployment` set to their name.

    def pod(self, name):
        """The pod, also while it terminates; None once it is gone."""
        found = self.core.list_namespaced_pod(self.namespace, field_selector=f"metadata.name={name}").items
        return found[0] if found else None

    def pods(self, app=None):
        """The pods that are not terminating, nor refused by a kubelet that had yet to see its node's new label."""
        found = self.core.list_namespaced_pod(self.namespace, label_selector=f"app={app}" if app else "").items
        return [pod for pod in found if not pod.metadata.deletion_timestamp and not self._came_too_soon(pod)]

    def _came_too_soon(self, pod):
        """Whether it was refused for a selector that its node does meet. Any other refusal shows a wrong Binding."""
        if pod.status.reason != "NodeAffinity":
            return False
        labels = self.core.read_node(pod.spec.node_name).metadata.labels
        affinity = pod.spec.affinity and pod.spec.affinity.node_affinity
        required = affinity and affinity.required_during_scheduling_ignored_during_execution
        return (pod.spec.node_selector or {}).items() <= labels.items() and all(
            it.operator == "In" and labels.get(it.key) in it.values
            for term in (required.node_selector_terms if required else ())
            for it in term.match_expressions or ()
        )

    def placement(self, app=None):
        """How many pods each node has. The unbound ones count under None."""
        return Counter(pod.spec.node_name for pod in self.pods(app))

    def is_evicted(self, name):
        pod = self.pod(name)
        return pod is None or pod.metadata.deletion_timestamp is not None

    def wait_bound(self, app, count=1, timeout=30):
        """Wait until the app has exactly `count` pods, all bound, and return their placement."""
        pods = self._wait_for_pods(app, count, lambda pod: pod.spec.node_name, "bound", timeout)
        return Counter(pod.spec.node_name for pod in pods)

    def wait_running(self, app, count=1, timeout=60):
        return self._wait_for_pods(app, count, lambda pod: pod.status.phase == "Running", "Running", timeout)

    def wait_able_to_linger(self, app):
        """For a pod that `lingers`: the stand-in never starts it, and on a real node it lingers only once started."""
        (self.wait_bound if self.plane else self.wait_running)(app)

    def wait_unschedulable(self, app, count=1, timeout=30):
        """Wait until the app has exactly `count` pods, all marked Unschedulable, and return the messages."""

        def is_unschedulable(pod):
            scheduled = condition(pod, "PodScheduled")
            return scheduled and (scheduled.status, scheduled.reason) == ("False", "Unschedulable")

        pods = self._wait_for_pods(app, count, is_unschedulable, "Unschedulable", timeout)
        return [condition(pod, "PodScheduled").message for pod in pods]

    def wait_evicted(self, name, timeout=30):
        eventually(lambda: self.is_evicted(name), f"{name} to be evicted", timeout)

    def delete_pod(self, name):
        self.core.delete_namespaced_pod(name, self.namespace, grace_period_seconds=0)

    # Cleaning up

    def clean_up(self):
        """Leave no pod, node or other object behind that the next test could notice."""
        namespaces = [name for resource, _, name in self._created if resource.kind == "Namespace"]
        for name in namespaces:  # First, since a terminating namespace admits no new pod.
            with _unless_gone():
                self.core.delete_namespace(name)
        for resource, namespace, name in reversed(self._created):
            if resource.kind not in ("Namespace", "Pod"):
                with _unless_gone():
                    resource.delete(name, namespace)
        for name in namespaces:
            eventually(lambda name=name: self._purge_pods(name), f"the pods in {name} to go")
        for original in self._borrowed:
            self._restore_node(original)
        if self.plane:
            self.core.delete_collection_node()
        self._delete_leases()
        self.client.close()

    def _delete_leases(self):
        """A killed podberth still holds its Lease. On a real cluster, those outside `default` are other programs'."""
        leases = client.CoordinationV1Api(self.client)
        for namespace in {lease.metadata.namespace for lease in leases.list_lease_for_all_namespaces().items}:
            if namespace == "default" or (self.plane and not namespace.startswith("kube-")):
                leases.delete_collection_namespaced_lease(namespace)

    def _purge_pods(self, namespace):
        pods = self.resource("v1", "Pod")
        left = pods.delete(namespace=namespace, field_selector="metadata.name!=", grace_period_seconds=0).items
        for pod in left:
            if pod.metadata.finalizers:
                with _unless_gone():
                    patch = {"metadata": {"finalizers": None}}
                    pods.patch(patch, name=pod.metadata.name, namespace=namespace, content_type=MERGE_PATCH)
        return not left

    def _worker_nodes(self):
        return self.core.list_node(label_selector=f"!{CONTROL_PLANE_LABEL}").items

    def _set_unschedulable(self, names, value):
        for name in names:
            self.patch_node(name, {"spec": {"unschedulable": value}})
        for name in names if self._has_controllers else ():
            eventually(lambda name=name: (CORDON_TAINT in self.taints(name)) == value, f"the taints of {name}")

    def _restore_node(self, original):
        name = original["metadata"]["name"]
        now = self.resource("v1", "Node").get(name).to_dict()["metadata"]
        metadata = {key: dict.fromkeys(now[key]) | original["metadata"][key] for key in ("labels", "annotations")}
        spec = {field: original["spec"].get(field) for field in ("taints", "unschedulable")}
        self.patch_node(name, {"metadata": metadata, "spec": spec})

    def _replace_taint(self, name, old, new):
        def attempt():
            node = self.resource("v1", "Node").get(name).to_dict()
            taints = node["spec"].get("taints", [])
            kept = [one for one in taints if (one["key"], one["effect"]) != (old["key"], old["effect"])]
            version = {"resourceVersion": node["metadata"]["resourceVersion"]}
            with contextlib.suppress(dynamic.exceptions.ConflictError):
                self.patch_node(name, {"metadata": version, "spec": {"taints": kept + new}})
                return True

        eventually(attempt, f"the taints of {name} to be written")

    def _wait_for_pods(self, app, count, check, state, timeout):
        def settled():
            pods = self.pods(app)
            return len(pods) == count and all(map(check, pods)) and pods

        return eventually(settled, f"{count} pod(s) of {app} to be {state}", timeout)


def condition(item, kind):
    """The pod's or node's condition of this type, or None."""
    return next((one for one in item.status.conditions or [] if one.type == kind), None)


@contextlib.contextmanager
def _unless_gone():
    try:
        yield
    except ApiException as error:
        if error.status != 404:
            raise
