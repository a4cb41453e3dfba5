"""The API server and the kubelets, as the controllers of a forecast meet them."""

import heapq
import math
from collections.abc import Callable
from random import Random

from msgspec.structs import replace

from scheduler.forecast.admission.quota import Quotas
from scheduler.forecast.baseline import Baseline
from scheduler.forecast.budgets import Budgets
from scheduler.forecast.claims import ClaimBinder, exclusive_claims, why_cannot_start
from scheduler.forecast.node_controller import keeps_deleted_pods
from scheduler.forecast.result import Origin, Placement, PlacementOutcome
from scheduler.forecast.scheduling import InstantScheduler
from scheduler.model.device_claims import ResourceClaimTemplate
from scheduler.model.errors import UserError
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.model.taints import shortest_stay
from scheduler.placement.kubelet import kubelet_refusals
from scheduler.placement.rules.devices.controllers import claims_from_templates, free_claims
from scheduler.placement.rules.volumes.state import VolumeState
from scheduler.workloads.owners import WorkloadKey, by_name, is_daemon, is_ready
from scheduler.workloads.pod_templates import PodTemplate
from scheduler.workloads.workload import fields_of

MAX_NEW_PODS = 150_000  # As many as Kubernetes supports in one cluster.
MAX_NEW_CLAIMS = 150_000
FORCED_DETACH_AFTER = 360  # How long the attach/detach controller waits for a dead node to unmount a volume.
_QUOTA_RECOUNTED_AFTER = 300  # --resource-quota-sync-period

# The controllers of these wait until a terminating pod is gone. The others replace it at once.
_AWAIT_TERMINATION = ("StatefulSet", "DaemonSet")

PodObserver = Callable[[WorkloadKey, Pod | None, Pod | None], None]  # Told the old version and the new.


class PodApi:
    """Creates, starts and deletes pods, and keeps the table, the quotas and the budgets in step with that."""

    def __init__(self, baseline: Baseline, scheduler: InstantScheduler, observer: PodObserver, rng: Random | None):
        """With `rng`, a controller's free choices are made by chance. Without, in a fixed order."""
        self.baseline, self.cluster, self.index, self.rng = baseline, baseline.cluster, baseline.index, rng
        self.quotas = Quotas(baseline.quotas_in)
        self.budgets = Budgets(baseline.budget_index, self.cluster.budgets.__getitem__)
        self.claims = ClaimBinder(self.cluster, scheduler.put, baseline.is_whole, baseline.unknown_claims)
        self.placements: dict[str, Placement] = {}  # By UID.
        self.unqueued: list[Pod] = []  # Created, and not yet seen by a scheduler or a kubelet.
        self.unstarted: dict[str, str] = {}  # By UID: why a bound pod cannot start.
        self.has_grace_periods = False  # Whether a deleted pod keeps its room and quota until `finish_terminating`.
        self.terminating: dict[str, Pod] = {}
        self.superseded: list[Pod] = []
        self.freed_quotas: set[str] = set()  # By namespace.
        self.seconds = 0.0  # Since the change.
        self.recounts: list[tuple[float, str, Pod]] = []  # A heap: when a quota stops counting each pod that is stuck.
        self.put = scheduler.put
        self._scheduler, self._observer = scheduler, observer
        self._created: dict[str, Placement] = {}  # Those that were deleted again too.
        self._claims_made = 0
        self._never_ready: set[str] = set()
        self._detached_at: dict[str, float] = {}  # By claim.

    def create(
        self,
        key: WorkloadKey,
        template: PodTemplate,
        origin: Origin,
        replaces: Pod | None = None,
        *,
        regardless: bool = False,
        delay: float = 0,
    ) -> str:
        """Returns why the pod is refused, if it is. `regardless` creates it even so. `delay` counts for its time."""
        if len(self.placements) >= MAX_NEW_PODS + len(self.cluster.unbound):
            raise UserError(f"{key}: a plan may have at most {MAX_NEW_PODS:,} new pods")
        self._claims_made += 0 if replaces else len(template.claims) + len(template.pod.device_claims)
        if self._claims_made > MAX_NEW_CLAIMS:
            raise UserError(f"{key}: a plan may have at most {MAX_NEW_CLAIMS:,} new claims")
        self.baseline.pods_created += 1
        uid = template.pod.uid or f"new {self.baseline.pods_created:09}"
        pod = replace(template.pod, uid=uid, created=self.baseline.now)
        ephemeral = {claim.name for claim in pod.claims if claim.ephemeral}
        lasting = (claim for claim in template.claims if claim.name not in ephemeral)
        refusal = template.refusal or next(filter(None, map(self.create_claim, lasting)), "") or self.quotas.admit(pod)
        if refusal and not regardless:
            return refusal
        pod = self._with_device_claims(pod)
        placement = Placement(
            pod, key, Origin.REPLACEMENT if replaces else origin, replaces, seconds=self.seconds + delay
        )
        if replaces and (earlier := self._created.get(replaces.uid)):
            placement.origin, placement.replaces = earlier.origin, earlier.replaces
        for claim in template.claims:
            if claim.name in ephemeral:
                placement.message = placement.message or self.create_claim(replace(claim, controller_uid=pod.uid))
        self.placements[pod.uid] = self._created[pod.uid] = placement
        if not template.turns_ready:
            self._never_ready.add(pod.uid)
        self.claims.prepare(pod)
        self.unqueued.append(pod)
        self.index.note_owner(key, pod)
        self._update(key, None, pod)
        return refusal

    def note_waiting(self, pod: Pod) -> None:
        """For a pod that was unbound before the change. The change may have brought what its claims lack."""
        key = self.index.key_of(pod)
        if (served := self._with_device_claims(pod)) != pod:
            self._scheduler.put(served)
            self.index.put(key, served)
        self.placements[pod.uid] = Placement(served, key, Origin.WAITING)
        self.claims.prepare(pod)

    def create_claim(self, claim: VolumeClaim) -> str:
        """Unless it exists. Returns why it is refused, if it is."""
        if claim.key in self.cluster.state_of(VolumeState).catalog.claims:
            return ""
        if refusal := self.quotas.admit(claim):
            return f"claim {claim.name} is refused: {refusal}"
        self._scheduler.put(replace(claim, uid=f"new {claim.key} {claim.controller_uid or ''}"))
        return ""

    def is_new(self, pod: Pod) -> bool:
        return pod.uid in self._created

    def current(self, pod: Pod) -> Pod | None:
        """The pod as it is now. None once it has been deleted."""
        return self.index.pods(self.index.key_of(pod)).get(pod.uid)

    def queue(self, pod: Pod) -> None:
        """Hand a new pod to its scheduler or, if it names its node, to the kubelet there."""
        if (placement := self.placements.get(pod.uid)) is None:
            return
        if not pod.node_name:
            self._scheduler.put(pod)
        elif pod.node_name not in self.cluster.nodes.rows:
            placement.message = f"its nodeName, {pod.node_name}, is not a node"
        elif refusals := kubelet_refusals(self.cluster, pod):
            placement.message = f"the kubelet of {pod.node_name} would refuse it: {refusals[0]}"
        else:
            self._scheduler.put(pod)
            self.note_bound(pod)

    def note_bound(self, pod: Pod) -> None:
        """The table has the pod on its node. It starts, if its volumes can be mounted."""
        nodes, placement = self.cluster.nodes, self.placements[pod.uid]
        stay = shortest_stay(pod.shape.tolerations, nodes[nodes.rows[pod.node_name]].taints)
        placement.outcome, placement.node = PlacementOutcome.LANDS, pod.node_name
        placement.evicted_after = stay if stay < math.inf else None
        self.claims.provision_on(pod)
        self._start(pod)

    def supersede(self, pod: Pod) -> None:
        """A controller deletes a pod of its own."""
        if not self.is_new(pod):
            self.superseded.append(pod)
        self.delete(pod)

    def complete(self, pod: Pod) -> None:
        """A new pod succeeds, and so frees its room. The forecast still tells where it ran."""
        placement = self.placements[pod.uid]
        self.delete(pod)
        if pod.uid in self.terminating:
            self.finish_terminating(pod)
        self.placements[pod.uid] = placement

    def delete(self, pod: Pod) -> None:
        key = self.index.key_of(pod)
        if self.would_stay_terminating(pod):
            self._scheduler.put(stuck := replace(pod, terminating=True))
            self.index.set_terminating(stuck, True)
            if self.baseline.quotas_in(pod.namespace):
                # Its controller backs off meanwhile, by doubling, and so may take as long again to notice.
                wait = 2 * (pod.shape.grace_period + _QUOTA_RECOUNTED_AFTER)
                heapq.heappush(self.recounts, (self.seconds + wait, pod.uid, pod))
        elif self.has_grace_periods and pod.uid in self.cluster.placed and key.kind not in _AWAIT_TERMINATION:
            self.terminating[pod.uid] = pod
            self._scheduler.put(replace(pod, terminating=True))
        else:
            self.finish_terminating(pod)
        for claim in self.cluster.state_of(VolumeState).catalog.claims_of(pod) if pod.claims else ():
            if claim.controller_uid == pod.uid:
                self.quotas.count(claim, -1)
                self._scheduler.detach([claim], pod.node_name)
                self._scheduler.remove(claim)
        self.placements.pop(pod.uid, None)
        self._update(key, pod, None)

    def would_stay_terminating(self, pod: Pod) -> bool:
        """If it were deleted. With no grace period it goes at once, unless its Job waits to see it fail."""
        if pod.uid not in self.cluster.placed or not keeps_deleted_pods(self.cluster.nodes.get(pod.node_name)):
            return False
        key = self.index.key_of(pod)
        is_awaited = key.kind == "Job" and fields_of(self.index.objects.get(key)).spec.replaces_only_failed
        return pod.terminating or pod.shape.grace_period != 0 or is_awaited

    def stuck(self, key: WorkloadKey) -> list[Pod]:
        """The workload's pods that stay Terminating, since their nodes are down."""
        pods = self.index.terminating(key)
        return by_name(filter(self.would_stay_terminating, pods)) if pods else []

    def mark_unready(self, pod: Pod) -> None:
        """As the node controller does when the pod's node goes down."""
        self._scheduler.put(marked := replace(pod, ready=False, unready=True))
        self._update(self.index.key_of(pod), pod, marked)

    def recount_quota(self) -> None:
        """Time passes until the next of `recounts`."""
        at, _, pod = heapq.heappop(self.recounts)
        self.seconds = max(self.seconds, at)
        self._release_quota(pod)

    def expect_terminations(self) -> None:
        """For the pods that were terminating before the change. Once the grace period is 0, a finalizer holds a pod."""
        for pod in map(self.cluster.placed.__getitem__, sorted(self.cluster.terminating)):
            if pod.grace_seconds and not self.would_stay_terminating(pod):
                self.terminating[pod.uid] = pod

    def await_termination(self, key: WorkloadKey) -> None:
        for pod in [pod for pod in self.terminating.values() if self.index.key_of(pod) == key]:
            self.finish_terminating(pod)

    def finish_terminating(self, pod: Pod, *, frees_quota: bool = True) -> None:
        self.terminating.pop(pod.uid, None)
        self.index.set_terminating(pod, False)
        if pod.claims and pod.node_name and self._is_unmounted_late(pod.node_name):
            claims = exclusive_claims(self.cluster, pod)
            self._detached_at |= dict.fromkeys(claims, self.seconds + FORCED_DETACH_AFTER)
        self._scheduler.remove(pod)
        free_claims(self.cluster, pod)
        self.unstarted.pop(pod.uid, None)
        if frees_quota:
            self._release_quota(pod)
        for claim in pod.claims if self.unstarted else ():
            for uid in list(self.cluster.state_of(VolumeState).users(f"{pod.namespace}/{claim.name}")):
                if uid in self.unstarted and uid in self.placements:
                    self._start(self.cluster.placed[uid])

    def _release_quota(self, pod: Pod) -> None:
        if self.quotas.count(pod, -1):
            self.freed_quotas.add(pod.namespace)

    def _is_unmounted_late(self, node_name: str) -> bool:
        return (node := self.cluster.nodes.get(node_name)) is None or keeps_deleted_pods(node)

    def _with_device_claims(self, pod: Pod) -> Pod:
        pod, claims = claims_from_templates(pod, self.cluster.records(ResourceClaimTemplate))
        for claim in claims:
            self._scheduler.put(claim)
        return pod

    def _start(self, pod: Pod) -> None:
        placement = self.placements[pod.uid]
        is_down = not self.cluster.nodes[self.cluster.nodes.rows[pod.node_name]].ready
        if is_down and not is_daemon(pod):
            placement.message = f"it tolerates that {pod.node_name} is not Ready, and would be placed there"
        else:
            placement.message = why_cannot_start(self.cluster, pod, self.unstarted)
        detached = (self._detached_at.get(f"{pod.namespace}/{claim.name}", 0) for claim in pod.claims)
        placement.seconds = max(placement.seconds, self.seconds, *detached)
        if placement.message:
            self.unstarted[pod.uid] = placement.message
        else:
            self.unstarted.pop(pod.uid, None)
            fails = pod.uid in self._never_ready or is_down
            self._scheduler.put(pod := replace(pod, phase="Running", ready=not fails, unready=fails))
        self._update(placement.workload, self.current(pod), pod)

    def _update(self, key: WorkloadKey, old: Pod | None, new: Pod | None) -> None:
        if old and is_ready(old):
            self.budgets.count(old, -1)
        if new and is_ready(new):
            self.budgets.count(new, 1)
        if new:
            self.index.put(key, new)
        elif old:
            self.index.remove(key, old)
        self._observer(key, old, new)
