"""Each file in deploy/examples does what its comments say, when the commands in them are run."""

import re

import pytest

from deploy.render import CHART
from tests.e2e.support import build
from tests.e2e.support.tools import run_tool
from tests.e2e.support.waiting import eventually

FIRST = "podberth-worker"
WORKERS = {FIRST, "podberth-worker2", "podberth-worker3"}


@pytest.fixture
def play(cluster, podberth):
    def kubectl(*arguments):
        run_tool("kubectl", cluster.kubeconfig, f"--namespace={cluster.namespace}", *arguments)

    def play(name, running_first=None):
        """`running_first` is an app and its replicas, in a file that is applied before its commands are run."""
        path = CHART.parent / "examples" / name
        commands = re.findall(r"^#   kubectl (.*)$", path.read_text(), re.MULTILINE)
        if running_first:
            kubectl("apply", "-f", path)
            assert FIRST in cluster.wait_bound(*running_first)
        for command in commands:
            if command.endswith("NoExecute-"):
                eventually(lambda: FIRST not in cluster.placement(running_first[0]), "the node to be cleared")
            kubectl(*command.replace("NODE", FIRST).split())
        kubectl("apply", "-f", path)

    cluster.add_nodes(*map(build.node, WORKERS))
    return play


def test_dedicated_node(cluster, play):
    play("dedicated-node.yaml")
    assert cluster.wait_bound("dedicated", 5) == {FIRST: 5}
    cluster.wait_unschedulable("selector-only")
    assert set(cluster.wait_bound("toleration-only", 5)) - {FIRST}


def test_storage_nodes(cluster, play):
    play("storage-nodes.yaml", ("unrelated", 6))
    assert cluster.wait_bound("storage", 3) == {FIRST: 3}
    eventually(lambda: FIRST not in cluster.wait_bound("unrelated", 6), "the node to be cleared")


def test_three_effects(cluster, play):
    play("three-effects.yaml", ("leaves-after-5s", 3))
    eventually(lambda: FIRST not in cluster.wait_bound(None, 6), "the node to be cleared")


def test_affinity(cluster, play):
    play("affinity.yaml")
    for app, replicas in {"needs-ssd": 1, "prefers-ssd": 2, "beside": 2}.items():
        assert cluster.wait_bound(app, replicas) == {FIRST: replicas}
    assert FIRST not in cluster.wait_bound("apart", 2)
