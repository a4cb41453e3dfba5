"""Which scheduler places which pod, by what rules, and whom it may preempt."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from scheduler.model.errors import UserError
from scheduler.model.pod import KUBE_SCHEDULER, Pod
from scheduler.placement.preemption.victims import Preempt, VictimScope
from scheduler.placement.profile import DEFAULT_PROFILE, Profile

RESERVE_AFTER_SECONDS = 300.0

_ANY_POD = VictimScope(Preempt.ALL)


def read_reserve_after(text: str) -> float:
    if text == "off":
        return math.inf
    with contextlib.suppress(ValueError):
        if 0 <= (seconds := float(text)) <= 1e9:
            return seconds
    raise UserError(f"--reserve-after {text!r} must be a number of seconds, such as 300 or 0.5, or off")


def show_reserve_after(seconds: float) -> str:
    return "off" if seconds == math.inf else f"{seconds:.10g}"


@dataclass(frozen=True, eq=False)
class Schedulers:
    """How podberth is run. Any pod that names none of its profiles is taken to be kube-scheduler's."""

    profiles: Mapping[str, Profile]  # By scheduler name: podberth's, and for a question perhaps kube-scheduler's.
    preempt: Preempt = Preempt.OWN
    namespace: str | None = None  # podberth's own, if known.
    reserve_after: float = RESERVE_AFTER_SECONDS  # Infinite for never.

    @cached_property
    def names(self) -> frozenset[str]:
        """podberth's."""
        return frozenset(self.profiles) - {KUBE_SCHEDULER}

    @cached_property
    def kube_scheduler(self) -> Profile:
        return self.profiles.get(KUBE_SCHEDULER, DEFAULT_PROFILE)

    def serves(self, pod: Pod) -> bool:
        return pod.shape.scheduler_name in self.names

    def profile_of(self, pod: Pod) -> Profile:
        return self.profiles.get(pod.shape.scheduler_name) or self.kube_scheduler

    def scope_of(self, pod: Pod) -> VictimScope:
        return self.own_scope if self.serves(pod) else _ANY_POD

    @cached_property
    def own_scope(self) -> VictimScope:
        return VictimScope(self.preempt, self.names, self.namespace)
