"""`podberth snapshot`, and the profiles of an installed podberth, with no more rights than the chart's reader has."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from deploy.render import render
from scheduler.sandbox.control_plane import ControlPlane
from tests.e2e.conftest import EXTERNAL_KUBECONFIG
from tests.e2e.support import build, storage
from tests.e2e.support.tools import run_tool
from tests.e2e.support.waiting import eventually

pytestmark = pytest.mark.skipif(bool(EXTERNAL_KUBECONFIG), reason="needs the sandbox")

SECRET = "hunter2"
PACKING = yaml.safe_load((Path(__file__).parents[2] / "examples/profiles/bin-packing.yaml").read_text())


def with_secrets(password):
    web = build.deployment(
        "web", 1, annotations={"token": password}, schedulerName="default-scheduler", cpu="1", memory="4Gi"
    )
    web["metadata"]["annotations"] = {"token": password}
    headers = [{"name": "Authorization", "value": password}]
    web["spec"]["template"]["spec"]["containers"][0] |= {
        "args": [f"--password={password}"],
        "env": [{"name": "PASSWORD", "value": password}],
        "livenessProbe": {"httpGet": {"port": 80, "path": f"/?key={password}", "httpHeaders": headers}},
        "readinessProbe": {"exec": {"command": ["login", password]}},
    }
    web["spec"]["template"]["spec"]["nodeSelector"] = {build.HOSTNAME: "n1"}
    return web


def test_a_snapshot_holds_no_secret_and_gives_the_answers_of_its_cluster(tmp_path):
    with ControlPlane(stock_scheduler=True) as plane:

        def kubectl(*arguments, stdin=""):
            return run_tool("kubectl", plane.kubeconfig, *arguments, stdin=stdin)

        def podberth(*arguments, stdin=None):
            command = [sys.executable, "-m", "scheduler", *arguments, f"--kubeconfig={reader}"]
            done = subprocess.run(command, input=json.dumps(stdin), capture_output=True, text=True)
            assert (done.returncode, done.stderr) == (0, "")
            return done.stdout

        subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": "default"}]
        values = {
            "replicas": 0,
            "config": {"profiles": PACKING["profiles"]},
            "reader": {"enabled": True, "subjects": subjects},
        }
        kubectl("create", "namespace", "podberth")
        kubectl("apply", "-f", "-", stdin=render(values))
        held = {"holderIdentity": "a", "leaseDurationSeconds": 15, "renewTime": "9000-01-01T00:00:00.000000Z"}
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": "podberth"},
            "spec": held,
        }
        kubectl("apply", "-f", "-", stdin=json.dumps(lease))
        disks = storage.storage_class("disk") | {"parameters": {"key": SECRET}, "mountOptions": [f"password={SECRET}"]}
        kubectl(
            "apply", "-f", "-", stdin=yaml.dump_all([build.node("n0"), build.node("n1"), disks, with_secrets(SECRET)])
        )
        eventually(
            lambda: plane.connection.get("/apis/apps/v1/namespaces/default/deployments/web")["status"].get(
                "readyReplicas"
            )
        )
        reader = plane.write_kubeconfig("reader", {"token": kubectl("create", "token", "default").strip()})

        (saved := tmp_path / "cluster.json").write_text(podberth("snapshot"))
        assert SECRET not in saved.read_text() and "PASSWORD" in saved.read_text()
        for cluster in (["--live"], ["-f", saved]):
            flags = [*cluster, "-f", "-", "-o", "json"]
            unchanged = json.loads(podberth("plan", "--strict", *flags, stdin=with_secrets(SECRET)))
            assert (unchanged["changes"], unchanged["superseded"]) == ([], [])
            changed = with_secrets(SECRET)
            changed["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = "another"
            both = json.loads(podberth("plan", *flags, stdin={"kind": "List", "items": [changed, build.pod("packed")]}))
            assert ([it["fields"] for it in both["changes"]], len(both["superseded"])) == ([["env"], []], 1)
            assert [it["node"] for it in both["placements"] if it["name"] == "packed"] == ["n1"]
