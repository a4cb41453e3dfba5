"""One thing done to some nodes, as `plan` and `drain` forecast it, with the command that would do it."""

import shlex
from collections.abc import Sequence
from enum import StrEnum

from msgspec.structs import asdict

from scheduler.advice.node_edits import NodeEdit
from scheduler.commands.moving.emptying import draining
from scheduler.commands.plan import PlanDocument, chosen_nodes, editing, plan_document
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.errors import UserError


class NodeAction(StrEnum):
    TAINT = "taint"
    DRAIN = "drain"
    LOSE = "lose"


class WhatIfDocument(PlanDocument):
    command: str


def what_if_document(
    forecaster: Forecaster, action: NodeAction, names: Sequence[str], taint: str, flags: Sequence[str]
) -> WhatIfDocument:
    """`flags` go into the command, so that it reaches the same cluster."""
    if not names:
        raise UserError("select at least one node")
    nodes = chosen_nodes(forecaster, names)
    names = [node.name for node in nodes]
    match action:
        case NodeAction.TAINT:
            change = editing(nodes, NodeEdit.parse([taint], ()))
            command = ["kubectl", "taint", "nodes", *names, taint, "--overwrite"]
        case NodeAction.DRAIN:
            change = draining(forecaster.cluster, nodes)
            command = ["podberth", "drain", *names, *(f"--accept={kind}" for kind in sorted(forecaster.accepted))]
        case NodeAction.LOSE:
            change, command = Change(lost_nodes=names), ["kubectl", "delete", "node", *names]
    document = plan_document(forecaster.ask(change))
    return WhatIfDocument(**asdict(document), command=shlex.join([*command, *flags]))
