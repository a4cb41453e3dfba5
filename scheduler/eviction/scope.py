"""Whose pods podberth evicts for taints."""

from collections.abc import Collection
from enum import StrEnum

from scheduler.model.pod import Pod


class Evict(StrEnum):
    OWN = "own"
    ALL = "all"
    DRY_RUN = "dry-run"
    OFF = "off"

    @property
    def deletes(self) -> bool:
        return self in (Evict.OWN, Evict.ALL)

    def covers(self, pod: Pod, scheduler_names: Collection[str], own_namespace: str) -> bool:
        if self is Evict.OFF or pod.is_podberth(own_namespace):
            return False
        return self is not Evict.OWN or pod.shape.scheduler_name in scheduler_names
