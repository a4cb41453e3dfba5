"""What has happened to the cluster since waiting pods were last looked at."""

from msgspec import Struct, field

from scheduler.model.labels import Labels
from scheduler.model.pod import Pod

_POD_LABELS_KEPT = 256


class Changes(Struct):
    """A summary of recent events, by which each rule judges whether a pod that it rejected deserves another try."""

    rows: set[int] = field(default_factory=set)  # Nodes that came or changed, or that a pod left.
    topology: bool = False  # A node came, went, or changed its labels or taints.
    pod_labels: set[tuple[str, Labels]] = field(default_factory=set)  # With the namespace, of pods that came or left.
    anti_affinity_left: bool = False  # A pod with required anti-affinity left.
    groupings: bool = False  # A Service or a controller came, went, or changed its selector.
    states: set[type] = field(default_factory=set)  # The classes of the `RuleState`s that have changed.
    anything: bool = False  # A change that any rule may care about.

    def __bool__(self) -> bool:
        return bool(self.rows or self.pod_labels or self.topology or self.groupings or self.states or self.anything)

    def note_pod(self, pod: Pod) -> None:
        if len(self.pod_labels) < _POD_LABELS_KEPT:
            self.pod_labels.add((pod.namespace, pod.labels))
        else:
            self.topology = True  # Wakes every pod that depends on other pods.
