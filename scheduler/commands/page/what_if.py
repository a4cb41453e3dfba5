"""One thing done to some nodes, as `plan` and `drain` forecast it, with the command that would do it."""

import shlex
from collections.abc import Sequence
from enum import StrEnum

from scheduler.advice.node_edits import NodeEdit, choose_nodes
from scheduler.commands.moving.emptying import forecast_drain
from scheduler.commands.plan import edited_nodes, forecast_plan, plan_document
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.errors import UserError


class NodeAction(StrEnum):
    TAINT = "taint"
    DRAIN = "drain"
    LOSE = "lose"


def what_if_document(
    forecaster: Forecaster, change: Change, action: NodeAction, names: Sequence[str], taint: str, flags: Sequence[str]
) -> dict[str, object]:
    """`change` is what the files would apply. `flags` go into the command, so that it reaches the same cluster."""
    if not names:
        raise UserError("select at least one node")
    names = [node.name for node in choose_nodes(filter(None, forecaster.cluster.nodes.nodes), names)]
    match action:
        case NodeAction.TAINT:
            edited = edited_nodes(forecaster, change, NodeEdit.parse([taint], ()), names)
            forecast = forecast_plan(forecaster, change, edited)
            command = ["kubectl", "taint", "nodes", *names, taint, "--overwrite"]
        case NodeAction.DRAIN:
            forecast = forecast_drain(forecaster, names)
            command = ["podberth", "drain", *names]
        case NodeAction.LOSE:
            forecast = forecaster.ask(Change(lost_nodes=names))
            command = ["kubectl", "delete", "node", *names]
    return plan_document(forecast) | {"command": shlex.join([*command, *flags])}
