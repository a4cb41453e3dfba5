"""One run of a forecast: the change is made, and everyone acts until nobody has anything left to do."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from random import Random

from scheduler.forecast.admission.quota import Quota
from scheduler.forecast.autoscalers import Autoscaler
from scheduler.forecast.baseline import Baseline
from scheduler.forecast.change import Change
from scheduler.forecast.controllers.base import Controller
from scheduler.forecast.controllers.custom import CustomController, ReplacingController
from scheduler.forecast.controllers.daemon_set import DaemonSetController
from scheduler.forecast.controllers.deleted import DeletedController, with_dependents
from scheduler.forecast.controllers.deployment import DeploymentController
from scheduler.forecast.controllers.job import JobController
from scheduler.forecast.controllers.replica_set import ReplicaSetController
from scheduler.forecast.controllers.stateful_set import StatefulSetController
from scheduler.forecast.harms import Caution, Harm, HarmKind
from scheduler.forecast.node_controller import keeps_deleted_pods
from scheduler.forecast.outage import ORPHANS_DELETED_AFTER, Outage
from scheduler.forecast.pod_api import PodApi
from scheduler.forecast.races import Races
from scheduler.forecast.result import Origin, PodImpact
from scheduler.forecast.scheduling import Bound, InstantScheduler
from scheduler.forecast.taint_manager import under_taints
from scheduler.model.devices import DeviceTaintRule, ResourceSlice
from scheduler.model.errors import UserError
from scheduler.model.gang import gang_of
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.model.taints import Taint
from scheduler.placement.rules.devices.controllers import device_evictions
from scheduler.placement.schedulers import Schedulers
from scheduler.workloads.custom import CustomWorkload
from scheduler.workloads.fields import TemplateSpec
from scheduler.workloads.owners import SCALABLE, WorkloadKey, by_name, is_bare, is_daemon, is_ready, workload_of
from scheduler.workloads.pod_templates import PodTemplate
from scheduler.workloads.workload import Workload

_CONTROLLERS: dict[str, type[Controller]] = {
    "Deployment": DeploymentController,
    "ReplicaSet": ReplicaSetController,
    "ReplicationController": ReplicaSetController,
    "StatefulSet": StatefulSetController,
    "DaemonSet": DaemonSetController,
    "Job": JobController,
    "CronJob": JobController,
    "Pod": Controller,
}


class Simulation:
    """The taint manager, the controllers, the schedulers and the evictions act in turn or, with `rng`, in a race."""

    def __init__(
        self,
        baseline: Baseline,
        short: Mapping[str, Sequence[WorkloadKey]],
        rng: Random | None = None,
        *,
        preempts: bool = True,
        on_bound: Callable[[], None] = lambda: None,
        schedulers: Schedulers | None = None,
    ) -> None:
        """`short` has, by namespace, the workloads that a quota already keeps from creating pods."""
        self.baseline, self.cluster = baseline, baseline.cluster
        self.scheduler = InstantScheduler(baseline, schedulers or baseline.schedulers, rng, preempts=preempts)
        self.api = PodApi(baseline, self.scheduler, self._observe, rng)
        self.controllers: dict[WorkloadKey, Controller] = {}
        self.nodes_before: dict[str, Node | None] = {}
        self.impacts: dict[str, PodImpact] = {}  # By UID.
        self.disrupted: list[Pod] = []  # The pods from before the change that were evicted, preempted or lost.
        self.held: dict[Hashable, list[Pod]] = {}  # Evictions yet to be allowed, in rows that budgets treat alike.
        self.findings: list[Harm | Caution] = []
        self.pod_events = 0
        self.has_ties = False
        self.has_daemon_race = False  # Whether waiting pods were made to wait for new DaemonSet pods.
        self._short, self._races, self._on_bound = dict(short), Races(rng), on_bound
        self._whole_gangs = self.scheduler.whole_gangs()
        self._dirty: dict[WorkloadKey, None] = {}
        self._due: list[Pod] = []  # Deleted as soon as the taint manager gets to them.
        self.api.has_grace_periods = self._races.has_grace_periods

    def play(self, change: Change, *, daemons_first: bool = True) -> None:
        self.scheduler.queue_waiting(self.api.note_waiting)
        self.findings += change.findings
        self._note_objects(change)
        is_released = all(map(self._run_hook, change.first))
        for node in change.nodes:  # A new DaemonSet sees the nodes as they will be.
            self.nodes_before[node.name] = self.cluster.nodes.get(node.name)
            self.scheduler.put(node)
        if is_released:
            self._delete_workloads(change.deletions)
            self._apply_manifests(change)
        self._change_nodes(change)
        outage = Outage(self.baseline, change.down_nodes, self.api.rng)
        self._take_down(outage)
        steps: defaultdict[int, list[Pod]] = defaultdict(list)
        for pod in self._races.shuffled(change.evictions):
            self.impacts[pod.uid] = PodImpact(pod, 0, "evicted", self._new_taint_on(pod))
            if pod.uid in change.steps or not change.ignores_budgets:
                steps[change.steps.get(pod.uid, 0)].append(pod)
        evicted = {pod.uid for pods in steps.values() for pod in pods}
        self._ask_to_evict(steps.pop(0, []))
        leaving = [it for uid, it in self.impacts.items() if it.seconds is not None and uid not in evicted]
        leaving = [it for it in leaving if not self._goes_unnoticed(it.pod)]
        leaving.sort(key=lambda it: (outage.turn(it), it.pod.namespace, it.pod.name))  # Replicas in a row share caches.
        self._due = [impact.pod for impact in leaving if not impact.seconds]
        self._place_daemons(daemons_first)
        self._settle()
        for step in sorted(steps):
            if change.ignores_budgets:
                self._due = steps[step]
            else:
                self._ask_to_evict(steps[step])
            self._settle()
        # Pods that leave later keep their room while the first replacements are placed.
        for _, group in groupby((it for it in leaving if it.seconds), key=outage.turn):
            impacts = list(group)
            self._wait_until(max(impact.seconds or 0 for impact in impacts))
            for pods in self._races.perhaps_by_node([impact.pod for impact in impacts]):
                self._due = pods
                self._settle()
        self._recount_quotas(math.inf)
        if self.cluster.terminating and self._is_anything_held_up():
            self.api.expect_terminations()
            self._settle()
        if is_released:
            self._autoscale(change)
            all(map(self._run_hook, change.last))
        for quota in list(self.api.quotas.updated()):
            self.scheduler.put(quota)
        for key, controller in self.controllers.items():
            if controller.applied:
                self.baseline.index.put_object(controller.applied)
            if controller.is_changed:
                self.baseline.index.scale(key, controller.replicas)

    @property
    def work(self) -> int:
        """What the run cost, in pod events. A pod or a node that is only looked at costs about a twentieth of one."""
        looked_at = len(self.impacts) + sum(controller.size for controller in self.controllers.values())
        return self.pod_events + len(self.nodes_before) + self.scheduler.woken + looked_at // 20

    def controller(self, key: WorkloadKey, applied: Workload | None = None, scale: int | None = None) -> Controller:
        if key not in self.controllers:
            kind = _CONTROLLERS.get(key.kind, ReplacingController)
            if kind is StatefulSetController and not (applied or scale is not None or key in self.api.index.objects):
                kind = ReplacingController
            self.controllers[key] = kind(self.api, key, applied, scale)
        self._dirty[key] = None
        return self.controllers[key]

    def makes_like(self, pod: Pod) -> bool:
        """Whether the pod's controller would replace it with one of the same needs."""
        controller = self.controller(self.api.index.key_of(pod))
        made = controller.next_template()
        is_like = made and (made.pod.shape, made.pod.node_name, made.refusal) == (pod.shape, "", "")
        return bool(is_like) and len(controller.pods) <= controller.replicas

    def can_rescale(self, key: WorkloadKey) -> bool:
        controller = self.controllers.get(key)
        return key.kind in SCALABLE and bool(controller.workload if controller else key in self.api.index.objects)

    def _note_objects(self, change: Change) -> None:
        api = self.api
        for record in change.objects:
            if isinstance(record, Quota):
                api.freed_quotas.add(record.namespace)
            elif isinstance(record, VolumeClaim) and not record.bound and (refusal := api.quotas.admit(record)):
                self.scheduler.remove(record)
                key = WorkloadKey(record.namespace, "PersistentVolumeClaim", record.name)
                self.findings.append(Harm(HarmKind.NEVER_CREATED, key, refusal))

    def _run_hook(self, hook: Change) -> bool:
        """Returns whether it gets to its end. The release waits for that."""
        [key] = (*(it.key for it in hook.workloads), *map(workload_of, hook.pods))
        self.controllers.pop(key, None)
        self._apply_manifests(hook)
        controller = self.controller(key)
        self._settle()
        while done := [pod for pod in controller.pods.values() if is_ready(pod) and self.api.is_new(pod)]:
            for pod in done:
                controller.complete(pod)
                self.api.complete(pod)
            self._settle()
        if is_stuck := bool(controller.missing or any(map(self.api.is_new, controller.pods.values()))):
            message = "the release waits for this hook, so nothing after it is applied"
            self.findings.append(Harm(HarmKind.STALLED_ROLLOUT, key, message))
        return not is_stuck

    def _delete_workloads(self, keys: Sequence[WorkloadKey]) -> None:
        for key in with_dependents(self.api.index, keys) if keys else ():
            self.controllers[key], self._dirty[key] = DeletedController(self.api, key), None

    def _autoscale(self, change: Change) -> None:
        """An autoscaler looks every 15 s, so its workload gets to the manifest's size first."""
        targets = [it.target for it in change.objects if isinstance(it, Autoscaler)]
        for key in (*(it.key for it in change.workloads), *targets):
            if (autoscaler := self.baseline.autoscalers.get(key)) and self.can_rescale(key):
                controller = self.controller(key)
                if (replicas := autoscaler.within_limits(controller.replicas)) != controller.replicas:
                    controller.rescale(replicas)
                self._settle()

    def _apply_manifests(self, change: Change) -> None:
        api = self.api
        custom: defaultdict[WorkloadKey, list[CustomWorkload]] = defaultdict(list)
        for workload in change.workloads:
            key = workload.key
            if isinstance(workload, CustomWorkload):
                custom[key].append(workload)
            else:
                self.controller(key, workload, change.scales.get(key))
        for key, templates in custom.items():
            self.controllers[key], self._dirty[key] = CustomController(api, key, templates), None
        for key, replicas in change.scales.items():
            if key.kind not in _CONTROLLERS or key.kind in ("DaemonSet", "CronJob", "Pod"):
                raise UserError(f"{key} cannot be scaled")
            if not self.controller(key, scale=replicas).workload and not api.index.pods(key):
                raise UserError(f"there is no {key} in namespace {key.namespace}")
        for pod in change.pods:
            references, named = (
                self.baseline.references,
                TemplateSpec(priority_class_name=pod.shape.spec.priority_class_name),
            )
            if refusal := api.create(
                workload_of(pod), PodTemplate(pod, refusal=references.why_refused(pod.namespace, named)), Origin.NEW
            ):
                self.findings.append(Harm(HarmKind.NEVER_CREATED, workload_of(pod), refusal))

    def _change_nodes(self, change: Change) -> None:
        for node in change.nodes:
            pods = by_name(self.cluster.pods_on(node.name))
            for impact in under_taints(self.nodes_before[node.name] or node, node, pods, self.baseline.moment):
                why = change.spared.get(impact.pod.uid) if impact.seconds is None else None
                self.impacts[impact.pod.uid] = PodImpact(impact.pod, None, why) if why else impact
            if not (node.ready or keeps_deleted_pods(node)):
                self._collect(pods)
        has_devices = any(isinstance(record, DeviceTaintRule | ResourceSlice) for record in change.objects)
        for eviction in device_evictions(self.cluster) if has_devices else ():
            if eviction.tainted is None:
                why = f"its device {eviction.device} gets the taint {eviction.taint}"
                self.impacts[eviction.pod.uid] = PodImpact(eviction.pod, eviction.seconds, why)
        for name in change.lost_nodes:
            if lost := self.cluster.nodes.get(name):
                self.scheduler.remove(lost)
            self.api.seconds, pods = ORPHANS_DELETED_AFTER, by_name(self.cluster.pods_on(name))
            self.impacts |= {pod.uid: PodImpact(pod, 0, "its node is lost") for pod in pods if not pod.terminating}
            self._collect(pods)
        for key in list(self.api.index.daemon_sets) if change.nodes else ():
            if isinstance(controller := self.controller(key), DaemonSetController):
                controller.nodes_changed(self.nodes_before)

    def _collect(self, pods: Iterable[Pod]) -> None:
        """The pod garbage collector removes those that are terminating on a node that is deleted or out of service."""
        for pod in (pod for pod in pods if pod.terminating):
            if (key := self.api.index.key_of(pod)) in self.api.index.objects:
                self.controller(key).forget(pod)
            # Past its grace period, it no longer counts against a quota.
            is_counted = pod.deletion_time is not None and pod.deletion_time > self.baseline.now
            self.api.finish_terminating(pod, frees_quota=is_counted)

    def _take_down(self, outage: Outage) -> None:
        for node in outage.nodes:
            self.scheduler.put(node)
        impacts = list(outage.impacts())
        first = min((outage.turn(it) for it in impacts if it.seconds is not None), default=None)
        for impact in impacts:
            pod = impact.pod
            self.impacts[pod.uid] = impact
            if is_ready(pod) and outage.turn(impact) != first:  # The first go before anyone could act on that.
                self.api.budgets.note_disruption(pod, evicted=False)
                self.api.mark_unready(pod)
            if impact.seconds is None and is_bare(pod):
                self.disrupted.append(pod)
            elif impact.seconds is None:
                self.findings.append(Harm(HarmKind.NOT_REPLACED, self.api.index.key_of(pod), impact.why, pod=pod))

    def _wait_until(self, seconds: float) -> None:
        self._recount_quotas(seconds)
        self.api.seconds = max(self.api.seconds, seconds)
        self.scheduler.shuffle_waiting()

    def _recount_quotas(self, until: float) -> None:
        recounts = self.api.recounts
        while recounts and (due := recounts[0][0]) < until:
            while recounts and recounts[0][0] == due:
                self.api.recount_quota()
            self._settle()

    def _goes_unnoticed(self, pod: Pod) -> bool:
        """Whether it is a lost node's DaemonSet pod that nobody counts. Deleting it would only take time."""
        if pod.node_name in self.cluster.nodes.rows or not is_daemon(pod) or pod.claims or pod.device_claims:
            return False
        is_counted = self.baseline.quotas_in(pod.namespace) or self.baseline.budget_index.covering(pod)
        return not (is_counted or self.api.index.key_of(pod) in self.controllers)

    def _new_taint_on(self, pod: Pod) -> Taint | None:
        before, after = self.nodes_before.get(pod.node_name), self.cluster.nodes.get(pod.node_name)
        return next((it for it in after.taints if it not in before.taints), None) if before and after else None

    def _place_daemons(self, before_waiting_pods: bool) -> None:
        """A node that comes or changes gets its DaemonSets' pods before any other."""
        for pod in self._due:
            if is_daemon(pod):
                self._disrupt(pod)
        others, self.api.unqueued = self.api.unqueued, []
        for key in [key for key in self._dirty if key.kind == "DaemonSet" and self.nodes_before]:
            self.controllers[key].reconcile()
        if self.api.unqueued and before_waiting_pods:
            while self._delete_due():
                pass
            waiting = [pod for pod in self.scheduler.awake() if not is_daemon(pod)]
            self.has_daemon_race = bool(waiting)
            for pod in waiting:
                self.scheduler.remove(pod)
            while self._schedule():
                pass
            others = sorted(waiting, key=lambda pod: pod.created or self.baseline.now) + others
        elif self.api.unqueued:
            self._run_scheduler()
        self.api.unqueued += others

    def _is_anything_held_up(self) -> bool:
        placements = (it for it in self.api.placements.values() if it.origin is not Origin.WAITING)
        is_refused = any(controller.newly_missing > 0 for controller in self.controllers.values())
        return is_refused or any(it.node is None or it.pod.uid in self.api.unstarted for it in placements)

    def _settle(self) -> None:
        actors = [self._delete_due, self._reconcile, self._schedule, self._terminate, self._evict, self._retry_refused]
        while any(act() for act in self._races.perhaps_shuffled(actors)):
            pass

    def _delete_due(self) -> bool:
        pods = self._races.take(self._due)
        for pod in pods:
            self._disrupt(pod)
        return bool(pods)

    def _reconcile(self) -> bool:
        keys = self._races.take(list(self._dirty))
        for key in keys:
            del self._dirty[key]
            self.controllers[key].reconcile()
        return bool(keys)

    def _schedule(self) -> bool:
        pods = self._races.take(self.api.unqueued)
        for pod in pods:
            self.api.queue(pod)
        return self._run_scheduler() or bool(pods)

    def _run_scheduler(self) -> bool:
        for budget in self.api.budgets.take_updates():  # Preemption prefers victims whose budgets allow it.
            self.scheduler.put(budget)
        has_acted = False
        for result in self.scheduler.run():
            has_acted = True
            if isinstance(result, Bound):
                self.has_ties |= result.tied
                self.api.note_bound(result.pod)
                self._on_bound()
            elif victim := self.api.current(result.victim):
                if not self.api.is_new(victim):
                    why = f"preempted for {(preemptor := self.api.index.key_of(result.by))}"
                    why += "".join(f"; breaks gang {gang.name}" for gang in result.broken_gangs)
                    self.impacts[victim.uid] = PodImpact(victim, 0, why, preemptor=preemptor)
                self._disrupt(victim)
        return has_acted

    def _terminate(self) -> bool:
        pods = self._races.take(list(self.api.terminating.values()))
        for pod in pods:
            self.api.finish_terminating(pod)
        return bool(pods)

    def _ask_to_evict(self, pods: list[Pod]) -> None:
        for pod in pods:
            self.held.setdefault((pod.namespace, pod.labels, is_ready(pod), pod.phase), []).append(pod)

    def _evict(self) -> bool:
        has_evicted = False
        for row in self._races.shuffled(list(self.held)):
            pods = self.held[row]
            while pods and not ((pod := self.api.current(pods[0])) and self.api.budgets.why_refused(pod)):
                self._disrupt(pods.pop(0), evicted=True)
                has_evicted = True
            if not pods:
                del self.held[row]
            if has_evicted and self._races.is_race():  # One workload's replacements can overtake another's evictions.
                break
        return has_evicted

    def _retry_refused(self) -> bool:
        """Controllers keep trying to create the pods that a quota has refused."""
        namespaces, self.api.freed_quotas = self.api.freed_quotas, set()
        refused = [key for key, it in self.controllers.items() if key.namespace in namespaces and it.refusal]
        self._dirty |= dict.fromkeys(refused)
        for namespace in sorted(namespaces):
            for key in self._short.pop(namespace, ()):
                self.controller(key).look_again()
        return bool(namespaces)

    def _disrupt(self, pod: Pod, *, evicted: bool = False) -> None:
        if (current := self.api.current(pod)) is None:
            return
        self.controller(self.api.index.key_of(current)).lose(current)
        if not self.api.is_new(current):
            self.disrupted.append(current)
            self.api.budgets.note_disruption(current, evicted=evicted)
        self.api.delete(current)
        if (gang := gang_of(current)) and gang in self._whole_gangs and self.scheduler.is_short(gang):
            message = f"gang {gang.name} falls below its minimum of {self._whole_gangs.pop(gang):,} running pods"
            self.findings.append(Harm(HarmKind.BROKEN_GANG, self.api.index.key_of(current), message, pod=current))

    def _observe(self, key: WorkloadKey, old: Pod | None, new: Pod | None) -> None:
        self.pod_events += 1
        if key not in self.controllers and key in self.api.index.objects and old and new:
            self.controller(key)  # A pod that waited has started, and its controller may have been waiting for that.
        elif controller := self.controllers.get(key):
            controller.observe(old, new)
            self._dirty[key] = None
