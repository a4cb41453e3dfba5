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
from scheduler.placement.schedulers import RESERVE_AFTER_SECONDS

WEBHOOK_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


def webhook_configuration(scheduler_name: str, namespace: str) -> str:
    """The name of the ValidatingWebhookConfiguration. The chart makes the same."""
    return f"{scheduler_name}.{namespace}.podberth"


class WebhookSettings(NamedTuple):
    host: str
    port: int
    service: str = ""  # In podberth's namespace.
    certificate_seconds: float = 86400.0

    @property
    def url(self) -> str:
        return f"https://[{self.host}]:{self.port}" if ":" in self.host else f"https://{self.host}:{self.port}"


class Flags(NamedTuple):
    """The flags that decide what `podberth run` needs, as `scheduler.cli.run.read_flags` finds them."""

    scheduler_name: str | None  # None leaves it to --config, or to the default.
    leader_elect: bool | None  # The same.
    preempt: Preempt
    evict: Evict
    respect_pdb: bool
    webhook: bool
    webhook_service: bool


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
    reserve_after: float = RESERVE_AFTER_SECONDS
    webhook: WebhookSettings | None = None

    @property
    def name(self) -> str:
        return next(iter(self.profiles))

    @property
    def webhook_configuration(self) -> str:
        return webhook_configuration(self.name, self.namespace)

    def evicts(self, pod: Pod) -> bool:
        """Whether the pod is ours to delete for a taint."""
        return self.evict.deletes and not pod.mirror and self.evict.covers(pod, self.profiles, self.namespace)
