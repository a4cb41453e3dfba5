"""The pod templates inside objects of any kind, and how many pods the best-known operators make of each."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from scheduler.manifests.checks import OBJECT_NAME, Invalid, integer
from scheduler.manifests.defaults import Document, value_at
from scheduler.model.gang import MINIMUM_LABEL, NAME_LABEL


class Template(NamedTuple):
    path: str  # Such as `spec.replicatedJobs[0].template.spec.template`.
    body: Any  # With `metadata` and `spec`, if it is well formed.
    role: str = ""  # Tells the templates of one object apart.
    replicas: int | None = None  # None: podberth does not know this kind's controller.
    labels: dict[str, str] = {}  # noqa: RUF012 - never changed. The controller adds these, and they find its pods.
    unmodelled: str = ""  # What else the controller does to their placement.
    not_labels: dict[str, str] = {}  # noqa: RUF012 - never changed. A pod with one of these is another template's.


def templates_in(api_version: str, kind: str, document: Document) -> list[Template]:
    """Raises `Invalid` for a number of replicas that is none."""
    if known := _CONTROLLERS.get((api_version.partition("/")[0], kind)):
        return [template for template in known(document) if template.body is not None]
    return [found for key, value in document.items() if key not in _NO_TEMPLATES for found in _search(value, key, key)]


_NO_TEMPLATES = ("metadata", "status")


def _search(value: Any, path: str, role: str) -> Iterator[Template]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            name = value_at(item, "name") or value_at(item, "metadata.name")
            yield from _search(item, f"{path}[{index}]", name if isinstance(name, str) else f"{role}-{index}")
    elif isinstance(value, dict):
        key = path.rpartition(".")[2].lower()
        if _is_pod_spec(value.get("spec")) and ("template" in key or value.get("kind") == "Pod"):
            yield Template(path, value, role)
        elif _is_pod_spec(value) and key.endswith(("podspec", "template")):
            yield Template(path, {"spec": value}, role)
        else:
            for name, item in value.items():
                is_plain = name == "spec" or name.lower().endswith("template")
                yield from _search(item, f"{path}.{name}", role if is_plain else name)


def _is_pod_spec(value: Any) -> bool:
    """A policy's pattern, with `name: "*"`, looks like one but for its containers."""
    containers = value_at(value, "containers")
    return isinstance(containers, list) and any(
        OBJECT_NAME.fullmatch(str(item["name"])) if "name" in item else "image" in item
        for item in containers
        if isinstance(item, dict)
    )


def _count(holder: Any, path: str, default: int = 1) -> int:
    if (value := value_at(holder, path)) is None:
        return default
    try:
        integer(0)(value)
    except Invalid as fault:
        raise fault.under(path) from None
    return int(value)


def _members(document: Document, path: str) -> Iterator[tuple[str, Any]]:
    listed = value_at(document, path)
    return ((f"{path}[{index}]", item) for index, item in enumerate(listed if isinstance(listed, list) else ()))


def _exclusive(annotation: str, *holders: Any) -> str:
    given = [value_at(holder, "metadata.annotations") for holder in holders]
    return (
        f"exclusive placement ({annotation})" if any(isinstance(it, dict) and annotation in it for it in given) else ""
    )


def _rollout(document: Document) -> Iterator[Template]:
    yield Template("spec.template", value_at(document, "spec.template"), "", _count(document, "spec.replicas"))


def _job_set(document: Document) -> Iterator[Template]:
    for path, job in _members(document, "spec.replicatedJobs"):
        parallel = _count(job, "template.spec.parallelism")
        count = _count(job, "replicas") * min(parallel, _count(job, "template.spec.completions", parallel))
        role = str(value_at(job, "name"))
        yield Template(
            f"{path}.template.spec.template",
            value_at(job, "template.spec.template"),
            role,
            0 if value_at(document, "spec.suspend") else count,
            {"jobset.sigs.k8s.io/jobset-name": _name(document), "jobset.sigs.k8s.io/replicatedjob-name": role},
            _exclusive("alpha.jobset.sigs.k8s.io/exclusive-topology", document, value_at(job, "template")),
        )


def _leader_worker_set(document: Document) -> Iterator[Template]:
    groups, size = _count(document, "spec.replicas"), _count(document, "spec.leaderWorkerTemplate.size")
    leader, worker = (f"spec.leaderWorkerTemplate.{role}Template" for role in ("leader", "worker"))
    labels = {"leaderworkerset.sigs.k8s.io/name": _name(document)}
    unmodelled = _exclusive("leaderworkerset.sigs.k8s.io/exclusive-topology", document)
    first = {"leaderworkerset.sigs.k8s.io/worker-index": "0"} if value_at(document, leader) else {}
    yield Template(leader, value_at(document, leader), "leader", groups, labels | first, unmodelled)
    workers = groups * max(size - bool(first), 0)  # Without a template of its own, the leader is like a worker.
    yield Template(worker, value_at(document, worker), "worker", workers, labels, unmodelled, first)


def _ray_cluster(document: Document) -> Iterator[Template]:
    def template(path: str, group: Any, role: str, count: int) -> Template:
        labels = {"ray.io/cluster": _name(document), "ray.io/group": role}
        is_suspended = value_at(document, "spec.suspend") or value_at(group, "suspend")
        return Template(f"{path}.template", value_at(group, "template"), role, 0 if is_suspended else count, labels)

    yield template("spec.headGroupSpec", value_at(document, "spec.headGroupSpec"), "headgroup", 1)
    for path, group in _members(document, "spec.workerGroupSpecs"):
        wanted = max(_count(group, "replicas", 0), _count(group, "minReplicas", 0))
        count = min(wanted, _count(group, "maxReplicas", wanted)) * _count(group, "numOfHosts")
        yield template(path, group, str(value_at(group, "groupName")), count)


def _kubeflow_job(field: str) -> Callable[[Document], Iterator[Template]]:
    def templates(document: Document) -> Iterator[Template]:
        specs = value_at(document, f"spec.{field}")
        for name, spec in specs.items() if isinstance(specs, dict) else ():
            role = name.lower()
            labels = {"training.kubeflow.org/job-name": _name(document), "training.kubeflow.org/replica-type": role}
            count = 0 if value_at(document, "spec.runPolicy.suspend") else _count(spec, "replicas")
            yield Template(f"spec.{field}.{name}.template", value_at(spec, "template"), role, count, labels)

    return templates


def _volcano_job(document: Document) -> Iterator[Template]:
    """Its controller makes a PodGroup, for which the labels of a gang stand in."""
    tasks = list(_members(document, "spec.tasks"))
    of_tasks = sum(_count(task, "minAvailable", _count(task, "replicas", 0)) for _, task in tasks)
    gang = {NAME_LABEL: _name(document), MINIMUM_LABEL: str(_count(document, "spec.minAvailable", 0) or of_tasks or 1)}
    inherited = {field: value_at(document, f"spec.{field}") for field in ("schedulerName", "priorityClassName")}
    inherited = {"schedulerName": "volcano"} | {field: value for field, value in inherited.items() if value}
    unmodelled = "networkTopology" if value_at(document, "spec.networkTopology") else ""
    for index, (path, task) in enumerate(tasks):
        body, role = value_at(task, "template"), str(value_at(task, "name") or f"default{index}")
        metadata = value_at(body, "metadata") or {}
        own_labels = value_at(metadata, "labels") or {}
        if all(isinstance(it, dict) for it in (value_at(body, "spec"), metadata, own_labels)):
            body = {"metadata": metadata | {"labels": own_labels | gang}, "spec": inherited | body["spec"]}
        labels = {"volcano.sh/job-name": _name(document), "volcano.sh/task-spec": role}
        yield Template(f"{path}.template", body, role, _count(task, "replicas", 0), labels, unmodelled)


def _name(document: Document) -> str:
    return str(document["metadata"]["name"])


_CONTROLLERS: dict[tuple[str, str], Callable[[Document], Iterator[Template]]] = {
    ("argoproj.io", "Rollout"): _rollout,
    ("batch.volcano.sh", "Job"): _volcano_job,
    ("jobset.x-k8s.io", "JobSet"): _job_set,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _leader_worker_set,
    ("ray.io", "RayCluster"): _ray_cluster,
    ("kubeflow.org", "JAXJob"): _kubeflow_job("jaxReplicaSpecs"),
    ("kubeflow.org", "MPIJob"): _kubeflow_job("mpiReplicaSpecs"),
    ("kubeflow.org", "MXJob"): _kubeflow_job("mxReplicaSpecs"),
    ("kubeflow.org", "PaddleJob"): _kubeflow_job("paddleReplicaSpecs"),
    ("kubeflow.org", "PyTorchJob"): _kubeflow_job("pytorchReplicaSpecs"),
    ("kubeflow.org", "TFJob"): _kubeflow_job("tfReplicaSpecs"),
    ("kubeflow.org", "XGBoostJob"): _kubeflow_job("xgbReplicaSpecs"),
}
