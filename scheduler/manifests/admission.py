"""Takes a pod as typed to the pod that the API server stores, through its default admission plugins."""

import math
from collections.abc import Callable, Iterable

import msgspec

from scheduler.manifests.defaults import Document, containers_of, default_pod_spec, merge_label_keys, summed
from scheduler.manifests.limits import BadContent
from scheduler.manifests.pod_schema import check_admitted
from scheduler.manifests.policies import ClaimDefault, Limit, LimitRange, PriorityClass, RuntimeClass
from scheduler.model import wire
from scheduler.model.kinds import CLAIM, Record
from scheduler.model.limits import MAX_TOLERATIONS
from scheduler.model.quantity import thousandths
from scheduler.model.storage import VolumeClaim
from scheduler.model.taints import NO_EXECUTE, NOT_READY, UNREACHABLE

DEFAULT_TOLERATION_SECONDS = 300
_BUILT_IN = (
    PriorityClass(wire.Identity("system-cluster-critical"), 2_000_000_000),
    PriorityClass(wire.Identity("system-node-critical"), 2_000_001_000),
)
_NO_CLASS = PriorityClass(wire.Identity())


class Admission:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._priorities: dict[str, PriorityClass] = {item.name: item for item in _BUILT_IN}
        self._runtimes: dict[str, RuntimeClass] = {}
        self._ranges: dict[str, dict[str, LimitRange]] = {}
        self._classes: dict[str, ClaimDefault] = {}
        for record in records:
            self.put(record)

    def put(self, record: Record) -> None:
        match record:
            case PriorityClass():
                self._priorities[record.name] = record
            case RuntimeClass():
                self._runtimes[record.name] = record
            case ClaimDefault():
                self._classes[record.name] = record
            case LimitRange():
                self._ranges.setdefault(record.namespace, {})[record.name] = record

    @property
    def default_priority(self) -> PriorityClass | None:
        defaults = (item for item in self._priorities.values() if item.global_default)
        return min(defaults, key=lambda item: item.value, default=None)

    def admit(self, pod: Document, warn: Callable[[str], None]) -> None:
        """Changes the pod, whose fields must have been checked. A refusal names a field under its spec."""
        metadata, spec = pod["metadata"], pod["spec"]
        default_pod_spec(spec)
        if ranges := self._ranges.get(metadata["namespace"]):
            _apply_ranges(spec, [ranges[name] for name in sorted(ranges)])
        self.set_priority(spec, warn)
        _tolerate_node_faults(spec)
        if name := spec.get("runtimeClassName"):
            if name in self._runtimes:
                _apply_runtime(spec, self._runtimes[name])
            else:
                warn(f"RuntimeClass {name[:253]} was not found, so its overhead, selector and tolerations are left out")
        merge_label_keys(pod)
        check_admitted(spec)

    def read_claim(self, claim: Document) -> VolumeClaim:
        """A new claim that names no class gets the newest default one."""

        def age(item: ClaimDefault) -> tuple[float, str]:
            created = item.metadata.creation_timestamp
            return -created.timestamp() if created else -math.inf, item.name

        if default := min((item for item in self._classes.values() if item.is_default), key=age, default=None):
            claim.setdefault("spec", {}).setdefault("storageClassName", default.name)
        return CLAIM.convert(claim)

    def set_priority(self, spec: Document, warn: Callable[[str], None]) -> None:
        """For the spec of a pod, or of a native PodGroup."""
        if name := spec.get("priorityClassName"):
            found = self._priorities.get(name)
        else:
            found = self.default_priority or _NO_CLASS
        if found is None and "priority" not in spec:
            warn(f"PriorityClass {str(name)[:253]} was not found, so the priority is taken as 0")
        if found is None or (found is _NO_CLASS and "priority" in spec):
            return
        for field, value in (("priority", found.value), ("preemptionPolicy", found.preemption_policy)):
            if spec.setdefault(field, value) != value and found is not _NO_CLASS:
                raise BadContent(f"{field}: must be left out, or be {value} as in PriorityClass {found.name}")


def _tolerate_node_faults(spec: Document) -> None:
    tolerations = spec.setdefault("tolerations", [])
    covered = {item.get("key", "") for item in tolerations if item.get("effect", "") in ("", NO_EXECUTE)}
    tolerations += [
        {"key": key, "operator": "Exists", "effect": NO_EXECUTE, "tolerationSeconds": DEFAULT_TOLERATION_SECONDS}
        for key in (NOT_READY, UNREACHABLE)
        if not covered & {key, ""}
    ]


def _apply_runtime(spec: Document, runtime: RuntimeClass) -> None:
    def exact(amounts: wire.Amounts) -> dict[str, int]:
        return {name: thousandths(amount) for name, amount in amounts.items()}

    if spec.get("overhead") and exact(spec["overhead"]) != exact(runtime.overhead.pod_fixed):
        raise BadContent(f"overhead: must be left out, or equal that of RuntimeClass {runtime.name}")
    spec["overhead"] = dict(runtime.overhead.pod_fixed)
    for key, value in runtime.scheduling.node_selector.items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            raise BadContent(f"nodeSelector[{key}]: conflicts with {key}={value} of RuntimeClass {runtime.name}")
    if runtime.scheduling.tolerations and len(spec["tolerations"]) <= MAX_TOLERATIONS:  # Past that it is never placed.
        merged = spec["tolerations"] + list(msgspec.to_builtins(runtime.scheduling.tolerations))
        spec["tolerations"] = _without_redundant(merged)


def _without_redundant(tolerations: list[Document]) -> list[Document]:
    """The server drops a toleration that another covers, which can change the one that decides an eviction."""
    kept: list[Document] = []
    for index, item in enumerate(tolerations):
        later = (other for other in tolerations[index + 1 :] if other != item)
        if not any(_covers(other, item) for other in (*kept, *later)):
            kept.append(item)
    return kept


def _covers(wide: Document, narrow: Document) -> bool:
    key, effect, seconds = wide.get("key", ""), wide.get("effect", ""), wide.get("tolerationSeconds")
    exists = wide.get("operator") == "Exists"
    same_value = narrow.get("operator") == "Equal" and narrow.get("value", "") == wide.get("value", "")
    return wide == narrow or (
        (key == narrow.get("key", "") or (not key and exists))
        and effect in ("", narrow.get("effect", ""))
        and (seconds is None or narrow.get("tolerationSeconds", seconds + 1) <= seconds)
        and (exists or same_value)
    )


def _apply_ranges(spec: Document, ranges: list[LimitRange]) -> None:
    for limit_range in ranges:
        for limit in reversed(limit_range.spec.limits):
            for _, container in containers_of(spec) if limit.type == "Container" else ():
                resources = container.setdefault("resources", {})
                resources["limits"] = limit.default_limits | resources.get("limits", {})
                resources["requests"] = limit.default_requests | resources.get("requests", {})
    for limit_range in ranges:
        for limit in limit_range.spec.limits:
            if limit.type == "Pod":
                own = spec.get("resources", {})
                totals = {
                    field: {name: f"{amount}m" for name, amount in summed(spec, field).items()} | own.get(field, {})
                    for field in ("requests", "limits")
                }
                _hold_to(limit, limit_range.name, "containers[*].resources", totals)
            for path, container in containers_of(spec) if limit.type == "Container" else ():
                _hold_to(limit, limit_range.name, f"{path}.resources", container["resources"])


def _hold_to(limit: Limit, range_name: str, path: str, resources: Document) -> None:
    def refuse(field: str, name: str, demand: str) -> BadContent:
        return BadContent(
            f"{path}.{field}[{name}]: LimitRange {range_name} demands {demand} for each {limit.type.lower()}"
        )

    requests, limits = ({n: thousandths(a) for n, a in resources[field].items()} for field in ("requests", "limits"))
    for name, least in limit.min.items():
        if requests.get(name, -1) < thousandths(least):
            raise refuse("requests", name, f"at least {least}")
    for name, most in limit.max.items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > thousandths(most):
            raise refuse("limits", name, f"a limit of at most {most}")
    for name, ratio in limit.max_limit_request_ratio.items():
        if not (limits.get(name) and requests.get(name)) or limits[name] * 1000 > thousandths(ratio) * requests[name]:
            raise refuse("limits", name, f"a limit of at most {ratio} times the request")
