"""How far a rolling maintenance has come with a node. It is stored on the node, so that another run can go on."""

import hashlib
from enum import StrEnum

import msgspec
from msgspec.structs import replace

from scheduler.model.errors import UserError
from scheduler.model.node import Node
from scheduler.model.wire import DRAIN_MARK


class Step(StrEnum):
    DRAINING = "draining"
    RAN = "ran"  # The command has succeeded.
    DONE = "done"


class Expectation(msgspec.Struct, frozen=True, array_like=True):
    """One workload's Ready pods before the wave, and how many of them cannot run while the wave is cordoned."""

    namespace: str
    kind: str
    name: str
    ready: int
    pinned: int


class DrainMark(msgspec.Struct, frozen=True, omit_defaults=True):
    """The JSON in a node's `podberth/drain` annotation."""

    command: str  # Its digest: the command itself may hold a secret.
    step: Step
    uncordon: bool = False  # Whether the cordon is ours.
    workloads: tuple[Expectation, ...] = ()


def digest_of(command: str) -> str:
    return hashlib.sha256(command.encode(errors="surrogateescape")).hexdigest()[:12]


def mark_of(node: Node) -> DrainMark | None:
    try:
        return msgspec.json.decode(node.drain_mark, type=DrainMark) if node.drain_mark else None
    except ValueError as fault:
        remedy = f"kubectl annotate node {node.name} {DRAIN_MARK}-"
        raise UserError(f"cannot read {DRAIN_MARK} on node {node.name}: {fault}. To remove it: {remedy}") from fault


def marked(node: Node, mark: DrainMark | None) -> Node:
    return replace(node, drain_mark=msgspec.json.encode(mark).decode() if mark else "")


def step_of(node: Node, digest: str) -> Step | None:
    """None if the node is yet to be begun. Another command's work does not count, but its cordon is taken over."""
    if (mark := mark_of(node)) is None:
        return None
    if mark.command == digest and mark.step is not Step.DRAINING:
        return mark.step
    return Step.DRAINING if mark.step is not Step.DONE and node.unschedulable else None
