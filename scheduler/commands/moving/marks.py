"""How far a rolling maintenance has come with a node. It is stored on the node, so that another run can go on."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

import msgspec
from msgspec.structs import replace

from scheduler.model.errors import UserError
from scheduler.model.node import Node
from scheduler.model.wire import DRAIN_MARK
from scheduler.workloads.owners import WorkloadKey

# A maintenance that has rested longer starts over. Short of a day, so that a nightly one does.
RESUMES_WITHIN = 20 * 3600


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

    @property
    def key(self) -> WorkloadKey:
        return WorkloadKey(self.namespace, self.kind, self.name)


class DrainMark(msgspec.Struct, frozen=True, omit_defaults=True):
    """The JSON in a node's `podberth/drain` annotation. docs/moving.md describes it."""

    command: str  # Its digest: the command itself may hold a secret.
    step: Step
    uncordon: bool = False  # Whether the cordon is ours.
    workloads: tuple[Expectation, ...] = ()
    daemons: tuple[WorkloadKey, ...] = ()  # The DaemonSets and static pods that were Ready on the node.
    selection: str = ""  # The digest of the names and the selector by which the nodes were chosen.
    at: datetime | None = None
    running: str = ""  # While the command may be running, the name of its lock.
    last: bool = False  # Every node is done, and the other marks are being removed.


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:12]


def mark_of(node: Node) -> DrainMark | None:
    try:
        return msgspec.json.decode(node.drain_mark, type=DrainMark) if node.drain_mark else None
    except ValueError as fault:
        remedy = f"kubectl annotate node {node.name} {DRAIN_MARK}-"
        raise UserError(f"cannot read {DRAIN_MARK} on node {node.name}: {fault}. To remove it: {remedy}") from fault


def marked(node: Node, mark: DrainMark | None) -> Node:
    return replace(node, drain_mark=msgspec.json.encode(mark).decode() if mark else "")


@dataclass
class Marks:
    """Reads and writes the marks of one command line."""

    command: str  # Digests, as in a mark.
    selection: str
    outdated: dict[str, str] = field(default_factory=dict)  # By node: the marks that an earlier maintenance left.
    is_finished: bool = False

    def has_run_for(self, node: Node) -> bool:
        """Even if the command has since changed its name or its labels."""
        mark = mark_of(node) if self.selection in node.drain_mark else None
        return mark is not None and mark.command == self.command and mark.step is not Step.DRAINING

    def judge_ages(self, nodes: Collection[Node], now: float) -> None:
        """A mark counts if a chain of later ones leads up to now, with no long gap. One with no date counts."""
        own = {node.name: mark for node in nodes if (mark := mark_of(node)) and mark.command == self.command}
        found = set(own)
        for at, name in sorted(((it.at.timestamp(), name) for name, it in own.items() if it.at), reverse=True):
            if now - at > RESUMES_WITHIN:
                del own[name]
            else:
                now = at
        same_line = [mark for mark in own.values() if mark.selection == self.selection]
        if not same_line and sum(mark.step is Step.DONE for mark in own.values()) == len(nodes):
            own.clear()  # Nothing is left to resume, so the user means them to be done again.
        self.outdated = {node.name: node.drain_mark for node in nodes if node.name in found and node.name not in own}
        self.is_finished = any(mark.last for mark in same_line)

    def step_of(self, node: Node) -> Step | None:
        """None if the node is yet to be begun. Another maintenance does not count, but its cordon is taken over."""
        if self.is_finished or (mark := mark_of(node)) is None:
            return Step.DONE if self.is_finished else None
        is_own = mark.command == self.command and self.outdated.get(node.name) != node.drain_mark
        if is_own and (mark.at or mark.step is not Step.DRAINING):
            return mark.step
        return Step.DRAINING if mark.step is not Step.DONE and node.unschedulable else None

    def is_to_do(self, node: Node) -> bool:
        return self.step_of(node) in (None, Step.DRAINING)

    def write(self, node: Node, mark: DrainMark, now: float) -> Node:
        at = datetime.fromtimestamp(int(now), UTC)
        return marked(node, replace(mark, command=self.command, selection=self.selection, at=at))
