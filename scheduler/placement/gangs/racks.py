"""For a gang that belongs in one rack, or other domain: which domains to try, and in what order."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from scheduler.model.pod import Pod, Topology
from scheduler.placement.gangs.survey import MayOpen, Survey
from scheduler.placement.state.arrays import Mask
from scheduler.placement.state.cluster import Cluster
from scheduler.placement.topology import occupied_domains

_MORE_DOMAINS_TRIED = 8  # Room is counted by resources alone, so the fewest domains that seem to do may not.

_Choice = tuple[frozenset[str], Mask]  # The UIDs of the members, and the nodes to which they are kept.


class Racks:
    """Of a gang that names no topology, it yields nothing."""

    def __init__(self, cluster: Cluster, survey: Survey) -> None:
        self._survey = survey
        self._topology, self._tied = _main_topology(cluster, survey.members)
        if self._topology is None:
            return
        self._uids = frozenset(pod.uid for pod in self._tied)
        nodes = cluster.nodes
        self._ids = nodes.domains(self._topology.key).ids
        self._shortfall = survey.shortfall(self._tied, self._ids).tolist()
        # A domain's number depends on the order in which nodes were seen, so a tie goes by its name.
        names = {number: name for name, number in nodes.label(self._topology.key).id_of.items()}
        self._domains = sorted(set(self._ids.tolist()) - {0}, key=lambda domain: names[domain] or "")
        nominated = (nodes.rows.get(survey.nominated.get(pod.uid, "")) for pod in self._tied)
        self._own = set(self._ids[occupied_domains(cluster, self._tied[0], self._topology)].tolist())
        if self._own and self._topology.required:
            self._domains = [domain for domain in self._domains if domain in self._own]
        self._own.update(self._ids.item(row) for row in nominated if row is not None)

    def smallest(self) -> Iterator[_Choice]:
        """As the cluster is now: each domain that holds the gang, the one with the least room first."""
        if self._topology is None or not self._domains:
            return
        shortfall = self._shortfall
        holding = [domain for domain in self._domains if shortfall[domain] <= self._survey.spare]
        # One that holds every member comes before one that holds only the minimum.
        holding.sort(key=lambda domain: (domain not in self._own, shortfall[domain] > 0, abs(shortfall[domain])))
        yield from (self._choice([domain]) for domain in holding)
        if not self._topology.required:
            yield from self._fewest()
        elif not holding:  # So that the message tells of the domain that comes nearest.
            yield self._choice([min(self._domains, key=lambda domain: (domain not in self._own, shortfall[domain]))])

    def nearest(self, may_open: MayOpen) -> Iterator[_Choice]:
        """Each domain that may hold the gang once other pods have gone, the one that now lacks least first."""
        if self._topology is None:
            return
        then = self._survey.shortfall(self._tied, self._ids, may_open)
        holding = [domain for domain in self._domains if then[domain] <= self._survey.spare]
        holding.sort(key=lambda domain: (domain not in self._own, self._shortfall[domain]))
        yield from (self._choice([domain]) for domain in holding)

    def _fewest(self) -> Iterator[_Choice]:
        """The largest domains, and for the members that are left over the smallest that will do."""
        seats = {domain: len(self._tied) - self._shortfall[domain] for domain in self._domains}
        others = sorted((it for it in self._domains if seats[it] > 0), key=lambda it: (it in self._own, seats[it]))
        chosen, left = [], min(len(self._tied), sum(seats[domain] for domain in others))
        if left < len(self._tied) - self._survey.spare:
            return
        while left > 0:
            last = next((it for it in others if seats[it] >= left), None) if others[-1] not in self._own else None
            others.remove(domain := others[-1] if last is None else last)
            chosen.append(domain)
            left -= seats[domain]
        for more in range(min(len(others), _MORE_DOMAINS_TRIED) + 1):
            yield self._choice(chosen + others[len(others) - more :])

    def _choice(self, domains: list[int]) -> _Choice:
        return self._uids, np.isin(self._ids, domains)


def _main_topology(cluster: Cluster, members: Sequence[Pod]) -> tuple[Topology | None, Sequence[Pod]]:
    """The one that most members name, or else their strongest preference for each other, and whom it concerns."""
    if named := Counter(pod.topology for pod in members if pod.topology):
        topology = max(named, key=lambda it: (it.required, named[it], it.key))
        return topology, [pod for pod in members if pod.topology == topology]
    preferences = dict.fromkeys(it for pod in members for it in pod.shape.preferred_pods if it[0] > 0)
    for weight, term in sorted(preferences, key=lambda it: -it[0]):
        wanted = {pod.uid for pod in members if cluster.index.covers(term.pods, pod.namespace, pod.labels)}
        tied = [pod for pod in members if pod.uid in wanted or (weight, term) in pod.shape.preferred_pods]
        if wanted and len(tied) > 1:
            return Topology(term.topology_key, required=False), tied
    return None, ()
