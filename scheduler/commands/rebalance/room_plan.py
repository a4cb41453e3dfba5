"""The plan of `--make-room`: close some nodes, move pods off them, and open them again to the pods that wait."""

from collections.abc import Callable
from dataclasses import dataclass, field

from scheduler.commands.moving.cordons import of_make_room
from scheduler.commands.rebalance.movable import Movable, Scope
from scheduler.commands.rebalance.moves import RebalancePlan
from scheduler.commands.rebalance.rounds import Round, RoundPlanner, play_round
from scheduler.commands.rebalance.waiting import lacking_room
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod


@dataclass
class RoomPlan(RebalancePlan):
    rounds: list[Round] = field(default_factory=list)
    cordoned: list[str] = field(default_factory=list)  # By a run that did not finish. The plan takes them to be open.


def plan_room(
    forecaster: Forecaster, scope: Scope, max_moves: int, is_wanted: Callable[[Pod], bool] = lambda pod: True
) -> RoomPlan:
    """Each round may use the room that the one before has left over."""

    def is_helped(pod: Pod) -> bool:
        return scope.namespace in (None, pod.namespace) and is_wanted(pod)

    plan, movable = RoomPlan(), Movable(forecaster, scope)
    with forecaster.after_manifests():
        plan.cordoned = of_make_room(scope.namespace).suppose_lifted(forecaster, forecaster.nodes())
        while waiting := list(lacking_room(forecaster, is_helped)):
            planner = RoundPlanner(forecaster, movable, waiting, max_moves - len(plan.moves))
            found = planner.run() or planner.prepare()
            if not (found and found.moves):
                fitting = {pod.uid for pod, _ in found.starts} if found else set()
                stuck = ((it, planner.why_stuck(it)) for it in waiting if it.pods[0].uid not in fitting)
                plan.stuck = [(pod, why) for it, why in stuck for pod in it.pods]
                break
            play_round(forecaster, found)
            plan.rounds.append(found)
            plan.moves += found.moves
            plan.starts += found.starts
    while plan.rounds and not plan.rounds[-1].starts:  # It has prepared a round that did not come.
        del plan.moves[-len(plan.rounds.pop().moves) :]
    plan.unchecked = forecaster.unchecked
    return plan
