"""What the controllers have in common."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from scheduler.forecast.harms import Caution, Harm, HarmKind
from scheduler.forecast.pod_api import MAX_NEW_PODS, PodApi
from scheduler.forecast.result import Origin, Unchecked
from scheduler.model.errors import UserError
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey
from scheduler.workloads.pod_templates import PodTemplate
from scheduler.workloads.template_changes import is_made_from
from scheduler.workloads.workload import WORKLOAD_KINDS, Workload, fields_of


class Controller:
    """The controller of one workload, for one run of a forecast. It is made before any of its pods is touched."""

    def __init__(self, api: PodApi, key: WorkloadKey, applied: Workload | None = None, scale: int | None = None):
        self.api, self.key, self.applied = api, key, applied
        self.stored = api.index.objects.get(key)
        self.workload = applied or self.stored  # None if only its pods are known.
        self.fields = fields_of(self.workload)
        self.pods = api.index.pods(key)
        self.had_pods = list(self.pods.values()) if applied else None  # Known if the manifests bear on it.
        self.had_replicas = api.index.replicas(key)
        self.replicas = self._replicas() if scale is None else scale
        if self.replicas - len(self.pods) > MAX_NEW_PODS:
            raise UserError(f"{applied.item if applied else key}: a plan may have at most {MAX_NEW_PODS:,} new pods")
        self.has_new_template = applied is not None and not self._keeps_template(applied)
        was = fields_of(self.stored or self.workload).spec
        self.may_roll = self.has_new_template or was.switches != self.fields.spec.switches
        self.is_changed = self.may_roll or self.replicas != self.had_replicas
        self._is_template_known = self._last_stored() is not None
        self.refusal = ""  # Of the last pod that it could not create.
        self.assumes_rollback = False  # Its older pods look like the applied template, which is all that it can tell.
        self.adopt()
        self._missing_before = 0 if self.may_roll else self.missing
        if self.replicas > self.had_replicas:
            self._missing_before = min(self._missing_before, len(self.awaited))

    def adopt(self) -> None:
        """Count the pods that exist."""

    def observe(self, old: Pod | None, new: Pod | None) -> None:
        """One of its pods was created, changed or deleted."""

    def lose(self, pod: Pod) -> None:
        """Someone else is about to delete this pod."""

    def forget(self, pod: Pod) -> None:
        """The pod garbage collector is about to remove this pod, which was stuck Terminating."""

    def complete(self, pod: Pod) -> None:
        """This pod is about to succeed."""

    def rescale(self, replicas: int) -> None:
        """An autoscaler sets a new size."""
        self.had_pods = list(self.pods.values()) if self.had_pods is None else self.had_pods
        self.replicas, self.is_changed = replicas, True
        is_no_more = not self.may_roll and replicas <= self.had_replicas
        self._missing_before = max(self.had_replicas - len(self.had_pods), 0) if is_no_more else 0

    def look_again(self) -> None:
        """Try again for the pods that it was already failing to create before the change."""

    def reconcile(self) -> None:
        """Create and delete pods, as far as it can before one of them changes."""

    def next_template(self) -> PodTemplate | None:
        """Of the next pod that it would add. None if that is no other than its workload's first."""
        return None

    @property
    def size(self) -> int:
        """How many pods or nodes it goes through to count its pods."""
        return len(self.pods)

    @property
    def missing(self) -> int:
        """How many pods it wants and has not created."""
        return 0

    @property
    def newly_missing(self) -> int:
        """Those of them that are missing because of the change."""
        return self.missing - self._missing_before

    @property
    def outdated(self) -> int:
        """How many pods its strategy has yet to replace."""
        return 0

    @property
    def awaited(self) -> list[Pod]:
        """The pods that it waits for, and that stay Terminating on a node that is down."""
        return []

    @property
    def newest(self) -> list[Pod]:
        """Of a Deployment: the pods of its present template."""
        return []

    @property
    def never_updated(self) -> list[Pod]:
        """Of a StatefulSet: the unready pods of an older template, which it will not replace until they are Ready."""
        return []

    def why_missing(self) -> str:
        if awaited := self.awaited:
            return f"{awaited[0].name} stays Terminating, since {awaited[0].node_name} is not Ready"
        return self.refusal

    def findings(self) -> Iterator[Harm | Caution]:
        if (count := self.newly_missing) > 0:
            kind = HarmKind.NOT_REPLACED if self.awaited else HarmKind.NEVER_CREATED
            yield Harm(kind, self.key, self.why_missing(), count)
        if self.may_roll and (count := self.outdated):
            pods = "1 old pod stays" if count == 1 else f"{count:,} old pods stay"
            yield Harm(HarmKind.STALLED_ROLLOUT, self.key, f"the rollout stalls and {pods}: {self._holdup()}")

    def unchecked(self) -> Iterator[Unchecked]:
        if self.assumes_rollback:
            message = f"whether {self.key} rolls back: its older pods look like the new template, and are taken to stay"
            yield Unchecked("template", f"{self.key.namespace}/{self.key}", message)
        if self.applied and not (self.has_new_template or self._is_template_known):
            message = f"whether {self.key} rolls out: its stored template is unknown, and its pods look the same"
            yield Unchecked("template", f"{self.key.namespace}/{self.key}", message)

    def create(
        self, template: PodTemplate, replaces: Pod | None = None, *, is_new: bool = False, delay: float = 0
    ) -> bool:
        """`is_new` says that the change calls for this pod, though the workload is as it was."""
        origin = Origin.NEW if is_new or self.is_changed else Origin.WAITING
        refusal = self.api.create(self.key, template, origin, replaces, delay=delay)
        self.refusal = refusal or self.refusal
        return not refusal

    def template_of(self, workload: Workload) -> PodTemplate:
        if workload.grouping:
            self.api.put(workload.grouping)
        return PodTemplate(self.api.index.first_pod(workload), workload.claims(), refusal=self._why_refused(workload))

    def template_like(self, pod: Pod, workload: Workload | None, replicas: Collection[Pod]) -> PodTemplate:
        """For more pods of this one's revision. `workload` has that revision's template, if it is known."""
        node_name = fields_of(workload).spec.template.spec.node_name
        template = PodTemplate.like(self.api.cluster, pod, node_name, replicas)
        if refusal := workload and self._why_refused(workload):
            return replace(template, refusal=refusal)
        if workload is None or pod.namespace not in self.api.baseline.limited_namespaces:
            return template
        try:  # The LimitRange may be younger than the pod.
            limited = self.api.index.first_pod(workload)
        except UserError as refusal:
            return replace(template, refusal=str(refusal).removeprefix(f"{workload.item}: "))
        return template.sized_as(limited)

    def first_template(self, pods: Mapping[str, Pod], workload: Workload | None) -> PodTemplate | None:
        """For a revision with these pods, and this object. None if there is nothing to go on."""
        if pods:
            return self.template_like(min(pods.values(), key=lambda pod: pod.name), workload, pods.values())
        if workload is None:
            return None
        try:
            return self.template_of(workload)
        except UserError as refusal:  # A stored workload, whose pods admission now refuses.
            return PodTemplate.refused(str(refusal).removeprefix(f"{workload.item}: "), self.key.namespace)

    def _why_refused(self, workload: Workload) -> str:
        if workload.kind not in WORKLOAD_KINDS:
            return ""
        spec = fields_of(workload).spec.of_pods.template.spec
        return self.api.baseline.references.why_refused(workload.namespace, spec)

    def _replicas(self) -> int:
        """A manifest without `replicas` keeps the number of a workload whose stored object is not known."""
        if self.applied and (declared := self.applied.fields.size(self.key.kind)) is not None:
            return declared
        return self.had_replicas if self.stored or self.pods else 1

    def _keeps_template(self, applied: Workload) -> bool:
        if applied.is_recreated:
            return False
        if known := self._last_stored():
            return self.api.index.canonical_template(known) == self.api.index.canonical_template(applied)
        return bool(self.pods) and is_made_from(self.pods.values(), applied)

    def _last_stored(self) -> Workload | None:
        """What has the template that was last applied: the workload, or a Deployment's newest ReplicaSet."""
        return self.stored or max(self.api.index.replica_sets(self.key), key=self.age_of, default=None)

    def age_of(self, workload: Workload) -> float:
        """For sorting, oldest first."""
        created = fields_of(workload).metadata.creation_timestamp
        return created.timestamp() if created else 0

    def _holdup(self) -> str:
        placements = self.api.placements
        waiting = [placements[uid] for uid, pod in self.pods.items() if uid in placements and not pod.ready]
        if not all(it.node for it in waiting) or not all(pod.node_name for pod in self.pods.values()):
            return "its new pods find no node"
        if waiting:
            return waiting[0].message or "its new pods do not turn Ready"
        if self.awaited or (self.missing and self.refusal):
            return self.why_missing()
        return "it waits for a pod that is not Ready"
