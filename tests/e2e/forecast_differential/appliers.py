"""The real kubectl and helm, each client-side and server-side."""

import contextlib
import json
import subprocess

from deploy.tools import tool
from scheduler.kube.api import Refused
from tests.e2e.forecast_differential import objects as o

WAYS = [(name, is_server_side) for name in ("kubectl", "helm") for is_server_side in (False, True)]


class Applier:
    """Keeps one set of manifests applied."""

    def __init__(self, live, folder, release, program, is_server_side):
        self.program, self.is_server_side = program, is_server_side
        self.manifests = {}  # By address.
        self._live, self._folder, self._release = live, folder, release
        (folder / "templates").mkdir()
        (folder / "Chart.yaml").write_text("{apiVersion: v2, name: random, version: 1.0.0}")

    def __str__(self):
        return f"{self.program}, {'server' if self.is_server_side else 'client'}-side"

    def add(self, *manifests):
        if manifests:
            self.manifests |= {o.address(it): it for it in manifests}
            assert not (refusal := self.apply(list(self.manifests.values()))), refusal

    def apply(self, manifests, *flags):
        """Returns what the program says if it fails."""
        path = self._folder / "templates" / "all.yaml"
        path.write_text("".join(f"---\n{json.dumps(it)}\n" for it in manifests))  # Or kubectl takes it for JSON.
        if self.program == "helm":
            words = ["upgrade", "--install", self._release, self._folder]
        else:
            words = ["apply", f"--cache-dir={self._live.plane.folder}/kubectl", "-f", path]
        words += [f"--server-side={str(self.is_server_side).lower()}", f"--kubeconfig={self._live.plane.kubeconfig}"]
        done = subprocess.run([tool(self.program), *words, *flags], capture_output=True, text=True)
        for manifest in manifests:
            with contextlib.suppress(Refused):  # A refused apply may not have made it.
                self._live.catch_up([manifest])
        return done.stderr if done.returncode else ""
