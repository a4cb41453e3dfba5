"""What a pod takes from its node: requests summed over containers, sidecars, overhead and resizes."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from msgspec import Struct

from scheduler.model import wire
from scheduler.model.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, BadQuantity, in_units, thousandths

# For scoring only, a container that asks for nothing counts as asking for this, in thousandths.
ASSUMED = {CPU: 100, MEMORY: 200 * 2**20 * 1000}

_Totals = dict[str, int]
_RequestsOf = Callable[[wire.Container], _Totals]


class Demand(Struct, frozen=True, gc=False, cache_hash=True):
    """Amounts in scheduling units. Resources with a zero request are left out."""

    requests: tuple[tuple[str, int], ...] = ()
    assumed_when_bound: tuple[int, int] = (0, 0)  # cpu and memory, with `ASSUMED` filled in
    assumed_when_scored: tuple[int, int] = (0, 0)  # The same, but stock's score overlooks pod-level requests.

    def of(self, resource: str) -> int:
        for name, amount in self.requests:
            if name == resource:
                return amount
        return 0


def is_sidecar(container: wire.Container) -> bool:
    return container.restart_policy == "Always"


def pod_demand(spec: wire.PodSpec, requests_of: _RequestsOf | None = None) -> Demand:
    requests_of = requests_of or _requested
    pod_level = _exact(spec.resources.requests) if spec.resources else {}
    pod_level = {name: amount for name, amount in pod_level.items() if name in ASSUMED or name.startswith("hugepages-")}
    overhead = _exact(spec.overhead)

    def total(assumed: _Totals, replaced: _Totals) -> _Totals:
        return _plus(_containers(spec, lambda container: assumed | requests_of(container)) | replaced, overhead)

    def pair(totals: _Totals) -> tuple[int, int]:
        return totals.get(CPU, 0), in_units(MEMORY, totals.get(MEMORY, 0))

    real, scored = total({}, pod_level), pair(total(ASSUMED, {}))
    bound = pair(total({n: a for n, a in ASSUMED.items() if n not in real}, pod_level)) if pod_level else scored
    requests = [(name, in_units(name, amount)) for name, amount in sorted(real.items()) if amount and _tracked(name)]
    return Demand(tuple(requests), bound, scored)


def resized_demand(spec: wire.PodSpec, status: wire.PodStatus) -> Demand | None:
    """The demand of a bound pod whose containers hold other amounts than the spec asks for; else None."""
    held = {item.name: item for item in status.container_statuses + status.init_container_statuses if item.resources}
    if not held:
        return None
    resizable = spec.containers + tuple(filter(is_sidecar, spec.init_containers))
    if all(_as_asked(container, held.get(container.name)) for container in resizable):
        return None
    infeasible = any(item.type == "PodResizePending" and item.reason == "Infeasible" for item in status.conditions)
    names = {container.name for container in resizable}

    def requests_of(container: wire.Container) -> _Totals:
        now = held.get(container.name) if container.name in names else None
        if now is None or now.resources is None:
            return _requested(container)
        actual = _larger(_exact(now.resources.requests), _exact(now.allocated_resources))
        return actual if infeasible else _larger(actual, _requested(container))

    return pod_demand(spec, requests_of)


def _as_asked(container: wire.Container, now: wire.ContainerStatus | None) -> bool:
    asked = container.resources.requests
    return not (now and now.resources) or (now.resources.requests == asked and now.allocated_resources in ({}, asked))


def _containers(spec: wire.PodSpec, requests_of: _RequestsOf) -> _Totals:
    running: _Totals = {}
    startup: _Totals = {}
    for container in spec.init_containers:
        with_this = _plus(running, requests_of(container))
        if is_sidecar(container):
            running = with_this
        else:
            startup = _larger(startup, with_this)
    for container in spec.containers:
        running = _plus(running, requests_of(container))
    return _larger(running, startup)


def _requested(container: wire.Container) -> _Totals:
    return _exact(container.resources.requests)


def _exact(amounts: wire.Amounts) -> _Totals:
    exact = {name: thousandths(amount) for name, amount in amounts.items()}
    if exact and min(exact.values()) < 0:
        raise BadQuantity("a request may not be negative")
    return exact


def _plus(left: _Totals, right: _Totals) -> _Totals:
    if not (left and right):
        return left or right
    return left | {name: left.get(name, 0) + amount for name, amount in right.items()}


def _larger(left: _Totals, right: Mapping[str, int]) -> _Totals:
    return left | {name: max(left.get(name, 0), amount) for name, amount in right.items()} if right else left


@lru_cache(maxsize=1024)
def _tracked(name: str) -> bool:
    return (
        name in (CPU, MEMORY, EPHEMERAL_STORAGE)
        or "/" in name
        or name.startswith(("hugepages-", "attachable-volumes-"))
    )
