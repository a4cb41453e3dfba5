"""Everything that `podberth run` asks of the API server. A test holds the chart's RBAC to this list."""

from itertools import pairwise
from typing import NamedTuple

from scheduler.model.kinds import KINDS


class Permission(NamedTuple):
    verb: str
    group: str
    resource: str  # Such as `pods` or `pods/binding`.
    namespace: str = ""  # Empty for all of them.
    name: str = ""

    def __str__(self) -> str:
        text = f"{self.verb} {self.resource}" + (f".{self.group}" if self.group else "")
        return text + (f" {self.name}" if self.name else "") + (f" in {self.namespace}" if self.namespace else "")


class Settings(NamedTuple):
    """The flags of `podberth run` that decide what it needs."""

    scheduler_name: str = "podberth"
    evict: str = "own"
    preempt: str = "own"
    respect_pdb: bool = False
    leader_elect: bool = True

    @property
    def evicts(self) -> bool:
        return self.evict in ("own", "all")

    @staticmethod
    def from_arguments(arguments: list[str]) -> "Settings":
        value_after, default = flag_values(arguments), Settings()
        return Settings(
            value_after.get("--scheduler-name", default.scheduler_name),
            value_after.get("--evict", default.evict),
            value_after.get("--preempt", default.preempt),
            "--respect-pdb" in arguments,
            "--no-leader-elect" not in arguments,
        )


def flag_values(arguments: list[str]) -> dict[str, str]:
    """Each word of a command line with the next, whether written `--flag value` or `--flag=value`."""
    return dict(pairwise(word for argument in arguments for word in argument.split("=", 1)))


def needed_permissions(settings: Settings, namespace: str) -> list[Permission]:
    """For a podberth whose own namespace, where its Lease is, is `namespace`."""
    needed = [Permission(verb, kind.group, kind.resource) for kind in KINDS for verb in ("list", "watch")]
    needed += [
        Permission("get", "", "nodes"),
        Permission("get", "", "pods"),
        Permission("create", "", "pods/binding"),
        Permission("patch", "", "pods/status"),
        Permission("patch", "", "persistentvolumes"),
        Permission("patch", "", "persistentvolumeclaims"),
        Permission("create", "events.k8s.io", "events"),
    ]
    if settings.evicts or settings.preempt != "off":
        needed.append(Permission("delete", "", "pods"))
    if settings.evicts and settings.respect_pdb:
        needed.append(Permission("create", "", "pods/eviction"))
    if settings.leader_elect:
        lease = Permission("create", "coordination.k8s.io", "leases", namespace)
        needed += [lease, *(lease._replace(verb=verb, name=settings.scheduler_name) for verb in ("get", "update"))]
    return needed
