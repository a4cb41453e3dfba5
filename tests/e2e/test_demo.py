"""`podberth demo` and `podberth sandbox`, run as a user runs them."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from scheduler.sandbox.demo.scenarios import three_effects
from scheduler.sandbox.demo.stage import Stage, WrongOutcome
from scheduler.sandbox.podberth_process import COMMAND
from tests.e2e.support.podberth import run_command
from tests.e2e.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("private_cluster")  # It starts nothing, but skips these on another cluster.


class Terminal:
    """A command in a process group of its own, as a shell starts it, with a temporary folder of its own."""

    def __init__(self, folder, arguments):
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self._output = folder / "output"
        with self._output.open("wb") as output:
            env = os.environ | {"TMPDIR": str(self.temporary), "COLUMNS": "200"}
            self.process = subprocess.Popen(
                [*COMMAND, *arguments], stdout=output, stderr=output, cwd=folder, env=env, process_group=0
            )

    @property
    def output(self):
        return self._output.read_text()

    def wait_for(self, text):
        eventually(lambda: text in self.output or self.process.poll() is not None, repr(text), timeout=240)
        assert text in self.output

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def send(self, number):
        os.killpg(self.process.pid, number)


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            terminal = Terminal(tmp_path, arguments)
            stack.callback(terminal.process.wait)
            stack.callback(terminal.process.kill)
            return terminal

        yield start


def alive(processes):
    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def test_the_demo_plays_every_scenario_says_why_and_cleans_up(start):
    demo = start("demo")
    demo.wait_for("1. A dedicated node")
    started = demo.descendants()

    assert demo.process.wait(240) == 0, demo.output
    assert "prod went to master, the only node that fits" in demo.output
    assert "prod waits: 0/3 nodes are available" in demo.output
    assert "pinned was evicted from plain for retired=true:NoExecute" in demo.output
    assert "the brake holds the rest" in demo.output
    assert "the node never had two pods, and the schedulers took turns" in demo.output
    assert not alive(started)
    assert not list(demo.temporary.iterdir())


def test_the_demo_notices_a_wrong_outcome(private_cluster, start_podberth):
    class Verdicts(dict):
        verdict = dict.__setitem__
        scenario = step = placement = reason = staticmethod(lambda _: None)

    cluster, verdicts = private_cluster(), Verdicts()
    never_evicts = start_podberth("--evict=off", kubeconfig=cluster.kubeconfig)
    with pytest.raises(WrongOutcome):
        three_effects(Stage(cluster.plane.connection, never_evicts, verdicts, patience=4))
    assert verdicts == {"pods still land": True, "pods stay, but no new one lands": True, "web leaves at once": False}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_an_interrupted_demo_has_cleaned_up_by_the_time_it_exits(start, number):
    demo = start("demo")
    demo.wait_for("Deploy 5 replicas")
    started = demo.descendants()
    assert {"etcd", "kube-apiserver"} <= {process.name() for process in started}

    demo.send(number)
    assert demo.process.wait(30) == 130
    assert not alive(started)
    assert not list(demo.temporary.iterdir())
    assert "Traceback" not in demo.output


def test_nothing_outlives_kill_9_in_the_middle_of_start_up(start):
    demo = start("demo")
    eventually(lambda: any(one.name() == "kube-apiserver" for one in demo.descendants()), timeout=240)
    started = demo.descendants()

    demo.send(signal.SIGKILL)
    eventually(lambda: not alive(started) and not list(demo.temporary.iterdir()), "the janitor to clean up")


def test_the_sandbox_serves_the_commands_that_it_prints(start):
    sandbox = start("sandbox", "--nodes=2")
    sandbox.wait_for("Ctrl-C")
    kubeconfig = re.search(r"export KUBECONFIG=(\S+)", sandbox.output)[1]
    program = re.search(r"alias kubectl=(\S+)", sandbox.output)[1]

    def kubectl(*arguments):
        argv = [program, f"--kubeconfig={kubeconfig}", f"--cache-dir={Path(kubeconfig).parent}/cache", *arguments]
        return subprocess.run(argv, check=True, capture_output=True, text=True).stdout

    assert kubectl("get", "nodes", "-o", "name").split() == ["node/node-1", "node/node-2"]
    kubectl(*shlex.split(re.search(r"kubectl (run .*)", sandbox.output)[1]))
    kubectl("run", "other", "--image=nginx")
    kubectl("wait", "--for=condition=Ready", "pod/web", "pod/other")
    kubectl("taint", "nodes", "--all", "drain:NoExecute")
    eventually(lambda: not kubectl("get", "pods", "-o", "name"), "both schedulers' pods to be evicted")

    sandbox.send(signal.SIGINT)
    assert sandbox.process.wait(30) == 0
    assert not Path(kubeconfig).exists()


def test_missing_programs_get_one_line(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBE_BIN", str(tmp_path))
    result = run_command("demo")
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert "$KUBE_BIN" in line
    assert "kube-apiserver" in line
