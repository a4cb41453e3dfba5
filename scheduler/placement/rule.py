"""What a rule is: podberth's counterpart of a kube-scheduler plugin, with the hooks of its life cycle."""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from scheduler.model.kinds import Kind, Record
from scheduler.model.pod import Pod
from scheduler.placement.state.arrays import Ints, Mask, Rows
from scheduler.placement.state.changes import Changes
from scheduler.placement.state.cluster import Cluster, RuleState

MAX_SCORE = 100


class Block(Struct):
    """One reason that keeps a pod off some nodes. Words are built only for a node that someone asks about."""

    rule: str
    reason: str  # kube-scheduler's phrase: the same for every node, so that it can be counted.
    nodes: Mask | None  # None rejects the pod as a whole. Rows that hold no node may be either value.
    detail: Callable[[int], str]
    preemption_may_help: bool = False
    narrows: bool = False  # kube-scheduler drops these nodes before any filter runs.
    resource: str = ""  # The one that is short. kube-scheduler counts a node under each.
    alongside: bool = False  # kube-scheduler counts a node under this, and under the rule's other such reasons.
    gates: bool = False  # With `nodes` None: the pod waits as a gated one does, and is not marked unschedulable.
    unknown: bool = False  # What the rule needs could not be read, so nobody knows whether the pod fits.
    aborts: bool = False  # If one of these nodes passes every other rule, the pod is rejected as a whole.
    note: str = ""  # A sentence for the pod's message, unless names are hidden.


class RuleFailed(Exception):
    """A rule cannot judge this pod, or prepare its Binding. That fails its attempt, and nothing else."""

    def __init__(self, message: str, *, without_names: str = "") -> None:
        """Give `without_names` if the message can name a node, or anything else that `--hide-names` hides."""
        super().__init__(message)
        self._without_names = without_names or message

    def describe(self, *, hide_names: bool) -> str:
        return self._without_names if hide_names else str(self)


class Request(NamedTuple):
    """A request that a rule wants sent to the API server. The rule is sent its `Reply`."""

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    body: object = None
    patch_type: Literal["merge", "strategic"] = "merge"


class Reply(NamedTuple):
    status: int  # 200 for any success. 0 if it may or may not have been stored, and is worth another try.
    body: bytes = b""
    message: str = ""


class Wait(NamedTuple):
    """Go on when the table has news of an object with one of these names, or after a second."""

    lacking: str  # For the message of a time-out, such as 'PVC "data" was not bound'.
    names: Iterable[str] = ()


# Writes, as data. The service performs each in turn, and checks the time-out at every `Wait`.
Writes = Generator[Request | Wait, Reply, None]


class Feasible:
    """The nodes that passed every filter."""

    __slots__ = ("_rows", "count", "mask")

    def __init__(self, mask: Mask) -> None:
        self.mask = mask
        self.count = int(np.count_nonzero(mask))
        self._rows: Rows | None = None

    @property
    def rows(self) -> Rows:
        if self._rows is None:
            self._rows = self.mask.nonzero()[0]
        return self._rows

    def of(self, column: np.ndarray) -> np.ndarray:
        return column.take(self.rows)

    # The extreme of all rows is quick to find, and is often on a feasible one.
    def highest(self, column: Ints) -> int:
        row = column.argmax()
        return column.item(row) if self.mask[row] else int(self.of(column).max())

    def lowest(self, column: Ints) -> int:
        row = column.argmin()
        return column.item(row) if self.mask[row] else int(self.of(column).min())


class Rule:
    """One concept's filter, score and explanation. Override only the hooks that it needs: no other is called.

    The hooks stand in the order of a pod's life. Each should return at once for a pod that it does not concern.
    """

    name = ""
    kinds: tuple[Kind[Any], ...] = ()  # Those that must be watched for it, besides pods, nodes and their like.
    state: type[RuleState] | None = None  # Hooks reach it through `cluster.state_of`.
    relist_on_take_over: tuple[Kind[Any], ...] = ()  # Those in which the API server would accept a stale decision.
    cross_node = False  # Whether a node's verdict also depends on the pods of other nodes.

    @property
    def pre_bind_seconds(self) -> float:
        """The time-out of `pre_bind`, and of the rule's other writes."""
        return 60

    # The queue.

    def equivalence_key(self, pod: Pod) -> Hashable:
        """What the rule reads of a pod beyond its shape, namespace, labels and owner. Falsy if nothing."""
        return None

    def may_admit(self, cluster: Cluster, pod: Pod, row: int) -> bool:
        """A quick look at one node that has changed, for a waiting pod. False must mean that `filter` rejects it."""
        return True

    def queueing_hint(self, cluster: Cluster, pod: Pod, changes: Changes) -> bool:
        """For a pod that this rule rejected: whether the changes may have opened a node that did not itself change."""
        return False

    # The scheduling cycle.

    def pre_filter(self, cluster: Cluster, pod: Pod) -> Iterator[None] | None:
        """Do slow work ahead of `filter`, yielding every few milliseconds. The table may change at each yield.

        It only warms a cache: `filter` must be right without it.
        """
        return None

    def filter(self, cluster: Cluster, pod: Pod) -> Iterable[Block]:
        return ()

    def pre_score(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Iterator[None] | None:
        """As `pre_filter`, for `score`."""
        return None

    def score(self, cluster: Cluster, pod: Pod, feasible: Feasible) -> Ints | int | None:
        """0 to 100 for each row, of which only the feasible are read; one number for all; or None to abstain."""
        return None

    def post_filter(self, cluster: Cluster, pod: Pod) -> Writes | None:
        """Writes for a pod that has no node for now, whichever rule is the cause, or its gang."""
        return None

    # What a victim frees.

    def needs(self, pod: Pod) -> Iterable[tuple[str, int]]:
        """The resources for which the rule wants room. A victim frees its requests."""
        return ()

    def depends_on(self, cluster: Cluster, pod: Pod) -> Callable[[Pod], bool] | None:
        """A test for the other pods whose coming or going can change `filter`'s answer, other than by `needs`.

        None if there can be none. Preemption asks `filter` again only about these.
        """
        return None

    # The binding cycle.

    def reserve(self, cluster: Cluster, pod: Pod, row: int) -> bool:
        """Set aside what the pod is to get on this node. Returns whether there is anything for `pre_bind` to do."""
        return False

    def unreserve(self, cluster: Cluster, pod: Pod) -> None:
        """After a `reserve` that returned True: the pod is bound, gone or released. A write may still be in flight."""

    def pre_bind(self, cluster: Cluster, pod: Pod, node_name: str) -> Writes | None:
        """The writes that must come before the Binding. They raise `RuleFailed`, and are closed if the booking ends."""
        return None

    def undo_pre_bind(self, cluster: Cluster, pod: Pod, node_name: str) -> Writes | None:
        """`pre_bind` has begun, and the booking has since ended with the pod not bound. It may be booked anew."""
        return None

    def after_pre_bind(self, cluster: Cluster, pod: Pod, node_name: str) -> Iterable[Record]:
        """For a forecast, which writes nothing: the objects as `pre_bind` would leave them."""
        return ()


def unreadable(rule: Rule, cluster: Cluster, what: str, *kinds: Kind[Any]) -> Iterator[Block]:
    """A list that cannot be read is not an empty one: a pod that has `what` waits."""
    for kind in kinds:
        if kind.name in cluster.unreadable:
            block = whole_pod(rule, f"pod has {what}, and podberth cannot list {kind.resource}")
            block.unknown = True
            yield block


def whole_pod(rule: Rule, reason: str, detail: str = "") -> Block:
    return Block(rule.name, reason, None, lambda row: detail or reason)
