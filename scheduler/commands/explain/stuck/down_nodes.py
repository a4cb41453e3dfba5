"""What nodes that are not Ready do to workloads: the pods that wait for them, and the pods that they keep."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from msgspec.structs import replace

from scheduler.advice.explanation import sentence
from scheduler.advice.outages import outages
from scheduler.commands.explain.stuck.cures import Cause, Cure, Stuck, delete_command, setbacks, some, stuck
from scheduler.forecast.change import NO_CHANGE, Change
from scheduler.forecast.claims import exclusive_claims
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.node_controller import as_up, keeps_deleted_pods
from scheduler.forecast.result import Forecast, PodImpact
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import NO_EXECUTE, OUT_OF_SERVICE, Taint, shortest_stay
from scheduler.workloads.owners import WorkloadKey, by_name, is_daemon
from scheduler.workloads.workload import WORKLOAD_KINDS, fields_of

_OUT_OF_SERVICE = Taint(OUT_OF_SERVICE, "nodeshutdown", NO_EXECUTE)
_MAY_STILL_RUN = (
    "First make sure that the machine is off. If it is only cut off, the pod still runs there, "
    "and two copies can corrupt their data."
)


class DownNodes:
    """Ask it only while the table is as it was read."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster, self._cluster, self._index = forecaster, forecaster.cluster, forecaster.index
        nodes = list(filter(None, self._cluster.nodes.nodes))
        self.outages = outages(nodes)
        self._down = [node for node in nodes if not node.ready]
        there = (pod for node in self._down for pod in self._cluster.pods_on(node.name))
        self._pods = by_name(pod for pod in there if not (is_daemon(pod) or pod.mirror))

    def waiting(self) -> Counter[WorkloadKey]:
        """The pods that wait now, and would have a node if these were back."""
        if not (self._down and self._cluster.unbound):
            return Counter()
        with self._forecaster.what_if():
            for pod in (pod for pod in self._pods if pod.terminating):
                self._cluster.remove(pod)
            healed = self._forecaster.try_out(Change(nodes=list(map(as_up, self._down))))
        return self._placed(healed) - self._placed_anyway

    def stuck(self, is_wanted: Callable[[WorkloadKey], bool]) -> Iterator[Stuck]:
        by_workload = defaultdict[WorkloadKey, list[Pod]](list)
        for pod in self._pods:
            if is_wanted(key := self._index.key_of(pod)):
                by_workload[key].append(pod)
        for key, pods in by_workload.items():
            if key.kind == "Pod":
                message = f"{pods[0].name} is down with {pods[0].node_name}, and has no controller to replace it."
                yield stuck(key, Cause.NODE_DOWN, pods, message)
            elif found := self._examine(key, pods):
                yield found

    def _examine(self, key: WorkloadKey, pods: list[Pod]) -> Stuck | None:
        left = [pod for pod in pods if not pod.terminating]
        kept = [pod for pod in pods if pod.terminating and keeps_deleted_pods(self._cluster.nodes.get(pod.node_name))]
        if not (effect := self._effect_of(key, kept) if kept else ""):
            kept = []
        if not (kept or left):
            return None
        parts = [f"{_are(kept, 'stays', 'stay')} Terminating, since {_nodes(kept)} not Ready. {effect}"] if kept else []
        parts += [self._fate(key, left)] if left else []
        if (why := self._setbacks.get(key)) and key not in self._replaced:
            parts.append(sentence(f"removing {'it' if len(kept + left) == 1 else 'them'} is no cure, since {why}"))
            return stuck(key, Cause.NODE_DOWN, kept + left, " ".join(parts))
        parts += [sentence(f"a cure helps only in part: {why}")] if why else []
        return stuck(key, Cause.NODE_DOWN, kept + left, " ".join(parts), self._cures(key, kept, left))

    def _effect_of(self, key: WorkloadKey, kept: list[Pod]) -> str:
        """Of pods that stay Terminating. Empty if the workload has got over them."""
        controller, others = self._forecaster.controller(key), self._index.pods(key).values()
        if controller.awaited and (controller.missing or controller.outdated or not controller.workload):
            if key.kind == "Deployment":
                return "A Recreate rollout starts no new pod until the old ones are gone."
            return f"The {key.kind} makes no replacement for a pod that is still there."
        held = {claim for pod in kept for claim in exclusive_claims(self._cluster, pod)}
        for pod in others if held else ():
            if pod.node_name and not pod.ready and not held.isdisjoint(exclusive_claims(self._cluster, pod)):
                return f"Its volume stays attached there, so {pod.name} cannot start on {pod.node_name}."
        if not all(pod.node_name for pod in others) and self._placed(self._cured)[key] > self._placed_anyway[key]:
            return "Until it is gone, it keeps its replacement off the other nodes."
        went = min(pod.deletion_time.timestamp() - pod.grace_seconds if pod.deletion_time else 0 for pod in kept)
        if key.kind not in WORKLOAD_KINDS and all(it.created and it.created.timestamp() < went for it in others):
            return f"Its {key.kind} has made no pod since, and may be waiting for that."
        return ""

    def _fate(self, key: WorkloadKey, left: list[Pod]) -> str:
        """Of pods that have not been evicted."""
        impacts, said = [self._impacts[pod.uid] for pod in left], f"{_are(left, 'is', 'are')} down with"
        said += f" {some(pod.node_name for pod in left)}"
        if staying := next((it for it in impacts if it.seconds is None), None):
            return f"{said}: {staying.why}."
        minutes = max(math.ceil(max(it.seconds or 0 for it in impacts) / 60), 1)
        held = " A pod then stays Terminating there, and holds up its replacement." * self._must_be_gone(key, left)
        return f"{said}, and will be evicted within {minutes:,} min.{held}"

    def _cures(self, key: WorkloadKey, kept: list[Pod], left: list[Pod]) -> Iterator[Cure]:
        pods = kept + left
        if not (kept or self._must_be_gone(key, left)):
            risk = "If the machine is only cut off, the old copy runs on until it is back."
            yield Cure("delete the pod, so that it is replaced now", [delete_command(left, "--wait=false")], risk)
            return
        names = sorted({pod.node_name for pod in pods})
        commands = [["kubectl", "taint", "nodes", *names, str(_OUT_OF_SERVICE), "--overwrite"]]
        if staying := [pod for pod in left if shortest_stay(pod.shape.tolerations, [_OUT_OF_SERVICE])]:
            commands.append(delete_command(staying, "--wait=false"))
        risk = f"{_MAY_STILL_RUN} The taint removes the node's other pods too. Take it off when the node is back."
        yield Cure("mark the node out of service, which removes its pods and detaches their volumes", commands, risk)
        if not self._awaits_failure(key):  # Such a Job's finalizer would keep the pod.
            has_volume = any(exclusive_claims(self._cluster, pod) for pod in pods)
            says = "delete the pod by force" + "; its volume follows after 6 minutes" * has_volume
            yield Cure(says, [delete_command(pods, "--force", "--grace-period=0")], _MAY_STILL_RUN)

    def _must_be_gone(self, key: WorkloadKey, pods: list[Pod]) -> bool:
        """Whether their replacements cannot run while they are Terminating."""
        lingering = [pod for pod in pods if pod.shape.grace_period]
        return (
            self._awaits_failure(key)
            or (key.kind == "StatefulSet" and bool(lingering))
            or any(exclusive_claims(self._cluster, pod) for pod in lingering)
        )

    def _awaits_failure(self, key: WorkloadKey) -> bool:
        return key.kind == "Job" and fields_of(self._index.objects.get(key)).spec.replaces_only_failed

    def _placed(self, forecast: Forecast) -> Counter[WorkloadKey]:
        """Of the pods that wait now."""
        return Counter(it.workload for it in forecast.placements if it.node and it.pod.uid in self._cluster.unbound)

    @cached_property
    def _placed_anyway(self) -> Counter[WorkloadKey]:
        return self._placed(self._forecaster.try_out(NO_CHANGE))

    @cached_property
    def _impacts(self) -> dict[str, PodImpact]:
        return {it.pod.uid: it for it in self._forecaster.on_down_nodes}

    @cached_property
    def _cured(self) -> Forecast:
        """With all their pods gone."""
        nodes = list(map(_out_of_service, self._down))
        left = [pod for pod in self._pods if not pod.terminating]
        return self._forecaster.try_out(Change(nodes=nodes, evictions=left, ignores_budgets=True))

    @cached_property
    def _setbacks(self) -> dict[WorkloadKey, str]:
        return setbacks(self._cured)

    @cached_property
    def _replaced(self) -> set[WorkloadKey]:
        return {it.workload for it in self._cured.placements if it.node and not it.message}


def _out_of_service(node: Node) -> Node:
    return replace(node, taints=(*node.taints, _OUT_OF_SERVICE)) if keeps_deleted_pods(node) else node


def _are(pods: list[Pod], one: str, many: str) -> str:
    return f"{some(pod.name for pod in pods)} {one if len(pods) == 1 else many}"


def _nodes(pods: list[Pod]) -> str:
    names = {pod.node_name for pod in pods}
    return f"{some(names)} {'is' if len(names) == 1 else 'are'}"
