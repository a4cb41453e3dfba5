"""Everything that `podberth run` asks of the API server, and whether it may. A test holds the chart's RBAC to this."""

import asyncio
from typing import NamedTuple

from scheduler.commands.doctor.findings import Check, Status
from scheduler.commands.doctor.installation import Installation, ServiceAccount
from scheduler.kube.api import Api
from scheduler.model.kinds import JOB, KINDS, NATIVE_POD_GROUP, RESOURCE_CLAIM, VOLCANO_JOB, VOLCANO_POD_GROUP
from scheduler.placement.preemption.victims import Preempt
from scheduler.service.settings import webhook_configuration
from scheduler.snapshot.reads import Object, decode_object

# Without these APIs, only the pods that use them wait.
_FEATURES = {
    RESOURCE_CLAIM.group: "device claims",
    NATIVE_POD_GROUP.group: "native PodGroups",
    JOB.group: "a Job's deadline",
    VOLCANO_POD_GROUP.group: "Volcano's PodGroups",
    VOLCANO_JOB.group: "Volcano's Jobs",
}


class Permission(NamedTuple):
    verb: str
    group: str
    resource: str  # Such as `pods` or `pods/binding`.
    namespace: str = ""  # Empty for all of them.
    name: str = ""

    def __str__(self) -> str:
        text = f"{self.verb} {self.resource}" + (f".{self.group}" if self.group else "")
        return text + (f" {self.name}" if self.name else "") + (f" in {self.namespace}" if self.namespace else "")


def needed_permissions(installation: Installation) -> list[Permission]:
    flags = installation.flags
    needed = [
        Permission(verb, kind.group, kind.resource) for kind in (*KINDS, VOLCANO_JOB) for verb in ("list", "watch")
    ]
    needed += [
        Permission("get", "", "nodes"),
        Permission("get", "", "pods"),
        Permission("create", "", "pods/binding"),
        Permission("patch", "", "pods/status"),
        Permission("patch", "", "persistentvolumes"),
        Permission("patch", "", "persistentvolumeclaims"),
        Permission("create", "events.k8s.io", "events"),
        Permission("patch", VOLCANO_POD_GROUP.group, "podgroups"),
        *(Permission(verb, RESOURCE_CLAIM.group, "resourceclaims") for verb in ("get", "create", "patch", "delete")),
        Permission("patch", RESOURCE_CLAIM.group, "resourceclaims/status"),
        Permission("patch", RESOURCE_CLAIM.group, "resourceclaims/binding"),  # Checked from Kubernetes 1.36.
    ]
    evicts = flags.evict.deletes
    if evicts or flags.preempt is not Preempt.OFF:
        needed.append(Permission("delete", "", "pods"))
    if evicts and flags.respect_pdb:
        needed.append(Permission("create", "", "pods/eviction"))
    if flags.webhook:
        name = webhook_configuration(installation.scheduler_name, installation.namespace)
        own = Permission("get", "admissionregistration.k8s.io", "validatingwebhookconfigurations", name=name)
        needed += [own, own._replace(verb="patch")]
        needed += [] if flags.webhook_service else [own._replace(verb="delete"), own._replace(verb="create", name="")]
    if flags.leader_elect is not False:
        lease = Permission("create", "coordination.k8s.io", "leases", installation.namespace)
        needed += [lease, *(lease._replace(verb=verb, name=installation.scheduler_name) for verb in ("get", "update"))]
    return needed


async def check_permissions(api: Api, installation: Installation) -> Check:
    account, needed = installation.account, needed_permissions(installation)
    allowed = await asyncio.gather(*(_is_allowed(api, permission, account) for permission in needed))
    missing = [permission for permission, has in zip(needed, allowed, strict=True) if not has]
    who = f"service account {account.namespace}/{account.name}" if account else "the current user"
    if not missing:
        return Check("permissions", Status.OK, f"{who} has all {len(needed)} that podberth needs")
    status, summary = Status.PROBLEM, f"{who} lacks {len(missing)}"
    if (groups := {permission.group for permission in missing}) <= _FEATURES.keys():
        status = Status.WARNING
        summary += f", which only pods with {' or '.join(_FEATURES[group] for group in sorted(groups))} need"
    advice = "Grant them as deploy/manifests/podberth.yaml does."
    return Check("permissions", status, summary, tuple(map(str, missing)), advice)


async def _is_allowed(api: Api, permission: Permission, account: ServiceAccount | None) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    spec: Object = {"resourceAttributes": permission._asdict() | {"resource": resource, "subresource": subresource}}
    if account:
        spec["user"] = f"system:serviceaccount:{account.namespace}:{account.name}"
        groups = ("serviceaccounts", f"serviceaccounts:{account.namespace}", "authenticated")
        spec["groups"] = [f"system:{group}" for group in groups]
    path = f"/apis/authorization.k8s.io/v1/{'' if account else 'self'}subjectaccessreviews"
    return bool(decode_object(await api.request("POST", path, {"spec": spec}))["status"]["allowed"])
