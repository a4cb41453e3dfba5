"""Checks that no node has more pods than fit, as can happen where two schedulers race."""

from collections import Counter
from collections.abc import Iterator

from scheduler.commands.doctor.findings import Check, Status
from scheduler.kube.api import Api
from scheduler.kube.listing import list_batches
from scheduler.model.kinds import NODE, POD
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.quantity import PODS, readable
from scheduler.placement.sharing.clashes import share_a_port


async def check_room(api: Api) -> Check:
    nodes = [node async for batch in list_batches(api, NODE) for node in batch.records]
    running: dict[str, list[Pod]] = {node.name: [] for node in nodes}
    failed = []
    async for batch in list_batches(api, POD, {"fieldSelector": "spec.nodeName!=,status.phase!=Succeeded"}):
        for pod in batch.records:
            if not pod.finished:
                running.get(pod.node_name, []).append(pod)
            elif pod.reason.startswith("OutOf") or pod.reason == "NodePorts":
                failed.append(f"{pod.node_name} failed {pod.key}: {pod.reason}")
    overfull = {node.name: found for node in nodes if (found := list(_excesses(node, running[node.name])))}
    advice = "Two schedulers may have raced for the room: see the check of the webhook."
    if overfull:
        items = (*(f"{name} {excess}" for name, found in overfull.items() for excess in found), *failed)
        return Check("room", Status.PROBLEM, f"{len(overfull)} of {len(nodes)} nodes are overfull", items, advice)
    if failed:  # A kubelet fails such a pod at once, so that is usually all that remains.
        summary = f"kubelets have failed {len(failed)} pod(s) that came to a node with no room"
        return Check("room", Status.WARNING, summary, tuple(failed), advice)
    return Check("room", Status.OK, f"none of {len(nodes)} nodes is overfull")


def _excesses(node: Node, pods: list[Pod]) -> Iterator[str]:
    used = Counter({PODS: len(pods)})
    for pod in pods:
        if not pod.resize:  # It may have asked for more than its kubelet will give.
            used.update(dict(pod.demand.requests))
    for resource, amount in used.items():
        if amount > (has := node.allocatable.get(resource, amount)):
            asked, room = readable(resource, amount, has)
            yield f"has pods that ask for {asked} {resource}, of {room}"
    with_ports = [pod for pod in pods if pod.shape.ports]
    for number, pod in enumerate(with_ports):
        if other := next((other for other in with_ports[:number] if share_a_port(pod, other)), None):
            yield f"has given one host port to {other.key} and {pod.key}"
