"""Checks that exactly one replica leads."""

from scheduler.commands.doctor.findings import Check, Status
from scheduler.commands.doctor.installation import Installation
from scheduler.kube.api import Api
from scheduler.snapshot.leases import find_leases, is_held


async def check_leader(api: Api, installation: Installation) -> Check:
    if installation.flags.leader_elect is False:
        return Check("leader", Status.OK, "there is no election: it runs with --no-leader-elect")
    name = installation.scheduler_name
    leases = await find_leases(api, name, installation.namespace)
    live = [lease for lease in leases if is_held(api, lease)]
    holders = tuple(f"{one.holder} (Lease in {one.namespace})" for one in live)
    if len(live) > 1:
        advice = "Each books the same room without knowing of the other. Stop one, or give it another name."
        return Check("leader", Status.PROBLEM, f"{len(live)} lead as {name!r}", holders, advice)
    if live:
        return Check("leader", Status.OK, holders[0])
    why = "has expired or been released" if leases else "does not exist"
    advice = "Start podberth, or read its log. One that runs with --no-leader-elect has no Lease."
    return Check("leader", Status.PROBLEM, f"nobody leads: the Lease {name} {why}", (), advice)
