"""The CPU and memory of each command on a saved cluster, and on one with a tenth of the nodes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.varied_cluster import HOST, ZONE

COMMANDS = [
    "nodes",
    "explain deploy/w2 -n t0",
    "explain",
    "lint",
    "plan n1 --taint x:NoExecute",
    "plan -l pool=p1 --taint x:NoExecute",
    "capacity replicas deploy/w2 -n t0",
    f"capacity lose --by {ZONE}",
    f"capacity lose --by {HOST}",
    "capacity spare",
    "capacity add --like n1",
    "drain -l pool=p1 --dry-run",
    "drain -l pool=p1 --dry-run --exec true",
    "rebalance --dry-run",
    "rebalance --dry-run --even",
]


async def snapshot(options, record):
    with tempfile.TemporaryDirectory() as folder:
        for nodes in (options.nodes // 10, options.nodes):
            path = Path(folder, f"{nodes}.json")
            _write(path, nodes)
            for run in range(options.runs):
                for command in COMMANDS:
                    record({"run": run, "workload": command, "nodes": nodes} | _measure(command, path))


def _write(path, nodes):
    """In another process, since a child's peak memory starts from its parent's."""
    with path.open("w") as file:
        subprocess.run([sys.executable, "-m", "benchmarks.varied_cluster", str(nodes)], stdout=file, check=True)


def _measure(command, path):
    child = subprocess.Popen(
        [sys.executable, "-m", "scheduler", *command.split(), "-f", path], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in (0, 1), command
    return {"command_cpu_s": usage.ru_utime + usage.ru_stime, "rss_mb": usage.ru_maxrss / 1024}
