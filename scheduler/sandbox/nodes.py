"""Adds nodes for the stand-in kubelet to serve."""

from collections.abc import Mapping

from scheduler.sandbox.connection import Connection
from scheduler.sandbox.waiting import wait_for

HOSTNAME = "kubernetes.io/hostname"
NODES = "/api/v1/nodes"


def add_nodes(connection: Connection, labels_by_name: Mapping[str, Mapping[str, str]]) -> None:
    """Returns once the node controller has taken away the not-ready taint that every new node gets."""
    for name, labels in labels_by_name.items():
        connection.request("POST", NODES, {"metadata": {"name": name, "labels": {HOSTNAME: name, **labels}}})

    def are_ready() -> bool:
        return not any(connection.get(f"{NODES}/{name}")["spec"].get("taints") for name in labels_by_name)

    wait_for(are_ready, "the nodes to be Ready")
