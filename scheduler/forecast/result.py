"""A forecast's answer."""

from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct

from scheduler.forecast.change import Change
from scheduler.forecast.harms import Caution, Harm, HarmKind
from scheduler.model.groups import Budget
from scheduler.model.pod import Pod
from scheduler.model.taints import Taint
from scheduler.workloads.owners import WorkloadKey


@dataclass(frozen=True, slots=True)
class PodImpact:
    """Whether and when a running pod leaves its node."""

    pod: Pod
    seconds: float | None  # Until it leaves. None if it stays.
    why: str
    taint: Taint | None = None
    preemptor: WorkloadKey | None = None

    @property
    def preempted(self) -> bool:
        return self.preemptor is not None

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
    seconds: float = 0  # From the change until it can start, if it lands.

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
    held: Pod | None  # One of the pods that it holds back.
    why_held: str


class Unchecked(Struct, frozen=True, omit_defaults=True):
    """Something that could make the forecast wrong, and that it did not look into."""

    kind: str
    name: str
    message: str
    # Where the manifest that it is about is written.
    file: str | None = None
    line: int | None = None
    source: str | None = None


class Chance(Struct, frozen=True):
    """A part of the forecast that can turn out otherwise."""

    kind: str
    message: str
    harm: HarmKind | None = None  # With the least and the most of it that any run had.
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
    counted: list[PodImpact] = field(default_factory=list)  # They leave and are replaced, and are in no other list.
    findings: list[Harm | Caution] = field(default_factory=list)  # What the lists above do not show.
    harms: list[Harm] = field(default_factory=list)  # Of all these lists, but for the accepted.
    accepted: list[Harm] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    chance: list[Chance] = field(default_factory=list)
    unmade_claims: int = 0  # New claims that are taken to get a volume at once, in reach of their pod.
    may_return: int = 0  # Replacements that kube-scheduler, unlike podberth, may put back on the tainted node.

    @property
    def leaving(self) -> list[PodImpact]:
        return [impact for impact in self.impacts if impact.seconds is not None]

    @property
    def has_cautions(self) -> bool:
        return bool(self.may_return) or any(isinstance(finding, Caution) for finding in self.findings)
