"""ResourceQuota: what pods and claims count for, and which of them the API server refuses to create."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from scheduler.model import wire
from scheduler.model.demand import pod_demand
from scheduler.model.groups import identify
from scheduler.model.kinds import Kind, Record
from scheduler.model.labels import Requirement, Selector
from scheduler.model.pod import Pod
from scheduler.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, in_units, readable, show, thousandths
from scheduler.model.shape import Shape
from scheduler.model.storage import STORAGE, VolumeClaim

_CLAIMS = "persistentvolumeclaims"
_ATTRIBUTES_SCOPE = "VolumeAttributesClass"  # The one scope that selects claims, not pods.


class _ScopeRequirement(wire.Wire):
    scope_name: str
    operator: str
    values: tuple[str, ...] = ()


class _ScopeSelector(wire.Wire):
    match_expressions: tuple[_ScopeRequirement, ...] = ()


class _Spec(wire.Wire):
    hard: wire.Amounts = field(default_factory=dict)
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = field(default_factory=_ScopeSelector)


class _Status(wire.Wire):
    used: wire.Amounts = field(default_factory=dict)


class _WireQuota(wire.Wire):
    metadata: wire.Identity
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class Quota(Struct, frozen=True, gc=False):
    """A ResourceQuota. Amounts are in scheduling units."""

    uid: str
    namespace: str
    name: str
    scopes: Selector  # Over the scopes that an object is in, as if those were its labels.
    hard: dict[str, int]
    used: dict[str, int]  # It lacks what the quota controller has not counted, as in a manifest.


def _read_quota(source: _WireQuota) -> Quota:
    def amounts(given: wire.Amounts) -> dict[str, int]:
        return {name: in_units(_resource_of(name), thousandths(amount)) for name, amount in given.items()}

    spec = source.spec
    scopes = [Requirement(scope, "Exists") for scope in spec.scopes]
    for item in spec.scope_selector.match_expressions:
        scopes.append(Requirement(item.scope_name, item.operator, frozenset(item.values)))
    return Quota(*identify(source.metadata), Selector(tuple(scopes)), amounts(spec.hard), amounts(source.status.used))


QUOTA = Kind("ResourceQuota", "v1", "resourcequotas", _WireQuota, _read_quota)


class Quotas:
    """The quota admission plugin and the quota controller, for one run of a forecast."""

    def __init__(self, by_namespace: Callable[[str], Iterable[Quota]]) -> None:
        self._by_namespace = by_namespace
        self._added: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # By namespace and name.

    def admit(self, item: Pod | VolumeClaim) -> str:
        """Counts a new object in, or returns why it is refused, in the API server's words."""
        for quota in self._covering(item):
            if refusal := self._refusal(quota, item):
                return refusal
        self.count(item, 1)
        return ""

    def count(self, item: Pod | VolumeClaim, change: int) -> bool:
        """Counts an object in (+1) or out (-1). Returns whether any quota covers it."""
        covering = self._covering(item)
        for quota in covering:
            added = self._added[quota.namespace, quota.name]
            for name, amount in _usage(item).items():
                added[name] += change * amount
        return bool(covering)

    def updated(self) -> Iterator[Quota]:
        """Those whose use has changed."""
        for namespace in dict.fromkeys(namespace for namespace, _ in self._added):
            for quota in list(self._by_namespace(namespace)):
                yield replace(quota, used={name: self._used(quota, name) for name in quota.hard})

    def _covering(self, item: Pod | VolumeClaim) -> list[Quota]:
        return [quota for quota in self._by_namespace(item.namespace) if _covers(quota, item)]

    def _used(self, quota: Quota, name: str) -> int:
        return max(quota.used.get(name, 0) + self._added[quota.namespace, quota.name][name], 0)

    def _refusal(self, quota: Quota, item: Pod | VolumeClaim) -> str:
        unstated = _unstated(item.shape) if isinstance(item, Pod) else {}
        if missing := sorted(unstated.keys() & quota.hard.keys()):
            lacks = "; ".join(f"{name} for: {unstated[name]}" for name in missing)
            return f"failed quota: {quota.name}: must specify {lacks}"
        usage = _usage(item)
        over = sorted(
            name
            for name, most in quota.hard.items()
            if usage.get(name) and self._used(quota, name) + usage[name] > most
        )
        if not over:
            return ""

        def listed(amount_of: Callable[[str], int]) -> str:
            return ",".join(f"{name}={show(_resource_of(name), amount_of(name))}" for name in over)

        requested, used = listed(usage.__getitem__), listed(lambda name: self._used(quota, name))
        limited = listed(quota.hard.__getitem__)
        return f"exceeded quota: {quota.name}, requested: {requested}, used: {used}, limited: {limited}"


def with_usage(quotas: Iterable[Quota], items: Iterable[Pod | VolumeClaim]) -> Iterator[Record]:
    """The quotas that their controller has not counted yet, as it would count them."""
    uncounted: dict[str, list[Quota]] = {}
    for quota in quotas:
        if quota.hard.keys() - quota.used.keys():
            others = {name: amount for name, amount in quota.used.items() if not is_counted(name)}
            uncounted.setdefault(quota.namespace, []).append(replace(quota, used=others))
    counting = Quotas(lambda namespace: uncounted.get(namespace, ()))
    for item in items if uncounted else ():
        if item.namespace in uncounted:
            counting.count(item, 1)
    return counting.updated()


def excess(quota: Quota) -> str:
    """Empty unless it is used past a limit."""
    return "; ".join(
        "{} is limited to {}, and {} is used".format(name, *readable(_resource_of(name), most, used))
        for name, most in sorted(quota.hard.items())
        if (used := quota.used.get(name, 0)) > most
    )


def is_counted(name: str) -> bool:
    """Whether a limit of this name is on pods or claims, and not on other objects or on devices."""
    resource = _resource_of(name.removeprefix("count/"))
    is_amount = name.startswith("requests.") or resource.startswith("hugepages-")
    return (is_amount and ".resource.k8s.io" not in name) or resource in (
        CPU,
        MEMORY,
        EPHEMERAL_STORAGE,
        STORAGE,
        PODS,
        _CLAIMS,
    )


def _covers(quota: Quota, item: Pod | VolumeClaim) -> bool:
    scopes = quota.scopes.requirements
    if any((scope.key == _ATTRIBUTES_SCOPE) == isinstance(item, Pod) for scope in scopes):
        return False
    if isinstance(item, Pod):
        return not scopes or quota.scopes.matches(_scopes(item.shape))
    return quota.scopes.matches({_ATTRIBUTES_SCOPE: item.attributes_class} if item.attributes_class else {})


@lru_cache(maxsize=2**14)
def _scopes(shape: Shape) -> dict[str, str]:
    spec = shape.spec
    resources = [container.resources for container in spec.containers + spec.init_containers]
    amounts = [side for item in (*resources, spec.resources) if item for side in (item.requests, item.limits)]
    asks = any(thousandths(side.get(name, 0)) for side in amounts for name in (CPU, MEMORY))
    scopes = {
        "NotBestEffort" if asks else "BestEffort": "",
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating": "",
    }
    if spec.priority_class_name:
        scopes["PriorityClass"] = spec.priority_class_name
    sides = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ()
    terms = [term for side in sides for term in (*side.required, *(it.pod_affinity_term for it in side.preferred))]
    if any(term.namespaces or term.namespace_selector is not None for term in terms):
        scopes["CrossNamespacePodAffinity"] = ""
    return scopes


@lru_cache(maxsize=2**14)
def _unstated(shape: Shape) -> dict[str, str]:
    """A quota on cpu or memory makes each container state its amount. Gives the containers that do not, by resource."""
    spec, lacking = shape.spec, defaultdict[str, list[str]](list)
    has_pod_level = spec.resources and (spec.resources.requests or spec.resources.limits)
    for container in () if has_pod_level else spec.containers + spec.init_containers:
        requests, limits = container.resources.requests, container.resources.limits
        for name in (CPU, MEMORY):
            for prefix, stated in (("", requests), ("requests.", requests), ("limits.", limits)):
                if name not in stated:
                    lacking[prefix + name].append(container.name)
    return {name: ",".join(sorted(containers)) for name, containers in lacking.items()}


def _usage(item: Pod | VolumeClaim) -> dict[str, int]:
    if isinstance(item, Pod):
        return _pod_usage(item.shape)
    usage = {_CLAIMS: 1, f"requests.{STORAGE}": item.size or 0}
    by_class = {f"{item.storage_class}.storageclass.storage.k8s.io/{name}": amount for name, amount in usage.items()}
    return usage | by_class | {f"count/{_CLAIMS}": 1}


@lru_cache(maxsize=2**14)
def _pod_usage(shape: Shape) -> dict[str, int]:
    usage = {PODS: 1, f"count/{PODS}": 1}
    for name, amount in shape.demand.requests:
        usage[f"requests.{name}"] = amount
        if "/" not in name:
            usage[name] = amount
    limits = _limits(shape.spec)
    return usage | {f"limits.{name}": limits[name] for name in (CPU, MEMORY, EPHEMERAL_STORAGE) if name in limits}


def _limits(spec: wire.PodSpec) -> dict[str, int]:
    """Limits add up as requests do, but the overhead is added only to those that are set."""
    if not (spec.resources or any(item.resources.limits for item in spec.containers + spec.init_containers)):
        return {}

    def swapped(containers: tuple[wire.Container, ...]) -> tuple[wire.Container, ...]:
        return tuple(replace(item, resources=wire.Resources(item.resources.limits)) for item in containers)

    pod_level = wire.Resources(spec.resources.limits) if spec.resources else None
    limited = replace(
        spec, containers=swapped(spec.containers), init_containers=swapped(spec.init_containers), resources=pod_level
    )
    stated = dict(pod_demand(replace(limited, overhead={})).requests)
    return {name: amount for name, amount in pod_demand(limited).requests if name in stated}


def _resource_of(quota_name: str) -> str:
    """`cpu` for `requests.cpu`, and `storage` for `fast.storageclass.storage.k8s.io/requests.storage`."""
    name = quota_name.rpartition(".storageclass.storage.k8s.io/")[2]
    return name.removeprefix("requests.").removeprefix("limits.")
