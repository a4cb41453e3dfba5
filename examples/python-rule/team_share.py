"""Keep any one team from filling a node, and prefer the nodes where it has least."""

from scheduler.plugin import Node, Pod


class TeamShare:
    def __init__(self, percent: int = 50) -> None:
        self.percent = percent

    def filter(self, pod: Pod, node: Node) -> str | None:
        if (share := _share(pod, node)) > self.percent:
            return f"team {pod.labels['team']} would have {share}% of the cpu, and may have {self.percent}%"
        return None

    def score(self, pod: Pod, node: Node) -> int:
        return max(0, 100 - _share(pod, node))


def _share(pod: Pod, node: Node) -> int:
    if (team := pod.labels.get("team")) is None:
        return 0
    cpu = sum(other.requested("cpu") for other in [pod, *node.pods] if other.labels.get("team") == team)
    return 100 * cpu // max(node.allocatable("cpu"), 1)
