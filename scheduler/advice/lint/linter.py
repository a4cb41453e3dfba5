"""Runs every check on a pod, and holds those of its size, its scheduler and its `nodeName`."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property

from scheduler.advice.edits import closest, likeness
from scheduler.advice.lint.conventions import sounds_like_scheduler
from scheduler.advice.lint.findings import Finding, Severity
from scheduler.advice.lint.labels import LabelChecks
from scheduler.advice.lint.tolerations import TolerationChecks
from scheduler.advice.notation import yaml_scalar
from scheduler.model.labels import HOSTNAME
from scheduler.model.pod import Pod
from scheduler.model.quantity import readable
from scheduler.model.taints import NO_EXECUTE
from scheduler.placement.rules.devices.state import DeviceState
from scheduler.placement.rules.taint_toleration import untolerated
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.usage import MAX_QUANTITY

KNOWN_SCHEDULERS = frozenset({"default-scheduler", "podberth"})


class Linter:
    """Checks pods against a cluster. The checks that need nodes are skipped for one that has none."""

    def __init__(self, cluster: Cluster, schedulers: Collection[str] = ()) -> None:
        """`schedulers` are the further names that are known to be served."""
        self._cluster, self._nodes = cluster, cluster.nodes
        cluster.state_of(DeviceState)  # It tells the table which resources device classes serve.
        self._named = KNOWN_SCHEDULERS | set(schedulers)
        self._tolerations, self._labels = TolerationChecks(cluster.nodes), LabelChecks(cluster.nodes)

    def findings(self, pod: Pod, *, pinned: bool = False) -> list[Finding]:
        """`pinned` says that the pod's author wrote its `nodeName`, and no scheduler did."""
        if pod.shape.unsupported:
            severity = Severity.NOTE if pod.shape.scheduler_name == "default-scheduler" else Severity.ERROR
            return [Finding("unsupported", severity, pod.shape.unsupported, "simplify the pod's spec")]
        tolerations, labels = self._tolerations, self._labels
        checks: list[Callable[[Pod], Iterator[Finding]]] = [
            tolerations.empty_values,
            tolerations.wrong_effects,
            tolerations.hidden,
            labels.unknown_labels,
            labels.unknown_topology,
            labels.words_compared,
            self._oversized,
        ]
        checks += (
            [self._pinned] if pinned else [tolerations.without_selector, tolerations.selector_without, self._unserved]
        )
        return list(dict.fromkeys(finding for check in checks for finding in check(pod)))

    @cached_property
    def _seen_at_work(self) -> frozenset[str]:
        return frozenset(pod.shape.scheduler_name for pod in self._cluster.placed.values() if pod.scheduled)

    def _oversized(self, pod: Pod) -> Iterator[Finding]:
        for resource, amount in pod.demand.requests if len(self._nodes) else ():
            most = int(self._cluster.usage.resource(resource).allocatable.max())
            if min(amount, MAX_QUANTITY + 1) > most and resource not in self._cluster.delegated_resources:
                asked, largest = readable(resource, amount, most)
                room = f"the largest node has {largest}" if most else "no node has any"
                problem = f"the pod requests {asked} {resource}, and {room}"
                fix = "request less, or add a larger node" if most else "check the name, or add a node that has it"
                yield Finding("oversized-request", Severity.ERROR, problem, fix)

    def _unserved(self, pod: Pod) -> Iterator[Finding]:
        name = pod.shape.scheduler_name
        if name in self._named or name in self._seen_at_work:
            return
        served = self._named | self._seen_at_work
        # Names such as kai-scheduler and default-scheduler look alike for their ending alone.
        is_slip = name == "kube-scheduler" or any(likeness(name, other) >= 0.85 for other in served)
        is_plausible = sounds_like_scheduler(name) and not (is_slip or self._seen_at_work)
        meant = None if is_plausible else closest(name, served)
        problem = f"nothing shows that a scheduler named {name} runs; without one the pod waits, with no event"
        fix = f"did you mean {meant}?" if meant else f"use one of {', '.join(sorted(served)[:5])}"
        if is_plausible:
            fix = "see that it is installed; --scheduler-name says that it is"
        yield Finding("unserved-scheduler", Severity.NOTE if is_plausible else Severity.WARNING, problem, fix)

    def _pinned(self, pod: Pod) -> Iterator[Finding]:
        node, tolerations = self._nodes.get(pod.node_name), pod.shape.tolerations
        if node and (evicting := untolerated(tolerations, node.taints, (NO_EXECUTE,))):
            problem = f"nodeName does not go past {evicting[0]}: the pod is refused or evicted at once"
            yield Finding("node-name", Severity.ERROR, problem, "tolerate the taint, or name another node")
        elif node is None and len(self._nodes):
            meant = closest(pod.node_name, self._nodes.rows)
            fix = f"did you mean {meant}?" if meant else "name a node that exists"
            yield Finding("node-name", Severity.ERROR, f"nodeName is {pod.node_name}, and there is no such node", fix)
        else:
            problem = "nodeName skips the scheduler: it goes past NoSchedule, but NoExecute still evicts the pod"
            host = node.labels.get(HOSTNAME, node.name) if node else pod.node_name
            fix = f"select the node with `nodeSelector: {{{HOSTNAME}: {yaml_scalar(host)}}}`"
            yield Finding("node-name", Severity.WARNING, problem, fix)
