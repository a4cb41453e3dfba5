"""A forecast's answer."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from scheduler.forecast.change import Change
from scheduler.model.groups import Budget
from scheduler.model.pod import Pod
from scheduler.model.taints import Taint
from scheduler.workloads.owners import WorkloadKey

_HARMS = {
    "brokenBudgets": ("budget", "broken"),
    "blockingBudgets": ("budget", "in the way"),
    "lost": ("bare pod", "lost for good"),
    "preempted": ("pod", "preempted"),
    "pending": ("pod", "left Pending"),
    "unknown": ("pod", "that podberth cannot judge"),
    "evictedAgain": ("pod", "placed only to be evicted"),
    "neverCreated": ("pod", "never created"),
    "stalledRollouts": ("rollout", "stalled"),
    "cannotStart": ("pod", "unable to mount a volume"),
    "emptyDirLost": ("pod", "losing emptyDir data"),
    "failedJobs": ("Job", "failed"),
    "strandedDaemonSets": ("DaemonSet", "stranded"),
    "daemonSetsWithoutNode": ("DaemonSet", "with no node"),
    "unservedScheduler": ("pod", "with no scheduler"),
    "incompleteGangs": ("gang", "never complete"),
}


@dataclass(frozen=True, slots=True)
class PodImpact:
    """Whether and when a running pod leaves its node."""

    pod: Pod
    seconds: float | None  # Until it leaves. None if it stays.
    why: str
    taint: Taint | None = None
    preempted: bool = False

    @property
    def when(self) -> str:
        return "never" if self.seconds is None else "later" if self.seconds else "now"


class Origin(StrEnum):
    REPLACEMENT = "replacement"  # Of a pod that leaves.
    NEW = "new"  # Called for by the change.
    WAITING = "waiting"  # Unbound, or not yet created, before the change.


class PlacementOutcome(StrEnum):
    LANDS = "lands"
    PENDING = "pending"
    GATED = "gated"
    UNKNOWN = "unknown"  # It needs something that podberth cannot judge.


@dataclass(slots=True)
class Placement:
    """What becomes of a pod that needs a node."""

    pod: Pod
    workload: WorkloadKey
    origin: Origin
    replaces: Pod | None = None
    outcome: PlacementOutcome = PlacementOutcome.PENDING
    node: str | None = None
    message: str = ""
    evicted_after: float | None = None  # The seconds after which that node's taints evict it in turn.

    @property
    def lasts(self) -> bool:
        return self.outcome is PlacementOutcome.LANDS and self.evicted_after is None


class BudgetVerdict(StrEnum):
    HOLDS = "holds"
    BROKEN = "broken"  # More pods are deleted than it allows.
    PACES = "paces"  # The Eviction API lets them go a few at a time, as replacements turn Ready.
    BLOCKS = "blocks"  # The Eviction API will not let the last of them go.


@dataclass(frozen=True)
class BudgetImpact:
    """A disruption budget's figures before the change, and what the change does to it."""

    budget: Budget
    healthy: int
    needed: int
    allowed: int
    leaving: int  # The Ready pods that leave, and any that it holds back.
    verdict: BudgetVerdict
    is_broken: bool  # One that blocks evictions can also lose pods to a taint or a preemption.


class FindingKind(StrEnum):
    NEVER_CREATED = "neverCreated"
    STALLED_ROLLOUT = "stalledRollouts"
    CANNOT_START = "cannotStart"
    EMPTY_DIR_LOST = "emptyDirLost"
    FAILED_JOB = "failedJobs"
    STRANDED_DAEMON_SET = "strandedDaemonSets"
    DAEMON_SET_WITHOUT_NODE = "daemonSetsWithoutNode"
    UNSERVED_SCHEDULER = "unservedScheduler"
    INCOMPLETE_GANG = "incompleteGangs"
    BROKEN_SELECTOR = "brokenSelector"
    DAEMON_POD_REMOVED = "daemonPodRemoved"
    IMMUTABLE_TEMPLATE = "immutableTemplate"


_WARNINGS = (FindingKind.BROKEN_SELECTOR, FindingKind.DAEMON_POD_REMOVED, FindingKind.IMMUTABLE_TEMPLATE)


class Finding(NamedTuple):
    """A harm to one workload, or a warning about it."""

    kind: FindingKind
    workload: WorkloadKey
    count: int  # type: ignore[assignment]  # Of pods, or 1 for what befalls the workload as a whole.
    message: str

    @property
    def is_harm(self) -> bool:
        return self.kind not in _WARNINGS


class Unchecked(NamedTuple):
    """Something that could make the forecast wrong, and that it did not look into."""

    kind: str
    name: str
    message: str


class Chance(NamedTuple):
    """A part of the forecast that can turn out otherwise."""

    kind: str
    message: str
    harm: str | None = None  # A key of `harms`, with the least and the most of it that any run had.
    least: int | None = None
    most: int | None = None


@dataclass
class Forecast:
    """What a change leads to, once the controllers and the schedulers have nothing more to do."""

    change: Change
    impacts: list[PodImpact] = field(default_factory=list)  # The pods on the changed nodes, and others that leave.
    placements: list[Placement] = field(default_factory=list)
    budgets: list[BudgetImpact] = field(default_factory=list)
    blocked: list[tuple[Pod, str]] = field(default_factory=list)  # Evictions that are never allowed, and why.
    lost: list[Pod] = field(default_factory=list)  # They leave, and no controller makes them again.
    superseded: list[Pod] = field(default_factory=list)  # Their own controller deletes them.
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    chance: list[Chance] = field(default_factory=list)
    unmade_claims: int = 0  # New claims that are taken to get a volume at once, in reach of their pod.
    may_return: int = 0  # Replacements that kube-scheduler, unlike podberth, may put back on the tainted node.

    @property
    def leaving(self) -> list[PodImpact]:
        return [impact for impact in self.impacts if impact.seconds is not None]

    @property
    def harms(self) -> dict[str, int]:
        """How much there is of each kind of harm that there is any of."""
        verdicts = [impact.verdict for impact in self.budgets]
        outcomes = [placement.outcome for placement in self.placements if placement.origin is not Origin.WAITING]
        counts = Counter(
            brokenBudgets=sum(impact.is_broken for impact in self.budgets),
            blockingBudgets=verdicts.count(BudgetVerdict.BLOCKS),
            lost=len(self.lost),
            preempted=sum(impact.preempted for impact in self.impacts),
            pending=outcomes.count(PlacementOutcome.PENDING),
            unknown=outcomes.count(PlacementOutcome.UNKNOWN),
            evictedAgain=sum(placement.evicted_after is not None for placement in self.placements),
        )
        for finding in self.findings:
            counts[finding.kind.value] += finding.count * finding.is_harm
        return dict(+counts)


def describe_harm(kind: str, count: int) -> str:
    """`2 pods left Pending`, for a key of `harms`."""
    noun, state = _HARMS[kind]
    return f"{count:,} {noun}{'' if count == 1 else 's'} {state}"
