"""What `podberth run` was asked to do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from scheduler.eviction.holds import BrakeLimit
from scheduler.eviction.scope import Evict
from scheduler.kube.lease import LeaseSettings
from scheduler.model.pod import Pod
from scheduler.placement.preemption.pending import PATIENCE_SECONDS
from scheduler.placement.preemption.victims import Preempt
from scheduler.placement.profile import Profile


class Flags(NamedTuple):
    """The flags that decide what `podberth run` needs, as `scheduler.cli.run.read_flags` finds them."""

    scheduler_name: str | None  # None leaves it to --config, or to the default.
    leader_elect: bool | None  # The same.
    preempt: Preempt
    evict: Evict
    respect_pdb: bool


@dataclass(frozen=True)
class Settings:
    profiles: Mapping[str, Profile]  # By scheduler name.
    namespace: str  # podberth's own.
    identity: str
    lease: LeaseSettings | None = None
    evict: Evict = Evict.OWN
    respect_pdb: bool = False
    pdb_max_wait: float = math.inf
    evict_rate: float = math.inf  # Evictions a second.
    evict_brake: BrakeLimit | None = None
    hide_names: bool = False
    preempt: Preempt = Preempt.OWN
    preempt_patience: float = PATIENCE_SECONDS

    @property
    def name(self) -> str:
        return next(iter(self.profiles))

    def evicts(self, pod: Pod) -> bool:
        """Whether the pod is ours to delete for a taint."""
        return self.evict.deletes and not pod.mirror and self.evict.covers(pod, self.profiles, self.namespace)
