"""Which pods may not run beside each other, whatever room there is: host ports and required anti-affinity."""

from collections.abc import Iterator

from scheduler.model.pod import Pod
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.state.pod_index import Role


def clash_on(cluster: Cluster, pod: Pod, other: Pod, row: int) -> bool:
    """Whether the two may not both be on this node."""
    labels = cluster.nodes[row].labels
    return share_a_port(pod, other) or any(key in labels for key in _keys_that_part(cluster, pod, other))


def clashing(cluster: Cluster, pod: Pod, row: int) -> list[Pod]:
    """The bound and booked pods, on any node, that keep this one off the node."""
    nodes, index = cluster.nodes, cluster.index
    found = [other for other in cluster.all_on(nodes[row].name) if share_a_port(pod, other)] if pod.shape.ports else []
    located = [(term, index.count(term.pods)) for term in pod.shape.anti_affinity]
    located += [(held.term, counts) for held, counts in index.terms_matching(pod) if held.role is Role.ANTI_AFFINITY]
    for term, counts in located:
        domains = nodes.domains(key := term.topology_key)
        if counts.by_row and counts.by_domain(domains)[domain := domains.ids[row]]:
            near = (cluster.all_on(nodes[each].name) for each in counts.by_row if domains.ids[each] == domain)
            found += [other for pods in near for other in pods if key in _keys_that_part(cluster, pod, other)]
    return [other for other in found if other.uid != pod.uid]


def share_a_port(pod: Pod, other: Pod) -> bool:
    return any(mine.clashes(its) for mine in pod.shape.ports for its in other.shape.ports)


def _keys_that_part(cluster: Cluster, pod: Pod, other: Pod) -> Iterator[str]:
    """The topology keys in whose domains the anti-affinity of either forbids both."""
    for one, another in ((pod, other), (other, pod)):
        for term in one.shape.anti_affinity:
            if cluster.index.covers(term.pods, another.namespace, another.labels):
                yield term.topology_key
