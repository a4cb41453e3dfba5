"""Files over the cluster: what is there already, and what applying the files would change."""

from typing import NamedTuple

from msgspec.structs import replace

from scheduler.forecast.change import Change
from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.snapshot.files import Manifests


class Merged(NamedTuple):
    state: list[Record]  # Before the change. It has the files' objects that are neither pods nor nodes.
    change: Change
    outdated: list[Record]  # The pods and nodes of the state for which the files have others,
    given: list[Record]  # and those of the files that the state lacks.

    @property
    def records(self) -> list[Record]:
        """For a question that plays nothing: the files win."""
        gone = set(map(id, self.outdated))
        return [record for record in self.state if id(record) not in gone] + self.given


def merge(listed: list[Record], manifests: Manifests, *, is_live: bool) -> Merged:
    """Beside a live cluster, all that the files hold is the change. Without one, only what has never been stored is."""
    live = {_full_name(record): record for record in listed} if manifests.objects else {}
    added, outdated, given, objects = list[Record](), list[Record](), list[Record](), list[Record]()
    nodes, pods = list[Node](), list[Pod]()
    for key, record in manifests.objects.items():
        is_stored = key in manifests.items and manifests.items[key].stored
        old = live.get(_full_name(record)) if live else None
        if isinstance(record, Node) and is_live:
            nodes.append(record := _edited(old, record) if isinstance(old, Node) else record)
        elif isinstance(record, Pod) and not is_stored and (is_live or not record.node_name):
            if not (isinstance(old, Pod) and old.node_name):  # Applying a pod's manifest again does not move the pod.
                pods.append(record)
                live.pop(_full_name(record), None)
                old = None
        else:
            if not (old and isinstance(record, VolumeClaim)):  # Nor does it part a claim from its volume.
                added.append(record)
                objects += [] if is_stored or isinstance(record, Pod | Node) else [record]
                if old:
                    del live[_full_name(old)]
            continue
        given.append(record)
        outdated += [old] if old else []
    counted = (workload for workload in manifests.custom_workloads if workload.counted)
    workloads = [it for it in (*manifests.workloads, *counted) if (is_live or not it.stored) and not it.is_controlled]
    state = [*live.values(), *added] if manifests.objects else listed
    return Merged(state, Change(nodes=nodes, workloads=workloads, pods=pods, objects=objects), outdated, given)


def _edited(live: Node, given: Node) -> Node:
    labels, room = live.labels | given.labels, given.allocatable or live.allocatable
    return replace(live, taints=given.taints, labels=labels, unschedulable=given.unschedulable, allocatable=room)


def _full_name(record: Record) -> tuple[object, ...]:
    return type(record), getattr(record, "kind", ""), getattr(record, "namespace", ""), record.name
