"""The changes to a pod's spec that could each lift a blocker on one node. `fixes` tries them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import msgspec

from scheduler.model import wire
from scheduler.model.labels import Requirement
from scheduler.model.node import Node, is_control_plane
from scheduler.model.quantity import PODS, in_units, is_bytes, readable, show, thousandths
from scheduler.model.taints import NO_EXECUTE, Taint, Toleration, governing, stay_seconds
from scheduler.model.terms import node_term
from scheduler.placement.decision import Decision
from scheduler.placement.rules.taint_toleration import untolerated

Spec = dict[str, Any]

# Adding a toleration or trimming a request is a small change. Giving up a rule that the author wrote is not.
_SMALL, _GIVES_UP = 1.0, 3.0
_LOOKS_LIKE_A_TYPO = 0.6
_MAX_COMPARED = 2000
_MIB = 2**20
_CONTROL_PLANE_TAINTS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


@dataclass(frozen=True)
class Edit:
    says: str
    cost: float
    apply: Callable[[Spec], object] = field(default=lambda spec: None)
    uncordons: bool = False


def edits_for(decision: Decision, row: int, typed: Spec, admitted: Spec) -> list[Edit]:
    """More than are needed. Each changes `typed` and finds its place by content, so any subset can be applied."""
    node, tolerations = decision.cluster.nodes[row], decision.pod.shape.tolerations
    blocks = decision.blocks_on(row)
    rules = {block.rule for block in blocks}
    edits = [Edit(f"uncordon {node.name}", 2, uncordons=True)] if "NodeUnschedulable" in rules else []
    # The node controller's taints say that a node is unwell, and the control plane's keep it safe from workloads.
    tolerable = [it for it in node.taints if not (is_lifecycle(it.key) or it.key in _CONTROL_PLANE_TAINTS)]
    for taint in [] if is_control_plane(node) else tolerable:
        if untolerated(tolerations, (taint,)):
            edits.append(_tolerate(taint))
        elif taint.effect == NO_EXECUTE and (found := governing(tolerations, taint)) and not stay_seconds(found):
            edits.append(_tolerate(taint, first=True))
    edits += _spread_over_tolerated(typed) if "PodTopologySpread" in rules else ()
    edits += _selector_edits(typed.get("nodeSelector", {}), node)
    edits += _node_affinity_edits(typed, node)
    if "NodePorts" in rules and not typed.get("hostNetwork"):
        edits += [_drop_host_port(number) for number in sorted({port.port for port in decision.pod.shape.ports})]
    for block in blocks:
        if block.resource not in ("", PODS):
            free = decision.cluster.usage.free(row, block.resource)
            edits += _trim(block.resource, decision.pod.demand.of(block.resource), free, admitted)
    return [*edits, *_softened_spread(typed), *_softened_pod_terms(typed)]


def is_lifecycle(taint_key: str) -> bool:
    return taint_key.startswith("node.kubernetes.io/")


def likeness(typed: str, found: str) -> float:
    return SequenceMatcher(None, typed[:320].lower(), found[:320].lower()).ratio()


def closest(typed: str, choices: Iterable[str]) -> str | None:
    """The choice that `typed` looks like a slip for."""
    best = max(sorted(choices)[:_MAX_COMPARED], key=lambda choice: likeness(typed, choice), default=None)
    return best if best is not None and likeness(typed, best) >= _LOOKS_LIKE_A_TYPO else None


def toleration_for(taint: Taint) -> Toleration:
    return Toleration(taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect)


def _tolerate(taint: Taint, *, first: bool = False) -> Edit:
    def apply(spec: Spec) -> None:
        listed = spec.setdefault("tolerations", [])
        listed.insert(0 if first else len(listed), msgspec.to_builtins(toleration_for(taint)))

    return Edit(f"tolerate {taint}{' with no time limit' if first else ''}", _SMALL, apply)


def _correction(typed: str, found: str) -> float:
    """The cost of writing `found` for `typed`: the likelier a slip, the lower."""
    return _GIVES_UP - 1.5 * likeness(typed, found)


def _selector_edits(selector: dict[str, str], node: Node) -> Iterator[Edit]:
    def edit(says: str, cost: float, old_key: str, new: dict[str, str]) -> Edit:
        def apply(spec: Spec) -> None:
            spec["nodeSelector"].pop(old_key, None)
            spec["nodeSelector"].update(new)

        return Edit(says, cost, apply)

    for key, value in selector.items():
        if node.labels.get(key) == value:
            continue
        alike = (name for name, held in node.labels.items() if held == value and name not in selector)
        if meant := key if key in node.labels else closest(key, alike):
            found = node.labels[meant]
            cost = _correction(value, found) if meant == key else _correction(key, meant)
            yield edit(f"select {meant}={found} in place of {key}={value}", cost, key, {meant: found})
        else:
            yield edit(f"drop {key}={value} from nodeSelector", _GIVES_UP, key, {})


def _node_affinity_edits(typed: Spec, node: Node) -> Iterator[Edit]:
    listed = typed.get("affinity", {}).get("nodeAffinity", {}).get(wire.REQUIRED, {}).get("nodeSelectorTerms", ())
    terms = [node_term(msgspec.convert(term, wire.NodeSelectorTerm)) for term in listed]
    if not terms or any(term.matches(node.name, node.labels) for term in terms):
        return
    index = min(range(len(terms)), key=lambda at: len(terms[at].unmet(node.name, node.labels)) or 1000)
    term = terms[index]

    def edit(says: str, cost: float, part: str, old: Spec | None, new: Spec | None) -> Edit:
        def apply(spec: Spec) -> None:
            affinity = spec["affinity"]["nodeAffinity"]
            if wire.REQUIRED in affinity:
                changed = affinity[wire.REQUIRED]["nodeSelectorTerms"][index]
                changed[part] = [it for it in (new if it == old else it for it in changed.get(part, ())) if it]
                if not any(changed.values()):  # An empty term would match no node, and no term matches all.
                    del affinity[wire.REQUIRED]

        return Edit(says, cost, apply)

    if not (term.labels or term.names):
        yield edit("drop the required node affinity", _GIVES_UP, "matchExpressions", None, None)
    parts: tuple[tuple[str, tuple[Requirement, ...]], ...] = (
        ("matchExpressions", term.labels),
        ("matchFields", term.names),
    )
    for part, requirements in parts:
        for requirement, written in zip(requirements, listed[index].get(part, ()), strict=True):
            found = node.name if part == "matchFields" else node.labels.get(requirement.key)
            if requirement.accepts(found):
                continue
            if requirement.operator == "In" and found is not None and part == "matchExpressions":
                cost = min(_correction(value, found) for value in written["values"][:64])
                wider = written | {"values": [*written["values"], found]}
                yield edit(f"let the node affinity accept {requirement.key}={found}", cost, part, written, wider)
            else:
                yield edit(f"drop {requirement} from the node affinity", _GIVES_UP, part, written, None)


def _holders(spec: Spec) -> list[Spec]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def _drop_host_port(number: int) -> Edit:
    def apply(spec: Spec) -> None:
        for port in (port for container in _holders(spec) for port in container.get("ports", ())):
            if port.get("hostPort") == number:
                del port["hostPort"]

    return Edit(f"give up host port {number}", _GIVES_UP, apply)


def _trim(resource: str, wanted: int, free: int, admitted: Spec) -> Iterator[Edit]:
    """Scales every request of the resource by one factor, so that the containers keep their proportions."""
    overhead = in_units(resource, thousandths(admitted.get("overhead", {}).get(resource, 0)))
    room, asked = free - overhead, wanted - overhead
    if room <= 0 or asked <= 0:
        return
    amounts: dict[int, int] = {}
    for position, holder in enumerate([*_holders(admitted), admitted]):
        if given := in_units(resource, thousandths(holder.get("resources", {}).get("requests", {}).get(resource, 0))):
            amount = given * room // asked
            amounts[position] = amount - amount % _MIB if is_bytes(resource) and amount > _MIB else amount
    if not all(amounts.values()):
        return

    def apply(spec: Spec) -> None:
        holders = [*_holders(spec), spec]
        for position, amount in amounts.items():
            resources = holders[position].setdefault("resources", {})
            resources.setdefault("requests", {})[resource] = show(resource, amount)
            if "/" in resource or resource.startswith("hugepages-"):  # Their limit must equal the request.
                resources.setdefault("limits", {})[resource] = show(resource, amount)

    most = free - free % _MIB if is_bytes(resource) and free > _MIB and not overhead else free

    smaller, present = readable(resource, most, wanted, round_down=True)
    says = f"request at most {smaller} {resource} in place of {present}"
    yield Edit(says, _SMALL + 1.5 * (1 - room / asked), apply)


def _spread_over_tolerated(typed: Spec) -> Iterator[Edit]:
    """By default, nodes that are down or reserved count as domains, and their emptiness holds all others back."""

    def edit(key: str) -> Edit:
        def apply(spec: Spec) -> None:
            for item in spec["topologySpreadConstraints"]:
                if (item["topologyKey"], item["whenUnsatisfiable"]) == (key, "DoNotSchedule"):
                    item["nodeTaintsPolicy"] = "Honor"

        says = f"set nodeTaintsPolicy: Honor on the spread over {key}, so that nodes which it cannot use do not count"
        return Edit(says, _SMALL / 2, apply)

    for item in typed.get("topologySpreadConstraints", ()):
        if item["whenUnsatisfiable"] == "DoNotSchedule" and item.get("nodeTaintsPolicy") != "Honor":
            yield edit(item["topologyKey"])


def _softened_spread(typed: Spec) -> Iterator[Edit]:
    def edit(key: str) -> Edit:
        def apply(spec: Spec) -> None:
            constraints = spec["topologySpreadConstraints"]
            same_key = [item for item in constraints if item["topologyKey"] == key]
            hard = next(item for item in same_key if item["whenUnsatisfiable"] == "DoNotSchedule")
            if len(same_key) > 1:  # A key may have one constraint of each kind.
                constraints.remove(hard)
            hard["whenUnsatisfiable"] = "ScheduleAnyway"
            hard.pop("minDomains", None)

        return Edit(f"make the spread over {key} a preference", _GIVES_UP - 1, apply)

    for item in typed.get("topologySpreadConstraints", ()):
        if item["whenUnsatisfiable"] == "DoNotSchedule":
            yield edit(item["topologyKey"])


def _softened_pod_terms(typed: Spec) -> Iterator[Edit]:
    def edit(side: str, words: str, term: Spec) -> Edit:
        def apply(spec: Spec) -> None:
            affinity = spec["affinity"][side]
            affinity[wire.REQUIRED].remove(term)
            affinity.setdefault(wire.PREFERRED, []).append(
                {"weight": 100, "podAffinityTerm": msgspec.to_builtins(term)}
            )

        return Edit(f"make the {words} by {term['topologyKey']} a preference", _GIVES_UP - 0.5, apply)

    for side, words in (("podAffinity", "pod affinity"), ("podAntiAffinity", "pod anti-affinity")):
        for term in typed.get("affinity", {}).get(side, {}).get(wire.REQUIRED, ()):
            yield edit(side, words, term)
