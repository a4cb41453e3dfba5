"""The flags of the commands that forecast."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Annotated

import typer

from scheduler.cli import options, render
from scheduler.cli.flags import ReadFlags
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Accepted, HarmKind
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.manifests.config import read_config
from scheduler.model.errors import UserError
from scheduler.placement.preemption.victims import Preempt
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.forecasting import Snapshot
from scheduler.snapshot.installed import GivenSchedulers

Force = Annotated[bool, typer.Option("--force", help="Evict bare pods too, and accept that they are lost.")]
DeleteEmptyDirData = Annotated[
    bool,
    typer.Option("--delete-emptydir-data", help="Evict pods with an emptyDir too, and accept that its data is lost."),
]


@dataclass(kw_only=True)
class ForecastFlags(ReadFlags):
    accept: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="A key of `harms` to show and not stop at. Repeatable.")
    ] = None
    config: options.SchedulerConfig = None
    preempt: Annotated[
        Preempt | None, typer.Option(help="Whose pods podberth preempts. Default: as it is installed, else own.")
    ] = None
    kube_version: options.KubeVersion = None

    def schedulers(self) -> Schedulers:
        config = read_config(self.config, read_only=True)
        for text in config.warnings:
            render.warn(text)
        return GivenSchedulers(
            config.profiles,
            self.preempt or Preempt.OWN,
            has_profiles=self.config is not None,
            has_preempt=self.preempt is not None,
            warn=render.warn,
        )

    def accepted(self, *, force: bool = False, delete_emptydir_data: bool = False) -> Accepted:
        words = [word for given in self.accept or () for word in given.split(",")]
        words += [HarmKind.LOST] * force + [HarmKind.EMPTY_DIR_LOST] * delete_emptydir_data
        if unknown := [word for word in words if word not in list(HarmKind)]:
            raise UserError(f"--accept {unknown[0]!r}: expected one of {', '.join(HarmKind)}")
        return frozenset(map(HarmKind, words))

    def snapshot(self, *, force: bool = False, delete_emptydir_data: bool = False) -> Snapshot:
        accepted = self.accepted(force=force, delete_emptydir_data=delete_emptydir_data)
        snapshot = Snapshot(partial(self.read, FORECAST_KINDS, self.kube_version), self.schedulers(), accepted)
        if not (len(snapshot.forecaster.cluster.nodes) or snapshot.sources.credentials):
            raise UserError("the files hold no nodes: add --live to use the cluster's")
        return snapshot


@contextmanager
def planning(forecaster: Forecaster) -> Iterator[None]:
    """Shows the forecaster's progress."""
    with render.progress("Planning") as say:
        placed = count(1)

        def on_bound() -> None:
            if (done := next(placed)) % 250 == 0:
                say(f"Planning: {done:,} placements tried")

        forecaster.on_bound = on_bound
        yield
