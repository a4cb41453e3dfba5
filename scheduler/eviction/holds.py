"""Pause and the brake, as the annotations of podberth's Lease store them. docs/eviction.md has the format."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, NamedTuple, Self, TypeVar

import msgspec
from msgspec import Struct

from scheduler.eviction.clocks import TaintOrigin
from scheduler.eviction.deadline import Deadline
from scheduler.eviction.scope import Evict
from scheduler.model.errors import UserError
from scheduler.model.pod import Pod

PAUSED, BRAKE, RESUMED, LEADER = "podberth/paused", "podberth/brake", "podberth/resumed", "podberth/leader"

BRAKE_WINDOW_SECONDS = 600.0
MAX_BRAKE_NODES = 500  # Their names must fit in an annotation, or the Lease could not be renewed.

_LAST_DATE = 253402300799  # The end of the year 9999.

_Stored = TypeVar("_Stored", bound=Struct)
# Without a zone, a date near either end of the calendar has no timestamp.
Date = Annotated[datetime, msgspec.Meta(tz=True)]


def api_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(min(max(seconds, 0), _LAST_DATE)), UTC)


def show_time(time: datetime | None) -> str:
    return api_time(time.timestamp()).strftime("%Y-%m-%dT%H:%M:%SZ") if time else "an unknown time"


class BrakeLimit(NamedTuple):
    """The value of --evict-brake."""

    amount: int
    is_percent: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([0-9]{1,9})(%?)", text.strip())
        if not match or not 1 <= int(match[1]) <= (100 if match[2] else MAX_BRAKE_NODES):
            raise UserError(f"--evict-brake {text!r} must be 1 to {MAX_BRAKE_NODES} nodes, or 1% to 100% of them")
        return cls(int(match[1]), bool(match[2]))

    def nodes(self, cluster_size: int) -> int:
        return min(max(self.amount * cluster_size // 100, 1), MAX_BRAKE_NODES) if self.is_percent else self.amount


class Signed(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Who did something, and when by the API server's clock."""

    by: str = ""
    at: Date | None = None

    @property
    def signature(self) -> str:
        return f"by {self.by or 'an unknown user'} at {show_time(self.at)}"


class Pause(Signed, frozen=True):
    reason: str = ""

    def __str__(self) -> str:
        return f"paused {self.signature}" + (f" ({self.reason})" if self.reason else "")


class Brake(Signed, frozen=True):
    """The nodes on which evictions have lately begun, and when. It is signed by the leader that engages it."""

    nodes: dict[str, Date] = {}
    engaged: bool = False

    def __str__(self) -> str:
        nodes = f"{len(self.nodes)} node{'' if len(self.nodes) == 1 else 's'}"
        return f"the brake was engaged {self.signature}, after evictions began on {nodes}"


class Resume(Signed, frozen=True):
    """The last `podberth resume`, and how far the nodes that it showed had come."""

    nodes_version: int = 0  # The highest resourceVersion among them.
    taints_changed: Date | None = None  # The latest date of their taints.

    def releases(self, origin: TaintOrigin) -> bool:
        """Whether the taint was there at that moment."""
        if origin.version.isdecimal() and int(origin.version) <= self.nodes_version:
            return True
        # A replica that started later first saw the taint in a later version of the node.
        if origin.watched or origin.time is None or self.taints_changed is None:
            return False
        return origin.time <= self.taints_changed.timestamp()


class Leader(Struct, frozen=True, rename="camel", omit_defaults=True):
    """What a leader says of itself."""

    identity: str
    evict: Evict
    scheduler_names: tuple[str, ...]
    namespace: str
    webhook_called: bool | None = None  # None if it has no webhook.
    respect_pdb: bool = False
    brake_nodes: int = 0
    evict_rate: float | None = None
    preempt: str = "own"
    configured: bool = False  # Whether it has profiles of its own.
    reserve_after: str = ""  # As the flag. Empty for the default.

    def evicts(self, pod: Pod) -> bool:
        return self.evict.deletes and self.evict.covers(pod, self.scheduler_names, self.namespace)


class HoldState(NamedTuple):
    pause: Pause | None = None
    brake: Brake = Brake()
    resume: Resume | None = None
    leader: Leader | None = None

    @classmethod
    def read(cls, annotations: Mapping[str, str]) -> Self:
        """A value that cannot be read holds evictions, and releases none."""
        return cls(
            _decode(annotations.get(PAUSED), Pause, Pause()),
            _decode(annotations.get(BRAKE), Brake, Brake(engaged=True)) or Brake(),
            _decode(annotations.get(RESUMED), Resume, None),
            _decode(annotations.get(LEADER), Leader, None),
        )

    def brake_admits(
        self, node_name: str, deadline: Deadline, now: float, on_our_clock: Callable[[datetime], float]
    ) -> bool:
        """Whether a brake lets the eviction through without counting its node anew."""
        if deadline.is_urgent(now) or (self.resume and self.resume.releases(deadline.origin)):
            return True
        begun = self.brake.nodes.get(node_name)
        return begun is not None and deadline.at <= on_our_clock(begun) + BRAKE_WINDOW_SECONDS

    def describe(self) -> list[str]:
        """What holds evictions now."""
        return [str(hold) for hold in (self.pause, self.brake if self.brake.engaged else None) if hold]


def encode(value: Struct) -> str:
    return msgspec.json.encode(value).decode()


def _decode(text: str | None, kind: type[_Stored], unreadable: _Stored | None) -> _Stored | None:
    try:
        return None if text is None else msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError):
        return unreadable
