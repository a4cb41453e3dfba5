"""Never ignore a constraint: a pod that needs what podberth lacks stays Pending, and says what."""

from collections.abc import Iterator

from scheduler.model.pod import Pod
from scheduler.placement.cluster import Cluster
from scheduler.placement.rules.base import Block, Rule


class Supported(Rule):
    name = "Supported"

    def blocks(self, cluster: Cluster, pod: Pod) -> Iterator[Block]:
        if reason := _objection(pod):
            yield Block(self.name, reason, None, lambda row: reason)

    def may_admit(self, cluster: Cluster, pod: Pod, row: int) -> bool:
        return not _objection(pod)


def _objection(pod: Pod) -> str:
    if pod.shape.device_claims:
        return f'pod has the device claim "{pod.shape.device_claims[0]}", and podberth does not allocate devices'
    return pod.shape.unsupported
