"""The fields that podberth reads from the API's JSON. Decoding skips all others."""

from datetime import datetime

from msgspec import Struct, field

from scheduler.model.quantity import Quantity
from scheduler.model.taints import Taint, Toleration

Amounts = dict[str, Quantity]

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DO_NOT_EVICT = "karpenter.sh/do-not-evict"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
DRAIN_MARK = "podberth/drain"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"


class Wire(Struct, rename="camel", omit_defaults=True, gc=False):
    """Part of an object as the API sends it. The `read_*` functions turn these into the records that are kept."""


class Present(Wire):
    """A field of which only the presence matters."""


class OwnerReference(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Identity(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class Metadata(Identity):
    labels: dict[str, str] = {}
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class Expression(Wire):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Wire):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Wire):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Wire):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class PreferredNodeTerm(Wire):
    weight: int
    preference: NodeSelectorTerm = field(default_factory=NodeSelectorTerm)


class NodeAffinity(Wire):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = field(default=(), name=PREFERRED)


class PodAffinityTerm(Wire):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PreferredPodTerm(Wire):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Wire):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[PreferredPodTerm, ...] = field(default=(), name=PREFERRED)


class Affinity(Wire):
    node_affinity: NodeAffinity = field(default_factory=NodeAffinity)
    pod_affinity: PodAffinity = field(default_factory=PodAffinity)
    pod_anti_affinity: PodAffinity = field(default_factory=PodAffinity)


class SpreadConstraint(Wire):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Requests(Wire):
    requests: Amounts = {}


class Resources(Requests):
    limits: Amounts = {}


class Port(Wire):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = ""


class RestartRule(Wire):
    action: str = ""


class VolumeMount(Wire):
    bind_mount_options: tuple[str, ...] = ()


class Container(Wire):
    name: str = ""
    image: str = ""
    resources: Resources = field(default_factory=Resources)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()


class ClaimSource(Wire):
    claim_name: str = ""


class DiskSource(Wire):
    """Each kind of disk has some of these."""

    volume_id: str = field(default="", name="volumeID")
    disk_uri: str = field(default="", name="diskURI")
    pd_name: str = ""
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class DiskSources(Wire):
    aws_elastic_block_store: DiskSource | None = None
    gce_persistent_disk: DiskSource | None = None
    azure_disk: DiskSource | None = None
    cinder: DiskSource | None = None
    iscsi: DiskSource | None = None
    rbd: DiskSource | None = None


class ImageSource(Wire):
    reference: str = ""


class EmptyDirSource(Wire):
    medium: str = ""


class Volume(DiskSources):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Present | None = None
    image: ImageSource | None = None
    empty_dir: EmptyDirSource | None = None
    host_path: Present | None = None


class Named(Wire):
    name: str = ""


class PodResourceClaim(Named):
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Wire):
    pod_group_name: str = ""


class PodSpec(Wire):
    node_name: str = ""
    volumes: tuple[Volume, ...] = ()
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    priority_class_name: str = ""
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    restart_policy: str = "Always"
    preemption_policy: str = ""
    scheduling_gates: tuple[Named, ...] = ()
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Amounts = {}
    tolerations: tuple[Toleration, ...] = ()
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    host_network: bool = False
    host_users: bool = True
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Present | None = None  # Only in 1.35, as the forerunner of `schedulingGroup`.


class Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class ContainerStatus(Wire):
    name: str = ""
    resources: Requests | None = None
    allocated_resources: Amounts = {}


class PodStatus(Wire):
    phase: str = "Pending"
    reason: str = ""
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    start_time: datetime | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    resources: Requests | None = None
    allocated_resources: Amounts = {}


class PodAnnotations(Wire):
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    safe_to_evict: str = field(default="", name=SAFE_TO_EVICT)
    safe_volumes: str = field(default="", name=f"{SAFE_TO_EVICT}-local-volumes")
    do_not_disrupt: str = field(default="", name=DO_NOT_DISRUPT)
    do_not_evict: str = field(default="", name=DO_NOT_EVICT)
    prefer_no_eviction: str | None = field(default=None, name=PREFER_NO_EVICTION)
    deletion_cost: str = field(default="", name="controller.kubernetes.io/pod-deletion-cost")
    volcano_group: str = field(default="", name=VOLCANO_GROUP)
    volcano_task: str = field(default="", name="volcano.sh/task-spec")
    required_topology: str = field(default="", name="kueue.x-k8s.io/podset-required-topology")
    preferred_topology: str = field(default="", name="kueue.x-k8s.io/podset-preferred-topology")


class PodMetadata(Metadata):
    generation: int = 0
    deletion_grace_period_seconds: int = 0
    owner_references: tuple[OwnerReference, ...] = ()
    annotations: PodAnnotations | None = None


class Pod(Wire):
    metadata: PodMetadata
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)


class OwnedSpecFields(Wire):
    taints: Present | None = field(default=None, name="f:taints")


class OwnedFields(Wire):
    spec: OwnedSpecFields | None = field(default=None, name="f:spec")


class ManagedFields(Wire):
    manager: str = ""
    time: datetime | None = None
    fields_v1: OwnedFields | None = None


class NodeAnnotations(Wire):
    scale_down_disabled: str = field(default="", name=SCALE_DOWN_DISABLED)
    do_not_disrupt: str = field(default="", name=DO_NOT_DISRUPT)
    drain_mark: str = field(default="", name=DRAIN_MARK)


class NodeMetadata(Metadata):
    annotations: NodeAnnotations | None = None
    managed_fields: tuple[ManagedFields, ...] = ()


class NodeSpec(Wire):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Wire):
    names: tuple[str, ...] = ()
    size_bytes: int = 0


class NodeCondition(Wire):
    type: str = ""
    status: str = ""


class NodeStatus(Wire):
    conditions: tuple[NodeCondition, ...] = ()
    declared_features: frozenset[str] = frozenset()
    allocatable: Amounts = {}
    images: tuple[Image, ...] = ()


class Node(Wire):
    metadata: NodeMetadata
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


class Namespace(Wire):
    metadata: Metadata


class MapSelectorSpec(Wire):
    selector: dict[str, str] = {}


class Service(Wire):
    """Also a ReplicationController: both select by a plain map."""

    metadata: Identity
    spec: MapSelectorSpec = field(default_factory=MapSelectorSpec)


class SelectorSpec(Wire):
    selector: LabelSelector | None = None


class ReplicaSet(Wire):
    """Also a StatefulSet."""

    metadata: Identity
    spec: SelectorSpec = field(default_factory=SelectorSpec)


class JobSpec(Wire):
    active_deadline_seconds: int | None = None


class JobStatus(Wire):
    start_time: datetime | None = None


class Job(Wire):
    metadata: Identity
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)


class BudgetStatus(Wire):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    disrupted_pods: dict[str, str] = {}


class BudgetSpec(SelectorSpec):
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class Budget(Wire):
    metadata: Identity
    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus | None = None
