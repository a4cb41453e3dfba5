"""Sorts a query's sources into the cluster as it is and the change that the files would make to it."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.forecast.admission.references import References, ServiceAccountName
from scheduler.forecast.baseline import Baseline
from scheduler.forecast.change import Change
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.kinds import ListedWorkload
from scheduler.forecast.result import Unchecked
from scheduler.manifests.admission import Admission
from scheduler.manifests.documents import Item
from scheduler.manifests.policies import LimitRange, PriorityClass, RuntimeClass
from scheduler.model.kinds import Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.storage import VolumeClaim
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.files import Manifests
from scheduler.snapshot.sources import Sources, uncollected
from scheduler.workloads.workload import WORKLOAD_KINDS, Workload

# Objects of these groups make no pod and hold none back.
_INERT_GROUPS = {
    "",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "gateway.networking.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
}
_INERT_KINDS = {
    "ControllerRevision",
    "ServiceMonitor",
    "PodMonitor",
    "PrometheusRule",
    "ValidatingAdmissionPolicyBinding",
}


def load_forecaster(sources: Sources, schedulers: Schedulers) -> tuple[Forecaster, Change]:
    """Beside a live cluster, all that the files hold is the change. Without one, only what has never been stored is."""
    manifests = sources.manifests or Manifests(admission=Admission(sources.policies))
    with uncollected():
        state, change = _sort_out(sources, manifests)
        limited = {record.namespace for record in sources.policies if isinstance(record, LimitRange)}
        baseline = Baseline(
            sources.cluster(state),
            _stored_workloads(sources, manifests),
            schedulers,
            sources.moment,
            is_live=sources.credentials is not None,
            limited_namespaces=limited | {key.namespace for key in manifests.items if key.kind == "LimitRange"},
            references=_references(sources, manifests),
        )
        return Forecaster(baseline, list(_unchecked(sources, manifests))), change


def _sort_out(sources: Sources, manifests: Manifests) -> tuple[list[Record], Change]:
    is_live = sources.credentials is not None
    listed = sources.listed if manifests.objects else ()
    live_nodes = {record.name: record for record in listed if isinstance(record, Node)}
    live_pods = {record.key: record for record in listed if isinstance(record, Pod)}
    live_claims = {record.key: record for record in listed if isinstance(record, VolumeClaim)}
    nodes, pods, objects = list[Node](), list[Pod](), list[Record]()
    instead: dict[int, Record | None] = {}  # By `id`: what stands in the state for a record that is a change.
    for key, record in manifests.objects.items():
        is_stored = key in manifests.items and manifests.items[key].stored
        if isinstance(record, Node) and is_live:
            instead[id(record)] = known = live_nodes.get(record.name)
            nodes.append(_merged(known, record) if known else record)
        elif isinstance(record, Pod) and not is_stored and (is_live or not record.node_name):
            # Applying a pod's manifest again does not move the pod.
            instead[id(record)] = running = live_pods.get(record.key)
            if running is None or not running.node_name:
                instead[id(record)] = None
                pods.append(record)
        elif isinstance(record, VolumeClaim) and record.key in live_claims:
            instead[id(record)] = live_claims[record.key]
        elif not (is_stored or isinstance(record, Pod | Node)):
            objects.append(record)
    state = (
        [kept for it in sources.records if (kept := instead.get(id(it), it)) is not None]
        if instead
        else sources.records
    )
    counted = (workload for workload in manifests.custom_workloads if workload.counted)
    workloads = [it for it in (*manifests.workloads, *counted) if (is_live or not it.stored) and not it.is_controlled]
    return state, Change(nodes=nodes, workloads=workloads, pods=pods, objects=objects)


def _merged(live: Node, given: Node) -> Node:
    return replace(live, taints=given.taints, labels=live.labels | given.labels, unschedulable=given.unschedulable)


def _references(sources: Sources, manifests: Manifests) -> References:
    if not sources.credentials:  # Files need not hold them.
        return References()
    kinds: dict[type, str] = {
        ServiceAccountName: "ServiceAccount",
        PriorityClass: "PriorityClass",
        RuntimeClass: "RuntimeClass",
    }
    listed = (it for it in sources.listed if type(it) in kinds)
    existing = {(kinds[type(it)], getattr(it, "namespace", ""), it.name) for it in listed}
    return References(existing | manifests.items.keys(), set(kinds.values()) - sources.gaps.keys())


def _stored_workloads(sources: Sources, manifests: Manifests) -> list[Workload]:
    if sources.credentials:
        return [manifests.workload(it.item) for it in sources.listed if isinstance(it, ListedWorkload) and it.item]
    replaced = [manifests.workload(item) for item in manifests.replaced.values() if item.kind in WORKLOAD_KINDS]
    return [workload for workload in manifests.workloads if workload.stored] + replaced


def _unchecked(sources: Sources, manifests: Manifests) -> Iterator[Unchecked]:
    for kind, why in sources.gaps.items():
        yield Unchecked("unlistedKind", kind, why)
    for source in manifests.empty:
        yield Unchecked("emptyInput", source, f"{source}, which holds no object")
    for directory in manifests.unrendered:
        yield Unchecked("unrendered", directory, f"{directory}, which must be rendered first")
    skipped: dict[str, list[Item]] = {}
    for item in manifests.skipped:
        is_change = sources.credentials or not item.stored
        if is_change and item.api_version.rpartition("/")[0] not in _INERT_GROUPS and item.kind not in _INERT_KINDS:
            skipped.setdefault(item.kind, []).append(item)
    for kind, (first, *rest) in skipped.items():
        more = f" and {len(rest):,} more" if rest else ""
        yield Unchecked("skippedKind", kind, f"{kind} {first.name}{more}, a kind whose effect on pods is not modelled")
