"""The Pending pods and gangs that lack only room."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from scheduler.commands.moving.emptying import nodes_but_for_room
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.model.terms import PodTerm
from scheduler.placement.scheduling_state import SchedulingState, is_placeable
from scheduler.placement.state.arrays import Mask
from scheduler.workloads.owners import by_name


class Waiting(NamedTuple):
    """One pod, or as many of a gang's as must start together."""

    pods: Sequence[Pod]
    nodes: Sequence[Mask]  # For each pod: those that would take it if they had room.

    @property
    def together(self) -> str:
        """The label whose value all its nodes must share, if any."""
        return self._label_of(self.pods[0].shape.affinity)

    @property
    def apart(self) -> str:
        """The label of which each pod needs a value of its own, if any."""
        return self._label_of(self.pods[0].shape.anti_affinity)

    def _label_of(self, terms: Sequence[PodTerm]) -> str:
        own = (it for it in terms if all(it.pods.selector.matches(pod.labels) for pod in self.pods))
        return next((it.topology_key for it in own if len(self.pods) > 1), "")


def lacking_room(forecaster: Forecaster, is_wanted: Callable[[Pod], bool]) -> Iterator[Waiting]:
    """The oldest first. What no empty node could hold is left out."""
    cluster, masks = forecaster.cluster, dict[object, Mask]()
    # Another command is at work on these.
    unmarked = ~cluster.nodes.names().among(it.name for it in forecaster.nodes() if it.drain_mark)
    state = SchedulingState(cluster, forecaster.schedulers)

    def nodes_for(pod: Pod) -> Mask:
        profile = forecaster.schedulers.profile_of(pod)
        if (key := profile.equivalence_key(pod)) not in masks:
            mask = cluster.nodes.present & unmarked
            for name, amount in profile.needs(pod):
                if name not in cluster.delegated_resources:
                    mask &= cluster.usage.resource(name).allocatable >= float(amount)
            masks[key] = mask & nodes_but_for_room(forecaster, pod) if mask.any() else mask
        return masks[key]

    seen = set()
    for pod in sorted(by_name(cluster.unbound.values()), key=lambda it: it.created.timestamp() if it.created else 0):
        if not (is_placeable(pod) and is_wanted(pod)) or forecaster.why_unserved(pod):
            continue
        pods = [pod]
        if gang := state.short_gang(pod):
            if gang.key in seen:
                continue
            seen.add(gang.key)
            members = (it for it in by_name(gang.waiting.values()) if nodes_for(it).any())
            needed = state.pod_groups.quorum(gang).minimum - gang.placed
            pods = sorted(members, key=lambda it: it.demand.requests)[:needed]
            pods = pods[::-1] if len(pods) == needed > 0 else []
        if pods and nodes_for(pods[0]).any():
            yield Waiting(pods, list(map(nodes_for, pods)))
