"""Answers "what happens next?" for one cluster, as often as it is asked."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random

from scheduler.forecast import chance
from scheduler.forecast.baseline import Baseline
from scheduler.forecast.change import Change
from scheduler.forecast.report import report
from scheduler.forecast.result import Finding, FindingKind, Forecast, Unchecked
from scheduler.forecast.simulation import Simulation
from scheduler.forecast.unchecked import unchecked_in
from scheduler.model.pod import Pod
from scheduler.placement.state.what_if import WhatIf
from scheduler.workloads.owners import WorkloadKey
from scheduler.workloads.workload import Workload


class Forecaster:
    """Plays changes through admission, the controllers and the schedulers. Change its table only through it."""

    def __init__(self, baseline: Baseline, unchecked: list[Unchecked]) -> None:
        """`unchecked` is what the input leaves out. Every forecast repeats it."""
        self.cluster, self.schedulers = baseline.cluster, baseline.schedulers
        self.on_bound: Callable[[], None] = lambda: None  # For a progress line.
        self.unchecked = unchecked
        self._baseline, self._index = baseline, baseline.index
        self._short: defaultdict[str, list[WorkloadKey]] = defaultdict(list)
        for finding in self._shortfalls(lambda key: bool(baseline.quotas_in(key.namespace))):
            self._short[finding.workload.namespace].append(finding.workload)

    def ask(self, change: Change, *, preempts: bool = True, replay: bool = True) -> Forecast:
        """The table is left as it was. If chance decides whether there is harm, the answer is a run with harm."""
        with self.what_if():
            run, first = self._play(change, None, preempts)
            replay = replay and run.pod_events > 0
            replays = chance.replays_for(run.work) if replay else 0
        runs = [first]
        for seed in range(replays):
            with self.what_if():
                runs.append(self._play(change, Random(seed), preempts)[1])
        shown = next((forecast for forecast in runs if forecast.harms), first)
        if replays and run.has_daemon_race:
            with self.what_if():
                runs.append(self._play(change, None, preempts, daemons_first=False)[1])
        shown.chance = list(chance.differences(runs, run.has_ties))
        if replay and not replays:
            shown.chance.append(chance.NOT_REPLAYED)
        return shown

    def apply(self, change: Change, *, preempts: bool = True) -> Forecast:
        """One run, whose outcome stays in the table."""
        run, forecast = self._play(change, None, preempts)
        forecast.chance = list(chance.differences([forecast], run.has_ties))
        return forecast

    @contextmanager
    def what_if(self) -> Iterator[None]:
        """Whatever is applied within is rolled back at the end. These can be nested."""
        with WhatIf(self.cluster), self._index.what_if():
            yield

    def workload(self, key: WorkloadKey) -> Workload | None:
        return self._index.objects.get(key)

    def pods_of(self, key: WorkloadKey) -> list[Pod]:
        """Those that are neither finished nor terminating."""
        return list(self._index.pods(key).values())

    def replicas(self, key: WorkloadKey) -> int | None:
        """None if neither the workload nor any pod of it is known."""
        return self._index.replicas(key) if key in self._index.objects or self._index.pods(key) else None

    def why_unserved(self, pod: Pod) -> str:
        return self._baseline.scheduler_names.why_unserved(pod.shape.scheduler_name)

    def never_created(self) -> list[Finding]:
        """The pods that stored workloads lack now and cannot create."""
        baseline = self._baseline

        def may_be_held(key: WorkloadKey) -> bool:
            is_limited = key.namespace in baseline.limited_namespaces or bool(baseline.quotas_in(key.namespace))
            return is_limited or key.kind == "StatefulSet"

        return self._shortfalls(may_be_held)

    def _shortfalls(self, is_wanted: Callable[[WorkloadKey], bool]) -> list[Finding]:
        index = self._index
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
                Finding(FindingKind.NEVER_CREATED, it.key, it.missing, it.why_missing())
                for it in controllers
                if it.missing and it.why_missing()
            ]

    def _play(
        self, change: Change, rng: Random | None, preempts: bool, *, daemons_first: bool = True
    ) -> tuple[Simulation, Forecast]:
        run = Simulation(self._baseline, self._short, rng, preempts=preempts, on_bound=self.on_bound)
        run.play(change, daemons_first=daemons_first)
        forecast = report(run, change)
        forecast.unchecked = [*self.unchecked, *unchecked_in(run, change)]
        return run, forecast
