"""Reads a `Forecast` off a finished run."""

from collections import Counter
from collections.abc import Iterator

from scheduler.forecast.change import Change
from scheduler.forecast.claims import claim_notes, released_volumes
from scheduler.forecast.gangs import incomplete_gangs
from scheduler.forecast.harms import Accepted, Caution, Harm, HarmKind
from scheduler.forecast.limits import limits_as_applied
from scheduler.forecast.node_controller import ZoneHealth
from scheduler.forecast.result import Forecast, Origin, Placement, PlacementOutcome, PodImpact
from scheduler.forecast.simulation import Simulation
from scheduler.model.pod import Pod
from scheduler.model.storage import Volume
from scheduler.placement.rules.pod_topology_spread import PodTopologySpread
from scheduler.placement.rules.taint_toleration import untolerated
from scheduler.workloads.owners import WorkloadKey, by_name, is_bare, is_daemon, workload_of

_UNPLACED = {
    PlacementOutcome.PENDING: (HarmKind.PENDING, "would stay Pending"),
    PlacementOutcome.UNKNOWN: (HarmKind.UNKNOWN, "cannot be judged"),
}


def report(run: Simulation, change: Change, accepted: Accepted) -> Forecast:
    """The table must still be as the run left it."""
    api = run.api
    held = [current for pods in run.held.values() for pod in pods if (current := api.current(pod))]
    blocked = [(pod, api.budgets.why_refused(pod)) for pod in held]
    impacts = run.impacts | {pod.uid: PodImpact(pod, None, why) for pod, why in blocked}
    for pod in api.superseded:
        if pod.uid in impacts:
            impacts[pod.uid] = PodImpact(pod, 0, f"deleted by its {workload_of(pod).kind}")
    adds_nodes = None in run.nodes_before.values()
    if adds_nodes:
        run.scheduler.tell_of_sleepers()
    placements = [placement for placement in api.placements.values() if _is_news(run, placement, adds_nodes)]
    unplaced = [it for it in placements if it.outcome is PlacementOutcome.PENDING and not it.message]
    released = released_volumes(run.cluster) if any(it.pod.claims for it in unplaced) else []
    for placement in unplaced:
        placement.outcome, placement.message = _why_unplaced(run, placement.pod, released)
    forecast = Forecast(
        change,
        impacts=list(impacts.values()),
        placements=placements,
        budgets=list(api.budgets.impacts(blocked)),
        blocked=blocked,
        lost=list(filter(is_bare, run.disrupted)),
        superseded=api.superseded,
        findings=[*_findings(run, change, placements), *_stuck_terminating(run, change)],
        unmade_claims=api.claims.provisioned,
        may_return=sum(_may_return(run, impacts[pod.uid]) for pod in run.disrupted),
    )
    for harm in _harms(forecast):
        (forecast.accepted if harm.kind in accepted else forecast.harms).append(harm)
    return forecast


def _harms(forecast: Forecast) -> Iterator[Harm]:
    for it in forecast.budgets:
        key = WorkloadKey(it.budget.namespace, "PodDisruptionBudget", it.budget.name)
        if it.held:
            yield Harm(HarmKind.BLOCKING_BUDGET, key, it.why_held, pod=it.held)
        if it.is_broken:
            yield Harm(HarmKind.BROKEN_BUDGET, key, f"it allows {it.allowed:,} to go, and would lose {it.leaving:,}")
    for pod in forecast.lost:
        yield Harm(HarmKind.LOST, workload_of(pod), "it has no controller, so nothing brings it back", pod=pod)
    for impact in forecast.impacts:
        if impact.preempted:
            yield Harm(HarmKind.PREEMPTED, workload_of(impact.pod), f"it would be {impact.why}", pod=impact.pod)
    for new in forecast.placements:
        pod, subject = new.replaces or new.pod, "its replacement" if new.replaces else "it"
        if new.evicted_after is not None:
            yield Harm(HarmKind.EVICTED_AGAIN, new.workload, f"{subject} would be evicted from {new.node}", pod=pod)
        elif new.origin is not Origin.WAITING and new.outcome in _UNPLACED:
            kind, fate = _UNPLACED[new.outcome]
            yield Harm(kind, new.workload, f"{subject} {fate}: {new.message}", pod=pod)
    yield from (finding for finding in forecast.findings if isinstance(finding, Harm))


def _stuck_terminating(run: Simulation, change: Change) -> Iterator[Harm]:
    for pod in change.evictions:
        if run.api.would_stay_terminating(pod):
            message = f"{pod.node_name} is not Ready, so the pod will not finish terminating until it is"
            yield Harm(HarmKind.STUCK_TERMINATING, workload_of(pod), message, pod=pod)


def _is_news(run: Simulation, placement: Placement, adds_nodes: bool) -> bool:
    """A pod that had found no node is news if it now finds one, or if nodes were added and it still does not."""
    if placement.origin is not Origin.WAITING or run.api.is_new(placement.pod):
        return True
    has_failed = placement.pod.not_scheduled is not None
    return has_failed and (placement.lasts or (adds_nodes and placement.node is None))


def _why_unplaced(run: Simulation, pod: Pod, released: list[Volume]) -> tuple[PlacementOutcome, str]:
    if pod.shape.gates:
        return PlacementOutcome.GATED, f"held by the gate {pod.shape.gates[0]}"
    if absence := run.baseline.scheduler_names.why_unserved(pod.shape.scheduler_name):
        return PlacementOutcome.PENDING, absence
    if pod.unsupported:
        return PlacementOutcome.UNKNOWN, pod.unsupported
    diagnosis = run.scheduler.why_pending(pod)
    notes = [f"{note[0].upper()}{note[1:]}." for note in claim_notes(run.cluster, pod, released)]
    is_skewed = diagnosis is not None and PodTopologySpread.name in diagnosis.rules
    if is_skewed and _counts_down_nodes(run, pod):
        notes.append("Without nodeTaintsPolicy: Honor, its spread also counts the nodes that are down.")
    return PlacementOutcome.PENDING, " ".join([diagnosis.message if diagnosis else "", *notes]).strip()


def _counts_down_nodes(run: Simulation, pod: Pod) -> bool:
    ignores_taints = any(it.hard and not it.honors_taints for it in pod.shape.spread)
    return ignores_taints and run.cluster.state_of(ZoneHealth).has_down_nodes


def _findings(run: Simulation, change: Change, placements: list[Placement]) -> Iterator[Harm | Caution]:
    yield from run.findings
    yield from limits_as_applied(run, change)
    for controller in run.controllers.values():
        yield from controller.findings()
    placements = [it for it in placements if it.origin is not Origin.WAITING]
    pending = [it for it in placements if it.outcome is PlacementOutcome.PENDING]
    in_gangs = (it for it in pending if run.baseline.schedulers.serves(it.pod) or it.pod.shape.pod_group)
    workloads = {key: controller.workload for key, controller in run.controllers.items()}
    yield from incomplete_gangs(run.cluster, [(it, workloads.get(it.workload)) for it in in_gangs])

    why_unserved = run.baseline.scheduler_names.why_unserved
    unserved = ((it.workload, why_unserved(it.pod.shape.scheduler_name)) for it in pending if not it.pod.node_name)
    yield from _by_workload(HarmKind.UNSERVED_SCHEDULER, (item for item in unserved if item[1]))
    unstarted = ((it.workload, it.message) for it in placements if it.pod.uid in run.api.unstarted)
    yield from _by_workload(HarmKind.CANNOT_START, unstarted)
    with_data = (pod for pod in run.disrupted if pod.empty_dir and not is_daemon(pod))
    yield from _by_workload(
        HarmKind.EMPTY_DIR_LOST, ((workload_of(pod), "the data in its emptyDir is lost") for pod in with_data)
    )
    yield from _by_workload("brokenSelector", _broken_selectors(run))


def _by_workload(kind: str, pods: Iterator[tuple[WorkloadKey, str]]) -> Iterator[Harm | Caution]:
    """From each pod's workload and message."""
    listed = list(pods)
    messages = dict(reversed(listed))
    for key, count in Counter(key for key, _ in listed).items():
        yield (
            Harm(kind, key, messages[key], count)
            if isinstance(kind, HarmKind)
            else Caution(kind, key, messages[key], count)
        )


def _broken_selectors(run: Simulation) -> Iterator[tuple[WorkloadKey, str]]:
    for name, before in run.nodes_before.items():
        after = run.cluster.nodes.get(name)
        for pod in by_name(run.cluster.pods_on(name)) if before and after and before.labels != after.labels else ():
            assert before and after
            if pod.shape.nodes.matches(name, before.labels) and not pod.shape.nodes.matches(name, after.labels):
                yield (
                    workload_of(pod),
                    f"its node selector or affinity no longer matches {name}: it keeps running there, "
                    "but may be failed when the kubelet restarts, and no new pod can go there",
                )


def _may_return(run: Simulation, impact: PodImpact) -> bool:
    pod, node = impact.pod, run.cluster.nodes.get(impact.pod.node_name)
    if node is None or node.unschedulable or not impact.taint or is_bare(pod) or is_daemon(pod):
        return False
    return not (run.baseline.schedulers.serves(pod) or untolerated(pod.shape.tolerations, node.taints))
