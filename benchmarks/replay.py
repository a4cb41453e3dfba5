"""`python -m benchmarks.replay TRACE`: GPU jobs on a real control plane, in compressed time, and how long they wait.

TRACE is a gzipped CSV file with the columns `num_gpu` and `duration`, in minutes. Sizes and durations are drawn from
it, and arrivals are random. All jobs have one priority. A large job has 8 GPUs or more.
"""

import argparse
import asyncio
import csv
import gzip
import json
import statistics
import time
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

import uvloop

from benchmarks.bench import BOUND, PODS, open_bench
from benchmarks.report import figure, print_table
from benchmarks.workloads import HOST, SCHEDULER
from scheduler.model.gang import MINIMUM_LABEL, NAME_LABEL

GPU, GPUS, LARGE = "nvidia.com/gpu", 128, 8
RACKS = 4
RESERVE_AFTER_MINUTES = 5
BATCH = Path(__file__).parents[1] / "examples/profiles/batch.yaml"
_PACKING = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU, "weight": 1}]}}
PACKED = {
    "pluginConfig": [{"name": "NodeResourcesFit", "args": _PACKING}],
    "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
}
CONTENDERS = ("stock", "stock-packed", "podberth", "podberth-batch", "podberth-off", "podberth-batch-off")
FIGURES = {"Large jobs' wait, 95th percentile": "large_p95", "All jobs' mean wait": "all_mean", "GPUs busy, %": "busy"}


class Job(NamedTuple):
    arrival: float
    gpus: int
    minutes: int


def draw(options, seed):
    with gzip.open(options.trace, "rt") as file:
        rows = list(csv.DictReader(file))
    rng, largest = Random(seed), GPUS // RACKS if options.racks else LARGE
    sizes = [
        (min(int(row["num_gpu"]), largest), min(int(row["duration"]), options.longest))
        for row in rng.sample(rows, options.jobs)
    ]
    span = sum(gpus * minutes for gpus, minutes in sizes) / (GPUS * options.load)
    return sorted(Job(rng.uniform(0, span), *size) for size in sizes)


def node(number, gpus):
    room = {"cpu": str(8 * gpus), "memory": f"{64 * gpus}Gi", "pods": "110", GPU: str(gpus)}
    metadata = {"name": f"n{number}", "labels": {HOST: f"n{number}", "rack": f"r{number % RACKS}"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"capacity": room, "allocatable": room}}


class Heat:
    """One contender, on one seed's jobs. A job that is larger than a node is a gang that must be in one rack."""

    def __init__(self, bench, options, seed):
        self._bench, self._options, self._jobs = bench, options, draw(options, seed)
        self._started, self._hosts, self._used = {}, {}, Counter()
        self._zero = time.monotonic()

    async def play(self, child):
        async with asyncio.timeout(self._options.timeout), asyncio.TaskGroup() as tasks:
            following = tasks.create_task(self._follow(tasks))
            for number, job in enumerate(self._jobs):
                await asyncio.sleep((job.arrival - self._now()) * self._options.minute)
                tasks.create_task(self._bench.each(self._pods(number), self._bench.create))
            while len(self._started) < len(self._jobs):
                child.ensure_running()
                await asyncio.sleep(0.2)
            following.cancel()
        return self._figures()

    def _now(self):
        return (time.monotonic() - self._zero) / self._options.minute

    def _shares(self, number):
        """The GPUs of each of the job's pods."""
        whole, rest = divmod(self._jobs[number].gpus, self._options.node_gpus)
        return [self._options.node_gpus] * whole + [rest] * bool(rest)

    def _pods(self, number):
        options, shares = self._options, self._shares(number)
        spec = {"schedulerName": SCHEDULER, "restartPolicy": "Never"}
        if options.deadlines:
            spec["activeDeadlineSeconds"] = int(options.deadlines * self._jobs[number].minutes * options.minute) + 1
        gang = {
            "labels": {NAME_LABEL: f"j{number}", MINIMUM_LABEL: str(len(shares))},
            "annotations": {"kueue.x-k8s.io/podset-required-topology": "rack"},
        }
        for member, gpus in enumerate(shares):
            resources = {"requests": {"cpu": str(6 * gpus), "memory": f"{48 * gpus}Gi"}, "limits": {GPU: str(gpus)}}
            metadata = {"name": f"j{number}-{member}", "namespace": "default"} | (gang if len(shares) > 1 else {})
            containers = [{"name": "main", "image": "train:1", "resources": resources}]
            yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec | {"containers": containers}}

    async def _follow(self, tasks):
        async for pod in self._bench.watch(BOUND):
            number, member = map(int, pod.metadata.name[1:].split("-"))
            hosts, shares, host = self._hosts.setdefault(number, {}), self._shares(number), pod.spec.node_name
            if member not in hosts:
                hosts[member] = host
                self._used[host] += shares[member]
                assert self._used[host] <= self._options.node_gpus, "a node is overfull"
                if len(hosts) == len(shares):
                    assert len({int(it[1:]) % RACKS for it in hosts.values()}) == 1, "a gang is in several racks"
                    self._started[number] = self._now()
                    tasks.create_task(self._run(number))

    async def _run(self, number):
        await asyncio.sleep(self._jobs[number].minutes * self._options.minute)
        for member, gpus in enumerate(self._shares(number)):
            self._used[self._hosts[number][member]] -= gpus
            # This fails if the scheduler has deleted the pod.
            await self._bench.api.request("DELETE", f"{PODS}/j{number}-{member}", {"gracePeriodSeconds": 0})

    def _figures(self):
        runs, span = [(job, self._started[number]) for number, job in enumerate(self._jobs)], self._jobs[-1].arrival
        large = sorted(start - job.arrival for job, start in runs if job.gpus >= LARGE)
        busy = sum(job.gpus * max(0, min(job.minutes, span - start)) for job, start in runs)
        return {
            "large_p95": round(large[int(len(large) * 0.95)]),
            "all_mean": round(statistics.mean(start - job.arrival for job, start in runs), 1),
            "busy": round(100 * busy / (span * GPUS), 1),
        }


async def replay(options):
    rows = []
    async with open_bench() as bench:
        await bench.each((node(i, options.node_gpus) for i in range(GPUS // options.node_gpus)), bench.create)
        for seed in options.seed or (1, 2, 3):
            for name in options.contender or (CONTENDERS[2:] if options.racks else CONTENDERS[:4]):
                after = "off" if name.endswith("-off") else RESERVE_AFTER_MINUTES * options.minute
                flags = [f"--reserve-after={after}", *([f"--config={BATCH}"] if "batch" in name else [])]
                bench.reset()
                with bench.running(name, flags=flags, profile=PACKED if "packed" in name else {}) as child:
                    await asyncio.sleep(5)  # For it to start.
                    rows.append({"contender": name, "seed": seed} | await Heat(bench, options, seed).play(child))
                print(json.dumps(rows[-1]), flush=True)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--contender", action="append", choices=CONTENDERS, help="-off holds no room")
    parser.add_argument("--seed", type=int, action="append")
    parser.add_argument("--racks", action="store_true", help="32 nodes of 4 GPUs in 4 racks, in place of 16 of 8")
    parser.add_argument("--jobs", type=int, default=1500)
    parser.add_argument("--load", type=float, default=0.9, help="GPU time asked for, over the GPU time that there is")
    parser.add_argument("--longest", type=int, default=300, help="minutes at which a job is cut off")
    parser.add_argument("--minute", type=float, default=0.05, help="real seconds to a minute of the trace")
    parser.add_argument(
        "--deadlines", type=float, default=0, help="activeDeadlineSeconds, in multiples of the duration"
    )
    parser.add_argument("--timeout", type=float, default=900, help="seconds for one heat")
    options = parser.parse_args()
    if not options.trace.is_file():
        parser.error(f"there is no file {options.trace}")
    if options.racks and any(name.startswith("stock") for name in options.contender or ()):
        parser.error("kube-scheduler has no gangs, so it cannot play --racks")
    options.node_gpus = 4 if options.racks else 8
    rows = uvloop.run(replay(options))
    lines = [
        [
            name,
            *(
                figure(statistics.mean(it[key] for it in rows if it["contender"] == name), 1)
                for key in FIGURES.values()
            ),
        ]
        for name in dict.fromkeys(row["contender"] for row in rows)
    ]
    print_table("Means over the seeds; waits are in the trace's minutes", ["Who", *FIGURES], lines)


if __name__ == "__main__":
    main()
