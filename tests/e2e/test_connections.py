"""kubectl and podberth side by side, through each kind of connection."""

import asyncio
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from deploy.tools import tool
from scheduler.kube.api import Unreachable
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from tests.e2e.support import build
from tests.e2e.support.relay import SocksProxy, TunnelProxy, server_tls
from tests.e2e.support.tokens import Account
from tests.e2e.support.waiting import eventually
from tests.e2e.test_credentials import REMOTE, kubeconfig

BIN = Path(sys.executable).parent
FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"


def run(*argv, **variables):
    own = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return subprocess.run(list(map(str, argv)), env=own | variables, capture_output=True, text=True)


@pytest.fixture
def both(cluster):
    """Whether kubectl, and whether podberth, lists the node, and podberth's error. The flags come first."""
    [node] = cluster.workers(1)

    def ask(*flags, **variables):
        stock = [tool("kubectl"), *flags, "get", "--raw=/api/v1/nodes"]
        with ThreadPoolExecutor() as threads:
            theirs, ours = threads.map(lambda it: run(*it, **variables), (stock, [BIN / "podberth", *flags, "nodes"]))
        return node in theirs.stdout, node in ours.stdout, ours.stderr

    return ask


def remote(plane, **cluster):
    return kubeconfig(
        plane, server=f"https://{REMOTE}:{plane.port}", tls_server_name="kubernetes.default.svc", **cluster
    )


@pytest.mark.parametrize("setting", ["proxy-url", "HTTPS_PROXY"])
def test_a_socks_proxy_looks_the_server_up(plane, both, setting):
    with SocksProxy(plane.port) as proxy:
        url = f"socks5://127.0.0.1:{proxy.port}"
        cluster, variables = ({"proxy_url": url}, {}) if setting == "proxy-url" else ({}, {setting: url})
        assert both("--kubeconfig", remote(plane, **cluster), **variables) == (True, True, "")
        assert set(proxy.requests) == {REMOTE}


def test_a_connection_that_takes_longer_to_make_than_a_reply_may(plane, both):
    with TunnelProxy(plane.port, delay=11) as proxy:
        assert both("--kubeconfig", remote(plane, proxy_url=f"http://127.0.0.1:{proxy.port}")) == (True, True, "")


def test_an_https_proxy_is_trusted_as_the_server_is(plane, both):
    proxy = TunnelProxy(plane.port)
    proxy.tls = server_tls(plane.folder, plane.authority.issue_server())
    with proxy:
        assert both("--kubeconfig", kubeconfig(plane, proxy_url=f"https://127.0.0.1:{proxy.port}")) == (True, True, "")


def test_a_proxy_that_is_down_is_named(plane, both):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        *answers, error = both("--kubeconfig", remote(plane, proxy_url=f"http://me:sesame@{address}"))
    assert answers == [False, False]
    assert error.startswith(f"podberth: cannot reach the proxy {address}: ")
    assert "sesame" not in error


def test_flags_before_the_command_choose_the_context_and_the_user(plane, both):
    path = kubeconfig(plane)
    flags = [f"--kubeconfig={path}", "--context", Credentials.load(path).context, "-nother", "--as", "erin"]
    assert both(*flags, "--as-group=system:masters") == (True, True, "")
    *answers, error = both(*flags)
    assert answers == [False, False]
    assert 'User "erin" cannot list' in error


def test_a_user_whose_requests_are_turned_away_with_429(cluster, plane, both):
    account, name = Account(cluster), {"metadata": {"name": cluster.namespace}}
    limited = {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"], "namespaces": ["*"], "clusterScope": True}
    rule = {"subjects": [{"kind": "User", "user": {"name": account.user}}], "resourceRules": [everything]}
    for kind, spec in {
        "PriorityLevelConfiguration": {"type": "Limited", "limited": limited},
        "FlowSchema": {"matchingPrecedence": 800, "priorityLevelConfiguration": name["metadata"], "rules": [rule]},
    }.items():
        cluster.create(name | {"apiVersion": FLOW_CONTROL, "kind": kind, "spec": spec})
    eventually(lambda: cluster.resource(FLOW_CONTROL, "FlowSchema").get(cluster.namespace).status.conditions)
    binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding"}
    role = {"kind": "ClusterRole", "name": "cluster-admin"}
    cluster.create(name | binding | {"roleRef": role, "subjects": [{"kind": "User", "name": account.user}]})

    assert both("--kubeconfig", kubeconfig(plane, {"token": account.issue()})) == (True, True, "")


def test_lists_come_compressed_unless_the_kubeconfig_says_no(cluster, plane):
    for number in range(4):
        cluster.create(build.pod(f"p{number}", annotations={"text": "words " * 40_000}))
    carried = []
    for is_off in (False, True):
        with TunnelProxy(plane.port) as proxy:
            path = remote(plane, proxy_url=f"http://127.0.0.1:{proxy.port}", disable_compression=is_off)
            assert run(BIN / "podberth", "nodes", "--kubeconfig", path).returncode == 0
            carried.append(proxy.bytes)
    assert carried[0] * 5 < carried[1]


def test_a_write_that_goaway_refused_is_sent_again_and_stored_once(private_cluster):
    cluster = private_cluster(controller_manager=False, kubelet=False, api_server_flags=["--goaway-chance=0.02"])
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps"

    async def all_are_answered(names):
        async def write():
            for name in names:  # A write that is stored twice gets a 409.
                await client.request("POST", path, {"metadata": {"name": name}}, timeout=60, send_within=60)

        async with Client(Credentials.load(cluster.kubeconfig)) as client:
            faults = list(filter(None, await asyncio.gather(*(write() for _ in range(32)), return_exceptions=True)))
        assert all(isinstance(fault, Unreachable) for fault in faults), faults
        return not faults

    # On a stalled machine the server may close a connection whose replies are still unread.
    assert any(asyncio.run(all_are_answered(f"c{turn}-{it}" for it in range(600))) for turn in range(3))


def test_names_are_completed_for_podberth_and_for_kubectl_podberth(cluster, plane):
    [node] = cluster.workers(1)
    cluster.create(build.deployment("web", 0))
    variables = {"KUBECONFIG": str(plane.kubeconfig), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

    def completed(*words):
        line = {"COMP_WORDS": " ".join(["podberth", *words]), "COMP_CWORD": str(len(words))}
        ours = run(BIN / "podberth", **variables, **line, _PODBERTH_COMPLETE="complete_bash").stdout.split()
        assert run(tool("kubectl"), "__complete", "podberth", *words, **variables).stdout.split()[:-1] == ours
        return ours

    assert completed("dra") == ["drain"]
    assert completed("drain", node[:2]) == [node]
    assert completed("-n", cluster.namespace, "explain", "deployment/w") == ["deployment/web"]
    assert completed("capacity", "replicas", "-n", cluster.namespace, "de") == ["deploy/web"]
    assert completed("drain", "--context=none", "n") == []
