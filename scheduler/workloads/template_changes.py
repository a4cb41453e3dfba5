"""Whether applying a manifest changes its workload's pod template, and so starts a rollout."""

from collections.abc import Collection

from scheduler.manifests.apply.canonical import canonical
from scheduler.manifests.defaults import value_at
from scheduler.model.pod import Pod
from scheduler.workloads.owners import TEMPLATE_HASH, is_daemon
from scheduler.workloads.workload import Workload


def canonical_template(workload: Workload) -> object:
    """Equal for a template as it was typed, as the API server stores it, and as a ReplicaSet has it."""
    template = canonical(value_at(workload.document, workload.template_path))
    (value_at(template, "metadata.labels") or {}).pop(TEMPLATE_HASH, None)
    return template


def is_made_from(pods: Collection[Pod], workload: Workload) -> bool:
    """Whether the template would make pods like these. All that there is to go on without the stored workload."""
    made = workload.pod()
    labels = value_at(workload.document, f"{workload.template_path}.metadata.labels") or {}
    return all(_needs(pod) == _needs(made) and labels.items() <= pod.labels.items() for pod in pods)


def _needs(pod: Pod) -> tuple[object, ...]:
    shape = pod.shape
    tolerations = {item for item in shape.tolerations if not item.key.startswith("node.kubernetes.io/")}
    nodes = shape.nodes.selector if is_daemon(pod) else shape.nodes
    claims = [claim.name.removeprefix(f"{pod.name}-").removesuffix(f"-{pod.name}") for claim in pod.claims]
    terms = [[term.topology_key for term in side] for side in (shape.affinity, shape.anti_affinity, shape.spread)]
    return shape.scheduler_name, shape.demand, shape.images, shape.ports, tolerations, nodes, terms, sorted(claims)
