"""`python -m benchmarks PART`: run one part and record its rows under build/bench, or report on all of them."""

import argparse
import json

import uvloop

from benchmarks.engine import engine
from benchmarks.evictions import evictions
from benchmarks.race import race
from benchmarks.report import report
from benchmarks.results import FOLDER
from benchmarks.snapshot import snapshot
from benchmarks.updates import updates
from benchmarks.workloads import WORKLOADS

# Each part, and where its settings differ from the defaults.
PARTS = {
    "race": (race, {}),
    "large": (race, {"residents": 150_000}),
    "lifelike": (race, {"residents": 150_000, "lifelike": True}),
    "evictions": (evictions, {}),
    "engine": (engine, {}),
    "updates": (updates, {}),
    "snapshot": (snapshot, {"residents": 150_000}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*PARTS, "report"])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=3000, help="the backlog")
    parser.add_argument("--residents", type=int, default=0, help="pods already on the nodes")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--contender", action="append", choices=["ceiling", "stock", "built-in", "podberth"])
    part = parser.parse_args().part
    if part == "report":
        report()
        return
    measure, settings = PARTS[part]
    parser.set_defaults(**{"lifelike": False} | settings)
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / f"{part}.jsonl").open("w") as results:

        def record(row):
            row = {"nodes": options.nodes, "residents": options.residents} | row
            line = json.dumps(
                {key: round(value, 3) if isinstance(value, float) else value for key, value in row.items()}
            )
            print(line, flush=True)
            print(line, file=results, flush=True)

        uvloop.run(measure(options, record))


if __name__ == "__main__":
    main()
