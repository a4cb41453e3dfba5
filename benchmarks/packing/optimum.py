"""The integer programs. They put each pod wherever they like, so no scheduler can do better."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from benchmarks.packing.clusters import ZONES


class Solved(NamedTuple):
    """They are equal if the optimum was proved."""

    found: int | None
    bound: int


class _Program:
    """A sum is a Counter of coefficients by variable, with its constant under None."""

    def __init__(self):
        self._most, self._rows = [], []

    def variable(self, most):
        self._most.append(most)
        return len(self._most) - 1

    def require(self, terms, least=-math.inf, most=math.inf):
        constant = terms.get(None, 0)
        self._rows.append(
            ({key: it for key, it in terms.items() if key is not None}, least - constant, most - constant)
        )

    def maximum(self, terms, seconds):
        entries = [(value, row, key) for row, (terms, *_) in enumerate(self._rows) for key, value in terms.items()]
        values, rows, columns = zip(*entries, strict=True)
        matrix = coo_array((values, (rows, columns)), shape=(len(self._rows), len(self._most)), dtype=float)
        constraint = LinearConstraint(matrix, *list(zip(*self._rows, strict=True))[1:])
        costs = [-terms.get(key, 0) for key in range(len(self._most))]
        options = {"time_limit": seconds, "mip_rel_gap": 0}
        result = milp(costs, constraints=constraint, integrality=1, bounds=Bounds(0, self._most), options=options)
        if result.x is None:  # Out of time before any answer, and then it tells no bound either.
            return Solved(
                None, math.floor(1e-6 - milp(costs, constraints=constraint, bounds=Bounds(0, self._most)).fun)
            )
        return Solved(round(-result.fun), math.floor(1e-6 - result.mip_dual_bound))


def most_spare(cluster, seconds):
    """The pods on the nodes that stay do not move."""
    program = _Program()
    pinned = {node for it in cluster.workloads if it.may_lose == 0 for node in it.nodes}
    goes = [program.variable(int(node not in pinned)) for node in range(len(cluster.nodes))]
    leaving = {it.name: [goes[node] for node in it.nodes] for it in cluster.workloads}
    arriving = _place_again(program, cluster, leaving, cluster.free)
    for node, free in enumerate(cluster.free):
        for measure in _measures(cluster):
            taken = {variable: measure(size) for variable, size in arriving[node]}
            program.require(taken | {goes[node]: measure(free)}, most=measure(free))
    return program.maximum(dict.fromkeys(goes, 1), seconds)


def most_started(cluster, max_moves, seconds):
    program, started, moved = _making_room(cluster)
    program.require(moved, most=max_moves)
    return program.maximum(started, seconds)


def fewest_moves(cluster, count, seconds):
    """To start so many pods."""
    program, started, moved = _making_room(cluster)
    program.require(started, least=count)
    found, bound = program.maximum(dict.fromkeys(moved, -1), seconds)
    return Solved(found and -found, -bound)


def _making_room(cluster):
    """Any pod may move to any node, even in exchange for another."""
    program = _Program()
    leaving = {it.name: [program.variable(int(it.may_lose != 0)) for _ in it.nodes] for it in cluster.workloads}
    arriving, started = _place_again(program, cluster, leaving, cluster.nodes), {}
    starting = defaultdict(dict)
    for it in cluster.workloads:
        if it.waiting:
            started[variable := program.variable(1)] = starting[it.size][variable] = it.waiting
    own = defaultdict(list)
    for it in cluster.workloads:
        for node, variable in zip(it.nodes, leaving[it.name], strict=True):
            own[node].append((variable, it.size))
    for size, wanted in starting.items():
        places = _places(program, size, cluster.nodes, arriving, sum(wanted.values()))
        program.require(dict.fromkeys(places.values(), -1) | wanted, 0, 0)
        for node, place in places.items():  # Implied, but it makes the bound much tighter.
            for variable, other in own[node]:
                if (np.add(size, other) > cluster.nodes[node]).any():
                    program.require({place: 1, variable: -_times(size, cluster.nodes[node])}, most=0)
    for node, free in enumerate(cluster.free):
        for resource in range(3):
            taken = {variable: size[resource] for variable, size in arriving[node]}
            program.require(taken | {variable: -size[resource] for variable, size in own[node]}, most=free[resource])
    return program, started, {variable: 1 for variables in leaving.values() for variable in variables}


def _place_again(program, cluster, leaving, room):
    """`leaving` has a variable for each running pod. Returns, by node, the variables for what arrives, with sizes."""
    arriving, alike = defaultdict(list), defaultdict(list)
    for it in cluster.workloads:
        alike[it.size, it.rule and it.name] += [it] * bool(it.nodes)
    for (size, _), workloads in filter(lambda item: item[1], alike.items()):
        variables = [variable for it in workloads for variable in leaving[it.name]]
        places = _places(program, size, room, arriving, len(variables))
        program.require({**Counter(variables), **dict.fromkeys(places.values(), -1)}, 0, 0)
        first = workloads[0]
        counts = defaultdict(Counter)  # Of its pods afterwards, by node or zone.
        domain = (lambda node: node % ZONES) if first.rule == "spread" else (lambda node: node)
        for node, variable in zip(first.nodes, variables, strict=False):
            counts[domain(node)].update({None: 1, variable: -1})
        for node, variable in places.items():
            counts[domain(node)][variable] = 1
        if first.rule == "apart":
            for count in counts.values():
                program.require(count, most=1)
        elif first.rule == "spread":
            for zone in range(ZONES):
                program.require(counts[zone], len(first.nodes) // ZONES, -(-len(first.nodes) // ZONES))
    return arriving


def _places(program, size, room, arriving, count):
    fitting = {node: min(_times(size, free), count) for node, free in enumerate(room)}
    places = {node: program.variable(most) for node, most in fitting.items() if most}
    for node, variable in places.items():
        arriving[node].append((variable, size))
    return places


def _times(size, room):
    return int(min(have // want for have, want in zip(room, size, strict=True) if want))


def _measures(cluster):
    """The resources, and how often the commonest large sizes fit: that is implied, and tightens the bound."""
    large = Counter(it.size for it in cluster.workloads if it.size[2] > 1).most_common(4)
    resources = [lambda room, resource=resource: room[resource] for resource in range(3)]
    return resources + [lambda room, size=size: _times(size, room) for size, _ in large]
