"""`podberth pause` and `podberth resume`: both only write annotations of podberth's Lease."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import asdict

from scheduler.commands.evictions.due import Entry, Eviction, Hold, State, entry_document, hold_document
from scheduler.commands.evictions.evictors import acting_leader, builtin_controller_age, why_not_alone
from scheduler.commands.evictions.live import look
from scheduler.eviction.holds import BRAKE, PAUSED, RESUMED, HoldState, Pause, Resume, api_time, encode
from scheduler.eviction.scope import Evict
from scheduler.kube.api import MERGE_PATCH, Api, KubeError, Refused
from scheduler.kube.lease import LeaseSettings
from scheduler.kube.listing import list_batches
from scheduler.model.errors import UserError
from scheduler.model.kinds import POD
from scheduler.model.lease import LEASE, Lease
from scheduler.service.fresh_reads import FRESH_SECONDS
from scheduler.snapshot.leases import find_leases, is_held, server_now
from scheduler.snapshot.reads import decode_object

_TRIES = 10  # A renewal can come between a read of the Lease and our write.


@dataclass(frozen=True)
class LeaseQuery:
    """Which Lease is meant."""

    name: str
    namespace: str | None  # None for any.
    own_namespace: str  # Where to look for a user who may not list Leases.

    async def find(self, api: Api) -> Lease:
        found = await find_leases(api, self.name, self.namespace or self.own_namespace)
        found = [lease for lease in found if self.namespace in (None, lease.namespace)]
        found = [lease for lease in found if is_held(api, lease)] or found
        if not found:
            raise UserError(
                f"found no Lease {self.name!r}, and pause and the brake are kept on it. podberth has none with "
                "--no-leader-elect. If it has another name or you may not list Leases, give --scheduler-name or -n"
            )
        if len(found) > 1:
            places = ", ".join(sorted(lease.namespace for lease in found))
            raise UserError(f"there is a Lease {self.name!r} in each of {places}: choose one with -n")
        return found[0]


class PauseDocument(Hold):
    cluster: str
    changed: bool
    warnings: list[str]


class ResumeDocument(Hold):
    cluster: str
    evictions: list[Eviction]
    preemptors: list[str]
    resumed: bool
    warnings: list[str]


@dataclass(frozen=True)
class ResumePlan:
    lease: Lease
    holds: list[str]
    entries: list[Entry]  # What this podberth then evicts, at once or when the time has run out.
    preemptors: list[str]  # Pods that then preempt.
    nodes_version: int
    taints_changed: datetime | None
    warnings: list[str]

    def taints(self) -> set[tuple[str, str]]:
        return {(entry.pod.node_name, str(entry.deadline.taint)) for entry in self.entries}

    def document(self, cluster: str, *, resumed: bool) -> ResumeDocument:
        return ResumeDocument(
            **asdict(hold_document(self.lease)),
            cluster=cluster,
            evictions=list(map(entry_document, self.entries)),
            preemptors=self.preemptors,
            resumed=resumed,
            warnings=self.warnings,
        )


async def pause(api: Api, query: LeaseQuery, reason: str, cluster: str) -> PauseDocument:
    """Returns once the leader can send no further delete."""
    lease, user = await asyncio.gather(query.find(api), _user_name(api))
    state, warnings = HoldState.read(lease.annotations), []
    if not is_held(api, lease):
        warnings.append(
            f"nobody holds the Lease {lease.key}. The pause binds the next leader, "
            "but not a podberth that runs with --no-leader-elect"
        )
    elif not state.leader or state.leader.identity != lease.holder:
        raise UserError(
            f"nothing was changed: {lease.holder} holds the Lease {lease.key}, and is no podberth "
            "that can be paused. Remove the taint, or stop that process"
        )
    if changed := state.pause is None:
        lease = await _annotate(api, lease, {PAUSED: encode(Pause(user, _server_time(api), reason))})
    built_in, _ = await asyncio.gather(_built_in_warnings(api, lease), asyncio.sleep(FRESH_SECONDS))
    return PauseDocument(**asdict(hold_document(lease)), cluster=cluster, changed=changed, warnings=warnings + built_in)


async def plan_resume(api: Api, query: LeaseQuery) -> ResumePlan:
    lease = await query.find(api)
    state = HoldState.read(lease.annotations)
    if not state.describe():
        return ResumePlan(lease, [], [], [], 0, None, [])
    (due_list, warnings), preemptors, built_in = await asyncio.gather(
        look(api, with_leases=False), _preemptors(api, state), _built_in_warnings(api, lease)
    )
    due_list.put(lease)
    entries = [entry for entry in due_list.entries() if entry.state is not State.TERMINATING and not entry.device]
    nodes = due_list.nodes.values()
    changed = max((node.taints_changed for node in nodes if node.taints_changed), default=None)
    return ResumePlan(
        lease,
        state.describe(),
        [entry for entry in entries if state.leader is None or state.leader.evicts(entry.pod)],
        preemptors,
        max((int(node.version) for node in nodes if node.version.isdecimal()), default=0),
        None if changed is None else api_time(changed),
        warnings + built_in,
    )


async def resume(api: Api, plan: ResumePlan) -> None:
    """Lift the pause and the brake, if they are still those that the plan showed."""
    user = await _user_name(api)
    for _ in range(_TRIES):
        found = LEASE.decode(await api.request("GET", _path(plan.lease)))
        if HoldState.read(found.annotations).describe() != plan.holds:
            raise UserError("nothing was changed: someone has paused or resumed podberth meanwhile. Run this again")
        resumed = encode(Resume(user, _server_time(api), plan.nodes_version, plan.taints_changed))
        try:
            changes = {PAUSED: None, BRAKE: None, RESUMED: resumed}
            await _annotate(api, plan.lease, changes, resourceVersion=found.version)
            return
        except Refused as refusal:
            if refusal.status != 409:
                raise
    raise UserError(f"nothing was changed: the Lease {plan.lease.key} keeps changing. Run this again")


async def _annotate(api: Api, lease: Lease, changes: Mapping[str, str | None], **preconditions: str) -> Lease:
    patch = {"metadata": {"annotations": changes, **preconditions}}
    return LEASE.decode(await api.request("PATCH", _path(lease), patch, content_type=MERGE_PATCH))


def _path(lease: Lease) -> str:
    return LeaseSettings(lease.name, lease.namespace).path


def _server_time(api: Api) -> datetime:
    return api_time(server_now(api))


async def _user_name(api: Api) -> str:
    """Empty if the server will not say: that must not stop a pause."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    try:
        reply = decode_object(await api.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review))
    except Refused:
        return ""
    return str(reply["status"]["userInfo"].get("username", ""))


async def _preemptors(api: Api, state: HoldState) -> list[str]:
    names = state.leader.scheduler_names if state.leader and state.pause else ()
    batches = list_batches(api, POD, {"fieldSelector": "spec.nodeName=,status.phase=Pending"})
    waiting = [pod async for batch in batches for pod in batch.records]
    return [pod.key for pod in waiting if pod.nominated_node and pod.shape.scheduler_name in names]


async def _built_in_warnings(api: Api, lease: Lease) -> list[str]:
    leader = acting_leader(lease, server_now(api))
    why = why_not_alone(leader)
    if leader and not why and leader.evict is Evict.ALL:
        return []
    try:
        age = await builtin_controller_age(api)
    except KubeError as fault:
        seen = f"may be at work ({fault})"
    else:
        if age is None and not (leader and leader.webhook_called is False):
            return []
        seen = "may be on" if age is None else f"is at work (its last Event is {age:.0f} s old)"
    if leader and not why:
        whose = "other schedulers' pods" if leader.evict.deletes else "any pod"
        return [
            f"with --evict {leader.evict}, a pause or the brake does not keep the built-in taint controller off {whose}"
        ]
    return [
        f"the built-in taint controller {seen}. Pause and the brake cannot hold it, since {why}: "
        "only removing the taint stops it"
    ]
