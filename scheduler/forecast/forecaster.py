"""Answers "what happens next?" for one cluster, as often as it is asked."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from random import Random

from msgspec.structs import replace

from scheduler.forecast import bulk, chance
from scheduler.forecast.baseline import Baseline
from scheduler.forecast.change import NO_CHANGE, Change
from scheduler.forecast.controllers.base import Controller
from scheduler.forecast.due_evictions import DueEvictions
from scheduler.forecast.harms import Accepted, Harm, HarmKind, describe, tally
from scheduler.forecast.outage import Outage
from scheduler.forecast.report import report
from scheduler.forecast.result import Forecast, Origin, PodImpact, Unchecked
from scheduler.forecast.simulation import Simulation
from scheduler.forecast.unchecked import unchecked_in
from scheduler.forecast.unscored import UNSCORED, UnscoredRuns
from scheduler.model.errors import UserError
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.placement.state.what_if import WhatIf
from scheduler.workloads.custom import CustomWorkload
from scheduler.workloads.owners import WorkloadKey
from scheduler.workloads.workload import Workload, fields_of


class Forecaster:
    """Plays changes through admission, the controllers and the schedulers. Change its table only through it."""

    def __init__(self, baseline: Baseline, manifests: Change, unread: list[Unchecked], accepted: Accepted) -> None:
        """`manifests` is part of every change until one has been applied. Every forecast repeats `unread`."""
        self.cluster, self.schedulers, self.index = baseline.cluster, baseline.schedulers, baseline.index
        self.manifests, self.accepted, self.budget_index = manifests, accepted, baseline.budget_index
        self.on_bound: Callable[[], None] = lambda: None  # For a progress line.
        self._baseline, self._unread, self._unchecked = baseline, unread, dict.fromkeys(unread)
        down = [node.name for node in self.cluster.nodes.nodes if node and not node.ready]
        self.on_down_nodes = list(Outage(baseline, down).impacts())  # As the cluster was read.
        self._due: DueEvictions | None = DueEvictions(self.on_down_nodes, self.try_out) or None
        self._unscored = UnscoredRuns(baseline)
        self._short: defaultdict[str, list[WorkloadKey]] = defaultdict(list)
        for harm in self._shortfalls(lambda key: bool(baseline.quotas_in(key.namespace))):
            self._short[harm.workload.namespace].append(harm.workload)

    @property
    def unchecked(self) -> list[Unchecked]:
        """By any forecast so far."""
        return list(self._unchecked)

    def ask(
        self,
        change: Change = NO_CHANGE,
        *,
        preempts: bool = True,
        replay: bool = True,
        counts: bool = False,
        minor: Accepted = frozenset(),
    ) -> Forecast:
        """The table is left as it was.

        If chance decides whether there is harm, the answer is a run with harm: if possible, not only of `minor` kinds.
        """
        if counts and not (replay or self._due) and self._unscored.suit(change):
            with self.what_if():
                run, first = self._play(change, None, preempts, scores=False)
            if self._unscored.holds(run, first):
                return self._with(first, [UNSCORED])
        with self.what_if():
            run, first, added = self._play_first(change, preempts, counts)
            replay = replay and run.pod_events + len(first.counted) > 0
            replays = chance.replays_for(run.work + len(first.counted)) if replay else 0
        runs = [first]
        for seed in range(replays):
            with self.what_if():
                runs.append(self._play(change, Random(seed), preempts)[1])
        shown = max(runs, key=lambda it: (any(harm.kind not in minor for harm in it.harms), bool(it.harms)))
        if replays and run.has_daemon_race:
            with self.what_if():
                runs.append(self._play(change, None, preempts, daemons_first=False)[1])
        shown.chance = list(chance.differences(runs, run.has_ties))
        if replay and not replays:
            shown.chance.append(chance.NOT_REPLAYED)
        return self._with(shown, added)

    def harmful_replay(self, change: Change, replays: int) -> Forecast | None:
        """The first run with harm, of so many with other ties and races, in which nobody preempts."""
        for seed in range(replays):
            with self.what_if():
                if (forecast := self._play(change, Random(seed), False)[1]).harms:
                    return forecast
        return None

    def apply(self, change: Change = NO_CHANGE, *, preempts: bool = True, counts: bool = False) -> Forecast:
        """One run, whose outcome stays in the table. `counts` is for who needs no list of where each pod lands."""
        run, forecast, added = self._play_first(change, preempts, counts)
        forecast.chance = [chance.TIES] if run.has_ties else []
        return self._with(forecast, added)

    @contextmanager
    def what_if(self) -> Iterator[None]:
        """Whatever is applied within is rolled back at the end. These can be nested."""
        backlog = self._baseline.backlog
        before = self.manifests, backlog.asleep, self._due
        try:
            with WhatIf(self.cluster), self.index.what_if():
                yield
        finally:
            self.manifests, backlog.asleep, self._due = before

    @contextmanager
    def after_manifests(self) -> Iterator[Forecast]:
        """A what-if in which the manifests are applied, waiting pods placed, and down nodes' pods evicted if due."""
        with self.what_if():
            forecast = self.apply()
            if due := self._due:
                self._due = None
                self.apply(due.change)
            if forecast.harms:
                message = f"the harm that the new manifests do by themselves ({describe(tally(forecast.harms))})"
                self._unchecked[Unchecked("manifests", "new manifests", f"{message}, which `plan` shows")] = None
            yield forecast

    @contextmanager
    def supposing(self, change: Change) -> Iterator[Forecast]:
        """A what-if with one run of this change alone: no manifests, and nothing added to `unchecked`."""
        with self.what_if():
            self.manifests, unchecked = NO_CHANGE, self._unchecked.copy()
            forecast = self._play(change, None, True, counts=True)[1]
            self._unchecked = unchecked
            yield forecast

    def try_out(self, change: Change) -> Forecast:
        with self.supposing(change) as forecast:
            return forecast

    def controller(self, key: WorkloadKey) -> Controller:
        """To ask how the workload stands, while the table is as it was read. It must not be made to act."""
        return self._onlooker.controller(key)

    def nodes(self) -> list[Node]:
        """As the manifests leave them."""
        return list(
            {node.name: node for node in (*filter(None, self.cluster.nodes.nodes), *self.manifests.nodes)}.values()
        )

    def pods_of(self, key: WorkloadKey) -> list[Pod]:
        """Those that are neither finished nor terminating."""
        return list(self.index.pods(key).values())

    def replicas(self, key: WorkloadKey) -> int | None:
        """None if neither the workload nor any pod of it is known."""
        return self.index.replicas(key) if key in self.index.objects or self.index.pods(key) else None

    def why_unserved(self, pod: Pod) -> str:
        return self._baseline.scheduler_names.why_unserved(pod.shape.scheduler_name)

    def count_replicas(self, pod: Pod) -> int:
        """Within a what-if: takes the room of most of the pods that fit like this new one, and gives their number."""
        key = self.index.key_of(pod)
        fields = fields_of(self.index.objects.get(key))
        most = fields.wanted(key.kind, 2**31) - len(self.index.pods(key))
        return 0 if fields.spec.of_pods.template.spec.node_name else bulk.count_replicas(self._baseline, pod, most)

    def make_pods(self, workload: Workload, count: int) -> tuple[list[Pod], str]:
        """The next pods that its controller would make, and why admission would refuse one. Their claims stay."""
        run, key, refusal = self._sketch, workload.key, ""
        if isinstance(workload, CustomWorkload):
            controller = Controller(run.api, key)
        else:
            controller = run.controller(key, None if workload is self.index.objects.get(key) else workload)
        for number in range(count):
            template = controller.next_template() or controller.template_of(workload).numbered(number)
            if not template.pod.shape.images:
                raise UserError(f"{workload.item}: {template.refusal}")
            refusal = run.api.create(key, template, Origin.NEW, regardless=True) or refusal
        return [replace(pod, created=None) for pod in run.api.unqueued[-count:]], refusal

    def never_created(self) -> list[Harm]:
        """The pods that stored workloads lack now and cannot create."""
        baseline = self._baseline

        def may_be_held(key: WorkloadKey) -> bool:
            is_limited = key.namespace in baseline.limited_namespaces or bool(baseline.quotas_in(key.namespace))
            return is_limited or key.kind == "StatefulSet"

        return self._shortfalls(may_be_held)

    @cached_property
    def _sketch(self) -> Simulation:
        """A run that is never played."""
        return Simulation(self._baseline, {})

    @cached_property
    def _onlooker(self) -> Simulation:
        """Another, which no pod is made in."""
        return Simulation(self._baseline, {})

    def _shortfalls(self, is_wanted: Callable[[WorkloadKey], bool]) -> list[Harm]:
        index = self.index
        keys = [key for key in index.objects if is_wanted(key) and index.is_top_level(key)]
        if not keys:
            return []
        with self.what_if():
            run = Simulation(self._baseline, {})
            controllers = list(map(run.controller, keys))
            for controller in controllers:
                controller.look_again()
                controller.reconcile()
            return [
                Harm(HarmKind.NEVER_CREATED, it.key, it.why_missing(), it.missing)
                for it in controllers
                if it.missing and it.why_missing()
            ]

    def _play_first(
        self, change: Change, preempts: bool, counts: bool
    ) -> tuple[Simulation, Forecast, list[Harm | Unchecked]]:
        """Also what the change adds to the harm of the evictions that are due anyway."""
        if self._due:
            self._due.note_before()
        run, forecast = self._play(change, None, preempts, counts=counts)
        return run, forecast, list(self._due.added_by_change()) if self._due else []

    def _with(self, forecast: Forecast, added: list[Harm | Unchecked]) -> Forecast:
        for item in added:
            if isinstance(item, Harm):
                forecast.findings.append(item)
                (forecast.accepted if item.kind in self.accepted else forecast.harms).append(item)
            else:
                forecast.unchecked.append(item)
                self._unchecked[item] = None
        return forecast

    def _play(
        self,
        change: Change,
        rng: Random | None,
        preempts: bool,
        *,
        counts: bool = False,
        daemons_first: bool = True,
        scores: bool = True,
    ) -> tuple[Simulation, Forecast]:
        schedulers = None if scores else self._unscored.schedulers
        run = Simulation(
            self._baseline, self._short, rng, preempts=preempts, on_bound=self.on_bound, schedulers=schedulers
        )
        counted: list[PodImpact] = []
        if counts and self.manifests is NO_CHANGE:
            change, counted = bulk.count_replacements(self._baseline, change, run.makes_like)
        change, self.manifests = self.manifests + change, NO_CHANGE
        run.play(change, daemons_first=daemons_first)
        forecast = report(run, change, self.accepted)
        forecast.counted = counted
        forecast.unchecked = [*self._unread, *unchecked_in(run, change), *([bulk.COUNTED] if counted else [])]
        self._unchecked |= dict.fromkeys(forecast.unchecked)
        return run, forecast
