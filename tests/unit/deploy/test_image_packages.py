"""The commands that the chart starts need no package that the image leaves out."""

import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        ("run --kubeconfig=/missing", 2, "/missing"),
        ("run --no-such-flag", 2, "--no-such-flag"),
        ("run --help", 0, "--evict"),
        ("rebalance --make-room --dry-run -f examples/cluster.yaml", 0, "move"),
    ],
)
def test_it_runs_without_them(arguments, status, text):
    lines = (ROOT / "requirements/not-in-image.in").read_text().splitlines()
    left_out = {line.split()[0] for line in lines if not line.startswith("#")}
    modules = [it for it, owners in packages_distributions().items() if canonicalize_name(owners[0]) in left_out]
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); from scheduler.cli.main import main; main()"

    done = subprocess.run([sys.executable, "-c", code, *arguments.split()], cwd=ROOT, capture_output=True, text=True)

    assert len(modules) == len(left_out)
    assert (done.returncode, text in done.stdout + done.stderr) == (status, True), done.stderr
