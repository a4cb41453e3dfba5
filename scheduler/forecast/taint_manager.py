"""Which pods a node's NoExecute taints evict, and when."""

from collections.abc import Iterable, Iterator

from scheduler.eviction.clocks import Moment, date_taints
from scheduler.eviction.deadline import arrival, derive_deadline, is_evictable
from scheduler.forecast.result import PodImpact
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import NO_EXECUTE


def under_taints(before: Node, after: Node, pods: Iterable[Pod], moment: Moment) -> Iterator[PodImpact]:
    """Taints that the node already has keep their clocks. New ones begin now."""
    starts = date_taints(after, date_taints(before, None, moment, watched=False), moment, watched=True).starts
    for pod in pods:
        if pod.terminating:
            continue
        if not starts:
            yield PodImpact(pod, None, f"only {NO_EXECUTE} evicts")
        elif not is_evictable(pod):
            yield PodImpact(pod, None, "a mirror pod" if pod.mirror else "cannot be read")
        elif (deadline := derive_deadline(pod.shape.tolerations, starts, arrival(pod, moment))) is None:
            yield PodImpact(pod, None, "tolerates the taint")
        else:
            taint, toleration = deadline.taint, deadline.toleration
            why = f"tolerates {toleration}" if toleration else "no toleration"
            why += "" if taint not in before.taints else f"; {taint} is there already"
            yield PodImpact(pod, round(max(deadline.at - moment.now, 0), 3), why, taint)
