"""Kubernetes's rules that look beyond one node: pod affinity, anti-affinity, hard spread and racks.

`placed` maps each node's name to the pods that are bound or booked there.
"""

from collections import Counter

from tests.simulation.objects import RACK, is_terminating, name_of, zone_of
from tests.simulation.rules import gang_of, matches_selector, selects, terms_of


def objection(pod, node, nodes, placed):
    """Why the pods around the node keep this one off it."""
    located = [(other, nodes[name]) for name, pods in placed.items() if name in nodes for other in pods]

    def is_near(term, where):
        return _domain(where, term) == _domain(node, term)

    for term in terms_of(pod, "podAffinity"):
        company = [where for other, where in located if selects(term, other)]
        is_first_of_its_kind = not company and selects(term, pod)
        if not (is_first_of_its_kind or any(is_near(term, where) for where in company)):
            return f"{_domain(node, term)} has no pod that its affinity asks for"
    if RACK in pod["metadata"].get("annotations", {}):
        zones = {
            zone_of(where) for other, where in located if gang_of(other) == gang_of(pod) and not is_terminating(other)
        }
        if zones and zone_of(node) not in zones:
            return f"its gang is in {zones}"
    for other, where in located:
        for one, another in ((pod, other), (other, pod)):
            if any(selects(term, another) and is_near(term, where) for term in terms_of(one, "podAntiAffinity")):
                return f"anti-affinity parts it from {name_of(other)}"
    for constraint in pod["spec"].get("topologySpreadConstraints", ()):
        if (skew := _skew(pod, node, constraint, nodes, placed)) > constraint["maxSkew"]:
            return f"the skew by {constraint['topologyKey']} would be {skew}"
    return ""


def _skew(pod, node, constraint, nodes, placed):
    counts = Counter()
    for name, each in nodes.items():
        if matches_selector(pod, each):
            alive = [other for other in placed.get(name, ()) if not is_terminating(other)]
            counts[_domain(each, constraint)] += sum(selects(constraint, other) for other in alive)
    return counts[_domain(node, constraint)] + selects(constraint, pod) - min(counts.values(), default=0)


def _domain(node, term):
    return node["metadata"]["labels"][term["topologyKey"]]
