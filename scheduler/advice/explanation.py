"""What `explain` is asked about, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from scheduler.advice.fixes import Draft, Fix
from scheduler.advice.kubelet_status import KubeletReason
from scheduler.advice.lint import Finding
from scheduler.model.pod import Pod
from scheduler.placement.preemption.search import Preemption
from scheduler.placement.reservations.standing import Standing


@dataclass
class Target:
    """A pod that `explain` is asked about, and what is known of it beside the table."""

    pod: Pod
    workload: str = ""  # Such as `Deployment/web`, if the pod was made from its template.
    role: str = ""  # Which template, if the workload has several.
    pinned: bool = False  # Its author wrote its `nodeName`.
    is_one_more: bool = False  # Its workload has pods, and none of them waits.
    notes: list[str] = field(default_factory=list)
    kubelet: KubeletReason | None = None
    unserved: str = ""  # Why no scheduler would look at it.
    cannot_start: str = ""  # Why the node that its `nodeName` names could not mount its volumes.
    unjudged: str = ""  # What the input lacks to judge it by. `pod` has been rid of that need.
    draft: Callable[[], Draft | None] = lambda: None  # Called only if a fix is wanted: it may ask the cluster.

    @property
    def title(self) -> str:
        kind, _, name = self.workload.partition("/")
        role = f" ({self.role})" if self.role else ""
        return f"{kind} {self.pod.namespace}/{name}{role}" if self.workload else self.pod.key


class Prospect(StrEnum):
    FITS = "fits"
    PREEMPTS = "preempts"
    UNSCHEDULABLE = "unschedulable"
    WAITS_FOR_GANG = "waitsForGang"
    REFUSED = "refused"  # By the node that its `nodeName` names.
    UNSERVED = "unserved"
    NOT_RUNNING = "notRunning"  # It has a node, and the kubelet says why.
    UNKNOWN = "unknown"


class Reason(Struct, frozen=True, gc=False):
    rule: str
    reason: str
    detail: str


class NodeVerdict(NamedTuple):
    node: str
    reasons: tuple[Reason, ...]
    scores: dict[str, int]
    evicts_after: float | None = None

    @property
    def total(self) -> int:
        return sum(self.scores.values())


@dataclass
class Explanation:
    target: Target
    node: str | None
    feasible_count: int
    node_count: int
    message: str = ""  # Empty if the pod has a node.
    summary: str = ""  # kube-scheduler's part of the message.
    miss: tuple[Reason, ...] = ()  # What keeps it off the nearest node.
    nearest: str = ""
    nearest_node: str = ""
    unjudged: str = ""  # Why the answer is not whole.
    notes: list[str] = field(default_factory=list)
    verdicts: list[NodeVerdict] = field(default_factory=list)  # The best first; then the blocked, the nearest first.
    findings: list[Finding] = field(default_factory=list)
    preemptions: list[Preemption] = field(default_factory=list)  # What would make room for it, or for its gang.
    standing: Standing | None = None  # If it has waited long enough for room to be held.
    fix: Fix | None = None
    fix_sought: bool = False

    @property
    def prospect(self) -> Prospect:
        target = self.target
        if target.kubelet and target.kubelet.is_fault:
            return Prospect.NOT_RUNNING
        if target.unserved:
            return Prospect.UNSERVED
        if self.unjudged:
            return Prospect.UNKNOWN
        if self.node:
            return Prospect.FITS
        if target.pinned:
            return Prospect.REFUSED
        if self.preemptions:
            return Prospect.PREEMPTS
        return Prospect.WAITS_FOR_GANG if self.feasible_count else Prospect.UNSCHEDULABLE

    @property
    def why(self) -> str:
        """In one line, what most stands in the pod's way. Empty if nothing does."""
        target, gates = self.target, self.target.pod.shape.gates
        if self.prospect is Prospect.NOT_RUNNING:
            return str(target.kubelet)
        if gates:
            return f"held by the gate {gates[0]}"
        return target.unserved or self.unjudged or self.nearest or self.summary

    @property
    def cause(self) -> tuple[str, ...]:
        """`why`, in phrases that hold no node's name and no amount, so that pods can be grouped by it."""
        if self.prospect is Prospect.NOT_RUNNING and self.target.kubelet:
            return (self.target.kubelet.reason,)
        if self.miss and self.why == self.nearest:
            return tuple(dict.fromkeys(reason.reason for reason in self.miss))
        if self.prospect is Prospect.WAITS_FOR_GANG:
            return ("its gang cannot start",)
        return (self.why,) if self.why else ()


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}{'' if clause.endswith(('.', '?')) else '.'}"


def why_it_wins(winner: NodeVerdict, runner_up: NodeVerdict) -> str:
    if runner_up.evicts_after is not None and winner.evicts_after is None:
        return f"{winner.node} beats {runner_up.node}, which would evict the pod after {runner_up.evicts_after:.0f}s."
    if winner.total == runner_up.total:
        return f"{winner.node} ties with {runner_up.node}, and the scheduler picks at random among equals."
    gaps = sorted((runner_up.scores[rule] - score, rule) for rule, score in winner.scores.items())
    parts = ", ".join(f"{rule} {-gap:+}" for gap, rule in gaps if gap)
    return f"{winner.node} beats {runner_up.node} by {winner.total - runner_up.total}: {parts}."
