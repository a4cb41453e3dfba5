"""Every command, flag and `scheduler.plugin` name of a release is still there. Only ever add to these lists."""

import functools

import pytest
from typer.testing import CliRunner

from scheduler import plugin
from scheduler.cli.main import COMMANDS, build_app
from scheduler.model.kinds import NODE, POD
from scheduler.placement.state.cluster import Cluster
from tests.e2e.support import build

CLUSTER = ["--kubeconfig k", "--context c", "-o json", "--output json", "-o table"]
SELECTING = [*CLUSTER, "-l a=b", "--selector a=b", "--wide"]
FILES = ["-f a -f b", "--filename a", "-R", "--recursive", "-k d", "--kustomize d"]
NAMESPACE = ["-n team", "--namespace team"]
EVERYWHERE = ["-A", "--all-namespaces"]
READING = [*SELECTING, *FILES, *NAMESPACE, *EVERYWHERE]
SCHEDULING = ["--config c", "--preempt own", "--preempt all", "--preempt expendable", "--preempt off"]
FORECASTING = [*SCHEDULING, *FILES, "--kube-version 1.33"]
ASKING = [*CLUSTER, *FORECASTING, *NAMESPACE, *EVERYWHERE, "--wide"]
LEASE = [*CLUSTER, *NAMESPACE, "--scheduler-name s"]
ARGUMENTS = {
    "run": [
        *SCHEDULING,
        *(f"--evict {whose}" for whose in ("own", "all", "dry-run", "off")),
        *(f"--log-level {level}" for level in ("debug", "info", "warning", "error")),
        *("--scheduler-name s", "--preempt-patience 1.5", "--respect-pdb", "--pdb-max-wait 1.5", "--evict-rate 0.5"),
        *(
            "--evict-brake 5",
            "--hide-names",
            "--leader-elect",
            "--no-leader-elect",
            "--listen :0",
            "--kubeconfig k",
            "--context c",
        ),
    ],
    "explain": [*READING, *FORECASTING, "--live", "web deployment/api"],
    "plan": [
        *READING,
        *FORECASTING,
        "--live",
        "--strict",
        "n1 n2",
        "--taint a:NoSchedule --taint b-",
        "--label a=b --label c=d",
    ],
    "dedicate --taint a=b": [
        *SELECTING,
        *SCHEDULING,
        *("n1 n2", "--label a=b --label c=d", "-y", "--yes", "--dry-run", "--undo", "--force", "--overwrite"),
        "--timeout 1.5",
    ],
    "drain": [
        *SELECTING,
        *FORECASTING,
        *("n1 n2", "--exec true", "--max-nodes 2", "-y", "--yes", "--dry-run", "--force", "--delete-emptydir-data"),
        *("--ignore-daemonsets", "--pod-selector a=b", "--grace-period 5", "--timeout 5m"),
    ],
    "rebalance": [*ASKING, "--even", "--max-moves 0", "-y", "--yes", "--dry-run", "--timeout 90"],
    "capacity replicas deploy/web": [*ASKING, "--live"],
    "capacity lose --by zone": [*ASKING, "--live"],
    "capacity spare": [*ASKING, "--live", "-l a=b", "--selector a=b", "--delete-emptydir-data"],
    "capacity add --like n1": [*ASKING, "--live"],
    "pause": [*LEASE, "--reason why"],
    "resume": [*LEASE, "-y", "--yes", "--dry-run", "--wide"],
    "ui": [*(it for it in ASKING if it != "--wide"), "--live", "--listen :0", "--open"],
    "evictions": [*READING, "-w", "--watch"],
    "nodes": [*READING, "--live", "n1 n2", "--by zone"],
    "lint": [*READING, "--live", "a.yaml b.yaml", "--scheduler-name a --scheduler-name b"],
    "snapshot": ["--kubeconfig k", "--context c"],
    "doctor": [*CLUSTER, "--scheduler-name s", "--service-account team/name"],
    "demo": ["--kube-version 1.33"],
    "sandbox": [
        *(f"--{no}{part}" for no in ("", "no-") for part in ("podberth", "stock-scheduler", "builtin-eviction")),
        *("--nodes 0", "--kube-version 1.33", "-- --evict dry-run"),
    ],
}


@pytest.mark.parametrize("command", ARGUMENTS)
def test_every_flag_reaches_its_command(command, monkeypatch):
    app, calls = build_app(command.split()[0]), []
    for group in (app, *(it.typer_instance for it in app.registered_groups)):
        for registered in group.registered_commands:
            stand_in = functools.wraps(registered.callback)(lambda **given: calls.append(given))
            monkeypatch.setattr(registered, "callback", stand_in)
    for arguments in ARGUMENTS[command]:
        result = CliRunner().invoke(app, f"{command} {arguments}")
        assert result.exit_code == 0, f"{arguments}: {result.output}"
    assert len(calls) == len(ARGUMENTS[command])


def test_no_command_is_left_out():
    assert {command.split()[0] for command in ARGUMENTS} == COMMANDS.keys()


def test_the_version_is_shown():
    assert CliRunner().invoke(build_app(), "--version").stdout.startswith("podberth ")


def test_a_python_rule_sees_what_it_saw():
    resident = build.pod("web", nodeName="n1", cpu="1", priority=7, labels={"a": "b"})
    node = plugin.Node(Cluster([NODE.convert(build.node("n1")), POD.convert(resident)]), 0)
    assert (node.name, node.labels) == ("n1", {"kubernetes.io/hostname": "n1"})
    assert (node.allocatable("cpu"), node.free("cpu")) == (4000, 3000)
    [pod] = node.pods
    assert isinstance(pod, plugin.Pod)
    assert (pod.namespace, pod.name, pod.labels, pod.priority) == ("default", "web", {"a": "b"}, 7)
    assert pod.requested("cpu") == 1000
