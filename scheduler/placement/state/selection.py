"""Which rows a node selector picks."""

from functools import partial

import numpy as np

from scheduler.model.labels import Requirement
from scheduler.model.terms import NodeSelection, NodeTerm
from scheduler.placement.state.arrays import Mask, Recent, Rows
from scheduler.placement.state.nodes import Column, NodeTable

_FEW = 8  # Up to this many nodes, looking at each beats a pass over all.


def selected_nodes(nodes: NodeTable, selection: NodeSelection) -> Mask:
    return nodes.derived(selection, lambda: _select(nodes, selection))


def selected_rows(nodes: NodeTable, selection: NodeSelection) -> Rows:
    """The same as rows, for selections that come by the thousand and pick a node each, as those of local volumes do."""
    if (few := _few_candidates(nodes, selection)) is None:
        return nodes.derived(("rows", selection), lambda: _select(nodes, selection).nonzero()[0])

    def check() -> Rows:
        return np.array([row for row in few if selection.matches(nodes[row].name, nodes[row].labels)], dtype=np.intp)

    return nodes.derived("narrow selections", lambda: Recent(4 * nodes.size)).remember(selection, check)


def _few_candidates(nodes: NodeTable, selection: NodeSelection) -> list[int] | None:
    terms = selection.terms or ()
    for item in selection.selector.requirements + (terms[0].labels if len(terms) == 1 else ()):
        if item.operator == "In" and len(item.values) == 1:
            column = nodes.label(item.key)
            sizes = nodes.derived(("nodes by value", item.key), partial(np.bincount, column.ids))
            number = column.id_of.get(next(iter(item.values)), len(sizes))
            if number >= len(sizes) or sizes[number] <= _FEW:
                return list(map(int, (column.ids == number).nonzero()[0]))
    return None


def _select(nodes: NodeTable, selection: NodeSelection) -> Mask:
    selected = nodes.present.copy()
    for requirement in selection.selector.requirements:
        selected &= _meets_label(nodes, requirement)
    if selection.terms is not None:
        any_term = np.zeros_like(selected)
        for term in selection.terms:
            any_term |= matches_term(nodes, term)
        selected &= any_term
    return selected


def matches_term(nodes: NodeTable, term: NodeTerm) -> Mask:
    matches = np.full(nodes.size, bool(term.labels or term.names))
    for requirement in term.labels:
        matches &= _meets_label(nodes, requirement)
    for requirement in term.names:
        matches &= _meets(nodes.names(), requirement)
    return matches


def _meets_label(nodes: NodeTable, requirement: Requirement) -> Mask:
    if requirement.operator not in ("Gt", "Lt"):
        return _meets(nodes.label(requirement.key), requirement)
    numbers, valid = nodes.label_numbers(requirement.key)
    if (operand := requirement.operand) is None:
        return np.zeros_like(valid)
    return valid & (numbers > operand if requirement.operator == "Gt" else numbers < operand)


def _meets(column: Column[str], requirement: Requirement) -> Mask:
    match requirement.operator:
        case "In":
            return column.among(requirement.values)
        case "NotIn":
            return ~column.among(requirement.values)
        case "Exists":
            return column.ids > 0
        case "DoesNotExist":
            return column.ids < 1
    return np.zeros(len(column.ids), dtype=np.bool_)
