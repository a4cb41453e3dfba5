"""Each contender drains the backlog of each scenario in benchmarks/scenarios.

If kube-scheduler runs out of time, that is its result, and it sits out the scenario's later runs.
"""

import asyncio
from argparse import Namespace

from benchmarks.bench import open_bench
from benchmarks.race import drain
from benchmarks.scenarios import all_scenarios


async def heavy(options, record):
    scenarios = all_scenarios()
    for scenario in (scenarios[name] for name in options.scenario or scenarios):
        size = Namespace(nodes=round(scenario.nodes * options.scale), pods=round(scenario.pods * options.scale))
        contenders = [name for name in scenario.contenders if name in (options.contender or scenario.contenders)]
        async with open_bench() as bench:
            await bench.create_all(scenario.cluster(size))
            for run in range(options.runs):
                for contender in list(contenders):
                    row = {"run": run, "workload": scenario.name, "contender": contender} | vars(size)
                    resources = await bench.create_all(scenario.backlog(size))
                    try:
                        record(row | await _heat(bench, scenario, contender, size, options.timeout))
                    except TimeoutError:
                        if contender != "stock":
                            raise
                        record(row | {"pods_per_s": None, "unfinished_after_s": options.timeout})
                        contenders.remove(contender)
                    bench.reset(*resources)


async def _heat(bench, scenario, contender, size, timeout):
    async with asyncio.timeout(timeout), asyncio.TaskGroup() as tasks:
        controller = scenario.controller and tasks.create_task(scenario.controller(bench))
        async with drain(bench, contender, size.pods) as (figures, placed):
            if controller:
                controller.cancel()
    return figures | (await scenario.check(bench, size, placed) or {})
