"""Fixtures for tests on a real control plane. docs/sandbox.md shows how to use them."""

import contextlib
import os
from pathlib import Path

import pytest

from scheduler.sandbox.control_plane import ControlPlane
from tests.e2e.support.cluster import Cluster
from tests.e2e.support.podberth import Launcher

# The only way to aim tests at another cluster. They taint its nodes and evict its pods.
EXTERNAL_KUBECONFIG = os.environ.get("PODBERTH_TEST_KUBECONFIG")


@pytest.fixture(autouse=True)
def _hide_the_users_cluster(monkeypatch, tmp_path):
    """A command that a test starts without naming a cluster finds none."""
    empty = tmp_path / "empty.kubeconfig"
    empty.touch()
    monkeypatch.setenv("KUBECONFIG", str(empty))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture(scope="session")
def plane():
    """The control plane that tests share. To stop or reconfigure a server, use `private_cluster`."""
    if EXTERNAL_KUBECONFIG:
        pytest.skip("needs the sandbox")
    with ControlPlane() as shared:
        yield shared


@pytest.fixture(scope="session")
def admin_kubeconfig(request):
    return Path(EXTERNAL_KUBECONFIG).resolve() if EXTERNAL_KUBECONFIG else request.getfixturevalue("plane").kubeconfig


@pytest.fixture(scope="session")
def podberth_kubeconfig(admin_kubeconfig):
    """The identity that `podberth run` has on the shared cluster."""
    return admin_kubeconfig


@pytest.fixture
def cluster(request, admin_kubeconfig, tmp_path_factory):
    """The shared cluster, with a new namespace and, in the sandbox, no nodes yet."""
    shared = None if EXTERNAL_KUBECONFIG else request.getfixturevalue("plane")
    view = Cluster(admin_kubeconfig, tmp_path_factory.getbasetemp() / "discovery.json", shared)
    yield view
    view.clean_up()
    if shared:
        shared.ensure_running()


@pytest.fixture
def private_cluster(tmp_path_factory):
    """Call it with `ControlPlane`'s options for a cluster of the test's own. Its `plane` controls the servers."""
    if EXTERNAL_KUBECONFIG:
        pytest.skip("needs the sandbox")
    with contextlib.ExitStack() as stack:

        def start(**options):
            private = stack.enter_context(ControlPlane(**options))
            view = Cluster(private.kubeconfig, tmp_path_factory.mktemp("private") / "discovery.json", private)
            stack.callback(view.client.close)
            return view

        yield start


@pytest.fixture
def start_podberth(request):
    """Call it with flags for `podberth run`. It serves the shared cluster, unless given `kubeconfig=`."""
    if "cluster" in request.fixturenames:
        request.getfixturevalue("cluster")  # Set up first, so that podberth has stopped before the clean-up.
    launcher = Launcher(lambda: request.getfixturevalue("podberth_kubeconfig"))
    yield launcher
    launcher.close()


@pytest.fixture
def podberth(cluster, start_podberth):
    """A leading `podberth run` with default flags."""
    return start_podberth()
