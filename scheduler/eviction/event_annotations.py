"""The annotations of podberth's Events about an eviction, so that no program needs to read their sentences."""

import msgspec
from msgspec import Struct

from scheduler.eviction.holds import Date, show_time

COMMAND_EVICTION = "EvictedByCommand"  # The reason of the Events of `dedicate`, `drain` and `rebalance`.
BUILT_IN_REFUSED = "BuiltInEvictionRefused"  # The reason of an Event.


class EvictionAnnotations(
    Struct, frozen=True, omit_defaults=True, rename=lambda name: f"podberth/{name.replace('_', '-')}"
):
    """All are empty on the Events of other controllers."""

    node: str = ""
    owner: str = ""  # The pod's controller, as Kind/name.
    taint: str = ""
    toleration: str = ""
    deadline: Date | None = None
    why: str = ""  # What holds the eviction up, who deleted the pod in podberth's place, or a command's reason.
    until_resume: str = ""  # "true" if that is a pause or the brake.
    taint_manager: str = ""
    taint_time: Date | None = None
    taint_watched: str = ""  # "true" if podberth saw the taint appear. If not, the two above are of the list of taints.
    command: str = ""  # For a command's eviction, its name and who ran it.
    user: str = ""

    def as_strings(self) -> dict[str, str]:
        strings: dict[str, str] = msgspec.to_builtins(self)
        return strings

    def describe_origin(self) -> str:
        if not self.taint_manager:
            return ""
        what = "The taint was set" if self.taint_watched else "The node's taints were last written"
        return f"{what} by {self.taint_manager} at {show_time(self.taint_time)}"
