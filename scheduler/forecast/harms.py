"""What counts as harm. Every command stops at each kind that it has not been told to accept."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey


class HarmKind(StrEnum):
    """Each has its key in `harms`, and the words for a number of them."""

    noun: str
    state: str

    def __new__(cls, key: str, noun: str = "", state: str = "") -> "HarmKind":
        kind = str.__new__(cls, key)
        kind._value_, kind.noun, kind.state = key, noun, state
        return kind

    BLOCKED_NODE = "blockedNodes", "node", "left out"
    BROKEN_BUDGET = "brokenBudgets", "budget", "broken"
    BLOCKING_BUDGET = "blockingBudgets", "budget", "in the way"
    LOST = "lost", "bare pod", "lost for good"
    PREEMPTED = "preempted", "pod", "preempted"
    PENDING = "pending", "pod", "left Pending"
    UNKNOWN = "unknown", "pod", "that podberth cannot judge"
    EVICTED_AGAIN = "evictedAgain", "pod", "placed only to be evicted"
    NEVER_CREATED = "neverCreated", "pod", "never created"
    NOT_REPLACED = "notReplaced", "pod", "not replaced while a node is down"
    STALLED_ROLLOUT = "stalledRollouts", "rollout", "stalled"
    CANNOT_START = "cannotStart", "pod", "placed but unable to start"
    EMPTY_DIR_LOST = "emptyDirLost", "pod", "losing emptyDir data"
    FAILED_JOB = "failedJobs", "Job", "failed"
    STRANDED_DAEMON_SET = "strandedDaemonSets", "DaemonSet", "stranded"
    DAEMON_SET_WITHOUT_NODE = "daemonSetsWithoutNode", "DaemonSet", "with no node"
    UNSERVED_SCHEDULER = "unservedScheduler", "pod", "with no scheduler"
    INCOMPLETE_GANG = "incompleteGangs", "gang", "never complete"
    STUCK_TERMINATING = "stuckTerminating", "pod", "left Terminating on a node that is not Ready"
    BROKEN_GANG = "brokenGangs", "running gang", "taken below its minimum"
    REFUSED = "refused", "object", "refused by the API server"
    DROPPED_REPLICAS = "droppedReplicas", "workload", "scaled to 1 for lack of replicas"
    EXCEEDED_QUOTA = "exceededQuotas", "quota", "below present use"


# Kinds of `Caution` that the verdict names with their workload.
LOSES_ALL_PODS, BELOW_BUDGET = "losesAllPods", "belowBudget"

Accepted = frozenset[HarmKind]
Tally = dict[HarmKind, int]


class Harm(Struct, frozen=True):
    """What befalls one pod, or a workload."""

    kind: HarmKind
    workload: WorkloadKey
    message: str
    count: int = 1  # Of the kind's noun.
    pod: Pod | None = None  # For what befalls a replacement, the pod that it replaces.

    def __str__(self) -> str:
        return f"{self.pod.key if self.pod else self.workload}: {self.message}"


class Caution(Struct, frozen=True):
    """Something about a workload that is worth a warning, and is no harm."""

    kind: str
    workload: WorkloadKey
    message: str
    count: int = 1


def tally(harms: Iterable[Harm]) -> Tally:
    counts = Counter[HarmKind]()
    for harm in harms:
        counts[harm.kind] += harm.count
    return {kind: counts[kind] for kind in HarmKind if counts[kind]} if counts else {}


def describe(counts: Tally) -> str:
    """`2 pods left Pending, 1 budget broken`."""
    return ", ".join(f"{n:,} {kind.noun}{'' if n == 1 else 's'} {kind.state}" for kind, n in counts.items())
