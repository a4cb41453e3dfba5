"""Mass evictions against the built-in controller, and a countdown that ends during a burst of placements."""

import asyncio
import contextlib
import time

from benchmarks import workloads
from benchmarks.bench import BOUND, open_bench
from scheduler.kube.api import MERGE_PATCH

MASS_PODS, MASS_NODES, MASS_SECONDS = 5000, 100, 10
WARM_UP = 5  # For a contender to list the cluster.
BURST_SECONDS = (1, 2)


async def evictions(options, record):
    async with open_bench() as bench, asyncio.timeout(600 * options.runs):
        await bench.each((workloads.node(i) for i in range(MASS_NODES)), bench.create)
        for run in range(options.runs):
            for contender in options.contender or ("built-in", "podberth"):
                record(
                    {"run": run, "workload": "mass", "contender": contender, "seconds": await _mass(bench, contender)}
                )
        await bench.each((workloads.node(i) for i in range(MASS_NODES, options.nodes)), bench.create)
        for run in range(options.runs):
            record({"run": run, "workload": "burst", "contender": "podberth", "seconds": await _burst(bench, options)})


async def _taint(bench, number, *, leave):
    taints = workloads.node(number)["spec"]["taints"] + [{"key": "leave", "effect": "NoExecute"}] * leave
    await bench.api.request("PATCH", f"/api/v1/nodes/n{number}", {"spec": {"taints": taints}}, content_type=MERGE_PATCH)


async def _mass(bench, contender):
    """Seconds from the shared deadline to the last deletion."""
    bench.reset()
    await bench.each(range(MASS_NODES), lambda number: _taint(bench, number, leave=False))
    await bench.each((workloads.doomed(i, f"n{i % MASS_NODES}", MASS_SECONDS) for i in range(MASS_PODS)), bench.create)
    with bench.running(contender):
        await asyncio.sleep(WARM_UP)
        deadline, gone = time.monotonic() + MASS_SECONDS, set()
        await bench.each(range(MASS_NODES), lambda number: _taint(bench, number, leave=True))
        async with contextlib.aclosing(bench.watch()) as pods:
            while len(gone) < MASS_PODS:
                if (pod := await anext(pods)).metadata.deletion_timestamp:
                    gone.add(pod.metadata.name)
        return time.monotonic() - deadline


async def _burst(bench, options):
    """The worst lateness, counted from the server's reply to the taint until a watch shows the deletion."""
    bench.reset()
    await bench.each(range(MASS_NODES), lambda number: _taint(bench, number, leave=False))
    await bench.each((workloads.doomed(seconds, "n1", seconds) for seconds in BURST_SECONDS), bench.create)
    await bench.each((workloads.pending(i, "basic") for i in range(2 * options.pods)), bench.create)

    async def lateness(seconds, tainted):
        async with contextlib.aclosing(bench.watch(f"metadata.name%3Dd{seconds}")) as versions:
            while not (await anext(versions)).metadata.deletion_timestamp:
                pass
        return time.monotonic() - tainted - seconds

    with bench.running("podberth"):
        async with contextlib.aclosing(bench.watch(BOUND)) as bound:
            for _ in range(200):
                await anext(bound)
        await _taint(bench, 1, leave=True)
        tainted = time.monotonic()
        late = await asyncio.gather(*(lateness(seconds, tainted) for seconds in BURST_SECONDS))
        unbound = await bench.api.request("GET", "/api/v1/pods?limit=1&fieldSelector=spec.nodeName%3D", timeout=60)
        assert b'"containers"' in unbound, "the burst ended before the countdowns did"
    return max(late)
