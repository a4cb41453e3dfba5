"""The manifests as one release: what each does to its stored object, which hooks run, and what is deleted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from scheduler.forecast.admission.references import SERVICE_ACCOUNT, ServiceAccountName
from scheduler.forecast.change import NO_CHANGE, Change
from scheduler.forecast.harms import Caution, Harm, HarmKind
from scheduler.forecast.result import Unchecked
from scheduler.manifests.apply.appliers import is_synced_by_argo
from scheduler.manifests.apply.hooks import Hook, hook_of, is_kept
from scheduler.manifests.documents import Identity, Item, blaming
from scheduler.model.groups import Grouping
from scheduler.model.kinds import Record
from scheduler.model.pod import Pod
from scheduler.snapshot.applying import LIMIT_KINDS, Applied, Applying, has_bearing, key_of
from scheduler.snapshot.files import Key, Manifests
from scheduler.snapshot.sources import Sources
from scheduler.snapshot.stored import is_workload, stored_versions, stored_workloads
from scheduler.workloads.owners import WorkloadKey
from scheduler.workloads.workload import Workload, is_controlled

_DELETED_WITH_PODS = {("", "Pod"), ("", "Namespace"), ("argoproj.io", "Rollout")}


class Edit(NamedTuple):
    action: str  # create, update, run or delete. Or apply, where it is not known whether the object exists.
    item: Item
    fields: Sequence[str] = ()  # Those that an update changes, or when a hook runs.


@dataclass
class Release:
    edits: list[Edit] = field(default_factory=list)
    given: int = 0  # How many objects the manifests hold.
    change: Change = NO_CHANGE  # But for nodes, bare pods and other records.
    unchecked: list[Unchecked] = field(default_factory=list)
    merged: dict[Workload, Workload] = field(default_factory=dict)  # By the manifest's own.
    records: dict[Key, Record] = field(default_factory=dict)  # Budgets, quotas and autoscalers, as merged.
    omitted: set[Key] = field(default_factory=set)  # Unchanged, refused, or hooks: the stored object stays.
    presumed: set[Key] = field(default_factory=set)  # Typed beside running pods, so part of the cluster.
    deleted: set[Key] = field(default_factory=set)


def release_of(sources: Sources) -> Release:
    return _Builder(sources, sources.manifests).build() if sources.manifests else Release()


class _Builder:
    def __init__(self, sources: Sources, manifests: Manifests) -> None:
        self._sources, self._manifests, self._release = sources, manifests, Release()
        self._is_live = sources.credentials is not None
        self._workloads: defaultdict[int, list[Workload]] = defaultdict(list)  # By the identity of their item.
        for workload in (*manifests.workloads, *(it for it in manifests.custom_workloads if it.counted)):
            self._workloads[id(workload.item)].append(workload)
        counted = (it.item for it in manifests.custom_workloads if it.counted)
        items = {id(it): it for it in (*manifests.items.values(), *manifests.skipped, *counted) if self._is_given(it)}
        self._items = list(items.values())
        merged = [it for it in self._items if has_bearing(it) and not (it.kind == "Node" or _is_controlled_pod(it))]
        self._stored = stored_versions(sources, merged)
        self._applying = Applying(sources, manifests)
        self._applied: list[Workload] = []
        self._unchanged: list[WorkloadKey] = []
        self._harms: list[Harm | Caution] = []
        self._hooks: dict[str, list[tuple[int, str, Change]]] = {"pre": [], "post": []}
        self._skipped: defaultdict[str, list[Item]] = defaultdict(list)

    def build(self) -> Release:
        release, hooks = self._release, {id(item): hook for item in self._items if (hook := hook_of(item))}
        events = self._events([item for item in self._items if id(item) not in hooks]) if hooks else {}
        for item in self._items:
            hook = hooks.get(id(item))
            phases = hook.phases(events.get(_chart(item), ("install",))) if hook else None
            if hook and not phases:
                release.omitted.add(_key(item))
            elif hook and phases and item.identity[:2] in (("", "Job"), ("", "Pod")):
                self._run(item, hook, phases)
            elif has_bearing(item):
                self._apply(item)
        deletions = self._delete()
        for kind, (item, *rest) in self._skipped.items():
            more = f" and {len(rest):,} more" if rest else ""
            message = f"{kind} {item.name}{more}, a kind whose effect on pods is not modelled"
            release.unchecked.append(Unchecked("skippedKind", kind, message, *item.location))
        first, last = ([it[2] for it in sorted(steps, key=lambda it: it[:2])] for steps in self._hooks.values())
        release.given = len(self._items)
        release.change = Change(
            workloads=self._applied,
            unchanged=self._unchanged,
            deletions=deletions,
            first=first,
            last=last,
            findings=self._harms,
        )
        return release

    def _is_given(self, item: Item) -> bool:
        """Without a live cluster, the files' nodes and their pods that have a node or a controller are the cluster."""
        if self._is_live or item.stored:
            return self._is_live
        if item.kind == "Pod" and isinstance(pod := self._manifests.objects.get(_key(item)), Pod):
            return not (pod.node_name or pod.owner)
        return item.kind != "Node"

    def _apply(self, item: Item) -> None:
        release, stored, workloads = self._release, self._stored.get(item.identity), self._workloads[id(item)]
        if item.kind in LIMIT_KINDS and not stored and item.source in self._files_with_running_pods:
            release.presumed.add(_key(item))
        elif not ((workloads or item.kind == "Pod") and is_controlled(item)):
            applied = self._take(self._applying.apply(item, stored, *workloads[:1]))
            if applied.workload and is_workload(item):
                release.merged[workloads[0]] = applied.workload
            if applied.is_changed:
                is_new = self._sources.is_whole and item.kind not in self._sources.gaps and not self._exists(item)
                is_new = is_new and _key(item) in self._manifests.items
                release.edits.append(
                    Edit("update" if stored else "create" if is_new else "apply", item, applied.fields)
                )
            if applied.is_refused or not applied.is_changed:
                release.omitted.add(_key(item))
                self._unchanged += [it.key for it in workloads]
            elif workloads:
                self._applied += [release.merged.get(it, it) for it in workloads]
            elif applied.record:
                release.records[_key(item)] = applied.record
            elif self._manifests.items.get(_key(item)) is not item:
                self._skipped[item.kind].append(item)

    def _take(self, applied: Applied) -> Applied:
        self._harms += applied.harms
        self._release.unchecked += applied.unchecked
        return applied

    def _run(self, item: Item, hook: Hook, phases: set[str]) -> None:
        self._release.omitted.add(_key(item))
        self._release.edits.append(Edit("run", item, hook.events))
        workloads = self._workloads[id(item)]
        if self._take(self._applying.apply(item, None, *workloads)).is_refused:
            return
        if item.identity in self._stored and not hook.replaces_last:
            message = "it is left from an earlier run, and the hook's delete policy lacks before-hook-creation"
            self._harms.append(Harm(HarmKind.REFUSED, key_of(item), message))
            return
        for workload in workloads:
            workload.is_recreated = True
            if "pre" in phases and (account := self._account_yet_to_come(workload)):
                message = f"its ServiceAccount {account} is no hook, and so is created only after it has run"
                self._harms.append(Harm(HarmKind.NEVER_CREATED, workload.key, message))
        pods = [pod] if isinstance(pod := self._manifests.objects.get(_key(item)), Pod) else []
        for phase in phases:
            self._hooks[phase].append((hook.weight, item.name, Change(workloads=workloads, pods=pods)))

    def _account_yet_to_come(self, workload: Workload) -> str:
        name = workload.fields.spec.template.spec.service_account_name
        account = self._manifests.items.get(Key("ServiceAccount", workload.namespace, name))
        is_known = self._sources.is_whole and "ServiceAccount" not in self._sources.gaps
        return name if is_known and account and not (hook_of(account) or self._exists(account)) else ""

    def _events(self, others: list[Item]) -> dict[str, tuple[str, ...]]:
        """By chart, for those that are installed. Argo CD takes each sync for an install and an upgrade too."""
        events: dict[str, tuple[str, ...]] = {}
        for item in others:
            if stored := self._stored.get(item.identity):
                with blaming(stored):
                    if is_synced_by_argo(stored.document()):
                        events[_chart(item)] = ("install", "upgrade")
            if item.kind != "Namespace" and (self._exists(item) or item.identity in self._manifests.base):
                events.setdefault(_chart(item), ("upgrade",))
        return events

    def _delete(self) -> list[WorkloadKey]:
        typed = (it for it in self._manifests.items.values() if not it.stored) if self._manifests.base else ()
        kept, deletions = {item.identity for item in (*self._items, *typed)}, []
        for identity, item in self._manifests.base.items():
            if identity in kept or is_kept(item):
                continue
            self._release.edits.append(Edit("delete", item))
            self._release.deleted.add(_key(item))
            if is_workload(item) or identity[:2] in _DELETED_WITH_PODS:
                deletions.append(key_of(item))
            elif item.kind not in LIMIT_KINDS and has_bearing(item):
                message = f"what follows from deleting {item.kind} {item.name}"
                self._release.unchecked.append(Unchecked("deletion", str(key_of(item)), message, *item.location))
        self._check_accounts({*deletions, *(it.key for it in self._applied)})
        return deletions

    def _check_accounts(self, played: set[WorkloadKey]) -> None:
        """A workload that the release leaves alone makes no pod in the forecast, and so meets no refusal there."""
        namespaces = {key.namespace for key in self._release.deleted if key.kind == "ServiceAccount"}
        for item in stored_workloads(self._sources) if namespaces else ():
            if item.namespace in namespaces and key_of(item) not in played and not is_controlled(item):
                fields = self._manifests.workload(item).fields
                name = fields.spec.of_pods.template.spec.service_account_name
                is_deleted = Key("ServiceAccount", item.namespace, name) in self._release.deleted
                if is_deleted and (fields.wanted(item.kind) or item.kind == "DaemonSet"):
                    message = f"its ServiceAccount {name} is deleted, so the API server refuses its next pod"
                    self._harms.append(Harm(HarmKind.NEVER_CREATED, key_of(item), message))

    def _exists(self, item: Item) -> bool:
        is_as_stored = item.stored and not self._is_live
        return is_as_stored or item.identity in self._stored or item.identity in self._listed_without_bearing

    @cached_property
    def _listed_without_bearing(self) -> set[Identity]:
        """The Services and ServiceAccounts, which are not read whole."""
        listed = (it for it in self._sources.listed if isinstance(it, ServiceAccountName | Grouping))
        return {("", getattr(it, "kind", SERVICE_ACCOUNT.name), it.namespace, it.name) for it in listed}

    @cached_property
    def _files_with_running_pods(self) -> set[str]:
        objects, items = self._manifests.objects, self._manifests.items
        running = () if self._is_live else (key for key, it in objects.items() if isinstance(it, Pod) and it.node_name)
        return {items[key].source for key in running}


def _key(item: Item) -> Key:
    """Of its record. A custom kind that shares a name with one that is read has none."""
    is_foreign = item.identity[0] and not item.identity[0].endswith("k8s.io")
    return Key(f"{item.kind}.{item.identity[0]}" if is_foreign else item.kind, item.namespace, item.name)


def _is_controlled_pod(item: Item) -> bool:
    return item.kind == "Pod" and is_controlled(item)


def _chart(item: Item) -> str:
    return item.helm_source.partition("/")[0]
