"""Checks that exactly one replica leads."""

from urllib.parse import quote

from scheduler.commands.doctor.findings import Finding, Status
from scheduler.commands.doctor.installation import Installation
from scheduler.kube.api import Api, Refused
from scheduler.snapshot.reads import Object, age_seconds, get_object, list_objects

_LEASES = "/apis/coordination.k8s.io/v1"


async def check_leader(api: Api, installation: Installation) -> Finding:
    if installation.flags.leader_elect is False:
        return Finding("leader", Status.OK, "there is no election: it runs with --no-leader-elect")
    name = installation.scheduler_name
    leases = await find_leases(api, name, installation.namespace)
    live = [lease for lease in leases if is_held(api, lease)]
    holders = tuple(f"{one['spec']['holderIdentity']} (Lease in {one['metadata']['namespace']})" for one in live)
    if len(live) > 1:
        advice = "Each books the same room without knowing of the other. Stop one, or give it another name."
        return Finding("leader", Status.PROBLEM, f"{len(live)} lead as {name!r}", holders, advice)
    if live:
        return Finding("leader", Status.OK, holders[0])
    why = "has expired or been released" if leases else "does not exist"
    advice = "Start podberth, or read its log. One that runs with --no-leader-elect has no Lease."
    return Finding("leader", Status.PROBLEM, f"nobody leads: the Lease {name} {why}", (), advice)


async def find_leases(api: Api, name: str, namespace: str) -> list[Object]:
    """Of every namespace; or, for a user who may not list them, of `namespace`."""
    try:
        return await list_objects(api, f"{_LEASES}/leases", fieldSelector=f"metadata.name={_escape(name)}")
    except Refused as refusal:
        if refusal.status != 403:
            raise
    try:
        return [await get_object(api, f"{_LEASES}/namespaces/{quote(namespace, '')}/leases/{quote(name, '')}")]
    except Refused as refusal:
        if refusal.status != 404:
            raise
    return []


def is_held(api: Api, lease: Object) -> bool:
    spec = lease.get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    return bool(age_seconds(api, spec["renewTime"]) < spec.get("leaseDurationSeconds", 0))


def _escape(value: str) -> str:
    """For a field selector: `schedulerName` can be any text."""
    return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
