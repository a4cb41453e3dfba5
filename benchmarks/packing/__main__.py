"""`python -m benchmarks.packing TRACES FIRST END`: podberth's answers for these seeds, beside the optimum.

TRACES is a folder with alibaba-nodes.csv.gz and alibaba-pods.csv.gz: the sizes in Alibaba's GPU trace of 2023.
"""

import argparse
import csv
import gzip
import hashlib
import json
import resource
import subprocess
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path

from benchmarks.packing import optimum
from benchmarks.packing.clusters import EQUAL_NODE, HalfEmpty
from benchmarks.results import FOLDER

MAX_MOVES = 50
VARIANTS = ["equal", "mixed", "equal+rules", "mixed+rules"]


def sizes(path, gpus):
    with gzip.open(path, "rt") as file:
        return [(int(row["cpu_milli"]), int(row["memory_mib"]), int(row[gpus])) for row in csv.DictReader(file)]


def ask(cluster, *arguments):
    """podberth's answer, and its CPU seconds."""
    text, before = json.dumps({"apiVersion": "v1", "kind": "List", "items": cluster.objects()}), _children_cpu()
    command = [sys.executable, "-m", "scheduler", *arguments, "-f", "-", "-o", "json"]
    answer = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(answer), round(_children_cpu() - before, 1)


def solve(options, program, cluster, *arguments):
    """An answer is kept for the next run with the same cluster and time limit."""
    key = json.dumps([program.__name__, cluster.objects(), arguments, options.seconds])
    path = options.cache / hashlib.sha256(key.encode()).hexdigest()
    if not path.exists():
        path.write_text(json.dumps(program(cluster, *arguments, options.seconds)))
    return optimum.Solved(*json.loads(path.read_text()))


def spare(options, cluster, seed):
    answer, cpu = ask(cluster, "capacity", "spare")
    best = solve(options, optimum.most_spare, cluster)
    assert len(answer["nodes"]) <= best.bound and (best.found or 0) <= answer["atMost"]
    return {"nodes freed": (len(answer["nodes"]), *best)}, cpu


def make_room(options, cluster, seed):
    cluster.add_waiting(5 + seed % 4 * 10)
    answer, cpu = ask(cluster, "rebalance", "--make-room", "--dry-run", f"--max-moves={MAX_MOVES}")
    started, moves = len(answer["starts"]), len(answer["moves"])
    waiting = sum(it.waiting for it in cluster.workloads)
    most = solve(options, optimum.most_started, cluster, MAX_MOVES) if started < waiting else (waiting, waiting)
    fewest = solve(options, optimum.fewest_moves, cluster, started)
    assert started <= most[1] and moves >= fewest.bound
    return {"pods started": (started, *most), "moves for those": (moves, *fewest)}, cpu


def _children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parts = {"spare": spare, "make-room": make_room}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="the seed after the last")
    parser.add_argument("--part", action="append", choices=parts)
    parser.add_argument("--variant", action="append", choices=VARIANTS)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=20, help="for each integer program")
    parser.add_argument("--cache", type=Path, default=FOLDER / "optima")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    mixed = sizes(options.traces / "alibaba-nodes.csv.gz", "gpu")
    pods, rows = sizes(options.traces / "alibaba-pods.csv.gz", "num_gpu"), defaultdict(list)
    for seed, part, variant in product(
        range(options.first, options.end), options.part or parts, options.variant or VARIANTS
    ):
        nodes = mixed if variant.startswith("mixed") else [EQUAL_NODE]
        cluster = HalfEmpty(seed, nodes, pods, options.nodes, has_rules=variant.endswith("rules"))
        figures, cpu = parts[part](options, cluster, seed)
        print(f"seed {seed}, {variant}, {cpu} s: podberth, the program, its bound: {figures}", flush=True)
        for name, figure in figures.items():
            rows[name, variant].append(figure)
    print(
        "\n| Figure | Cluster | podberth | Bound | Ratio | Worst seed | Optimum proved |\n|---|---|---|---|---|---|---|"
    )
    for (name, variant), figures in sorted(rows.items()):
        ours, bound = sum(it[0] for it in figures), sum(it[2] for it in figures)
        worst = max((it[0] / it[2] for it in figures if it[2]), key=lambda ratio: abs(ratio - 1), default=1)
        proved = f"{sum(it[1] == it[2] for it in figures)} of {len(figures)}"
        print(f"| {name} | {variant} | {ours:,} | {bound:,} | {ours / max(bound, 1):.3f} | {worst:.2f} | {proved} |")


if __name__ == "__main__":
    main()
