"""The nodes that can all go, what that frees, and what the other nodes can then still take."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from scheduler.commands.capacity.spare_search import Conditions, SpareSearch, WhatIsLeft
from scheduler.commands.documents import Document, NodeReason, node_reasons
from scheduler.commands.moving.cordons import OF_SPARE
from scheduler.commands.moving.emptying import DrainPolicy
from scheduler.commands.nodes import devices, domains_of
from scheduler.commands.plan import chosen_nodes
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Tally, tally
from scheduler.forecast.result import Forecast, Unchecked
from scheduler.model.labels import Selector
from scheduler.model.node import Node
from scheduler.model.quantity import CPU, MEMORY


class SpareNodes(Document):
    nodes: list[str]
    at_most: int  # As far as room alone tells.
    freed: dict[str, int]  # Millicores for cpu, and whole units for the rest.
    evictions: int
    kept: list[NodeReason]
    left: WhatIsLeft
    accepted: Tally
    unchecked: list[Unchecked]
    warnings: list[str]


class SparePlan(NamedTuple):
    answer: SpareNodes
    forecast: Forecast  # Of the drain, in its steps.
    cordoned: list[str]  # By a `drain --spare` that did not finish. The plan takes them to be open.


class SpareQuestion(NamedTuple):
    selector: Selector
    conditions: Conditions
    names: Sequence[str] = ()
    among: frozenset[str] | None = None  # For a later plan: the nodes that were confirmed. Some may be gone.


def plan_spare(forecaster: Forecaster, question: SpareQuestion, policy: DrainPolicy, warnings: list[str]) -> SparePlan:
    with forecaster.after_manifests():
        for label in question.conditions.survive:
            domains_of(forecaster.nodes(), label)  # It refuses a label that no node has.
        if question.among is None:
            nodes = chosen_nodes(forecaster, question.names, question.selector)
        else:
            nodes = [node for node in forecaster.nodes() if node.name in question.among]
        cordoned = OF_SPARE.suppose_lifted(forecaster, nodes)
        found = SpareSearch(forecaster, [node.name for node in nodes], policy, question.conditions).run()
    forecast = found.forecast
    answer = SpareNodes(
        [node.name for node in forecast.change.nodes],
        found.bound,
        dict(sum(map(_size, forecast.change.nodes), Counter[str]())),
        len(forecast.change.evictions) + len(forecast.counted),
        node_reasons(found.kept),
        found.left,
        tally(forecast.accepted),
        forecaster.unchecked,
        warnings,
    )
    return SparePlan(answer, forecast, cordoned)


def _size(node: Node) -> Counter[str]:
    return Counter({name: node.allocatable.get(name, 0) for name in (CPU, MEMORY)} | devices(node))
