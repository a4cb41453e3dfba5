"""Scenarios that mostly wait for a clock, played at the same time on one cluster.

    @at_once
    def test_something(stage): ...

The first such test of a module plays all the selected ones, each on a thread with a namespace, nodes and a scheduler
name of its own. Every test then reports its own outcome.
"""

import contextlib
import copy
import functools
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple

from tests.e2e.support import build
from tests.e2e.support.relay import Relay
from tests.e2e.support.waiting import eventually
from tests.e2e.support.witness import Witness

PROMISED_SECONDS = 3  # How far after the true deadline podberth's own may lie.
SLACK_SECONDS = 20  # What a loaded machine may add between a deadline and the sight of the eviction.
_KINDS = {
    "v1": ("Node", "Pod", "Secret", "ServiceAccount"),
    "apps/v1": ("Deployment",),
    "batch/v1": ("Job",),
    "policy/v1": ("PodDisruptionBudget",),
    "rbac.authorization.k8s.io/v1": ("ClusterRoleBinding",),
    "admissionregistration.k8s.io/v1": ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
}


class Span(NamedTuple):
    """Something happened between these two times, in Unix seconds."""

    earliest: float
    latest: float

    def plus(self, seconds):
        return Span(self.earliest + seconds, self.latest + seconds)


class Placed(NamedTuple):
    name: str
    uid: str
    created: Span


def timed(action, *arguments, **options):
    earliest = time.time()
    action(*arguments, **options)
    return Span(earliest, time.time())


def sleep_until(moment):
    time.sleep(max(moment - time.time(), 0))


def logged_at(entry):
    return datetime.fromisoformat(entry["timestamp"]).timestamp()


def tolerating(**seconds):
    """`drain=5` tolerates the taint `drain` for 5 s, and `drain=None` for ever."""
    return [build.toleration(key, effect="NoExecute", seconds=stay) for key, stay in seconds.items()]


class Stage:
    def __init__(self, cluster, witness, start_podberth, shared_podberth):
        self.cluster = copy.copy(cluster)
        self.name = self.scheduler_name = self.cluster.namespace = cluster.add_namespace()
        self.witness = witness
        self.podberth = None  # The latest that was started.
        self.started = []
        self.exits = contextlib.ExitStack()
        self._start_podberth = start_podberth
        self._shared_podberth = shared_podberth

    def share_podberth(self):
        """Be served by the one podberth with default flags, in place of starting another."""
        self.podberth, self.scheduler_name = self._shared_podberth(), "podberth"

    @functools.cached_property
    def relay(self):
        return self.exits.enter_context(Relay(self.cluster.plane))

    def start(self, *flags, kubeconfig=None, **options):
        flags = (f"--scheduler-name={self.name}", *flags)
        self.podberth = self._start_podberth(*flags, kubeconfig=kubeconfig or self.cluster.kubeconfig, **options)
        self.started.append(self.podberth)
        return self.podberth

    def start_behind_relay(self, *flags, user=None, elect=False):
        """By default without a Lease: one that is lost on a loaded machine brings lists, which would hide a fault."""
        flags += () if elect else ("--no-leader-elect",)
        return self.start(*flags, kubeconfig=self.relay.kubeconfig(user))

    def node(self, name="node", **options):
        return self.cluster.add_nodes(build.node(f"{self.name}-{name}", labels={"stage": self.name}, **options))[0]

    @property
    def ours(self):
        """What a pod's spec needs to be served by this stage's podberth, on this stage's nodes."""
        return {"schedulerName": self.scheduler_name, "nodeSelector": {"stage": self.name}}

    def pod(self, name, node=None, tolerations=(), **options):
        spec = self.ours | {"tolerations": list(tolerations)} | ({"nodeName": node} if node else {}) | options
        earliest = time.time()
        uid = self.cluster.create(build.pod(name, **spec)).metadata.uid
        return Placed(name, uid, Span(earliest, time.time()))

    def taint(self, node, key="drain"):
        return timed(self.cluster.taint, node, f"{key}:NoExecute")

    def untaint(self, node, key="drain"):
        return timed(self.cluster.untaint, node, f"{key}:NoExecute")

    def retolerate(self, pod, seconds):
        """Change the seconds of the pod's first toleration."""
        patch = [{"op": "replace", "path": "/spec/tolerations/0/tolerationSeconds", "value": seconds}]
        pods = self.cluster.resource("v1", "Pod")
        return timed(pods.patch, patch, name=pod.name, namespace=self.name, content_type="application/json-patch+json")

    def budget(self, app, min_available, allows):
        spec = {"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}}
        self.cluster.create(
            {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}
        )

        def is_counted():
            status = self.cluster.resource("policy/v1", "PodDisruptionBudget").get(app, self.name).status
            return status.currentHealthy == min_available + allows and status.disruptionsAllowed == allows

        eventually(is_counted, "the budget's status")

    def kubectl(self, *arguments, stdin=""):
        plane = self.cluster.plane
        options = [f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.folder}/kubectl", f"-n={self.name}"]
        done = subprocess.run(
            [plane.programs / "kubectl", *options, *arguments], input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wait_for_log(self, event, pod):
        return self.podberth.wait_for_log(event, pod=f"{self.name}/{pod.name}")

    def wait_for_event(self, reason, pod):
        """The message of the pod's latest Event with this reason."""
        return eventually(lambda: self.cluster.events(reason, pod.name), f"an Event {reason}")[-1].message

    def expect_eviction(self, pod, due):
        """Never before `due`, by podberth's deadline or by what is seen from outside; and not much later."""
        possible_from = max(due.latest + PROMISED_SECONDS, time.time())
        left = self.witness.wait_until_left(pod.uid)
        assert left >= due.earliest, f"evicted {due.earliest - left:.2f} s early"
        assert left <= possible_from + SLACK_SECONDS
        entry = self.wait_for_log("evicted", pod)
        deadline = logged_at(entry) - entry["late"]  # Unlike the eviction itself, this does not depend on the load.
        assert due.earliest - 0.01 <= deadline <= due.latest + PROMISED_SECONDS

    def expect_stay(self, *pods, until):
        sleep_until(until)
        present = {pod.metadata.uid for pod in self.cluster.pods()}
        assert [pod.name for pod in pods if pod.uid not in present] == []

    def _play(self, scenario):
        with self.exits:
            try:
                scenario(self)
            except Exception as failure:
                for podberth in self.started or filter(None, [self.podberth]):
                    lines = [line for line in podberth.log.splitlines() if self.started or self.name in line]
                    failure.add_note("\n".join([f"--- {podberth.child.name}", *lines[-40:]]))
                raise
            finally:
                for podberth in self.started:
                    podberth.child.stop()


def at_once(scenario):
    outcomes = []

    def test(request):
        if not outcomes:
            selected = (item.function for item in request.session.items if item.path == request.path)
            _play_all([function for function in selected if hasattr(function, "scenario")], request)
        if failure := outcomes[0].exception():
            raise failure

    test.scenario, test.outcomes, test.__doc__ = scenario, outcomes, scenario.__doc__
    return test


def _play_all(tests, request):
    plane, cluster, start_podberth = map(request.getfixturevalue, ("plane", "cluster", "start_podberth"))
    for api_version, kinds in _KINDS.items():  # The client's discovery is not safe for threads.
        for kind in kinds:
            cluster.resource(api_version, kind)
    lock, start_once = threading.Lock(), functools.cache(lambda: start_podberth(kubeconfig=cluster.kubeconfig))

    def shared_podberth():
        with lock:
            return start_once()

    def play(scenario):
        Stage(cluster, witness, start_podberth, shared_podberth)._play(scenario)

    with Witness(plane.connection) as witness, ThreadPoolExecutor(len(tests)) as threads:
        for test in tests:
            test.outcomes.append(threads.submit(play, test.scenario))
