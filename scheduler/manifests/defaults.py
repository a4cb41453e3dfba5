"""What the API server fills in by itself, as far as placement can tell. Documents are changed in place."""

from collections.abc import Iterator
from typing import Any

from scheduler.model.quantity import CPU, MEMORY, thousandths
from scheduler.model.wire import PREFERRED, REQUIRED

Document = dict[str, Any]


def value_at(document: Any, path: str) -> Any:
    for key in path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def containers_of(spec: Document) -> Iterator[tuple[str, Document]]:
    for group in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(group, ())):
            yield f"{group}[{index}]", container


def default_node(node: Document) -> None:
    status = node.get("status")
    if isinstance(status, dict) and "allocatable" not in status and "capacity" in status:
        status["allocatable"] = status["capacity"]


def default_pod_spec(spec: Document) -> None:
    """The defaults that come before admission."""
    for _, container in containers_of(spec):
        if limits := container.get("resources", {}).get("limits"):
            container["resources"]["requests"] = limits | container["resources"].get("requests", {})
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
    if not spec.get("schedulerName"):
        spec.pop("schedulerName", None)
    if (resources := spec.get("resources")) and (resources.get("limits") or resources.get("requests")):
        _default_pod_level(spec, resources)


def _default_pod_level(spec: Document, resources: Document) -> None:
    requests, limits = resources.get("requests", {}), resources.get("limits", {})
    pages = {name: f"{amount}m" for name, amount in summed(spec, "limits").items() if name.startswith("hugepages-")}
    limits = {name: amount for name, amount in pages.items() if name not in requests} | limits
    if limits:
        asked = {name: f"{amount}m" for name, amount in summed(spec, "requests").items() if name in (CPU, MEMORY)}
        resources["limits"], resources["requests"] = limits, limits | asked | requests


def summed(spec: Document, field: str) -> dict[str, int]:
    """The containers' requests or limits at their peak, in thousandths."""
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for path, container in containers_of(spec):
        stays = path.startswith("containers") or container.get("restartPolicy") == "Always"
        for name, amount in container.get("resources", {}).get(field, {}).items():
            total = running.get(name, 0) + thousandths(amount)
            peak[name] = max(peak.get(name, 0), total)
            if stays:
                running[name] = total
    return peak


def label_key_terms(spec: Document) -> Iterator[tuple[str, Document]]:
    """The terms and constraints that have `matchLabelKeys` or `mismatchLabelKeys`, each with its path."""
    terms = [(f"topologySpreadConstraints[{i}]", it) for i, it in enumerate(spec.get("topologySpreadConstraints", ()))]
    for name, side in spec.get("affinity", {}).items():
        if name in ("podAffinity", "podAntiAffinity"):
            terms += [(f"affinity.{name}.{REQUIRED}[{i}]", it) for i, it in enumerate(side.get(REQUIRED, ()))]
            for index, item in enumerate(side.get(PREFERRED, ())):
                terms.append((f"affinity.{name}.{PREFERRED}[{index}].podAffinityTerm", item["podAffinityTerm"]))
    return ((path, term) for path, term in terms if term.get("matchLabelKeys") or term.get("mismatchLabelKeys"))


def merge_label_keys(pod: Document) -> None:
    """Turn `matchLabelKeys` and `mismatchLabelKeys` into requirements, as happens once, when the pod is created."""
    for selector, requirement in _label_key_requirements(pod):
        selector.setdefault("matchExpressions", []).append(requirement)


def unmerge_label_keys(pod: Document) -> None:
    """Take a stored pod's selectors back to how they were typed."""
    for selector, requirement in _label_key_requirements(pod):
        if requirement in (expressions := selector.get("matchExpressions", ())):
            expressions.remove(requirement)
            if not expressions:
                del selector["matchExpressions"]


def _label_key_requirements(pod: Document) -> Iterator[tuple[Document, Document]]:
    labels = pod["metadata"].get("labels", {})
    for _, term in label_key_terms(pod["spec"]):
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field, ()):
                if key in labels and "labelSelector" in term:
                    yield term["labelSelector"], {"key": key, "operator": operator, "values": [labels[key]]}
