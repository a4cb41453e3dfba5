"""Runs the image that `make image-test` has built, with what the chart's pod would have and no more.

It needs root and buildah, so it is not named for `make test` to collect.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from deploy.render import CHART
from scheduler.sandbox.processes import ProcessGroup
from tests.e2e.support import build
from tests.e2e.support.podberth import Podberth
from tests.e2e.support.rbac import issue_token
from tests.e2e.support.tools import run_tool

IMAGE = "localhost/podberth:test"
BUILDAH_ENV = {"BUILDAH_ISOLATION": "chroot"}


def buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], env=os.environ | BUILDAH_ENV, text=True).strip()


class Contained(Podberth):
    def __init__(self, processes, argv):
        self.child = processes.spawn("image", ["buildah", "run", *argv], BUILDAH_ENV)


@pytest.fixture
def container():
    name = buildah("from", "--pull-never", IMAGE)
    yield name
    buildah("rm", name)


def test_the_image_binds_and_evicts_with_the_chart_s_service_account(container, private_cluster, tmp_path):
    cluster = private_cluster()
    plane, [node] = cluster.plane, cluster.workers(1)
    namespace = cluster.add_namespace({"pod-security.kubernetes.io/enforce": "restricted"})
    run_tool("helm", cluster.kubeconfig, "install", "podberth", CHART, "-n", namespace)
    spec = cluster.apps.read_namespaced_deployment("podberth", namespace).spec.template.spec

    account, empty = tmp_path / "account", tmp_path / "empty"
    account.mkdir()
    empty.mkdir()
    (account / "token").write_text(issue_token(plane.connection, namespace, spec.service_account_name))
    (account / "ca.crt").write_bytes(plane.authority.certificate)
    (account / "namespace").write_text(namespace)
    image = json.loads(buildah("inspect", container))["OCIv1"]["config"]
    assert image["User"] == f"{spec.security_context.run_as_user}:{spec.security_context.run_as_group}"
    # buildah has no read-only root. This user can write only in these folders, so they are covered.
    root = Path(buildah("mount", container))
    writable = subprocess.check_output(
        ["find", root, "-type", "d", "(", "-perm", "-o+w", "-o", "-uid", "65532", ")"], text=True
    )
    argv = [
        *(f"--volume={empty}:/{Path(folder).relative_to(root)}:ro" for folder in writable.splitlines()),
        f"--volume={account}:/run/secrets/kubernetes.io/serviceaccount:ro",
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"--env=KUBERNETES_SERVICE_PORT={plane.port}",
        container,
        "--",
        *image["Entrypoint"],
        *(it.replace("$(POD_IP)", "127.0.0.1") for it in spec.containers[0].args),  # As the kubelet would.
        "--listen=127.0.0.1:0",
    ]
    with ProcessGroup() as processes:
        podberth = Contained(processes, argv)
        podberth.wait_until_ready()
        podberth.wait_for_log("leading")
        assert cluster.resource("coordination.k8s.io/v1", "Lease").get("podberth", namespace).spec.holderIdentity

        cluster.create(build.pod("web"))
        assert cluster.wait_bound("web") == {node: 1}
        cluster.taint(node, "drain:NoExecute")
        podberth.wait_for_log("evicted", pod=f"{cluster.namespace}/web")
        cluster.wait_evicted("web")
        assert not [entry for entry in podberth.entries() if entry["level"] == "error"]
        print(podberth.log)


def test_the_image_runs_the_cron_jobs_command_and_device_selectors(container):
    def podberth(*words):
        argv = ["buildah", "run", f"--volume={CHART.parents[1]}/examples:/examples:ro", container, "--", "podberth"]
        return subprocess.run([*argv, *words], env=os.environ | BUILDAH_ENV, capture_output=True, text=True)

    assert "with memory of at least 40Gi; n1 has 1 free" in podberth("explain", "-f/examples/devices.yaml").stdout
    done = podberth("rebalance", "--dry-run", "-f/examples/devices.yaml")
    assert (done.returncode, done.stderr) == (0, "")


def test_the_image_leaves_out_the_sandbox_and_says_so(container):
    argv = ["buildah", "run", container, "--", "podberth", "demo"]
    done = subprocess.run(argv, env=os.environ | BUILDAH_ENV, capture_output=True, text=True)
    assert done.returncode == 1
    assert "which the container image leaves out" in done.stderr
