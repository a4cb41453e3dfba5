"""Files over the cluster: what is there already, and what applying the files would change."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduler.forecast.admission.quota import QUOTA, Quota
from scheduler.forecast.autoscalers import AUTOSCALER, Autoscaler
from scheduler.forecast.change import Change
from scheduler.model.groups import Budget
from scheduler.model.kinds import BUDGET, Kind, Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.snapshot.files import Key, Manifests
from scheduler.snapshot.release import Release

_LIMITS: dict[type, Kind[Any]] = {Budget: BUDGET, Quota: QUOTA, Autoscaler: AUTOSCALER}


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


def merge(listed: list[Record], manifests: Manifests, release: Release, *, is_live: bool) -> Merged:
    """Beside a live cluster, all that the files hold is the change. Without one, only what has never been stored is."""
    listed = listed if is_live else manifests.replaced_records
    live = {_full_name(record): record for record in listed} if manifests.objects else {}
    added, outdated, given, objects = list[Record](), list[Record](), list[Record](), list[Record]()
    nodes, pods = list[Node](), list[Pod]()
    for key, record in manifests.objects.items():
        is_stored = key in manifests.items and manifests.items[key].stored
        old = live.get(_full_name(record)) if live else None
        if key in release.omitted:
            given += [record] if isinstance(record, Pod) and not old else []
            continue
        record = release.records.get(key, record)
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
                is_there = (is_stored and key not in release.records) or key in release.presumed
                objects += [] if is_there or isinstance(record, Pod | Node) else [record]
                if old:
                    del live[_full_name(old)]
            continue
        given.append(record)
        outdated += [old] if old else []
    state = [*live.values(), *added] if manifests.objects else listed
    if release.deleted:
        state = [it for it in state if not _is_limit_among(it, release.deleted)]
    return Merged(state, release.change + Change(nodes=nodes, pods=pods, objects=objects), outdated, given)


def _is_limit_among(record: Record, keys: set[Key]) -> bool:
    kind = _LIMITS.get(type(record))
    return kind is not None and Key(kind.name, getattr(record, "namespace", ""), record.name) in keys


def _edited(live: Node, given: Node) -> Node:
    labels, room = live.labels | given.labels, given.allocatable or live.allocatable
    return replace(live, taints=given.taints, labels=labels, unschedulable=given.unschedulable, allocatable=room)


def _full_name(record: Record) -> tuple[object, ...]:
    return type(record), getattr(record, "kind", ""), getattr(record, "namespace", ""), record.name
