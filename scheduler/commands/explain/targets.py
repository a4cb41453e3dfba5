"""Finds the pods that `explain` is asked about, in files or on a live cluster."""

from functools import cached_property, partial

from msgspec.structs import replace

from scheduler.advice.edits import closest
from scheduler.advice.explanation import Target, sentence
from scheduler.advice.fixes import Draft
from scheduler.advice.kubelet_status import KubeletReason, may_be_stuck, read_reason
from scheduler.forecast.claims import ClaimBinder
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.gangs import why_gang_cannot_start
from scheduler.forecast.harms import Harm, HarmKind
from scheduler.forecast.kinds import ListedWorkload
from scheduler.manifests.defaults import merge_label_keys, unmerge_label_keys
from scheduler.manifests.documents import Item, blaming, split
from scheduler.manifests.schema import check_object
from scheduler.model.device_claims import ResourceClaim, ResourceClaimTemplate
from scheduler.model.errors import UserError
from scheduler.model.gang import GangKey, gang_of
from scheduler.model.labels import Selector
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.placement.rules.devices.controllers import claims_from_templates
from scheduler.placement.state.pod_groups import MAX_MEMBERS
from scheduler.snapshot.files import Key, Manifests
from scheduler.snapshot.sources import Sources
from scheduler.workloads.custom import CustomWorkload
from scheduler.workloads.owners import WorkloadKey, owners_of
from scheduler.workloads.workload import WORKLOAD_KINDS, Workload

_SHORT_NAMES = {"Pod": "po", "Deployment": "deploy", "StatefulSet": "sts", "ReplicaSet": "rs", "DaemonSet": "ds"}
_SHORT_NAMES |= {"ReplicationController": "rc", "Job": "job", "CronJob": "cj"}
_CLUSTER = "the cluster"


def _words_for(kind: str) -> set[str]:
    return {kind.lower(), f"{kind.lower()}s", _SHORT_NAMES.get(kind, kind.lower())}


KIND_BY_WORD = {word: kind for kind in _SHORT_NAMES for word in _words_for(kind)}


class NotFound(UserError):
    """No pod or workload has the name."""


class TargetFinder:
    """Makes the targets of a question, and adds to the table what controllers would make before such a pod."""

    def __init__(self, forecaster: Forecaster, sources: Sources) -> None:
        self._forecaster, self._cluster = forecaster, forecaster.cluster
        self._sources, self._live = sources, sources.credentials is not None
        self._binder = ClaimBinder(self._cluster, self._cluster.put, sources.is_whole)
        self._pods = [record for record in sources.records if isinstance(record, Pod)]
        self._manifests = sources.manifests or Manifests()
        given = (*self._manifests.workloads, *self._manifests.custom_workloads)
        self._workloads = [sources.release.merged.get(it, it) for it in given]
        self._gathered: dict[GangKey, dict[Workload, Pod]] = {}
        self.refusals: list[Harm] = []  # Of the pods that it has made.

    def waiting(self, namespace: str | None, selector: Selector, *, all_given: bool) -> list[Target]:
        """The unbound pods, those that a kubelet cannot start, and one of each given workload that is new or has none.

        With `all_given`, what the files hold counts whatever its namespace.
        """

        def is_meant(pod: Pod) -> bool:
            is_given = all_given and self._manifests.source("Pod", pod.namespace, pod.name)
            return bool(namespace in (None, pod.namespace) or is_given) and selector.matches(pod.labels)

        found = list(map(self._of_pod, filter(is_meant, list(self._cluster.unbound.values()))))
        found += self._stuck([pod for pod in self._pods if pod.phase == "Pending" and is_meant(pod)])
        for workload in self._workloads:
            if (all_given or namespace in (None, workload.namespace)) and (
                not workload.stored
                or (self._live and not workload.is_controlled)
                or (
                    not workload.is_controlled
                    and not self._pods_of(workload)
                    and (workload.replicas or workload.kind == "DaemonSet")
                )
            ):
                found.append(self._of_template(workload))
        return [target for target in found if selector.matches(target.pod.labels)]

    def named(self, typed: str, namespace: str | None) -> list[Target]:
        """`typed` is a pod's name, or KIND/NAME. A namespace of None means any."""
        word, _, name = typed.rpartition("/")
        custom = {word: it.kind for it in self._manifests.custom_workloads for word in _words_for(it.kind)}
        kind = (custom | KIND_BY_WORD).get(word.lower().partition(".")[0]) if word else None
        if word and kind is None:
            raise UserError(
                f"cannot explain a {word}: name a pod, or KIND/NAME of a {', '.join(WORKLOAD_KINDS)}. "
                "Give any other kind as a file"
            )
        if kind in (None, "Pod"):
            pods = [pod for pod in self._pods if pod.name == name and namespace in (None, pod.namespace)]
            if pods:
                reasons = self._kubelet_reasons(pods)
                return [self._of_pod(pod, reasons.get(pod.uid)) for pod in pods]
        given = [it for it in self._workloads if it.name == name and namespace in (None, it.namespace)]
        workloads = [it for it in given if kind in (None, it.kind)] or self._listed_workloads(kind, name, namespace)
        if workloads:
            return [target for workload in workloads for target in self._of_workload(workload)]
        # The workload itself may not be in the files, or not be listable.
        keys = [key for key in self._owned if key[2] == name and kind in (None, key[1]) and namespace in (None, key[0])]
        if troubled := self._troubled([pod for key in keys for pod in self._owned[key]], is_short=False):
            return troubled
        raise NotFound(self._not_found(kind, name, namespace))

    @cached_property
    def _owned(self) -> dict[WorkloadKey, list[Pod]]:
        by_owner: dict[object, list[Pod]] = {}
        for pod in self._pods:
            by_owner.setdefault((pod.namespace, pod.owner), []).append(pod)
        owned: dict[WorkloadKey, list[Pod]] = {}
        for pods in by_owner.values():
            for key in owners_of(pods[0]):
                owned.setdefault(key, []).extend(pods)
        return owned

    def _pods_of(self, workload: Workload) -> list[Pod]:
        if isinstance(workload, CustomWorkload):
            return list(filter(workload.owns, self._pods))
        return self._owned.get(workload.key, [])

    def _item_of(self, pod: Pod) -> Item | None:
        return self._manifests.items.get(Key("Pod", pod.namespace, pod.name))

    def _of_pod(self, pod: Pod, kubelet: KubeletReason | None = None) -> Target:
        draft = partial(self._draft, pod, self._item_of(pod))
        target = Target(self._with_claims(pod), pinned=self._manifests.is_pinned(pod), kubelet=kubelet, draft=draft)
        if pod.created and not self._live:  # A snapshot of nodes and pods alone does not show that a claim is missing.
            if pod.claims and not self._cluster.records(VolumeClaim):
                target.pod, target.unjudged = replace(pod, claims=()), "the files hold no volume claims"
            if pod.device_claims and not self._cluster.records(ResourceClaim):
                target.pod, target.unjudged = replace(target.pod, device_claims=()), "the files hold no device claims"
        return target

    def _stuck(self, pods: list[Pod]) -> list[Target]:
        reasons = self._kubelet_reasons([pod for pod in pods if not pod.terminating])
        return [self._of_pod(pod, reasons[pod.uid]) for pod in pods if pod.uid in reasons and reasons[pod.uid].is_fault]

    def _kubelet_reasons(self, pods: list[Pod]) -> dict[str, KubeletReason]:
        """By UID."""
        items = {pod.uid: (pod, self._item_of(pod)) for pod in pods if may_be_stuck(pod)}
        texts: dict[str, bytes | None] = {uid: bytes(item.text) for uid, (_, item) in items.items() if item}
        listed = [pod for pod, item in items.values() if not item]
        texts |= zip((pod.uid for pod in listed), self._sources.fetch([pod.path for pod in listed]), strict=True)
        return {uid: reason for uid, text in texts.items() if text and (reason := read_reason(text))}

    def _draft(self, pod: Pod, item: Item | None) -> Draft | None:
        if item is None:
            if not (text := self._sources.fetch([pod.path])[0]):
                return None
            item = next(split(_CLUSTER, text, lambda warning: None))
        try:
            with blaming(item):
                document = item.document()
                check_object("Pod", document)
        except UserError:  # From a newer Kubernetes, so not ours to rewrite.
            return None
        if not item.stored:
            return Draft(document, partial(self._manifests.admit, item))
        unmerge_label_keys(document)
        return Draft(document, merge_label_keys)

    def _listed_workloads(self, kind: str | None, name: str, namespace: str | None) -> list[Workload]:
        listed = (it for it in self._sources.listed if isinstance(it, ListedWorkload) and it.name == name)
        keys = [WorkloadKey(it.namespace, it.kind, name) for it in listed if kind in (None, it.kind)]
        return [
            found
            for key in keys
            if namespace in (None, key.namespace) and (found := self._forecaster.index.objects.get(key))
        ]

    def _troubled(self, own: list[Pod], is_short: bool) -> list[Target]:
        """Those of a workload's pods that wait or do not run."""
        waiting = [self._of_pod(pod) for pod in own if not (pod.node_name or pod.finished or pod.terminating)]
        # A controller replaces each pod that a kubelet refuses, so there can be thousands.
        failed = sorted((pod for pod in own if pod.finished and pod.created), key=lambda pod: pod.created or 0)
        return waiting + self._stuck([pod for pod in own if not pod.finished] + failed[-1:] * is_short)

    def _of_workload(self, workload: Workload) -> list[Target]:
        own = self._pods_of(workload)
        is_as_running = workload.stored and (workload.source == _CLUSTER or not self._live)
        if not is_as_running:
            return [self._of_template(workload)]
        if troubled := self._troubled(own, sum(pod.ready for pod in own) < max(workload.replicas, 1)):
            if why := why_gang_cannot_start(self._cluster, workload):
                troubled[0].notes.append(sentence(why))
            return troubled
        target = self._of_template(workload)
        if own:
            target.notes, target.is_one_more = ["None of its pods is waiting, so this is about one more."], True
        return [target]

    def _of_template(self, workload: Workload) -> Target:
        gang = gang_of(workload.pod())
        pod = (gang and self._gather_gang(gang).get(workload)) or self._make(workload, 1)[0]
        target = Target(pod, f"{workload.kind}/{workload.name}", workload.role, pinned=bool(pod.node_name))

        def draft() -> Draft:
            document = workload.pod_document()
            document["metadata"]["labels"] = dict(pod.labels)
            return Draft(document, workload.admit)

        target.draft = draft
        if workload.kind == "DaemonSet":
            target.notes.append("A DaemonSet gets a pod on every node that it selects and tolerates.")
        elif workload.replicas > 1:
            target.notes.append(f"This is the first of {workload.replicas:,} pods; `podberth plan` places them all.")
        return target

    def _make(self, workload: Workload, count: int) -> list[Pod]:
        """A gang is judged whole, so its members have to wait in the table."""
        pods, refusal = self._forecaster.make_pods(workload, count)
        self.refusals += [Harm(HarmKind.NEVER_CREATED, workload.key, refusal)] if refusal else []
        for pod in pods:
            if gang_of(pod) and not pod.node_name:
                self._cluster.put(pod)
        return pods

    def _with_claims(self, pod: Pod) -> Pod:
        """Makes and binds its claims, as far as controllers do that before the pod has a node."""
        self._binder.prepare(pod)
        pod, claims = claims_from_templates(pod, self._cluster.records(ResourceClaimTemplate))
        for claim in claims:
            self._cluster.put(claim)
        if claims and pod.uid in self._cluster.unbound:
            self._cluster.put(pod)
        return pod

    def _gather_gang(self, gang: GangKey) -> dict[Workload, Pod]:
        """Makes all the pods that new workloads would add to it, and gives the first of each."""
        if gang not in self._gathered:
            new = (it for it in self._workloads if it.replicas and not (it.is_controlled or self._pods_of(it)))
            joining = (it for it in new if gang_of(it.pod()) == gang)
            self._gathered[gang] = {it: self._make(it, min(it.replicas, MAX_MEMBERS))[0] for it in joining}
        return self._gathered[gang]

    def _not_found(self, kind: str | None, name: str, namespace: str | None) -> str:
        known = [("Pod", pod.namespace, pod.name) for pod in self._pods]
        known += [(it.kind, it.namespace, it.name) for it in self._workloads]
        known += [(of, space, called) for space, of, called in self._owned]
        known = [entry for entry in known if kind in (None, entry[0])]
        missing = f"there is no {kind or 'pod'} {name}{f' in namespace {namespace}' if namespace else ''}"
        if elsewhere := sorted(space for _, space, called in known if called == name and space != namespace):
            return f"{missing}; try -n {elsewhere[0]}"
        nearby = [called for _, space, called in known if namespace in (None, space) and called != name]
        meant = closest(name, nearby)
        return f"{missing}; did you mean {meant}?" if meant else missing
