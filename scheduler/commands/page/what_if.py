"""One thing done to some nodes, as `plan`, `drain` and `capacity lose` forecast it, with the command that does it."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec.structs import asdict

from scheduler.advice.node_edits import NodeEdit
from scheduler.commands.capacity.lose import losing
from scheduler.commands.moving.at_once import AtOnce
from scheduler.commands.moving.emptying import DrainPolicy, cordoned
from scheduler.commands.page.offers import Offers
from scheduler.commands.plan import PlanDocument, chosen_nodes, editing, plan_document
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Accepted, HarmKind
from scheduler.model.errors import UserError
from scheduler.model.node import Node
from scheduler.workloads.owners import is_bare

_PAST_GRACE_SECONDS = 1


class NodeAction(StrEnum):
    TAINT = "taint"
    DRAIN = "drain"
    LOSE = "lose"  # An outage, in which the Nodes stay.
    DELETE = "delete"


class WhatIfDocument(PlanDocument):
    command: str
    command_notes: list[str]


def what_if_document(
    forecaster: Forecaster, action: NodeAction, names: Sequence[str], taint: str, offers: Offers
) -> WhatIfDocument:
    if not names:
        raise UserError("select at least one node")
    nodes = chosen_nodes(forecaster, names)
    names, words, notes = [node.name for node in nodes], list[str](), list[str]()
    match action:
        case NodeAction.TAINT:
            forecast = forecaster.ask(editing(nodes, edit := NodeEdit.parse([taint], ())))
            words = _taint_command([forecaster.cluster.nodes.get(node.name) or node for node in nodes], edit, taint)
            notes += [] if words else ["None of these nodes has that taint."]
        case NodeAction.DRAIN:
            forecast = AtOnce(forecaster, nodes, cordoned, DrainPolicy(forecaster.accepted)).forecast
            needed = _drain_flags(forecast.change, forecaster.accepted)
            words = ["podberth", "drain", *names, *needed, *offers.forecast_flags]
            notes += [f"{flag.partition('=')[0]} {why}." for flag, why in needed.items()]
        case NodeAction.LOSE:
            forecast = forecaster.ask(losing(names))
        case NodeAction.DELETE:
            forecast, words = forecaster.ask(losing(names, deleted=True)), ["kubectl", "delete", "node", *names]
    if words and not offers.context:
        notes = ["No command is offered: these are files, and it would act on whichever cluster is the current one."]
    elif words and forecaster.manifests != Change():
        notes.append("The forecast includes your files, and this command does not apply them.")
    return WhatIfDocument(**asdict(plan_document(forecast)), command=offers.command(words), command_notes=notes)


def _taint_command(nodes: Sequence[Node], edit: NodeEdit, taint: str) -> list[str]:
    """kubectl fails if it is to remove a taint that one of the nodes lacks."""
    names = [node.name for node in nodes if edit.add or edit.applied_to(node).taints != node.taints]
    return ["kubectl", "taint", "nodes", *names, taint, *["--overwrite"] * bool(edit.add)] if names else []


def _drain_flags(change: Change, accepted: Accepted) -> dict[str, str]:
    """Those without which the drain would refuse, or wait for ever, and what each does."""
    flags, down = {}, {node.name for node in change.nodes if not node.ready}
    if HarmKind.LOST not in accepted and any(map(is_bare, change.evictions)):
        flags["--force"] = "evicts the pods that have no controller, and they are lost for good"
    if HarmKind.EMPTY_DIR_LOST not in accepted and any(pod.empty_dir for pod in change.evictions):
        flags["--delete-emptydir-data"] = "evicts the pods that have an emptyDir, and its data is lost"
    if down:
        flags[f"--skip-wait-for-delete-timeout={_PAST_GRACE_SECONDS}"] = (
            "goes on without the pods that stay Terminating on a node that is not Ready"
        )
    return flags
