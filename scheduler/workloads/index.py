"""The cluster's workloads and their pods, by name."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from msgspec.structs import replace

from scheduler.model.pod import Owner, Pod
from scheduler.workloads.owners import WorkloadKey, daemon_node, workload_of
from scheduler.workloads.template_changes import canonical_template
from scheduler.workloads.workload import Workload


class WorkloadIndex:
    """The stored workloads, and each workload's active pods: those that are neither finished nor terminating."""

    def __init__(self, pods: Iterable[Pod], workloads: Iterable[Workload]) -> None:
        self.objects: dict[WorkloadKey, Workload] = {}
        self.scales: dict[WorkloadKey, int] = {}  # Where a change has overruled the object's `replicas`.
        self.daemon_sets: dict[WorkloadKey, bool] = {}  # A set, in a fixed order.
        # Parsed when first asked for, and kept for later questions.
        self.canonical_template: Callable[[Workload], object] = cache(canonical_template)
        self.first_pod: Callable[[Workload], Pod] = cache(lambda workload: replace(workload.pod(), uid=""))
        self._replica_sets: defaultdict[WorkloadKey, list[Workload]] = defaultdict(list)
        self._keys: dict[tuple[str, Owner], WorkloadKey] = {}
        self._pods: defaultdict[WorkloadKey, dict[str, Pod]] = defaultdict(dict)
        self._terminating: defaultdict[WorkloadKey, dict[str, Pod]] = defaultdict(dict)
        self._daemons: defaultdict[tuple[WorkloadKey, str], dict[str, Pod]] = defaultdict(dict)
        self._undo: list[tuple[dict[Any, Any], object, object]] | None = None
        for workload in workloads:
            self.put_object(workload)
            if workload.kind == "ReplicaSet":
                deployment = WorkloadKey(workload.namespace, "Deployment", workload.name.rpartition("-")[0])
                self._replica_sets[deployment].append(workload)
        for pod in pods:
            if not pod.terminating:
                self.put(self.key_of(pod), pod)
            elif pod.node_name:
                self.set_terminating(pod, True)

    def key_of(self, pod: Pod) -> WorkloadKey:
        if pod.owner is None or pod.mirror:
            return workload_of(pod)
        if (key := self._keys.get((pod.namespace, pod.owner))) is None:
            key = self._keys[pod.namespace, pod.owner] = workload_of(pod)
        return key

    def note_owner(self, key: WorkloadKey, pod: Pod) -> None:
        """Pods with this one's owner belong to `key`, though they may not show it, as a CronJob's do not."""
        if pod.owner:
            self._set(self._keys, (pod.namespace, pod.owner), key)

    def pods(self, key: WorkloadKey) -> Mapping[str, Pod]:
        """By UID. It follows later changes."""
        return self._pods[key]

    def terminating(self, key: WorkloadKey) -> Collection[Pod]:
        """Those that were when the cluster was read, and those that a change has left so on a node that is down."""
        return self._terminating[key].values()

    def set_terminating(self, pod: Pod, is_terminating: bool) -> None:
        if is_terminating or pod.uid in self._terminating[self.key_of(pod)]:
            self._set(self._terminating[self.key_of(pod)], pod.uid, pod if is_terminating else None)

    def daemons_on(self, key: WorkloadKey, node_name: str) -> list[Pod]:
        return list(self._daemons.get((key, node_name), {}).values())

    def running_names(self) -> Iterator[str]:
        return (key.name for key, pods in self._pods.items() if pods and key.kind != "Pod")

    def pods_in(self, namespace: str) -> list[Pod]:
        return [pod for key, pods in self._pods.items() if key.namespace == namespace for pod in pods.values()]

    def keys_in(self, namespaces: Container[str]) -> list[WorkloadKey]:
        """Of the workloads that have pods."""
        return [key for key, pods in self._pods.items() if pods and key.namespace in namespaces]

    def replica_sets(self, deployment: WorkloadKey) -> list[Workload]:
        return [workload for workload in self._replica_sets.get(deployment, ()) if self._is_of(workload, deployment)]

    def replicas(self, key: WorkloadKey) -> int:
        """The size to which a workload is scaled. Without its object, as many pods as it has."""
        if key in self.scales:
            return self.scales[key]
        if (workload := self.objects.get(key)) is None:
            return len(self.pods(key))
        return 1 if (size := workload.fields.size(key.kind)) is None else size

    def is_top_level(self, key: WorkloadKey) -> bool:
        """False for a Deployment's ReplicaSet, whose pods are filed under the Deployment."""
        owners = self.objects[key].fields.metadata.owner_references if key.kind == "ReplicaSet" else ()
        return not any(owner.kind == "Deployment" for owner in owners)

    def put(self, key: WorkloadKey, pod: Pod) -> None:
        self._set(self._pods[key], pod.uid, pod)
        if key.kind == "DaemonSet":
            self._set(self._daemons[key, daemon_node(pod)], pod.uid, pod)
            self._note_daemon_set(key)

    def remove(self, key: WorkloadKey, pod: Pod) -> None:
        self._set(self._pods[key], pod.uid, None)
        if key.kind == "DaemonSet":
            self._set(self._daemons[key, daemon_node(pod)], pod.uid, None)

    def put_object(self, workload: Workload) -> None:
        key = workload.key
        self._set(self.objects, key, workload)
        if key.kind == "DaemonSet":
            self._note_daemon_set(key)

    def scale(self, key: WorkloadKey, replicas: int) -> None:
        self._set(self.scales, key, replicas)

    @contextmanager
    def what_if(self) -> Iterator[None]:
        outer, self._undo = self._undo, []
        undo = self._undo
        try:
            yield
        finally:
            self._undo = None
            for table, key, old in reversed(undo):
                self._set(table, key, old)
            self._undo = outer

    def _is_of(self, replica_set: Workload, deployment: WorkloadKey) -> bool:
        owners = replica_set.fields.metadata.owner_references
        return any((owner.kind, owner.name) == deployment[1:] for owner in owners)

    def _note_daemon_set(self, key: WorkloadKey) -> None:
        if key not in self.daemon_sets:
            self._set(self.daemon_sets, key, True)

    def _set(self, table: dict[Any, Any], key: object, value: object) -> None:
        """A value of None removes the key."""
        if self._undo is not None:
            self._undo.append((table, key, table.get(key)))
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
