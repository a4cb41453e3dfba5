"""The things that a scenario does to the cluster, and the checks that it makes."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from scheduler.kube.api import Refused
from scheduler.sandbox import kubelet
from scheduler.sandbox.connection import Connection, Object
from scheduler.sandbox.demo.narrator import Narrator, Row
from scheduler.sandbox.demo.reasons import app_of, summarize
from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.nodes import HOSTNAME, NODES, add_nodes
from scheduler.sandbox.podberth_process import PodberthProcess
from scheduler.sandbox.waiting import wait_for

PODS = "/api/v1/namespaces/default/pods"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
PENDING = "(pending)"
"""Stands for the node of a pod that podberth has marked Unschedulable."""
UNDECIDED = "(undecided)"
SETTLE_SECONDS = 0.5


class WrongOutcome(SandboxError):
    """The cluster did not come to the state that a scenario claims."""


class Stage:
    def __init__(self, connection: Connection, podberth: PodberthProcess, narrator: Narrator, patience: float = 30):
        self._connection = connection
        self._podberth = podberth
        self._narrator = narrator
        self._patience = patience
        self._narrated = 0  # How many of podberth's log entries have been dealt with.
        self.checks_passed = 0

    @contextmanager
    def scenario(self, title: str, nodes: Mapping[str, Mapping[str, str]]) -> Iterator[None]:
        """`nodes` maps each name to its labels."""
        self._narrator.scenario(title)
        add_nodes(self._connection, nodes)
        self._narrated = len(self._podberth.entries())
        yield
        self.remove_workloads()
        self._connection.request("DELETE", NODES)

    def step(self, action: str) -> None:
        self._narrator.step(action)

    def deploy(self, app: str, replicas: int, **spec: object) -> None:
        template = {"metadata": {"labels": {"app": app}}, "spec": _pod_spec(spec)}
        body = {"replicas": replicas, "selector": {"matchLabels": {"app": app}}, "template": template}
        self._connection.request("POST", DEPLOYMENTS, {"metadata": {"name": app}, "spec": body})

    def scale(self, app: str, replicas: int) -> None:
        self._connection.request("PATCH", f"{DEPLOYMENTS}/{app}", {"spec": {"replicas": replicas}})

    def create_pod(self, name: str, **spec: object) -> None:
        self._connection.request("POST", PODS, {"metadata": {"name": name}, "spec": _pod_spec(spec)})

    def delete_pods(self, names: list[str]) -> None:
        for name in names:
            self._connection.request("DELETE", f"{PODS}/{name}", {"gracePeriodSeconds": 0})

    def settled_on(self, node: str) -> list[str]:
        """The names of the node's pods, once it has one and a second has had the time to come."""

        def names() -> list[str]:
            return [pod["metadata"]["name"] for pod in self._pods() if _place(pod) == node]

        self.wait_until(lambda: bool(names()))
        time.sleep(SETTLE_SECONDS)
        return names()

    def remove_workloads(self) -> None:
        def are_gone() -> bool:
            return not self._connection.get("/apis/apps/v1/namespaces/default/replicasets")["items"]

        self._connection.request("DELETE", DEPLOYMENTS)
        wait_for(are_gone, "the ReplicaSets to go")
        self._connection.request("DELETE", PODS, {"gracePeriodSeconds": 0})

    def taint(self, node: str, key: str, value: str, effect: str) -> None:
        self._edit_taints(node, lambda taints: [*taints, {"key": key, "value": value, "effect": effect}])

    def untaint(self, node: str, key: str, effect: str) -> None:
        self._edit_taints(node, lambda taints: [one for one in taints if (one["key"], one["effect"]) != (key, effect)])

    def take_down(self, node: str) -> None:
        path = f"{NODES}/{node}"
        self._connection.request("PATCH", path, {"metadata": {"annotations": {kubelet.ANNOTATION: kubelet.DOWN}}})
        wait_for(lambda: len(self._connection.get(path)["spec"].get("taints", [])) == 2, f"{node} to be unreachable")

    def where(self, app: str) -> Counter[str]:
        """How many of the app's pods each node has, not counting those that are terminating."""
        return Counter(_place(pod) for pod in self._pods() if app_of(pod["metadata"]["name"]) == app)

    def pod_names(self, app: str) -> set[str]:
        return {pod["metadata"]["name"] for pod in self._pods() if app_of(pod["metadata"]["name"]) == app}

    def bindings(self, app: str) -> list[str]:
        """The nodes to which podberth has ever bound a pod of the app, in order."""
        return [entry["node"] for entry in self._podberth.logged("bound") if app_of(entry["pod"]) == app]

    def wait_until(self, check: Callable[[], bool]) -> bool:
        """Whether `check` came true in time."""
        deadline = time.monotonic() + self._patience
        while not check():
            self._podberth.child.ensure_running()
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def expect(self, claim: str, check: Callable[[], bool]) -> None:
        """The claim must come true and still be so a moment later. Shows where the pods are, and why."""
        holds = self.wait_until(check)
        time.sleep(SETTLE_SECONDS)
        holds = holds and check()
        self._narrator.placement(self._rows())
        entries = self._podberth.entries()
        for reason in summarize(entries[self._narrated :]):
            self._narrator.reason(reason)
        self._narrated = len(entries)
        self._narrator.verdict(claim, holds)
        if not holds:
            raise WrongOutcome(f"expected: {claim}. podberth's log ends:\n{self._podberth.child.log_tail()}")
        self.checks_passed += 1

    def _pods(self) -> list[Object]:
        return [pod for pod in self._connection.get(PODS)["items"] if "deletionTimestamp" not in pod["metadata"]]

    def _rows(self) -> list[Row]:
        apps: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for pod in self._pods():
            apps[pod["spec"].get("nodeName")][app_of(pod["metadata"]["name"])] += 1
        rows = [_row(node, apps[node["metadata"]["name"]]) for node in self._connection.get(NODES)["items"]]
        return [*rows, Row(None, apps[None])] if apps[None] else rows

    def _edit_taints(self, node: str, edit: Callable[[list[Object]], list[Object]]) -> None:
        def is_written() -> bool:
            seen = self._connection.get(f"{NODES}/{node}")
            version = {"resourceVersion": seen["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "spec": {"taints": edit(seen["spec"].get("taints", []))}}
            try:
                self._connection.request("PATCH", f"{NODES}/{node}", patch)
            except Refused as refusal:
                if refusal.status == 409:  # A controller wrote to the node in between.
                    return False
                raise
            return True

        wait_for(is_written, f"the taints of {node} to be written")


def _pod_spec(spec: Mapping[str, object]) -> Object:
    resources = {"requests": {"cpu": "200m", "memory": "512Mi"}}
    container = {"name": "main", "image": "nginx", "resources": resources}
    return {"schedulerName": "podberth", "containers": [container], **spec}


def _place(pod: Object) -> str:
    is_refused = any(one.get("reason") == "Unschedulable" for one in pod["status"].get("conditions", []))
    return str(pod["spec"].get("nodeName") or (PENDING if is_refused else UNDECIDED))


def _row(node: Object, pods_by_app: dict[str, int]) -> Row:
    labels = [f"{key}={value}" for key, value in node["metadata"]["labels"].items() if key != HOSTNAME]
    taints = [
        f"{one['key']}={one['value']}:{one['effect']}" if one.get("value") else f"{one['key']}:{one['effect']}"
        for one in node["spec"].get("taints", [])
    ]
    return Row(node["metadata"]["name"], pods_by_app, labels, taints)
