"""Who evicts a pod for a taint: podberth alone, or also Kubernetes' built-in controller, which nothing holds back."""

from collections.abc import Iterable, Iterator, Sequence

from scheduler.eviction.holds import HoldState, Leader
from scheduler.kube.api import Api
from scheduler.model.lease import Lease
from scheduler.model.pod import Pod
from scheduler.snapshot.reads import age_seconds, list_objects

_SOURCES = ("taint-eviction-controller", "taint-controller")  # The second until Kubernetes 1.29.


def acting_leader(lease: Lease, api_now: float) -> Leader | None:
    """What the podberth that holds the Lease now says of itself."""
    leader = HoldState.read(lease.annotations).leader
    return leader if leader and leader.identity == lease.holder and api_now < lease.held_until else None


def why_not_alone(leader: Leader | None) -> str:
    """Why the built-in controller is free to evict the pods in podberth's scope. Empty if it is not."""
    if leader is None:
        return "no podberth leads"
    if leader.webhook_called is None:
        return "podberth runs without its webhook"
    return "" if leader.webhook_called else "the API server does not call podberth's webhook"


def hold_notes(leases: Iterable[Lease], leaving: Sequence[Pod], api_now: float) -> Iterator[str]:
    """For a forecast in which these pods leave for a taint: whether a podberth would hold them back."""
    for lease in leases:
        state = HoldState.read(lease.annotations)
        if not (said := state.leader) or not (pods := list(filter(said.evicts, leaving))):
            continue
        holds = state.describe()
        if not state.brake.engaged and 0 < said.brake_nodes < len(
            {it.node_name for it in pods} | set(state.brake.nodes)
        ):
            holds.append(f"its brake stops after {said.brake_nodes} node{'s' * (said.brake_nodes > 1)}")
        holds += ["it waits for disruption budgets"] * said.respect_pdb
        holds += [f"it evicts {said.evict_rate:g} a second"] if said.evict_rate else []
        if holds and (why := why_not_alone(acting_leader(lease, api_now))):
            yield f"podberth cannot hold these pods back ({'; '.join(holds)}) from the built-in taint controller: {why}"
        elif holds:
            yield (
                f"podberth alone evicts {len(pods):,} of these pods, and may hold them back: {'; '.join(holds)}. "
                "The forecast shows what follows once it lets them go"
            )


async def builtin_controller_age(api: Api) -> float | None:
    """Seconds since its last Event, which it writes also when it is refused. None if it is off, or has been idle."""
    events = await list_objects(api, "/api/v1/events", fieldSelector="reason=TaintManagerEviction")
    times = [
        event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]
        for event in events
        if event.get("source", {}).get("component") in _SOURCES
    ]
    return min((age_seconds(api, one) for one in times), default=None)
