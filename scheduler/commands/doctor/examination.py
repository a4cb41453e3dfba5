"""Runs every check."""

import asyncio
from collections.abc import Awaitable

from scheduler.commands.doctor.deployment import check_replicas, check_rollout
from scheduler.commands.doctor.devices import check_devices
from scheduler.commands.doctor.evictions import check_evictors, check_holds, check_webhook
from scheduler.commands.doctor.findings import Check, Status, not_checked
from scheduler.commands.doctor.installation import Installation, ReadFlags, ServiceAccount, find_installation
from scheduler.commands.doctor.leases import check_leader
from scheduler.commands.doctor.nodes import check_nodes
from scheduler.commands.doctor.pending import check_pending_pods
from scheduler.commands.doctor.permissions import check_permissions
from scheduler.commands.doctor.room import check_room
from scheduler.kube.api import Api, KubeError
from scheduler.kube.credentials import Credentials
from scheduler.model.errors import UserError
from scheduler.model.version import parse_version, version_warning
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.reads import get_object


async def examine(
    api: Api,
    credentials: Credentials,
    scheduler_name: str,
    account: ServiceAccount | None,
    read_flags: ReadFlags,
    schedulers: Schedulers,
) -> list[Check]:
    """`account` takes the place of the Deployment's. `read_flags` is the parser of `podberth run`."""
    try:
        # Anyone may read the version, but only a known user the list of APIs.
        version, _ = await asyncio.gather(get_object(api, "/version"), get_object(api, "/api"))
    except KubeError as fault:
        return [Check("cluster", Status.PROBLEM, str(fault))]
    findings = [check_version(str(version.get("gitVersion")), credentials.server)]

    installation = Installation(scheduler_name, (account or credentials).namespace, read_flags([]), account)
    try:
        if found := await find_installation(api, scheduler_name, read_flags):
            installation = found._replace(account=account or found.account)
        findings.append(check_replicas(installation))
    except KubeError as fault:
        findings.append(not_checked("deployment", fault))

    checks = {"rollout": check_rollout(api, installation.deployment)} if installation.deployment else {}
    checks |= {
        "leader": check_leader(api, installation),
        "permissions": check_permissions(api, installation),
        "webhook": check_webhook(api, installation),
        "eviction": check_evictors(api, installation),
        "holds": check_holds(api, installation),
        "pending pods": check_pending_pods(api, installation),
        "room": check_room(api),
        "devices": check_devices(api),
    }
    findings += await asyncio.gather(*(_or_not_checked(*check) for check in checks.items()))
    # An outage comes first, since it may be the cause of the rest.
    nodes = await _or_not_checked("nodes", check_nodes(api, credentials, schedulers))
    return [*findings, nodes] if nodes.status is Status.OK else [nodes, *findings]


def check_version(git_version: str, server: str) -> Check:
    try:
        warning = version_warning(parse_version(git_version))
    except UserError as fault:
        warning = str(fault)
    status = Status.WARNING if warning else Status.OK
    return Check("cluster", status, f"Kubernetes {git_version} at {server}", (), warning)


async def _or_not_checked(check: str, work: Awaitable[Check]) -> Check:
    try:
        return await work
    except KubeError as fault:
        return not_checked(check, fault)
