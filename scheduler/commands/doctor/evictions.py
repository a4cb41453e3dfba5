"""Checks who else evicts for taints, and whether a pause or the brake holds podberth's evictions."""

from scheduler.commands.doctor.findings import Finding, Status
from scheduler.commands.doctor.installation import Installation
from scheduler.commands.evictions.builtin_controller import builtin_controller_age
from scheduler.eviction.holds import HoldState
from scheduler.eviction.scope import Evict
from scheduler.kube.api import Api
from scheduler.snapshot.leases import find_leases


async def check_builtin_controller(api: Api, installation: Installation) -> Finding:
    age = await builtin_controller_age(api)
    if age is None:
        summary = "no recent event comes from the built-in taint controller: it is off, or has had nothing to do"
        return Finding("eviction", Status.OK, summary)
    summary = f"the built-in taint controller is at work: its last event is {age:.0f} s old"
    if installation.flags.evict is Evict.ALL or installation.flags.respect_pdb:
        advice = "It evicts whatever podberth would spare. Switch it off as docs/eviction.md says, or use --evict own."
        return Finding("eviction", Status.WARNING, summary, (), advice)
    return Finding("eviction", Status.OK, summary)


async def check_holds(api: Api, installation: Installation) -> Finding:
    leases = await find_leases(api, installation.scheduler_name, installation.namespace)
    states = (HoldState.read(lease.annotations) for lease in leases)
    if not (holds := tuple(hold for state in states for hold in state.describe())):
        return Finding("holds", Status.OK, "it is not paused, and the brake is not engaged")
    advice = "`podberth evictions -A` lists the held pods, and `podberth resume` releases them."
    return Finding("holds", Status.PROBLEM, "evictions are held", holds, advice)
