"""What `podberth snapshot` records beside the objects. This is a stored format: docs/pull-requests.md has it."""

from msgspec import Struct

from scheduler.eviction.holds import Date

SAVED_TYPE = ("podberth/v1", "Snapshot")  # Its apiVersion and kind.


class Saved(Struct, rename="camel"):
    kube_version: str
    saved_at: Date  # By the API server's clock.
    missing: list[str] = []  # The kinds that the cluster would not list.
    gaps: dict[str, str] = {}  # By kind: why it was not listed in full.
