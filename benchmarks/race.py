"""Each contender drains the same backlog. `ceiling` is no scheduler: Bindings posted blindly, as fast as they go."""

import asyncio
import contextlib
import statistics
import tempfile
import time
from collections import Counter

from benchmarks import workloads
from benchmarks.bench import BOUND, PODS, open_bench, usage
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials

SINGLE_PODS = 25


async def race(options, record):
    if options.lifelike:  # The API server and kube-scheduler leave no memory for etcd's files.
        tempfile.tempdir = "/var/tmp"
    async with open_bench() as bench:
        await bench.each((workloads.node(i, options.lifelike) for i in range(options.nodes)), bench.create)
        residents = (workloads.resident(i, options.nodes, options.lifelike) for i in range(options.residents))
        await bench.each(residents, bench.create)
        for run in range(options.runs):
            for workload in options.workload or workloads.WORKLOADS:
                for contender in options.contender or ("ceiling", "stock", "podberth"):
                    bench.reset()
                    await bench.each((workloads.pending(i, workload) for i in range(options.pods)), bench.create)
                    async with asyncio.timeout(options.timeout):
                        heat = (
                            _ceiling(bench, options)
                            if contender == "ceiling"
                            else _heat(bench, contender, workload, options)
                        )
                        row = {"run": run, "workload": workload, "contender": contender, "pods": options.pods}
                        record(row | await heat)


async def _ceiling(bench, options):
    async def bind(i):
        binding = {"metadata": {"name": f"p{i}"}, "target": {"name": f"n{i % options.nodes}"}}
        await api.request("POST", f"{PODS}/p{i}/binding", binding, timeout=120)

    async with Client(Credentials.load(bench.kubeconfig)) as api, contextlib.aclosing(bench.watch(BOUND)) as bound:
        blind = asyncio.create_task(bench.each(range(options.pods), bind, at_once=64))
        await anext(bound)
        first = time.monotonic()
        for _ in range(options.pods - 1):
            await anext(bound)
        rate = options.pods / (time.monotonic() - first)
        await blind
    return {"pods_per_s": rate}


async def _heat(bench, contender, workload, options):
    async with drain(bench, contender, options.pods) as (figures, placed):
        _check(workload, placed)
        return figures | {"idle_latency_ms": await _latency(bench, options.pods) if workload == "basic" else None}


@contextlib.asynccontextmanager
async def drain(bench, contender, pods):
    """Start the contender. Once it has bound p0, p1 and so on, yield its figures and each pod's node, and stop it."""
    launched, placed = time.monotonic(), {}
    with bench.running(contender) as child:
        async with contextlib.aclosing(bench.watch(BOUND)) as bound:
            while len(placed) < pods:
                if (pod := await anext(bound)).metadata.name.startswith("p"):
                    if not placed:
                        first, (warm_cpu, _) = time.monotonic(), usage(child)
                    placed[pod.metadata.name] = pod.spec.node_name
        last = time.monotonic()
        async with contextlib.aclosing(bench.watch("reason%3DScheduled", "/api/v1/events")) as events:
            for _ in range(pods):
                await anext(events)
        delivered, (cpu, memory) = time.monotonic(), usage(child)
        figures = {
            "pods_per_s": pods / (last - first),
            "first_binding_s": first - launched,
            "last_binding_s": last - launched,
            "last_event_s": delivered - launched,
            "cpu_ms_per_pod": (cpu - warm_cpu) / pods * 1000,
            "cpu_total_s": cpu,
            "rss_mb": memory,
        }
        yield figures, placed


async def _latency(bench, first_number):
    """The median time from creating one pod on an idle cluster to seeing it bound."""
    times = []
    async with contextlib.aclosing(bench.watch(BOUND)) as bound:
        for _ in range(first_number):
            await anext(bound)
        for i in range(first_number, first_number + SINGLE_PODS):
            await asyncio.sleep(0.05)
            began = time.monotonic()
            await bench.create(workloads.pending(i, "basic"))
            while (await anext(bound)).metadata.name != f"p{i}":
                pass
            times.append(time.monotonic() - began)
    return statistics.median(times) * 1000


def _check(workload, placed):
    """A fast wrong answer counts for nothing."""
    hosts = {int(name[1:]): int(host[1:]) for name, host in placed.items()}
    busiest, zones = max(Counter(hosts.values()).values()), Counter(host % 3 for host in hosts.values())
    assert workload == "unique" or busiest <= 40, "a node is overfull"
    assert workload != "anti-affinity" or busiest == 1, "two repelling pods share a node"
    assert workload != "dedicated" or all(host % 10 == 5 + i % 5 for i, host in hosts.items()), "a pod left its pool"
    assert workload != "spread" or max(zones.values()) - min(zones[z] for z in range(3)) <= 1, "zones are skewed"
