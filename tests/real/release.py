"""The Helm release that `make real-test` installs."""

import http.client
import json
import os

from deploy.render import CHART
from tests.e2e.support.cluster import condition
from tests.e2e.support.podberth import doctor, read_metric, run_command
from tests.e2e.support.tools import run_tool
from tests.e2e.support.waiting import eventually

NAME = NAMESPACE = "podberth"


class Release:
    def __init__(self, cluster):
        self._cluster = cluster
        self._values = self._helm("get", "values", NAME, "--output=json")

    def upgrade(self, values, wait=True):
        """`values` is in the notation of `--set`."""
        flags = ["--wait", "--timeout=3m"] if wait else []
        self._helm("upgrade", NAME, CHART, "--reuse-values", f"--set={values}", *flags)
        if wait:
            self.wait_until_settled()

    def restore(self):
        if self._helm("get", "values", NAME, "--output=json") != self._values:
            self._helm("upgrade", NAME, CHART, "--reset-values", "--values=-", "--wait", stdin=self._values)
        self.wait_until_settled()

    def uninstall(self):
        self._helm("uninstall", NAME, "--wait")
        eventually(lambda: not self._cluster.core.list_namespaced_pod(NAMESPACE).items, "the replicas to go", 60)

    def install_last_release(self):
        release = os.environ["LAST_RELEASE"]
        chart, image = CHART.parents[1] / ".tools" / release / "deploy/chart", f"--set=image.tag=release-{release}"
        self._helm("install", NAME, chart, "--values=-", image, "--wait", stdin=self._values)
        eventually(self.leader, "a leader")

    def upgrade_to_this_one(self):
        self.upgrade(f"image.tag={json.loads(self._values)['image']['tag']}")

    def forget_the_brake(self):
        """The nodes that earlier tests have cleared would count against it."""
        for arguments in (["pause"], ["resume", "--yes"]):
            assert run_command(*arguments, kubeconfig=self._cluster.kubeconfig).returncode == 0

    def replicas(self):
        """The pods that are not terminating."""
        pods = self._cluster.core.list_namespaced_pod(NAMESPACE, label_selector="app.kubernetes.io/name=podberth").items
        return [pod for pod in pods if not pod.metadata.deletion_timestamp]

    def leader(self):
        """The replica that the Lease names, if any."""
        lease = self._cluster.resource("coordination.k8s.io/v1", "Lease").get(NAME, NAMESPACE)
        name = (lease.spec.holderIdentity or "").partition("_")[0]
        return next((pod for pod in self.replicas() if pod.metadata.name == name), None)

    def standby(self):
        [pod] = [pod for pod in self.replicas() if pod.metadata.name != self.leader().metadata.name]
        return pod

    def wait_until_settled(self):
        def is_settled():
            ready = [is_ready(pod) for pod in self.replicas()]
            return (
                ready == [True, True] and (leader := self.leader()) and self.metric("podberth_webhook_called", leader)
            )

        eventually(is_settled, "two ready replicas, and a leader whose webhook is called", 120)

    def logged(self, event, replica=None):
        """By default the leader's entries. A line that is not JSON fails the test."""
        name = (replica or self.leader()).metadata.name
        log = run_tool("kubectl", self._cluster.kubeconfig, f"--namespace={NAMESPACE}", "logs", name)
        return [entry for entry in map(json.loads, log.splitlines()) if entry["event"] == event]

    def metric(self, name, replica=None):
        connection = http.client.HTTPConnection((replica or self.leader()).status.pod_ip, 10290, timeout=10)
        try:
            connection.request("GET", "/metrics")
            return read_metric(connection.getresponse().read().decode(), name)
        finally:
            connection.close()

    def doctor(self):
        return doctor(self._cluster.kubeconfig)

    def _helm(self, *arguments, stdin=""):
        return run_tool("helm", self._cluster.kubeconfig, f"--namespace={NAMESPACE}", *arguments, stdin=stdin)


def is_ready(pod):
    ready = condition(pod, "Ready")
    return ready is not None and ready.status == "True"


def restarts(pod):
    return sum(one.restart_count for one in pod.status.container_statuses)
