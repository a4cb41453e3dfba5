"""Checks for nodes that are not Ready, and for what waits because of them."""

import asyncio

from scheduler.advice.outages import outages
from scheduler.commands.doctor.findings import Check, Status
from scheduler.commands.explain.query import EXPLAIN_KINDS
from scheduler.commands.explain.stuck.down_nodes import DownNodes
from scheduler.commands.moving.nodes import all_nodes
from scheduler.kube.api import Api
from scheduler.kube.credentials import Credentials
from scheduler.manifests.files import Inputs
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import read_sources


async def check_nodes(api: Api, credentials: Credentials, schedulers: Schedulers) -> Check:
    nodes = await all_nodes(api)
    if not (down := outages(nodes)):
        return Check("nodes", Status.OK, f"all {len(nodes):,} are Ready")
    summary = "; ".join(it.message for it in down)
    if effects := await asyncio.to_thread(_effects, credentials, schedulers):
        return Check("nodes", Status.PROBLEM, summary, effects, "`podberth explain -A` shows what cures each.")
    names = tuple(name for it in down for name in it.nodes)
    return Check("nodes", Status.WARNING, f"{summary}, and no workload is short because of it", names)


def _effects(credentials: Credentials, schedulers: Schedulers) -> tuple[str, ...]:
    down = DownNodes(load_forecaster(read_sources(Inputs(), credentials, kinds=EXPLAIN_KINDS), schedulers))
    waiting = (f"{key} in {key.namespace}: {count:,} Pending" for key, count in down.waiting().most_common())
    return *waiting, *(f"{it.workload} in {it.namespace}: {it.message}" for it in down.stuck(lambda key: True))
