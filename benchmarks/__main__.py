"""`python -m benchmarks PART`: run one part, record its rows under build/bench, and print its table.

`targets` is the parts that have a speed target, at sizes that take about 40 minutes in all. `report` prints every
recorded table again, and draws the chart.
"""

import argparse
import json
import math
import sys
import traceback

import uvloop

from benchmarks.contention import CONTESTED, MODES, contention
from benchmarks.engine import engine
from benchmarks.evictions import evictions
from benchmarks.heavy import heavy
from benchmarks.race import race
from benchmarks.report import draw_chart, report
from benchmarks.results import FOLDER
from benchmarks.scenarios import all_scenarios
from benchmarks.snapshot import snapshot
from benchmarks.take_over import start, take_over
from benchmarks.updates import updates
from benchmarks.webhook import webhook
from benchmarks.workloads import WORKLOADS

# Each part, and where its settings differ from the defaults.
PARTS = {
    "race": (race, {}),
    "large": (race, {"residents": 150_000}),
    "lifelike": (race, {"residents": 150_000, "lifelike": True}),
    "heavy": (heavy, {"timeout": 120}),
    "start": (start, {"nodes": 3}),
    "take-over": (take_over, {"nodes": 1000, "residents": 20_000}),
    "evictions": (evictions, {}),
    "webhook": (webhook, {}),
    "contention": (contention, {"nodes": 20}),
    "engine": (engine, {}),
    "updates": (updates, {}),
    "snapshot": (snapshot, {}),
}
# The most important first. Each is recorded under a name of its own, and has a part's flags.
TARGETS = {
    "start": "start",
    "storm": "heavy --scenario storm",
    "ceiling": "race --pods 1500 --contender ceiling --contender podberth",
    "volumes": "heavy --scenario zonal-volumes --scenario local-volumes",
    "take-over": "take-over --nodes 500 --residents 5000",
    "gang": "heavy --scenario gang",
    "devices": "heavy --scenario device-claims",
}


def make_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*PARTS, "targets", "report"])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=3000, help="the backlog")
    parser.add_argument("--residents", type=int, default=0, help="pods already on the nodes")
    parser.add_argument("--scale", type=float, default=1, help="multiplies those three, and each scenario's sizes")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--timeout", type=float, default=900, help="seconds for one heat")
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--scenario", action="append", choices=all_scenarios(), help="for the part heavy")
    parser.add_argument("--target", action="append", choices=TARGETS, help="for the part targets")
    parser.add_argument(
        "--contender", action="append", choices=["ceiling", "stock", "built-in", "podberth", "podberth-webhook"]
    )
    parser.add_argument("--contested", action="append", choices=CONTESTED, help="for the part contention")
    parser.add_argument("--mode", action="append", choices=MODES, help="for the part contention")
    parser.set_defaults(lifelike=False)
    return parser


def run_part(name, arguments):
    parser = make_parser()
    measure, settings = PARTS[parser.parse_args(arguments).part]
    parser.set_defaults(**settings)
    options = parser.parse_args(arguments)
    for size in ("nodes", "pods", "residents"):
        setattr(options, size, math.ceil(getattr(options, size) * options.scale))
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / f"{name}.jsonl").open("w") as results:

        def record(row):
            row = {"nodes": options.nodes, "residents": options.residents} | row
            line = json.dumps(
                {key: round(value, 3) if isinstance(value, float) else value for key, value in row.items()}
            )
            print(line, flush=True)
            print(line, file=results, flush=True)

        uvloop.run(measure(options, record))
    report(name)


def run_targets(options):
    """A part that fails does not cost the others their turn. Returns what to exit with."""
    failed, shared = [], [f"--runs={options.runs}", f"--scale={options.scale}", "--timeout=600"]
    for name in options.target or TARGETS:
        try:
            run_part(f"targets-{name}", [*TARGETS[name].split(), *shared])
        except Exception:
            traceback.print_exc()
            failed.append(name)
    return f"failed: {', '.join(failed)}" if failed else 0


def main():
    options = make_parser().parse_args()
    if options.part == "report":
        for path in sorted(FOLDER.glob("*.jsonl")):
            report(path.stem)
        draw_chart()
    elif options.part == "targets":
        sys.exit(run_targets(options))
    else:
        run_part(options.part, sys.argv[1:])


if __name__ == "__main__":
    main()
