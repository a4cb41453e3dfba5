"""How many more replicas of a workload fit with nobody preempted, and what then runs out."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from scheduler.commands.documents import WorkloadName
from scheduler.commands.explain.targets import KIND_BY_WORD
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.result import Forecast, Unchecked
from scheduler.model.errors import UserError
from scheduler.model.pod import Owner
from scheduler.placement.decision import Decision
from scheduler.workloads.owners import WorkloadKey

_MAX_STEP = 4096


class Headroom(WorkloadName):
    replicas: int  # Now.
    more: int
    runs_out: list[str]  # Resources, rules or "quota", the one that closes the most nodes first.
    why: str  # What the next replica is told.
    unchecked: list[Unchecked]
    warnings: list[str]


def parse_workload(text: str) -> tuple[str, str]:
    """The kind and the name in `deploy/web`."""
    word, _, name = text.partition("/")
    if not name or (kind := KIND_BY_WORD.get(word.lower().partition(".")[0])) is None:
        raise UserError(f"{text!r}: expected a workload or a pod, such as deployment/web or pod/debug")
    return kind, name


def more_replicas(forecaster: Forecaster, key: WorkloadKey, warnings: list[str]) -> Headroom:
    """The manifests may be what creates the workload. A pod that has a controller stands for that."""
    placed = forecaster.cluster.placed
    with forecaster.after_manifests():
        if key.kind == "Pod":
            pods = (*placed.values(), *forecaster.cluster.unbound.values())
            key = next((forecaster.index.key_of(it) for it in pods if (it.namespace, "Pod", it.name) == key), key)
        if (replicas := forecaster.replicas(key)) is None:
            raise UserError(f"there is no {key} in namespace {key.namespace}")
        title, wanted, step, counted = str(key), replicas, 1, 0
        key = _with_controller(forecaster, key)
        while True:
            wanted, step = wanted + step, min(4 * step, _MAX_STEP)
            last = forecaster.apply(Change(scales={key: wanted}), preempts=False)
            own = [it for it in last.placements if it.workload == key and it.node]
            running = sum(it.uid in placed for it in forecaster.pods_of(key))
            running -= sum(not it.lasts or bool(it.message) for it in own)  # They have a node, and will not run there.
            if running < wanted:
                more, (runs_out, why) = max(running + counted - replicas, 0), _limit(forecaster, last, key)
                return Headroom(key.namespace, title, replicas, more, runs_out, why, forecaster.unchecked, warnings)
            if own and wanted == replicas + 1:
                counted = forecaster.count_replicas(placed[own[-1].pod.uid])


def _with_controller(forecaster: Forecaster, key: WorkloadKey) -> WorkloadKey:
    """Within a what-if, a bare pod is given a ReplicaSet, which makes copies of it."""
    if key.kind != "Pod":
        return key
    adopter = WorkloadKey(key.namespace, "ReplicaSet", str(key))
    for pod in forecaster.pods_of(key):
        adopted = replace(pod, owner=Owner("apps/v1", adopter.kind, adopter.name), mirror=False)
        forecaster.cluster.put(adopted)
        forecaster.index.remove(key, pod)
        forecaster.index.put(adopter, adopted)
    return adopter


def _limit(forecaster: Forecaster, forecast: Forecast, key: WorkloadKey) -> tuple[list[str], str]:
    cluster = forecaster.cluster
    for pod in forecaster.pods_of(key):
        if pod.uid not in cluster.placed and not pod.node_name:
            decision = Decision(cluster, pod, forecaster.schedulers.profile_of(pod), rank=False)
            if not len(decision.feasible.rows):
                return _what_runs_out(decision), decision.summary()
    messages = [it.message for it in forecast.findings if it.workload == key]
    messages += [it.message for it in forecast.placements if it.workload == key and it.message]
    if refusal := next((it for it in messages if "exceeded quota" in it), ""):
        return ["quota"], refusal
    return [], messages[0] if messages else "its controller makes no more pods that last"


def _what_runs_out(decision: Decision) -> list[str]:
    """Only the nodes count that the pod could have if they were empty, if there are any."""
    present = decision.cluster.nodes.present
    suitable = present.copy()
    for block in decision.blocks:
        if block.nodes is not None and not block.preemption_may_help:
            suitable &= ~block.nodes
    among, closed = suitable if suitable.any() else present, Counter[str]()
    for block in decision.blocks:
        closed[block.resource or block.rule] += int(
            np.count_nonzero(among if block.nodes is None else among & block.nodes)
        )
    return [name for name, _ in (+closed).most_common()]
