"""Checks the webhook, who evicts for taints, and whether a pause or the brake holds podberth's evictions."""

from scheduler.commands.doctor.findings import Check, Status
from scheduler.commands.doctor.installation import Installation
from scheduler.commands.evictions.due import NOT_RETRIED, State
from scheduler.commands.evictions.evictors import acting_leader, builtin_controller_age, why_not_alone
from scheduler.commands.evictions.live import look
from scheduler.eviction.holds import HoldState, Leader
from scheduler.kube.api import Api
from scheduler.snapshot.leases import find_leases, server_now


async def check_webhook(api: Api, installation: Installation) -> Check:
    """Only the leader can tell whether its dry runs come back, and it says so on the Lease."""
    if (leader := await _leader(api, installation)) is None:
        return Check("webhook", Status.WARNING, "not checked: no podberth holds the Lease")
    if leader.webhook_called:
        return Check("webhook", Status.OK, "the API server calls it")
    effect = "podberth gives way to other schedulers, and cannot hold the built-in taint controller."
    if leader.webhook_called is None:
        return Check("webhook", Status.WARNING, "it is off", (), f"{effect} Set webhook.enabled, or --webhook-url.")
    advice = f"{effect} Read its log, and let the API server reach its port: see docs/webhook.md."
    return Check("webhook", Status.PROBLEM, "the API server does not call it", (), advice)


async def check_evictors(api: Api, installation: Installation) -> Check:
    countdowns, _ = await look(api)
    overdue = [it for it in countdowns.entries() if it.state is State.OVERDUE and not it.device]
    if forgotten := tuple(f"{it.pod.key} on {it.pod.node_name}" for it in overdue if not it.has_podberth):
        summary = f"nobody evicts {len(forgotten)} pod(s) that are past their deadline"
        return Check("eviction", Status.WARNING, summary, forgotten, f"{NOT_RETRIED}.")
    leader = await _leader(api, installation)
    if leader and leader.evict.deletes and not why_not_alone(leader):
        return Check("eviction", Status.OK, f"podberth alone evicts the pods of --evict {leader.evict}")
    if (age := await builtin_controller_age(api)) is None:
        summary = "no recent event comes from the built-in taint controller: it is off, or has had nothing to do"
        return Check("eviction", Status.OK, summary)
    summary = f"the built-in taint controller is at work: its last event is {age:.0f} s old"
    if installation.flags.respect_pdb or (leader and (leader.respect_pdb or leader.brake_nodes or leader.evict_rate)):
        advice = f"It evicts whatever podberth would spare, since {why_not_alone(leader) or 'podberth evicts nothing'}."
        return Check("eviction", Status.WARNING, summary, (), advice)
    return Check("eviction", Status.OK, summary)


async def check_holds(api: Api, installation: Installation) -> Check:
    leases = await find_leases(api, installation.scheduler_name, installation.namespace)
    states = (HoldState.read(lease.annotations) for lease in leases)
    if not (holds := tuple(hold for state in states for hold in state.describe())):
        return Check("holds", Status.OK, "it is not paused, and the brake is not engaged")
    advice = "`podberth evictions -A` lists the held pods, and `podberth resume` releases them."
    return Check("holds", Status.PROBLEM, "evictions are held", holds, advice)


async def _leader(api: Api, installation: Installation) -> Leader | None:
    leases = await find_leases(api, installation.scheduler_name, installation.namespace)
    return next(filter(None, (acting_leader(lease, server_now(api)) for lease in leases)), None)
