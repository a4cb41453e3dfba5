"""Whether a machine is back after its command, under its own name or another."""

from collections.abc import Collection
from functools import partial

from scheduler.commands.moving.loop import Loop, TimedOut
from scheduler.commands.moving.nodes import all_nodes, read_nodes
from scheduler.model.node import Node, is_control_plane
from scheduler.model.taints import NOT_READY, UNREACHABLE
from scheduler.snapshot.listing import pods_on
from scheduler.workloads.owners import WorkloadKey, daemon_node, workload_of


def is_up(node: Node) -> bool:
    return node.ready and not any(taint.key in (NOT_READY, UNREACHABLE) for taint in node.taints)


def wait_until_up(loop: Loop, name: str) -> bool:
    """False if the node has been deleted."""
    nodes: list[Node] = []

    def lacking() -> str:
        nodes[:] = loop.call(partial(read_nodes, names=[name]))
        return "" if all(map(is_up, nodes)) else f"node {name} to be Ready"

    loop.until(lacking)
    return bool(nodes)


def wait_for_daemons(loop: Loop, name: str, daemons: Collection[WorkloadKey]) -> None:
    """One that has no pod for the node may no longer be meant to."""

    def lacking() -> str:
        pods = loop.call(partial(pods_on, node_names=[name]))
        missing = set(daemons) - {workload_of(pod) for pod in pods if pod.ready and not pod.terminating}
        if missing and not loop.gives_grace:
            pods += [pod for pod in loop.call(partial(pods_on, node_names=[""])) if daemon_node(pod) == name]
            missing &= set(map(workload_of, pods))
        return f"{min(missing)} in {min(missing).namespace} to be Ready on {name}" if missing else ""

    if daemons:
        loop.until(lacking)


def wait_for_successor(loop: Loop, old: Node, known: Collection[str]) -> str:
    """The node of that name, or else the new one that is most like it. Only the control plane must get one."""
    new: list[Node] = []

    def lacking() -> str:
        nodes = (it for it in loop.call(all_nodes) if it.name == old.name or it.name not in known)
        new[:] = [it for it in nodes if is_control_plane(it) == is_control_plane(old) and not it.drain_mark]
        return "" if new else f"a node to register in place of {old.name}"

    try:
        loop.until(lacking, None if is_control_plane(old) else loop.patience)
    except TimedOut:
        if is_control_plane(old):
            raise
        loop.say(f"Going on without a node in place of {old.name}")
        return ""
    return max(new, key=lambda it: (it.name == old.name, len(it.labels.items() & old.labels.items()))).name
