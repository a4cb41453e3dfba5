"""What a run has met, and could not look into."""

from collections.abc import Iterator

from scheduler.forecast.admission.webhooks import Request, Webhooks
from scheduler.forecast.autoscalers import Autoscaler
from scheduler.forecast.change import Change
from scheduler.forecast.result import Origin, Unchecked
from scheduler.forecast.simulation import Simulation
from scheduler.model.groups import Namespace
from scheduler.model.labels import NAMESPACE_NAME
from scheduler.model.pod import KUBE_SCHEDULER
from scheduler.workloads.workload import WORKLOAD_KINDS

_POD_SECURITY = "pod-security.kubernetes.io/enforce"
# How a quota names its limits on workloads and devices, such as `count/deployments.apps`.
_NOT_COUNTED = (".apps", ".batch", ".resource.k8s.io", ".resource.k8s.io/devices")


def unchecked_in(run: Simulation, change: Change) -> Iterator[Unchecked]:
    for controller in run.controllers.values():
        yield from controller.unchecked()
    if run.api.claims.lacks_classes:
        message = "StorageClasses: the files hold none, so each new claim is taken to get a volume"
        yield Unchecked("missingKind", "StorageClass", message)
    if run.api.claims.lacks_claims:
        message = "PersistentVolumeClaims: the files hold none, so each volume is taken to be in reach of every node"
        yield Unchecked("missingKind", "PersistentVolumeClaim", message)
    for it in change.objects:
        if isinstance(it, Autoscaler) and not run.can_rescale(it.target):
            message = f"the limits of the autoscaler {it.name}: podberth does not know, or cannot scale, {it.target}"
            yield Unchecked("autoscaler", f"{it.namespace}/{it.name}", message)
    pods = [it.pod for it in run.api.placements.values() if it.origin is not Origin.WAITING and not it.pod.node_name]
    for name in sorted({pod.shape.scheduler_name for pod in pods} - {KUBE_SCHEDULER, *run.baseline.schedulers.names}):
        if not run.baseline.scheduler_names.why_unserved(name):
            yield Unchecked("scheduler", name, f"the scheduler {name}: its pods are placed by kube-scheduler's rules")
    yield from _admission(run, change)


def _admission(run: Simulation, change: Change) -> Iterator[Unchecked]:
    def labels_of(namespace: str) -> dict[str, str]:
        known = run.cluster.known(Namespace("", namespace, {}))
        return known.labels if known else {NAMESPACE_NAME: namespace}

    if configurations := sorted(run.cluster.records(Webhooks), key=lambda it: (it.kind, it.name)):
        requests = set(_requests(run, change))
        for it in configurations:
            if seen := sorted({r.resource for r in requests if it.sees(r, labels_of(r.namespace))}):
                acts = "change or refuse" if it.kind.startswith("Mutating") else "refuse"
                yield Unchecked("webhook", it.name, f"the {it.kind} {it.name}, which may {acts} {', '.join(seen)}")

    applied = [key for key, controller in run.controllers.items() if controller.has_new_template]
    for namespace in sorted({key.namespace for key in applied} | {pod.namespace for pod in change.pods}):
        if (level := labels_of(namespace).get(_POD_SECURITY, "privileged")) != "privileged":
            message = f"Pod Security: namespace {namespace} enforces the level {level}, and may refuse the new pods"
            yield Unchecked("podSecurity", namespace, message)
        for quota in run.baseline.quotas_in(namespace):
            if counts := sorted(name for name in quota.hard if name.endswith(_NOT_COUNTED)):
                message = f"the limit of quota {namespace}/{quota.name} on {', '.join(counts)}"
                yield Unchecked("quota", f"{namespace}/{quota.name}", message)


def _requests(run: Simulation, change: Change) -> Iterator[Request]:
    for placement in run.api.placements.values():
        if run.api.is_new(placement.pod):
            yield Request("CREATE", "", "pods", placement.pod.namespace, placement.pod.labels)
    for pod in change.evictions:
        yield Request("CREATE", "", "pods/eviction", pod.namespace)
    for key, controller in run.controllers.items():
        if controller.applied and (controller.is_changed or controller.stored):
            kind, operation = WORKLOAD_KINDS[key.kind], "UPDATE" if controller.stored else "CREATE"
            yield Request(operation, kind.api_version.rpartition("/")[0], kind.resource, key.namespace)
