"""Cordons that a command may have to lift again. Each is written with its mark, so that a later run knows of it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from scheduler.commands.moving.emptying import cordoned, uncordoned
from scheduler.commands.moving.marks import DrainMark, Step, marked
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.node import Node

if TYPE_CHECKING:  # It brings in the HTTP client, which a plan does not need.
    from scheduler.commands.moving.loop import Loop


class Cordons:
    """Those of one command. Another's cordon or mark is never touched."""

    def __init__(self, command: str, selection: str = "") -> None:
        """A run with a `selection` knows only the cordons of runs with the same. One without knows all."""
        self._mark = msgspec.json.encode(DrainMark(command, Step.DRAINING, True, selection=selection)).decode()

    def is_on(self, node: Node) -> bool:
        return node.drain_mark.startswith(self._mark.removesuffix("}"))

    def is_anothers(self, node: Node) -> bool:
        """Whether another command has marked the node."""
        return bool(node.drain_mark) and not self.is_on(node)

    def close(self, node: Node) -> Node:
        if node.unschedulable or self.is_anothers(node):
            return node
        return msgspec.structs.replace(node, unschedulable=True, drain_mark=self._mark)

    def lift(self, loop: "Loop", names: Iterable[str]) -> None:
        loop.edit_nodes(names, self._lifted)

    def leave(self, loop: "Loop", names: Iterable[str]) -> None:
        """They stay, and no later run lifts them."""
        loop.edit_nodes(names, lambda node: marked(node, None) if self.is_on(node) else node)

    def suppose_lifted(self, forecaster: Forecaster, among: Iterable[Node]) -> list[str]:
        """Within a what-if. Returns those of the nodes that have such a cordon."""
        if nodes := list(filter(self.is_on, among)):
            forecaster.apply(Change(nodes=[uncordoned(marked(node, None)) for node in nodes]))
        return [node.name for node in nodes]

    def _lifted(self, node: Node) -> Node:
        return msgspec.structs.replace(node, unschedulable=False, drain_mark="") if self.is_on(node) else node


OF_SPARE = Cordons("spare")


def of_make_room(namespace: str | None) -> Cordons:
    return Cordons("make-room", namespace or "")


def cordoned_for_good(node: Node) -> Node:
    """A cordon that an interrupted run has left becomes the user's own."""
    return cordoned(marked(node, None) if OF_SPARE.is_on(node) or of_make_room(None).is_on(node) else node)
