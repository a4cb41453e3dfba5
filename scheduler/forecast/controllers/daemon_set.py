"""DaemonSets: one pod on each node that they select and tolerate."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from scheduler.forecast.controllers.base import Controller
from scheduler.forecast.harms import Caution, Harm, HarmKind
from scheduler.forecast.result import Unchecked
from scheduler.model.errors import UserError
from scheduler.model.labels import NOTHING
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import NO_EXECUTE, PREFER_NO_SCHEDULE, Taint, tolerates
from scheduler.model.terms import NodeSelection
from scheduler.workloads.fields import scaled
from scheduler.workloads.index import WorkloadIndex
from scheduler.workloads.owners import WorkloadKey, daemon_node, is_ready
from scheduler.workloads.pod_templates import PodTemplate
from scheduler.workloads.template_changes import is_made_from
from scheduler.workloads.workload import Workload, fields_of

_GENERATION = "pod-template-generation"
_NODE_CONDITIONS = "node.kubernetes.io/"  # Such taints pass, and the pod then comes back.


class DaemonSetController(Controller):
    """It looks only at the nodes that it is shown, or at all of them if its manifest is applied."""

    def adopt(self) -> None:
        self._eligibility = _Eligibility(self.api.index, self.key, self.workload)
        self._to_visit: dict[str, None] = {}
        self._before: Mapping[str, Node | None] = {}  # The changed nodes, as they were.
        self._template: PodTemplate | None = None
        self._lost: dict[str, Pod] = {}  # By node, as are the rest.
        self._refused: set[str] = set()
        self._outdated: dict[str, Pod] = {}  # Ready pods of an older revision that wait for their turn.
        self._in_progress: set[str] = set()  # The nodes that count against maxUnavailable or maxSurge.
        self._stranded: dict[str, Taint] = {}
        self._deselected: set[str] = set()
        self._surge = self._unavailable = 0
        strategy = self.fields.spec.update_strategy
        self._rolls = self.may_roll and strategy.type != "OnDelete"
        self._visits_all = False
        self._old = self._find_old_pods() if self._rolls else set()  # By UID.
        if self.may_roll:
            self.look_again()
            update, wanted = strategy.rolling_update, self._count_nodes()
            self._surge = scaled(update.max_surge or 0, wanted)
            self._unavailable = scaled(1 if update.max_unavailable is None else update.max_unavailable, wanted) or 1

    def look_again(self) -> None:
        names, self._visits_all = sorted(self.api.cluster.nodes.rows), True
        if self.api.rng:  # It goes through a Go map.
            self.api.rng.shuffle(names)
        self._to_visit |= dict.fromkeys(names)

    def nodes_changed(self, before: Mapping[str, Node | None]) -> None:
        self._before = before
        self._to_visit |= dict.fromkeys(before)

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        if pod := new or old:
            self._to_visit[daemon_node(pod)] = None

    def lose(self, pod: Pod) -> None:
        if daemon_node(pod) in self.api.cluster.nodes.rows:  # Otherwise it gets no replacement.
            self._load_template()
        self._lost[daemon_node(pod)] = pod

    def reconcile(self) -> None:
        self._to_visit |= dict.fromkeys(sorted(self._refused))
        superseded = len(self.api.superseded)
        while True:
            while self._to_visit:
                if self.api.rng and len(self.api.superseded) > superseded:
                    return  # It goes on once it has seen the old pod go. A waiting pod may take the room first.
                names, self._to_visit = self._to_visit, {}
                for name in names:
                    self._manage(name)
            if not self._outdated or len(self._in_progress) >= (self._surge or self._unavailable):
                return
            name, pod = self._outdated.popitem()
            if not self._surge:
                self.api.supersede(pod)
            elif not self._create(name):
                self._outdated[name] = pod
                return

    @property
    def size(self) -> int:
        return len(self.api.cluster.nodes) if self._visits_all else len(self._before)

    @property
    def missing(self) -> int:
        return len(self._refused)

    @property
    def newly_missing(self) -> int:
        return sum(map(self._is_called_for, self._refused))

    @property
    def outdated(self) -> int:
        is_stuck = self._rolls and bool(self._in_progress or self._refused)
        return len(self._old & self.pods.keys()) if is_stuck else 0

    @property
    def awaited(self) -> list[Pod]:
        return self.api.stuck(self.key)

    def findings(self) -> Iterator[Harm | Caution]:
        yield from super().findings()
        if stranded := {name: taint for name, taint in self._stranded.items() if name not in self._lost}:
            taint, nodes = next(iter(stranded.values())), _some(stranded)
            rollout = "this rollout" if self._rolls else "its next rollout"
            message = f"it does not tolerate {taint}: {rollout} removes its pod from {nodes} for good"
            yield Harm(HarmKind.STRANDED_DAEMON_SET, self.key, message)
        if removed := self._deselected or {name for name in self._lost if name in self._before}:
            cause = "it no longer selects" if self._deselected else "it does not tolerate the taints of"
            message = f"{cause} {_some(removed)}, so its pod leaves and is not replaced"
            yield Caution("daemonPodRemoved", self.key, message, len(removed))
        if self.has_new_template and not (self.pods or self._refused):
            yield Harm(HarmKind.DAEMON_SET_WITHOUT_NODE, self.key, f"it gets no pod: {self._why_no_node()}")

    def unchecked(self) -> Iterator[Unchecked]:
        yield from super().unchecked()
        nodes = self.api.cluster.nodes
        is_relabelled = (
            old is None or old.labels != nodes[nodes.rows[name]].labels for name, old in self._before.items()
        )
        if self.workload is None and any(is_relabelled):
            message = f"the node affinity of {self.key}: only its pods are known, and they do not show it"
            yield Unchecked("template", f"{self.key.namespace}/{self.key}", message)

    def _manage(self, name: str) -> None:
        node, pods, eligibility = (
            self.api.cluster.nodes.get(name),
            self.api.index.daemons_on(self.key, name),
            self._eligibility,
        )
        self._outdated.pop(name, None)
        self._in_progress.discard(name)
        self._refused.discard(name)
        if node is None or not eligibility.may_stay(node):
            if node and pods and not eligibility.selects(node):
                self._deselected.add(name)
            self._delete(pods)
            return
        old = [pod for pod in pods if pod.uid in self._old]
        new = [pod for pod in pods if pod.uid not in self._old]
        if not pods and not node.ready and any(pod.node_name == name for pod in self.awaited):
            if not (self._surge and eligibility.barring_taint(node)):
                self._in_progress.add(name)
        elif taint := eligibility.barring_taint(node):
            before = self._before.get(name)
            is_news = old or (before and not eligibility.barring_taint(before))
            if pods and is_news and not taint.key.startswith(_NODE_CONDITIONS):
                self._stranded[name] = taint
            # It cannot surge here, and the other nodes' pods are as many as it wants. An unready pod goes first anyway.
            if old and (self._surge or not is_ready(old[0])):
                self._delete(old)
            elif old:
                self._outdated[name] = old[0]
        elif not pods:
            if (self._visits_all or self._is_called_for(name)) and not self._create(name):
                self._in_progress.add(name)
        elif new and not any(map(is_ready, new)):
            self._in_progress.add(name)
        elif new or not is_ready(old[0]):
            self._delete(old)
        else:
            self._outdated[name] = old[0]

    def _find_old_pods(self) -> set[str]:
        """In mid-rollout, a template that would make the older pods is taken to be a rollback to their revision."""
        generation = fields_of(self.stored).metadata.annotations.template_generation
        older = [pod for pod in self.pods.values() if generation and pod.labels.get(_GENERATION) != generation]
        if not self.has_new_template:
            return {pod.uid for pod in older}
        self.assumes_rollback = bool(older and self.applied and is_made_from(older, self.applied))
        return self.pods.keys() - {pod.uid for pod in older if self.assumes_rollback}

    def _is_called_for(self, name: str) -> bool:
        """Whether it is the change that makes this node lack a pod."""
        if self.may_roll or name in self._lost:
            return True
        return name in self._before and not ((old := self._before[name]) and self._eligibility.should_run(old))

    def _create(self, name: str) -> bool:
        template, lost = self._load_template(), self._lost.get(name)
        if template is None:
            return False
        pod = template.named(lost.name if lost else f"{self.key.name}-{name}").pinned_to(name)
        if not self.create(pod, lost, is_new=self._is_called_for(name)):
            self._refused.add(name)
            return False
        self._lost.pop(name, None)
        return True

    def _delete(self, pods: list[Pod]) -> None:
        for pod in pods:
            self._load_template()
            self.api.supersede(pod)

    def _load_template(self) -> PodTemplate | None:
        if self._template is None:
            generation = self.fields.metadata.annotations.template_generation
            pods = () if self.has_new_template else self.pods.values()
            current = (pod for pod in pods if not generation or pod.labels.get(_GENERATION) == generation)
            pod = min(current, key=lambda pod: pod.name, default=None)
            like = pod and self.template_like(pod, self.workload, self.pods.values())
            self._template = like or self.first_template({}, self.workload)
        return self._template

    def _count_nodes(self) -> int:
        return sum(map(self._eligibility.should_run, filter(None, self.api.cluster.nodes.nodes)))

    def _why_no_node(self) -> str:
        selected = list(filter(self._eligibility.selects, filter(None, self.api.cluster.nodes.nodes)))
        if not selected:
            return "it selects no node"
        taints = dict.fromkeys(str(self._eligibility.barring_taint(node)) for node in selected)
        return f"each node that it selects has a taint that it does not tolerate ({_some(taints)})"


class _Eligibility:
    """Which nodes a DaemonSet's template admits. Room is the scheduler's concern."""

    def __init__(self, index: WorkloadIndex, key: WorkloadKey, workload: Workload | None) -> None:
        pod, self._node_name = next(iter(index.pods(key).values()), None), ""
        # A pod's own node affinity names only its node.
        self._nodes = NodeSelection(pod.shape.nodes.selector if pod else NOTHING)
        with suppress(UserError):  # Admission would now refuse its pods.
            if workload:
                pod = index.first_pod(workload)
                self._nodes, self._node_name = pod.shape.nodes, pod.node_name
        self._tolerations = pod.shape.tolerations if pod else ()

    def selects(self, node: Node) -> bool:
        return self._node_name in ("", node.name) and self._nodes.matches(node.name, node.labels)

    def barring_taint(self, node: Node) -> Taint | None:
        return next((it for it in self._untolerated(node) if it.effect != PREFER_NO_SCHEDULE), None)

    def should_run(self, node: Node) -> bool:
        return self.selects(node) and not self.barring_taint(node)

    def may_stay(self, node: Node) -> bool:
        return self.selects(node) and not any(taint.effect == NO_EXECUTE for taint in self._untolerated(node))

    def _untolerated(self, node: Node) -> Iterator[Taint]:
        return (taint for taint in node.taints if not tolerates(self._tolerations, taint))


def _some(names: Iterable[str]) -> str:
    first, *rest = sorted(names)
    return f"{first} and {len(rest):,} more" if rest else first
