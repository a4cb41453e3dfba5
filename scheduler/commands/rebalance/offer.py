"""What `rebalance --make-room` could do, for the commands that mention it."""

from collections.abc import Callable

from scheduler.commands.documents import RoomOffer, pod_names
from scheduler.commands.rebalance.movable import Scope
from scheduler.commands.rebalance.room_plan import plan_room
from scheduler.commands.rebalance.waiting import lacking_room
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey

_MAX_MOVES = 20  # A mention must cost little.


def offer_room(forecaster: Forecaster, is_meant: Callable[[WorkloadKey], bool]) -> RoomOffer | None:
    """For the Pending pods of those workloads. The table is left as it was."""

    def is_wanted(pod: Pod) -> bool:
        return is_meant(forecaster.index.key_of(pod))

    if not (forecaster.manifests.workloads or forecaster.manifests.pods or any(lacking_room(forecaster, is_wanted))):
        return None
    plan = plan_room(forecaster, Scope(allow_downtime=True), _MAX_MOVES, is_wanted)
    moves, starts = pod_names(move.pod for move in plan.moves), pod_names(pod for pod, _ in plan.starts)
    return RoomOffer(moves, starts) if moves else None
